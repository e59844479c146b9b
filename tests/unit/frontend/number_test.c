/* Numbers are compared with the C library, on the known hard cases and on seeded random ones. */
#include "base/element.h"
#include "frontend/number.h"
#include "frontend/number_print.h"
#include "number_judge.h"
#include "support.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

#define ROUNDS 100000

static double double_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static wk_number scan(const char *text)
{
    wk_number number;
    if (!wk_number_scan(text, text + strlen(text), &number) || number.text.len != strlen(text))
        fail_msg("%s was not read whole", text);
    return number;
}

static void check_parse(const char *text)
{
    wk_number number = scan(text);
    const char *end = text + number.text.len;
    uint64_t wide;
    uint32_t narrow;
    double expected_wide = strtod(text, NULL);
    float expected_narrow = strtof(text, NULL);
    if (wk_number_to_fp64(&number, &wide) ? double_of(wide) != expected_wide || isinf(expected_wide)
                                          : !isinf(expected_wide))
        fail_msg("%s became the double %a, not %a", text, double_of(wide), expected_wide);
    if (wk_number_read_fp32(text, end, &narrow)
            ? float_of(narrow) != expected_narrow || isinf(expected_narrow)
            : !isinf(expected_narrow))
        fail_msg("%s became the float %a, not %a", text, float_of(narrow), expected_narrow);

    uint64_t wide_again;
    assert_true(wk_number_read_fp64(text, end, &wide_again) ? wide_again == wide
                                                            : isinf(expected_wide));
}

static void malformed_numbers_are_refused(void **state)
{
    (void)state;
    const char *texts[] = {"-", "+1", "01", "-01", ".5", "1.", "1.e3", "1e", "1e+", "nan", "-x"};
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++) {
        wk_number number;
        assert_false(wk_number_scan(texts[i], texts[i] + strlen(texts[i]), &number));
    }
}

static void integers_stop_at_their_limits(void **state)
{
    (void)state;
    const struct {
        const char *text;
        bool is_signed;
        bool is_unsigned;
    } cases[] = {
        {"-0", true, true},
        {"-1", true, false},
        {"9223372036854775807", true, true},
        {"9223372036854775808", false, true},
        {"-9223372036854775808", true, false},
        {"-9223372036854775809", false, false},
        {"18446744073709551615", false, true},
        {"18446744073709551616", false, false},
        {"36893488147419103233", false, false}, /* 1 in its low 64 bits */
        {"1.0", false, false},
        {"1e2", false, false},
        {"NaN", false, false},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_number number = scan(cases[i].text);
        int64_t as_signed;
        uint64_t as_unsigned;
        assert_int_equal(wk_number_to_signed(&number, INT64_MAX, &as_signed), cases[i].is_signed);
        assert_int_equal(wk_number_to_unsigned(&number, UINT64_MAX, &as_unsigned),
                         cases[i].is_unsigned);
        if (cases[i].is_signed)
            assert_int_equal(as_signed, strtoll(cases[i].text, NULL, 10));
        if (cases[i].is_unsigned)
            assert_int_equal(as_unsigned, strtoull(cases[i].text, NULL, 10));
    }
}

static void hard_cases_round_correctly(void **state)
{
    (void)state;
    char list[] = "0 -0.0 0e999999999999999999999 1e999999999999999999999 1e-999999999999999999999 "
                  "9007199254740993 9007199254740995 9007199254740993.0000000000000000000001 1e23 "
                  "16777217 16777219 16777217.000000000001 16777218.999999999999999999 "
                  "1.7976931348623157e308 1.7976931348623158e308 1.7976931348623159e308 1e309 "
                  "9999999999999999999e324 2.2250738585072011e-308 2.2250738585072014e-308 5e-324 "
                  "2.4703282292062327e-324 2.4703282292062328e-324 3.4028235677973366e38 "
                  "3.4028235677973367e38 340282356779733661637539395458142568448 7.038531e-26 "
                  "7.006492321624085e-46 7.006492321624086e-46 0.00000000000000000000000000001 "
                  "16777217.0 16777219.000 8388608.5 8388609.5 0.500000029802322387 "
                  "0.000 100000000000000000000000000000e-29 1E+2";
    char *rest = list;
    for (char *text = strsep(&rest, " "); text; text = strsep(&rest, " "))
        check_parse(text);
}

static void random_decimals_round_correctly(void **state)
{
    (void)state;
    char text[64];
    for (int i = 0; i < ROUNDS; i++) {
        int range = i % 2 ? 350 : 45;
        snprintf(text, sizeof text, "%" PRIu64 ".%" PRIu64 "e%d",
                 random_bits() >> (random_bits() % 64), random_bits() >> (random_bits() % 64),
                 (int)(random_bits() % (2 * (uint64_t)range)) - range);
        check_parse(text);
    }
}

/* The exact middle of two neighbours, then cut short, then with a last digit far behind. */
static void middles_round_correctly(void **state)
{
    (void)state;
    for (int i = 0; i < ROUNDS / 50; i++) {
        uint64_t wide = random_bits() % UINT64_C(0x7fefffffffffffff);
        uint32_t narrow = (uint32_t)(random_bits() % 0x7f7fffff);
        long double middle = i % 2 ? ((long double)double_of(wide) + double_of(wide + 1)) / 2
                                   : ((long double)float_of(narrow) + float_of(narrow + 1)) / 2;
        char text[1024];
        snprintf(text, sizeof text, "%.*Le", 16 + i % 9, middle);
        check_parse(text);
        snprintf(text, sizeof text, "%.900Le", middle);
        check_parse(text);
        strchr(text, 'e')[-1] = '1';
        check_parse(text);
    }
}

static void check_half(bool (*parse)(const wk_number *, uint16_t *), const char *text,
                       unsigned expected, unsigned infinity)
{
    wk_number number = scan(text);
    uint16_t bits;
    bool fits = parse(&number, &bits);
    if (fits != (expected < infinity) || (fits && bits != expected))
        fail_msg("%s became 0x%04x, not 0x%04x", text, bits, expected);
}

static void check_every_half(bool (*parse)(const wk_number *, uint16_t *),
                             double (*value)(uint16_t), uint16_t infinity)
{
    char text[160];
    for (uint16_t bits = 0; bits < infinity; bits++) {
        *wk_put_real(text, value(bits)) = '\0';
        check_half(parse, text, bits, infinity);
        double step =
            bits + 1 < infinity ? value(bits + 1) - value(bits) : value(bits) - value(bits - 1);
        if (step >= 0x1p-10 && step <= 0x1p40) { /* a short text is exact too */
            snprintf(text, sizeof text, "%.17g", value(bits) + step / 2);
            check_half(parse, text, bits + (bits & 1U), infinity);
        }
        snprintf(text, sizeof text, "%.120e", value(bits) + step / 2);
        check_half(parse, text, bits + (bits & 1U), infinity);
        strchr(text, 'e')[-1] = '1';
        check_half(parse, text, bits + 1U, infinity);
    }
}

static void every_half_and_every_middle_rounds_correctly(void **state)
{
    (void)state;
    assert_true(wk_fp16_value(0x3c00) == 1 && wk_fp16_value(0xfbff) == -65504);
    assert_true(wk_fp16_value(1) == 0x1p-24 && isinf(wk_fp16_value(0x7c00)));
    check_every_half(wk_number_to_fp16, wk_fp16_value, 0x7c00);
    check_every_half(wk_number_to_bf16, wk_bf16_value, 0x7f80);
    check_half(wk_number_to_fp16, "2050.9999999999999999999", 0x6801, 0x7c00);
    check_half(wk_number_to_fp16, "2051", 0x6802, 0x7c00);
    check_half(wk_number_to_fp16, "1024.5", 0x6400, 0x7c00);
    check_half(wk_number_to_fp16, "1024.500000000000001", 0x6401, 0x7c00);
    check_half(wk_number_to_bf16, "1157425104234217473", 0x5d81, 0x7f80); /* 2^60 + 2^52 + 1 */
    check_half(wk_number_to_fp16, "-Infinity", 0xfc00, 0x10000);
    check_half(wk_number_to_fp16, "NaN", 0x7e00, 0x10000);
    check_half(wk_number_to_bf16, "-0.0", 0x8000, 0x10000);
}

static void reals_are_laid_out_as_triton_does(void **state)
{
    (void)state;
    const struct {
        double value;
        const char *text;
    } cases[] = {
        {0, "0.0"},
        {-0.0, "-0.0"},
        {1, "1.0"},
        {-1234.5, "-1234.5"},
        {0.1F, "0.10000000149011612"},
        {1e-6, "0.000001"},
        {1e-7, "1e-7"},
        {-1.2345678901234567e-6, "-0.0000012345678901234567"},
        {1e20, "100000000000000000000.0"},
        {1e21, "1e21"},
        {1e23, "1e23"},
        {FLT_MAX, "3.4028234663852886e38"},
        {DBL_MAX, "1.7976931348623157e308"},
        {5e-324, "5e-324"},
        {NAN, "NaN"},
        {-INFINITY, "-Infinity"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        char text[WK_PRINT_ROOM];
        *wk_put_real(text, cases[i].value) = '\0';
        assert_string_equal(text, cases[i].text);
    }
}

static void check_print(double value)
{
    if (!isfinite(value) || value == 0)
        return;
    char text[WK_PRINT_ROOM];
    *wk_put_real(text, value) = '\0';
    assert_in_range(strlen(text), 3, WK_PRINT_MAX_REAL);
    const char *complaint = judge_real(value, text);
    if (complaint)
        fail_msg("%a was printed as %s: %s", value, text, complaint);
    check_parse(text);
}

static void the_judge_finds_each_fault(void **state)
{
    (void)state;
    assert_null(judge_real(0.1F, "0.10000000149011612"));
    assert_null(judge_real(-1200, "-1200.0"));
    assert_string_equal(judge_real(0.1F, "0.1"), "it does not read back");
    assert_string_equal(judge_real(0.1, "0.10000000000000001"), "fewer digits would do");
    assert_string_equal(judge_real(5e-324, "4e-324"), "other digits are nearer");
}

static void reals_print_shortest_and_nearest(void **state)
{
    (void)state;
    for (uint64_t exponent = 0; exponent < 0x7ff; exponent++) {
        check_print(double_of(exponent));
        for (int step = -1; step <= 1; step++)
            check_print(double_of((exponent << 52) + (uint64_t)step));
    }
    for (int i = 0; i < ROUNDS / 2; i++) {
        check_print(double_of(random_bits()));
        check_print(float_of((uint32_t)random_bits()));
        check_print((double)(random_bits() >> (i % 64)) / 1000);
    }
}

static void integers_print_as_printf_does(void **state)
{
    (void)state;
    char text[WK_PRINT_ROOM];
    char expected[WK_PRINT_ROOM];
    const uint64_t edges[] = {
        0,          99999999,  100000000,          9999999999999999, 10000000000000000,
        UINT64_MAX, INT64_MAX, (uint64_t)INT64_MIN};
    for (size_t i = 0; i < ROUNDS; i++) {
        uint64_t value = i < WK_COUNT_OF(edges) ? edges[i] : random_bits() >> (i % 64);
        *wk_put_unsigned(text, value) = '\0';
        snprintf(expected, sizeof expected, "%" PRIu64, value);
        assert_string_equal(text, expected);
        *wk_put_signed(text, (int64_t)(0 - value)) = '\0';
        snprintf(expected, sizeof expected, "%" PRId64, (int64_t)(0 - value));
        assert_string_equal(text, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_numbers_are_refused),
        cmocka_unit_test(integers_stop_at_their_limits),
        cmocka_unit_test(hard_cases_round_correctly),
        cmocka_unit_test(random_decimals_round_correctly),
        cmocka_unit_test(middles_round_correctly),
        cmocka_unit_test(every_half_and_every_middle_rounds_correctly),
        cmocka_unit_test(reals_are_laid_out_as_triton_does),
        cmocka_unit_test(the_judge_finds_each_fault),
        cmocka_unit_test(reals_print_shortest_and_nearest),
        cmocka_unit_test(integers_print_as_printf_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
