/* grpc_methods.h: what the files of the gRPC front end share. Thread: the call's loop. */
#pragma once

#include "frontend/grpc_frontend.h"
#include "frontend/grpc_replies.h"
#include "frontend/grpc_request.h"
#include "frontend/grpc_response.h"
#include "frontend/operations.h"

typedef struct wk_grpc_method wk_grpc_method;

struct wk_grpc_method {
    wk_str path;
    wk_operation operation;
    void (*open)(wk_grpc_call *rpc, const wk_grpc_method *method); /* sets events, or finishes */
    wk_grpc_reply_form reply;                                      /* for wk_grpc_control_open */
};

static inline const wk_frontend *wk_grpc_frontend_of(const wk_grpc_call *rpc)
{
    return ((const wk_grpc_frontend *)rpc->context)->frontend;
}

/* Finishes the call with err, and takes it. */
WK_COLD void wk_grpc_fail(wk_grpc_call *rpc, wk_error *err);

/* For a failure that travels in a response: logs it with the status that wk_grpc_fail gives. */
WK_COLD void wk_grpc_note_failure(wk_visit *visit, const wk_error *err);

/* Refuses the operation unless the call has the secret that it needs. */
WK_NODISCARD wk_error *wk_grpc_check_secret(const wk_frontend *frontend, const wk_grpc_call *rpc,
                                            wk_operation operation);

/* ---- grpc_control.c ---- */

void wk_grpc_control_open(wk_grpc_call *rpc, const wk_grpc_method *method);

/* ---- grpc_infer.c and grpc_stream.c ---- */

void wk_grpc_infer_open(wk_grpc_call *rpc, const wk_grpc_method *method);
void wk_grpc_stream_open(wk_grpc_call *rpc, const wk_grpc_method *method);

/* The same stream with the messages of Triton 1's StreamInfer. */
void wk_grpc_stream_open_v1(wk_grpc_call *rpc);

/* Applies a request and the call's metadata to an inference that is open, and submits it. */
WK_NODISCARD wk_error *wk_grpc_submit(const wk_grpc_call *rpc, wk_grpc_request *request,
                                      wk_call *call, wk_result_callback *on_result, void *owner);

/* Its first step, which lets the tracer pick the inference, and its last. */
void wk_grpc_trace(const wk_grpc_call *rpc, wk_call *call);
WK_NODISCARD wk_error *wk_grpc_forward_and_submit(const wk_grpc_call *rpc, wk_call *call,
                                                  wk_result_callback *on_result, void *owner);

/* Sends a message that lies in result, and takes that. */
void wk_grpc_send_pieces(wk_grpc_call *rpc, wk_result *result, const wk_grpc_pieces *message);

/* Sends a result that has no error. Takes it on success. */
WK_NODISCARD wk_error *wk_grpc_send_result(wk_grpc_call *rpc, wk_result *result, wk_grpc_form form);
