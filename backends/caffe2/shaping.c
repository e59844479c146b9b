/* shaping.c: operators that combine tensors, or give one another shape. */
#include "caffe2/step.h"

#include <inttypes.h>

static wk_error *misfit(const wk_c2_step *step, size_t input)
{
    const wk_str *names = step->op->inputs.names;
    return wk_errorf(WK_INVALID_ARG, "the shape %s of '%.*s' does not fit the shape %s of '%.*s'",
                     WK_C2_SHAPE(&step->inputs[input]), WK_STR_ARG(names[input]),
                     WK_C2_SHAPE(step->inputs), WK_STR_ARG(names[0]));
}

/* -1 if the second input goes with the first one's last axes. */
static wk_error *read_broadcast_axis(wk_c2_step *step, int64_t *axis)
{
    *axis = wk_c2_integer(step, "axis", -1, -1, WK_C2_MAX_RANK);
    wk_str letter = wk_c2_text(step, "axis_str", "");
    if (!letter.len)
        return NULL;
    const char *order = wk_c2_has_channels_last(step) ? "NHWC" : "NCHW";
    const char *found = letter.ptr[0] ? strchr(order, letter.ptr[0]) : NULL;
    if (*axis >= 0 || letter.len > 1 || !found)
        return wk_errorf(WK_INVALID_ARG, "axis_str must be one letter of %s, and excludes axis",
                         order);
    *axis = found - order;
    return NULL;
}

/* With broadcast=1 the result has the first input's shape, and the second starts at `axis`. */
static wk_error *align_at_axis(wk_c2_step *step, int64_t axis, wk_onnx_value *second)
{
    wk_onnx_writer *writer = step->writer;
    const wk_c2_tensor *a = &step->inputs[0];
    const wk_c2_tensor *b = &step->inputs[1];
    if (wk_c2_product(b, 0, b->rank) == 1) {
        *second = WK_ONNX(writer, "Squeeze", (b->value), {0});
        return NULL;
    }
    int64_t spare = (int64_t)a->rank - (int64_t)b->rank;
    axis = axis < 0 ? spare : axis;
    if (spare < 0 || axis > spare)
        return misfit(step, 1);
    for (size_t i = 0; i < b->rank; i++)
        if (b->dims[i] != 1 && !wk_c2_may_equal(b->dims[i], a->dims[(size_t)axis + i]))
            return wk_error_append(misfit(step, 1), " at axis %" PRId64, axis);
    static const int64_t last_axes[WK_C2_MAX_RANK] = {-1, -2, -3, -4, -5, -6, -7, -8};
    if (axis < spare)
        *second =
            WK_ONNX(writer, "Unsqueeze",
                    (b->value, wk_onnx_integers(writer, last_axes, (size_t)(spare - axis))), {0});
    return NULL;
}

static wk_error *broadcast_as_numpy(wk_c2_step *step)
{
    const wk_c2_tensor *a = &step->inputs[0];
    const wk_c2_tensor *b = &step->inputs[1];
    wk_c2_tensor *out = &step->output;
    out->rank = WK_MAX(a->rank, b->rank);
    for (size_t back = 1; back <= out->rank; back++) {
        int64_t left = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t right = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (left != 1 && right != 1 && !wk_c2_may_equal(left, right))
            return misfit(step, 1);
        out->dims[out->rank - back] = left == 1 ? right : right == 1 ? left : WK_MAX(left, right);
    }
    return NULL;
}

static wk_error *combine(wk_c2_step *step, const char *type)
{
    int64_t axis = -1;
    WK_TRY(read_broadcast_axis(step, &axis));
    wk_onnx_value second = step->inputs[1].value;
    if (wk_c2_flag(step, "broadcast"))
        WK_TRY(align_at_axis(step, axis, &second));
    else if (axis >= 0)
        return wk_errorf(WK_INVALID_ARG, "an axis needs broadcast=1");
    else
        WK_TRY(broadcast_as_numpy(step));
    step->output.value = WK_ONNX(step->writer, type, (step->inputs[0].value, second), {0});
    return NULL;
}

wk_error *wk_c2_add(wk_c2_step *step)
{
    return combine(step, "Add");
}

wk_error *wk_c2_mul(wk_c2_step *step)
{
    return combine(step, "Mul");
}

/* Checks that an input has the output's sizes but at one axis, and learns those that it knows. */
static wk_error *match_shape(wk_c2_step *step, size_t input, size_t except)
{
    const wk_c2_tensor *other = &step->inputs[input];
    wk_c2_tensor *out = &step->output;
    if (other->rank != out->rank)
        return misfit(step, input);
    for (size_t i = 0; i < out->rank; i++) {
        if (i == except)
            continue;
        if (!wk_c2_may_equal(out->dims[i], other->dims[i]))
            return misfit(step, input);
        out->dims[i] = WK_MAX(out->dims[i], other->dims[i]);
    }
    return NULL;
}

/* ONNX's own Sum takes no integers, and the engine joins an Add to the convolution before it. */
wk_error *wk_c2_sum(wk_c2_step *step)
{
    wk_c2_tensor *out = &step->output;
    for (size_t i = 1; i < step->input_count; i++) {
        WK_TRY(match_shape(step, i, WK_C2_MAX_RANK));
        out->value = WK_ONNX(step->writer, "Add", (out->value, step->inputs[i].value), {0});
    }
    return NULL;
}

static wk_error *concatenate(wk_c2_step *step, wk_onnx_value *parts)
{
    wk_onnx_writer *writer = step->writer;
    wk_c2_tensor *out = &step->output;
    bool stacks = wk_c2_flag(step, "add_axis");
    if (out->rank + stacks > WK_C2_MAX_RANK)
        return wk_errorf(WK_UNSUPPORTED, "its result has over %d dimensions", WK_C2_MAX_RANK);
    size_t axis =
        wk_c2_axis(step, "axis", wk_c2_has_channels_last(step) ? 3 : 1, out->rank + stacks);
    int64_t along = (int64_t)axis;

    int64_t total = 0;
    for (size_t i = 0; i < step->input_count; i++) {
        WK_TRY(match_shape(step, i, stacks ? WK_C2_MAX_RANK : axis));
        int64_t size = stacks ? 1 : step->inputs[i].dims[axis];
        total = total < 0 || size < 0 ? -1 : total + size;
        parts[i] = step->inputs[i].value;
        if (stacks)
            parts[i] =
                WK_ONNX(writer, "Unsqueeze", (parts[i], wk_onnx_integers(writer, &along, 1)), {0});
    }
    if (stacks)
        for (size_t i = out->rank++; i > axis; i--)
            out->dims[i] = out->dims[i - 1];
    out->dims[axis] = total;
    wk_onnx_node node = {"Concat", parts, step->input_count, {{.name = "axis", .integer = along}}};
    out->value = wk_onnx_add(writer, &node);
    return NULL;
}

wk_error *wk_c2_concat(wk_c2_step *step)
{
    wk_onnx_value *parts = calloc(step->input_count, sizeof *parts);
    wk_error *err = parts ? concatenate(step, parts) : wk_error_no_memory();
    free(parts);
    return err;
}

wk_error *wk_c2_flatten(wk_c2_step *step)
{
    const wk_c2_tensor *x = step->inputs;
    if (x->rank == 0)
        return wk_errorf(WK_INVALID_ARG, "its input is a scalar");
    int64_t axis = wk_c2_integer(step, "axis", 1, 0, (int64_t)x->rank);
    wk_c2_tensor *out = &step->output;
    out->rank = 2;
    out->dims[0] = wk_c2_product(x, 0, (size_t)axis);
    out->dims[1] = wk_c2_product(x, (size_t)axis, x->rank);
    out->value = WK_ONNX(step->writer, "Flatten", (x->value), {.name = "axis", .integer = axis});
    return NULL;
}

/* One Gather, where an export has two Reshapes and a Transpose: it needs no size but C. */
wk_error *wk_c2_channel_shuffle(wk_c2_step *step)
{
    const wk_c2_tensor *x = step->inputs;
    int64_t group = wk_c2_integer(step, "group", 1, 1, INT32_MAX);
    wk_c2_find(step, "kernel"); /* early releases wanted one, and did not use it */
    if (x->rank < 2)
        return wk_errorf(WK_INVALID_ARG, "its input %s has no channels", WK_C2_SHAPE(x));
    size_t axis = wk_c2_has_channels_last(step) ? x->rank - 1 : 1;
    int64_t channels = x->dims[axis];
    if (channels < 0 || channels > UINT16_MAX || channels % group)
        return wk_errorf(WK_INVALID_ARG,
                         "its input %s needs a fixed count of channels, at most %d, that %" PRId64
                         " groups can share",
                         WK_C2_SHAPE(x), UINT16_MAX, group);
    char *sources = NULL;
    wk_onnx_form form = {.type = WK_TYPE_INT64, .dims = &channels, .rank = 1};
    wk_onnx_value order = wk_onnx_constant(step->writer, &form, &sources);
    for (int64_t i = 0; sources && i < channels; i++) {
        int64_t source = i % group * (channels / group) + i / group;
        memcpy(sources + (size_t)i * sizeof source, &source, sizeof source);
    }
    step->output.value = WK_ONNX(step->writer, "Gather", (x->value, order),
                                 {.name = "axis", .integer = (int64_t)axis});
    return NULL;
}
