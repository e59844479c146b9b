/* resize.c: bilinear resampling whose triangle widens with the reduction, so that every source
 * pixel counts. That is Pillow's filter, on which most classifiers were trained. Blending only the
 * 2x2 nearest pixels, as OpenCV does, turns a photo's fine detail into noise.
 * Rows are blended first, because that loop runs over the most samples and vectorises. */
#include "image/pixels.h"

#include <math.h>

/* The source pixels, along one axis, that make one output pixel. */
typedef struct {
    uint32_t first;
    uint32_t count;
    float *weights; /* their sum is 1 */
} window;

/* One allocation: a window for each output pixel, then their weights. */
static window *windows_new(uint32_t in_size, double covered, uint32_t out_size)
{
    double step = covered / out_size;
    double reach = fmax(step, 1);
    size_t max_count = 2 * (size_t)ceil(reach) + 1;
    window *windows = calloc(out_size, sizeof(window) + max_count * sizeof(float));
    if (!windows)
        return NULL;
    float *weights = (float *)(windows + out_size);
    for (uint32_t i = 0; i < out_size; i++, weights += max_count) {
        double centre = (i + 0.5) * step;
        uint32_t first = (uint32_t)fmax(centre - reach + 0.5, 0);
        uint32_t count = (uint32_t)fmin(centre + reach + 0.5, in_size) - first;
        double sum = 0;
        for (uint32_t k = 0; k < count; k++) {
            weights[k] = (float)fmax(1 - fabs(first + k + 0.5 - centre) / reach, 0);
            sum += weights[k];
        }
        for (uint32_t k = 0; k < count; k++)
            weights[k] = (float)(weights[k] / sum);
        windows[i] = (window){first, count, weights};
    }
    return windows;
}

static void blend_rows(const uint8_t *restrict samples, size_t row_size, window rows,
                       float *restrict out)
{
    memset(out, 0, row_size * sizeof *out);
    for (size_t k = 0; k < rows.count; k++) {
        const uint8_t *row = samples + (rows.first + k) * row_size;
        float weight = rows.weights[k];
        for (size_t i = 0; i < row_size; i++)
            out[i] += weight * (float)row[i];
    }
}

/* Reads four samples at each pixel, whatever the channels, to fill one vector. */
enum {
    LANES = 4
};

static void blend_columns(const float *row, size_t channels, const window *columns, size_t width,
                          uint8_t *out)
{
    for (size_t x = 0; x < width; x++) {
        const float *in = row + columns[x].first * channels;
        float sums[LANES] = {0.5F, 0.5F, 0.5F, 0.5F};
        for (size_t k = 0; k < columns[x].count; k++, in += channels) {
            for (size_t c = 0; c < LANES; c++)
                sums[c] += columns[x].weights[k] * in[c];
        }
        for (size_t c = 0; c < channels && c < LANES; c++)
            *out++ = (uint8_t)WK_MIN(sums[c], 255.0F);
    }
}

wk_error *wk_pixels_resize(wk_pixels *pixels, uint32_t width, uint32_t height)
{
    if (pixels->covered_width == width && pixels->covered_height == height)
        return NULL;
    size_t in_row_size = (size_t)pixels->width * pixels->channels;
    size_t out_row_size = (size_t)width * pixels->channels;
    window *columns = windows_new(pixels->width, pixels->covered_width, width);
    window *rows = windows_new(pixels->height, pixels->covered_height, height);
    float *row = calloc(in_row_size + LANES, sizeof *row);
    uint8_t *samples = calloc(height, out_row_size);

    bool allocated = columns && rows && row && samples;
    if (allocated) {
        for (size_t y = 0; y < height; y++) {
            blend_rows(pixels->samples, in_row_size, rows[y], row);
            blend_columns(row, pixels->channels, columns, width, samples + y * out_row_size);
        }
        free(pixels->samples);
        pixels->samples = samples;
        pixels->covered_width = pixels->width = width;
        pixels->covered_height = pixels->height = height;
    } else {
        free(samples);
    }
    free(row);
    free(rows);
    free(columns);
    return allocated ? NULL : wk_error_no_memory();
}
