/* step.h: one operator on its way into the graph, and the functions that translate each type.
 *
 * Reading an argument marks it as understood, and one that is left unread fails the operator. A
 * reader that meets a wrong value keeps the first such error in the step and returns its fallback,
 * so a translator reads all it needs without a check between. */
#pragma once

#include "caffe2/netdef.h"
#include "onnxruntime/writer.h"

#define WK_C2_MAX_RANK 8

/* A blob's contents at one point of the net. A size of -1 is known only when it runs. The product
 * of the others is at most WK_C2_MAX_ELEMENTS, so that sums and products of sizes are safe. */
#define WK_C2_MAX_ELEMENTS ((int64_t)1 << 40)
typedef struct {
    wk_onnx_value value;
    wk_type type;
    size_t rank;
    int64_t dims[WK_C2_MAX_RANK];
} wk_c2_tensor;

typedef struct {
    const wk_c2_operator *op;
    wk_onnx_writer *writer;
    const wk_c2_tensor *inputs; /* as many as the operator's row allows, and all of one type */
    size_t input_count;
    wk_c2_tensor output;  /* the translator's result; starts as the first input */
    size_t *filled_bytes; /* what the model's ConstantFills have made so far */
    uint64_t understood;  /* a bit for each argument */
    wk_error *error;
} wk_c2_step;

/* NULL if the operator lacks it. */
const wk_c2_argument *wk_c2_find(wk_c2_step *step, const char *name);

int64_t wk_c2_integer(wk_c2_step *step, const char *name, int64_t fallback, int64_t min,
                      int64_t max);
bool wk_c2_flag(wk_c2_step *step, const char *name);
float wk_c2_real(wk_c2_step *step, const char *name, float fallback);
wk_str wk_c2_text(wk_c2_step *step, const char *name, const char *fallback);

/* Returns how many there are, which is at most `room`. Each is from min to max. */
size_t wk_c2_integers(wk_c2_step *step, const char *name, int64_t *out, size_t room, int64_t min,
                      int64_t max);

/* One of `count` axes. A negative one counts from the end. */
size_t wk_c2_axis(wk_c2_step *step, const char *name, int64_t fallback, size_t count);

/* Whether `order` is NHWC, and not NCHW. */
bool wk_c2_has_channels_last(wk_c2_step *step);

/* Takes the translator's error, and returns the step's first. */
WK_NODISCARD wk_error *wk_c2_step_finish(wk_c2_step *step, wk_error *err);

/* ---- Tensors (tensor.c) ---- */

#define WK_C2_SHAPE(tensor) wk_shape_text((tensor)->dims, (tensor)->rank).text

static inline bool wk_c2_may_equal(int64_t a, int64_t b)
{
    return a == b || a < 0 || b < 0;
}

WK_NODISCARD wk_error *wk_c2_check_size(const wk_c2_tensor *tensor);

/* The product of the sizes from `first` to before `end`, or -1. */
int64_t wk_c2_product(const wk_c2_tensor *tensor, size_t first, size_t end);

/* Fails unless the input holds one value for each of `count` things. */
WK_NODISCARD wk_error *wk_c2_check_vector(const wk_c2_step *step, size_t input, int64_t count);

/* From NHWC to NCHW and back, for a rank of 2 or more. The engine drops a pair that meets. */
wk_c2_tensor wk_c2_channels_first(wk_onnx_writer *writer, const wk_c2_tensor *tensor);
wk_c2_tensor wk_c2_channels_last(wk_onnx_writer *writer, const wk_c2_tensor *tensor);

/* ---- Translators ---- */

typedef wk_error *wk_c2_translator(wk_c2_step *step);

/* fills.c. A given fill finds its type in step->output. */
wk_c2_translator wk_c2_given_fill, wk_c2_byte_fill, wk_c2_constant_fill;

/* windows.c */
wk_c2_translator wk_c2_conv, wk_c2_max_pool, wk_c2_average_pool;

/* layers.c */
wk_c2_translator wk_c2_fc, wk_c2_spatial_bn, wk_c2_lrn, wk_c2_softmax, wk_c2_relu, wk_c2_clip,
    wk_c2_dropout;

/* shaping.c */
wk_c2_translator wk_c2_add, wk_c2_mul, wk_c2_sum, wk_c2_concat, wk_c2_flatten,
    wk_c2_channel_shuffle;
