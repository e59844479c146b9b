/* graph.h: the tensors that a model's file declares, in terms that suit any engine. They complete
 * a config that lacks some, and every config is checked against them. */
#pragma once

#include "kit/signature.h"

typedef struct {
    const char *name;
    wk_type type;        /* WK_TYPE_INVALID if the protocol has no such type */
    const char *foreign; /* then what it is instead, such as "a sequence" */
    int64_t *dims;       /* -1 where any size will do */
    size_t rank;
    bool any_rank;    /* the file gives no shape at all */
    bool optional;    /* an input that may be left out, or an output that may be missing */
    bool has_default; /* a weight that an input may override; only a config can expose it */
} wk_graph_tensor;

typedef struct {
    wk_graph_tensor *tensors; /* sorted by name */
    size_t count;
} wk_graph_side;

/* The backend fills it in, from the arena. */
typedef struct {
    wk_arena arena;
    wk_graph_side inputs;
    wk_graph_side outputs;
} wk_graph;

void wk_graph_sort(wk_graph_side *side);

/* NULL if there is none of this name. */
const wk_graph_tensor *wk_graph_find(const wk_graph_side *side, const char *name);

/* Whether the first dimension can hold every batch up to this size. */
bool wk_graph_tensor_batches(const wk_graph_tensor *tensor, int64_t max_batch_size);

/* If the server wants configs completed, and this one lacks its inputs or its outputs: adds them,
 * switches batching on where the graph allows it, and gives the result to the server. */
WK_NODISCARD wk_error *wk_graph_complete(const wk_graph *graph, wk_hosted_model *model,
                                         int default_max_batch_size);

/* ---- Steps of that, for a backend with rules of its own for completing a config. ---- */

/* Whether the sequence batcher makes this input, as a control or a state. */
bool wk_complete_is_sequence_input(const json_t *config, const char *input);

/* Sets a max_batch_size of 0 to default_size, if that is positive. Batches of more than one get
 * the dynamic batcher, unless the config has a batcher. */
WK_NODISCARD wk_error *wk_complete_batching(wk_hosted_model *model, int default_size);

/* Gives an input's or output's entry the tensor's dims. */
WK_NODISCARD wk_error *wk_complete_dims(json_t *entry, const wk_graph_tensor *tensor, bool batches);

/* ---- Checking. ---- */

/* Fails unless the graph can serve the signature, with a line for each mismatch. Adds to the ports
 * what the graph tells. */
WK_NODISCARD wk_error *wk_graph_check(const wk_graph *graph, wk_signature *signature);
