/* writer.h: writes an ONNX model in memory, for a backend that translates another format.
 * Its tensors are FP32, but for those that hold indices. A lack of memory is sticky, and
 * wk_onnx_finish reports it. A zeroed writer is ready. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define WK_ONNX_OPSET 17

typedef struct {
    wk_buf graph;
    uint32_t value_count;
} wk_onnx_writer;

/* A tensor of the graph. 0 is none. */
typedef uint32_t wk_onnx_value;

typedef struct {
    char text[16];
} wk_onnx_name;

/* One of `integer`, `real` and `integers`; the first unless the others are set. */
typedef struct {
    const char *name;
    int64_t integer;
    const float *real;
    const int64_t *integers;
    size_t count;
} wk_onnx_attribute;

typedef struct {
    const char *type;
    const wk_onnx_value *inputs;
    size_t input_count;
    wk_onnx_attribute attributes[2]; /* those with a name */
} wk_onnx_node;

/* WK_ONNX(writer, "Concat", (a, b), {.name = "axis", .integer = 1}) adds a node. */
#define WK_ONNX(writer, type, inputs, ...)                                                         \
    wk_onnx_add(writer, &(wk_onnx_node){type,                                                      \
                                        WK_ONNX_VALUES inputs,                                     \
                                        WK_COUNT_OF(WK_ONNX_VALUES inputs),                        \
                                        {__VA_ARGS__}})
#define WK_ONNX_VALUES(...) ((const wk_onnx_value[]){__VA_ARGS__})

void wk_onnx_writer_fini(wk_onnx_writer *writer);

/* What a session knows an input or an output by. */
wk_onnx_name wk_onnx_name_of(wk_onnx_value value);

/* A size of -1 is the batch's. */
wk_onnx_value wk_onnx_input(wk_onnx_writer *writer, const int64_t *dims, size_t rank);
void wk_onnx_output(wk_onnx_writer *writer, wk_onnx_value value, const int64_t *dims, size_t rank);

/* Constants, which are copied. The floats need no alignment. */
wk_onnx_value wk_onnx_floats(wk_onnx_writer *writer, const void *floats, const int64_t *dims,
                             size_t rank);
wk_onnx_value wk_onnx_integers(wk_onnx_writer *writer, const int64_t *integers, size_t count);

/* Returns the node's one output. */
wk_onnx_value wk_onnx_add(wk_onnx_writer *writer, const wk_onnx_node *node);

/* Adds the whole model to *out, and empties the writer. */
WK_NODISCARD wk_error *wk_onnx_finish(wk_onnx_writer *writer, wk_buf *out);
