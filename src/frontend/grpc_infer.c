/* grpc_infer.c: ModelInfer, and the steps that ModelStreamInfer shares with it. While an inference
 * runs, the gRPC call's `user` is its wk_call. */
#include "frontend/grpc_methods.h"
#include "net/body.h"

wk_error *wk_grpc_submit(const wk_grpc_call *rpc, wk_grpc_request *request, wk_call *call,
                         wk_result_callback *on_result, void *owner)
{
    WK_TRY(wk_grpc_request_apply(request, call));
    const wk_forward *forward = wk_grpc_frontend_of(rpc)->grpc_forward;
    for (const wk_grpc_metadata *entry = rpc->metadata; forward && entry; entry = entry->next)
        WK_TRY(wk_call_forward_header(call, forward, entry->name, entry->value));
    return wk_call_submit(call, on_result, owner);
}

static void free_result(void *result)
{
    wk_result_free(result);
}

wk_error *wk_grpc_send_result(wk_grpc_call *rpc, wk_result *result, wk_grpc_form form)
{
    wk_grpc_pieces message;
    WK_TRY(wk_grpc_response_write(result, form, &message));
    wk_grpc_send(rpc, &(wk_grpc_reply){message.pieces, message.count, free_result, result});
    return NULL;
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
    wk_result_free(result);
    wk_grpc_fail(rpc, err);
}

/* Takes message. */
static wk_error *start(wk_grpc_call *rpc, wk_grpc_message message)
{
    wk_call *call = wk_call_new(wk_grpc_frontend_of(rpc), rpc->loop);
    if (!call) {
        wk_body_free(message.body);
        return wk_error_no_memory();
    }
    rpc->user = call;
    WK_TRY(wk_call_hold(call, wk_body_free, message.body));
    wk_grpc_request request;
    WK_TRY(wk_grpc_request_scan(message.data, &request));
    WK_TRY(wk_call_open(call, request.model, request.version));
    if (wk_call_model(call)->decoupled)
        return wk_errorf(WK_UNSUPPORTED,
                         "ModelInfer RPC doesn't support models with decoupled transaction policy; "
                         "use ModelStreamInfer for model '%.*s'",
                         WK_STR_ARG(request.model));
    return wk_grpc_submit(rpc, &request, call, on_result, rpc);
}

static void on_message(wk_grpc_call *rpc, wk_grpc_message message)
{
    wk_error *err = start(rpc, message);
    if (err) {
        wk_call_close(rpc->user);
        wk_grpc_fail(rpc, err);
    }
}

static void on_cancel(wk_grpc_call *rpc)
{
    wk_call_close(rpc->user);
}

void wk_grpc_infer_open(wk_grpc_call *rpc, const wk_grpc_method *method)
{
    static const wk_grpc_events events = {.message = on_message, .cancel = on_cancel};
    (void)method;
    rpc->events = &events;
}
