/* signature.h: the tensors that a model's config says its engine takes and gives.
 * Built while the model loads, and from then on only read, by any thread. */
#pragma once

#include "base/arena.h"
#include "base/tensor.h"
#include "kit/model.h"

/* Where an input's values come from: the requests, or one of the kinds of batch_input. */
typedef enum {
    WK_FROM_REQUESTS,
    WK_FROM_ELEMENT_COUNT,
    WK_FROM_ACCUMULATED_COUNT,
    WK_FROM_ACCUMULATED_COUNT_WITH_ZERO,
    WK_FROM_MAX_COUNT_AS_SHAPE,
    WK_FROM_ITEM_SHAPE,
    WK_FROM_ITEM_SHAPE_FLATTEN,
} wk_origin;

/* One input or output. */
typedef struct {
    const char *name;
    wk_type type;
    uint32_t element_size; /* 0 for BYTES */
    /* As a backend sees one request: -1 for the batch if the model batches, then the reshaped
     * dims. For an output, wk_graph_check fills in what only the graph knows. */
    int64_t *dims;
    size_t rank;
    wk_origin origin;
    size_t source; /* the input that a batch_input describes, or that shapes a ragged output */
    bool optional;
    bool control;  /* added to each request by the sequence batcher */
    bool state;    /* the server keeps this output, and adds it to the next request as this input */
    bool ragged;   /* flat in the engine: allow_ragged_batch, or the target of a batch_output */
    bool reshaped; /* the server relies on the shape fitting dims */
    bool scalar;   /* the engine has it with no dimensions; set by wk_graph_check */
    bool foreseen; /* an output whose shape follows from the batch size; set by wk_graph_check */
} wk_port;

typedef struct {
    wk_arena arena;
    const char *model;
    int64_t max_batch_size;
    wk_port *inputs; /* those from requests first */
    size_t input_count;
    size_t request_input_count;
    wk_port *outputs; /* sorted by name, which is the order in Triton's responses */
    size_t output_count;
    size_t public_output_count; /* the rest, at the end, are states that no response has */
    size_t state_count;
} wk_signature;

/* *signature starts zeroed, and borrows nothing. Call wk_signature_fini also after a failure. */
WK_NODISCARD wk_error *wk_signature_init(wk_signature *signature, const char *model,
                                         const json_t *config);
void wk_signature_fini(wk_signature *signature);

/* The index of the port with this name, or count. */
size_t wk_port_find(const wk_port *ports, size_t count, const char *name);

/* The config's spelling of a type without its "TYPE_", such as "FP32" or "STRING". */
const char *wk_type_config_name(wk_type type);
