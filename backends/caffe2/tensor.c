/* tensor.c: what translators share about shapes and layouts. */
#include "caffe2/step.h"

#include <inttypes.h>

wk_error *wk_c2_check_size(const wk_c2_tensor *tensor)
{
    int64_t room = WK_C2_MAX_ELEMENTS;
    for (size_t i = 0; i < tensor->rank; i++)
        room /= WK_MAX(tensor->dims[i], 1);
    if (room)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "the shape %s is too large", WK_C2_SHAPE(tensor));
}

int64_t wk_c2_product(const wk_c2_tensor *tensor, size_t first, size_t end)
{
    int64_t product = 1;
    for (size_t i = first; i < end; i++) {
        if (tensor->dims[i] < 0)
            return -1;
        product *= tensor->dims[i];
    }
    return product;
}

wk_error *wk_c2_check_vector(const wk_c2_step *step, size_t input, int64_t count)
{
    const wk_c2_tensor *tensor = &step->inputs[input];
    if (tensor->rank == 1 && wk_c2_may_equal(tensor->dims[0], count))
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "'%.*s' has the shape %s, expected [%" PRId64 "]",
                     WK_STR_ARG(step->op->inputs.names[input]), WK_C2_SHAPE(tensor), count);
}

/* Turns the axes after the first, so that the one `by` places further on comes to each place. */
static wk_c2_tensor rotate(wk_onnx_writer *writer, const wk_c2_tensor *tensor, size_t by)
{
    wk_c2_tensor turned = *tensor;
    int64_t order[WK_C2_MAX_RANK] = {0};
    for (size_t i = 1; i < tensor->rank; i++) {
        order[i] = (int64_t)(1 + (i - 1 + by) % (tensor->rank - 1));
        turned.dims[i] = tensor->dims[order[i]];
    }
    turned.value = WK_ONNX(writer, "Transpose", (tensor->value),
                           {.name = "perm", .integers = order, .count = tensor->rank});
    return turned;
}

wk_c2_tensor wk_c2_channels_first(wk_onnx_writer *writer, const wk_c2_tensor *tensor)
{
    return rotate(writer, tensor, tensor->rank - 2);
}

wk_c2_tensor wk_c2_channels_last(wk_onnx_writer *writer, const wk_c2_tensor *tensor)
{
    return rotate(writer, tensor, 1);
}
