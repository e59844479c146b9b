/* number_lanes_neon.h: the steps of number_lanes.h, which alone includes this, for arm64. */
#pragma once

WK_LANES_STEP wk_lane_pairs wk_lanes_gather(const char *const *from, ptrdiff_t offset)
{
    uint64x2_t even = (uint64x2_t)wk_lanes_load(from[0] + offset);
    uint64x2_t odd = (uint64x2_t)wk_lanes_load(from[1] + offset);
    return (wk_lane_pairs){(wk_lanes)vzip1q_u64(even, odd), (wk_lanes)vzip2q_u64(even, odd)};
}

WK_LANES_STEP void wk_lanes_scatter(char *out, size_t stride, wk_lane_pairs pairs)
{
    uint64x2_t first = (uint64x2_t)pairs.first;
    uint64x2_t second = (uint64x2_t)pairs.second;
    wk_lanes_store(out, (wk_lanes)vzip1q_u64(first, second));
    wk_lanes_store(out + stride, (wk_lanes)vzip2q_u64(first, second));
}

WK_LANES_STEP wk_lanes wk_lanes_load32(const void *from)
{
    return (wk_lanes)vmovl_s32((int32x2_t)vld1_u8(from));
}

WK_LANES_STEP void wk_lanes_store32(void *out, wk_lanes lanes)
{
    vst1_u8(out, (uint8x8_t)vmovn_u64((uint64x2_t)lanes));
}

/* The instruction reads only the count's low byte, and that as signed. */
WK_LANES_STEP wk_lanes wk_lanes_shift_up(wk_lanes lanes, wk_lanes bits)
{
    return (wk_lanes)vshlq_u64((uint64x2_t)lanes, (int64x2_t)bits) & (wk_lanes)(bits < 64);
}

WK_LANES_STEP wk_lanes wk_lanes_shift_down(wk_lanes lanes, wk_lanes bits)
{
    return (wk_lanes)vshlq_u64((uint64x2_t)lanes, (int64x2_t)-bits) & (wk_lanes)(bits < 64);
}

WK_LANES_STEP wk_lanes wk_lanes_multiply(wk_lanes a, wk_lanes b)
{
    return (wk_lanes)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}

WK_LANES_STEP wk_lanes_u16 wk_lanes_multiply_high(wk_lanes_u16 a, uint16_t b)
{
    uint32x4_t low = vmull_n_u16(vget_low_u16((uint16x8_t)a), b);
    uint32x4_t high = vmull_high_n_u16((uint16x8_t)a, b);
    return (wk_lanes_u16)vuzp2q_u16((uint16x8_t)low, (uint16x8_t)high);
}

WK_LANES_STEP wk_lanes wk_lanes_join_fours(wk_lanes digits)
{
    wk_lanes_u16 pairs = (wk_lanes_u16)digits * (10 << 8 | 1) >> 8;
    return (wk_lanes)((wk_lanes_u32)pairs * (100 << 16 | 1) >> 16);
}

WK_LANES_STEP wk_lanes wk_lanes_sum_bytes(wk_lanes lanes)
{
    return (wk_lanes)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)lanes)));
}

WK_LANES_STEP unsigned wk_lanes_nonzero(wk_lanes lanes)
{
    return (unsigned)vaddvq_u64((uint64x2_t)(~wk_lanes_are(lanes, 0) & (wk_lanes){1, 2}));
}

/* Each match has the weight of its place among eight bytes, and sums of pairs merge the eight. */
WK_LANES_STEP uint64_t wk_lanes_find(const char *text, char c)
{
    uint8x16_t parts[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        parts[i] = (uint8x16_t)(wk_lanes_bytes_are(wk_lanes_load(text + 16 * i), (uint8_t)c) &
                                UINT64_C(0x8040201008040201));
    uint8x16_t fours = vpaddq_u8(vpaddq_u8(parts[0], parts[1]), vpaddq_u8(parts[2], parts[3]));
    return ((wk_lanes)vpaddq_u8(fours, fours))[0];
}

WK_LANES_STEP size_t wk_lowest_bit(uint64_t bits)
{
    return (size_t)__builtin_ctzll(bits | UINT64_C(1) << 63);
}
