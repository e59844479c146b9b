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

/* Of a picture whose samples are `bright` at every so many places, and 0 between them. */
static wk_resizer resized(wk_picture picture, wk_image_spec spec, size_t every, uint8_t bright)
{
    wk_resizer resizer = {0};
    assert_ok(wk_resizer_start(&resizer, &picture, &spec));
    while (resizer.wanted < resizer.down.size) {
        uint8_t *row = wk_resizer_row(&resizer, resizer.wanted);
        for (size_t i = 0; i < (size_t)resizer.across.size * spec.channels; i++)
            row[i] = i % every ? 0 : bright;
        wk_resizer_advance(&resizer);
    }
    assert_int_equal(resizer.done, resizer.down.count);
    return resizer;
}

static void a_plain_picture_stays_plain_at_every_size(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {1, 2, 3, 7, 64, 1001};
    const size_t count = WK_COUNT_OF(sizes);
    for (size_t n = 0; n < count * count * 8; n++) {
        uint32_t from = sizes[n / 8 / count];
        wk_image_spec spec = {.width = sizes[n / 8 % count],
                              .height = 9,
                              .channels = n & 1 ? 1 : 3,
                              .filter = n & 2 ? WK_IMAGE_LINEAR : WK_IMAGE_ANTIALIAS,
                              .crops = n & 4};
        unsigned shrink = from % 2 && spec.filter == WK_IMAGE_ANTIALIAS ? 8 : 1;
        wk_picture picture = {(from - 1) * shrink + 1, 5 * shrink, (unsigned)(n / 3 % 8 + 1),
                              shrink};
        wk_resizer resizer = resized(picture, spec, 1, 255);
        for (size_t i = 0; i < (size_t)spec.width * spec.height; i++)
            assert_memory_equal(resizer.pixels + i * WK_PIXEL_SIZE, "\xff\xff\xff", spec.channels);
        wk_resizer_fini(&resizer);
    }
}

static void fine_stripes_become_grey(void **state)
{
    (void)state;
    wk_image_spec spec = {.width = 100, .height = 1, .channels = 1};
    wk_resizer resizer = resized((wk_picture){900, 1, WK_UPRIGHT, 1}, spec, 3, 240);
    for (size_t x = 1; x < 99; x++)
        assert_int_equal(resizer.pixels[x * WK_PIXEL_SIZE], 80);
    wk_resizer_fini(&resizer);
}

static void only_the_rows_of_one_window_are_held(void **state)
{
    (void)state;
    wk_picture tall = {8, 10000, WK_UPRIGHT, 1};
    wk_image_spec spec = {.width = 4, .height = 1000, .channels = 3};
    wk_resizer resizer = resized(tall, spec, 1, 9);
    assert_int_equal(resizer.ring_rows, 20);
    wk_resizer_fini(&resizer);
    spec.filter = WK_IMAGE_LINEAR;
    resizer = resized(tall, spec, 1, 9);
    assert_int_equal(resizer.ring_rows, 2);
    wk_resizer_fini(&resizer);
}

static void the_portable_loops_agree_with_the_wide_ones(void **state)
{
    (void)state;
    for (uint32_t n = 0; n < 160; n++) {
        wk_image_spec spec = {.width = n / 4 + 1,
                              .height = 11,
                              .channels = n & 1 ? 1 : 3,
                              .filter = n & 2 ? WK_IMAGE_LINEAR : WK_IMAGE_ANTIALIAS};
        wk_picture picture = {n * 37 % 150 + 1, n * 13 % 70 + 1, WK_UPRIGHT, 1};
        wk_resizer both[2] = {0};
        for (size_t k = 0; k < 2; k++) {
            wk_resizer *resizer = &both[k];
            assert_ok(wk_resizer_start(resizer, &picture, &spec));
            resizer->is_wide &= k;
            for (; resizer->wanted < picture.height; wk_resizer_advance(resizer)) {
                for (size_t i = 0; i < (size_t)picture.width * spec.channels; i++)
                    wk_resizer_row(resizer, resizer->wanted)[i] =
                        (uint8_t)(i * i + 91 * resizer->wanted);
            }
        }
        for (size_t i = 0; i < (size_t)spec.width * spec.height * WK_PIXEL_SIZE; i += WK_PIXEL_SIZE)
            assert_memory_equal(both[0].pixels + i, both[1].pixels + i, spec.channels);
        wk_resizer_fini(&both[0]);
        wk_resizer_fini(&both[1]);
    }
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
        cmocka_unit_test(only_the_rows_of_one_window_are_held),
        cmocka_unit_test(the_portable_loops_agree_with_the_wide_ones),
        cmocka_unit_test(floats_round_as_the_processor_does),
        cmocka_unit_test(specs_that_cannot_work_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
