/* pixels.h: the steps between a file and a tensor. Private to this library and its tests.
 * Pixels stay in the order in which they were stored until the tensor is written, so that turning
 * a picture upright costs no copy. */
#pragma once

#include "image/image.h"

/* EXIF's numbering, 1 to 8. From 5 on, rows and columns change places. */
#define WK_UPRIGHT 1U

static inline bool wk_orientation_transposes(unsigned orientation)
{
    return orientation >= 5;
}

typedef struct {
    uint8_t *samples; /* rows without padding; the owner frees it */
    uint32_t width;
    uint32_t height;
    uint32_t channels;
    unsigned orientation;
    /* How many columns and rows the picture covers. After a decoder has shrunk it, the last of
     * each may be covered only in part. */
    double covered_width;
    double covered_height;
} wk_pixels;

/* Each gives spec's number of channels. The JPEG decoder shrinks the picture by up to 8, as long as
 * it stays at least twice spec's size. *out starts zeroed; free its samples also on failure. */
WK_NODISCARD wk_error *wk_pixels_decode(wk_str file, const wk_image_spec *spec, wk_pixels *out);
WK_NODISCARD wk_error *wk_jpeg_decode(wk_str file, const wk_image_spec *spec, wk_pixels *out);
WK_NODISCARD wk_error *wk_png_decode(wk_str file, const wk_image_spec *spec, wk_pixels *out);

WK_NODISCARD wk_error *wk_pixels_check_limit(const wk_image_spec *spec, uint32_t width,
                                             uint32_t height);

/* Replaces the samples by width times height new ones. On failure nothing changes. */
WK_NODISCARD wk_error *wk_pixels_resize(wk_pixels *pixels, uint32_t width, uint32_t height);

/* Reads EXIF data from its TIFF header on. Whatever is absent or malformed means upright. */
unsigned wk_exif_orientation(wk_str tiff);

/* Stores a colour as one or three samples, and returns their end. Grey is BT.601 luma. */
static inline uint8_t *wk_pixel_put(uint8_t *out, uint32_t channels, const uint8_t rgb[3])
{
    if (channels == 1) {
        *out = (uint8_t)((19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + 32768U) >> 16);
        return out + 1;
    }
    memcpy(out, rgb, 3);
    return out + 3;
}
