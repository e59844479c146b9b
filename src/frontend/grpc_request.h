/* grpc_request.h: reads a ModelInferRequest into a call, with no tree in between. Fields may come
 * in any order, and unknown ones are skipped. */
#pragma once

#include "frontend/call.h"

/* Borrows the message. */
typedef struct {
    wk_str model;
    wk_str version;
    wk_str id;
    bool wants_empty_final; /* known after wk_grpc_request_apply */

    wk_str details; /* from the first parameter, input or output to the end of the last */
    wk_str raw;     /* from the first entry of raw_input_contents on */
    size_t raw_count;
    size_t shared_input_count;
} wk_grpc_request;

/* Finds the model and the id. After an error *out holds what came before it. */
WK_NODISCARD wk_error *wk_grpc_request_scan(wk_str message, wk_grpc_request *out);

/* Describes the request to a call that is open on its model. The message must last as long. */
WK_NODISCARD wk_error *wk_grpc_request_apply(wk_grpc_request *request, wk_call *call);
