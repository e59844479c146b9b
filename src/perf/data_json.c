/* data_json.c: reads input data in Triton's form.
 *
 *   file    {"data": [STEP...]} or {"data": [[STEP...]...]}, which are streams
 *   STEP    {"INPUT": CONTENT or {"content": CONTENT, "shape": [...]}, ...}
 *   CONTENT [values...] or {"b64": "..."}
 *
 * Values are read by the server's own reader, so they mean what they would in a request. */
#include "frontend/base64.h"
#include "frontend/json_request.h"
#include "perf/data.h"

#define MAX_RANK 64

static bool expect(wk_json *json, char opener, const char *expected, const char *what)
{
    return wk_json_take(json, opener) || wk_json_fail_value(json, expected, "%s", what);
}

/* Takes err, which may be NULL. */
static bool check(wk_json *json, wk_error *err)
{
    return !err || wk_json_fail(json, err);
}

static wk_error *allocate(void *arena, size_t size, char **out)
{
    *out = wk_arena_alloc(arena, size);
    return *out ? NULL : wk_error_no_memory();
}

static bool read_shape(wk_json *json, wk_client_tensor *tensor)
{
    int64_t dims[MAX_RANK];
    size_t rank = 0;
    for (bool open = expect(json, '[', "an array", "'shape'");
         open && wk_json_next(json, rank, ']');) {
        uint64_t dim;
        if (rank == MAX_RANK || !wk_json_unsigned(json, INT64_MAX, &dim))
            return wk_json_fail_value(json, "a size", "'shape'");
        dims[rank++] = (int64_t)dim;
    }
    tensor->dims = wk_arena_copy(json->arena, dims, rank * sizeof *dims);
    tensor->rank = rank;
    return check(json, tensor->dims ? NULL : wk_error_no_memory());
}

static bool read_base64(wk_json *json, wk_client_tensor *tensor)
{
    wk_str text;
    if (!wk_json_string(json, &text))
        return wk_json_fail_value(json, "a string", "'b64'");
    char *copy = wk_arena_copy(json->arena, text.ptr, text.len);
    return check(json,
                 copy ? wk_base64_decode(copy, text.len, &tensor->data) : wk_error_no_memory());
}

/* Reads all but an array of values, which may come before its shape: *values is where that is. */
// NOLINTNEXTLINE(misc-no-recursion): once, for "content"
static void read_members(wk_json *json, bool outermost, wk_client_tensor *tensor,
                         const char **values)
{
    if (!wk_json_take(json, '{')) {
        *values = json->at;
        wk_json_skip(json);
        return;
    }
    wk_str key;
    for (size_t i = 0; wk_json_next(json, i, '}') && wk_json_key(json, &key); i++) {
        if (wk_str_eq(key, WK_STR("b64")))
            read_base64(json, tensor);
        else if (outermost && wk_str_eq(key, WK_STR("shape")))
            read_shape(json, tensor);
        else if (outermost && wk_str_eq(key, WK_STR("content")))
            read_members(json, false, tensor, values);
        else
            wk_json_fail(json,
                         wk_errorf(WK_INVALID_ARG, "expected %s'b64', got '%.*s'",
                                   outermost ? "'content', 'shape' or " : "", WK_STR_ARG(key)));
    }
}

static bool read_tensor(const wk_perf_data *data, wk_json *json, size_t input,
                        wk_client_tensor *tensor)
{
    const char *values = NULL;
    uint64_t elements;
    *tensor = (wk_client_tensor){0};
    read_members(json, true, tensor, &values);
    if (json->error || !check(json, wk_perf_data_describe(data, input, tensor, &elements)))
        return false;
    if (!values == !tensor->data.ptr)
        return wk_json_fail(
            json,
            wk_errorf(WK_INVALID_ARG, "input '%s' needs either 'content' or 'b64'", tensor->name));
    if (!values)
        return check(json, wk_perf_data_check(tensor, elements));

    wk_json again = *json;
    again.at = values;
    wk_json_memory memory = {data->arena, allocate, data->arena, WK_PERF_MAX_TENSOR_SIZE};
    wk_json_tensor read = {.name = wk_str_of(tensor->name),
                           .type = tensor->type,
                           .shape = tensor->dims,
                           .rank = tensor->rank,
                           .count = elements};
    wk_json_read_data(&again, &memory, &read);
    tensor->data = read.data;
    return check(json, again.error);
}

static bool read_step(wk_perf_data *data, wk_json *json, bool starts_stream)
{
    wk_client_tensor *tensors = wk_perf_data_add_step(data, starts_stream);
    if (!tensors)
        return wk_json_fail(json, wk_error_no_memory());
    expect(json, '{', "an object with a member for each input", "a step");
    wk_str name;
    for (size_t i = 0; wk_json_next(json, i, '}') && wk_json_key(json, &name); i++) {
        size_t input;
        if (check(json, wk_perf_data_find_input(data, name, &input)))
            read_tensor(data, json, input, &tensors[input]);
    }
    for (size_t i = 0; !json->error && i < data->config->n_input; i++)
        if (!tensors[i].name && !data->config->input[i]->optional)
            wk_json_fail(json, wk_errorf(WK_INVALID_ARG, "input '%s' is missing",
                                         data->config->input[i]->name));
    return !json->error;
}

static void read_entries(wk_perf_data *data, wk_json *json)
{
    expect(json, '[', "an array", "'data'");
    for (size_t i = 0; wk_json_next(json, i, ']'); i++) {
        if (!wk_json_take(json, '[')) {
            if (!read_step(data, json, false))
                json->error = wk_error_wrap(json->error, "data[%zu]", i);
            continue;
        }
        for (size_t k = 0; wk_json_next(json, k, ']'); k++)
            if (!read_step(data, json, k == 0))
                json->error = wk_error_wrap(json->error, "data[%zu][%zu]", i, k);
    }
}

wk_error *wk_perf_data_parse_json(wk_perf_data *data, wk_str text)
{
    uint32_t steps_before = data->step_count;
    wk_json json = wk_json_start(text, data->arena);
    expect(&json, '{', "a JSON object with 'data'", "input data");
    wk_str key;
    for (size_t i = 0; wk_json_next(&json, i, '}') && wk_json_key(&json, &key); i++) {
        data->has_expected_outputs |= wk_str_eq(key, WK_STR("validation_data"));
        if (wk_str_eq(key, WK_STR("data")))
            read_entries(data, &json);
        else
            wk_json_skip(&json);
    }
    WK_TRY(wk_json_finish(&json));
    if (data->step_count == steps_before)
        return wk_errorf(WK_INVALID_ARG, "it has no 'data' with a step in it");
    return NULL;
}
