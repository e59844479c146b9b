/* png_plain.c: a quicker way through the rows of the usual PNG: 8 bits, no palette, not interlaced.
 * libpng inflates one row at a time, which keeps zlib out of its fast loop, and its usual builds
 * undo the filters a byte at a time. Whatever is irregular is left to libpng, to judge and name. */
#include "image/png_plain.h"
#include "image/vector.h"

#define ZLIB_CONST
#include <zlib.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum {
    BATCH_SIZE = 64 * 1024, /* inflated at once, or one row if that is more */
    LANES = 4,              /* bytes read and written for a pixel, whatever its size */
};

enum {
    FILTER_NONE,
    FILTER_SUB,
    FILTER_UP,
    FILTER_AVERAGE,
    FILTER_PAETH,
};

/* ---- Filters ---- */

typedef uint8_t bytes __attribute__((vector_size(16)));
typedef int16_t samples __attribute__((vector_size(16)));

#ifdef __x86_64__
WK_KERNEL samples load_pixel(const uint8_t *at)
{
    __m128i packed = _mm_cvtsi32_si128((int)*(const wk_any_u32 *)at);
    return (samples)_mm_unpacklo_epi8(packed, _mm_setzero_si128());
}

WK_KERNEL void store_pixel(uint8_t *at, samples pixel)
{
    __m128i packed = _mm_packus_epi16((__m128i)pixel, (__m128i)pixel);
    *(wk_any_u32 *)at = (uint32_t)_mm_cvtsi128_si32(packed);
}
#else
typedef uint8_t narrow __attribute__((vector_size(8)));
typedef uint32_t words __attribute__((vector_size(8)));

WK_KERNEL samples load_pixel(const uint8_t *at)
{
    return __builtin_convertvector((narrow)(words){*(const wk_any_u32 *)at}, samples);
}

WK_KERNEL void store_pixel(uint8_t *at, samples pixel)
{
    *(wk_any_u32 *)at = ((words) __builtin_convertvector(pixel, narrow))[0];
}
#endif

WK_KERNEL samples choose(samples mask, samples yes, samples no)
{
    return (mask & yes) | (~mask & no);
}

/* The standard's choice of the neighbour nearest to left + up - corner, rearranged so that little
 * waits for `left`. `ahead` is how far that lies from the corner, in the direction of `up`. */
WK_KERNEL samples paeth(samples left, samples up, samples corner)
{
    samples slope = up - corner;
    samples falls = slope < 0;
    samples steep = (slope ^ falls) - falls;
    samples ahead = (left ^ falls) - (corner ^ falls);
    samples takes_left = (ahead >= steep) | (ahead <= -2 * steep);
    return choose(takes_left, left, choose(2 * ahead >= -steep, up, corner));
}

WK_KERNEL void unfilter_pixels(uint8_t filter, const uint8_t *in, const uint8_t *above,
                               uint8_t *out, size_t size, size_t step)
{
    samples left = {0};
    samples corner = {0};
    for (size_t i = 0; i < size; i += step) {
        samples up = load_pixel(above + i);
        samples guess = filter == FILTER_SUB       ? left
                        : filter == FILTER_AVERAGE ? (left + up) >> 1
                                                   : paeth(left, up, corner);
        left = (samples)((bytes)guess + (bytes)load_pixel(in + i));
        corner = up;
        store_pixel(out + i, left);
    }
}

/* Each of the rows has LANES bytes to spare. False if there is no such filter. */
static bool unfilter(uint8_t filter, const uint8_t *restrict in, const uint8_t *restrict above,
                     uint8_t *restrict out, size_t size, size_t step)
{
    switch (filter) {
    case FILTER_NONE:
        memcpy(out, in, size);
        return true;
    case FILTER_SUB:
        unfilter_pixels(FILTER_SUB, in, above, out, size, step);
        return true;
    case FILTER_UP:
        for (size_t i = 0; i < size; i++)
            out[i] = (uint8_t)(in[i] + above[i]);
        return true;
    case FILTER_AVERAGE:
        unfilter_pixels(FILTER_AVERAGE, in, above, out, size, step);
        return true;
    case FILTER_PAETH:
        unfilter_pixels(FILTER_PAETH, in, above, out, size, step);
        return true;
    default:
        return false;
    }
}

/* ---- Chunks ---- */

typedef struct {
    z_stream zlib;
    wk_str rest;      /* from the next chunk on */
    size_t allowance; /* of compressed bytes */
    bool has_ended;
} reader;

static uint32_t number_at(const char *at)
{
    return __builtin_bswap32(*(const wk_any_u32 *)at);
}

/* False unless the next chunk is whole and its checksum right. */
static bool take_chunk(reader *r, const char **name, wk_str *data)
{
    if (r->rest.len < WK_PNG_FRAME_SIZE)
        return false;
    size_t size = number_at(r->rest.ptr);
    if (size > INT32_MAX || size > r->rest.len - WK_PNG_FRAME_SIZE)
        return false;
    *name = r->rest.ptr + 4;
    *data = (wk_str){*name + 4, size};
    r->rest = (wk_str){data->ptr + size + 4, r->rest.len - WK_PNG_FRAME_SIZE - size};
    return crc32(0, (const Bytef *)*name, (uInt)size + 4) == number_at(data->ptr + size);
}

/* Returns when `size` bytes are out, or at the stream's end. False for anything else. */
static bool inflate_into(reader *r, uint8_t *out, size_t size)
{
    r->zlib.next_out = out;
    r->zlib.avail_out = (uInt)size;
    while (r->zlib.avail_out && !r->has_ended) {
        int status = inflate(&r->zlib, Z_NO_FLUSH);
        r->has_ended = status == Z_STREAM_END;
        if (status == Z_OK || r->has_ended)
            continue;
        const char *name;
        wk_str data;
        if (status != Z_BUF_ERROR || !take_chunk(r, &name, &data) || memcmp(name, "IDAT", 4) != 0 ||
            data.len > r->allowance)
            return false;
        r->allowance -= data.len;
        r->zlib.next_in = (const Bytef *)data.ptr;
        r->zlib.avail_in = (uInt)data.len;
    }
    return true;
}

static bool is_lower(int letter)
{
    return letter >= 'a' && letter <= 'z';
}

/* Four letters: the first in lower case, and the third in upper. */
static bool may_be_skipped(const char *name)
{
    return is_lower(name[0]) && is_lower(name[1] | ' ') && name[2] >= 'A' && name[2] <= 'Z' &&
           is_lower(name[3] | ' ');
}

/* The stream ends with the last row, and only chunks that a decoder may skip come before IEND. */
static bool ends_well(reader *r, uint8_t *spare)
{
    if (!inflate_into(r, spare, 1) || !r->zlib.avail_out || r->zlib.avail_in)
        return false;
    const char *name;
    for (wk_str data; take_chunk(r, &name, &data);) {
        if (!may_be_skipped(name))
            return memcmp(name, "IEND", 4) == 0;
    }
    return false;
}

/* ---- Rows ---- */

typedef struct {
    size_t size;  /* of a row, without its filter's number */
    size_t count; /* in a batch */
    bool drops_alpha;
    uint8_t *batch;
    uint8_t *latest[2];
} row_store;

static bool read_rows(reader *r, const row_store *rows, uint32_t stored, wk_resizer *out)
{
    for (uint32_t y = 0; y < out->down.size;) {
        size_t size = WK_MIN(rows->count, (size_t)(out->down.size - y)) * (rows->size + 1);
        if (!inflate_into(r, rows->batch, size) || r->zlib.avail_out)
            return false;
        for (const uint8_t *in = rows->batch; in < rows->batch + size; in += rows->size + 1, y++) {
            uint8_t *row = rows->latest[y % 2];
            if (!unfilter(in[0], in + 1, rows->latest[1 - y % 2], row, rows->size, stored))
                return false;
            wk_png_offer_row(row, y, stored, rows->drops_alpha, out);
        }
    }
    return ends_well(r, rows->batch);
}

wk_error *wk_png_read_plain(wk_str chunks, uint32_t stored, bool drops_alpha, wk_resizer *out,
                            bool *is_done)
{
    row_store rows = {.size = (size_t)out->across.size * stored, .drops_alpha = drops_alpha};
    rows.count = WK_MAX(BATCH_SIZE / (rows.size + 1), (size_t)1);
    uint8_t *memory = calloc(rows.count + 2, rows.size + LANES + 1);
    reader r = {.rest = chunks, .allowance = 2 * rows.size * out->down.size + WK_PNG_SLACK};
    if (!memory || inflateInit2(&r.zlib, 0) != Z_OK) {
        free(memory);
        return wk_error_no_memory();
    }
    rows.latest[0] = memory;
    rows.latest[1] = rows.latest[0] + rows.size + LANES;
    rows.batch = rows.latest[1] + rows.size + LANES;
    *is_done = read_rows(&r, &rows, stored, out);
    inflateEnd(&r.zlib);
    free(memory);
    return NULL;
}
