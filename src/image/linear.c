/* linear.c: blends the 2x2 source pixels nearest to each new one, with the weights and the rounding
 * that give OpenCV's INTER_LINEAR for 8-bit pictures. Most rows of a large picture go unused. */
#include "image/pixels.h"
#include "image/vector.h"

#include <math.h>

#define WEIGHT_ONE 2048.0F

/* `copies` weights for the first pixel of each window in turn, then as many for the second. Beyond
 * an edge a column takes the whole weight, whereas a row is blended with itself. */
static int16_t *plan_axis(const wk_axis *axis, bool is_across, size_t copies, wk_window *windows)
{
    double step = 1 / ((double)axis->scaled / axis->size);
    int16_t *weights = calloc(axis->count, 2 * copies * sizeof *weights);
    for (size_t i = 0; weights && i < axis->count; i++) {
        float position = (float)(((double)(axis->first + i) + 0.5) * step - 0.5);
        float before = floorf(position);
        bool is_inside = before >= 0 && before < (float)(axis->size - 1);
        float share = is_inside || !is_across ? position - before : 0;
        windows[i].first = WK_MIN((uint32_t)fmaxf(before, 0), axis->size - 1);
        windows[i].count = is_inside ? 2 : 1;
        for (size_t k = i * copies; k < (i + 1) * copies; k++) {
            weights[k] = (int16_t)lrintf((1 - share) * WEIGHT_ONE);
            weights[axis->count * copies + k] = (int16_t)lrintf(share * WEIGHT_ONE);
        }
    }
    return weights;
}

bool wk_linear_plan(wk_resizer *resizer)
{
    resizer->column_weights = plan_axis(&resizer->across, true, WK_PIXEL_SIZE, resizer->columns);
    resizer->row_weights = plan_axis(&resizer->down, false, 1, resizer->rows);
    resizer->scratch = calloc(resizer->across.count, (size_t)4 * WK_PIXEL_SIZE);
    return resizer->column_weights && resizer->row_weights && resizer->scratch;
}

/* Lines up the left and the right pixel of each window, so that the arithmetic runs straight. */
WK_KERNEL void gather(const wk_resizer *resizer, const uint8_t *restrict row,
                      uint8_t *restrict left, uint8_t *restrict right)
{
    const wk_window *columns = resizer->columns;
    size_t channels = resizer->channels;
    for (size_t x = 0, width = resizer->across.count; x < width; x++) {
        const uint8_t *in = row + columns[x].first * channels;
        memcpy(left + x * WK_PIXEL_SIZE, in, WK_PIXEL_SIZE);
        memcpy(right + x * WK_PIXEL_SIZE, in + channels, WK_PIXEL_SIZE);
    }
}

WK_KERNEL void blend(const wk_resizer *resizer, uint32_t y, uint8_t *restrict out)
{
    size_t size = (size_t)resizer->across.count * WK_PIXEL_SIZE;
    wk_window window = resizer->rows[y];
    uint8_t *corners = resizer->scratch;
    gather(resizer, wk_resizer_row(resizer, window.first), corners, corners + size);
    gather(resizer, wk_resizer_row(resizer, window.first + window.count - 1), corners + 2 * size,
           corners + 3 * size);

    const int16_t *left = resizer->column_weights;
    const int16_t *right = left + size;
    int16_t above = ((const int16_t *)resizer->row_weights)[y];
    int16_t below = ((const int16_t *)resizer->row_weights)[resizer->down.count + y];
    for (size_t i = 0; i < size; i++) {
        int16_t upper = (int16_t)((corners[i] * left[i] + corners[size + i] * right[i]) >> 4);
        int16_t lower =
            (int16_t)((corners[2 * size + i] * left[i] + corners[3 * size + i] * right[i]) >> 4);
        out[i] =
            (uint8_t)(((int16_t)(upper * above >> 16) + (int16_t)(lower * below >> 16) + 2) >> 2);
    }
}

WK_WIDE static void blend_wide(const wk_resizer *resizer, uint32_t y, uint8_t *out)
{
    blend(resizer, y, out);
}

void wk_linear_blend(const wk_resizer *resizer, uint32_t y, uint8_t *out)
{
    if (wk_cpu_is_wide())
        blend_wide(resizer, y, out);
    else
        blend(resizer, y, out);
}
