/* grpc_infer.c: Infer, and the steps that StreamInfer shares with it; see grpc.h. */
#include "base/proto_wire.h"
#include "frontend/access.h"
#include "frontend/grpc_methods.h"
#include "frontend/v1/grpc.h"
#include "frontend/v1/service.h"
#include "net/body.h"

enum {
    MODEL_NAME = 1,
    MODEL_VERSION,
    META_DATA,
    RAW_INPUT
};
enum {
    RAW_OUTPUT = 3
};

/* A tensor up to this size is written in line: a piece of its own would cost more. */
#define SMALL_TENSOR_SIZE ((size_t)128)

/* ---- Requests ---- */

typedef struct {
    wk_str model;
    int64_t version;
    wk_v1_header header;
    wk_str raw; /* from the first raw_input on */
} request;

static wk_error *read_request(wk_str message, wk_arena *arena, request *out)
{
    wk_proto_reader reader = {.rest = message};
    wk_proto_field field;
    for (wk_str from = message; wk_proto_next(&reader, &field); from = reader.rest) {
        if (field.tag == WK_PROTO_BYTES(MODEL_NAME))
            out->model = field.bytes;
        else if (field.tag == WK_PROTO_VARINT(MODEL_VERSION))
            out->version = (int64_t)field.value;
        else if (field.tag == WK_PROTO_BYTES(META_DATA))
            WK_TRY(wk_v1_header_from_wire(field.bytes, arena, &out->header));
        else if (field.tag == WK_PROTO_BYTES(RAW_INPUT) && !out->raw.ptr)
            out->raw = from;
    }
    if (!reader.malformed)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "Unable to parse request: the InferRequest is not valid "
                                     "protobuf; a field is cut short or has no such wire type");
}

wk_error *wk_v1_grpc_submit(const wk_grpc_call *rpc, wk_str message, wk_call *call,
                            wk_v1_echo *echo, wk_result_callback *on_result, void *owner)
{
    request r = {.model = WK_STR("")};
    wk_error *err = read_request(message, wk_call_arena(call), &r);
    echo->id = r.header.id;
    WK_TRY(err);
    WK_TRY(wk_call_permit(call, wk_grpc_claim(rpc), r.model));

    char digits[WK_DECIMAL_MAX];
    char *end = r.version == WK_ANY_VERSION ? digits : wk_print_i64(digits, r.version);
    err = wk_v1_open_error(wk_call_open(call, r.model, (wk_str){digits, (size_t)(end - digits)}),
                           r.model);
    if (err)
        return r.version ? err
                         : wk_error_append(err, " (model_version is 0; -1 means the highest)");
    wk_grpc_trace(rpc, call);
    WK_TRY(wk_v1_apply(call, &r.header, (wk_v1_data){r.raw, RAW_INPUT}, echo));
    return wk_grpc_forward_and_submit(rpc, call, on_result, owner);
}

/* ---- Responses ---- */

static void put_head(wk_v1_writer *w, const wk_grpc_call *rpc, const wk_error *err,
                     const wk_result *result, const wk_v1_echo *echo)
{
    size_t mark = wk_v1_open(w, WK_V1_KEY("request_status", 1));
    wk_v1_put_status(w, wk_grpc_frontend_of(rpc)->v1, err);
    wk_v1_close(w, mark);
    if (!echo)
        return;
    mark = wk_v1_open(w, WK_V1_KEY("meta_data", 2));
    wk_v1_put_response(w, result, echo);
    wk_v1_close(w, mark);
}

void wk_v1_grpc_send_failure(wk_grpc_call *rpc, wk_error *err, const wk_v1_echo *echo)
{
    if (!rpc->events || !rpc->events->end) /* each message of a stream has a visit of its own */
        wk_grpc_note_failure(rpc->visit, err);
    wk_arena arena = {0};
    wk_v1_writer w = {.arena = &arena, .form = WK_V1_BINARY};
    put_head(&w, rpc, err, NULL, echo);
    wk_error_free(err);
    wk_str bytes;
    err = wk_v1_written(&w, &bytes);
    if (err)
        bytes = WK_STR("\x0a\x02\x08\x06"); /* request_status { code: UNAVAILABLE } */
    wk_error_free(err);
    wk_grpc_send(rpc, &(wk_grpc_reply){.pieces = &bytes, .piece_count = 1});
    wk_arena_fini(&arena);
}

/* Large outputs stay where they are. The pieces between them lie in the writer's memory, which an
 * arena keeps also once the writer has outgrown it. */
static wk_error *write_result(const wk_grpc_call *rpc, wk_result *result, const wk_v1_echo *echo,
                              wk_grpc_pieces *out)
{
    size_t output_count = wk_v1_output_count(result, echo);
    *out = (wk_grpc_pieces){
        .pieces = wk_arena_alloc(&result->arena, (2 * output_count + 1) * sizeof(wk_str))};
    if (!out->pieces)
        return wk_error_no_memory();
    wk_v1_writer w = {.arena = &result->arena, .form = WK_V1_BINARY};
    put_head(&w, rpc, NULL, result, echo);

    size_t start = 0;
    for (size_t i = 0; i < output_count; i++) {
        wk_str data = result->outputs[i].data;
        wk_v1_put_length(&w, RAW_OUTPUT, data.len);
        if (data.len <= SMALL_TENSOR_SIZE) {
            wk_v1_put_raw(&w, data);
        } else if (!w.failed) {
            out->pieces[out->count++] = (wk_str){w.ptr + start, w.len - start};
            out->pieces[out->count++] = data;
            out->size += data.len;
            start = w.len;
        }
    }
    wk_str all;
    WK_TRY(wk_v1_written(&w, &all));
    out->pieces[out->count++] = (wk_str){all.ptr + start, all.len - start};
    out->size += all.len;
    if (out->size <= WK_GRPC_MAX_MESSAGE_SIZE)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "Response has byte size %zu which exceeds gRPC's byte size limit %zu.",
                     out->size, WK_GRPC_MAX_MESSAGE_SIZE);
}

void wk_v1_grpc_send_result(wk_grpc_call *rpc, wk_result *result, const wk_v1_echo *echo)
{
    wk_grpc_pieces message;
    wk_error *err =
        result->error ? wk_error_copy(result->error) : write_result(rpc, result, echo, &message);
    if (!err) {
        wk_grpc_send_pieces(rpc, result, &message);
        return;
    }
    wk_mark_now(result->sample, "GRPC_SEND_START");
    wk_v1_grpc_send_failure(rpc, err, echo);
    wk_mark_now(result->sample, "GRPC_SEND_END");
    wk_result_free(result);
}

/* ---- Infer. While it runs, the gRPC call's `user` is its wk_call. ---- */

/* In the call's arena. */
typedef struct {
    wk_grpc_call *rpc;
    wk_v1_echo echo;
} inference;

static void on_result(void *owner, wk_result *result)
{
    inference self = *(inference *)owner;
    wk_call_close(self.rpc->user);
    wk_v1_grpc_send_result(self.rpc, result, &self.echo);
    wk_grpc_finish(self.rpc, WK_GRPC_OK, WK_STR(""));
}

/* Takes message. */
static wk_error *prepare(wk_grpc_call *rpc, wk_grpc_message message, bool is_late, inference **out)
{
    wk_call *call = rpc->user = wk_call_new(wk_grpc_frontend_of(rpc), rpc->loop);
    inference *self = *out = call ? wk_arena_alloc(wk_call_arena(call), sizeof *self) : NULL;
    if (!self) {
        wk_body_free(message.body);
        return wk_error_no_memory();
    }
    *self = (inference){.rpc = rpc};
    wk_call_set_visit(call, rpc->visit);
    wk_call_set_late(call, is_late);
    return wk_call_hold(call, wk_body_free, message.body);
}

/* Takes err. self may be NULL. */
static void refuse(wk_grpc_call *rpc, const inference *self, wk_error *err)
{
    wk_call *call = rpc->user;
    wk_sample *sample = call ? wk_call_sample(call) : NULL;
    wk_mark_now(sample, "GRPC_SEND_START");
    if (wk_error_is_denial(err)) {
        wk_grpc_fail(rpc, err);
    } else {
        wk_v1_grpc_send_failure(rpc, err, self ? &self->echo : NULL);
        wk_grpc_finish(rpc, WK_GRPC_OK, WK_STR(""));
    }
    wk_mark_now(sample, "GRPC_SEND_END");
    wk_call_close(call);
}

static void start(void *owner, wk_str message)
{
    inference *self = owner;
    wk_grpc_call *rpc = self->rpc;
    wk_error *err = wk_v1_grpc_submit(rpc, message, rpc->user, &self->echo, on_result, self);
    if (err && !wk_call_awaits_model(rpc->user, &err, start, self, message))
        refuse(rpc, self, err);
}

static void take_message(wk_grpc_call *rpc, wk_grpc_message message, bool is_late)
{
    inference *self;
    wk_error *err = prepare(rpc, message, is_late, &self);
    if (err)
        refuse(rpc, self, err);
    else
        start(self, message.data);
}

static void on_message(wk_grpc_call *rpc, wk_grpc_message message)
{
    take_message(rpc, message, false);
}

static void on_late_message(wk_grpc_call *rpc, wk_grpc_message message)
{
    take_message(rpc, message, true);
}

static void on_cancel(wk_grpc_call *rpc)
{
    wk_call_close(rpc->user);
}

void wk_v1_grpc_infer_open(wk_grpc_call *rpc)
{
    static const wk_grpc_events events = {.message = on_message, .cancel = on_cancel};
    static const wk_grpc_events late_events = {.message = on_late_message, .cancel = on_cancel};
    rpc->events = wk_frontend_is_draining(wk_grpc_frontend_of(rpc)) ? &late_events : &events;
}
