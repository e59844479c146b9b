/* The steps around decoding: orientation, resizing and scaling. */
#include "image/pixels.h"
#include "support.h"

static void orientation_comes_from_the_first_directory(void **state)
{
    (void)state;
    wk_str little = WK_STR("II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0");
    assert_int_equal(wk_exif_orientation(little), 6);
    while (little.len--)
        assert_int_equal(wk_exif_orientation(little), WK_UPRIGHT);

    wk_str as_long = WK_STR("MM\0*\0\0\0\x08\0\x01\x01\x12\0\x04\0\0\0\x01\0\0\0\x08");
    wk_str out_of_range = WK_STR("MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x09\0\0");
    wk_str far_away = WK_STR("MM\0*\xff\xff\xff\xff\0\x01\x01\x12\0\x03\0\0\0\x01\0\x03\0\0");
    wk_str thumbnails =
        WK_STR("MM\0*\0\0\0\x08\0\0\0\0\0\x0e\0\x01\x01\x12\0\x03\0\0\0\x01\0\x03\0\0");
    assert_int_equal(wk_exif_orientation(as_long), 8);
    assert_int_equal(wk_exif_orientation(out_of_range), WK_UPRIGHT);
    assert_int_equal(wk_exif_orientation(far_away), WK_UPRIGHT);
    assert_int_equal(wk_exif_orientation(thumbnails), WK_UPRIGHT);
}

static wk_pixels plain(uint32_t width, uint32_t height, uint32_t channels, int sample)
{
    size_t size = (size_t)width * height * channels;
    wk_pixels pixels = {malloc(size), width, height, channels, WK_UPRIGHT, width, height};
    assert_non_null(pixels.samples);
    memset(pixels.samples, sample, size);
    return pixels;
}

static void a_plain_picture_stays_plain_at_every_size(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {1, 2, 3, 7, 64, 1001};
    for (size_t from = 0; from < WK_COUNT_OF(sizes); from++) {
        for (size_t to = 0; to < WK_COUNT_OF(sizes); to++) {
            wk_pixels pixels = plain(sizes[from], 5, to % 2 ? 1 : 3, 255);
            pixels.covered_width -= from % 2 ? 0.875 : 0;
            assert_ok(wk_pixels_resize(&pixels, sizes[to], 9));
            for (size_t i = 0; i < (size_t)sizes[to] * 9 * pixels.channels; i++)
                assert_int_equal(pixels.samples[i], 255);
            free(pixels.samples);
        }
    }
}

static void fine_stripes_become_grey(void **state)
{
    (void)state;
    wk_pixels pixels = plain(900, 1, 1, 0);
    for (size_t x = 0; x < 900; x += 3)
        pixels.samples[x] = 240;
    assert_ok(wk_pixels_resize(&pixels, 100, 1));
    for (size_t x = 1; x < 99; x++)
        assert_int_equal(pixels.samples[x], 80);
    free(pixels.samples);
}

static wk_image_recipe recipe;

static wk_error *prepare(const char *scaling, wk_type type, uint32_t channels, uint32_t side)
{
    wk_image_spec spec = {.width = side, .height = side, .channels = channels, .type = type};
    WK_TRY(wk_image_scaling_find(wk_str_of(scaling), &spec.scaling));
    return wk_image_recipe_init(&recipe, &spec);
}

static void floats_round_as_the_processor_does(void **state)
{
    (void)state;
    assert_ok(prepare("INCEPTION", WK_TYPE_FP32, 3, 2));
    assert_int_equal(recipe.tensor_size, 48);
    for (int sample = 0; sample < 256; sample++) {
        float expected = (float)(sample / 127.5 - 1);
        assert_memory_equal(&recipe.elements[2][sample], &expected, sizeof expected);
    }
    assert_ok(prepare("VGG", WK_TYPE_BF16, 1, 2));
    assert_int_equal(recipe.elements[0][0], 0xc300);
    assert_int_equal(recipe.elements[0][128], 0);
    assert_int_equal(recipe.elements[0][129], 0x3f80);
}

static void specs_that_cannot_work_are_refused(void **state)
{
    (void)state;
    assert_error(prepare("NONE", WK_TYPE_INT8, 3, 2), WK_INVALID_ARG, "128, which INT8 cannot");
    assert_error(prepare("VGG", WK_TYPE_UINT64, 3, 2), WK_INVALID_ARG, "-123, which UINT64");
    assert_error(prepare("ONE255", WK_TYPE_INT32, 3, 2), WK_INVALID_ARG, "INT32 cannot hold");
    assert_error(prepare("NONE", WK_TYPE_BYTES, 3, 2), WK_INVALID_ARG, "numeric data type");
    assert_error(prepare("NONE", WK_TYPE_FP32, 4, 2), WK_INVALID_ARG, "1 or 3 channels, not 4");
    assert_error(prepare("NONE", WK_TYPE_FP32, 3, 0), WK_INVALID_ARG, "not 0x0");
    assert_error(prepare("NONE", WK_TYPE_FP32, 3, UINT32_MAX), WK_INVALID_ARG, "not 4294967295x");
    assert_ok(prepare("VGG", WK_TYPE_INT8, 1, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orientation_comes_from_the_first_directory),
        cmocka_unit_test(a_plain_picture_stays_plain_at_every_size),
        cmocka_unit_test(fine_stripes_become_grey),
        cmocka_unit_test(floats_round_as_the_processor_does),
        cmocka_unit_test(specs_that_cannot_work_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
