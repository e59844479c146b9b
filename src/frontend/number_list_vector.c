/* number_list_vector.c: the vector version of number_list.h. The lanes work out the digits of a
 * batch of numbers, and a second loop strings them together.
 *
 * A float is written as the double that equals it. With only 24 bits of significand, one short
 * product scales it so that the reals which round to that double span less than 1. If they hold an
 * integer, that is the shortest text; otherwise one more digit is rounded from the fraction. The
 * product falls short by less than 2^-40, which misleads for no float: the slow tests try all. */
#include "frontend/number_lanes.h"
#include "frontend/number_list.h"
#include "frontend/powers.h"

#if WK_LANES

#define BATCH 32
#define ONE (UINT64_C(1) << 60)       /* of a fraction */
#define SHORTFALL (UINT64_C(1) << 20) /* 2^-40 */
#define EACH_BYTE UINT64_C(0x0101010101010101)

/* ---- Digits ---- */

/* As wk_spread_digits. */
WK_LANES_STEP wk_lanes spread(wk_lanes value)
{
    wk_lanes high = wk_lanes_multiply(value, wk_lanes_of(109951163)) >> 40;
    wk_lanes_u16 fours =
        (wk_lanes_u16)(high | (value - wk_lanes_multiply(high, wk_lanes_of(10000))) << 32);
    wk_lanes_u16 hundreds = wk_lanes_multiply_high(fours, 5243) >> 3;
    wk_lanes_u16 pairs = hundreds | (wk_lanes_u16)((wk_lanes)(fours - hundreds * 100) << 16);
    wk_lanes_u16 tens = wk_lanes_multiply_high(pairs, 6554);
    return (wk_lanes)((pairs << 8) - tens * (10 * 256 - 1));
}

/* How many of the eight digits are left without the zeros at their end. */
WK_LANES_STEP wk_lanes count_significant(wk_lanes digits)
{
    digits |= digits >> 8;
    digits |= digits >> 16;
    digits |= digits >> 32;
    return wk_lanes_sum_bytes(~wk_lanes_bytes_are(digits, 0) & EACH_BYTE);
}

WK_LANES_STEP wk_lanes at_least_one(wk_lanes value)
{
    return ((value - 1) & wk_lanes_above(value, wk_lanes_of(0))) + 1;
}

/* ---- Integers of up to seven digits ---- */

WK_LANES_STEP wk_lanes load_integers(wk_type type, const void *data, uint64_t index)
{
    if (type == WK_TYPE_INT32)
        return wk_lanes_load32((const int32_t *)data + index);
    return wk_lanes_load((const int64_t *)data + index);
}

WK_LANES_STEP char *put_integers(char *out, wk_type type, const void *data, uint64_t count)
{
    size_t size = type == WK_TYPE_INT32 ? sizeof(int32_t) : sizeof(int64_t);
    for (uint64_t i = 0; i < count; i += WK_LANES) {
        wk_lanes value = load_integers(type, data, i);
        wk_lanes negative = wk_lanes_above(wk_lanes_of(0), value);
        wk_lanes magnitude = (value ^ negative) - negative;
        if (wk_lanes_nonzero(magnitude >> 23)) { /* 2^23 has seven digits */
            out = wk_put_list_portable(out, type, (const char *)data + i * size, WK_LANES);
            continue;
        }
        wk_lanes digits = spread(magnitude);
        wk_lanes zeros = wk_lanes_bytes_are(digits, 0) & UINT64_MAX >> 8;
        wk_lanes skipped = wk_lanes_sum_bytes(zeros & ~(zeros + 1) & EACH_BYTE) + negative;
        /* The last leading zero becomes the minus. */
        wk_lanes text =
            wk_lanes_shift_down(digits | WK_ASCII_ZEROS, skipped << 3) - (negative & ('0' - '-'));
        uint64_t texts[WK_LANES];
        uint64_t lengths[WK_LANES];
        wk_lanes_store(texts, text);
        wk_lanes_store(lengths, 9 - skipped);
#pragma GCC unroll 4
        for (size_t lane = 0; lane < WK_LANES; lane++) {
            memcpy(out, &texts[lane], sizeof texts[lane]);
            out += lengths[lane];
            out[-1] = ',';
        }
    }
    return out;
}

/* ---- Floats ---- */

/* What the second loop needs of one float. */
typedef struct {
    char zeros[8];
    char digits[24]; /* 17, and zeros */
    uint8_t negative;
    uint8_t whole;  /* characters before the point */
    uint8_t length; /* without the sign, with the comma */
    uint8_t count;  /* of significant digits */
    int8_t point;
    uint8_t has_exponent; /* or a whole part of more than 16 digits */
    uint8_t is_odd;       /* then nothing else here holds */
    char unused[25];
} float_text;

/* The size is 0.DDDDDDDDDDDDDDDDL * 10^point, and only zero starts with a zero. */
typedef struct {
    wk_lanes digits;
    wk_lanes last;
    wk_lanes point;
    wk_lanes odd;
} decimals;

WK_LANES_STEP decimals shortest(const float *values, wk_lanes bits)
{
    const char *scales[WK_LANES];
#pragma GCC unroll 4
    for (size_t i = 0; i < WK_LANES; i++) {
        uint32_t word;
        memcpy(&word, values + i, sizeof word);
        scales[i] = (const char *)&wk_float_scales[word >> 23 & 0xff];
    }
    wk_lane_pairs scale = wk_lanes_gather(scales, 0);
    wk_lanes significand = (bits & 0x7fffff) | 0x800000;
    wk_lanes low = wk_lanes_multiply(significand, scale.second);
    wk_lanes middle = wk_lanes_multiply(significand, scale.first) + (low >> 32);
    wk_lanes digits = wk_lanes_multiply(significand, scale.first >> 32) + (middle >> 32);
    wk_lanes fraction = (middle << 32 | (low & UINT32_MAX)) >> 4;

    /* Half the gap to the next double. The ends count, since this one's significand is even. */
    wk_lanes reach = (scale.first >> 2) + SHORTFALL;
    wk_lanes up = wk_lanes_above(fraction + reach, wk_lanes_of(ONE));
    wk_lanes needs_more = wk_lanes_above(fraction, reach) & ~up;
    wk_lanes tenths = (fraction << 3) + (fraction << 1);
    wk_lanes last = ((tenths + (ONE / 2 - 1) + (tenths >> 60 & 1)) >> 60) & needs_more;
    digits -= up;

    /* Odd are subnormals, infinities and NaN, which have no scale, and inexact powers of two, whose
     * gap below is narrower. */
    wk_lanes odd = (wk_lanes_are(scale.first, 0) & bits << 33) |
                   (wk_lanes_are(significand, 0x800000) & fraction);
    wk_lanes is_short = wk_lanes_above(wk_lanes_of(1000000000000000), digits);
    return (decimals){.digits = digits + (((digits << 3) + digits + last) & is_short),
                      .last = last & ~is_short,
                      .point = (wk_lanes)((wk_lanes_i64)scale.second >> 32) + is_short,
                      .odd = odd};
}

WK_LANES_STEP void describe(const float *values, float_text *out)
{
    wk_lanes bits = wk_lanes_load32(values);
    decimals in = shortest(values, bits);

    /* The product divides by 10^8, and may be one too small. */
    wk_lanes unit = wk_lanes_of(WK_EIGHT_DIGITS);
    wk_lanes high = wk_lanes_multiply(in.digits >> 22, wk_lanes_of(2882303761)) >> 36;
    wk_lanes low = in.digits - wk_lanes_multiply(high, unit);
    wk_lanes carry = wk_lanes_above(low, unit - 1);
    high = spread(high - carry);
    low = spread(low - (unit & carry));

    wk_lanes no_low = wk_lanes_are(low, 0);
    wk_lanes count = count_significant(low | (high & no_low)) + (~no_low & 8);
    count = wk_lanes_choose(wk_lanes_are(in.last, 0), count, wk_lanes_of(17));
    wk_lanes whole = at_least_one(in.point);
    wk_lanes length = whole + at_least_one(count - in.point) + 2;
    wk_lanes has_exponent = wk_lanes_above(wk_lanes_of((uint64_t)WK_LEAST_POINT), in.point) |
                            wk_lanes_above(in.point, wk_lanes_of(16));
    wk_lanes facts = bits >> 63 | whole << 8 | length << 16 | count << 24 |
                     (in.point & 0xff) << 32 | (has_exponent & UINT64_C(1) << 40) |
                     (~wk_lanes_are(in.odd, 0) & UINT64_C(0x101) << 40);

    wk_lanes zeros = wk_lanes_of(WK_ASCII_ZEROS);
    char *base = (char *)out;
    wk_lanes_scatter(base, sizeof *out, (wk_lane_pairs){zeros, high | zeros});
    wk_lanes_scatter(base + 16, sizeof *out, (wk_lane_pairs){low | zeros, in.last | zeros});
    wk_lanes_scatter(base + offsetof(float_text, negative), sizeof *out,
                     (wk_lane_pairs){facts, facts});
}

/* Copies have fixed sizes, which cost less than exact ones. */
WK_LANES_STEP char *put_float(char *out, const float_text *text, const float *value)
{
    const char *digits = (const char *)text + offsetof(float_text, digits);
    *out = '-';
    if (__builtin_expect(text->has_exponent, false)) {
        wk_digits parts = {.last = digits[16], .count = text->count, .point = text->point};
        memcpy(&parts.first_eight, digits, 8);
        memcpy(&parts.next_eight, digits + 8, 8);
        bool is_long_whole = parts.point > 0 && parts.point <= WK_GREATEST_POINT;
        out = text->is_odd || is_long_whole ? wk_put_real(out, *value)
                                            : wk_put_scientific(out + text->negative, parts);
        *out = ',';
        return out + 1;
    }
    size_t whole = text->whole;
    size_t length = text->length;
    const char *fraction = digits + text->point;
    out += text->negative;
    memcpy(out, fraction - whole, 16);
    out[whole] = '.';
    wk_lanes_store(out + whole + 1, wk_lanes_load(fraction));
    if (sizeof(wk_lanes) < 24)
        memcpy(out + whole + 17, fraction + 16, 8);
    out[length - 1] = ',';
    return out + length;
}

WK_LANES_TARGET static char *put_floats(char *out, const float *values, uint64_t count)
{
    _Alignas(64) float_text texts[BATCH];
    wk_powers_prepare();
    for (uint64_t done = 0; done < count; done += BATCH) {
        size_t size = WK_MIN(count - done, BATCH);
        for (size_t i = 0; i < size; i += WK_LANES)
            describe(values + done + i, texts + i);
        for (size_t i = 0; i < size; i++)
            out = put_float(out, texts + i, values + done + i);
    }
    return out;
}

/* ---- Tensors. Counts are multiples of WK_LANES. ---- */

WK_LANES_TARGET static char *put_int32(char *out, const void *data, uint64_t count)
{
    return put_integers(out, WK_TYPE_INT32, data, count);
}

WK_LANES_TARGET static char *put_int64(char *out, const void *data, uint64_t count)
{
    return put_integers(out, WK_TYPE_INT64, data, count);
}

/* For the types of one or two bytes, all of whose values a float or an INT32 holds. */
static char *put_widened(char *out, wk_type type, const void *data, uint64_t count)
{
    for (uint64_t done = 0; done < count; done += BATCH) {
        size_t size = WK_MIN(count - done, BATCH);
        if (type == WK_TYPE_FP16 || type == WK_TYPE_BF16) {
            float reals[BATCH];
            for (size_t i = 0; i < size; i++)
                reals[i] = (float)wk_element_real(type, data, done + i);
            out = put_floats(out, reals, size);
        } else {
            int32_t integers[BATCH];
            for (size_t i = 0; i < size; i++)
                integers[i] = wk_type_is_signed(type)
                                  ? (int32_t)wk_element_signed(type, data, done + i)
                                  : (int32_t)wk_element_unsigned(type, data, done + i);
            out = put_int32(out, integers, size);
        }
    }
    return out;
}

char *wk_put_list_vector(char *out, wk_type type, const void *data, uint64_t count)
{
    uint64_t done = count - count % WK_LANES;
    if (type == WK_TYPE_FP32)
        out = put_floats(out, data, done);
    else if (type == WK_TYPE_INT32)
        out = put_int32(out, data, done);
    else if (type == WK_TYPE_INT64)
        out = put_int64(out, data, done);
    else if (wk_type_size(type) <= 2)
        out = put_widened(out, type, data, done);
    else
        done = 0;
    if (done == count)
        return out;
    return wk_put_list_portable(out, type, (const char *)data + done * wk_type_size(type),
                                count - done);
}

#endif
