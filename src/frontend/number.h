/* number.h: reads JSON numbers. Every conversion is exact or correctly rounded, and none depends on
 * the locale. Thread: any. */
#pragma once

#include "base/str.h"

typedef enum {
    WK_NUMBER_INTEGER, /* written without a fraction or an exponent */
    WK_NUMBER_REAL,
    WK_NUMBER_INFINITY,
    WK_NUMBER_NAN,
} wk_number_kind;

/* Any number of this many digits fits in 64 bits. */
#define WK_NUMBER_SAFE_DIGITS 19

/* The size of a finite number is digits * 10^exponent, unless it has more than the safe number of
 * digits; then `digits` may have wrapped around, and the conversions go back to the text. */
typedef struct {
    wk_str text;
    uint64_t digits;
    int64_t exponent;
    size_t digit_count;
    wk_number_kind kind;
    bool negative;
} wk_number;

static inline bool wk_is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

/* Reads the integer that the text from `at` starts with. For anything else it returns false, and
 * leaves in *out the sign and the digits that it has passed. at is before end. */
static inline bool wk_number_scan_integer(const char *at, const char *end, wk_number *out)
{
    bool negative = *at == '-';
    const char *first = at + negative;
    const char *p = first;
    uint64_t digits = 0;
    while (p < end && wk_is_digit(*p))
        digits = digits * 10 + (uint64_t)(*p++ - '0');
    *out = (wk_number){.text = {at, (size_t)(p - at)},
                       .digits = digits,
                       .digit_count = (size_t)(p - first),
                       .kind = WK_NUMBER_INTEGER,
                       .negative = negative};
    if (p == first || (*first == '0' && p - first > 1))
        return false;
    return p == end || (*p != '.' && (*p | 0x20) != 'e');
}

/* Goes on where wk_number_scan_integer gave up. */
bool wk_number_scan_rest(const char *end, wk_number *number);

/* Reads any number, or returns false. Beyond JSON it knows NaN, Inf and Infinity. */
static inline bool wk_number_scan(const char *at, const char *end, wk_number *out)
{
    return wk_number_scan_integer(at, end, out) || wk_number_scan_rest(end, out);
}

/* The size of an integer without its sign. False for any other number, or beyond 64 bits. */
static inline bool wk_number_magnitude(const wk_number *number, uint64_t *out)
{
    *out = number->digits;
    if (number->kind != WK_NUMBER_INTEGER)
        return false;
    if (number->digit_count <= WK_NUMBER_SAFE_DIGITS)
        return true;
    wk_str max = WK_STR("18446744073709551615");
    return number->digit_count == max.len &&
           memcmp(number->text.ptr + number->negative, max.ptr, max.len) <= 0;
}

/* False unless the number is an integer from 0 to max. */
static inline bool wk_number_to_unsigned(const wk_number *number, uint64_t max, uint64_t *out)
{
    return wk_number_magnitude(number, out) && *out <= (number->negative ? 0 : max);
}

/* False unless the number is an integer from -max - 1 to max. */
static inline bool wk_number_to_signed(const wk_number *number, int64_t max, int64_t *out)
{
    uint64_t size;
    bool fits = wk_number_magnitude(number, &size) && size <= (uint64_t)max + number->negative;
    *out = (int64_t)(number->negative ? 0 - size : size);
    return fits;
}

/* Each gives the bits of the nearest value, ties to even. False if a finite number would become
 * infinite; one that is too small becomes zero. */
bool wk_number_to_fp64(const wk_number *number, uint64_t *out);
bool wk_number_to_fp16(const wk_number *number, uint16_t *out);
bool wk_number_to_bf16(const wk_number *number, uint16_t *out);

/* Scanning and converting in one call, which is quicker. Each returns the end of the number, or
 * NULL if either step fails. at is before end. */
const char *wk_number_read_fp64(const char *at, const char *end, uint64_t *out);
const char *wk_number_read_fp32(const char *at, const char *end, uint32_t *out);
