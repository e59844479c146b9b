/* The vector versions of reading and printing tensors are compared with the portable ones, on
 * seeded input. Text and tensors touch pages that cannot be read, so an overrun is a crash. */
#include "frontend/json_numbers.h"
#include "frontend/number_lanes.h"
#include "frontend/number_list.h"
#include "number_judge.h"
#include "support.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#define FENCED ((size_t)1 << 20) /* a multiple of every page size */
#define MOST_VALUES 8192
#define MAX_DEPTH 4
#define PICK(array) (array)[below(WK_COUNT_OF(array))]

static const wk_type types[] = {WK_TYPE_UINT8, WK_TYPE_UINT16, WK_TYPE_UINT32, WK_TYPE_UINT64,
                                WK_TYPE_INT8,  WK_TYPE_INT16,  WK_TYPE_INT32,  WK_TYPE_INT64,
                                WK_TYPE_FP16,  WK_TYPE_BF16,   WK_TYPE_FP32,   WK_TYPE_FP64};

static char *text_pages;
static char *data_pages;
static char text[FENCED];

static char *fence(void)
{
    char *pages = mmap(NULL, 3 * FENCED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + FENCED, FENCED, PROT_READ | PROT_WRITE) != 0)
        abort();
    return pages + FENCED;
}

static void need_vectors(void)
{
    if (!wk_lanes_usable()) {
        print_message("this processor has neither AVX2 nor NEON\n");
        skip();
    }
}

static size_t below(size_t limit)
{
    return (size_t)(random_bits() >> 8) % limit;
}

/* ---- Reading ---- */

static wk_json_run start_run(const char *start, size_t length, wk_type type, void *data,
                             uint64_t capacity)
{
    return (wk_json_run){.start = start,
                         .at = start,
                         .end = start + length,
                         .type = type,
                         .data = data,
                         .capacity = capacity,
                         .max_depth = MAX_DEPTH};
}

/* Returns the vector version's run, whose text touches the fence at one end or the other. */
static wk_json_run read_both_ways(size_t length, wk_type type, uint64_t capacity)
{
    static uint64_t expected[MOST_VALUES];
    wk_json_run portable = start_run(text, length, type, expected, capacity);
    wk_json_run_portable(&portable, capacity - 1);

    char *start = memcpy(below(4) ? text_pages + FENCED - length : text_pages, text, length);
    size_t size = wk_type_size(type);
    wk_json_run run =
        start_run(start, length, type, data_pages + FENCED - capacity * size, capacity);
    if (WK_LANES)
        wk_json_run_vector(&run, capacity - 1);
    if (run.count != portable.count || run.at - start != portable.at - text ||
        run.depth != portable.depth)
        fail_msg("%s: stopped at %td, not %td, in %.*s", wk_type_name(type), run.at - start,
                 portable.at - text, (int)length, text);
    for (size_t i = 0; i < run.count; i++)
        if (memcmp(run.data + i * size, (char *)expected + i * size, size) != 0)
            fail_msg("%s: element %zu differs in %.*s", wk_type_name(type), i, (int)length, text);
    return run;
}

static char *add_digits(char *out, size_t count, bool may_start_with_zero)
{
    size_t zeros = may_start_with_zero && !below(4) ? below(count + 1) : 0;
    for (size_t i = 0; i < count; i++)
        *out++ = (char)('0' + (i < zeros                  ? 0
                               : i || may_start_with_zero ? below(10)
                                                          : 1 + below(9)));
    return out;
}

/* One that fits the type, of any length. */
static char *add_number(char *out, wk_type type)
{
    size_t bits = 8 * (size_t)wk_type_size(type);
    if (wk_type_is_unsigned(type))
        return out + sprintf(out, "%" PRIu64, random_bits() >> (63 - below(bits)));
    if (wk_type_is_signed(type))
        return out + sprintf(out, "%" PRId64, (int64_t)random_bits() >> (63 - below(bits)));
    *out = '-';
    out += below(2);
    out = below(2) ? stpcpy(out, "0")
                   : add_digits(out, 1 + below(type == WK_TYPE_FP16 ? 4 : 10), false);
    if (below(8))
        out = add_digits(stpcpy(out, "."), 1 + below(26), true);
    static const char *const exponents[] = {"e-7", "e-05", "E-12", "e0", "e+00", "e-40", "e-123"};
    return below(8) ? out : stpcpy(out, PICK(exponents));
}

static size_t write_tensor(wk_type type, size_t count)
{
    static const char *const commas[] = {",", ", ", ",", ", ", ",\n  ", " ,"};
    const char *comma = PICK(commas);
    size_t row = below(2) ? count : 1 + below(70);
    char *out = stpcpy(text, row == count ? "[" : "[[");
    for (size_t i = 0; i < count; i++) {
        if (i)
            out = i % row ? stpcpy(out, comma) : stpcpy(stpcpy(stpcpy(out, "]"), comma), "[");
        out = add_number(out, type);
    }
    out = stpcpy(out, row == count ? "]" : "]]");
    return (size_t)(out - text);
}

static void tensors_are_read_alike(void **state)
{
    (void)state;
    need_vectors();
    for (size_t round = 0; round < 3000; round++) {
        wk_type type = PICK(types);
        size_t count = 1 + below(round % 100 ? round % 10 ? 40 : 600 : MOST_VALUES);
        size_t length = write_tensor(type, count);
        assert_int_equal(read_both_ways(length, type, count).count, count - 1);
        read_both_ways(below(length + 1), type, count);
        read_both_ways(length, type, 1 + below(WK_MIN(2 * count, MOST_VALUES)));
    }
}

static void damaged_tensors_stop_both_at_the_same_item(void **state)
{
    (void)state;
    need_vectors();
    static const char likely[] = "0000--..,,  []eE+19/:\n";
    for (size_t round = 0; round < 60000; round++) {
        wk_type type = round % 2 ? WK_TYPE_FP32 : PICK(types);
        size_t count = 8 + below(16);
        size_t length = write_tensor(type, count);
        for (size_t i = below(3); i < 3; i++)
            text[below(length)] = below(4) ? PICK(likely) : (char)random_bits();
        read_both_ways(length, type, count);
    }
}

/* Reads `item` in the middle of a tensor, and gives its bits; false if it was refused. */
static bool read_item(wk_type type, const char *item, uint64_t *bits)
{
    size_t place = 9 + below(4);
    char *out = stpcpy(text, "[");
    for (size_t i = 0; i < 40; i++)
        out = stpcpy(stpcpy(out, i == place ? item : "1"), ",");
    wk_json_run run = read_both_ways((size_t)(out - text), type, 40);
    *bits = 0;
    memcpy(bits, run.data + place * wk_type_size(type), wk_type_size(type));
    return run.count > place;
}

/* Every text of up to five characters, from one of each kind that the lanes tell apart. */
static void short_items_are_read_alike(void **state)
{
    (void)state;
    need_vectors();
    static const char kinds[] = "07-. e]";
    size_t base = strlen(kinds);
    for (size_t index = 0; index < 19608; index++) {
        char item[8] = "";
        for (size_t rest = index, i = 0; rest; rest = (rest - 1) / base)
            item[i++] = kinds[(rest - 1) % base];
        uint64_t bits;
        read_item(WK_TYPE_FP32, item, &bits);
        read_item(WK_TYPE_INT16, item, &bits);
    }
}

static void integers_stop_at_their_types_limits(void **state)
{
    (void)state;
    need_vectors();
    for (wk_type type = WK_TYPE_UINT8; type <= WK_TYPE_INT64; type++) {
        int width = 8 * (int)wk_type_size(type) - wk_type_is_signed(type);
        long double most = ldexpl(1, width) - 1;
        long double least = wk_type_is_signed(type) ? -most - 1 : 0;
        const long double values[] = {least - 1, least, most, most + 1};
        for (size_t i = 0; i < WK_COUNT_OF(values); i++) {
            char item[32];
            uint64_t bits;
            snprintf(item, sizeof item, "%.0Lf", values[i]);
            assert_int_equal(read_item(type, item, &bits), i == 1 || i == 2);
        }
    }
}

/* The middle of two floats, written to every length that a lane takes. */
static void middles_of_floats_round_as_the_c_library_does(void **state)
{
    (void)state;
    need_vectors();
    for (size_t round = 0; round < 20000; round++) {
        float value = ldexpf((float)(below(1 << 23) + (1 << 23)), (int)below(60) - 55);
        char item[64];
        snprintf(item, sizeof item, round % 4 ? "%.*f" : "%.*e", (int)below(23),
                 ((double)value + nextafterf(value, INFINITY)) / 2);
        uint64_t bits;
        float expected = strtof(item, NULL);
        assert_true(read_item(WK_TYPE_FP32, item, &bits));
        uint32_t expected_bits;
        memcpy(&expected_bits, &expected, sizeof expected_bits);
        if (bits != expected_bits)
            fail_msg("%s became 0x%" PRIx64, item, bits);
    }
}

static void middles_of_halves_round_alike(void **state)
{
    (void)state;
    need_vectors();
    for (int is_fp16 = 0; is_fp16 < 2; is_fp16++) {
        double (*value)(uint16_t) = is_fp16 ? wk_fp16_value : wk_bf16_value;
        uint16_t last = is_fp16 ? 0x7bff : 0x4c00; /* beyond 2^25 no BF16 suits a lane */
        for (uint16_t bits = is_fp16 ? 0 : 0x2c00; bits < last;) {
            char *out = stpcpy(text, "[");
            size_t count = 0;
            for (; count < 300 && bits < last; bits++, count += 3) {
                double middle = (value(bits) + value(bits + 1)) / 2;
                const double near[] = {nextafter(middle, 0), middle, nextafter(middle, INFINITY)};
                out = wk_put_list_portable(out, WK_TYPE_FP64, near, 3);
            }
            wk_json_run run = read_both_ways((size_t)(out - text),
                                             is_fp16 ? WK_TYPE_FP16 : WK_TYPE_BF16, count + 1);
            assert_int_equal(run.count, count);
        }
    }
    uint64_t bits;
    assert_true(read_item(WK_TYPE_FP16, "65519.99", &bits) && bits == 0x7bff);
    assert_false(read_item(WK_TYPE_FP16, "65520.01", &bits));
}

/* ---- Printing ---- */

/* The room ends at the fence. */
static void print_both_ways(wk_type type, const void *values, size_t count)
{
    size_t length = (size_t)(wk_put_list_portable(text, type, values, count) - text);
    size_t size = count * wk_type_size(type);
    const char *data = memcpy(data_pages + FENCED - size, values, size);
    char *out = text_pages + FENCED - length - WK_PRINT_ROOM;
    char *end = WK_LANES ? wk_put_list_vector(out, type, data, count) : out;
    if ((size_t)(end - out) != length || memcmp(out, text, length) != 0)
        fail_msg("%s: %.*s, not %.*s", wk_type_name(type), (int)(end - out), out, (int)length,
                 text);
}

static void tensors_are_printed_alike(void **state)
{
    (void)state;
    need_vectors();
    for (size_t round = 0; round < 6000; round++) {
        wk_type type = round % 2 ? WK_TYPE_FP32 : PICK(types);
        size_t size = wk_type_size(type);
        size_t count = below(100);
        size_t least_shift = below(64);
        uint64_t values[100];
        for (size_t i = 0; i < count; i++) {
            int64_t bits = (int64_t)random_bits() >> (least_shift + below(64 - least_shift));
            if (type == WK_TYPE_FP32) /* few bits make short texts, and ties */
                bits = (int64_t)(random_bits() << below(26));
            memcpy((char *)values + i * size, &bits, size);
        }
        print_both_ways(type, values, count);
    }
}

static void edges_are_printed_alike(void **state)
{
    (void)state;
    need_vectors();
    for (uint32_t top = 0; top < 512; top++) {
        const uint32_t floats[] = {(top << 23) - 1, top << 23, (top << 23) + 1,
                                   top << 23 | 1 << 22};
        print_both_ways(WK_TYPE_FP32, floats, WK_COUNT_OF(floats));
    }
    for (int n = -45; n < 39; n++) {
        float ten = powf(10, (float)n);
        const float floats[] = {nextafterf(ten, 0), ten, nextafterf(ten, INFINITY), -ten};
        print_both_ways(WK_TYPE_FP32, floats, WK_COUNT_OF(floats));
    }
    for (int64_t ten = 1; ten < INT64_MAX / 10; ten *= 10) {
        const int64_t integers[] = {ten - 1, ten,       1 - ten,   -ten,
                                    0,       INT64_MIN, INT64_MAX, 1 - (1 << 23)};
        print_both_ways(WK_TYPE_INT64, integers, WK_COUNT_OF(integers));
    }
    for (uint32_t first = 0; first < 0x10000; first += 256) {
        uint16_t halves[256];
        for (uint32_t i = 0; i < 256; i++)
            halves[i] = (uint16_t)(first + i);
        print_both_ways(WK_TYPE_FP16, halves, 256);
        print_both_ways(WK_TYPE_BF16, halves, 256);
        print_both_ways(WK_TYPE_INT16, halves, 256);
    }
}

int main(void)
{
    text_pages = fence();
    data_pages = fence();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_read_alike),
        cmocka_unit_test(damaged_tensors_stop_both_at_the_same_item),
        cmocka_unit_test(short_items_are_read_alike),
        cmocka_unit_test(integers_stop_at_their_types_limits),
        cmocka_unit_test(middles_of_floats_round_as_the_c_library_does),
        cmocka_unit_test(middles_of_halves_round_alike),
        cmocka_unit_test(tensors_are_printed_alike),
        cmocka_unit_test(edges_are_printed_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
