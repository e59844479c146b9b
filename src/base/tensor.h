/* tensor.h: data types, shapes, and the layout of BYTES tensors. */
#pragma once

#include "base/buf.h"

/* The values are those of TRITONSERVER_DataType and of the config's DataType. */
typedef enum {
    WK_TYPE_INVALID,
    WK_TYPE_BOOL,
    WK_TYPE_UINT8,
    WK_TYPE_UINT16,
    WK_TYPE_UINT32,
    WK_TYPE_UINT64,
    WK_TYPE_INT8,
    WK_TYPE_INT16,
    WK_TYPE_INT32,
    WK_TYPE_INT64,
    WK_TYPE_FP16,
    WK_TYPE_FP32,
    WK_TYPE_FP64,
    WK_TYPE_BYTES,
    WK_TYPE_BF16,
    WK_TYPE_COUNT,
} wk_type;

/* The name on the wire, such as "FP32"; "<invalid>" for anything else. */
const char *wk_type_name(wk_type type);

/* Bytes per element; 0 for BYTES and for an invalid type. */
uint32_t wk_type_size(wk_type type);

/* WK_TYPE_INVALID if no type has this name on the wire. */
wk_type wk_type_from_name(wk_str name);

/* False if a dimension is negative or the product exceeds INT64_MAX. A scalar has one element. */
WK_NODISCARD bool wk_shape_elements(const int64_t *dims, size_t rank, uint64_t *out);

/* A shape for a message, such as "[1,-1,3]". One that is too long ends in "...]".
 * Use it in place: wk_errorf(code, "got %s", wk_shape_text(dims, rank).text). */
typedef struct {
    char text[160];
} wk_shape_string;

wk_shape_string wk_shape_text(const int64_t *dims, size_t rank);

/* Takes the next element, a 4-byte little-endian length and then that many bytes, off the front of
 * a BYTES tensor. Returns false, and changes nothing, if no whole element is left. */
static inline bool wk_bytes_next(wk_str *rest, wk_str *element)
{
    uint32_t length;
    if (rest->len < sizeof length)
        return false;
    memcpy(&length, rest->ptr, sizeof length);
    if (length > rest->len - sizeof length)
        return false;
    *element = (wk_str){rest->ptr + sizeof length, length};
    *rest = (wk_str){element->ptr + length, rest->len - sizeof length - length};
    return true;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are used as they are on the wire");
