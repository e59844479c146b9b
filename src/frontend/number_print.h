/* number_print.h: writes numbers as JSON, a word at a time. Thread: any.
 * Each function returns the end of its text, writes no NUL, and may scribble beyond that end: it
 * needs WK_PRINT_ROOM bytes at out. */
#pragma once

#include "base/str.h"

#define WK_PRINT_ROOM 48
#define WK_PRINT_MAX_REAL 25 /* the longest text, as in -0.0000012345678901234567 */

/* Beyond these positions of the decimal point, the text gets an exponent. */
#define WK_LEAST_POINT (-5)
#define WK_GREATEST_POINT 21

#define WK_EIGHT_DIGITS UINT64_C(100000000)
#define WK_ASCII_ZEROS UINT64_C(0x3030303030303030)

/* The eight digits of value, which is below 10^8, one to a byte and the first in the lowest. */
static inline uint64_t wk_spread_digits(uint64_t value)
{
    /* Each step halves every lane; the products are exact divisions by 100 and 10 at this size. */
    uint64_t fours = value / 10000 | (value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    uint64_t pairs = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (pairs * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens | (pairs - tens * 10) << 8;
}

/* The slow half of wk_put_unsigned. */
char *wk_put_long(char *out, uint64_t value);

/* value is below 10^8. */
static inline char *wk_put_short(char *out, uint64_t value)
{
    uint64_t digits = wk_spread_digits(value);
    int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    uint64_t text = (digits | WK_ASCII_ZEROS) >> 8 * zeros;
    memcpy(out, &text, sizeof text);
    return out + 8 - zeros;
}

static inline char *wk_put_unsigned(char *out, uint64_t value)
{
    return value < WK_EIGHT_DIGITS ? wk_put_short(out, value) : wk_put_long(out, value);
}

static inline char *wk_put_signed(char *out, int64_t value)
{
    *out = '-';
    return wk_put_unsigned(out + (value < 0), value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

/* The fewest digits that read back as the same double, laid out as Triton does: 1.0, 0.000001,
 * 1e-7, 100000000000000000000.0, 1e21, NaN, -Infinity. */
char *wk_put_real(char *out, double value);

/* A size of 0.DDDDDDDDDDDDDDDDD * 10^point, as 17 characters of which the first is not zero. */
typedef struct {
    uint64_t first_eight;
    uint64_t next_eight;
    char last;
    int count; /* without the zeros at the end */
    int point;
} wk_digits;

static inline void wk_put_seventeen(char *out, wk_digits digits)
{
    memcpy(out, &digits.first_eight, 8);
    memcpy(out + 8, &digits.next_eight, 8);
    out[16] = digits.last;
}

/* The form of wk_put_real that has an exponent, without the sign. */
static inline char *wk_put_scientific(char *out, wk_digits digits)
{
    wk_put_seventeen(out + 1, digits);
    out[0] = (char)digits.first_eight;
    out[1] = '.';
    out += digits.count + (digits.count > 1);
    out[0] = 'e';
    out[1] = '-';
    out += 1 + (digits.point < 1);
    unsigned size = (unsigned)abs(digits.point - 1);
    if (size >= 100)
        return wk_put_short(out, size);
    *out = (char)('0' + size / 10);
    out += size >= 10;
    *out = (char)('0' + size % 10);
    return out + 1;
}
