/* antialias.c: bilinear resampling whose triangle widens with the reduction, so that every source
 * pixel counts. That is Pillow's filter, on which most classifiers were trained.
 * Rows are blended first, because that loop runs over the most samples and vectorises best. */
#include "image/pixels.h"
#include "image/vector.h"

#include <float.h>
#include <math.h>

/* One pixel's samples, and whatever follows them. */
typedef float lanes
    __attribute__((vector_size(WK_PIXEL_SIZE * sizeof(float)), aligned(4), may_alias));

/* Rows that are summed in one pass; and pixels summed side by side, so that no addition waits. */
#define GROUP 4
_Static_assert(GROUP - 1 <= WK_SPARE_COLUMNS, "the last group may be short");

/* Rows are blended in whole steps of samples, which the ring's stride has room for. */
#define STEP ((size_t)32)

static double reach_of(const wk_axis *axis)
{
    return fmax(axis->covered / (double)axis->scaled, 1);
}

/* Each window has this many weights. They add up to 1, and those beyond its count are 0. */
static size_t taps_of(const wk_axis *axis)
{
    return (size_t)(2 * reach_of(axis)) + 1;
}

/* The weights of `group` windows at a time are interleaved. Those that fill the last group are 0.
 */
static float *plan_axis(const wk_axis *axis, size_t group, wk_window *windows)
{
    double step = axis->covered / (double)axis->scaled;
    double reach = reach_of(axis);
    size_t taps = taps_of(axis);
    float *all = calloc(axis->count + group, taps * sizeof *all);
    for (uint32_t i = 0; all && i < axis->count; i++) {
        float *weights = all + (i - i % group) * taps + i % group;
        double centre = ((double)(axis->first + i) + 0.5) * step;
        uint32_t first = (uint32_t)fmax(centre - reach + 0.5, 0);
        uint32_t end = (uint32_t)fmin(centre + reach + 0.5, axis->size);
        uint32_t count = (uint32_t)WK_MIN((size_t)(end - first), taps);
        double sum = 0;
        for (uint32_t k = 0; k < count; k++) {
            weights[k * group] = (float)fmax(1 - fabs(first + k + 0.5 - centre) / reach, 0);
            sum += weights[k * group];
        }
        for (uint32_t k = 0; k < count; k++)
            weights[k * group] = (float)(weights[k * group] / sum);
        windows[i] = (wk_window){first, count};
    }
    return all;
}

bool wk_antialias_plan(wk_resizer *resizer)
{
    const wk_axis *across = &resizer->across;
    resizer->column_weights = plan_axis(across, GROUP, resizer->columns);
    resizer->row_weights = plan_axis(&resizer->down, 1, resizer->rows);
    /* The lanes of each column of the result, then a blend of source rows with room after it. */
    size_t floats = (across->size + taps_of(across)) * resizer->channels + STEP +
                    ((size_t)across->count + GROUP) * WK_PIXEL_SIZE;
    resizer->scratch = calloc(floats, sizeof(float));
    return resizer->column_weights && resizer->row_weights && resizer->scratch;
}

/* Inlined for each count, which keeps a sum in a register across that many rows.
 * That sum has 16 bits, 8 of them a fraction, so a vector holds twice as many as of floats. It is
 * the mean of these rows alone: however many passes a window takes, the error stays 1/100 level. */
WK_KERNEL void add_rows(const wk_resizer *resizer, uint32_t first, const float *weights,
                        uint32_t count, bool starts, float *restrict out)
{
    wk_window last = resizer->columns[resizer->across.count - 1];
    size_t start = (size_t)resizer->columns[0].first * resizer->channels / STEP * STEP;
    size_t end = wk_align_up((size_t)(last.first + last.count) * resizer->channels, STEP);
    const uint8_t *rows[GROUP];
    uint16_t factors[GROUP];
    float share = FLT_MIN;
    for (uint32_t k = 0; k < count; k++)
        share += weights[k];
    for (uint32_t k = 0; k < count; k++) {
        rows[k] = wk_resizer_row(resizer, first + k);
        factors[k] = (uint16_t)(weights[k] / share * UINT16_MAX +
                                0.5F); /* NOLINT(*-roundings): not negative */
    }
    for (size_t i = start; i < end; i++) {
        uint16_t sum = (uint16_t)(count / 2); /* each product is rounded down */
        for (uint32_t k = 0; k < count; k++)
            sum += (uint16_t)((uint32_t)(uint16_t)(rows[k][i] << 8) * factors[k] >> 16);
        out[i] = starts ? (float)sum * (share / 256) : out[i] + (float)sum * (share / 256);
    }
}

/* Only the columns that the result uses. */
WK_KERNEL void blend_rows(const wk_resizer *resizer, uint32_t y, float *restrict out)
{
    wk_window window = resizer->rows[y];
    const float *weights = (const float *)resizer->row_weights + y * taps_of(&resizer->down);
    uint32_t odd = (window.count - 1) % GROUP + 1;
    if (odd == 1)
        add_rows(resizer, window.first, weights, 1, true, out);
    else if (odd == 2)
        add_rows(resizer, window.first, weights, 2, true, out);
    else if (odd == 3)
        add_rows(resizer, window.first, weights, 3, true, out);
    else
        add_rows(resizer, window.first, weights, GROUP, true, out);
    for (uint32_t k = odd; k < window.count; k += GROUP)
        add_rows(resizer, window.first + k, weights + k, GROUP, false, out);
}

WK_KERNEL void sum_windows(const wk_resizer *resizer, const float *row, size_t channels,
                           size_t taps, lanes *out)
{
    const wk_window *columns = resizer->columns;
    const float *weights = resizer->column_weights;
    for (size_t x = 0, width = resizer->across.count; x < width; x += GROUP) {
        const float *in[GROUP];
        lanes sums[GROUP];
        for (size_t g = 0; g < GROUP; g++) {
            in[g] = row + columns[x + g].first * channels;
            sums[g] = (lanes){0.5F, 0.5F, 0.5F, 0.5F};
        }
        for (size_t k = 0; k < taps; k++, weights += GROUP) {
            for (size_t g = 0; g < GROUP; g++)
                sums[g] += weights[g] * *(const lanes *)(in[g] + k * channels);
        }
        for (size_t g = 0; g < GROUP; g++)
            out[x + g] = sums[g];
    }
}

/* Short windows are the usual ones, and are worth unrolling. */
WK_KERNEL void blend_columns(const wk_resizer *resizer, const float *row, size_t channels,
                             lanes *out)
{
    size_t taps = taps_of(&resizer->across);
    if (taps == 3)
        sum_windows(resizer, row, channels, 3, out);
    else if (taps == 4)
        sum_windows(resizer, row, channels, 4, out);
    else if (taps == 5)
        sum_windows(resizer, row, channels, 5, out);
    else if (taps == 6)
        sum_windows(resizer, row, channels, 6, out);
    else
        sum_windows(resizer, row, channels, taps, out);
}

WK_KERNEL void blend(const wk_resizer *resizer, uint32_t y, uint8_t *restrict out)
{
    size_t size = (size_t)resizer->across.count * WK_PIXEL_SIZE;
    float *sums = resizer->scratch;
    float *row = sums + size + (size_t)GROUP * WK_PIXEL_SIZE;
    blend_rows(resizer, y, row);
    if (resizer->channels == 1)
        blend_columns(resizer, row, 1, (lanes *)sums);
    else
        blend_columns(resizer, row, 3, (lanes *)sums);
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)WK_MIN((int)sums[i], 255);
}

WK_WIDE static void blend_wide(const wk_resizer *resizer, uint32_t y, uint8_t *out)
{
    blend(resizer, y, out);
}

void wk_antialias_blend(const wk_resizer *resizer, uint32_t y, uint8_t *out)
{
    if (resizer->is_wide)
        blend_wide(resizer, y, out);
    else
        blend(resizer, y, out);
}
