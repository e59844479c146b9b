/* pixels.h: the steps between a file and a tensor. Private to this library and its tests.
 * A decoder hands rows to a resizer, which keeps only those that its filter spans. Pixels stay in
 * the order in which they were stored until the tensor is written, so that turning a picture
 * upright costs no copy. */
#pragma once

#include "image/image.h"

/* EXIF's numbering, 1 to 8. From 5 on, rows and columns change places. */
#define WK_UPRIGHT 1U

static inline bool wk_orientation_transposes(unsigned orientation)
{
    return orientation >= 5;
}

/* Whether the upright picture starts at the last stored column, and at the last stored row. */
static inline bool wk_orientation_from_right(unsigned orientation)
{
    return orientation == 2 || orientation == 3 || orientation >= 7;
}

static inline bool wk_orientation_from_bottom(unsigned orientation)
{
    return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}

/* A picture as it is stored. */
typedef struct {
    uint32_t width;
    uint32_t height;
    unsigned orientation;
    /* The decoder gives 1 pixel for this many each way. The last of them may stand for fewer. */
    unsigned shrink;
} wk_picture;

/* One stored direction: the picture is resized to `scaled`, and `count` pixels from `first` on are
 * kept. */
typedef struct {
    uint32_t size;  /* as decoded */
    double covered; /* how many of those the picture covers */
    uint64_t scaled;
    uint64_t first;
    uint32_t count;
} wk_axis;

void wk_picture_axes(const wk_picture *picture, const wk_image_spec *spec, wk_axis *across,
                     wk_axis *down);

/* A resized pixel has this many bytes whatever its channels, to fill a vector's lane. */
#define WK_PIXEL_SIZE 4

/* The source pixels, along one axis, that make one resized pixel. */
typedef struct {
    uint32_t first;
    uint32_t count;
} wk_window;

/* Empty windows after those of the columns, for a filter that takes several at a time. */
#define WK_SPARE_COLUMNS 3

/* Starts zeroed, and is finished also after a failure. */
typedef struct {
    wk_axis across;
    wk_axis down;
    unsigned orientation;
    uint32_t channels; /* 1 for a grey file, whatever the tensor has */
    wk_image_filter filter;
    bool is_wide;    /* see vector.h */
    uint8_t *pixels; /* the result: down.count rows of across.count */

    wk_window *columns;
    wk_window *rows;
    void *column_weights; /* these three are the filter's */
    void *row_weights;
    void *scratch;

    uint8_t *ring; /* the latest decoded rows */
    size_t ring_rows;
    size_t ring_stride;
    uint32_t wanted; /* the stored row to decode next; down.size once all is done */
    uint32_t done;   /* rows of the result */
} wk_resizer;

WK_NODISCARD wk_error *wk_resizer_start(wk_resizer *resizer, const wk_picture *picture,
                                        const wk_image_spec *spec);
void wk_resizer_fini(wk_resizer *resizer);

/* Where stored row y goes. Two pixels beyond its end may be read. */
static inline uint8_t *wk_resizer_row(const wk_resizer *resizer, uint32_t y)
{
    return resizer->ring + y % resizer->ring_rows * resizer->ring_stride;
}

/* Call when the wanted row is in its place. */
void wk_resizer_advance(wk_resizer *resizer);

/* A filter. `plan` fills in the windows and its own members, and is false without memory. `blend`
 * makes row y of the result. */
bool wk_antialias_plan(wk_resizer *resizer);
void wk_antialias_blend(const wk_resizer *resizer, uint32_t y, uint8_t *out);
bool wk_linear_plan(wk_resizer *resizer);
void wk_linear_blend(const wk_resizer *resizer, uint32_t y, uint8_t *out);

/* Each starts the resizer and gives it all that it wants. Under WK_IMAGE_ANTIALIAS the JPEG decoder
 * shrinks the picture by up to 8, as long as it stays at least twice the size wanted. */
WK_NODISCARD wk_error *wk_pixels_decode(wk_str file, const wk_image_spec *spec, wk_resizer *out);
WK_NODISCARD wk_error *wk_jpeg_decode(wk_str file, const wk_image_spec *spec, wk_resizer *out);
WK_NODISCARD wk_error *wk_png_decode(wk_str file, const wk_image_spec *spec, wk_resizer *out);

WK_NODISCARD wk_error *wk_pixels_check_limit(const wk_image_spec *spec, uint32_t width,
                                             uint32_t height);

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
