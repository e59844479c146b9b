/* http_arguments.c: see http_arguments.h. Each body is an object, and may be left out. A member
 * that is null counts as absent, which is how encoders in several languages write one. */
#include "frontend/http_arguments.h"

#include "frontend/base64.h"
#include "frontend/json_scan.h"

typedef struct {
    wk_json json;
    wk_arguments *arguments;
    bool has_byte_size;
} reader;

/* Takes the value of the member that has this name. */
typedef bool member_reader(reader *r, wk_str name);

static bool succeeds(reader *r, wk_error *err)
{
    return !err || wk_json_fail(&r->json, err);
}

static bool wrong_value(reader *r, wk_str name, const char *expected)
{
    return wk_json_fail_value(&r->json, expected, "Unable to parse '%.*s'", WK_STR_ARG(name));
}

static bool read_object(reader *r, const char *what, member_reader *read)
{
    wk_json *json = &r->json;
    if (!wk_json_take(json, '{'))
        return wk_json_fail_value(json, "an object", "Unable to parse %s", what);
    wk_str name;
    for (size_t i = 0; wk_json_next(json, i, '}') && wk_json_key(json, &name); i++) {
        if (wk_json_peek(json) == 'n')
            wk_json_skip(json);
        else
            read(r, name);
    }
    return !json->error;
}

/* ---- The repository ---- */

static bool read_index_member(reader *r, wk_str name)
{
    if (!wk_str_eq(name, WK_STR("ready")))
        return wk_json_skip(&r->json);
    /* The value is not quoted, so that this is the answer however deeply it nests. */
    return wk_json_bool(&r->json, &r->arguments->ready_only) ||
           succeeds(r, wk_errorf(WK_INVALID_ARG, "Invalid value for 'ready': expected a boolean"));
}

static bool read_upload(reader *r, wk_str name)
{
    wk_str text;
    if (!wk_json_string(&r->json, &text))
        return wrong_value(r, name, "the file's contents as a string of base64");
    wk_upload upload = {.name = name};
    wk_error *err = wk_base64_decode((char *)text.ptr, text.len, &upload.contents);
    return succeeds(r, wk_error_wrap(err, "Unable to parse '%.*s'", WK_STR_ARG(name))) &&
           succeeds(r, wk_arguments_add_upload(r->arguments, r->json.arena, upload));
}

static bool read_load_parameter(reader *r, wk_str name)
{
    wk_load_parameter which;
    if (!succeeds(r, wk_load_parameter_find(name, &which)))
        return false;
    if (which == WK_LOAD_FILE)
        return read_upload(r, name);
    return wk_json_string(&r->json, &r->arguments->config) ||
           wrong_value(r, name, "a string that holds the config's JSON");
}

static bool read_unload_parameter(reader *r, wk_str name)
{
    return succeeds(r, wk_unload_parameter_check(name)) &&
           (wk_json_bool(&r->json, &r->arguments->unload_dependents) ||
            wrong_value(r, name, "true or false"));
}

/* Passing over a parameter would do something other than what the caller asked for. */
static bool misplaced(reader *r, wk_str name)
{
    return succeeds(r, wk_errorf(WK_INVALID_ARG, "'%.*s' belongs inside \"parameters\": {...}",
                                 WK_STR_ARG(name)));
}

static bool read_load_member(reader *r, wk_str name)
{
    if (wk_str_eq(name, WK_STR("parameters")))
        return read_object(r, "'parameters'", read_load_parameter);
    if (wk_str_eq(name, WK_STR("config")) || wk_str_starts(name, WK_STR("file:")))
        return misplaced(r, name);
    return wk_json_skip(&r->json);
}

static bool read_unload_member(reader *r, wk_str name)
{
    if (wk_str_eq(name, WK_STR("parameters")))
        return read_object(r, "'parameters'", read_unload_parameter);
    if (wk_str_eq(name, WK_STR("unload_dependents")))
        return misplaced(r, name);
    return wk_json_skip(&r->json);
}

/* ---- Shared memory ---- */

static bool read_size(reader *r, wk_str name, uint64_t *out)
{
    return wk_json_unsigned(&r->json, UINT64_MAX, out) || wrong_value(r, name, "a number of bytes");
}

static bool read_region_member(reader *r, wk_str name)
{
    if (wk_str_eq(name, WK_STR("key")))
        return wk_json_string(&r->json, &r->arguments->key) || wrong_value(r, name, "a string");
    if (wk_str_eq(name, WK_STR("offset")))
        return read_size(r, name, &r->arguments->offset);
    if (!wk_str_eq(name, WK_STR("byte_size")))
        return wk_json_skip(&r->json);
    r->has_byte_size = true;
    return read_size(r, name, &r->arguments->byte_size);
}

static wk_error *check_region(const reader *r)
{
    if (r->arguments->key.ptr && r->has_byte_size)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "Shared memory register request has no '%s' field",
                     r->arguments->key.ptr ? "byte_size" : "key");
}

static bool read_handle_member(reader *r, wk_str name)
{
    wk_str text;
    if (!wk_str_eq(name, WK_STR("b64")))
        return wk_json_skip(&r->json);
    if (!wk_json_string(&r->json, &text))
        return wrong_value(r, name, "a string of base64");
    wk_error *err = wk_base64_decode((char *)text.ptr, text.len, &r->arguments->raw_handle);
    return succeeds(r, wk_error_wrap(err, "Unable to parse 'raw_handle'"));
}

static bool read_cuda_member(reader *r, wk_str name)
{
    if (wk_str_eq(name, WK_STR("raw_handle")))
        return read_object(r, "'raw_handle'", read_handle_member);
    if (!wk_str_eq(name, WK_STR("device_id")))
        return read_region_member(r, name);
    uint64_t gpu = 0;
    bool is_valid = wk_json_unsigned(&r->json, INT64_MAX, &gpu);
    r->arguments->device_id = (int64_t)gpu;
    return is_valid || wrong_value(r, name, "the number of a GPU");
}

/* A missing handle is told later, after it is known that there is a GPU at all. */
static wk_error *check_cuda_region(const reader *r)
{
    if (r->has_byte_size || !r->arguments->raw_handle.ptr)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "Shared memory register request has no 'byte_size' field");
}

/* ---- The log ---- */

static bool read_log_member(reader *r, wk_str name)
{
    wk_parameter change = {.name = name};
    if (wk_json_bool(&r->json, &change.as_bool))
        change.type = WK_PARAMETER_BOOL;
    else if (wk_json_string(&r->json, &change.as_string))
        change.type = WK_PARAMETER_STRING;
    else if (wk_json_unsigned(&r->json, INT64_MAX, &change.as_uint))
        change.type = WK_PARAMETER_INT;
    else
        return wrong_value(r, name, "a boolean, a string, or an integer that is not negative");
    return succeeds(r, wk_arguments_add_log_change(r->arguments, r->json.arena, &change));
}

static const struct {
    const char *what;
    member_reader *read;
    wk_error *(*check)(const reader *r); /* optional */
} bodies[WK_OP_COUNT] = {
    [WK_OP_REPOSITORY_INDEX] = {.what = "the index request", .read = read_index_member},
    [WK_OP_MODEL_LOAD] = {.what = "the load request", .read = read_load_member},
    [WK_OP_MODEL_UNLOAD] = {.what = "the unload request", .read = read_unload_member},
    [WK_OP_SHARED_MEMORY_REGISTER] = {.what = "the register request",
                                      .read = read_region_member,
                                      .check = check_region},
    [WK_OP_CUDA_MEMORY_REGISTER] = {.what = "the register request",
                                    .read = read_cuda_member,
                                    .check = check_cuda_region},
    [WK_OP_LOG_SETTINGS] = {.what = "the log settings", .read = read_log_member},
};

wk_error *wk_http_read_arguments(wk_operation operation, wk_str body, wk_arena *arena,
                                 wk_arguments *arguments)
{
    if (operation == WK_OP_TRACE_SETTINGS)
        arguments->trace_changes = body;
    if (!bodies[operation].read)
        return NULL;
    reader r = {.json = wk_json_start(body, arena), .arguments = arguments};
    if (body.len)
        read_object(&r, bodies[operation].what, bodies[operation].read);
    WK_TRY(wk_json_finish(&r.json));
    return bodies[operation].check ? bodies[operation].check(&r) : NULL;
}
