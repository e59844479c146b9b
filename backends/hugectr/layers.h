/* layers.h: what translate.c shares with the files that translate a layer each. */
#pragma once

#include "hugectr/network.h"
#include "onnxruntime/writer.h"

#define WK_CTR_MAX_RANK 4

/* A tensor between layers. A Reshape may spread a sample over several rows, so dims[0] is the rows
 * of one sample. */
typedef struct {
    const char *name;
    wk_onnx_value value; /* 0 for the dense features of a network that has none */
    int64_t dims[WK_CTR_MAX_RANK];
    size_t rank;
} wk_ctr_flow;

typedef struct {
    wk_arena arena;
    const char *model;
    wk_onnx_writer writer;
    const json_t *layer; /* the one at hand */

    wk_ctr_flow *flows;
    uint32_t flow_count;
    uint32_t flow_capacity;
    wk_ctr_flow prediction; /* of the loss layers so far, side by side */

    const char *dense_file;
    wk_buf weights;
    uint64_t floats_taken; /* may pass the file's end: the error then has the whole need */
    const char *statistics_file;
    json_t *statistics; /* of the BatchNorm layers; NULL if there is no such file */
    size_t statistics_taken;
} wk_ctr_builder;

static inline int64_t wk_ctr_width(const wk_ctr_flow *flow)
{
    return flow->dims[flow->rank - 1];
}

/* Of one sample; at most INT32_MAX. */
int64_t wk_ctr_elements(const wk_ctr_flow *flow);

/* A shape for a message, such as "[N,26,16]". */
typedef struct {
    char text[96];
} wk_ctr_shape_string;

wk_ctr_shape_string wk_ctr_shape_text(const wk_ctr_flow *flow);

/* ---- The layer's tensors ---- */

size_t wk_ctr_bottom_count(const wk_ctr_builder *builder);

/* Only Concat takes a tensor of no width. */
WK_NODISCARD wk_error *wk_ctr_bottom_or_empty(const wk_ctr_builder *builder, size_t index,
                                              wk_ctr_flow *out);
WK_NODISCARD wk_error *wk_ctr_bottom(const wk_ctr_builder *builder, size_t index, wk_ctr_flow *out);

/* The same, for a layer that takes only this rank. */
WK_NODISCARD wk_error *wk_ctr_bottom_of_rank(const wk_ctr_builder *builder, size_t index,
                                             size_t rank, wk_ctr_flow *out);

/* Gives the tensor the name of the layer's top. */
WK_NODISCARD wk_error *wk_ctr_top(wk_ctr_builder *builder, size_t index, wk_ctr_flow flow);

/* Gives the tensor other sizes after the first, which follows from them. */
WK_NODISCARD wk_error *wk_ctr_reshape(wk_ctr_builder *builder, wk_ctr_flow *flow,
                                      const int64_t *inner, size_t count);

/* Makes the tensor, flat, the last part of the prediction. */
WK_NODISCARD wk_error *wk_ctr_predict(wk_ctr_builder *builder, wk_ctr_flow flow);

/* ---- The dense file ---- */

/* The next floats, or NULL if the file ends before them. */
const float *wk_ctr_take(wk_ctr_builder *builder, int64_t count);

/* The same as a constant of the graph. */
wk_onnx_value wk_ctr_vector(wk_ctr_builder *builder, int64_t size);
wk_onnx_value wk_ctr_matrix(wk_ctr_builder *builder, int64_t rows, int64_t columns);

/* ---- The layers. Each list ends with a row that has no type. ---- */

typedef struct {
    const char *type;
    wk_error *(*translate)(wk_ctr_builder *builder, const char *variant);
    const char *variant; /* mostly the ONNX operator */
} wk_ctr_layer;

extern const wk_ctr_layer wk_ctr_weighted_layers[];
extern const wk_ctr_layer wk_ctr_plain_layers[];
extern const wk_ctr_layer wk_ctr_shaping_layers[];
