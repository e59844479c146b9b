/* json_request.h: reads the JSON of an inference request in one pass, straight into tensors.
 * It needs no server: what it yields is a description that a call is then built from. */
#pragma once

#include "frontend/json_scan.h"
#include "frontend/result.h"

/* How deep the arrays of `data` may nest, unless wk_limits allows less. */
#define WK_JSON_MAX_DATA_DEPTH 100

typedef struct wk_json_parameter {
    struct wk_json_parameter *next;
    wk_parameter parameter;
} wk_json_parameter;

/* An input or a requested output. */
typedef struct wk_json_tensor {
    struct wk_json_tensor *next;
    wk_str name;
    wk_str region; /* of shared memory; its ptr is NULL if there is none */
    uint64_t region_offset;
    uint64_t region_size;
    bool has_region_size;

    /* Of an input. */
    wk_type type;
    bool is_binary; /* its data follows the JSON, and only data.len is set */
    const int64_t *shape;
    size_t rank;
    uint64_t count;
    wk_str data;

    /* Of an output. */
    wk_output_options options;
} wk_json_tensor;

/* The lists are in the order of the text, which they borrow from. */
typedef struct {
    wk_str id;
    bool binary_output;
    wk_json_parameter *parameters;
    wk_json_tensor *inputs;
    wk_json_tensor *outputs;
} wk_json_request;

typedef struct {
    wk_arena *arena;
    wk_error *(*alloc)(void *context, size_t size, char **out); /* for tensors; aligned to 8 */
    void *context;
    size_t max_tensor_size;
} wk_json_memory;

/* What is allocated is at most a small multiple of text.len, whatever the shapes claim. */
WK_NODISCARD wk_error *wk_json_read_request(wk_str text, const wk_json_memory *memory,
                                            wk_json_request *out);

/* Takes the next value as that of a parameter whose name is set. */
bool wk_json_read_parameter(wk_json *json, wk_parameter *out);

/* Takes the next value as the data of an input whose name, type, shape and count are set. */
bool wk_json_read_data(wk_json *json, const wk_json_memory *memory, wk_json_tensor *input);
