/* scaling.c: the named scalings, and the table that maps each sample to a tensor element. */
#include "image/image.h"

#include <inttypes.h>
#include <math.h>

static const wk_image_scaling scalings[] = {
    {"NONE", {{1, 0}, {1, 0}, {1, 0}}, {1, 0}},
    {"INCEPTION", {{127.5, 1}, {127.5, 1}, {127.5, 1}}, {127.5, 1}},
    {"VGG", {{1, 123}, {1, 117}, {1, 104}}, {1, 128}},
    {"ONE255", {{255, 0}, {255, 0}, {255, 0}}, {255, 0}},
    /* (x / 255 - mean) / deviation, with the figures of ImageNet's training set */
    {"IMAGENET",
     {{255 * 0.229, 0.485 / 0.229}, {255 * 0.224, 0.456 / 0.224}, {255 * 0.225, 0.406 / 0.225}},
     {255 * 0.226, 0.449 / 0.226}},
};

static const wk_image_scaling v1_scalings[] = {
    {"INCEPTION", {{128, 1}, {128, 1}, {128, 1}}, {128, 1}},
    {"VGG", {{1, 104}, {1, 117}, {1, 123}}, {1, 128}},
};

wk_error *wk_image_scaling_find(wk_str name, const wk_image_scaling **out)
{
    for (size_t i = 0; i < WK_COUNT_OF(scalings); i++) {
        if (wk_str_eq_nocase(name, wk_str_of(scalings[i].name))) {
            *out = &scalings[i];
            return NULL;
        }
    }
    wk_error *err = wk_errorf(WK_INVALID_ARG, "unknown scaling '%.*s'; expected", WK_STR_ARG(name));
    for (size_t i = 0; i < WK_COUNT_OF(scalings); i++)
        err = wk_error_append(err, "%s %s", i ? "," : " one of", scalings[i].name);
    return err;
}

wk_error *wk_image_scaling_find_v1(wk_str name, const wk_image_scaling **out)
{
    WK_TRY(wk_image_scaling_find(name, out));
    for (size_t i = 0; i < WK_COUNT_OF(v1_scalings); i++) {
        if (strcmp((*out)->name, v1_scalings[i].name) == 0)
            *out = &v1_scalings[i];
    }
    return NULL;
}

/* Every type that holds numbers, with its bits of exponent if it is a float. */
static const struct {
    int exponent_bits;
    bool is_number;
    bool is_signed;
} number_types[WK_TYPE_COUNT] = {
    [WK_TYPE_UINT8] = {0, true, false},  [WK_TYPE_UINT16] = {0, true, false},
    [WK_TYPE_UINT32] = {0, true, false}, [WK_TYPE_UINT64] = {0, true, false},
    [WK_TYPE_INT8] = {0, true, true},    [WK_TYPE_INT16] = {0, true, true},
    [WK_TYPE_INT32] = {0, true, true},   [WK_TYPE_INT64] = {0, true, true},
    [WK_TYPE_FP16] = {5, true, true},    [WK_TYPE_BF16] = {8, true, true},
    [WK_TYPE_FP32] = {8, true, true},    [WK_TYPE_FP64] = {11, true, true},
};

/* Rounds to the nearest IEEE 754 number of this size. False if that is infinite. */
static bool encode_float(double value, int bits, int exponent_bits, uint64_t *out)
{
    *out = 0;
    if (value == 0 || !isfinite(value))
        return value == 0;
    int fraction_bits = bits - 1 - exponent_bits;
    int min_exponent = 2 - (1 << (exponent_bits - 1));
    int exponent = WK_MAX(ilogb(value), min_exponent);
    /* The significand's leading bit, and a carry from rounding, add to the exponent field. */
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    uint64_t magnitude = ((uint64_t)(exponent - min_exponent) << fraction_bits) + significand;
    *out = magnitude | (uint64_t)(value < 0) << (bits - 1);
    return magnitude >> fraction_bits < (UINT64_C(1) << exponent_bits) - 1;
}

static bool encode(double value, wk_type type, uint64_t *out)
{
    int bits = 8 * (int)wk_type_size(type);
    if (number_types[type].exponent_bits)
        return encode_float(value, bits, number_types[type].exponent_bits, out);
    bool is_signed = number_types[type].is_signed;
    double end = ldexp(1, bits - is_signed);
    if (value != floor(value) || value >= end || value < (is_signed ? -end : 0))
        return false;
    *out = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
    return true;
}

static double saturate(double value, wk_type type)
{
    bool is_signed = number_types[type].is_signed;
    double end = ldexp(1, 8 * (int)wk_type_size(type) - is_signed);
    return fmin(fmax(nearbyint(value), is_signed ? -end : 0), end - 1);
}

static double scale(const wk_image_spec *spec, wk_image_map map, int sample)
{
    wk_type type = spec->type;
    if (!spec->saturates || number_types[type].exponent_bits)
        return sample / map.divisor - map.offset;
    return saturate(saturate(saturate(sample, type) / map.divisor, type) - map.offset, type);
}

static wk_error *check_spec(const wk_image_spec *spec)
{
    if (spec->channels != 1 && spec->channels != 3)
        return wk_errorf(WK_INVALID_ARG, "an image has 1 or 3 channels, not %" PRIu32,
                         spec->channels);
    uint64_t pixels = (uint64_t)spec->width * spec->height;
    if (pixels == 0 || pixels > WK_IMAGE_MAX_PIXELS)
        return wk_errorf(WK_INVALID_ARG,
                         "a tensor holds 1 to %" PRIu64 " pixels, not %" PRIu32 "x%" PRIu32,
                         WK_IMAGE_MAX_PIXELS, spec->width, spec->height);
    uint32_t longer = WK_MAX(spec->width, spec->height);
    if (spec->shorter_side &&
        (spec->shorter_side < longer || spec->shorter_side > WK_IMAGE_MAX_SIDE))
        return wk_errorf(WK_INVALID_ARG,
                         "a crop of %" PRIu32 "x%" PRIu32 " needs a shorter side of %" PRIu32
                         " to %d, not %" PRIu32,
                         spec->width, spec->height, longer, WK_IMAGE_MAX_SIDE, spec->shorter_side);
    if ((unsigned)spec->type >= WK_TYPE_COUNT || !number_types[spec->type].is_number)
        return wk_errorf(WK_INVALID_ARG, "pixels need a numeric data type, not %s",
                         wk_type_name(spec->type));
    return NULL;
}

wk_error *wk_image_recipe_init(wk_image_recipe *recipe, const wk_image_spec *spec)
{
    WK_TRY(check_spec(spec));
    recipe->spec = *spec;
    recipe->spec.scaling = NULL;
    recipe->tensor_size =
        (size_t)spec->width * spec->height * spec->channels * wk_type_size(spec->type);
    recipe->is_affine = spec->type == WK_TYPE_FP32;
    for (uint32_t c = 0; c < spec->channels; c++) {
        wk_image_map map = spec->channels == 1 ? spec->scaling->grey : spec->scaling->rgb[c];
        recipe->factors[c] = 1 / map.divisor;
        recipe->addends[c] = -map.offset;
        for (int sample = 0; sample < 256; sample++) {
            double value = scale(spec, map, sample);
            if (!encode(value, spec->type, &recipe->elements[c][sample]))
                return wk_errorf(WK_INVALID_ARG,
                                 "scaling %s gives values such as %g, which %s cannot hold",
                                 spec->scaling->name, value, wk_type_name(spec->type));
            if ((float)(sample * recipe->factors[c] + recipe->addends[c]) != (float)value)
                recipe->is_affine = false;
        }
    }
    return NULL;
}
