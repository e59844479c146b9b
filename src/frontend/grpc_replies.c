/* grpc_replies.c: see grpc_replies.h. The numbers are those of proto/grpc_service.proto. */
#include "frontend/grpc_replies.h"

#include "base/proto_wire.h"
#include "config/message_json.h"
#include "frontend/json_scan.h"

#include "health.pb-c.h"

enum {
    CHECK_VALUE = 1,
    REPLY_MAP = 1,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    REGION_NAME = 1,
    REGION_KEY = 2,
    REGION_OFFSET = 3,
    REGION_BYTE_SIZE = 4,
    CUDA_REGION_GPU = 2,
    CUDA_REGION_BYTE_SIZE = 3,
    TRACE_VALUE = 1,
    LOG_BOOL = 1,
    LOG_INTEGER = 2,
    LOG_STRING = 3,
};

/* Takes err. The JSON is the server's own, so the fault is not the caller's. */
static wk_error *own_fault(wk_error *err)
{
    if (!err || err == wk_error_no_memory())
        return err;
    wk_error *ours = wk_errorf(WK_INTERNAL, "cannot make the reply: %s", err->message);
    wk_error_free(err);
    return ours;
}

static wk_error *pack(const ProtobufCMessageDescriptor *type, wk_str json, wk_buf *out)
{
    wk_arena arena = {0};
    ProtobufCMessage *message;
    wk_error *err = wk_message_from_json(type, json, WK_UNKNOWN_KEYS_SKIP, &arena, &message);
    char *end = err ? NULL : wk_buf_reserve(out, protobuf_c_message_get_packed_size(message));
    if (end)
        out->len += protobuf_c_message_pack(message, (uint8_t *)end);
    wk_arena_fini(&arena);
    return own_fault(err);
}

wk_error *wk_grpc_write_by_schema(const wk_grpc_reply_form *form, wk_str json, wk_buf *out)
{
    if (!form->field)
        return pack(form->type, json, out);
    wk_buf whole = {0};
    wk_buf_addf(&whole, "{\"%s\":", form->field);
    wk_buf_add_str(&whole, json);
    wk_buf_add_char(&whole, '}');
    wk_error *err = whole.failed ? wk_error_no_memory() : pack(form->type, wk_buf_str(&whole), out);
    wk_buf_fini(&whole);
    return err;
}

/* ---- Replies that are one map ---- */

/* Takes one item of the JSON's array or object, and adds the fields of a map's entry. */
typedef void entry_writer(wk_json *json, wk_buf *out);

static wk_error *write_map(wk_str text, const char brackets[2], entry_writer *write, wk_buf *out)
{
    wk_arena arena = {0};
    wk_json json = wk_json_start(text, &arena);
    if (!wk_json_take(&json, brackets[0]))
        wk_json_fail_syntax(&json, brackets);
    for (size_t i = 0; wk_json_next(&json, i, brackets[1]); i++) {
        size_t entry = wk_proto_open(out, REPLY_MAP);
        write(&json, out);
        wk_proto_close(out, entry);
    }
    wk_arena_fini(&arena);
    return own_fault(wk_json_finish(&json));
}

static wk_str copy_string(wk_json *json, uint32_t number, wk_buf *out)
{
    wk_str text = WK_STR("");
    if (!wk_json_string(json, &text))
        wk_json_fail_syntax(json, "a string");
    wk_proto_add_bytes(out, number, text);
    return text;
}

static void copy_unsigned(wk_json *json, uint32_t number, wk_buf *out)
{
    uint64_t value = 0;
    if (!wk_json_unsigned(json, UINT64_MAX, &value))
        wk_json_fail_syntax(json, "an unsigned integer");
    wk_proto_add_varint(out, number, value);
}

/* A CUDA region has its device before its size. */
static void write_region(wk_json *json, wk_buf *out)
{
    bool is_cuda = false;
    if (!wk_json_take(json, '{'))
        wk_json_fail_syntax(json, "an object");
    wk_str name = WK_STR("");
    size_t value = wk_proto_open(out, ENTRY_VALUE);
    wk_str key;
    for (size_t i = 0; wk_json_next(json, i, '}') && wk_json_key(json, &key); i++) {
        is_cuda |= wk_str_eq(key, WK_STR("device_id"));
        if (wk_str_eq(key, WK_STR("name")))
            name = copy_string(json, REGION_NAME, out);
        else if (wk_str_eq(key, WK_STR("key")))
            copy_string(json, REGION_KEY, out);
        else if (wk_str_eq(key, WK_STR("offset")))
            copy_unsigned(json, REGION_OFFSET, out);
        else if (wk_str_eq(key, WK_STR("byte_size")))
            copy_unsigned(json, is_cuda ? CUDA_REGION_BYTE_SIZE : REGION_BYTE_SIZE, out);
        else if (wk_str_eq(key, WK_STR("device_id")))
            copy_unsigned(json, CUDA_REGION_GPU, out);
        else
            wk_json_skip(json);
    }
    wk_proto_close(out, value);
    wk_proto_add_bytes(out, ENTRY_KEY, name);
}

/* Returns the mark that closes the setting's value. */
static size_t open_setting(wk_json *json, wk_buf *out)
{
    wk_str name;
    if (wk_json_key(json, &name))
        wk_proto_add_bytes(out, ENTRY_KEY, name);
    return wk_proto_open(out, ENTRY_VALUE);
}

static void write_trace_setting(wk_json *json, wk_buf *out)
{
    size_t value = open_setting(json, out);
    if (!wk_json_take(json, '['))
        copy_string(json, TRACE_VALUE, out);
    else
        for (size_t i = 0; wk_json_next(json, i, ']'); i++)
            copy_string(json, TRACE_VALUE, out);
    wk_proto_close(out, value);
}

static void write_log_setting(wk_json *json, wk_buf *out)
{
    size_t value = open_setting(json, out);
    bool on;
    if (wk_json_bool(json, &on))
        wk_proto_add_varint(out, LOG_BOOL, on);
    else if (wk_json_peek(json) == '"')
        copy_string(json, LOG_STRING, out);
    else
        copy_unsigned(json, LOG_INTEGER, out);
    wk_proto_close(out, value);
}

wk_error *wk_grpc_write_regions(const wk_grpc_reply_form *form, wk_str json, wk_buf *out)
{
    (void)form;
    return write_map(json, "[]", write_region, out);
}

wk_error *wk_grpc_write_trace_settings(const wk_grpc_reply_form *form, wk_str json, wk_buf *out)
{
    (void)form;
    return write_map(json, "{}", write_trace_setting, out);
}

wk_error *wk_grpc_write_log_settings(const wk_grpc_reply_form *form, wk_str json, wk_buf *out)
{
    (void)form;
    return write_map(json, "{}", write_log_setting, out);
}

wk_error *wk_grpc_write_check(const wk_grpc_reply_form *form, wk_str denial, wk_buf *out)
{
    (void)form;
    if (!denial.len)
        wk_proto_add_varint(out, CHECK_VALUE, true);
    return NULL;
}

wk_error *wk_grpc_write_health(const wk_grpc_reply_form *form, wk_str denial, wk_buf *out)
{
    (void)form;
    wk_proto_add_varint(out, CHECK_VALUE,
                        denial.len
                            ? GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING
                            : GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING);
    return NULL;
}
