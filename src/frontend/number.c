/* number.c: see number.h.
 *
 * A number is multiplied by a 128-bit power of ten, as in the method of Eisel and Lemire. The error
 * of that product is known, so it is also known when it could change the rounding; only then, and
 * for subnormals, the C library decides. Narrower types need only half of that product. Near a tie
 * they are rounded from the double, which is right unless that lies exactly between two values. */
#include "frontend/number.h"

#include "base/buf.h"
#include "frontend/powers.h"

#include <fenv.h>

#define STEP static inline __attribute__((always_inline))

#define FRACTION_BITS 52
#define HIDDEN_BIT (UINT64_C(1) << FRACTION_BITS)
#define BIAS 1023
#define INFINITE_BITS (UINT64_C(0x7ff) << FRACTION_BITS)

/* A written exponent stops growing here, far beyond what the length of any text could offset. */
#define EXPONENT_CAP (INT64_C(1) << 48)

/* The exact middle of two doubles has at most 767 digits, so later ones matter only as a whole. */
#define DECISIVE_DIGITS 768

/* ---- Scanning ---- */

static bool scan_word(const char *at, const char *end, wk_number *number)
{
    static const struct {
        const char *text;
        wk_number_kind kind;
    } words[] = {
        {"NaN", WK_NUMBER_NAN}, {"Infinity", WK_NUMBER_INFINITY}, {"Inf", WK_NUMBER_INFINITY}};
    for (size_t i = 0; i < WK_COUNT_OF(words); i++) {
        wk_str word = wk_str_of(words[i].text);
        if (wk_str_starts((wk_str){at, (size_t)(end - at)}, word)) {
            number->kind = words[i].kind;
            number->text.len += word.len;
            return true;
        }
    }
    return false;
}

/* Each byte is a digit, the first in the lowest. Neighbours merge into pairs, the pairs into fours,
 * and those into the whole. */
STEP uint64_t join_digits(uint64_t word)
{
    word = (word * (10 << 8 | 1) >> 8) & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * (100 << 16 | 1) >> 16) & UINT64_C(0x0000ffff0000ffff);
    return word * (UINT64_C(10000) << 32 | 1) >> 32;
}

/* Appends the digits from p on to *digits, and returns their end. */
STEP const char *scan_digits(const char *p, const char *end, uint64_t *digits)
{
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    for (uint64_t word; end - p >= 8; p += 8) {
        memcpy(&word, p, sizeof word);
        word ^= UINT64_C(0x3030303030303030);
        /* A carry may mark later bytes wrongly, but never the first. */
        uint64_t others =
            (word | (word + UINT64_C(0x7676767676767676))) & UINT64_C(0x8080808080808080);
        if (others) {
            int count = __builtin_ctzll(others) / 8;
            *digits = *digits * tens[count] + join_digits(word << 8 << (56 - 8 * count));
            return p + count;
        }
        *digits = *digits * 100000000 + join_digits(word);
    }
    while (p < end && wk_is_digit(*p))
        *digits = *digits * 10 + (uint64_t)(*p++ - '0');
    return p;
}

/* Both take what follows the '.' or 'e', and return their end, or NULL if there is no digit. */
STEP const char *scan_fraction(const char *first, const char *end, wk_number *number)
{
    bool has_zeros_first = number->digit_count == 1 && number->digits == 0;
    const char *p = scan_digits(first, end, &number->digits);
    number->digit_count += (size_t)(p - first);
    number->exponent = first - p;
    if (number->digit_count > WK_NUMBER_SAFE_DIGITS && has_zeros_first) {
        const char *significant = first;
        while (significant < p && *significant == '0')
            significant++;
        number->digit_count = (size_t)(p - significant);
    }
    return p > first ? p : NULL;
}

STEP const char *scan_exponent(const char *p, const char *end, wk_number *number)
{
    bool negative = p < end && *p == '-';
    if (negative || (p < end && *p == '+'))
        p++;
    const char *first = p;
    int64_t size = 0;
    for (; p < end && wk_is_digit(*p); p++)
        size = WK_MIN(size * 10 + (*p - '0'), EXPONENT_CAP);
    number->exponent += negative ? -size : size;
    return p > first ? p : NULL;
}

STEP bool scan_rest(const char *end, wk_number *number)
{
    const char *at = number->text.ptr + number->text.len;
    if (number->digit_count == 0)
        return scan_word(at, end, number);
    if (number->digit_count > 1 && number->text.ptr[number->negative] == '0')
        return false;
    number->kind = WK_NUMBER_REAL;
    if (*at == '.')
        at = scan_fraction(at + 1, end, number);
    if (at && at < end && (*at == 'e' || *at == 'E'))
        at = scan_exponent(at + 1, end, number);
    if (at)
        number->text.len = (size_t)(at - number->text.ptr);
    return at != NULL;
}

bool wk_number_scan_rest(const char *end, wk_number *number)
{
    return scan_rest(end, number);
}

/* ---- Rounding. Everything here is without the sign. ---- */

/* Copies the leading significant digits, at most limit, and returns how many. Sets *exponent to the
 * weight of the last, and *inexact if one that was left out is not zero. */
static size_t leading_digits(const wk_number *number, char *out, size_t limit, int64_t *exponent,
                             bool *inexact)
{
    size_t count = 0;
    *exponent = number->exponent;
    *inexact = false;
    for (size_t i = number->negative; i < number->text.len; i++) {
        char c = number->text.ptr[i];
        if (c == 'e' || c == 'E')
            break;
        if (c == '.' || (c == '0' && count == 0))
            continue;
        if (count < limit) {
            out[count++] = c;
        } else {
            ++*exponent;
            *inexact |= c != '0';
        }
    }
    return count;
}

/* The text given to strtod has no decimal point, so the locale has no say. */
WK_COLD static uint64_t round_exactly(const wk_number *number, int direction)
{
    char text[1 + DECISIVE_DIGITS + sizeof "1e" + WK_DECIMAL_MAX] = "0";
    int64_t exponent;
    bool inexact;
    char *end = text + 1 + leading_digits(number, text + 1, DECISIVE_DIGITS, &exponent, &inexact);
    *end++ = inexact ? '1' : '0';
    *end++ = 'e';
    *wk_print_i64(end, exponent - 1) = '\0';

    int before = fegetround();
    fesetround(direction);
    double value = strtod(text, NULL);
    fesetround(before);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The double nearest to digits * 10^exponent, or false if that takes exact arithmetic. */
STEP bool round_quickly(uint64_t digits, int64_t exponent, uint64_t *out)
{
    if (digits == 0 || exponent < WK_POWER_MIN || exponent > WK_POWER_MAX) {
        *out = digits == 0 || exponent < 0 ? 0 : INFINITE_BITS;
        return true;
    }
    int zeros = __builtin_clzll(digits);
    wk_u128 product = wk_multiply_high(wk_power_of_ten((int)exponent), digits << zeros);
    uint64_t high = (uint64_t)(product >> 64);
    int top = (int)(high >> 63);
    int dropped = 10 + top;

    /* The product falls short by less than 2, far below the last bit of `high`. */
    uint64_t half = UINT64_C(1) << (dropped - 1);
    uint64_t rest = high & (2 * half - 1);
    uint64_t low = (uint64_t)product;
    if ((rest == half && low == 0) || (rest == half - 1 && low >= UINT64_MAX - 1))
        return false;

    int biased = wk_power_exponent((int)exponent) + 63 - zeros + top + BIAS;
    if (biased < 1)
        return false;
    /* The hidden bit, and a carry out of the fraction, add themselves to the exponent. */
    uint64_t bits = ((uint64_t)(biased - 1) << FRACTION_BITS) + (high >> dropped) + (rest >= half);
    *out = WK_MIN(bits, INFINITE_BITS);
    return true;
}

/* The number lies between its leading digits and their successor, which mostly round alike. */
static uint64_t round_long(const wk_number *number)
{
    char text[WK_NUMBER_SAFE_DIGITS];
    int64_t exponent;
    bool inexact;
    size_t count = leading_digits(number, text, sizeof text, &exponent, &inexact);
    uint64_t digits = 0;
    for (size_t i = 0; i < count; i++)
        digits = digits * 10 + (uint64_t)(text[i] - '0');
    uint64_t below;
    uint64_t above;
    if (round_quickly(digits, exponent, &below) &&
        round_quickly(digits + inexact, exponent, &above) && below == above)
        return below;
    return round_exactly(number, FE_TONEAREST);
}

STEP uint64_t nearest_double(const wk_number *number)
{
    uint64_t bits;
    if (number->digit_count > WK_NUMBER_SAFE_DIGITS)
        return round_long(number);
    if (round_quickly(number->digits, number->exponent, &bits))
        return bits;
    return round_exactly(number, FE_TONEAREST);
}

/* True only if a double holds the number without rounding: a small integer over a power of two. */
static bool is_exact_double(const wk_number *number)
{
    if (number->digit_count > WK_NUMBER_SAFE_DIGITS || number->exponent > 0 || number->digits == 0)
        return false;
    uint64_t rest = number->digits;
    for (int64_t i = number->exponent; i < 0; i++, rest /= 5)
        if (rest % 5)
            return false;
    return rest >> __builtin_ctzll(rest) < 2 * HIDDEN_BIT;
}

/* Whether a number whose nearest double, `middle`, is a tie in a narrower type rounds up there. */
static bool tie_rounds_up(const wk_number *number, uint64_t middle, bool odd_below)
{
    if (is_exact_double(number))
        return odd_below;
    if (round_exactly(number, FE_UPWARD) != middle)
        return true;
    return round_exactly(number, FE_DOWNWARD) == middle && odd_below;
}

/* Rounds straight to a narrower type, from the leading 64 bits of the power alone. False for zero,
 * a subnormal, or a number too near to a tie. Like the next, it may exceed the type's infinity. */
STEP bool round_narrow_quickly(const wk_number *number, int exponent_bits, int fraction_bits,
                               uint64_t *out)
{
    if (number->digits == 0 || number->digit_count > WK_NUMBER_SAFE_DIGITS ||
        number->exponent < WK_POWER_MIN || number->exponent > WK_POWER_MAX)
        return false;
    int exponent = (int)number->exponent;
    int zeros = __builtin_clzll(number->digits);
    uint64_t high = (uint64_t)((wk_power_of_ten(exponent) >> 64) * (number->digits << zeros) >> 64);
    int top = (int)(high >> 63);
    high >>= top;

    /* That falls short by less than 2, so a tie is out of reach unless `high` is one or just below.
     */
    int dropped = 62 - fraction_bits;
    uint64_t half = UINT64_C(1) << (dropped - 1);
    int biased = wk_power_exponent(exponent) + 62 - zeros + top + (1 << (exponent_bits - 1));
    *out = ((uint64_t)(biased - 1) << fraction_bits) + ((high + half) >> dropped);
    return biased >= 1 && ((half - high) & (2 * half - 1)) > 1;
}

/* May exceed the bits of the type's infinity. */
static uint64_t nearest_narrow(const wk_number *number, int exponent_bits, int fraction_bits)
{
    uint64_t wide = nearest_double(number);
    int biased = (int)(wide >> FRACTION_BITS) - BIAS + (1 << (exponent_bits - 1)) - 1;
    int dropped = FRACTION_BITS - fraction_bits;
    if (biased < 1) {
        dropped += 1 - biased;
        biased = 1;
    }
    if (dropped > FRACTION_BITS + 1)
        return 0;
    uint64_t significand = (wide & (HIDDEN_BIT - 1)) | HIDDEN_BIT;
    uint64_t half = UINT64_C(1) << (dropped - 1);
    uint64_t rest = significand & (2 * half - 1);
    uint64_t below = ((uint64_t)(biased - 1) << fraction_bits) + (significand >> dropped);
    return below + (rest == half ? tie_rounds_up(number, wide, below & 1) : rest > half);
}

STEP bool convert(const wk_number *number, int exponent_bits, int fraction_bits, uint64_t *out)
{
    uint64_t sign = (uint64_t)number->negative << (exponent_bits + fraction_bits);
    uint64_t infinite = ((UINT64_C(1) << exponent_bits) - 1) << fraction_bits;
    if (number->kind >= WK_NUMBER_INFINITY) {
        uint64_t quiet_bit = (uint64_t)(number->kind == WK_NUMBER_NAN) << (fraction_bits - 1);
        *out = sign | infinite | quiet_bit;
        return true;
    }
    uint64_t size;
    if (fraction_bits == FRACTION_BITS)
        size = nearest_double(number);
    else if (!round_narrow_quickly(number, exponent_bits, fraction_bits, &size))
        size = nearest_narrow(number, exponent_bits, fraction_bits);
    *out = sign | size;
    return size < infinite;
}

bool wk_number_to_fp64(const wk_number *number, uint64_t *out)
{
    return convert(number, 11, FRACTION_BITS, out);
}

bool wk_number_to_fp16(const wk_number *number, uint16_t *out)
{
    uint64_t bits;
    bool fits = convert(number, 5, 10, &bits);
    *out = (uint16_t)bits;
    return fits;
}

bool wk_number_to_bf16(const wk_number *number, uint16_t *out)
{
    uint64_t bits;
    bool fits = convert(number, 8, 7, &bits);
    *out = (uint16_t)bits;
    return fits;
}

STEP bool scan(const char *at, const char *end, wk_number *out)
{
    return wk_number_scan_integer(at, end, out) || scan_rest(end, out);
}

const char *wk_number_read_fp64(const char *at, const char *end, uint64_t *out)
{
    wk_number number;
    bool fits = scan(at, end, &number) && convert(&number, 11, FRACTION_BITS, out);
    return fits ? at + number.text.len : NULL;
}

const char *wk_number_read_fp32(const char *at, const char *end, uint32_t *out)
{
    wk_number number;
    uint64_t bits;
    if (!scan(at, end, &number) || !convert(&number, 8, 23, &bits))
        return NULL;
    *out = (uint32_t)bits;
    return at + number.text.len;
}
