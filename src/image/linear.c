/* linear.c: blends the 2x2 source pixels nearest to each new one, with the weights and the rounding
 * that give OpenCV's INTER_LINEAR for 8-bit pictures. Most rows of a large picture go unused. */
#include "image/pixels.h"
#include "image/vector.h"

#include <math.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define WEIGHT_ONE 2048.0F

/* The two weights of each window, `copies` times over. Beyond an edge a column takes the whole
 * weight, whereas a row is blended with itself. */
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
            weights[2 * k] = (int16_t)lrintf((1 - share) * WEIGHT_ONE);
            weights[2 * k + 1] = (int16_t)lrintf(share * WEIGHT_ONE);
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
static void gather(const wk_resizer *resizer, const uint8_t *restrict row, uint8_t *restrict left,
                   uint8_t *restrict right)
{
    const wk_window *columns = resizer->columns;
    size_t channels = resizer->channels;
    for (size_t x = 0, width = resizer->across.count; x < width; x++) {
        const uint8_t *in = row + columns[x].first * channels;
        memcpy(left + x * WK_PIXEL_SIZE, in, WK_PIXEL_SIZE);
        memcpy(right + x * WK_PIXEL_SIZE, in + channels, WK_PIXEL_SIZE);
    }
}

static void blend(const wk_resizer *resizer, uint32_t y, uint8_t *restrict out)
{
    size_t size = (size_t)resizer->across.count * WK_PIXEL_SIZE;
    wk_window window = resizer->rows[y];
    uint8_t *corners = resizer->scratch;
    gather(resizer, wk_resizer_row(resizer, window.first), corners, corners + size);
    gather(resizer, wk_resizer_row(resizer, window.first + window.count - 1), corners + 2 * size,
           corners + 3 * size);

    const int16_t *weights = resizer->column_weights;
    int16_t above = ((const int16_t *)resizer->row_weights)[2 * (size_t)y];
    int16_t below = ((const int16_t *)resizer->row_weights)[2 * (size_t)y + 1];
    for (size_t i = 0; i < size; i++) {
        int16_t left = weights[2 * i];
        int16_t right = weights[2 * i + 1];
        int16_t upper = (int16_t)((corners[i] * left + corners[size + i] * right) >> 4);
        int16_t lower =
            (int16_t)((corners[2 * size + i] * left + corners[3 * size + i] * right) >> 4);
        out[i] =
            (uint8_t)(((int16_t)(upper * above >> 16) + (int16_t)(lower * below >> 16) + 2) >> 2);
    }
}

#ifdef __x86_64__
#define GROUP 4

WK_WIDE static __m128i load_windows(const uint8_t *one, const uint8_t *other)
{
    return _mm_unpacklo_epi64(_mm_loadl_epi64((const __m128i *)one),
                              _mm_loadl_epi64((const __m128i *)other));
}

/* A group of pixels from one source row, in the order 0, 2, 1, 3. `pairs` turns a window's bytes
 * into each sample beside its neighbour, in 16 bits. */
WK_WIDE WK_KERNEL __m256i blend_across(const uint8_t *row, const size_t at[GROUP], __m256i pairs,
                                       const __m256i *weights)
{
    __m256i in = _mm256_set_m128i(load_windows(row + at[1], row + at[3]),
                                  load_windows(row + at[0], row + at[2]));
    __m256i first = _mm256_madd_epi16(_mm256_shuffle_epi8(in, pairs), _mm256_loadu_si256(weights));
    __m256i second = _mm256_madd_epi16(_mm256_shuffle_epi8(_mm256_srli_si256(in, 8), pairs),
                                       _mm256_loadu_si256(weights + 1));
    return _mm256_packs_epi32(_mm256_srai_epi32(first, 4), _mm256_srai_epi32(second, 4));
}

/* The same with no pass through memory. The last group overlaps the one before it. */
WK_WIDE static void blend_wide(const wk_resizer *resizer, uint32_t y, uint8_t *out)
{
    size_t width = resizer->across.count;
    size_t channels = resizer->channels;
    const wk_window *columns = resizer->columns;
    const __m128i *weights = resizer->column_weights;
    wk_window window = resizer->rows[y];
    const uint8_t *upper = wk_resizer_row(resizer, window.first);
    const uint8_t *lower = wk_resizer_row(resizer, window.first + window.count - 1);
    const int16_t *row_weights = (const int16_t *)resizer->row_weights + 2 * (size_t)y;
    __m256i above = _mm256_set1_epi16(row_weights[0]);
    __m256i below = _mm256_set1_epi16(row_weights[1]);
    char c = (char)channels;
    __m256i pairs = _mm256_broadcastsi128_si256(_mm_setr_epi8(
        0, -1, c, -1, 1, -1, (char)(c + 1), -1, 2, -1, (char)(c + 2), -1, -1, -1, -1, -1));
    for (size_t next = 0; next < width; next += GROUP) {
        size_t x = WK_MIN(next, width - GROUP);
        size_t at[GROUP];
        for (size_t g = 0; g < GROUP; g++)
            at[g] = columns[x + g].first * channels;
        const __m256i *group = (const __m256i *)(weights + x);
        __m256i sum =
            _mm256_add_epi16(_mm256_mulhi_epi16(blend_across(upper, at, pairs, group), above),
                             _mm256_mulhi_epi16(blend_across(lower, at, pairs, group), below));
        sum = _mm256_srai_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(2)), 2);
        __m128i bytes =
            _mm_packus_epi16(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1));
        _mm_storeu_si128((__m128i *)(out + x * WK_PIXEL_SIZE),
                         _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
    }
}
#endif

void wk_linear_blend(const wk_resizer *resizer, uint32_t y, uint8_t *out)
{
#ifdef __x86_64__
    if (resizer->is_wide && resizer->across.count >= GROUP) {
        blend_wide(resizer, y, out);
        return;
    }
#endif
    blend(resizer, y, out);
}
