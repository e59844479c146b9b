/* decode.c: tells image formats apart by their first bytes, and picks the decoder. */
#include "image/pixels.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    wk_str signature; /* '?' stands for any byte */
    wk_error *(*decode)(wk_str file, const wk_image_spec *spec, wk_resizer *out);
} image_format;

#define SIGNATURE(literal) .signature = {literal, sizeof(literal) - 1}

static const image_format formats[] = {
    {"JPEG", SIGNATURE("\xff\xd8\xff"), .decode = wk_jpeg_decode},
    {"PNG", SIGNATURE("\x89PNG"), .decode = wk_png_decode},
    {"GIF", SIGNATURE("GIF87a")},
    {"GIF", SIGNATURE("GIF89a")},
    {"WebP", SIGNATURE("RIFF????WEBP")},
    {"BMP", SIGNATURE("BM????\0\0\0\0")},
    {"TIFF", SIGNATURE("II*\0")},
    {"TIFF", SIGNATURE("MM\0*")},
    {"AVIF", SIGNATURE("????ftypavi")},
    {"HEIC", SIGNATURE("????ftyphei")},
    {"HEIC", SIGNATURE("????ftyphev")},
    {"HEIF", SIGNATURE("????ftypmif1")},
    {"HEIF", SIGNATURE("????ftypmsf1")},
    {"JPEG XL", SIGNATURE("\xff\x0a")},
    {"JPEG XL", SIGNATURE("\0\0\0\x0cJXL ")},
    {"JPEG 2000", SIGNATURE("\0\0\0\x0cjP  ")},
    {"Photoshop", SIGNATURE("8BPS\0")},
};

static bool matches(wk_str file, wk_str signature)
{
    if (file.len < signature.len)
        return false;
    for (size_t i = 0; i < signature.len; i++) {
        if (signature.ptr[i] != '?' && signature.ptr[i] != file.ptr[i])
            return false;
    }
    return true;
}

static const image_format *format_of(wk_str file)
{
    for (size_t i = 0; i < WK_COUNT_OF(formats); i++) {
        if (matches(file, formats[i].signature))
            return &formats[i];
    }
    return NULL;
}

const char *wk_image_format_name(wk_str start)
{
    const image_format *format = format_of(start);
    return format ? format->name : NULL;
}

wk_error *wk_pixels_decode(wk_str file, const wk_image_spec *spec, wk_resizer *out)
{
    if (file.len == 0)
        return wk_errorf(WK_INVALID_ARG, "the file is empty");
    const image_format *format = format_of(file);
    if (!format)
        return wk_errorf(WK_INVALID_ARG, "the content is not a JPEG or PNG image");
    if (!format->decode)
        return wk_errorf(WK_UNSUPPORTED, "the image is in %s format; convert it to JPEG or PNG",
                         format->name);
    return format->decode(file, spec, out);
}

wk_error *wk_pixels_check_limit(const wk_image_spec *spec, uint32_t width, uint32_t height)
{
    uint64_t limit = spec->max_pixels ? spec->max_pixels : WK_IMAGE_MAX_PIXELS;
    if ((uint64_t)width * height > limit)
        return wk_errorf(WK_INVALID_ARG,
                         "the image has %" PRIu32 "x%" PRIu32
                         " pixels, more than the limit of %" PRIu64,
                         width, height, limit);
    if (spec->max_pixels && WK_MAX(width, height) > WK_IMAGE_MAX_SIDE)
        return wk_errorf(WK_INVALID_ARG,
                         "the image has %" PRIu32 "x%" PRIu32 " pixels; a side may have %d", width,
                         height, WK_IMAGE_MAX_SIDE);
    return NULL;
}
