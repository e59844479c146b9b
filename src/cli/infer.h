/* infer.h: `whelk infer`, which sends one request, and what its files share. */
#pragma once

#include "cli/remote.h"
#include "cli/terminal.h"

int wk_infer_main(int argc, char **argv);

/* ---- The request ---- */

/* Start with {.arena = ...}. What is set later replaces what has the same name. */
typedef struct {
    wk_arena *arena; /* holds everything, also the files' contents */
    const char *id;
    wk_parameter *parameters;
    uint32_t parameter_count;
    uint32_t parameter_capacity;
    wk_client_tensor *inputs;
    uint32_t input_count;
    uint32_t input_capacity;
    wk_client_output *outputs;
    uint32_t output_count;
    uint32_t output_capacity;
} wk_draft;

/* Adds all of a request in KServe's JSON. The path "-" is standard input. */
WK_NODISCARD wk_error *wk_draft_read_json(wk_draft *draft, const char *path);

/* Leaves the name of *out alone. */
WK_NODISCARD wk_error *wk_draft_read_npy(wk_draft *draft, const char *path, wk_client_tensor *out);

/* These borrow what their arguments point to. */
WK_NODISCARD wk_error *wk_draft_set_input(wk_draft *draft, const wk_client_tensor *input);
WK_NODISCARD wk_error *wk_draft_set_output(wk_draft *draft, wk_client_output output);

/* The value is a boolean, number or string as JSON writes it; any other text is that string. */
WK_NODISCARD wk_error *wk_draft_set_parameter(wk_draft *draft, wk_str name, const char *value);

/* ---- The answer ---- */

/* As the JSON that the server would have written. */
WK_NODISCARD wk_error *wk_answer_print(wk_inference *inference);

/* Makes the folder, and fails if nothing could be saved there. */
WK_NODISCARD wk_error *wk_answer_prepare_folder(const char *folder);

/* Writes each output to FOLDER/NAME.npy, and prints a line for it. */
WK_NODISCARD wk_error *wk_answer_save(const wk_inference *inference, const char *folder);

/* ---- A sample ---- */

/* Prints a request that the model accepts. Each of shapes is NAME=D1,D2,... */
WK_NODISCARD wk_error *wk_sample_print(wk_client *client, wk_model_name model,
                                       const char *const *shapes, size_t shape_count,
                                       wk_arena *arena);
