/* json_numbers_vector.c: the vector version of json_numbers.h.
 *
 * First the commas of a stretch of text are found, so that no item waits for the one before it.
 * Then each lane checks and converts one item of the plain form: perhaps a space, perhaps a minus,
 * and digits with perhaps a point. A lane that holds anything else, or cannot be sure of its
 * rounding, is marked as odd, and the portable version takes that item.
 *
 * A mask here has 0xff in each byte that it means, and the first character is the lowest byte. */
#include "frontend/json_numbers.h"
#include "frontend/number_lanes.h"

#if WK_LANES

#define BLOCK 64     /* bytes that are searched for commas at once */
#define BATCH 256    /* items whose commas are found before any is converted */
#define MARGIN 16    /* a lane reads this much from its item's start, and before its end */
#define RESPITE 4096 /* items that go to the portable version after a batch of mostly odd ones */

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))
#define ALL wk_lanes_of(UINT64_MAX)

typedef struct {
    wk_lanes bits;
    wk_lanes odd; /* not zero where the bits cannot be used */
} values;

/* ---- The parts of an item ---- */

WK_LANES_STEP wk_lanes digit_mask(wk_lanes text)
{
    return (wk_lanes)((wk_lanes_u8)(text ^ EACH_BYTE('0')) <= 9);
}

/* The value of the eight characters, with those outside the mask as zeros. */
WK_LANES_STEP wk_lanes join(wk_lanes text, wk_lanes mask)
{
    wk_lanes fours = wk_lanes_join_fours(text & mask & EACH_BYTE(0x0f));
    return wk_lanes_multiply(fours, wk_lanes_of(10000)) + (fours >> 32);
}

/* For a mask of the first bytes: the byte after them. */
WK_LANES_STEP wk_lanes byte_after(wk_lanes mask)
{
    return (mask << 8 | 0xff) ^ mask;
}

typedef struct {
    wk_lanes prefix; /* the space and the minus */
    wk_lanes positive;
    wk_lanes odd; /* no digit follows the prefix, or a zero and then another digit */
} opening;

/* `digits` marks the digits that belong to the item. */
WK_LANES_STEP opening read_opening(wk_lanes text, wk_lanes digits)
{
    wk_lanes space = wk_lanes_bytes_are(text, ' ') & 0xff;
    wk_lanes minus = wk_lanes_bytes_are(text, '-') & (space << 8 | 0xff);
    wk_lanes first = byte_after(space | minus);
    wk_lanes after_zero = (first & wk_lanes_bytes_are(text, '0')) << 8;
    return (opening){space | minus, wk_lanes_are(minus, 0),
                     (first & ~digits) | (after_zero & digits)};
}

/* ---- Integers of up to 16 characters ---- */

/* Most are short, and then the last eight characters are all there is to read. */
WK_LANES_STEP values read_integers(const char *const *starts, wk_lanes width, int64_t least,
                                   int64_t most)
{
    wk_lane_pairs text = wk_lanes_gather(starts + 1, -1 - MARGIN);
    bool any_long = wk_lanes_nonzero(wk_lanes_above(width, wk_lanes_of(64)));
    /* The first eight characters; none, which is odd, if the item is too long. */
    wk_lanes head = wk_lanes_shift_down(text.second, 64 - width);
    if (any_long)
        head |= wk_lanes_shift_down(text.first, 128 - width) |
                wk_lanes_shift_up(text.second, width - 64);
    opening open = read_opening(head, digit_mask(head));

    width -= wk_lanes_sum_bytes(open.prefix & EACH_BYTE(8));
    wk_lanes low = ~wk_lanes_shift_down(ALL, width);
    wk_lanes size = join(text.second, low);
    wk_lanes odd = open.odd | (low & ~digit_mask(text.second));
    if (any_long) {
        wk_lanes high = wk_lanes_shift_up(ALL, 128 - width);
        size += wk_lanes_multiply(join(text.first, high), wk_lanes_of(100000000));
        odd |= high & ~digit_mask(text.first);
    }
    wk_lanes value = open.positive - (size ^ open.positive);
    if (least > INT64_MIN)
        odd |= wk_lanes_above(wk_lanes_of((uint64_t)least), value);
    if (most < INT64_MAX)
        odd |= wk_lanes_above(value, wk_lanes_of((uint64_t)most));
    return (values){value, odd};
}

/* ---- Reals of up to 24 characters, whose whole part ends within the first eight ---- */

/* The size is digits / divisor; if `cut` is set, anything less than one more. Both are exact. */
typedef struct {
    wk_lanes_f64 digits;
    wk_lanes_f64 divisor;
    wk_lanes cut;
    wk_lanes positive;
    wk_lanes odd;
} decimals;

/* For integers below 2^52. */
WK_LANES_STEP wk_lanes_f64 to_double(wk_lanes integers)
{
    return (wk_lanes_f64)(integers | UINT64_C(0x433) << 52) - 0x1p52;
}

WK_LANES_STEP decimals read_decimals(const char *const *starts, wk_lanes width)
{
    wk_lane_pairs text = wk_lanes_gather(starts, 0);
    wk_lanes tail = wk_lanes_gather(starts + 1, -1 - MARGIN).second;
    wk_lanes cut = wk_lanes_above(width, wk_lanes_of(128));
    wk_lanes in_first = ~wk_lanes_shift_up(ALL, width);
    wk_lanes in_second = wk_lanes_shift_down(ALL, 128 - width) | cut;

    wk_lanes digits = digit_mask(text.first) & in_first;
    opening open = read_opening(text.first, digits);
    wk_lanes known = open.prefix | digits;
    wk_lanes whole = known & ~(known + 1);
    wk_lanes stop = byte_after(whole);
    known |= stop & wk_lanes_bytes_are(text.first, '.');
    wk_lanes odd = open.odd | (in_first & ~known) | whole >> 56 |
                   (in_second & ~digit_mask(text.second)) |
                   ((cut | UINT64_C(0xff) << 56) & ~digit_mask(tail)) |
                   wk_lanes_above(width, wk_lanes_of(192));

    /* The whole part moves up onto the point. A lone 1 in that place is then the divisor. */
    wk_lanes kept = text.first & digits;
    wk_lanes high = join((kept & whole) << 8 | (kept & ~whole), ALL);
    wk_lanes low = join(text.second, in_second);
    wk_lanes unit = join(stop & EACH_BYTE(1), ALL) | whole >> 63;
    return (decimals){.digits = to_double(wk_lanes_multiply(high, wk_lanes_of(100000000)) + low),
                      .divisor = to_double(wk_lanes_multiply(unit, wk_lanes_of(100000000))),
                      .cut = cut,
                      .positive = open.positive,
                      .odd = odd};
}

/* One division of exact doubles is correctly rounded. */
WK_LANES_STEP values to_fp64(decimals in)
{
    wk_lanes sign = ~in.positive << 63;
    return (values){(wk_lanes)(in.digits / in.divisor) | sign, in.odd | in.cut};
}

/* The size lies strictly between two doubles. Where both round alike, no tie lies between them. */
WK_LANES_STEP values to_narrow(decimals in, int exponent_bits, int fraction_bits)
{
    int dropped = 52 - fraction_bits;
    uint64_t half = UINT64_C(1) << (dropped - 1);
    uint64_t rebias = (uint64_t)(1024 - (1 << (exponent_bits - 1))) << fraction_bits;
    wk_lanes_f64 more = in.digits + (wk_lanes_f64)(in.cut & UINT64_C(0x3ff) << 52);
    wk_lanes below = ((wk_lanes)(in.digits / in.divisor) + (half - 1)) >> dropped;
    wk_lanes above = ((wk_lanes)(more / in.divisor) + (half + 1)) >> dropped;
    wk_lanes nonzero = ~wk_lanes_are(above, 0);
    wk_lanes size = (above - rebias) & nonzero;
    wk_lanes odd = in.odd | (below ^ above);
    if (exponent_bits < 8) { /* else all that a lane can hold is in the normal range */
        uint64_t least = UINT64_C(1) << fraction_bits;
        uint64_t infinite = (least << exponent_bits) - least;
        odd |= (wk_lanes_above(wk_lanes_of(least + 1), size) & nonzero) |
               wk_lanes_above(size, wk_lanes_of(infinite - 1));
    }
    return (values){size | (~in.positive & UINT64_C(1) << (exponent_bits + fraction_bits)), odd};
}

/* ---- Batches ---- */

/* What a loop is compiled for. */
typedef struct {
    wk_type real; /* WK_TYPE_INVALID for integers */
    size_t size;
    int64_t least;
    int64_t most;
} format;

/* Item i lies from starts[i] to its comma, which is just before starts[i + 1]. */
WK_LANES_STEP values read_items(const char *const *starts, format as)
{
    wk_lanes width = (wk_lanes_load(starts + 1) + ~wk_lanes_load(starts)) << 3; /* in bits */
    switch (as.real) {
    case WK_TYPE_FP16:
        return to_narrow(read_decimals(starts, width), 5, 10);
    case WK_TYPE_BF16:
        return to_narrow(read_decimals(starts, width), 8, 7);
    case WK_TYPE_FP32:
        return to_narrow(read_decimals(starts, width), 8, 23);
    case WK_TYPE_FP64:
        return to_fp64(read_decimals(starts, width));
    default:
        return read_integers(starts, width, as.least, as.most);
    }
}

WK_LANES_STEP void store(char *out, wk_lanes bits, size_t size)
{
    if (size == sizeof(uint64_t)) {
        wk_lanes_store(out, bits);
    } else if (size == sizeof(uint32_t)) {
        wk_lanes_store32(out, bits);
    } else {
#pragma GCC unroll 4
        for (size_t i = 0; i < WK_LANES; i++) {
            uint64_t lane = bits[i];
            memcpy(out + i * size, &lane, size);
        }
    }
}

/* Adds the position after each comma from `at` on, until there are `wanted` or the text ends, and
 * returns how many. It may write BLOCK entries more. The whole text has at least BLOCK bytes. */
WK_LANES_STEP size_t find_commas(const char *at, const char *end, size_t wanted, const char **out)
{
    /* A spare entry may point past the text. A fortified memcpy would be a call for each. */
    typedef uintptr_t __attribute__((may_alias)) address;
    size_t found = 0;
    for (size_t left = (size_t)(end - at); left && found < wanted;) {
        size_t size = BLOCK;
        uint64_t commas;
        if (__builtin_expect(left >= BLOCK, true)) {
            commas = wk_lanes_find(at, ',');
        } else {
            size = left;
            commas = wk_lanes_find(end - BLOCK, ',') >> (BLOCK - left);
        }
        /* Spare entries cost less than a branch that is often mispredicted. */
        address *next = (address *)out + found;
        found += (size_t)__builtin_popcountll(commas);
        do {
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++, commas &= commas - 1)
                *next++ = (uintptr_t)at + 1 + wk_lowest_bit(commas);
        } while (commas);
        at += size;
        left -= size;
    }
    return WK_MIN(found, wanted);
}

/* Converts `count` items, and perhaps a few more to fill the lanes. Lists the odd ones. */
WK_LANES_STEP size_t convert(const char *const *starts, size_t count, format as, char *out,
                             uint16_t *odd)
{
    size_t odd_count = 0;
    for (size_t i = 0; i < count; i += WK_LANES) {
        values items = read_items(starts + i, as);
        store(out + i * as.size, items.bits, as.size);
        for (unsigned lanes = wk_lanes_nonzero(items.odd); __builtin_expect(lanes, 0);
             lanes &= lanes - 1)
            odd[odd_count++] = (uint16_t)(i + wk_lowest_bit(lanes));
    }
    return odd_count;
}

WK_LANES_STEP size_t convert_as(wk_type type, const char *const *starts, size_t count, char *data,
                                uint64_t first, uint16_t *odd)
{
#define CONVERT(real, size, least, most)                                                           \
    convert(starts, count, (format){real, size, least, most}, data + first * (size), odd)
    bool is_signed = wk_type_is_signed(type);
    switch (type) {
    case WK_TYPE_FP16:
        return CONVERT(WK_TYPE_FP16, 2, 0, 0);
    case WK_TYPE_BF16:
        return CONVERT(WK_TYPE_BF16, 2, 0, 0);
    case WK_TYPE_FP32:
        return CONVERT(WK_TYPE_FP32, 4, 0, 0);
    case WK_TYPE_FP64:
        return CONVERT(WK_TYPE_FP64, 8, 0, 0);
    case WK_TYPE_INT8:
    case WK_TYPE_UINT8:
        return CONVERT(0, 1, is_signed ? INT8_MIN : 0, is_signed ? INT8_MAX : UINT8_MAX);
    case WK_TYPE_INT16:
    case WK_TYPE_UINT16:
        return CONVERT(0, 2, is_signed ? INT16_MIN : 0, is_signed ? INT16_MAX : UINT16_MAX);
    case WK_TYPE_INT32:
        return CONVERT(0, 4, INT32_MIN, INT32_MAX);
    case WK_TYPE_UINT32:
        return CONVERT(0, 4, 0, UINT32_MAX);
    case WK_TYPE_INT64:
        return CONVERT(0, 8, INT64_MIN, INT64_MAX);
    default:
        return CONVERT(0, 8, 0, INT64_MAX);
    }
#undef CONVERT
}

/* Fills starts, and returns how many items the lanes can take without reading beyond the text or
 * writing beyond the tensor. */
WK_LANES_STEP size_t find_batch(const wk_json_run *run, uint64_t limit, const char **starts)
{
    uint64_t room = (run->capacity - run->count) / WK_LANES * WK_LANES;
    size_t wanted = WK_MIN(WK_MIN(limit - run->count, room), BATCH);
    starts[0] = run->at;
    size_t count = find_commas(run->at, run->end, wanted, starts + 1);
    if (!wk_type_is_signed(run->type) && !wk_type_is_unsigned(run->type))
        while (count && run->end - starts[count] < MARGIN)
            count--;
    for (size_t i = 1; i < WK_LANES; i++)
        starts[count + i] = starts[count];
    return count;
}

/* Takes the one opening bracket of a flat array, which would make the first item odd. */
static void open_flat_array(wk_json_run *run)
{
    if (run->depth == 0 && run->max_depth > 0 && run->end - run->at > 1 && run->at[0] == '[') {
        run->at++;
        run->depth++;
    }
}

WK_LANES_TARGET static bool take_batches(wk_json_run *run, uint64_t limit)
{
    const char *starts[1 + BATCH + BLOCK];
    uint16_t odd[BATCH];
    while (run->count < limit && run->at - run->start < MARGIN)
        if (!wk_json_run_portable(run, run->count + 1))
            return false;
    while (run->count < limit && run->depth > 0) {
        uint64_t first = run->count;
        size_t count = find_batch(run, limit, starts);
        if (count == 0)
            break;
        size_t odd_count = convert_as(run->type, starts, count, run->data, first, odd);
        for (size_t i = 0; i < odd_count && odd[i] < count; i++) {
            run->at = starts[odd[i]];
            run->count = first + odd[i];
            if (!wk_json_run_portable(run, run->count + 1))
                return false;
        }
        run->at = starts[count];
        run->count = first + count;
        if (odd_count > BATCH / 2 &&
            !wk_json_run_portable(run, WK_MIN(run->count + RESPITE, limit)))
            return false;
    }
    return run->count == limit || wk_json_run_portable(run, limit);
}

bool wk_json_run_vector(wk_json_run *run, uint64_t limit)
{
    if (run->end - run->start < BLOCK)
        return wk_json_run_portable(run, limit);
    const char *at = run->at;
    size_t depth = run->depth;
    uint64_t count = run->count;
    open_flat_array(run);
    if (run->depth == 0 && count < limit && !wk_json_run_portable(run, count + 1))
        return false;
    bool reached = take_batches(run, limit);
    if (run->count == count) {
        run->at = at;
        run->depth = depth;
    }
    return reached;
}

#endif
