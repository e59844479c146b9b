/* writer.h: writes an ONNX model in memory, for a backend that translates another format.
 * A lack of memory is sticky, and wk_onnx_finish reports it. A zeroed writer is ready. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/tensor.h"

#define WK_ONNX_OPSET 17

typedef struct {
    wk_buf graph;
    uint32_t value_count;
    const char *label; /* borrowed; if set, the engine's errors call the next nodes by it */
} wk_onnx_writer;

/* A tensor of the graph. 0 is none. */
typedef uint32_t wk_onnx_value;

typedef struct {
    char text[16];
} wk_onnx_name;

/* A tensor's type and shape. A size of -1 is known only when the graph runs. */
typedef struct {
    wk_type type;
    const int64_t *dims;
    size_t rank;
    bool is_batch; /* its first size is that of every other tensor that says so */
} wk_onnx_form;

/* One of `integer`, `real`, `text` and `integers`; the first unless the others are set. */
typedef struct {
    const char *name;
    int64_t integer;
    const float *real;
    const char *text;
    const int64_t *integers;
    size_t count;
} wk_onnx_attribute;

typedef struct {
    const char *type;
    const wk_onnx_value *inputs;
    size_t input_count;
    wk_onnx_attribute attributes[6]; /* those with a name */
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

wk_onnx_value wk_onnx_input_of(wk_onnx_writer *writer, const wk_onnx_form *form);
void wk_onnx_output_of(wk_onnx_writer *writer, wk_onnx_value value, const wk_onnx_form *form);

/* The same for FP32, where a first size of -1 is the batch's. */
wk_onnx_value wk_onnx_input(wk_onnx_writer *writer, const int64_t *dims, size_t rank);
void wk_onnx_output(wk_onnx_writer *writer, wk_onnx_value value, const int64_t *dims, size_t rank);

/* Constants, which are copied. The floats need no alignment. */
wk_onnx_value wk_onnx_floats(wk_onnx_writer *writer, const void *floats, const int64_t *dims,
                             size_t rank);
wk_onnx_value wk_onnx_integers(wk_onnx_writer *writer, const int64_t *integers, size_t count);

/* A constant of a type other than BYTES. The caller writes its elements to *elements before the
 * writer's next call. That is not aligned, and is NULL if memory ran out. */
wk_onnx_value wk_onnx_constant(wk_onnx_writer *writer, const wk_onnx_form *form, char **elements);
wk_onnx_value wk_onnx_strings(wk_onnx_writer *writer, const wk_onnx_form *form,
                              const wk_str *strings);

/* Returns the node's one output. */
wk_onnx_value wk_onnx_add(wk_onnx_writer *writer, const wk_onnx_node *node);

/* Adds the whole model to *out, and empties the writer. */
WK_NODISCARD wk_error *wk_onnx_finish(wk_onnx_writer *writer, wk_buf *out);
