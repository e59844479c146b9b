/* png.c: decodes PNG with libpng, which leaves by longjmp: all that must be freed hangs off the
 * decoder or the result. */
#include "image/pixels.h"

#include <png.h>

typedef struct {
    png_structp png;
    png_infop info;
    wk_str rest;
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
    memcpy(out, d->rest.ptr, size);
    d->rest = (wk_str){d->rest.ptr + size, d->rest.len - size};
}

/* In place: from grey or RGB, each with or without alpha, to no more channels than that. */
static void flatten(wk_pixels *pixels, uint32_t channels)
{
    uint32_t stored = pixels->channels;
    const uint8_t *in = pixels->samples;
    uint8_t *out = pixels->samples;
    for (size_t left = (size_t)pixels->width * pixels->height; left; left--, in += stored) {
        unsigned alpha = stored % 2 ? 255 : in[stored - 1];
        uint8_t rgb[3];
        for (int c = 0; c < 3; c++)
            rgb[c] = (uint8_t)((in[stored < 3 ? 0 : c] * alpha + 255 * (255 - alpha) + 127) / 255);
        out = wk_pixel_put(out, channels, rgb);
    }
    pixels->channels = channels;
}

static unsigned orientation_of(const decoder *d)
{
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    if (!png_get_eXIf_1(d->png, d->info, &size, &exif))
        return WK_UPRIGHT;
    return wk_exif_orientation((wk_str){(const char *)exif, size});
}

static wk_error *decode(decoder *d, const wk_image_spec *spec, wk_pixels *out)
{
    png_structp png = d->png;
    png_set_read_fn(png, d, on_read);
    /* Text and profiles are skipped unread: they are compressed, and can be made enormous. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, d->info);
    out->covered_width = out->width = png_get_image_width(png, d->info);
    out->covered_height = out->height = png_get_image_height(png, d->info);
    WK_TRY(wk_pixels_check_limit(spec, out->width, out->height));

    png_set_expand(png);
    png_set_scale_16(png);
    if (spec->channels == 3)
        png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, d->info);
    out->channels = png_get_channels(png, d->info);
    size_t row_size = png_get_rowbytes(png, d->info);
    out->samples = calloc(out->height, row_size);
    if (!out->samples)
        return wk_error_no_memory();

    for (int pass = 0; pass < passes; pass++) {
        for (size_t y = 0; y < out->height; y++)
            png_read_row(png, out->samples + y * row_size, NULL);
    }
    png_read_end(png, d->info); /* some editors put eXIf after the pixels */
    out->orientation = orientation_of(d);
    if (out->channels != spec->channels)
        flatten(out, spec->channels);
    return NULL;
}

static wk_error *decode_guarded(decoder *d, const wk_image_spec *spec, wk_pixels *out)
{
    if (setjmp(png_jmpbuf(d->png)))
        return d->failure;
    return decode(d, spec, out);
}

wk_error *wk_png_decode(wk_str file, const wk_image_spec *spec, wk_pixels *out)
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
    return err;
}
