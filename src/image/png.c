/* png.c: decodes PNG with libpng, which leaves by longjmp: all that must be freed hangs off the
 * decoder or the resizer. Only an interlaced picture is held whole. */
#include "image/png_plain.h"
#include "image/vector.h"

#include <png.h>

enum {
    SIGNATURE_SIZE = 8,
    CHUNK_HEAD_SIZE = 8,
};

typedef struct {
    png_structp png;
    png_infop info;
    wk_str rest;
    uint8_t *rows;
    /* After the last row the library inflates whatever is left, to a thousand times its size. */
    size_t row_allowance;
    size_t allowance;
    wk_error *failure;
} decoder;

static void on_error(png_structp png, png_const_charp reason)
{
    decoder *d = png_get_error_ptr(png);
    d->failure = wk_errorf(WK_INVALID_ARG, "the PNG file is damaged: %s", reason);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that hold no pixels. By default they would go to stderr. */
static void on_warning(png_structp png, png_const_charp reason)
{
    (void)png;
    (void)reason;
}

static void on_read(png_structp png, png_bytep out, size_t size)
{
    decoder *d = png_get_io_ptr(png);
    if (size > d->rest.len) {
        d->failure =
            wk_errorf(WK_INVALID_ARG, "the PNG file is truncated: it ends before its last chunk");
        png_longjmp(png, 1);
    }
    if ((png_get_io_state(png) & PNG_IO_MASK_LOC) == PNG_IO_CHUNK_DATA &&
        png_get_io_chunk_type(png) == png_get_uint_32((png_const_bytep) "IDAT")) {
        if (size > d->allowance)
            png_error(png, "it has far more data than its pixels need");
        d->allowance -= size;
    }
    memcpy(out, d->rest.ptr, size);
    d->rest = (wk_str){d->rest.ptr + size, d->rest.len - size};
}

/* Inlined for each number of samples. */
WK_KERNEL void flatten(const uint8_t *in, uint32_t stored, bool drops_alpha, const wk_resizer *to,
                       uint8_t *out)
{
    uint32_t channels = to->channels;
    for (size_t left = to->across.size; left; left--, in += stored) {
        unsigned alpha = stored % 2 || drops_alpha ? 255 : in[stored - 1];
        uint8_t rgb[3] = {in[0], in[stored < 3 ? 0 : 1], in[stored < 3 ? 0 : 2]};
        for (int c = 0; alpha < 255 && c < 3; c++)
            rgb[c] = (uint8_t)((rgb[c] * alpha + 255 * (255 - alpha) + 127) / 255);
        out = wk_pixel_put(out, channels, rgb);
    }
}

void wk_png_offer_row(const uint8_t *row, uint32_t y, uint32_t stored, bool drops_alpha,
                      wk_resizer *out)
{
    if (y != out->wanted)
        return;
    uint8_t *place = wk_resizer_row(out, y);
    if (stored == out->channels)
        memcpy(place, row, (size_t)out->across.size * stored);
    else if (stored == 4)
        flatten(row, 4, drops_alpha, out, place);
    else
        flatten(row, stored, drops_alpha, out, place);
    wk_resizer_advance(out);
}

/* Looks ahead of the library, since some editors put eXIf after the pixels. */
static unsigned orientation_of(wk_str file)
{
    for (size_t at = SIGNATURE_SIZE; at + WK_PNG_FRAME_SIZE <= file.len;) {
        size_t size = png_get_uint_32((png_const_bytep)file.ptr + at);
        const char *name = file.ptr + at + 4;
        if (size > file.len - at - WK_PNG_FRAME_SIZE || memcmp(name, "IEND", 4) == 0)
            break;
        if (memcmp(name, "eXIf", 4) == 0)
            return wk_exif_orientation((wk_str){name + 4, size});
        at += WK_PNG_FRAME_SIZE + size;
    }
    return WK_UPRIGHT;
}

static wk_error *read_rows(decoder *d, int passes, bool drops_alpha, wk_resizer *out)
{
    uint32_t height = out->down.size;
    uint32_t stored = png_get_channels(d->png, d->info);
    size_t row_size = png_get_rowbytes(d->png, d->info);
    d->rows = calloc(passes > 1 ? height : 1, row_size);
    if (!d->rows)
        return wk_error_no_memory();
    for (int pass = 1; pass <= passes; pass++) {
        for (uint32_t y = 0; y < height; y++) {
            uint8_t *row = d->rows + (passes > 1 ? y * row_size : 0);
            d->allowance = d->row_allowance;
            png_read_row(d->png, row, NULL);
            if (pass == passes)
                wk_png_offer_row(row, y, stored, drops_alpha, out);
        }
    }
    return NULL;
}

static bool is_plain(const decoder *d)
{
    return png_get_bit_depth(d->png, d->info) == 8 &&
           png_get_color_type(d->png, d->info) != PNG_COLOR_TYPE_PALETTE &&
           png_get_interlace_type(d->png, d->info) == PNG_INTERLACE_NONE &&
           !png_get_valid(d->png, d->info, PNG_INFO_tRNS);
}

static wk_error *decode(decoder *d, const wk_image_spec *spec, wk_resizer *out)
{
    png_structp png = d->png;
    unsigned orientation = orientation_of(d->rest);
    png_set_read_fn(png, d, on_read);
    /* Text and profiles are skipped unread: they are compressed, and can be made enormous. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, d->info);
    wk_picture picture = {png_get_image_width(png, d->info), png_get_image_height(png, d->info),
                          orientation, 1};
    WK_TRY(wk_pixels_check_limit(spec, picture.width, picture.height));
    d->row_allowance = 2 * png_get_rowbytes(png, d->info) + WK_PNG_SLACK;

    wk_image_spec decoded = *spec;
    if (!(png_get_color_type(png, d->info) & PNG_COLOR_MASK_COLOR))
        decoded.channels = 1;
    if (is_plain(d)) {
        /* The library has stopped after the head of the first IDAT. */
        wk_str chunks = {d->rest.ptr - CHUNK_HEAD_SIZE, d->rest.len + CHUNK_HEAD_SIZE};
        WK_TRY(wk_resizer_start(out, &picture, &decoded));
        bool is_done = false;
        WK_TRY(wk_png_read_plain(chunks, png_get_channels(png, d->info), spec->drops_alpha, out,
                                 &is_done));
        if (is_done)
            return NULL;
        wk_resizer_fini(out);
        *out = (wk_resizer){0};
    }

    png_set_expand(png);
    png_set_scale_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, d->info);
    WK_TRY(wk_resizer_start(out, &picture, &decoded));
    WK_TRY(read_rows(d, passes, spec->drops_alpha, out));
    png_read_end(png, NULL);
    return NULL;
}

static wk_error *decode_guarded(decoder *d, const wk_image_spec *spec, wk_resizer *out)
{
    if (setjmp(png_jmpbuf(d->png)))
        return d->failure;
    return decode(d, spec, out);
}

wk_error *wk_png_decode(wk_str file, const wk_image_spec *spec, wk_resizer *out)
{
    decoder d = {.rest = file};
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning);
    d.info = d.png ? png_create_info_struct(d.png) : NULL;
    wk_error *err;
    if (d.info) {
        err = decode_guarded(&d, spec, out);
    } else {
        wk_error_free(d.failure);
        err = wk_error_no_memory();
    }
    png_destroy_read_struct(&d.png, &d.info, NULL);
    free(d.rows);
    return err;
}
