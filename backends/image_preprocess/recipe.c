/* recipe.c: see recipe.h. Whatever a config leaves out is done as by Triton 1.12's step. */
#include "image_preprocess/recipe.h"

#include "base/real.h"
#include "kit/settings.h"

#include <limits.h>
#include <math.h>

/* Above a 64-megapixel camera's picture. */
#define DEFAULT_MAX_PIXELS (1 << 26)

typedef struct {
    const char *format;
    const char *scaling;
    const char *mean;
    const char *std;
    const char *resize;
    const char *channel_order;
    const char *alpha;
    int center_crop; /* -1 unless given */
    int shorter_side;
    int max_pixels;
} parameters;

#define PARAMETER(member, how)                                                                     \
    .name = #member, .kind = WK_SETTING_##how, .offset = offsetof(parameters, member)

static const wk_setting parameter_table[] = {
    {PARAMETER(format, TEXT)},
    {PARAMETER(scaling, TEXT)},
    {PARAMETER(mean, TEXT)},
    {PARAMETER(std, TEXT)},
    {PARAMETER(resize, TEXT)},
    {PARAMETER(channel_order, TEXT)},
    {PARAMETER(alpha, TEXT)},
    {PARAMETER(center_crop, SWITCH)},
    {PARAMETER(shorter_side, NUMBER), .min = 1, .max = WK_IMAGE_MAX_SIDE},
    {PARAMETER(max_pixels, NUMBER), .min = 1, .max = INT_MAX},
    {0},
};

static bool is_word(const char *text, const char *word)
{
    return wk_str_eq_nocase(wk_str_trim(wk_str_of(text)), wk_str_of(word));
}

static wk_error *choose(const char *name, const char *text, const char *usual, const char *other,
                        bool *is_other)
{
    *is_other = text && is_word(text, other);
    if (!text || *is_other || is_word(text, usual))
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "parameter '%s': expected %s or %s, got '%s'", name, usual,
                     other, text);
}

static wk_error *check_input(const wk_signature *signature)
{
    if (signature->input_count != 1 || signature->output_count != 1 || signature->state_count)
        return wk_errorf(WK_INVALID_ARG,
                         "expected one input, such as TYPE_STRING [1], and one output, such as "
                         "TYPE_FP32 [3,224,224]; the config has %zu and %zu",
                         signature->input_count, signature->output_count);
    const wk_port *port = signature->inputs;
    size_t first = signature->max_batch_size > 0;
    bool is_one_element = true;
    for (size_t i = first; i < port->rank; i++)
        is_one_element = is_one_element && port->dims[i] == 1;
    bool holds_a_file = port->type == WK_TYPE_BYTES
                            ? is_one_element
                            : port->type == WK_TYPE_UINT8 && port->rank == first + 1;
    if (holds_a_file && !port->ragged && !port->optional && port->origin == WK_FROM_REQUESTS)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "input '%s' is TYPE_%s %s; expected a file as TYPE_STRING [1] or TYPE_UINT8 "
                     "[-1], neither optional nor ragged",
                     port->name, wk_type_config_name(port->type),
                     wk_shape_text(port->dims + first, port->rank - first).text);
}

static wk_error *read_output(const wk_signature *signature, const char *format, wk_image_spec *spec)
{
    const wk_port *port = signature->outputs;
    size_t first = signature->max_batch_size > 0;
    bool fits = port->rank >= first + 3 && !port->ragged;
    for (size_t i = first; fits && i < port->rank; i++)
        fits = port->dims[i] >= 1 && port->dims[i] <= (i + 3 < port->rank ? 1 : INT32_MAX);
    if (!fits)
        return wk_errorf(WK_INVALID_ARG,
                         "output '%s' has dims %s; expected three fixed ones, such as [3,224,224]",
                         port->name, wk_shape_text(port->dims + first, port->rank - first).text);

    const int64_t *dims = port->dims + port->rank - 3;
    bool is_nhwc = format ? is_word(format, "NHWC")
                          : dims[0] != 1 && dims[0] != 3 && (dims[2] == 1 || dims[2] == 3);
    if (format && !is_nhwc && !is_word(format, "NCHW"))
        WK_HOST_LOG(WARN, "model '%s': format '%s' is neither NCHW nor NHWC, so it counts as NCHW",
                    signature->model, format);
    spec->type = port->type;
    spec->layout = is_nhwc ? WK_IMAGE_NHWC : WK_IMAGE_NCHW;
    spec->channels = (uint32_t)dims[is_nhwc ? 2 : 0];
    spec->height = (uint32_t)dims[is_nhwc ? 0 : 1];
    spec->width = (uint32_t)dims[is_nhwc ? 1 : 2];
    if (spec->channels == 1 || spec->channels == 3)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "output '%s' has dims %s, which in format %s is %u channels; expected 1 or 3",
                     port->name, wk_shape_text(dims, 3).text, is_nhwc ? "NHWC" : "NCHW",
                     spec->channels);
}

/* One number for all channels or one for each, in any locale. They may stand in brackets. */
static wk_error *read_numbers(const char *name, const char *text, uint32_t channels, double out[3])
{
    const char *at = text + strspn(text, " [(");
    uint32_t count = 0;
    while (count < channels) {
        char *end;
        out[count] = wk_strtod(at, &end);
        if (end == at || !isfinite(out[count]))
            break;
        at = end + strspn(end, " ,");
        count++;
    }
    if (at[strspn(at, " ])")] || (count != 1 && count != channels))
        return wk_errorf(WK_INVALID_ARG, "parameter '%s': expected one number%s, got '%s'", name,
                         channels == 1 ? "" : " or three, such as 0.485,0.456,0.406", text);
    for (uint32_t c = count; c < 3; c++)
        out[c] = out[0];
    return NULL;
}

static wk_error *read_scaling(const parameters *given, uint32_t channels, wk_image_scaling *out)
{
    const wk_image_scaling *named;
    wk_str name = wk_str_trim(wk_str_of(given->scaling));
    WK_TRY(wk_error_wrap(wk_image_scaling_find_v1(name.len ? name : WK_STR("NONE"), &named),
                         "parameter 'scaling'"));
    *out = *named;
    double mean[3] = {0, 0, 0};
    double std[3] = {1, 1, 1};
    if (given->mean)
        WK_TRY(read_numbers("mean", given->mean, channels, mean));
    if (given->std)
        WK_TRY(read_numbers("std", given->std, channels, std));
    for (uint32_t c = 0; c < channels && c < 3; c++) {
        if (std[c] <= 0)
            return wk_errorf(WK_INVALID_ARG, "parameter 'std': expected numbers above 0, got '%s'",
                             given->std);
        wk_image_map *map = channels == 1 ? &out->grey : &out->rgb[c];
        *map = (wk_image_map){map->divisor * std[c], (map->offset + mean[c]) / std[c]};
    }
    if (given->mean || given->std)
        out->name = "with this mean and std";
    return NULL;
}

static wk_error *read_steps(const parameters *given, wk_image_spec *spec)
{
    bool antialiases;
    bool blends;
    WK_TRY(choose("resize", given->resize, "linear", "antialias", &antialiases));
    WK_TRY(choose("alpha", given->alpha, "drop", "white", &blends));
    WK_TRY(choose("channel_order", given->channel_order, "RGB", "BGR", &spec->bgr));
    if (given->shorter_side && given->center_crop == 0)
        return wk_errorf(WK_INVALID_ARG,
                         "parameter 'shorter_side' is the size before a crop, but 'center_crop' is "
                         "false; remove one of them");
    spec->filter = antialiases ? WK_IMAGE_ANTIALIAS : WK_IMAGE_LINEAR;
    spec->drops_alpha = !blends;
    spec->crops = given->center_crop == 1 || given->shorter_side;
    spec->shorter_side = (uint32_t)given->shorter_side;
    spec->max_pixels = (uint64_t)given->max_pixels;
    return NULL;
}

static wk_error *build(const parameters *given, const wk_signature *signature, wk_image_recipe *out)
{
    wk_image_scaling scaling;
    wk_image_spec spec = {.scaling = &scaling};
    WK_TRY(check_input(signature));
    WK_TRY(read_output(signature, given->format, &spec));
    WK_TRY(read_scaling(given, spec.channels, &scaling));
    WK_TRY(read_steps(given, &spec));
    wk_error *misfit = wk_image_recipe_init(out, &spec);
    if (!misfit || given->mean || given->std || is_word(given->scaling, "IMAGENET"))
        return misfit;

    /* Triton 1.12 serves any of its scalings in any integer type. */
    spec.saturates = true;
    wk_error *err = wk_image_recipe_init(out, &spec);
    if (!err)
        WK_HOST_LOG(WARN, "model '%s': %s; they are rounded and clipped", signature->model,
                    misfit->message);
    wk_error_free(misfit);
    return err;
}

wk_error *wk_preprocess_recipe(const wk_hosted_model *model, const wk_signature *signature,
                               int most_pixels, wk_image_recipe *out)
{
    parameters given = {.scaling = "",
                        .center_crop = -1,
                        .max_pixels = most_pixels ? most_pixels : DEFAULT_MAX_PIXELS};
    WK_TRY(wk_settings_of_model(model, parameter_table, &given));
    if (most_pixels && given.max_pixels > most_pixels) {
        WK_HOST_LOG(WARN, "model '%s': max_pixels is lowered from %d to the server's limit of %d",
                    model->name, given.max_pixels, most_pixels);
        given.max_pixels = most_pixels;
    }
    return wk_error_wrap(build(&given, signature, out), "model '%s'", model->name);
}
