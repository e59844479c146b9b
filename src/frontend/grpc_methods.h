/* grpc_methods.h: what the files of the gRPC front end share. Thread: the call's loop. */
#pragma once

#include "frontend/grpc_frontend.h"
#include "frontend/grpc_request.h"
#include "frontend/grpc_response.h"
#include "frontend/operations.h"

#include <protobuf-c/protobuf-c.h>

typedef struct wk_grpc_method wk_grpc_method;

/* Adds a control method's reply to out. */
typedef wk_error *wk_grpc_answer(const wk_grpc_method *method, const wk_frontend *frontend,
                                 wk_str request, wk_buf *out);

struct wk_grpc_method {
    wk_str path;
    wk_operation operation;

    /* Sets the call's events, or finishes it. NULL where wk_operation_admit always refuses. */
    void (*open)(wk_grpc_call *rpc, const wk_grpc_method *method);
    wk_grpc_answer *answer;

    /* For wk_grpc_answer_json: the reply's type, and the field of it that the JSON stands for, or
     * NULL for the whole. */
    const ProtobufCMessageDescriptor *reply;
    const char *reply_field;
};

static inline const wk_frontend *wk_grpc_frontend_of(const wk_grpc_call *rpc)
{
    return ((const wk_grpc_frontend *)rpc->context)->frontend;
}

/* Finishes the call with err, and takes it. */
WK_COLD void wk_grpc_fail(wk_grpc_call *rpc, wk_error *err);

/* ---- grpc_control.c ---- */

void wk_grpc_control_open(wk_grpc_call *rpc, const wk_grpc_method *method);

wk_grpc_answer wk_grpc_answer_check, wk_grpc_answer_health, wk_grpc_answer_json,
    wk_grpc_answer_nothing;

/* ---- grpc_infer.c and grpc_stream.c ---- */

void wk_grpc_infer_open(wk_grpc_call *rpc, const wk_grpc_method *method);
void wk_grpc_stream_open(wk_grpc_call *rpc, const wk_grpc_method *method);

/* Applies a request and the call's metadata to an inference that is open, and submits it. */
WK_NODISCARD wk_error *wk_grpc_submit(const wk_grpc_call *rpc, wk_grpc_request *request,
                                      wk_call *call, wk_result_callback *on_result, void *owner);

/* Sends a result that has no error. Takes it on success. */
WK_NODISCARD wk_error *wk_grpc_send_result(wk_grpc_call *rpc, wk_result *result, wk_grpc_form form);
