/* json_data.c: reads the `data` of an input into a tensor; see json_request.h.
 * Nested arrays are flattened, and only the number of values is compared with the shape. */
#include "frontend/json_request.h"

#include "base/element.h"

#include <inttypes.h>

#define SPECIALISED static inline __attribute__((always_inline))

typedef struct {
    wk_json *json;
    const wk_json_tensor *input;
    char *data;        /* NULL while strings are only measured */
    uint64_t capacity; /* in values; any beyond it are only counted */
    uint64_t count;
    size_t size; /* of the strings so far, with their length prefixes */
} filler;

/* Takes one value or more, and stops just after a value. */
typedef bool value_reader(filler *f);

static bool wrong_value(filler *f);

/* ---- Values ---- */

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
    case WK_TYPE_BF16:
        return wk_number_to_bf16(number, (uint16_t *)data + index);
    case WK_TYPE_FP32:
        return wk_number_to_fp32(number, (uint32_t *)data + index);
    default:
        return wk_number_to_fp64(number, (uint64_t *)data + index);
    }
}

/* Takes numbers for as long as only "," or ", " lies between them, which is nearly always. */
SPECIALISED bool take_run(filler *f, wk_type type)
{
    const char *p = f->json->at;
    const char *end = f->json->end;
    uint64_t count = f->count;
    bool stored;
    for (;;) {
        wk_number number;
        bool scanned = wk_type_is_signed(type) || wk_type_is_unsigned(type)
                           ? wk_number_scan_integer(p, end, &number)
                           : wk_number_scan(p, end, &number);
        stored = scanned && store(type, &number, f->data, count);
        if (!stored)
            break;
        p += number.text.len;
        if (++count == f->capacity || end - p < 3 || *p != ',')
            break;
        const char *next = p + 1 + (p[1] == ' ');
        if (!wk_is_digit(*next) && *next != '-')
            break;
        p = next;
    }
    f->json->at = p;
    f->count = count;
    return stored || wrong_value(f);
}

/* The commonest types get a loop of their own. */
static bool take_numbers(filler *f)
{
    switch (f->input->type) {
    case WK_TYPE_FP32:
        return take_run(f, WK_TYPE_FP32);
    case WK_TYPE_INT32:
        return take_run(f, WK_TYPE_INT32);
    case WK_TYPE_INT64:
        return take_run(f, WK_TYPE_INT64);
    default:
        return take_run(f, f->input->type);
    }
}

static bool take_bool(filler *f)
{
    bool value;
    if (!wk_json_bool(f->json, &value))
        return wrong_value(f);
    f->data[f->count++] = (char)value;
    return true;
}

static bool take_string(filler *f)
{
    uint32_t prefix;
    size_t length;
    char *element = f->data ? f->data + f->size : NULL;
    if (!wk_json_string_into(f->json, element ? element + sizeof prefix : NULL, &length))
        return wrong_value(f);
    prefix = (uint32_t)length;
    if (element)
        memcpy(element, &prefix, sizeof prefix);
    f->size += sizeof prefix + length;
    f->count++;
    return true;
}

static const struct {
    value_reader *take;
    const char *expected;
} types[WK_TYPE_COUNT] = {
    [WK_TYPE_BOOL] = {take_bool, "true or false"},
    [WK_TYPE_UINT8] = {take_numbers, "an integer from 0 to 255"},
    [WK_TYPE_UINT16] = {take_numbers, "an integer from 0 to 65535"},
    [WK_TYPE_UINT32] = {take_numbers, "an integer from 0 to 4294967295"},
    [WK_TYPE_UINT64] = {take_numbers, "an integer from 0 to 18446744073709551615"},
    [WK_TYPE_INT8] = {take_numbers, "an integer from -128 to 127"},
    [WK_TYPE_INT16] = {take_numbers, "an integer from -32768 to 32767"},
    [WK_TYPE_INT32] = {take_numbers, "an integer from -2147483648 to 2147483647"},
    [WK_TYPE_INT64] = {take_numbers, "an integer from -9223372036854775808 to 9223372036854775807"},
    [WK_TYPE_FP16] = {take_numbers, "a number from -65504 to 65504"},
    [WK_TYPE_BF16] = {take_numbers, "a number from -3.39e38 to 3.39e38"},
    [WK_TYPE_FP32] = {take_numbers, "a number from -3.4028235e38 to 3.4028235e38"},
    [WK_TYPE_FP64] = {take_numbers, "a number from -1.7976931348623157e308 to "
                                    "1.7976931348623157e308"},
    [WK_TYPE_BYTES] = {take_string, "a string"},
};

/* ---- Errors ---- */

WK_COLD static bool wrong_value(filler *f)
{
    return wk_json_fail_value(f->json, types[f->input->type].expected,
                              "Unable to parse 'data' of input '%.*s' (%s), element %" PRIu64,
                              WK_STR_ARG(f->input->name), wk_type_name(f->input->type), f->count);
}

WK_COLD static bool wrong_count(filler *f)
{
    const wk_json_tensor *input = f->input;
    if (input->count > (uint64_t)INT64_MAX / WK_MAX(wk_type_size(input->type), 1U))
        return wk_json_fail(
            f->json,
            wk_errorf(WK_INVALID_ARG,
                      "byte size overflow for input '%.*s': no %s tensor can have the shape %s",
                      WK_STR_ARG(input->name), wk_type_name(input->type),
                      wk_shape_text(input->shape, input->rank).text));
    return wk_json_fail(f->json, wk_errorf(WK_INVALID_ARG,
                                           "Unable to parse 'data': Shape does not match true "
                                           "shape of 'data' field: input '%.*s' has %" PRIu64
                                           " values, expected %" PRIu64 " for shape %s",
                                           WK_STR_ARG(input->name), f->count, input->count,
                                           wk_shape_text(input->shape, input->rank).text));
}

WK_COLD static bool too_deep(filler *f)
{
    return wk_json_fail(f->json, wk_errorf(WK_INVALID_ARG,
                                           "Unable to parse 'data': JSON nesting depth exceeds "
                                           "maximum allowed limit (%d) in input '%.*s'",
                                           WK_JSON_MAX_DATA_DEPTH, WK_STR_ARG(f->input->name)));
}

/* ---- Tensors ---- */

/* Takes the whole of `data`: an array, or one bare value. */
static bool take_all(filler *f)
{
    wk_json *json = f->json;
    value_reader *take = types[f->input->type].take;
    size_t depth = 0;
    do {
        bool opens = wk_json_take(json, '[');
        if (opens && ++depth > WK_JSON_MAX_DATA_DEPTH)
            return too_deep(f);
        if (!opens && f->count < f->capacity && json->at < json->end)
            take(f);
        else if (!opens)
            f->count += wk_json_skip(json);
        for (size_t index = !opens; depth && !wk_json_next(json, index, ']'); index = 1)
            depth--;
    } while (depth);
    return !json->error && (f->count == f->input->count || wrong_count(f));
}

static bool check_size(filler *f, uint64_t size, size_t limit)
{
    if (size <= limit)
        return true;
    return wk_json_fail(
        f->json, wk_errorf(WK_INVALID_ARG,
                           "JSON input '%.*s' has a byte_size (%" PRIu64 " bytes) that exceeds the "
                           "maximum allowed value of %zu bytes. Use --http-max-input-size to "
                           "increase the limit.",
                           WK_STR_ARG(f->input->name), size, limit));
}

/* Strings are read twice, since only that tells their size. */
static bool measure_strings(filler *f, size_t limit, size_t *size)
{
    const char *start = f->json->at;
    if (!take_all(f) || !check_size(f, f->size, WK_MIN(limit, UINT32_MAX)))
        return false;
    *size = f->size;
    f->json->at = start;
    f->count = 0;
    f->size = 0;
    return true;
}

static bool measure_numbers(filler *f, size_t limit, size_t *size)
{
    /* A value and its comma take two bytes. If the shape claims more values than the text has room
     * for, counting them is all that is left to do. */
    if (f->capacity > (uint64_t)(f->json->end - f->json->at) / 2)
        f->capacity = 0;
    *size = f->capacity * wk_type_size(f->input->type);
    return check_size(f, *size, limit);
}

bool wk_json_read_data(wk_json *json, const wk_json_memory *memory, wk_json_tensor *input)
{
    if (wk_json_peek(json) != '[' && input->count != 1)
        return wk_json_fail_value(json, "an array", "Unable to parse 'data' of input '%.*s'",
                                  WK_STR_ARG(input->name));
    filler f = {.json = json, .input = input, .capacity = input->count};
    size_t size = 0;
    if (input->type == WK_TYPE_BYTES ? !measure_strings(&f, memory->max_tensor_size, &size)
                                     : !measure_numbers(&f, memory->max_tensor_size, &size))
        return false;
    wk_error *err = memory->alloc(memory->context, size, &f.data);
    if (err)
        return wk_json_fail(json, err);
    input->data = (wk_str){f.data, size};
    return take_all(&f);
}
