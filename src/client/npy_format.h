/* npy_format.h: what the reader and the writer of .npy files share. */
#pragma once

#include "base/tensor.h"

#define WK_NPY_MAGIC "\x93NUMPY"
#define WK_NPY_MAX_RANK 64

/* A dtype less its byte order, such as "f4". NULL for BYTES and for an invalid type. */
static inline const char *wk_npy_code(wk_type type)
{
    static const char *const codes[WK_TYPE_COUNT] = {
        [WK_TYPE_BOOL] = "b1",   [WK_TYPE_UINT8] = "u1",  [WK_TYPE_UINT16] = "u2",
        [WK_TYPE_UINT32] = "u4", [WK_TYPE_UINT64] = "u8", [WK_TYPE_INT8] = "i1",
        [WK_TYPE_INT16] = "i2",  [WK_TYPE_INT32] = "i4",  [WK_TYPE_INT64] = "i8",
        [WK_TYPE_FP16] = "f2",   [WK_TYPE_FP32] = "f4",   [WK_TYPE_FP64] = "f8",
        [WK_TYPE_BF16] = "V2",
    };
    return codes[type];
}
