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
    bool below_fits = least <= 40 * tens;
    bool above_fits = 40 * tens + 40 <= most;
    if (tens > 0 && below_fits != above_fits)
        return (decimal){tens + above_fits, exponent + 1};

    below_fits = least <= 4 * units;
    above_fits = 4 * units + 4 <= most;
    if (below_fits != above_fits)
        return (decimal){units + above_fits, exponent};
    uint64_t middle = 4 * units + 2;
    return (decimal){units + (value > middle || (value == middle && (units & 1))), exponent};
}

static char *put_text(char *out, wk_str text)
{
    return mempcpy(out, text.ptr, text.len);
}

/* Copies have fixed sizes, which cost less than exact ones. */
char *wk_put_digits(char *out, const char *digits, int count, int point)
{
    if (point > 0 && point <= WK_GREATEST_POINT) {
        memcpy(out, digits, 24);
        out[point] = '.';
        memcpy(out + point + 1, digits + point, 16);
        return out + 1 + WK_MAX(count, point + 1);
    }
    if (point <= 0 && point >= WK_LEAST_POINT) {
        put_text(out, WK_STR("0.000000"));
        memcpy(out + 2 - point, digits, 24);
        return out + 2 - point + count;
    }
    out[0] = digits[0];
    out[1] = '.';
    memcpy(out + 2, digits + 1, 16);
    out += count + (count > 1);
    *out = 'e';
    return wk_put_signed(out + 1, point - 1);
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

    decimal number = shortest(bits & INT64_MAX);
    char digits[WK_PRINT_ROOM];
    char *end = wk_put_unsigned(digits, number.digits);
    memset(end, '0', WK_PRINT_ROOM - 20);
    int point = (int)(end - digits) + number.exponent;
    while (end[-1] == '0')
        end--;
    return wk_put_digits(out, digits, (int)(end - digits), point);
}
