/* windows.c: convolutions and pools, over one to three axes. Each of Caffe2's ways to pad becomes
 * plain pads where it can, since the engine has its fastest kernels for those. */
#include "caffe2/step.h"

#include <inttypes.h>

#define MAX_AXES ((size_t)3)
#define MAX_SETTING ((int64_t)1 << 20)

typedef enum {
    PAD_EXPLICIT,
    PAD_VALID,
    PAD_SAME,
    PAD_AS_CAFFE,
} legacy_pad;

typedef struct {
    size_t axes;
    int64_t kernel[MAX_AXES];
    int64_t stride[MAX_AXES];
    int64_t dilation[MAX_AXES];
    int64_t pads[2 * MAX_AXES]; /* before each axis, then after each */
    legacy_pad padding;
    bool engine_pads; /* SAME, for sizes that vary */
    bool has_channels_last;
    wk_c2_tensor image; /* channels first: the input, and then the output */
} window;

/* A setting's three spellings: a list, one number for both of two axes, or a name for each. */
typedef struct {
    const char *list;
    const char *all;
    const char *each[4];
    size_t per_axis;
    int64_t min; /* also the default */
} spelling;

static const spelling kernels = {"kernels", "kernel", {"kernel_h", "kernel_w"}, 1, 1};
static const spelling strides = {"strides", "stride", {"stride_h", "stride_w"}, 1, 1};
static const spelling dilations = {"dilations", "dilation", {"dilation_h", "dilation_w"}, 1, 1};
static const spelling pads = {"pads", "pad", {"pad_t", "pad_l", "pad_b", "pad_r"}, 2, 0};

static wk_error *read_setting(wk_c2_step *step, const spelling *names, size_t axes, int64_t *out,
                              bool *is_given)
{
    size_t count = axes * names->per_axis;
    size_t listed = wk_c2_integers(step, names->list, out, count, names->min, MAX_SETTING);
    if (listed && listed != count)
        return wk_errorf(WK_INVALID_ARG, "argument '%s' has %zu values, and the input needs %zu",
                         names->list, listed, count);
    int64_t all = wk_c2_integer(step, names->all, -1, names->min, MAX_SETTING);
    int64_t each[4] = {0};
    size_t named = 0;
    for (size_t i = 0; i < 2 * names->per_axis; i++) {
        each[i] = wk_c2_integer(step, names->each[i], -1, names->min, MAX_SETTING);
        named += each[i] >= 0;
    }
    if ((named || all >= 0) && axes != 2)
        return wk_errorf(WK_INVALID_ARG, "an input of %zu dimensions needs the list '%s'", axes + 2,
                         names->list);
    for (size_t i = 0; named && i < count; i++)
        if (each[i] < 0)
            return wk_errorf(WK_INVALID_ARG,
                             "argument '%s' is missing beside the others of its kind",
                             names->each[i]);

    *is_given = listed || named || all >= 0;
    for (size_t i = 0; i < count; i++) {
        if (!listed)
            out[i] = named ? each[i] : WK_MAX(all, names->min);
        if ((named && out[i] != each[i]) || (all >= 0 && out[i] != all))
            return wk_errorf(WK_INVALID_ARG, "its arguments give the %s two values", names->all);
    }
    return NULL;
}

/* A global pool's kernel is the image. Nets converted from Caffe still give it one, of size 0. */
static wk_error *read_kernel(wk_c2_step *step, bool is_global, window *w)
{
    if (is_global) {
        const char *names[] = {kernels.list, kernels.all, kernels.each[0], kernels.each[1]};
        for (size_t i = 0; i < WK_COUNT_OF(names); i++)
            wk_c2_find(step, names[i]);
        return NULL;
    }
    bool is_given = false;
    WK_TRY(read_setting(step, &kernels, w->axes, w->kernel, &is_given));
    return is_given ? NULL : wk_errorf(WK_INVALID_ARG, "argument 'kernel' is missing");
}

static wk_error *read_window(wk_c2_step *step, bool is_global, window *w)
{
    const wk_c2_tensor *x = &step->inputs[0];
    if (x->rank < 3 || x->rank > 2 + MAX_AXES)
        return wk_errorf(WK_INVALID_ARG, "its input has the shape %s, expected 3 to 5 dimensions",
                         WK_C2_SHAPE(x));
    w->axes = x->rank - 2;
    w->padding = (legacy_pad)wk_c2_integer(step, "legacy_pad", 0, PAD_EXPLICIT, PAD_AS_CAFFE);
    w->has_channels_last = wk_c2_has_channels_last(step);
    w->image = w->has_channels_last ? wk_c2_channels_first(step->writer, x) : *x;

    bool is_given = false;
    WK_TRY(read_kernel(step, is_global, w));
    WK_TRY(read_setting(step, &strides, w->axes, w->stride, &is_given));
    WK_TRY(read_setting(step, &dilations, w->axes, w->dilation, &is_given));
    WK_TRY(read_setting(step, &pads, w->axes, w->pads, &is_given));
    if (is_given && (w->padding == PAD_VALID || w->padding == PAD_SAME))
        return wk_errorf(WK_INVALID_ARG, "legacy_pad %d excludes other pads", (int)w->padding);
    return NULL;
}

/* Where the stride exceeds the kernel, SAME pads by less than nothing, and Caffe2 starts late. */
static wk_error *pad_to_same(wk_onnx_writer *writer, window *w, size_t axis)
{
    int64_t *size = &w->image.dims[2 + axis];
    int64_t stride = w->stride[axis];
    if (w->engine_pads && stride > w->kernel[axis])
        return wk_errorf(WK_UNSUPPORTED,
                         "legacy_pad 2 with a stride above the kernel needs fixed dims");
    if (*size < 0)
        return NULL;
    int64_t total = (*size - 1) / stride * stride + w->kernel[axis] - *size;
    int64_t before = total / 2;
    w->pads[axis] = WK_MAX(before, 0);
    w->pads[w->axes + axis] = WK_MAX(total - before, 0);
    if (before < 0) {
        wk_onnx_value start = wk_onnx_integers(writer, &(int64_t){-before}, 1);
        wk_onnx_value end = wk_onnx_integers(writer, size, 1);
        wk_onnx_value along = wk_onnx_integers(writer, &(int64_t){2 + (int64_t)axis}, 1);
        w->image.value = WK_ONNX(writer, "Slice", (w->image.value, start, end, along), {0});
        *size += before;
    }
    return NULL;
}

/* Caffe rounds the count of windows up, as stride - 1 more of padding at the end does. If it pads
 * at all, it drops a last window that would start past the image, as a pad below the kernel does.
 */
static void pad_as_caffe(window *w, size_t axis)
{
    int64_t before = w->pads[axis];
    int64_t after = before + w->stride[axis] - 1;
    w->pads[w->axes + axis] = before ? WK_MIN(after, w->kernel[axis] - 1) : after;
}

/* Settles the pads, and gives the image the output's sizes. */
static wk_error *slide(wk_onnx_writer *writer, window *w)
{
    w->engine_pads = w->padding == PAD_SAME && wk_c2_product(&w->image, 2, w->image.rank) < 0;
    for (size_t i = 0; i < w->axes; i++) {
        if (w->dilation[i] > 1 && w->padding >= PAD_SAME)
            return wk_errorf(WK_UNSUPPORTED, "legacy_pad %d excludes a dilation", (int)w->padding);
        if (w->padding == PAD_AS_CAFFE && w->pads[i] >= w->kernel[i])
            return wk_errorf(WK_UNSUPPORTED, "legacy_pad 3 needs pads below the kernel");
        if (w->padding == PAD_SAME)
            WK_TRY(pad_to_same(writer, w, i));
        else if (w->padding == PAD_AS_CAFFE)
            pad_as_caffe(w, i);

        int64_t *size = &w->image.dims[2 + i];
        int64_t *after = &w->pads[w->axes + i];
        if (*size < 0)
            continue;
        int64_t reach = w->dilation[i] * (w->kernel[i] - 1) + 1;
        int64_t slack = w->pads[i] + *size + *after - reach;
        if (slack < 0)
            return wk_errorf(WK_INVALID_ARG,
                             "its kernel spans %" PRId64 ", and the padded input only %" PRId64,
                             reach, reach + slack);
        *size = slack / w->stride[i] + 1;
        if (w->padding == PAD_AS_CAFFE) /* no window comes to the rest */
            *after = WK_MAX(*after - slack % w->stride[i], 0);
    }
    return NULL;
}

static void set_output(wk_c2_step *step, const window *w)
{
    step->output = w->has_channels_last ? wk_c2_channels_last(step->writer, &w->image) : w->image;
}

/* The node's first three attributes are left for this function. */
static void add_node(wk_c2_step *step, window *w, wk_onnx_node *node)
{
    node->attributes[0] =
        (wk_onnx_attribute){.name = "kernel_shape", .integers = w->kernel, .count = w->axes};
    node->attributes[1] =
        (wk_onnx_attribute){.name = "strides", .integers = w->stride, .count = w->axes};
    node->attributes[2] =
        w->engine_pads
            ? (wk_onnx_attribute){.name = "auto_pad", .text = "SAME_UPPER"}
            : (wk_onnx_attribute){.name = "pads", .integers = w->pads, .count = 2 * w->axes};
    w->image.value = wk_onnx_add(step->writer, node);
    set_output(step, w);
}

static bool filter_fits(const window *w, const wk_c2_tensor *filter, int64_t group)
{
    bool fits = filter->dims[0] < 0 || filter->dims[0] % group == 0;
    fits = fits && wk_c2_may_equal(filter->dims[1] * group, w->image.dims[1]);
    for (size_t i = 0; i < w->axes; i++)
        fits = fits && wk_c2_may_equal(filter->dims[2 + i], w->kernel[i]);
    return fits;
}

wk_error *wk_c2_conv(wk_c2_step *step)
{
    window w = {0};
    WK_TRY(read_window(step, false, &w));
    int64_t group = wk_c2_integer(step, "group", 1, 1, MAX_SETTING);
    wk_c2_tensor filter = step->inputs[1];
    if (filter.rank == w.image.rank && w.has_channels_last)
        filter = wk_c2_channels_first(step->writer, &filter);
    if (filter.rank != w.image.rank || !filter_fits(&w, &filter, group))
        return wk_errorf(WK_INVALID_ARG,
                         "the filter's shape %s does not fit the input %s with order %s, kernel %s "
                         "and group %" PRId64,
                         WK_C2_SHAPE(&step->inputs[1]), WK_C2_SHAPE(&step->inputs[0]),
                         w.has_channels_last ? "NHWC" : "NCHW",
                         wk_shape_text(w.kernel, w.axes).text, group);
    bool has_bias = step->input_count == 3;
    if (has_bias)
        WK_TRY(wk_c2_check_vector(step, 2, filter.dims[0]));
    WK_TRY(slide(step->writer, &w));
    w.image.dims[1] = filter.dims[0];

    wk_onnx_value inputs[] = {w.image.value, filter.value, has_bias ? step->inputs[2].value : 0};
    wk_onnx_node node = {.type = "Conv", .inputs = inputs, .input_count = step->input_count};
    node.attributes[3] = (wk_onnx_attribute){.name = "group", .integer = group};
    node.attributes[4] =
        (wk_onnx_attribute){.name = "dilations", .integers = w.dilation, .count = w.axes};
    add_node(step, &w, &node);
    return NULL;
}

static wk_error *pool(wk_c2_step *step, const char *global_type, wk_onnx_node node)
{
    window w = {0};
    bool is_global = wk_c2_flag(step, "global_pooling");
    WK_TRY(read_window(step, is_global, &w));
    bool covers_all = true;
    for (size_t i = 0; i < w.axes; i++) {
        bool is_padded = w.pads[i] || w.pads[w.axes + i];
        if (w.dilation[i] > 1)
            return wk_errorf(WK_INVALID_ARG, "a pool has no dilation");
        if (is_global && (is_padded || w.stride[i] > 1))
            return wk_errorf(WK_INVALID_ARG, "global_pooling excludes pads and strides");
        covers_all &= !is_padded && w.padding != PAD_SAME && w.kernel[i] == w.image.dims[2 + i];
    }
    if (is_global || covers_all) {
        for (size_t i = 0; i < w.axes; i++)
            w.image.dims[2 + i] = 1;
        w.image.value = WK_ONNX(step->writer, global_type, (w.image.value), {0});
        set_output(step, &w);
        return NULL;
    }
    WK_TRY(slide(step->writer, &w));
    for (size_t i = 0; i < w.axes; i++)
        if (WK_MAX(w.pads[i], w.pads[w.axes + i]) >= w.kernel[i])
            return wk_errorf(WK_UNSUPPORTED,
                             "with the kernel %s and the pads %s, a window may hold only padding",
                             wk_shape_text(w.kernel, w.axes).text,
                             wk_shape_text(w.pads, 2 * w.axes).text);
    wk_onnx_value input = w.image.value;
    node.inputs = &input;
    node.input_count = 1;
    add_node(step, &w, &node);
    return NULL;
}

wk_error *wk_c2_max_pool(wk_c2_step *step)
{
    return pool(step, "GlobalMaxPool", (wk_onnx_node){.type = "MaxPool"});
}

wk_error *wk_c2_average_pool(wk_c2_step *step)
{
    wk_onnx_node node = {.type = "AveragePool"};
    node.attributes[3] = (wk_onnx_attribute){.name = "count_include_pad",
                                             .integer = wk_c2_flag(step, "count_include_pad")};
    return pool(step, "GlobalAveragePool", node);
}
