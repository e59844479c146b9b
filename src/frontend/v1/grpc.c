/* grpc.c: the methods of Triton 1's service, their gate, and all of them but inference. */
#include "frontend/v1/grpc.h"

#include "base/clock.h"
#include "base/proto_wire.h"
#include "frontend/access.h"
#include "frontend/grpc_methods.h"
#include "frontend/request_log.h"
#include "frontend/v1/control.h"
#include "net/body.h"

#define MAX_MESSAGE_SIZE ((size_t)1 << 20)

/* ---- Requests. Each reader sets the action and the arguments. ---- */

/* The fields of a small message by number. Of one that is repeated, the last counts. */
typedef struct {
    wk_str bytes[5]; /* the ptr of an absent one is NULL */
    uint64_t numbers[5];
    uint32_t last_bytes; /* the last of these to be set, which for a oneof is its choice */
} fields;

static wk_error *read_fields(wk_str message, fields *out)
{
    *out = (fields){0};
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        uint32_t number = field.tag >> 3;
        if (number >= WK_COUNT_OF(out->bytes))
            continue;
        if (field.tag == WK_PROTO_BYTES(number))
            out->bytes[out->last_bytes = number] = field.bytes;
        else if (field.tag == WK_PROTO_VARINT(number))
            out->numbers[number] = field.value;
    }
    if (!reader.malformed)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "Unable to parse request: it is not valid protobuf; a field "
                                     "is cut short or has no such wire type");
}

static wk_str text_of(const fields *message, uint32_t number)
{
    return message->bytes[number].ptr ? message->bytes[number] : WK_STR("");
}

static wk_error *read_status(const fields *request, wk_v1_control *control)
{
    control->errand.arguments.query.model = text_of(request, 1);
    return NULL;
}

static wk_error *read_health(const fields *request, wk_v1_control *control)
{
    wk_str mode = text_of(request, 1);
    control->action = wk_str_eq(mode, WK_STR("live")) ? WK_V1_LIVE : WK_V1_READY;
    if (control->action == WK_V1_LIVE || wk_str_eq(mode, WK_STR("ready")))
        return NULL;
    return wk_errorf(WK_UNKNOWN, "unknown health mode '%.*s'; the modes are 'live' and 'ready'",
                     WK_STR_ARG(mode));
}

static wk_error *read_model_control(const fields *request, wk_v1_control *control)
{
    control->errand.arguments.query.model = text_of(request, 1);
    control->action = request->numbers[2] ? WK_V1_LOAD : WK_V1_UNLOAD;
    if (request->numbers[2] > 1)
        return wk_errorf(WK_INVALID_ARG, "unknown action type %lld; the types are UNLOAD and LOAD",
                         (long long)request->numbers[2]);
    return text_of(request, 1).len ? NULL
                                   : wk_errorf(WK_INVALID_ARG, "the request has no model_name");
}

static wk_error *read_repository(const fields *request, wk_v1_control *control)
{
    (void)control;
    return request->numbers[1]
               ? NULL
               : wk_errorf(WK_UNKNOWN, "unknown repository request type; set index to true");
}

static wk_error *read_registration(const fields *region, wk_v1_control *control)
{
    wk_arguments *arguments = &control->errand.arguments;
    bool is_cuda = region->bytes[3].ptr != NULL;
    if (is_cuda == (region->bytes[2].ptr != NULL))
        return wk_errorf(WK_INVALID_ARG,
                         "register needs either system_shared_memory or cuda_shared_memory");
    fields memory;
    WK_TRY(read_fields(region->bytes[is_cuda ? 3 : 2], &memory));
    arguments->byte_size = region->numbers[4];
    if (is_cuda) {
        control->action = WK_V1_CUDA_REGISTER;
        arguments->raw_handle = text_of(&memory, 1);
        arguments->device_id = (int64_t)memory.numbers[2];
    } else {
        arguments->key = text_of(&memory, 1);
        arguments->offset = memory.numbers[2];
    }
    return NULL;
}

static wk_error *read_shared_memory(const fields *request, wk_v1_control *control)
{
    static const wk_v1_action choices[] = {
        [1] = WK_V1_REGISTER, WK_V1_UNREGISTER, WK_V1_UNREGISTER_ALL, WK_V1_REGIONS};
    if (!request->last_bytes)
        return wk_errorf(WK_UNKNOWN, "unknown sharedmemorycontrol request type; set one of "
                                     "register, unregister, unregister_all and status");
    fields choice;
    WK_TRY(read_fields(request->bytes[request->last_bytes], &choice));
    control->action = choices[request->last_bytes];
    if (control->action == WK_V1_REGISTER || control->action == WK_V1_UNREGISTER)
        control->errand.arguments.query.place = text_of(&choice, 1);
    return control->action == WK_V1_REGISTER ? read_registration(&choice, control) : NULL;
}

/* ---- Calls ---- */

typedef struct {
    const char *name;
    wk_v1_action action;             /* or another with the same access rules */
    void (*open)(wk_grpc_call *rpc); /* for inference */
    wk_error *(*read)(const fields *request, wk_v1_control *control);
} method;

static const method methods[] = {
    {"Infer", WK_V1_INFER, .open = wk_v1_grpc_infer_open},
    {"StreamInfer", WK_V1_INFER, .open = wk_grpc_stream_open_v1},
    {"Status", WK_V1_STATUS, .read = read_status},
    {"Health", WK_V1_READY, .read = read_health},
    {"ModelControl", WK_V1_LOAD, .read = read_model_control},
    {"Repository", WK_V1_INDEX, .read = read_repository},
    {"SharedMemoryControl", WK_V1_REGIONS, .read = read_shared_memory},
};

/* From a call's message until its answer. */
typedef struct {
    wk_v1_control control;
    wk_grpc_call *rpc; /* NULL once it is cancelled */
    void *body;
    uint64_t start_ns;
} control_call;

/* Takes err. */
static void fail(wk_grpc_call *rpc, wk_error *err)
{
    if (wk_error_is_denial(err)) {
        wk_grpc_fail(rpc, err);
        return;
    }
    wk_v1_grpc_send_failure(rpc, err, NULL);
    wk_grpc_finish(rpc, WK_GRPC_OK, WK_STR(""));
}

static wk_error *send_answer(const control_call *call, wk_str answer)
{
    wk_arena arena = {0};
    wk_v1_writer w = {.arena = &arena, .form = WK_V1_BINARY};
    size_t mark = wk_v1_open(&w, WK_V1_KEY("request_status", 1));
    wk_v1_put_status(&w, call->control.errand.frontend->v1, NULL);
    wk_v1_close(&w, mark);
    bool is_check = wk_operation_is_check(call->control.errand.operation);
    if (is_check && !answer.len)
        wk_v1_put_unsigned(&w, WK_V1_KEY("health", 2), true);

    wk_str pieces[2] = {[1] = answer};
    wk_error *err = wk_v1_written(&w, &pieces[0]);
    if (!err) {
        wk_v1_control_count(&call->control, call->start_ns);
        wk_grpc_send(call->rpc,
                     &(wk_grpc_reply){.pieces = pieces, .piece_count = is_check ? 1 : 2});
        wk_grpc_finish(call->rpc, WK_GRPC_OK, WK_STR(""));
    }
    wk_arena_fini(&arena);
    return err;
}

static void on_done(wk_errand *errand, wk_error *err, wk_str answer)
{
    control_call *call = WK_CONTAINER_OF(errand, control_call, control.errand);
    if (call->rpc && !err)
        err = send_answer(call, answer);
    if (call->rpc && err)
        fail(call->rpc, err);
    else
        wk_error_free(err);
    wk_body_free(call->body);
    free(call);
}

static wk_error *check_secret(const wk_frontend *frontend, const void *rpc, wk_operation operation)
{
    return wk_grpc_check_secret(frontend, rpc, operation);
}

static wk_error *prepare(control_call *call, const method *called, wk_str message)
{
    if (message.len > MAX_MESSAGE_SIZE)
        return wk_errorf(WK_INVALID_ARG,
                         "the request has %zu bytes, and the limit for this method is %zu",
                         message.len, MAX_MESSAGE_SIZE);
    fields request;
    WK_TRY(read_fields(message, &request));
    WK_TRY(called->read(&request, &call->control));
    WK_TRY(wk_v1_control_admit(&call->control, (wk_v1_gate){check_secret, call->rpc}));
    return wk_operation_admit(call->control.errand.frontend, wk_v1_operation(call->control.action));
}

static void on_cancel(wk_grpc_call *rpc)
{
    ((control_call *)rpc->user)->rpc = NULL;
}

static void start_errand(wk_grpc_call *rpc, wk_grpc_message message)
{
    static const wk_grpc_events events = {.cancel = on_cancel};
    const method *called = rpc->user;
    control_call *call = malloc(sizeof *call);
    if (!call) {
        wk_body_free(message.body);
        fail(rpc, wk_error_no_memory());
        return;
    }
    *call = (control_call){.control = {.errand = {.frontend = wk_grpc_frontend_of(rpc),
                                                  .claim = wk_grpc_claim(rpc),
                                                  .done = on_done},
                                       .action = called->action,
                                       .form = WK_V1_ANSWER_GRPC},
                           .rpc = rpc,
                           .body = message.body,
                           .start_ns = wk_now_ns()};
    rpc->events = &events;
    rpc->user = call;
    wk_error *err = prepare(call, called, message.data);
    wk_note_query(rpc->visit, &call->control.errand.arguments.query);
    if (err)
        on_done(&call->control.errand, err, WK_STR(""));
    else
        wk_v1_control_start(&call->control, rpc->loop);
}

static void ignore_cancel(wk_grpc_call *rpc)
{
    (void)rpc;
}

static const method *find_method(wk_str path)
{
    wk_str prefix = WK_STR("/" WK_V1_GRPC_SERVICE "/");
    if (!wk_str_starts(path, prefix))
        return NULL;
    wk_str name = {path.ptr + prefix.len, path.len - prefix.len};
    for (size_t i = 0; i < WK_COUNT_OF(methods); i++)
        if (wk_str_eq(name, wk_str_of(methods[i].name)))
            return &methods[i];
    return NULL;
}

bool wk_v1_grpc_open(wk_grpc_call *rpc)
{
    static const wk_grpc_events events = {.message = start_errand, .cancel = ignore_cancel};
    const method *called = find_method(rpc->path);
    if (!called)
        return false;
    const wk_grpc_frontend *grpc = rpc->context;
    wk_operation operation = wk_v1_operation(called->action);
    wk_error *err = wk_grpc_permit_head(rpc, operation);
    if (!err)
        err = wk_grpc_check_secret(grpc->frontend, rpc, operation);
    if (!err && called->open)
        err = wk_operation_admit(grpc->frontend, operation);
    if (err && called->open == wk_grpc_stream_open_v1) {
        wk_grpc_fail(rpc, err); /* a response would answer no request */
    } else if (err) {
        fail(rpc, err);
    } else if (called->open) {
        rpc->compression_level = (int)grpc->compression;
        called->open(rpc);
    } else {
        rpc->events = &events;
        rpc->user = (void *)called;
    }
    return true;
}
