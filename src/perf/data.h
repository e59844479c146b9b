/* data.h: the inputs to send: made up, or read from a folder or from JSON files. */
#pragma once

#include "perf/settings.h"

#define WK_PERF_MAX_TENSOR_SIZE ((size_t)INT32_MAX)

/* One item of a batch: a tensor for each of the config's inputs, without the batch dimension. One
 * that is left out has no name. */
typedef struct {
    wk_client_tensor *tensors;
    bool starts_stream; /* which is what one sequence sends */
} wk_perf_step;

/* Set the first three and zero the rest. All that it gathers lives in the arena. */
typedef struct {
    const wk_perf_settings *settings;
    const Inference__ModelConfig *config;
    wk_arena *arena;

    wk_perf_step *steps;
    uint32_t step_count;
    uint32_t step_capacity;
    bool from_json;
    bool has_expected_outputs; /* which nothing compares */
} wk_perf_data;

/* On success there is a step at least. */
WK_NODISCARD wk_error *wk_perf_data_read(wk_perf_data *data);

/* ---- Shared with data_json.c ---- */

/* Returns the tensors of a new step, or NULL without memory. */
wk_client_tensor *wk_perf_data_add_step(wk_perf_data *data, bool starts_stream);

/* Gives a tensor its input's name and type, and a whole shape: its own if it has dims, or else that
 * of --shape or of the config. */
WK_NODISCARD wk_error *wk_perf_data_describe(const wk_perf_data *data, size_t input,
                                             wk_client_tensor *tensor, uint64_t *elements);

/* Whether the tensor's bytes are that many elements. */
WK_NODISCARD wk_error *wk_perf_data_check(const wk_client_tensor *tensor, uint64_t elements);

/* The place among the config's inputs. */
WK_NODISCARD wk_error *wk_perf_data_find_input(const wk_perf_data *data, wk_str name, size_t *out);

WK_NODISCARD wk_error *wk_perf_data_parse_json(wk_perf_data *data, wk_str text);
