/* grpc_response.h: writes inference responses as pieces of a message, leaving each tensor where the
 * model put it. Text that is not UTF-8 is mended, since a client would refuse the whole message. */
#pragma once

#include "frontend/result.h"

typedef struct {
    wk_str *pieces;
    size_t count;
    size_t size; /* of them all */
} wk_grpc_pieces;

typedef enum {
    WK_GRPC_UNARY,  /* a ModelInferResponse */
    WK_GRPC_STREAM, /* a ModelStreamInferResponse, with triton_final_response */
} wk_grpc_form;

/* For a result with no error. The pieces last until it is freed. Fails if they exceed gRPC's limit
 * on a message. */
WK_NODISCARD wk_error *wk_grpc_response_write(wk_result *result, wk_grpc_form form,
                                              wk_grpc_pieces *out);

/* A ModelStreamInferResponse without tensors: a failure, or a bare final flag. */
typedef struct {
    const wk_error *error; /* may be NULL */
    wk_str id;
    wk_str model; /* empty where the request never reached it; the flag is then left out too */
    wk_str version;
    bool final;
} wk_grpc_notice;

/* The pieces live in arena. */
WK_NODISCARD wk_error *wk_grpc_notice_write(const wk_grpc_notice *notice, wk_arena *arena,
                                            wk_grpc_pieces *out);
