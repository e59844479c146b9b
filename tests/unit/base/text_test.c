/* text_test.c: slices, growing buffers and suggestions. */
#include "base/buf.h"
#include "base/suggest.h"
#include "support.h"

#include <stdio.h>

static void integers_are_read_strictly(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool is_unsigned, is_signed;
    } cases[] = {
        {"0", true, true},
        {"9223372036854775807", true, true},
        {"9223372036854775808", true, false},
        {"18446744073709551615", true, false},
        {"18446744073709551616", false, false},
        {"184467440737095516150", false, false},
        {"-9223372036854775808", false, true},
        {"-9223372036854775809", false, false},
        {"", false, false},
        {"-", false, false},
        {"+1", false, false},
        {" 1", false, false},
        {"1.0", false, false},
        {"--1", false, false},
        {"1/", false, false},
        {"1:", false, false},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        uint64_t u = 0;
        int64_t s = 0;
        assert_int_equal(wk_str_to_u64(wk_str_of(cases[i].text), &u), cases[i].is_unsigned);
        assert_int_equal(wk_str_to_i64(wk_str_of(cases[i].text), &s), cases[i].is_signed);
        if (cases[i].is_unsigned)
            assert_int_equal(u, strtoull(cases[i].text, NULL, 10));
        if (cases[i].is_signed)
            assert_int_equal(s, strtoll(cases[i].text, NULL, 10));
    }
}

static void booleans_have_three_spellings(void **state)
{
    (void)state;
    static const char *const words[] = {"FALSE", "True", "off", "oN", "0", "1"};
    bool value = true;
    for (size_t i = 0; i < WK_COUNT_OF(words); i++) {
        assert_true(wk_str_to_bool(wk_str_of(words[i]), &value));
        assert_int_equal(value, i % 2);
    }
    assert_false(wk_str_to_bool(WK_STR("yes"), &value));
    assert_false(wk_str_to_bool(WK_STR(""), &value));
}

static void slices_are_cut_and_compared(void **state)
{
    (void)state;
    wk_str rest = wk_str_trim(WK_STR(" \t a,,b c\r\n"));
    assert_true(wk_str_eq(wk_str_cut(&rest, ','), WK_STR("a")));
    assert_int_equal(wk_str_cut(&rest, ',').len, 0);
    assert_true(wk_str_eq(wk_str_cut(&rest, ','), WK_STR("b c")));
    assert_int_equal(rest.len, 0);
    assert_true(wk_str_eq((wk_str){0}, wk_str_trim(WK_STR("  "))));
    assert_false(wk_str_starts(WK_STR("ab"), WK_STR("abc")));
    assert_true(wk_str_ends(WK_STR("abc"), WK_STR("bc")));
    assert_false(wk_str_eq_nocase(WK_STR("["), WK_STR("{")));
}

static void only_well_formed_utf8_is_valid(void **state)
{
    (void)state;
    static const char *const valid[] = {
        "", "\xc2\x80", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"};
    static const char *const invalid[] = {"\x80",
                                          "\xc1\xbf",
                                          "\xe0\x9f\xbf",
                                          "\xed\xa0\x80",
                                          "\xf0\x8f\xbf\xbf",
                                          "\xf4\x90\x80\x80",
                                          "\xe2\x82",
                                          "\xc2z",
                                          "\xff"};
    for (size_t i = 0; i < WK_COUNT_OF(valid); i++)
        assert_true(wk_utf8_valid(wk_str_of(valid[i])));
    for (size_t i = 0; i < WK_COUNT_OF(invalid); i++)
        assert_false(wk_utf8_valid(wk_str_of(invalid[i])));
}

static void numbers_print_as_printf_does(void **state)
{
    (void)state;
    wk_buf ours = {0};
    wk_buf theirs = {0};
    for (uint64_t power = 1, i = 0; i < WK_DECIMAL_MAX; i++, power *= 10) {
        const uint64_t values[] = {power - 1, power, 0 - power, (uint64_t)INT64_MIN};
        for (size_t j = 0; j < WK_COUNT_OF(values); j++) {
            wk_buf_add_u64(&ours, values[j]);
            wk_buf_add_i64(&ours, (int64_t)values[j]);
            wk_buf_addf(&theirs, "%llu%lld", (unsigned long long)values[j], (long long)values[j]);
        }
    }
    assert_string_equal(wk_buf_text(&ours), wk_buf_text(&theirs));
    wk_buf_fini(&ours);
    wk_buf_fini(&theirs);
}

static void json_strings_are_escaped(void **state)
{
    (void)state;
    wk_buf buf = {0};
    wk_buf_add_json_string(&buf, WK_STR("a\"\\\n\t\0\x1f\xc3\xa9\xffz"));
    char *text = wk_buf_take(&buf);
    assert_string_equal(text, "\"a\\\"\\\\\\n\\t\\u0000\\u001F\xc3\xa9\\uFFFDz\"");
    assert_null(buf.ptr);
    free(text);
}

static void a_failed_buffer_stays_failed(void **state)
{
    (void)state;
    wk_buf buf = {0};
    fail_allocation(0);
    wk_buf_add_text(&buf, "lost");
    assert_true(allocation_failed());
    wk_buf_add_text(&buf, "later");
    assert_string_equal(wk_buf_text(&buf), "");
    assert_null(wk_buf_take(&buf));

    wk_buf_add_text(&buf, "ready again");
    assert_false(buf.failed);
    assert_null(wk_buf_reserve(&buf, SIZE_MAX));
    assert_true(buf.failed);
    wk_buf_fini(&buf);
}

static void only_near_names_are_suggested(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"resnte", "resnet"},
                                           {"RESNET", "resnet"},
                                           {"bert", "bert2"},
                                           {"whisper", "none"},
                                           {"", "none"}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_suggestion suggestion = {.wrong = wk_str_of(cases[i][0])};
        assert_null(wk_suggestion_likely(&suggestion));
        wk_suggestion_offer(&suggestion, "bert2");
        wk_suggestion_offer(&suggestion, "resnet");
        const char *likely = wk_suggestion_likely(&suggestion);
        assert_string_equal(likely ? likely : "none", cases[i][1]);
    }
    char long_name[300];
    snprintf(long_name, sizeof long_name, "%0299d", 1);
    wk_suggestion suggestion = {.wrong = wk_str_of(long_name)};
    wk_suggestion_offer(&suggestion, long_name);
    assert_int_equal(suggestion.distance, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_read_strictly),
        cmocka_unit_test(booleans_have_three_spellings),
        cmocka_unit_test(slices_are_cut_and_compared),
        cmocka_unit_test(only_well_formed_utf8_is_valid),
        cmocka_unit_test(numbers_print_as_printf_does),
        cmocka_unit_test(json_strings_are_escaped),
        cmocka_unit_test(a_failed_buffer_stays_failed),
        cmocka_unit_test(only_near_names_are_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
