/* element.h: reads one element of a numeric tensor, widened without loss. The tensor is aligned for
 * its type. With a constant type each function is a single load. */
#pragma once

#include "base/tensor.h"

#include <math.h>

static inline bool wk_type_is_unsigned(wk_type type)
{
    return type >= WK_TYPE_UINT8 && type <= WK_TYPE_UINT64;
}

static inline bool wk_type_is_signed(wk_type type)
{
    return type >= WK_TYPE_INT8 && type <= WK_TYPE_INT64;
}

static inline uint64_t wk_element_unsigned(wk_type type, const void *tensor, size_t index)
{
    switch (type) {
    case WK_TYPE_UINT8:
        return ((const uint8_t *)tensor)[index];
    case WK_TYPE_UINT16:
        return ((const uint16_t *)tensor)[index];
    case WK_TYPE_UINT32:
        return ((const uint32_t *)tensor)[index];
    default:
        return ((const uint64_t *)tensor)[index];
    }
}

static inline int64_t wk_element_signed(wk_type type, const void *tensor, size_t index)
{
    switch (type) {
    case WK_TYPE_INT8:
        return ((const int8_t *)tensor)[index];
    case WK_TYPE_INT16:
        return ((const int16_t *)tensor)[index];
    case WK_TYPE_INT32:
        return ((const int32_t *)tensor)[index];
    default:
        return ((const int64_t *)tensor)[index];
    }
}

static inline double wk_fp16_value(uint16_t bits)
{
    unsigned exponent = (bits >> 10) & 0x1fU;
    unsigned fraction = bits & 0x3ffU;
    double size;
    if (exponent == 0x1f)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = fraction * 0x1p-24;
    else
        size = (double)((uint64_t)(fraction | 0x400U) << exponent) * 0x1p-25;
    return bits & 0x8000U ? -size : size;
}

static inline double wk_bf16_value(uint16_t bits)
{
    uint32_t widened = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &widened, sizeof value);
    return value;
}

static inline double wk_element_real(wk_type type, const void *tensor, size_t index)
{
    switch (type) {
    case WK_TYPE_FP16:
        return wk_fp16_value(((const uint16_t *)tensor)[index]);
    case WK_TYPE_BF16:
        return wk_bf16_value(((const uint16_t *)tensor)[index]);
    case WK_TYPE_FP32:
        return ((const float *)tensor)[index];
    default:
        return ((const double *)tensor)[index];
    }
}
