/* jpeg.c: decodes JPEG with libjpeg-turbo.
 * The library paints grey over missing or corrupt data and only warns. Here that is an error,
 * because a model would classify the grey without a word. It leaves by longjmp, so all that must
 * be freed hangs off the decoder. */
#include "image/pixels.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

enum {
    /* Encoders write about ten. Each costs a pass over the picture, for as little as ten bytes. */
    MAX_SCANS = 500,
    /* For a picture that is at the spec's limit. */
    MAX_SCANS_OF_LARGEST = 32,
    MAX_SHRINK = 8,
    /* What is left for the resampling filter, which hides the decoder's cruder one. */
    MIN_RESIZE_FACTOR = 2,
};

typedef struct {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    wk_error *failure;
    bool ran_out;
    int max_scans;
    unsigned orientation; /* 0 until EXIF data is seen */
} decoder;

static wk_error *truncated(void)
{
    return wk_errorf(WK_INVALID_ARG, "the JPEG file is truncated: it ends before the picture does");
}

static _Noreturn void escape(decoder *d, wk_error *failure)
{
    d->failure = failure;
    longjmp(d->escape, 1);
}

static void on_error(j_common_ptr info)
{
    decoder *d = info->client_data;
    int code = info->err->msg_code;
    if (code == JERR_OUT_OF_MEMORY)
        escape(d, wk_error_no_memory());
    if (d->ran_out)
        escape(d, truncated());
    char reason[JMSG_LENGTH_MAX];
    info->err->format_message(info, reason);
    if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED ||
        code == JERR_CONVERSION_NOTIMPL)
        escape(d, wk_errorf(WK_UNSUPPORTED, "this kind of JPEG cannot be decoded: %s", reason));
    escape(d, wk_errorf(WK_INVALID_ARG, "the JPEG file is damaged: %s", reason));
}

static void on_message(j_common_ptr info, int level)
{
    decoder *d = info->client_data;
    if (level >= 0)
        return;
    switch (info->err->msg_code) {
    case JWRN_JPEG_EOF: /* harmless if only the end marker is missing */
        d->ran_out = true;
        break;
    case JWRN_ADOBE_XFORM: /* quirks of real cameras and editors, which cost no pixel */
    case JWRN_EXTRANEOUS_DATA:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
        break;
    default:
        on_error(info);
    }
}

static void on_progress(j_common_ptr info)
{
    decoder *d = info->client_data;
    if (d->info.input_scan_number > d->max_scans)
        escape(d, wk_errorf(WK_INVALID_ARG, "the JPEG file has more than %d scans", d->max_scans));
}

/* Reads the segment in place: the source holds the whole file. */
static boolean on_app1(j_decompress_ptr info)
{
    decoder *d = info->client_data;
    struct jpeg_source_mgr *source = info->src;
    const JOCTET *segment = source->next_input_byte;
    if (source->bytes_in_buffer < 2)
        escape(d, truncated());
    size_t size = WK_MAX((size_t)segment[0] << 8 | segment[1], 2);
    if (size > source->bytes_in_buffer)
        escape(d, truncated());
    source->next_input_byte += size;
    source->bytes_in_buffer -= size;

    wk_str body = {(const char *)segment + 2, size - 2};
    wk_str label = WK_STR("Exif\0\0");
    if (!d->orientation && wk_str_starts(body, label))
        d->orientation = wk_exif_orientation((wk_str){body.ptr + label.len, body.len - label.len});
    return TRUE;
}

static unsigned choose_shrink(const wk_picture *picture, const wk_image_spec *spec)
{
    if (spec->filter == WK_IMAGE_LINEAR)
        return 1;
    wk_axis across;
    wk_axis down;
    wk_picture_axes(picture, spec, &across, &down);
    unsigned spare = (unsigned)WK_MIN(across.size / across.scaled, down.size / down.scaled);
    unsigned shrink = MAX_SHRINK;
    while (shrink > 1 && shrink * MIN_RESIZE_FACTOR > spare)
        shrink /= 2;
    return shrink;
}

/* Adobe's programs, and all that write Adobe's marker, store 255 for no ink. */
static void convert_inks(const decoder *d, const uint8_t *inks, uint32_t channels, uint8_t *out)
{
    unsigned flip = d->info.saw_Adobe_marker ? 0 : 255;
    for (JDIMENSION x = 0; x < d->info.output_width; x++, inks += 4) {
        uint8_t rgb[3];
        for (int c = 0; c < 3; c++)
            rgb[c] = (uint8_t)(((inks[c] ^ flip) * (inks[3] ^ flip) + 127) / 255);
        out = wk_pixel_put(out, channels, rgb);
    }
}

/* Lossless files, which newer libraries decode, do not shrink. */
static bool can_shrink(struct jpeg_decompress_struct *info)
{
    info->scale_num = 1;
    info->scale_denom = 2;
    jpeg_calc_output_dimensions(info);
    return info->output_width < info->image_width;
}

/* Unused rows are decoded too. jpeg_skip_scanlines would save a tenth, but it loses its place in
 * very narrow pictures and under some kinds of subsampling. */
static void read_row(decoder *d, JDIMENSION y, JSAMPROW row)
{
    struct jpeg_decompress_struct *info = &d->info;
    while (info->output_scanline <= y)
        jpeg_read_scanlines(info, &row, 1);
}

static void read_rows(decoder *d, wk_resizer *out)
{
    struct jpeg_decompress_struct *info = &d->info;
    JSAMPROW spare =
        *info->mem->alloc_sarray((j_common_ptr)info, JPOOL_IMAGE, info->output_width * 4, 1);
    bool converts = (uint32_t)info->output_components != out->channels;
    while (out->wanted < info->output_height) {
        uint8_t *row = wk_resizer_row(out, out->wanted);
        read_row(d, out->wanted, converts ? spare : row);
        if (info->out_color_space == JCS_CMYK) {
            convert_inks(d, spare, out->channels, row);
        } else if (converts) {
            for (size_t x = 0; x < info->output_width; x++)
                wk_pixel_put(row + x, 1, spare + 3 * x);
        }
        wk_resizer_advance(out);
    }
    read_row(d, info->output_height - 1, spare);
}

static wk_error *decode(decoder *d, wk_str file, const wk_image_spec *spec, wk_resizer *out)
{
    struct jpeg_decompress_struct *info = &d->info;
    jpeg_create_decompress(info);
    info->progress = &d->progress;
    jpeg_mem_src(info, (const unsigned char *)file.ptr, file.len);
    jpeg_set_marker_processor(info, JPEG_APP0 + 1, on_app1);
    jpeg_read_header(info, TRUE);
    WK_TRY(wk_pixels_check_limit(spec, info->image_width, info->image_height));

    if (spec->max_pixels) {
        double room = (double)spec->max_pixels / info->image_width / info->image_height;
        d->max_scans = (int)WK_MIN(room * MAX_SCANS_OF_LARGEST, (double)MAX_SCANS);
    }

    /* A file's own luma costs less, but OpenCV's users get grey from the colours. */
    bool wants_luma = info->jpeg_color_space == JCS_GRAYSCALE ||
                      (spec->channels == 1 && spec->filter != WK_IMAGE_LINEAR);
    wk_image_spec decoded = *spec;
    if (wants_luma)
        decoded.channels = 1;
    if (info->out_color_space != JCS_CMYK)
        info->out_color_space = wants_luma ? JCS_GRAYSCALE : JCS_RGB;
    wk_picture picture = {info->image_width, info->image_height,
                          d->orientation ? d->orientation : WK_UPRIGHT, 1};
    if (can_shrink(info))
        picture.shrink = choose_shrink(&picture, spec);
    info->scale_denom = picture.shrink;
    jpeg_start_decompress(info);
    WK_TRY(wk_resizer_start(out, &picture, &decoded));
    read_rows(d, out);
    /* Only a single Huffman scan notices by itself that data is missing. */
    return d->ran_out && (jpeg_has_multiple_scans(info) || info->arith_code) ? truncated() : NULL;
}

static wk_error *decode_guarded(decoder *d, wk_str file, const wk_image_spec *spec, wk_resizer *out)
{
    if (setjmp(d->escape))
        return d->failure;
    return decode(d, file, spec, out);
}

wk_error *wk_jpeg_decode(wk_str file, const wk_image_spec *spec, wk_resizer *out)
{
    decoder d = {.progress.progress_monitor = on_progress, .max_scans = MAX_SCANS};
    d.info.err = jpeg_std_error(&d.errors);
    d.info.client_data = &d;
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    wk_error *err = decode_guarded(&d, file, spec, out);
    jpeg_destroy_decompress(&d.info);
    return err;
}
