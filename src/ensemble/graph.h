/* graph.h: an ensemble's steps and tensors by number, worked out once at load. It never changes.
 * The answer to the caller is one more reader of tensors, numbered after the last step. */
#pragma once

#include "model/request.h"

#define WK_NO_STEP UINT32_MAX

/* Joins a tensor of the ensemble to an input or output of a step's model. */
typedef struct {
    const char *port;
    uint32_t tensor;
    wk_type type; /* of an output, when the ensemble loaded */
} wk_wire;

typedef struct {
    const char *model_name;
    const char *name_space;
    int64_t version;
    uint32_t member; /* the first step that names the same model */
    bool is_decoupled;
    bool keeps_sequences; /* its model holds a slot from one request to the next */
    bool shares_model;    /* with another step, in any version */
    wk_wire *inputs; /* both in the order of the model's ports, which makes them quick to find */
    wk_wire *outputs;
    uint32_t input_count;
    uint32_t output_count;
} wk_step;

typedef struct wk_reader {
    uint32_t step;
    uint32_t input;
    const struct wk_reader *next;
} wk_reader;

typedef struct {
    const char *name;
    uint32_t writer; /* WK_NO_STEP for an input of the ensemble */
    const wk_reader *readers;
    bool is_output;
} wk_graph_tensor;

/* The part of the graph that some outputs depend on. */
typedef struct {
    bool *steps;
    bool *tensors;
    bool *outputs;
    uint32_t output_count;
} wk_needs;

typedef struct {
    wk_step *steps; /* steps[step_count] is the answer, whose inputs are the ensemble's outputs */
    uint32_t step_count;
    wk_graph_tensor *tensors; /* the ensemble's inputs come first, in their order */
    uint32_t tensor_count;
    wk_needs everything;
    bool keeps_sequences; /* any of its steps does */
} wk_graph;

/* The graph lives in the ensemble's arena. members has each step's model, and is not kept. */
WK_NODISCARD wk_error *wk_graph_build(wk_graph *graph, wk_model *ensemble,
                                      wk_model *const *members);

/* What a valid request needs; in the graph or in the arena. */
WK_NODISCARD wk_error *wk_graph_needs(const wk_graph *graph, const wk_request *request,
                                      wk_arena *arena, wk_needs *out);

/* Where a step's model is looked for first. */
const char *wk_step_name_space(const wk_model *ensemble,
                               const Inference__ModelEnsembling__Step *step);
