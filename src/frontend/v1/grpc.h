/* grpc.h: Triton 1's API over gRPC. A failure travels in a response, and the call ends with OK,
 * unless its API key is refused. Thread: the call's loop. */
#pragma once

#include "frontend/v1/infer.h"
#include "net/grpc_server.h"

#define WK_V1_GRPC_SERVICE "nvidia.inferenceserver.GRPCService"

/* Sets the call's events, or finishes it. False, and nothing done, if the service has no such
 * method. */
bool wk_v1_grpc_open(wk_grpc_call *rpc);

/* Takes err, and sends it as a response of any method. echo is NULL unless that is an inference. */
WK_COLD void wk_v1_grpc_send_failure(wk_grpc_call *rpc, wk_error *err, const wk_v1_echo *echo);

/* ---- grpc_infer.c: Infer, and the steps that StreamInfer shares with it ---- */

void wk_v1_grpc_infer_open(wk_grpc_call *rpc);

/* Reads an InferRequest, which lasts as long as the call, and submits it. *echo starts zeroed, and
 * is good for a response whatever happens. */
WK_NODISCARD wk_error *wk_v1_grpc_submit(const wk_grpc_call *rpc, wk_str message, wk_call *call,
                                         wk_v1_echo *echo, wk_result_callback *on_result,
                                         void *owner);

/* Takes result, and sends it or its error. */
void wk_v1_grpc_send_result(wk_grpc_call *rpc, wk_result *result, const wk_v1_echo *echo);
