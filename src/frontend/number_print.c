/* number_print.c: see number_print.h. The digits of a double are found by Giulietti's Schubfach
 * method: scale the interval of reals that round to it by a power of ten, so that it holds at least
 * one integer and at most one multiple of ten, and take the roundest integer inside. */
#include "frontend/number_print.h"

#include "frontend/powers.h"

#include <math.h>

#define FRACTION_BITS 52
#define HIDDEN_BIT (UINT64_C(1) << FRACTION_BITS)

typedef struct {
    uint64_t digits;
    int exponent;
} decimal;

static char *put_eight(char *out, uint64_t value)
{
    uint64_t text = wk_spread_digits(value) | WK_ASCII_ZEROS;
    memcpy(out, &text, sizeof text);
    return out + sizeof text;
}

char *wk_put_long(char *out, uint64_t value)
{
    uint64_t high = value / WK_EIGHT_DIGITS;
    if (high < WK_EIGHT_DIGITS)
        out = wk_put_short(out, high);
    else
        out = put_eight(wk_put_short(out, high / WK_EIGHT_DIGITS), high % WK_EIGHT_DIGITS);
    return put_eight(out, value % WK_EIGHT_DIGITS);
}

/* The integer part of the product, made odd if there is a fraction. That keeps every comparison
 * with an even number exact. */
static uint64_t scale(wk_u128 power, uint64_t value)
{
    wk_u128 product = wk_multiply_high(power, value);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* bits is a positive, finite double. */
static decimal shortest(uint64_t bits)
{
    uint64_t fraction = bits & (HIDDEN_BIT - 1);
    int biased = (int)(bits >> FRACTION_BITS);
    uint64_t significand = biased ? fraction | HIDDEN_BIT : fraction;
    int binary_exponent = WK_MAX(biased, 1) - 1075;
    bool lopsided = fraction == 0 && biased > 1; /* the double below is nearer than the one above */

    int exponent = wk_decimal_exponent(binary_exponent, lopsided); /* of the interval's width */
    wk_u128 power = wk_power_of_ten(-exponent) + (exponent > 0 || -exponent > WK_POWER_LAST_EXACT);
    int shift = binary_exponent + wk_power_exponent(-exponent) + 1;

    /* These three are in quarters. The ends belong to an even significand only. */
    uint64_t odd = significand & 1;
    uint64_t least = scale(power, (4 * significand - 2 + lopsided) << shift) + odd;
    uint64_t value = scale(power, 4 * significand << shift);
    uint64_t most = scale(power, (4 * significand + 2) << shift) - odd;

    uint64_t units = value / 4;
    uint64_t tens = units / 10;
    bool ten_below_fits = least <= 40 * tens;
    bool ten_above_fits = 40 * tens + 40 <= most;

    /* Which case holds is a matter of chance, so all are worked out without a branch. */
    bool below_fits = least <= 4 * units;
    bool above_fits = 4 * units + 4 <= most;
    bool above_is_nearer = value % 4 + units % 2 > 2;
    units += above_fits & (above_is_nearer | !below_fits);
    uint64_t by_tens = 0 - (uint64_t)((tens > 0) & (ten_below_fits != ten_above_fits));
    return (decimal){units + ((10 * (tens + ten_above_fits) - units) & by_tens), exponent};
}

static wk_digits spell(decimal number)
{
    const uint64_t least = WK_EIGHT_DIGITS * WK_EIGHT_DIGITS; /* of 17 digits */
    bool is_short = number.digits < least;
    number.digits *= 1 + 9 * (uint64_t)is_short;
    number.exponent -= is_short;
    for (; number.digits < least; number.exponent--) /* only for subnormals */
        number.digits *= 10;

    uint64_t sixteen = number.digits / 10;
    uint64_t first = wk_spread_digits(sixteen / WK_EIGHT_DIGITS);
    uint64_t next = wk_spread_digits(sixteen % WK_EIGHT_DIGITS);
    int last = (int)(number.digits % 10);
    int count = next ? 16 - __builtin_clzll(next) / 8 : 8 - __builtin_clzll(first) / 8;
    return (wk_digits){.first_eight = first | WK_ASCII_ZEROS,
                       .next_eight = next | WK_ASCII_ZEROS,
                       .last = (char)('0' + last),
                       .count = WK_MAX(count, 17 * (last != 0)),
                       .point = 17 + number.exponent};
}

static char *put_text(char *out, wk_str text)
{
    return mempcpy(out, text.ptr, text.len);
}

static char *lay_out(char *out, wk_digits digits)
{
    int point = digits.point;
    if (point < WK_LEAST_POINT || point > WK_GREATEST_POINT)
        return wk_put_scientific(out, digits);
    if (point <= 0) {
        put_text(out, WK_STR("0.000000"));
        wk_put_seventeen(out + 2 - point, digits);
        return out + 2 - point + digits.count;
    }
    /* The digits start one place late, and the point then moves through the whole part. */
    put_text(out + 16, WK_STR("00000000"));
    wk_put_seventeen(out + 1, digits);
    for (int i = 0; i < point; i++) {
        out[i] = out[i + 1];
        out[i + 1] = '.';
    }
    return out + 1 + WK_MAX(digits.count, point + 1);
}

char *wk_put_real(char *out, double value)
{
    if (isnan(value))
        return put_text(out, WK_STR("NaN"));
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    *out = '-';
    out += bits >> 63;
    if (isinf(value))
        return put_text(out, WK_STR("Infinity"));
    if (value == 0)
        return put_text(out, WK_STR("0.0"));
    return lay_out(out, spell(shortest(bits & INT64_MAX)));
}
