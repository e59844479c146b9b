/* generate_request.c: see generate_request.h. A member is an input if the model has one of that
 * name, and else a parameter. One that is null counts as absent. */
#include "frontend/generate_request.h"

#include "frontend/json_request.h"

#include <inttypes.h>

typedef struct {
    wk_json json;
    wk_call *call;
    size_t max_input_size;
    size_t input_size; /* of the tensors so far */
    wk_str input_name; /* of the one being read */
} reader;

/* ---- Inputs ---- */

static const WHELK_TensorInfo *find_input(const wk_call *call, wk_str name)
{
    const WHELK_ModelInfo *model = wk_call_model(call);
    for (uint32_t i = 0; i < model->input_count; i++)
        if (wk_str_eq(name, wk_str_of(model->inputs[i].name)))
            return &model->inputs[i];
    return NULL;
}

static wk_error *allocate(void *context, size_t size, char **out)
{
    reader *r = context;
    if (size > r->max_input_size - r->input_size)
        return wk_errorf(WK_INVALID_ARG,
                         "request size of %zu bytes with input '%.*s' of size %zu bytes exceeds "
                         "the maximum allowed input size of %zu. Use --http-max-input-size to "
                         "increase the limit.",
                         r->input_size, WK_STR_ARG(r->input_name), size, r->max_input_size);
    r->input_size += size;
    return wk_call_alloc(r->call, size, out);
}

/* Passes over one value. A wrong one for text or a boolean is refused in the words that Triton's
 * callers look for; wk_json_read_data finds every other fault. */
static bool skip_value(wk_json *json, const wk_json_tensor *input)
{
    char first = wk_json_peek(json);
    const char *kind = NULL;
    if (input->type == WK_TYPE_BYTES && first != '"')
        kind = "string";
    else if (input->type == WK_TYPE_BOOL && first != 't' && first != 'f')
        kind = "boolean";
    if (!kind || first == '[')
        return wk_json_skip(json);
    return wk_json_fail_value(json, input->type == WK_TYPE_BOOL ? "true or false" : "a string",
                              "input '%.*s': attempt to access JSON non-%s as %s",
                              WK_STR_ARG(input->name), kind, kind);
}

/* Counts the items of the array, or the lone value, that comes next, and takes nothing. */
static bool count_items(wk_json *json, wk_json_tensor *input, bool *is_nested)
{
    const char *start = json->at;
    if (wk_json_take(json, '[')) {
        for (; wk_json_next(json, input->count, ']'); input->count++) {
            *is_nested |= wk_json_peek(json) == '[';
            skip_value(json, input);
        }
    } else {
        input->count = skip_value(json, input);
    }
    if (!json->error)
        json->at = start;
    return !json->error;
}

/* The fixed dimensions are divided out. The last variable one takes the rest, the others are 1. */
static bool fit_shape(const WHELK_TensorInfo *info, uint64_t count, int64_t *shape)
{
    for (uint32_t i = 0; i < info->rank; i++) {
        shape[i] = info->shape[i];
        if (shape[i] <= 0)
            continue;
        if (count % (uint64_t)shape[i])
            return false;
        count /= (uint64_t)shape[i];
    }
    for (uint32_t i = info->rank; i-- > 0;) {
        if (shape[i] < 0) {
            shape[i] = (int64_t)count;
            count = 1;
        }
    }
    return count == 1;
}

static wk_error *read_values(reader *r, const WHELK_TensorInfo *info, wk_json_tensor *input)
{
    int64_t *shape = wk_arena_array(r->json.arena, info->rank, sizeof *shape);
    if (!shape)
        return wk_error_no_memory();
    if (!fit_shape(info, input->count, shape))
        return wk_errorf(WK_INVALID_ARG,
                         "The schema can not convert input '%s' to tensor with proper shape: a "
                         "count of %" PRIu64 " does not fit %s",
                         info->name, input->count, wk_shape_text(info->shape, info->rank).text);
    input->shape = shape;
    input->rank = info->rank;
    r->input_name = input->name;
    wk_json_memory memory = {
        .arena = r->json.arena, .alloc = allocate, .context = r, .max_tensor_size = SIZE_MAX};
    if (!wk_json_read_data(&r->json, &memory, input))
        return NULL;
    return wk_call_add_input(r->call, input->name, input->type, shape, input->rank, input->data);
}

static void read_input(reader *r, const WHELK_TensorInfo *info)
{
    wk_json *json = &r->json;
    wk_json_tensor input = {.name = wk_str_of(info->name), .type = (wk_type)info->datatype};
    bool is_nested = false;
    if (!count_items(json, &input, &is_nested))
        return;
    wk_error *err = read_values(r, info, &input);
    if (err)
        wk_json_fail(json, err);
    if (is_nested)
        json->error = wk_error_append(json->error, "; generate takes a flat array, and infer a "
                                                   "tensor of any shape");
}

/* ---- Members ---- */

static void read_member(reader *r, wk_str name)
{
    const WHELK_TensorInfo *input = find_input(r->call, name);
    wk_parameter parameter = {.name = name};
    if (input) {
        read_input(r, input);
    } else if (wk_json_read_parameter(&r->json, &parameter)) {
        wk_error *err = wk_call_set_parameter(r->call, &parameter);
        if (err)
            wk_json_fail(&r->json, err);
    }
}

/* The opening brace has been taken. */
static void read_members(reader *r, void (*read)(reader *r, wk_str name))
{
    wk_str name;
    for (size_t i = 0; wk_json_next(&r->json, i, '}') && wk_json_key(&r->json, &name); i++) {
        if (wk_json_peek(&r->json) == 'n')
            wk_json_skip(&r->json);
        else
            read(r, name);
    }
}

static void read_parameters(reader *r)
{
    wk_json *json = &r->json;
    if (!wk_json_take(json, '{')) {
        wk_json_fail_value(json, "an object", "Expected JSON object for keyword: 'parameters'");
        return;
    }
    read_members(r, read_member);
    json->error = wk_error_wrap(json->error, "Converting keyword: 'parameters'");
}

/* Takes nothing, since the id is an ordinary member as well. */
static bool read_id(reader *r)
{
    wk_json *json = &r->json;
    const char *start = json->at;
    wk_str id;
    if (!wk_json_string(json, &id))
        return !json->error && (find_input(r->call, WK_STR("id")) ||
                                wk_json_fail_value(json, "a string", "Unable to parse 'id'"));
    json->at = start;
    wk_error *err = wk_call_set_id(r->call, id);
    return !err || wk_json_fail(json, err);
}

static void read_outer_member(reader *r, wk_str name)
{
    if (wk_str_eq(name, WK_STR("parameters")) && !find_input(r->call, name))
        read_parameters(r);
    else if (!wk_str_eq(name, WK_STR("id")) || read_id(r))
        read_member(r, name);
}

wk_error *wk_generate_read_request(wk_call *call, wk_str text, size_t max_input_size)
{
    reader r = {.json = wk_json_start(text, wk_call_arena(call)),
                .call = call,
                .max_input_size = max_input_size};
    if (wk_json_take(&r.json, '{'))
        read_members(&r, read_outer_member);
    else
        wk_json_fail_value(&r.json, "an object with a member for each input",
                           "Unable to parse the generate request");
    return wk_json_finish(&r.json);
}
