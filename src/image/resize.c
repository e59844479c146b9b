/* resize.c: works out which part of a picture is wanted at which size, and passes decoded rows
 * through a ring to the filter. */
#include "image/pixels.h"
#include "image/vector.h"

#include <math.h>

/* Rounds the longer side down and the margin to even, as torchvision's Resize and CenterCrop do. */
static void crop(const wk_picture *picture, const wk_image_spec *spec, wk_axis *across,
                 wk_axis *down)
{
    uint64_t width = picture->width;
    uint64_t height = picture->height;
    bool width_decides =
        spec->shorter_side ? width <= height : across->count * height >= down->count * width;
    if (width_decides) {
        across->scaled = spec->shorter_side ? spec->shorter_side : across->count;
        down->scaled = across->scaled * height / width;
    } else {
        down->scaled = spec->shorter_side ? spec->shorter_side : down->count;
        across->scaled = down->scaled * width / height;
    }
    wk_axis *axes[] = {across, down};
    bool mirrored[] = {wk_orientation_from_right(picture->orientation),
                       wk_orientation_from_bottom(picture->orientation)};
    for (size_t i = 0; i < WK_COUNT_OF(axes); i++) {
        uint64_t spare = axes[i]->scaled - axes[i]->count;
        uint64_t margin = (uint64_t)nearbyint((double)spare / 2);
        axes[i]->first = mirrored[i] ? spare - margin : margin;
    }
}

static wk_axis stretched(uint32_t stored, unsigned shrink, uint32_t count)
{
    return (wk_axis){(stored + shrink - 1) / shrink, (double)stored / shrink, count, 0, count};
}

void wk_picture_axes(const wk_picture *picture, const wk_image_spec *spec, wk_axis *across,
                     wk_axis *down)
{
    bool transposed = wk_orientation_transposes(picture->orientation);
    *across = stretched(picture->width, picture->shrink, transposed ? spec->height : spec->width);
    *down = stretched(picture->height, picture->shrink, transposed ? spec->width : spec->height);
    if (spec->crops)
        crop(picture, spec, across, down);
}

wk_error *wk_resizer_start(wk_resizer *resizer, const wk_picture *picture,
                           const wk_image_spec *spec)
{
    wk_picture_axes(picture, spec, &resizer->across, &resizer->down);
    resizer->orientation = picture->orientation;
    resizer->channels = spec->channels;
    resizer->filter = spec->filter;
    resizer->is_wide = wk_cpu_is_wide();
    resizer->columns =
        calloc((size_t)resizer->across.count + WK_SPARE_COLUMNS, sizeof *resizer->columns);
    resizer->rows = calloc(resizer->down.count, sizeof *resizer->rows);
    resizer->pixels = malloc((size_t)resizer->across.count * resizer->down.count * WK_PIXEL_SIZE);
    if (!resizer->columns || !resizer->rows || !resizer->pixels ||
        !(spec->filter == WK_IMAGE_LINEAR ? wk_linear_plan(resizer) : wk_antialias_plan(resizer)))
        return wk_error_no_memory();

    resizer->ring_rows = 1;
    for (size_t y = 0; y < resizer->down.count; y++)
        resizer->ring_rows = WK_MAX(resizer->ring_rows, (size_t)resizer->rows[y].count);
    resizer->ring_stride =
        wk_align_up((size_t)resizer->across.size * spec->channels + 2 * WK_PIXEL_SIZE, 64);
    resizer->ring = calloc(resizer->ring_rows, resizer->ring_stride);
    resizer->wanted = resizer->rows[0].first;
    return resizer->ring ? NULL : wk_error_no_memory();
}

/* Neither end of a window lies before that of the one above it. */
void wk_resizer_advance(wk_resizer *resizer)
{
    uint32_t have = resizer->wanted + 1;
    for (; resizer->done < resizer->down.count; resizer->done++) {
        wk_window window = resizer->rows[resizer->done];
        if (window.first + window.count > have) {
            resizer->wanted = WK_MAX(have, window.first);
            return;
        }
        uint8_t *out =
            resizer->pixels + (size_t)resizer->done * resizer->across.count * WK_PIXEL_SIZE;
        if (resizer->filter == WK_IMAGE_LINEAR)
            wk_linear_blend(resizer, resizer->done, out);
        else
            wk_antialias_blend(resizer, resizer->done, out);
    }
    resizer->wanted = resizer->down.size;
}

void wk_resizer_fini(wk_resizer *resizer)
{
    free(resizer->pixels);
    free(resizer->columns);
    free(resizer->rows);
    free(resizer->column_weights);
    free(resizer->row_weights);
    free(resizer->scratch);
    free(resizer->ring);
}
