/* fills.c: the operators that make weights. Values go from the file straight into the graph. */
#include "caffe2/step.h"

#include <inttypes.h>

/* A few bytes of a ConstantFill can ask for any amount, so a model's have a limit together. */
#define MAX_FILLED_BYTES ((size_t)INT32_MAX)

/* By the numbers of TensorProto.DataType. */
static const wk_type dtypes[] = {
    [1] = WK_TYPE_FP32,   [2] = WK_TYPE_INT32, [4] = WK_TYPE_BYTES,  [5] = WK_TYPE_BOOL,
    [6] = WK_TYPE_UINT8,  [7] = WK_TYPE_INT8,  [8] = WK_TYPE_UINT16, [9] = WK_TYPE_INT16,
    [10] = WK_TYPE_INT64, [13] = WK_TYPE_FP64,
};

static bool is_real(wk_type type)
{
    return type == WK_TYPE_FP32 || type == WK_TYPE_FP64;
}

static wk_onnx_form form_of(const wk_c2_tensor *tensor)
{
    return (wk_onnx_form){.type = tensor->type, .dims = tensor->dims, .rank = tensor->rank};
}

static wk_error *read_dtype(wk_c2_step *step, wk_type *type)
{
    if (!wk_c2_find(step, "dtype"))
        return NULL;
    int64_t number = wk_c2_integer(step, "dtype", 1, 0, INT32_MAX);
    if ((size_t)number >= WK_COUNT_OF(dtypes) || dtypes[number] == WK_TYPE_INVALID)
        return wk_errorf(WK_UNSUPPORTED, "dtype %" PRId64 " is not supported", number);
    *type = dtypes[number];
    return NULL;
}

static wk_error *read_shape(wk_c2_step *step)
{
    wk_c2_tensor *out = &step->output;
    out->rank = wk_c2_integers(step, "shape", out->dims, WK_C2_MAX_RANK, 0, INT32_MAX);
    return wk_c2_check_size(out);
}

static wk_error *check_count(const wk_c2_tensor *out, size_t count)
{
    int64_t wanted = wk_c2_product(out, 0, out->rank);
    if ((size_t)wanted == count)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "the shape %s takes %" PRId64 " %s values, and %zu are given",
                     WK_C2_SHAPE(out), wanted, wk_type_name(out->type), count);
}

static wk_error *fill_texts(wk_c2_step *step, const wk_c2_argument *values)
{
    WK_TRY(check_count(&step->output, values->text_count));
    wk_str *texts = calloc(values->text_count + 1, sizeof *texts);
    if (!texts)
        return wk_error_no_memory();
    wk_c2_copy_texts(values, texts);
    wk_onnx_form form = form_of(&step->output);
    step->output.value = wk_onnx_strings(step->writer, &form, texts);
    free(texts);
    return NULL;
}

/* In place, from the end: a NetDef has only floats, also for a tensor of doubles. */
static void widen(char *elements, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        float narrow;
        memcpy(&narrow, elements + i * sizeof narrow, sizeof narrow);
        double wide = narrow;
        memcpy(elements + i * sizeof wide, &wide, sizeof wide);
    }
}

wk_error *wk_c2_given_fill(wk_c2_step *step)
{
    static const wk_c2_argument none;
    wk_c2_tensor *out = &step->output;
    wk_type own = out->type;
    WK_TRY(read_dtype(step, &out->type));
    if (own != WK_TYPE_FP32 && out->type != own)
        return wk_errorf(WK_INVALID_ARG, "it makes %s, and its dtype says %s", wk_type_name(own),
                         wk_type_name(out->type));
    WK_TRY(read_shape(step));
    const wk_c2_argument *values = wk_c2_find(step, "values");
    values = values ? values : &none;
    if (out->type == WK_TYPE_BYTES)
        return fill_texts(step, values);
    size_t count = is_real(out->type) ? values->real_count : values->integer_count;
    WK_TRY(check_count(out, count));

    char *elements = NULL;
    wk_onnx_form form = form_of(out);
    out->value = wk_onnx_constant(step->writer, &form, &elements);
    if (!elements)
        return wk_error_no_memory();
    if (is_real(out->type))
        wk_c2_copy_reals(values, elements);
    else
        wk_c2_copy_integers(values, elements, wk_type_size(out->type));
    if (out->type == WK_TYPE_FP64)
        widen(elements, count);
    for (size_t i = 0; out->type == WK_TYPE_BOOL && i < count; i++)
        if (elements[i] & ~1)
            return wk_errorf(WK_INVALID_ARG, "value %zu is neither 0 nor 1", i + 1);
    return NULL;
}

wk_error *wk_c2_byte_fill(wk_c2_step *step)
{
    WK_TRY(read_shape(step));
    const wk_c2_argument *values = wk_c2_find(step, "values");
    if (!values || values->text_count != 1)
        return wk_errorf(WK_INVALID_ARG, "argument 'values': expected a list of one string");
    wk_str bytes = WK_STR("");
    wk_c2_copy_texts(values, &bytes);
    WK_TRY(check_count(&step->output, bytes.len));

    char *elements = NULL;
    wk_onnx_form form = form_of(&step->output);
    step->output.value = wk_onnx_constant(step->writer, &form, &elements);
    if (!elements)
        return wk_error_no_memory();
    memcpy(elements, bytes.ptr, bytes.len);
    return NULL;
}

static wk_onnx_value add_scalar(wk_c2_step *step, wk_type type)
{
    wk_onnx_form form = {.type = type};
    if (type == WK_TYPE_BYTES) {
        wk_str text = wk_c2_text(step, "value", "");
        return wk_onnx_strings(step->writer, &form, &text);
    }
    char *element = NULL;
    wk_onnx_value value = wk_onnx_constant(step->writer, &form, &element);
    if (element && is_real(type)) {
        float real = wk_c2_real(step, "value", 0);
        memcpy(element, &real, sizeof real);
        widen(element, type == WK_TYPE_FP64);
    } else if (element) {
        int64_t max = INT64_MAX >> (64 - 8 * wk_type_size(type));
        int64_t min = -max - 1;
        if (type == WK_TYPE_BOOL || type == WK_TYPE_UINT8 || type == WK_TYPE_UINT16) {
            max = type == WK_TYPE_BOOL ? 1 : max - min;
            min = 0;
        }
        int64_t integer = wk_c2_integer(step, "value", 0, min, max);
        memcpy(element, &integer, wk_type_size(type));
    }
    return value;
}

/* With an input, the result has that input's shape. */
wk_error *wk_c2_constant_fill(wk_c2_step *step)
{
    wk_c2_tensor *out = &step->output;
    const wk_c2_argument *value = wk_c2_find(step, "value");
    out->type = value && value->has_integer ? WK_TYPE_INT64 : WK_TYPE_FP32;
    WK_TRY(read_dtype(step, &out->type));
    wk_onnx_value shape;
    if (step->input_count) {
        shape = WK_ONNX(step->writer, "Shape", (out->value), {0});
    } else {
        WK_TRY(read_shape(step));
        shape = wk_onnx_integers(step->writer, out->dims, out->rank);
    }
    wk_onnx_value scalar = add_scalar(step, out->type);
    out->value = WK_ONNX(step->writer, "Expand", (scalar, shape), {0});

    size_t each = wk_type_size(out->type);
    if (!each)
        each = 2 * sizeof(wk_str) + (value ? value->text.len : 0);
    int64_t count = wk_c2_product(out, 0, out->rank);
    if (count > (int64_t)((MAX_FILLED_BYTES - *step->filled_bytes) / each))
        return wk_errorf(WK_UNSUPPORTED, "with the shape %s, the model's constants exceed 2 GiB",
                         WK_C2_SHAPE(out));
    *step->filled_bytes += (size_t)WK_MAX(count, 0) * each;
    return NULL;
}
