/* json_numbers.c: the portable version of json_numbers.h, which also takes every item that the
 * vector version cannot. */
#include "frontend/json_numbers.h"

#include "frontend/json_scan.h"
#include "frontend/number_lanes.h"

#define SPECIALISED static inline __attribute__((always_inline))

/* Fewer values than this do not repay setting up the vectors. */
#define WORTH_VECTORS 8

/* An integer's low bytes come first, so the narrow value is the start of the wide one. */
SPECIALISED bool store_unsigned(const wk_number *number, char *data, uint64_t index, size_t size)
{
    uint64_t value;
    bool fits = wk_number_to_unsigned(number, UINT64_MAX >> (64 - 8 * size), &value);
    memcpy(data + index * size, &value, size);
    return fits;
}

SPECIALISED bool store_signed(const wk_number *number, char *data, uint64_t index, size_t size)
{
    int64_t value;
    bool fits = wk_number_to_signed(number, INT64_MAX >> (64 - 8 * size), &value);
    memcpy(data + index * size, &value, size);
    return fits;
}

SPECIALISED bool store(wk_type type, const wk_number *number, void *data, uint64_t index)
{
    switch (type) {
    case WK_TYPE_UINT8:
        return store_unsigned(number, data, index, sizeof(uint8_t));
    case WK_TYPE_UINT16:
        return store_unsigned(number, data, index, sizeof(uint16_t));
    case WK_TYPE_UINT32:
        return store_unsigned(number, data, index, sizeof(uint32_t));
    case WK_TYPE_UINT64:
        return store_unsigned(number, data, index, sizeof(uint64_t));
    case WK_TYPE_INT8:
        return store_signed(number, data, index, sizeof(int8_t));
    case WK_TYPE_INT16:
        return store_signed(number, data, index, sizeof(int16_t));
    case WK_TYPE_INT32:
        return store_signed(number, data, index, sizeof(int32_t));
    case WK_TYPE_INT64:
        return store_signed(number, data, index, sizeof(int64_t));
    case WK_TYPE_FP16:
        return wk_number_to_fp16(number, (uint16_t *)data + index);
    default:
        return wk_number_to_bf16(number, (uint16_t *)data + index);
    }
}

SPECIALISED const char *store_number(const char *at, const char *end, wk_type type, char *data,
                                     uint64_t index)
{
    if (type == WK_TYPE_FP32)
        return wk_number_read_fp32(at, end, (uint32_t *)data + index);
    if (type == WK_TYPE_FP64)
        return wk_number_read_fp64(at, end, (uint64_t *)data + index);
    wk_number number;
    bool scanned = wk_type_is_signed(type) || wk_type_is_unsigned(type)
                       ? wk_number_scan_integer(at, end, &number)
                       : wk_number_scan(at, end, &number);
    return scanned && store(type, &number, data, index) ? at + number.text.len : NULL;
}

const char *wk_json_store_number(const char *at, const char *end, wk_type type, char *data,
                                 uint64_t index)
{
    if (type == WK_TYPE_INT32)
        return store_number(at, end, WK_TYPE_INT32, data, index);
    return store_number(at, end, type, data, index);
}

/* Returns the end of the item at p, or NULL if it is none. */
SPECIALISED const char *take_item(const wk_json_run *run, wk_type type, const char *p,
                                  uint64_t index, size_t *depth)
{
    const char *end = run->end;
    for (;; p++) {
        if (p == end)
            return NULL;
        if (*p == '[' ? ++*depth > run->max_depth : !wk_json_is_space(*p))
            break;
    }
    p = store_number(p, end, type, run->data, index);
    if (!p || *depth == 0)
        return NULL;
    for (; p < end; p++) {
        if (*p == ',')
            return p + 1;
        if (*p == ']' ? --*depth == 0 : !wk_json_is_space(*p))
            break;
    }
    return NULL;
}

SPECIALISED bool take_items(wk_json_run *run, wk_type type, uint64_t limit)
{
    const char *at = run->at;
    uint64_t count = run->count;
    for (size_t depth = run->depth; count < limit; count++) {
        const char *next = take_item(run, type, at, count, &depth);
        if (!next)
            break;
        at = next;
        run->depth = depth;
    }
    run->at = at;
    run->count = count;
    return count == limit;
}

/* The commonest types get a loop of their own. */
bool wk_json_run_portable(wk_json_run *run, uint64_t limit)
{
    switch (run->type) {
    case WK_TYPE_FP32:
        return take_items(run, WK_TYPE_FP32, limit);
    case WK_TYPE_FP64:
        return take_items(run, WK_TYPE_FP64, limit);
    case WK_TYPE_INT32:
        return take_items(run, WK_TYPE_INT32, limit);
    case WK_TYPE_INT64:
        return take_items(run, WK_TYPE_INT64, limit);
    default:
        return take_items(run, run->type, limit);
    }
}

void wk_json_run_take(wk_json_run *run)
{
    if (run->capacity - run->count < 2)
        return;
    uint64_t limit = run->capacity - 1; /* the last value has no comma */
    if (WK_LANES && run->capacity - run->count >= WORTH_VECTORS && wk_lanes_usable())
        wk_json_run_vector(run, limit);
    else
        wk_json_run_portable(run, limit);
}
