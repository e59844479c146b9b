/* layers.c: the fully connected layer, normalizations and activations. */
#include "caffe2/step.h"

#include <float.h>
#include <inttypes.h>

static wk_onnx_value as_matrix(wk_onnx_writer *writer, const wk_c2_tensor *tensor, size_t axis)
{
    if (tensor->rank == 2 && axis == 1)
        return tensor->value;
    return WK_ONNX(writer, "Flatten", (tensor->value), {.name = "axis", .integer = (int64_t)axis});
}

wk_error *wk_c2_fc(wk_c2_step *step)
{
    wk_onnx_writer *writer = step->writer;
    const wk_c2_tensor *x = &step->inputs[0];
    const wk_c2_tensor *w = &step->inputs[1];
    size_t axis = wk_c2_axis(step, "axis", 1, x->rank);
    size_t axis_w = wk_c2_axis(step, "axis_w", 1, w->rank);
    int64_t given = wk_c2_product(x, axis, x->rank);
    int64_t taken = wk_c2_product(w, axis_w, w->rank);
    int64_t units = wk_c2_product(w, 0, axis_w);
    if (!wk_c2_may_equal(given, taken))
        return wk_errorf(WK_INVALID_ARG,
                         "the input %s gives %" PRId64
                         " values a row, and the weights %s take %" PRId64,
                         WK_C2_SHAPE(x), given, WK_C2_SHAPE(w), taken);

    const wk_c2_tensor *b = &step->inputs[2];
    wk_onnx_value bias = b->value;
    if (b->rank != 1 && wk_c2_may_equal(wk_c2_product(b, 0, b->rank), units))
        bias = WK_ONNX(writer, "Reshape", (bias, wk_onnx_integers(writer, &(int64_t){-1}, 1)), {0});
    else
        WK_TRY(wk_c2_check_vector(step, 2, units));

    wk_c2_tensor *y = &step->output;
    y->rank = axis + 1;
    y->dims[axis] = units;
    wk_onnx_value weights = as_matrix(writer, w, axis_w);
    if (axis == 1) {
        y->value = WK_ONNX(writer, "Gemm", (as_matrix(writer, x, 1), weights, bias),
                           {.name = "transB", .integer = 1});
        return NULL;
    }
    int64_t shape[WK_C2_MAX_RANK] = {0}; /* 0 keeps a size */
    shape[axis] = -1;
    wk_onnx_value rows =
        WK_ONNX(writer, "Reshape", (x->value, wk_onnx_integers(writer, shape, axis + 1)), {0});
    wk_onnx_value columns = WK_ONNX(writer, "Transpose", (weights), {0});
    y->value = WK_ONNX(writer, "Add", (WK_ONNX(writer, "MatMul", (rows, columns), {0}), bias), {0});
    return NULL;
}

static wk_error *check_is_test(wk_c2_step *step)
{
    if (wk_c2_flag(step, "is_test"))
        return NULL;
    return wk_errorf(WK_UNSUPPORTED, "it is set up for training; export the net with is_test=1");
}

wk_error *wk_c2_spatial_bn(wk_c2_step *step)
{
    WK_TRY(check_is_test(step));
    wk_c2_find(step, "momentum"); /* these two are for training */
    wk_c2_find(step, "num_batches");
    float epsilon = wk_c2_real(step, "epsilon", 1e-5F);
    bool turns = wk_c2_has_channels_last(step);
    const wk_c2_tensor *in = step->inputs;
    if (in->rank < 2)
        return wk_errorf(WK_INVALID_ARG, "its input %s has no channels", WK_C2_SHAPE(in));
    wk_c2_tensor x = turns ? wk_c2_channels_first(step->writer, in) : *in;
    for (size_t i = 1; i < step->input_count; i++)
        WK_TRY(wk_c2_check_vector(step, i, x.dims[1]));
    x.value = WK_ONNX(step->writer, "BatchNormalization",
                      (x.value, in[1].value, in[2].value, in[3].value, in[4].value),
                      {.name = "epsilon", .real = &epsilon});
    step->output = turns ? wk_c2_channels_last(step->writer, &x) : x;
    return NULL;
}

wk_error *wk_c2_lrn(wk_c2_step *step)
{
    int64_t size = wk_c2_integer(step, "size", 0, 1, UINT16_MAX);
    float alpha = wk_c2_real(step, "alpha", 0);
    float beta = wk_c2_real(step, "beta", 0);
    float bias = wk_c2_real(step, "bias", 1);
    bool turns = wk_c2_has_channels_last(step);
    const wk_c2_tensor *in = step->inputs;
    if (size % 2 == 0 || !(alpha > 0) || !(beta > 0))
        return wk_errorf(WK_INVALID_ARG, "it needs an odd size, and alpha and beta above 0");
    if (in->rank != 4)
        return wk_errorf(WK_INVALID_ARG, "its input has the shape %s, expected 4 dimensions",
                         WK_C2_SHAPE(in));
    wk_c2_tensor x = turns ? wk_c2_channels_first(step->writer, in) : *in;
    x.value = WK_ONNX(step->writer, "LRN", (x.value), {.name = "size", .integer = size},
                      {.name = "alpha", .real = &alpha}, {.name = "beta", .real = &beta},
                      {.name = "bias", .real = &bias});
    step->output = turns ? wk_c2_channels_last(step->writer, &x) : x;
    return NULL;
}

/* Caffe2 normalizes over all axes from `axis` on, and ONNX over one. */
wk_error *wk_c2_softmax(wk_c2_step *step)
{
    wk_onnx_writer *writer = step->writer;
    const wk_c2_tensor *x = step->inputs;
    size_t axis = wk_c2_axis(step, "axis", 1, x->rank);
    if (wk_c2_product(x, axis + 1, x->rank) == 1) {
        step->output.value =
            WK_ONNX(writer, "Softmax", (x->value), {.name = "axis", .integer = (int64_t)axis});
        return NULL;
    }
    wk_onnx_value rows = WK_ONNX(writer, "Softmax", (as_matrix(writer, x, axis)), {0});
    wk_onnx_value shape = WK_ONNX(writer, "Shape", (x->value), {0});
    step->output.value = WK_ONNX(writer, "Reshape", (rows, shape), {0});
    return NULL;
}

wk_error *wk_c2_relu(wk_c2_step *step)
{
    step->output.value = WK_ONNX(step->writer, "Relu", (step->inputs->value), {0});
    return NULL;
}

wk_error *wk_c2_clip(wk_c2_step *step)
{
    float min = wk_c2_real(step, "min", -FLT_MAX);
    float max = wk_c2_real(step, "max", FLT_MAX);
    wk_onnx_value low = wk_onnx_floats(step->writer, &min, NULL, 0);
    wk_onnx_value high = wk_onnx_floats(step->writer, &max, NULL, 0);
    step->output.value = WK_ONNX(step->writer, "Clip", (step->inputs->value, low, high), {0});
    return NULL;
}

wk_error *wk_c2_dropout(wk_c2_step *step)
{
    wk_c2_find(step, "ratio"); /* Caffe2 scales while it trains, and not afterwards */
    return check_is_test(step);
}
