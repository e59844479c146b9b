/* grpc_arguments.c: see grpc_arguments.h. The numbers are those of proto/grpc_service.proto. */
#include "frontend/grpc_arguments.h"

#include "base/proto_wire.h"

#define MAX_MESSAGE_SIZE ((size_t)1 << 20)

enum {
    NAME = WK_PROTO_BYTES(1), /* of a model, a region or a repository */
    MODEL_VERSION = WK_PROTO_BYTES(2),
    INDEX_READY = WK_PROTO_VARINT(2),
    CONTROL_MODEL = WK_PROTO_BYTES(2),
    CONTROL_PARAMETER = WK_PROTO_BYTES(3),
    REGION_KEY = WK_PROTO_BYTES(2),
    REGION_OFFSET = WK_PROTO_VARINT(3),
    REGION_BYTE_SIZE = WK_PROTO_VARINT(4),
    REGION_HANDLE = WK_PROTO_BYTES(2),
    REGION_GPU = WK_PROTO_VARINT(3),
    SETTING = WK_PROTO_BYTES(1),
    TRACE_MODEL = WK_PROTO_BYTES(2),
    TRACE_VALUE = WK_PROTO_BYTES(1),
    ENTRY_KEY = WK_PROTO_BYTES(1),
    ENTRY_VALUE = WK_PROTO_BYTES(2),

    /* The choices of a repository parameter, and of a log setting. */
    CHOICE_BOOL = WK_PROTO_VARINT(1),
    CHOICE_INTEGER = WK_PROTO_VARINT(2),
    CHOICE_STRING = WK_PROTO_BYTES(3),
    CHOICE_BYTES = WK_PROTO_BYTES(4),
};

typedef struct {
    wk_arguments *arguments;
    wk_arena *arena;
    wk_buf trace_changes; /* JSON, without its closing brace */
} reader;

typedef wk_error *field_reader(reader *r, const wk_proto_field *field);

static wk_error *check_whole(const wk_proto_reader *fields)
{
    if (!fields->malformed)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "Unable to parse request: the message is not valid protobuf");
}

static wk_error *read_entry(wk_str entry, wk_str *key, wk_str *value)
{
    *key = *value = WK_STR("");
    wk_proto_reader fields = {.rest = entry};
    for (wk_proto_field field; wk_proto_next(&fields, &field);) {
        if (field.tag == ENTRY_KEY)
            *key = field.bytes;
        else if (field.tag == ENTRY_VALUE)
            *value = field.bytes;
    }
    return check_whole(&fields);
}

/* For a map whose values are a oneof. The tag of *choice is 0 if none is set. */
static wk_error *read_choice(wk_str entry, wk_str *key, wk_proto_field *choice)
{
    *choice = (wk_proto_field){0};
    wk_proto_reader fields = {0};
    WK_TRY(read_entry(entry, key, &fields.rest));
    for (wk_proto_field field; wk_proto_next(&fields, &field);)
        if (field.tag == CHOICE_BOOL || field.tag == CHOICE_INTEGER || field.tag == CHOICE_STRING ||
            field.tag == CHOICE_BYTES)
            *choice = field;
    return check_whole(&fields);
}

/* ---- Models and the repository ---- */

static wk_error *read_model_field(reader *r, const wk_proto_field *field)
{
    if (field->tag == NAME)
        r->arguments->query.model = field->bytes;
    else if (field->tag == MODEL_VERSION)
        r->arguments->query.version = field->bytes;
    return NULL;
}

static wk_error *read_index_field(reader *r, const wk_proto_field *field)
{
    if (field->tag == INDEX_READY)
        r->arguments->ready_only = field->value != 0;
    if (field->tag != NAME || field->bytes.len == 0)
        return NULL;
    return wk_errorf(WK_UNSUPPORTED,
                     "'repository_name' specification is not supported: found '%.*s'; leave it "
                     "empty to list every repository",
                     WK_STR_ARG(field->bytes));
}

static void read_control_name(reader *r, const wk_proto_field *field)
{
    if (field->tag == NAME)
        r->arguments->query.place = field->bytes;
    else if (field->tag == CONTROL_MODEL)
        r->arguments->query.model = field->bytes;
}

static wk_error *read_load_field(reader *r, const wk_proto_field *field)
{
    read_control_name(r, field);
    if (field->tag != CONTROL_PARAMETER)
        return NULL;
    wk_str name;
    wk_proto_field choice;
    wk_load_parameter which;
    WK_TRY(read_choice(field->bytes, &name, &choice));
    WK_TRY(wk_load_parameter_find(name, &which));
    bool is_file = which == WK_LOAD_FILE;
    if (choice.tag != (is_file ? CHOICE_BYTES : CHOICE_STRING))
        return wk_errorf(WK_INVALID_ARG,
                         "invalid value type for load parameter '%.*s', expected %s.",
                         WK_STR_ARG(name), is_file ? "bytes_param" : "string_param");
    if (is_file)
        return wk_arguments_add_upload(r->arguments, r->arena, (wk_upload){name, choice.bytes});
    r->arguments->config = choice.bytes;
    return NULL;
}

static wk_error *read_unload_field(reader *r, const wk_proto_field *field)
{
    read_control_name(r, field);
    if (field->tag != CONTROL_PARAMETER)
        return NULL;
    wk_str name;
    wk_proto_field choice;
    WK_TRY(read_choice(field->bytes, &name, &choice));
    WK_TRY(wk_unload_parameter_check(name));
    if (choice.tag != CHOICE_BOOL)
        return wk_errorf(
            WK_INVALID_ARG,
            "invalid value type for 'unload_dependents' parameter, expected bool_param.");
    r->arguments->unload_dependents = choice.value != 0;
    return NULL;
}

/* ---- Shared memory ---- */

static wk_error *read_region_name(reader *r, const wk_proto_field *field)
{
    if (field->tag == NAME)
        r->arguments->query.place = field->bytes;
    return NULL;
}

static wk_error *read_region_field(reader *r, const wk_proto_field *field)
{
    if (field->tag == REGION_KEY)
        r->arguments->key = field->bytes;
    else if (field->tag == REGION_OFFSET)
        r->arguments->offset = field->value;
    else if (field->tag == REGION_BYTE_SIZE)
        r->arguments->byte_size = field->value;
    return read_region_name(r, field);
}

static wk_error *read_cuda_field(reader *r, const wk_proto_field *field)
{
    if (field->tag == REGION_HANDLE)
        r->arguments->raw_handle = field->bytes;
    else if (field->tag == REGION_GPU)
        r->arguments->device_id = (int64_t)field->value;
    else if (field->tag == REGION_BYTE_SIZE)
        r->arguments->byte_size = field->value;
    return read_region_name(r, field);
}

/* ---- Settings ---- */

/* In HTTP's form: null for no value, a list for the levels, and else one string. */
static wk_error *add_trace_value(wk_buf *json, wk_str name, wk_str values)
{
    bool is_list = wk_str_eq(name, WK_STR("trace_level"));
    size_t count = 0;
    wk_proto_reader fields = {.rest = values};
    for (wk_proto_field field; wk_proto_next(&fields, &field);) {
        if (field.tag != TRACE_VALUE)
            continue;
        if (count && !is_list)
            return wk_errorf(WK_INVALID_ARG, "expect only 1 value for '%.*s'", WK_STR_ARG(name));
        if (is_list)
            wk_buf_add_char(json, count ? ',' : '[');
        wk_buf_add_json_string(json, field.bytes);
        count++;
    }
    if (count == 0)
        wk_buf_add_text(json, "null");
    else if (is_list)
        wk_buf_add_char(json, ']');
    return check_whole(&fields);
}

static wk_error *read_trace_field(reader *r, const wk_proto_field *field)
{
    if (field->tag == TRACE_MODEL)
        r->arguments->query.model = field->bytes;
    if (field->tag != SETTING)
        return NULL;
    wk_str name;
    wk_str values;
    WK_TRY(read_entry(field->bytes, &name, &values));
    wk_buf_add_char(&r->trace_changes, r->trace_changes.len ? ',' : '{');
    wk_buf_add_json_string(&r->trace_changes, name);
    wk_buf_add_char(&r->trace_changes, ':');
    return add_trace_value(&r->trace_changes, name, values);
}

static wk_error *keep_trace_changes(reader *r)
{
    if (r->trace_changes.len == 0 && !r->trace_changes.failed)
        return NULL;
    wk_buf_add_char(&r->trace_changes, '}');
    wk_str json = wk_buf_str(&r->trace_changes);
    r->arguments->trace_changes = (wk_str){wk_arena_text(r->arena, json), json.len};
    return r->trace_changes.failed || !r->arguments->trace_changes.ptr ? wk_error_no_memory()
                                                                       : NULL;
}

static wk_error *read_log_field(reader *r, const wk_proto_field *field)
{
    if (field->tag != SETTING)
        return NULL;
    wk_parameter change;
    wk_proto_field choice;
    WK_TRY(read_choice(field->bytes, &change.name, &choice));
    if (choice.tag == CHOICE_BOOL) {
        change.type = WK_PARAMETER_BOOL;
        change.as_bool = choice.value != 0;
    } else if (choice.tag == CHOICE_INTEGER) {
        change.type = WK_PARAMETER_INT;
        change.as_int = (uint32_t)choice.value;
    } else {
        change.type = WK_PARAMETER_STRING; /* with no choice made, an empty one, which fits none */
        change.as_string = choice.tag ? choice.bytes : WK_STR("");
    }
    return wk_arguments_add_log_change(r->arguments, r->arena, &change);
}

static field_reader *const readers[WK_OP_COUNT] = {
    [WK_OP_MODEL_READY] = read_model_field,
    [WK_OP_MODEL_METADATA] = read_model_field,
    [WK_OP_MODEL_CONFIG] = read_model_field,
    [WK_OP_MODEL_STATISTICS] = read_model_field,
    [WK_OP_REPOSITORY_INDEX] = read_index_field,
    [WK_OP_MODEL_LOAD] = read_load_field,
    [WK_OP_MODEL_UNLOAD] = read_unload_field,
    [WK_OP_SHARED_MEMORY_STATUS] = read_region_name,
    [WK_OP_SHARED_MEMORY_REGISTER] = read_region_field,
    [WK_OP_SHARED_MEMORY_UNREGISTER] = read_region_name,
    [WK_OP_CUDA_MEMORY_STATUS] = read_region_name,
    [WK_OP_CUDA_MEMORY_REGISTER] = read_cuda_field,
    [WK_OP_TRACE_SETTINGS] = read_trace_field,
    [WK_OP_LOG_SETTINGS] = read_log_field,
};

static wk_error *read_fields(reader *r, field_reader *read, wk_str message)
{
    wk_proto_reader fields = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&fields, &field);)
        if (read)
            WK_TRY(read(r, &field));
    WK_TRY(check_whole(&fields));
    return keep_trace_changes(r);
}

wk_error *wk_grpc_read_arguments(wk_operation operation, wk_str message, wk_arena *arena,
                                 wk_arguments *arguments)
{
    /* Only a load has a reason to be large, and its bulk is not copied. */
    if (operation != WK_OP_MODEL_LOAD && message.len > MAX_MESSAGE_SIZE)
        return wk_errorf(WK_INVALID_ARG,
                         "the request has %zu bytes, and the limit for this method is %zu",
                         message.len, MAX_MESSAGE_SIZE);
    reader r = {.arguments = arguments, .arena = arena};
    wk_error *err = read_fields(&r, readers[operation], message);
    wk_buf_fini(&r.trace_changes);
    return err;
}
