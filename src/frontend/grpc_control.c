/* grpc_control.c: the methods other than inference. Each is answered at once, from a shared
 * operation; where that gives JSON, the reply's schema turns it into a message. */
#include "base/proto_wire.h"
#include "config/message_json.h"
#include "frontend/grpc_methods.h"
#include "net/body.h"

#include "health.pb-c.h"

/* Every request has its fields under these numbers, and a check's reply has its one field first. */
enum {
    REQUEST_NAME = 1,
    REQUEST_VERSION = 2,
    REQUEST_READY = 2,
    REPLY_VALUE = 1
};

static wk_error *read_query(const wk_grpc_method *method, wk_str request, wk_query *out)
{
    wk_query query = {.model = WK_STR(""), .version = WK_STR("")};
    wk_proto_reader reader = {.rest = request};
    wk_proto_field field;
    while (wk_proto_next(&reader, &field)) {
        if (field.tag == WK_PROTO_BYTES(REQUEST_NAME))
            query.model = field.bytes;
        else if (field.tag == WK_PROTO_BYTES(REQUEST_VERSION))
            query.version = field.bytes;
        else if (field.tag == WK_PROTO_VARINT(REQUEST_READY))
            query.ready_only = field.value != 0;
    }
    if (reader.malformed)
        return wk_errorf(WK_INVALID_ARG,
                         "Unable to parse request: the message for %.*s is not valid protobuf",
                         WK_STR_ARG(method->path));

    wk_operation operation = method->operation;
    if (operation == WK_OP_REPOSITORY_INDEX && query.model.len)
        return wk_errorf(WK_UNSUPPORTED,
                         "'repository_name' specification is not supported: found '%.*s'; leave it "
                         "empty to list every repository",
                         WK_STR_ARG(query.model));
    bool names_model = operation == WK_OP_MODEL_READY || operation == WK_OP_MODEL_METADATA ||
                       operation == WK_OP_MODEL_CONFIG || operation == WK_OP_MODEL_STATISTICS;
    *out = names_model ? query : (wk_query){.ready_only = query.ready_only};
    return NULL;
}

static wk_error *check(const wk_grpc_method *method, const wk_frontend *frontend, wk_str request,
                       bool *out)
{
    wk_query query;
    WK_TRY(read_query(method, request, &query));
    return wk_operation_check(frontend, method->operation, &query, out);
}

wk_error *wk_grpc_answer_check(const wk_grpc_method *method, const wk_frontend *frontend,
                               wk_str request, wk_buf *out)
{
    bool holds = false;
    WK_TRY(check(method, frontend, request, &holds));
    if (holds)
        wk_proto_add_varint(out, REPLY_VALUE, true);
    return NULL;
}

wk_error *wk_grpc_answer_health(const wk_grpc_method *method, const wk_frontend *frontend,
                                wk_str request, wk_buf *out)
{
    bool ready = false;
    WK_TRY(check(method, frontend, request, &ready));
    wk_proto_add_varint(out, REPLY_VALUE,
                        ready
                            ? GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
                            : GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING);
    return NULL;
}

/* No shared-memory region can be registered, so there is none to list or to unregister. */
wk_error *wk_grpc_answer_nothing(const wk_grpc_method *method, const wk_frontend *frontend,
                                 wk_str request, wk_buf *out)
{
    (void)frontend, (void)out;
    wk_query query;
    return read_query(method, request, &query);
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
    if (!err || err == wk_error_no_memory())
        return err;
    /* The JSON is the server's own, so the fault is not the caller's. */
    wk_error *ours =
        wk_errorf(WK_INTERNAL, "cannot make the %s: %s", type->short_name, err->message);
    wk_error_free(err);
    return ours;
}

wk_error *wk_grpc_answer_json(const wk_grpc_method *method, const wk_frontend *frontend,
                              wk_str request, wk_buf *out)
{
    wk_query query;
    WK_TRY(read_query(method, request, &query));
    wk_buf json = {0};
    if (method->reply_field)
        wk_buf_addf(&json, "{\"%s\":", method->reply_field);
    wk_error *err = wk_operation_run(frontend, method->operation, &query, &json);
    if (method->reply_field)
        wk_buf_add_char(&json, '}');
    if (!err)
        err = json.failed ? wk_error_no_memory() : pack(method->reply, wk_buf_str(&json), out);
    wk_buf_fini(&json);
    return err;
}

static void on_message(wk_grpc_call *rpc, wk_grpc_message message)
{
    const wk_grpc_method *method = rpc->user;
    wk_buf reply = {0};
    wk_error *err = method->answer(method, wk_grpc_frontend_of(rpc), message.data, &reply);
    wk_body_free(message.body);
    if (!err && reply.failed)
        err = wk_error_no_memory();
    if (err) {
        wk_grpc_fail(rpc, err);
    } else {
        wk_str bytes = wk_buf_str(&reply);
        wk_grpc_send(rpc, &(wk_grpc_reply){.pieces = &bytes, .piece_count = 1});
        wk_grpc_finish(rpc, WK_GRPC_OK, WK_STR(""));
    }
    wk_buf_fini(&reply);
}

static void on_cancel(wk_grpc_call *rpc)
{
    (void)rpc;
}

void wk_grpc_control_open(wk_grpc_call *rpc, const wk_grpc_method *method)
{
    static const wk_grpc_events events = {.message = on_message, .cancel = on_cancel};
    rpc->events = &events;
    rpc->user = (void *)method;
}
