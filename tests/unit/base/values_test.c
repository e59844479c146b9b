/* values_test.c: errors, times, data types and shapes. */
#include "base/clock.h"
#include "base/tensor.h"
#include "support.h"

static void context_keeps_an_error_s_code(void **state)
{
    (void)state;
    wk_error *err = wk_error_wrap(wk_errorf(WK_NOT_FOUND, "%d%%", 5), "model '%s'", "m");
    err = wk_error_append(err, "; %s", "cure");
    assert_error(wk_error_copy(err), WK_NOT_FOUND, "model 'm': 5%; cure");
    wk_error_free(err);
    assert_ok(wk_error_append(wk_error_wrap(NULL, "a"), "b"));
    assert_error(wk_error_wrap(wk_error_no_memory(), "a"), WK_UNAVAILABLE, "a: out of memory");
    assert_string_equal(wk_code_name((wk_code)99), "<invalid code>");
}

static void an_error_survives_a_lack_of_memory(void **state)
{
    (void)state;
    for (size_t index = 0; index < 2; index++) {
        wk_error *err = wk_errorf(WK_INTERNAL, "cause");
        fail_allocation(index);
        err = wk_error_wrap(err, "context");
        assert_true(allocation_failed());
        assert_error(err, WK_INTERNAL, "cause");
    }
    fail_allocation(0);
    assert_error(wk_errorf(WK_INTERNAL, "cause"), WK_UNAVAILABLE, "out of memory");
}

static void a_deadline_too_far_away_is_never(void **state)
{
    (void)state;
    assert_int_equal(wk_time_after(5, 2, WK_US), 2005);
    assert_int_equal(wk_time_after(0, UINT64_MAX / 2, WK_US), WK_NEVER);
    assert_int_equal(wk_time_after(UINT64_MAX - 5, 1, WK_US), WK_NEVER);
}

static void types_are_found_by_their_exact_names(void **state)
{
    (void)state;
    for (wk_type type = WK_TYPE_BOOL; type < WK_TYPE_COUNT; type++)
        assert_int_equal(wk_type_from_name(wk_str_of(wk_type_name(type))), type);
    const wk_str wrong[] = {WK_STR(""),         WK_STR("fp32"),    WK_STR("FP3"),
                            WK_STR("FP32\0"),   WK_STR("FP32\0x"), WK_STR("TYPE_FP32"),
                            WK_STR("<invalid>")};
    for (size_t i = 0; i < WK_COUNT_OF(wrong); i++)
        assert_int_equal(wk_type_from_name(wrong[i]), WK_TYPE_INVALID);
    assert_int_equal(wk_type_size(WK_TYPE_BF16), 2);
    assert_int_equal(wk_type_size(WK_TYPE_COUNT), 0);
}

static void elements_are_counted_without_overflow(void **state)
{
    (void)state;
    static const struct {
        int64_t dims[3];
        size_t rank;
        int64_t elements; /* -1 if refused */
    } cases[] = {
        {{0}, 0, 1},
        {{2, 3, 4}, 3, 24},
        {{2, 0}, 2, 0},
        {{INT64_MAX}, 1, INT64_MAX},
        {{-1, -1}, 2, -1},
        {{0, -1}, 2, -1},
        {{INT64_C(1) << 62, 2}, 2, -1},
        {{0, INT64_MAX, 2}, 3, -1},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        uint64_t count;
        bool fits = wk_shape_elements(cases[i].dims, cases[i].rank, &count);
        assert_int_equal(fits ? (int64_t)count : -1, cases[i].elements);
    }
}

static void a_long_shape_is_cut_short(void **state)
{
    (void)state;
    assert_string_equal(wk_shape_text(NULL, 0).text, "[]");
    assert_string_equal(wk_shape_text((int64_t[]){1, -1, 3}, 3).text, "[1,-1,3]");
    int64_t dims[100];
    for (size_t narrow = 0; narrow < 80; narrow++) {
        for (size_t i = 0; i < WK_COUNT_OF(dims); i++)
            dims[i] = i < narrow ? 1 : INT64_MIN;
        wk_shape_string shape = wk_shape_text(dims, WK_COUNT_OF(dims));
        wk_str text = {shape.text, strnlen(shape.text, sizeof shape.text)};
        assert_true(text.len < sizeof shape.text && wk_str_ends(text, WK_STR(",...]")));
    }
}

static void only_whole_bytes_elements_are_taken(void **state)
{
    (void)state;
    wk_str rest = WK_STR("\2\0\0\0hi\0\0\0\0\xff\xff\xff\xffx");
    wk_str element = {0};
    assert_true(wk_bytes_next(&rest, &element) && wk_str_eq(element, WK_STR("hi")));
    assert_true(wk_bytes_next(&rest, &element) && element.len == 0);
    assert_false(wk_bytes_next(&rest, &element));
    assert_int_equal(rest.len, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_keeps_an_error_s_code),
        cmocka_unit_test(an_error_survives_a_lack_of_memory),
        cmocka_unit_test(a_deadline_too_far_away_is_never),
        cmocka_unit_test(types_are_found_by_their_exact_names),
        cmocka_unit_test(elements_are_counted_without_overflow),
        cmocka_unit_test(a_long_shape_is_cut_short),
        cmocka_unit_test(only_whole_bytes_elements_are_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
