/* Classification: order, ties, NaN, labels, batches and refusals. */
#include "frontend/classify.h"
#include "support.h"

#include <math.h>

static wk_arena arena;

static int tear_down(void **state)
{
    (void)state;
    wk_arena_fini(&arena);
    return 0;
}

static const char *label(void *context, size_t index)
{
    (void)context;
    return index == 1 ? "one" : NULL;
}

static wk_output tensor(wk_type type, const int64_t *shape, size_t rank, const void *data)
{
    wk_output output = {.name = WK_STR("y"), .type = type, .shape = shape, .rank = rank};
    assert_true(wk_shape_elements(shape, rank, &output.count));
    output.data = (wk_str){data, output.count * wk_type_size(type)};
    return output;
}

static wk_error *classify(wk_output *output, uint64_t classes, bool batched)
{
    return wk_classify(&(wk_classifier){.classes = classes, .batched = batched, .label = label},
                       &arena, output);
}

/* expected is the shape, and then each string after a space. */
static void assert_classes(wk_output output, uint64_t classes, bool batched, const char *expected)
{
    assert_ok(classify(&output, classes, batched));
    assert_int_equal(output.type, WK_TYPE_BYTES);
    wk_buf text = {0};
    wk_buf_add_text(&text, wk_shape_text(output.shape, output.rank).text);
    uint64_t count = 0;
    for (wk_str element; wk_bytes_next(&output.data, &element); count++)
        wk_buf_addf(&text, " %.*s", WK_STR_ARG(element));
    assert_int_equal(count, output.count);
    assert_string_equal(wk_buf_text(&text), expected);
    wk_buf_fini(&text);
}

static void highest_come_first_and_nan_last(void **state)
{
    (void)state;
    const float values[] = {NAN, 0.25F, -INFINITY, -0.0F, 0.0F, 0.25F, -2};
    wk_output output = tensor(WK_TYPE_FP32, (int64_t[]){7}, 1, values);
    assert_classes(output, 1, false, "[1] 0.250000:1:one");
    assert_classes(output, UINT64_MAX, false,
                   "[7] 0.250000:1:one 0.250000:5 -0.000000:3 0.000000:4 -2.000000:6 -inf:2 nan:0");
}

static void integers_keep_every_digit(void **state)
{
    (void)state;
    const int64_t values[] = {INT64_MAX - 1, INT64_MAX, -1};
    assert_classes(tensor(WK_TYPE_INT64, (int64_t[]){3}, 1, values), 2, false,
                   "[2] 9223372036854775807:1:one 9223372036854775806:0");
    assert_classes(tensor(WK_TYPE_UINT64, (int64_t[]){3}, 1, values), 1, false,
                   "[1] 18446744073709551615:2");
}

static void each_item_of_a_batch_stands_alone(void **state)
{
    (void)state;
    const int8_t values[] = {-1, -3, 5, 9, 8, 7};
    const int64_t shape[] = {2, 3};
    assert_classes(tensor(WK_TYPE_INT8, shape, 2, values), 2, true, "[2,2] 5:2 -1:0 9:0 8:1:one");
    assert_classes(tensor(WK_TYPE_INT8, shape, 2, values), 2, false, "[2] 9:3 8:4");
    assert_classes(tensor(WK_TYPE_INT8, NULL, 0, values), 2, true, "[1] -1:0");
    assert_classes(tensor(WK_TYPE_INT8, (int64_t[]){0, 3}, 2, values), 2, true, "[0,2]");
    assert_classes(tensor(WK_TYPE_INT8, (int64_t[]){INT32_MAX, 0}, 2, values), 2, true,
                   "[2147483647,0]");
}

static void any_k_gives_the_start_of_the_sorted_order(void **state)
{
    (void)state;
    uint16_t values[101];
    for (size_t i = 0; i < WK_COUNT_OF(values); i++)
        values[i] = (uint16_t)(i * 37 % 101); /* each of 0 to 100 once */
    for (uint64_t k = 1; k <= WK_COUNT_OF(values); k++) {
        wk_output output = tensor(WK_TYPE_UINT16, (int64_t[]){101}, 1, values);
        assert_ok(classify(&output, k, false));
        uint64_t rank = 0;
        for (wk_str element; wk_bytes_next(&output.data, &element); rank++) {
            uint64_t value;
            assert_true(wk_str_to_u64(wk_str_cut(&element, ':'), &value));
            assert_int_equal(value, 100 - rank);
        }
        assert_int_equal(rank, k);
    }
}

static void other_types_and_huge_rows_are_refused(void **state)
{
    (void)state;
    wk_output output = tensor(WK_TYPE_BOOL, NULL, 0, "");
    assert_error(classify(&output, 1, false), WK_INVALID_ARG, "unsupported type 'BOOL'");
    output = tensor(WK_TYPE_INT8, (int64_t[]){0, WK_CLASSIFY_MAX_ELEMENTS + 1}, 2, "");
    assert_error(classify(&output, 1, true), WK_INVALID_ARG, "too large");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(highest_come_first_and_nan_last),
        cmocka_unit_test(integers_keep_every_digit),
        cmocka_unit_test(each_item_of_a_batch_stands_alone),
        cmocka_unit_test(any_k_gives_the_start_of_the_sorted_order),
        cmocka_unit_test(other_types_and_huge_rows_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
