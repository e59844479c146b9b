/* number_lanes_avx2.h: the steps of number_lanes.h, which alone includes this, for x86-64. */
#pragma once

WK_LANES_STEP __m256i wk_lanes_load_halves(const char *low, const char *high)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)low)),
                                   _mm_loadu_si128((const void *)high), 1);
}

WK_LANES_STEP wk_lane_pairs wk_lanes_gather(const char *const *from, ptrdiff_t offset)
{
    __m256i even = wk_lanes_load_halves(from[0] + offset, from[2] + offset);
    __m256i odd = wk_lanes_load_halves(from[1] + offset, from[3] + offset);
    return (wk_lane_pairs){(wk_lanes)_mm256_unpacklo_epi64(even, odd),
                           (wk_lanes)_mm256_unpackhi_epi64(even, odd)};
}

WK_LANES_STEP void wk_lanes_scatter(char *out, size_t stride, wk_lane_pairs pairs)
{
    __m256i even = _mm256_unpacklo_epi64((__m256i)pairs.first, (__m256i)pairs.second);
    __m256i odd = _mm256_unpackhi_epi64((__m256i)pairs.first, (__m256i)pairs.second);
    _mm_storeu_si128((void *)out, _mm256_castsi256_si128(even));
    _mm_storeu_si128((void *)(out + stride), _mm256_castsi256_si128(odd));
    _mm_storeu_si128((void *)(out + 2 * stride), _mm256_extracti128_si256(even, 1));
    _mm_storeu_si128((void *)(out + 3 * stride), _mm256_extracti128_si256(odd, 1));
}

WK_LANES_STEP wk_lanes wk_lanes_load32(const void *from)
{
    return (wk_lanes)_mm256_cvtepi32_epi64(_mm_loadu_si128(from));
}

WK_LANES_STEP void wk_lanes_store32(void *out, wk_lanes lanes)
{
    __m128 low = _mm256_castps256_ps128((__m256)lanes);
    __m128 high = _mm256_extractf128_ps((__m256)lanes, 1);
    _mm_storeu_si128(out, (__m128i)_mm_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0)));
}

WK_LANES_STEP wk_lanes wk_lanes_shift_up(wk_lanes lanes, wk_lanes bits)
{
    return (wk_lanes)_mm256_sllv_epi64((__m256i)lanes, (__m256i)bits);
}

WK_LANES_STEP wk_lanes wk_lanes_shift_down(wk_lanes lanes, wk_lanes bits)
{
    return (wk_lanes)_mm256_srlv_epi64((__m256i)lanes, (__m256i)bits);
}

WK_LANES_STEP wk_lanes wk_lanes_multiply(wk_lanes a, wk_lanes b)
{
    return (wk_lanes)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

WK_LANES_STEP wk_lanes_u16 wk_lanes_multiply_high(wk_lanes_u16 a, uint16_t b)
{
    return (wk_lanes_u16)_mm256_mulhi_epu16((__m256i)a, _mm256_set1_epi16((short)b));
}

WK_LANES_STEP wk_lanes wk_lanes_join_fours(wk_lanes digits)
{
    __m256i pairs = _mm256_maddubs_epi16((__m256i)digits, _mm256_set1_epi16(10 | 1 << 8));
    return (wk_lanes)_mm256_madd_epi16(pairs, _mm256_set1_epi32(100 | 1 << 16));
}

WK_LANES_STEP wk_lanes wk_lanes_sum_bytes(wk_lanes lanes)
{
    return (wk_lanes)_mm256_sad_epu8((__m256i)lanes, _mm256_setzero_si256());
}

WK_LANES_STEP unsigned wk_lanes_nonzero(wk_lanes lanes)
{
    return (unsigned)_mm256_movemask_pd((__m256d)wk_lanes_are(lanes, 0)) ^ 0xfU;
}

WK_LANES_STEP uint64_t wk_lanes_find(const char *text, char c)
{
    wk_lanes low = wk_lanes_bytes_are(wk_lanes_load(text), (uint8_t)c);
    wk_lanes high = wk_lanes_bytes_are(wk_lanes_load(text + 32), (uint8_t)c);
    return (uint32_t)_mm256_movemask_epi8((__m256i)low) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8((__m256i)high) << 32;
}

WK_LANES_STEP size_t wk_lowest_bit(uint64_t bits)
{
    return _tzcnt_u64(bits);
}
