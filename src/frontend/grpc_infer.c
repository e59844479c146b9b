/* grpc_infer.c: ModelInfer, and the steps that ModelStreamInfer shares with it. While an inference
 * runs, the gRPC call's `user` is its wk_call. */
#include "frontend/access.h"
#include "frontend/base64.h"
#include "frontend/grpc_methods.h"
#include "net/body.h"
#include "net/http2_outbox.h"

static wk_str metadata_value(const wk_grpc_call *rpc, wk_str name)
{
    for (const wk_grpc_metadata *entry = rpc->metadata; entry; entry = entry->next)
        if (wk_str_eq(entry->name, name))
            return entry->value;
    return WK_STR("");
}

/* The wait for the message is taken to be this turn of the loop, in which its end was read. */
static WK_COLD void trace(const wk_grpc_call *rpc, wk_call *call)
{
    wk_sample *sample = wk_call_trace(call, metadata_value(rpc, WK_STR("traceparent")),
                                      metadata_value(rpc, WK_STR("tracestate")));
    if (sample)
        wk_sample_mark(sample, "GRPC_WAITREAD_START", wk_loop_now_ns(rpc->loop));
    wk_mark_now(sample, "GRPC_WAITREAD_END");
}

void wk_grpc_trace(const wk_grpc_call *rpc, wk_call *call)
{
    if (wk_call_may_trace(wk_grpc_frontend_of(rpc)))
        trace(rpc, call);
}

/* It may hold several values, joined by commas. As in Triton, each ends at its first NUL. */
static WK_COLD wk_error *forward_binary(wk_call *call, const wk_forward *forward,
                                        const wk_grpc_metadata *entry)
{
    const char *name;
    WK_TRY(wk_argument_text(wk_call_arena(call), "header name", entry->name, &name));
    if (!wk_forward_matches(forward, name))
        return NULL;
    wk_str rest = entry->value;
    do {
        wk_str value = wk_str_cut(&rest, ',');
        char *copy = wk_arena_copy(wk_call_arena(call), value.ptr, value.len);
        if (!copy)
            return wk_error_no_memory();
        WK_TRY(wk_error_wrap(wk_base64_decode(copy, value.len, &value), "metadata '%s'", name));
        value.len = strnlen(value.ptr, value.len);
        WK_TRY(wk_call_forward_header(call, forward, entry->name, value));
    } while (rest.len);
    return NULL;
}

wk_error *wk_grpc_forward_and_submit(const wk_grpc_call *rpc, wk_call *call,
                                     wk_result_callback *on_result, void *owner)
{
    const wk_forward *forward = wk_grpc_frontend_of(rpc)->grpc_forward;
    for (const wk_grpc_metadata *entry = rpc->metadata; forward && entry; entry = entry->next)
        WK_TRY(wk_str_ends(entry->name, WK_STR("-bin"))
                   ? forward_binary(call, forward, entry)
                   : wk_call_forward_header(call, forward, entry->name, entry->value));
    /* A stream's deadline is for all of it, and says nothing of one request. */
    if (rpc->deadline_ns && !rpc->events->end) {
        uint64_t now_ns = wk_now_ns();
        uint64_t left_ns = rpc->deadline_ns > now_ns ? rpc->deadline_ns - now_ns : 0;
        WK_TRY(wk_call_set_deadline(call, left_ns / WK_US));
    }
    return wk_call_submit(call, on_result, owner);
}

wk_error *wk_grpc_submit(const wk_grpc_call *rpc, wk_grpc_request *request, wk_call *call,
                         wk_result_callback *on_result, void *owner)
{
    wk_grpc_trace(rpc, call);
    WK_TRY(wk_grpc_request_apply(request, call));
    return wk_grpc_forward_and_submit(rpc, call, on_result, owner);
}

static void result_sent(void *object)
{
    wk_result *result = object;
    wk_mark_now(result->sample, "GRPC_SEND_END");
    wk_result_free(result);
}

void wk_grpc_send_pieces(wk_grpc_call *rpc, wk_result *result, const wk_grpc_pieces *message)
{
    if (message->size >= WK_HTTP2_OUTBOX_LEND_SIZE)
        wk_result_unpin(result);
    wk_mark_now(result->sample, "GRPC_SEND_START");
    wk_grpc_send(rpc, &(wk_grpc_reply){message->pieces, message->count, result_sent, result});
}

wk_error *wk_grpc_send_result(wk_grpc_call *rpc, wk_result *result, wk_grpc_form form)
{
    wk_grpc_pieces message;
    WK_TRY(wk_grpc_response_write(result, form, &message));
    wk_grpc_send_pieces(rpc, result, &message);
    return NULL;
}

/* Takes err. sample may be NULL. */
static WK_COLD void fail(wk_grpc_call *rpc, wk_sample *sample, wk_error *err)
{
    wk_mark_now(sample, "GRPC_SEND_START");
    if (err->code == WK_UNAVAILABLE && rpc->deadline_ns &&
        strstr(err->message, WHELK_DEADLINE_MESSAGE)) {
        /* The status that the client would get later anyway. */
        wk_grpc_finish(rpc, WK_GRPC_DEADLINE_EXCEEDED, wk_str_of(err->message));
        wk_error_free(err);
    } else {
        wk_grpc_fail(rpc, err);
    }
    wk_mark_now(sample, "GRPC_SEND_END");
}

static void on_result(void *owner, wk_result *result)
{
    wk_grpc_call *rpc = owner;
    wk_call_close(rpc->user);
    wk_error *err = result->error ? wk_error_copy(result->error)
                                  : wk_grpc_send_result(rpc, result, WK_GRPC_UNARY);
    if (!err) {
        wk_grpc_finish(rpc, WK_GRPC_OK, WK_STR(""));
        return;
    }
    fail(rpc, result->sample, err);
    wk_result_free(result);
}

static wk_error *submit(wk_grpc_call *rpc, wk_str message)
{
    wk_call *call = rpc->user;
    wk_grpc_request request;
    WK_TRY(wk_grpc_request_scan(message, &request));
    wk_visit_note(rpc->visit, WK_VISIT_ID, request.id);
    WK_TRY(wk_call_permit(call, wk_grpc_claim(rpc), request.model));
    WK_TRY(wk_call_open(call, request.model, request.version));
    if (wk_call_model(call)->decoupled)
        return wk_errorf(WK_UNSUPPORTED,
                         "ModelInfer RPC doesn't support models with decoupled transaction policy; "
                         "use ModelStreamInfer for model '%.*s'",
                         WK_STR_ARG(request.model));
    return wk_grpc_submit(rpc, &request, call, on_result, rpc);
}

/* Takes err. */
static void refuse(wk_grpc_call *rpc, wk_error *err)
{
    wk_call *call = rpc->user;
    fail(rpc, call ? wk_call_sample(call) : NULL, err);
    wk_call_close(call);
}

static void start(void *owner, wk_str message)
{
    wk_grpc_call *rpc = owner;
    wk_error *err = submit(rpc, message);
    if (err && !wk_call_awaits_model(rpc->user, &err, start, rpc, message))
        refuse(rpc, err);
}

static void take_message(wk_grpc_call *rpc, wk_grpc_message message, bool is_late)
{
    wk_call *call = rpc->user = wk_call_new(wk_grpc_frontend_of(rpc), rpc->loop);
    if (!call) {
        wk_body_free(message.body);
        refuse(rpc, wk_error_no_memory());
        return;
    }
    wk_call_set_visit(call, rpc->visit);
    wk_call_set_late(call, is_late);
    wk_error *err = wk_call_hold(call, wk_body_free, message.body);
    if (err)
        refuse(rpc, err);
    else
        start(rpc, message.data);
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

void wk_grpc_infer_open(wk_grpc_call *rpc, const wk_grpc_method *method)
{
    static const wk_grpc_events events = {.message = on_message, .cancel = on_cancel};
    static const wk_grpc_events late_events = {.message = on_late_message, .cancel = on_cancel};
    (void)method;
    rpc->events = wk_frontend_is_draining(wk_grpc_frontend_of(rpc)) ? &late_events : &events;
}
