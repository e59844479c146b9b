/* json_data.c: reads the `data` of an input into a tensor; see json_request.h.
 * Nested arrays are flattened, and only the number of values is compared with the shape. */
#include "frontend/json_request.h"

#include "frontend/json_numbers.h"
#include "net/limits.h"

#include <inttypes.h>

typedef struct {
    wk_json *json;
    const wk_json_tensor *input;
    char *data;        /* NULL while strings are only measured */
    uint64_t capacity; /* in values; any beyond it are only counted */
    uint64_t count;
    size_t size; /* of the strings so far, with their length prefixes */
} filler;

/* Takes one value. */
typedef bool value_reader(filler *f);

static bool wrong_value(filler *f);

static size_t max_depth(void)
{
    return WK_MIN(wk_limits.nesting, WK_JSON_MAX_DATA_DEPTH);
}

/* ---- Values ---- */

static bool take_number(filler *f)
{
    wk_json *json = f->json;
    const char *end = wk_json_store_number(json->at, json->end, f->input->type, f->data, f->count);
    if (!end)
        return wrong_value(f);
    json->at = end;
    f->count++;
    return true;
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
    [WK_TYPE_UINT8] = {take_number, "an integer from 0 to 255"},
    [WK_TYPE_UINT16] = {take_number, "an integer from 0 to 65535"},
    [WK_TYPE_UINT32] = {take_number, "an integer from 0 to 4294967295"},
    [WK_TYPE_UINT64] = {take_number, "an integer from 0 to 18446744073709551615"},
    [WK_TYPE_INT8] = {take_number, "an integer from -128 to 127"},
    [WK_TYPE_INT16] = {take_number, "an integer from -32768 to 32767"},
    [WK_TYPE_INT32] = {take_number, "an integer from -2147483648 to 2147483647"},
    [WK_TYPE_INT64] = {take_number, "an integer from -9223372036854775808 to 9223372036854775807"},
    [WK_TYPE_FP16] = {take_number, "a number from -65504 to 65504"},
    [WK_TYPE_BF16] = {take_number, "a number from -3.39e38 to 3.39e38"},
    [WK_TYPE_FP32] = {take_number, "a number from -3.4028235e38 to 3.4028235e38"},
    [WK_TYPE_FP64] = {take_number, "a number from -1.7976931348623157e308 to "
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
                                           "maximum allowed limit (%zu) in input '%.*s'",
                                           max_depth(), WK_STR_ARG(f->input->name)));
}

/* ---- Tensors ---- */

/* Takes all numbers but the last, unless something is unusual. Returns how many arrays are open. */
static size_t take_run(filler *f)
{
    wk_json *json = f->json;
    wk_json_run run = {.start = json->start,
                       .at = json->at,
                       .end = json->end,
                       .type = f->input->type,
                       .data = f->data,
                       .capacity = f->capacity,
                       .max_depth = max_depth()};
    wk_json_run_take(&run);
    json->at = run.at;
    f->count = run.count;
    return run.depth;
}

/* Takes the whole of `data`: an array, or one bare value. */
static bool take_all(filler *f)
{
    wk_json *json = f->json;
    value_reader *take = types[f->input->type].take;
    size_t depth = take == take_number ? take_run(f) : 0;
    do {
        bool opens = wk_json_take(json, '[');
        if (opens && ++depth > max_depth())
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
