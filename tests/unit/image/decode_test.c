/* Whole files: cut, damaged, oversized, and decoded without memory. */
#include "image/pixels.h"
#include "support.h"

#include <stdio.h>

#include <jpeglib.h>
#include <png.h>

enum {
    WIDTH = 40,
    HEIGHT = 24,
    SIZE = WIDTH * HEIGHT * 3
};
typedef enum {
    BASELINE,
    PROGRESSIVE,
    PNG,
    KIND_COUNT
} file_kind;

static uint8_t scene[SIZE];
static wk_buf files[KIND_COUNT];
static wk_image_recipe recipe;
static wk_image_recipe sparse; /* uses two rows of a picture */

static wk_buf encode_jpeg(uint8_t *samples, J_COLOR_SPACE colours, bool progressive)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &bytes, &size);
    info.image_width = WIDTH;
    info.image_height = HEIGHT;
    info.input_components = colours == JCS_CMYK ? 4 : 3;
    info.in_color_space = colours;
    jpeg_set_defaults(&info);
    info.write_Adobe_marker = FALSE;
    if (progressive)
        jpeg_simple_progression(&info);
    jpeg_start_compress(&info, TRUE);
    static const char exif[] = "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x01\0\0";
    jpeg_write_marker(&info, JPEG_APP0 + 1, (const JOCTET *)exif, sizeof exif - 1);
    for (int y = 0; y < HEIGHT; y++)
        jpeg_write_scanlines(&info, &(JSAMPROW){&samples[y * WIDTH * info.input_components]}, 1);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    return (wk_buf){.ptr = (char *)bytes, .len = size, .capacity = size};
}

static int make_files(void **state)
{
    (void)state;
    for (size_t i = 0; i < SIZE; i++)
        scene[i] = (uint8_t)(i * i / 97);
    files[BASELINE] = encode_jpeg(scene, JCS_RGB, false);
    files[PROGRESSIVE] = encode_jpeg(scene, JCS_RGB, true);
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_RGB};
    files[PNG].len = 2 * SIZE;
    files[PNG].ptr = malloc(files[PNG].len);
    assert_true(
        png_image_write_to_memory(&png, files[PNG].ptr, &files[PNG].len, 0, scene, 0, NULL));

    wk_image_spec spec = {WIDTH, HEIGHT, 3, WK_IMAGE_NHWC, WK_TYPE_UINT8, .max_pixels = 1 << 16};
    assert_ok(wk_image_scaling_find(WK_STR("NONE"), &spec.scaling));
    assert_ok(wk_image_recipe_init(&recipe, &spec));
    spec.filter = WK_IMAGE_LINEAR;
    spec.height = 1;
    assert_ok(wk_image_recipe_init(&sparse, &spec));
    return 0;
}

static int free_files(void **state)
{
    (void)state;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        wk_buf_fini(&files[kind]);
    return 0;
}

/* Through a copy of the exact size, so that a sanitizer sees any read beyond it. */
static wk_error *convert(const wk_image_recipe *how, const char *bytes, size_t size, void *tensor)
{
    char *copy = malloc(size);
    assert_non_null(copy);
    memcpy(copy, bytes, size);
    wk_error *err = wk_image_to_tensor(how, (wk_str){copy, size}, tensor);
    free(copy);
    return err;
}

static void png_is_exact(void **state)
{
    (void)state;
    uint8_t tensor[SIZE];
    assert_ok(convert(&recipe, files[PNG].ptr, files[PNG].len, tensor));
    assert_memory_equal(tensor, scene, SIZE);
}

static void every_cut_is_noticed(void **state)
{
    (void)state;
    uint8_t whole[SIZE];
    uint8_t tensor[SIZE];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const wk_buf *file = &files[kind];
        assert_ok(convert(&recipe, file->ptr, file->len, whole));
        for (size_t size = 4; size < file->len; size++) {
            wk_error *err = convert(&recipe, file->ptr, size, tensor);
            if (kind == BASELINE && size >= file->len - 2) { /* only the end marker is missing */
                assert_ok(err);
                assert_memory_equal(tensor, whole, SIZE);
            } else {
                assert_error(err, WK_INVALID_ARG, "truncated");
            }
        }
    }
}

/* JPEG has no checksum, so some damage passes; PNG's shows, unless it spares the pixels. */
static void damage_does_no_harm(void **state)
{
    (void)state;
    uint8_t tensor[SIZE];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const wk_buf *file = &files[kind];
        size_t refused = 0;
        for (size_t at = 0; at < file->len; at++) {
            file->ptr[at] = (char)~file->ptr[at];
            wk_error_free(convert(&sparse, file->ptr, file->len, tensor));
            wk_error *err = convert(&recipe, file->ptr, file->len, tensor);
            file->ptr[at] = (char)~file->ptr[at];
            if (!err && kind == PNG)
                assert_memory_equal(tensor, scene, SIZE);
            refused += err != NULL;
            wk_error_free(err);
        }
        assert_true(refused > 100);
    }
}

static void the_pixel_limit_is_exact(void **state)
{
    (void)state;
    uint8_t tensor[SIZE];
    wk_image_recipe limited = recipe;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        limited.spec.max_pixels = WIDTH * HEIGHT;
        assert_ok(convert(&limited, files[kind].ptr, files[kind].len, tensor));
        limited.spec.max_pixels--;
        assert_error(convert(&limited, files[kind].ptr, files[kind].len, tensor), WK_INVALID_ARG,
                     "40x24 pixels, more than the limit of 959");
    }
}

static void endless_scans_are_refused(void **state)
{
    (void)state;
    /* Repeating a scan that is the first and the last for its coefficients is no error by itself.
     */
    static const char scan[] = "\xff\xda\0\x08\x01\x01\0\0\0\0"
                               "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    wk_buf file = {0};
    wk_buf_add(&file, files[PROGRESSIVE].ptr, files[PROGRESSIVE].len - 2);
    for (int i = 0; i < 600; i++)
        wk_buf_add(&file, scan, sizeof scan - 1);
    wk_buf_add_text(&file, "\xff\xd9");
    uint8_t tensor[SIZE];
    assert_error(convert(&recipe, file.ptr, file.len, tensor), WK_INVALID_ARG,
                 "more than 500 scans");
    wk_image_recipe limited = recipe;
    limited.spec.max_pixels = 2 * WIDTH * HEIGHT;
    assert_error(convert(&limited, file.ptr, file.len, tensor), WK_INVALID_ARG,
                 "more than 64 scans");
    wk_buf_fini(&file);
}

/* Rows that the filter or the crop leaves out are not drawn, but must still be there. */
static void a_cut_is_noticed_among_unused_rows(void **state)
{
    (void)state;
    uint8_t tensor[SIZE];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const wk_buf *file = &files[kind];
        assert_ok(convert(&sparse, file->ptr, file->len, tensor));
        for (size_t size = 4; size < file->len - 2; size += 7)
            assert_error(convert(&sparse, file->ptr, size, tensor), WK_INVALID_ARG, "truncated");
    }
}

static void inks_without_adobes_marker_are_not_inverted(void **state)
{
    (void)state;
    static uint8_t inks[WIDTH * HEIGHT * 4];
    for (size_t i = 0; i < sizeof inks; i += 4)
        inks[i] = 255;
    wk_buf file = encode_jpeg(inks, JCS_CMYK, false);
    uint8_t tensor[SIZE];
    assert_ok(convert(&recipe, file.ptr, file.len, tensor));
    assert_memory_equal(tensor, "\0\xff\xff", 3);
    wk_buf_fini(&file);
}

static void the_decoder_leaves_twice_the_size(void **state)
{
    (void)state;
    static const uint32_t cases[][3] = {
        {11, 6, 40}, {10, 7, 40}, {10, 6, 20}, {5, 3, 10}, {1, 1, 5}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_image_spec spec = {.width = cases[i][0], .height = cases[i][1], .channels = 3};
        wk_resizer resizer = {0};
        assert_ok(wk_pixels_decode(wk_buf_str(&files[BASELINE]), &spec, &resizer));
        assert_int_equal(resizer.across.size, cases[i][2]);
        wk_resizer_fini(&resizer);
    }
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    wk_image_recipe smaller = recipe;
    smaller.spec.width = 7;
    uint8_t tensor[SIZE];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        for (size_t index = 0;; index++) {
            fail_allocation(index);
            wk_error *err = wk_image_to_tensor(&smaller, wk_buf_str(&files[kind]), tensor);
            if (!allocation_failed()) {
                assert_ok(err);
                assert_true(index > 0);
                break;
            }
            assert_ptr_equal(err, wk_error_no_memory());
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(png_is_exact),
        cmocka_unit_test(every_cut_is_noticed),
        cmocka_unit_test(damage_does_no_harm),
        cmocka_unit_test(the_pixel_limit_is_exact),
        cmocka_unit_test(endless_scans_are_refused),
        cmocka_unit_test(a_cut_is_noticed_among_unused_rows),
        cmocka_unit_test(inks_without_adobes_marker_are_not_inverted),
        cmocka_unit_test(the_decoder_leaves_twice_the_size),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, make_files, free_files);
}
