/* grpc_frontend.h: KServe v2 over gRPC, with Triton's extensions; Triton 1's service; and gRPC's
 * health check. */
#pragma once

#include "frontend/frontend.h"
#include "net/grpc_server.h"

/* Of inference replies, for the clients that accept it. The values are zlib's levels. */
typedef enum {
    WK_GRPC_COMPRESS_NONE = 0,
    WK_GRPC_COMPRESS_LOW = 1,
    WK_GRPC_COMPRESS_MEDIUM = 6,
    WK_GRPC_COMPRESS_HIGH = 9,
} wk_grpc_compression;

typedef struct {
    wk_keepalive keepalive;
    uint64_t read_timeout_ns; /* as in wk_grpc_server */
    wk_grpc_compression compression;
} wk_grpc_settings;

/* Its members are private to the gRPC front end. It needs no clean-up. */
typedef struct {
    const wk_frontend *frontend;
    wk_grpc_compression compression;
    uint64_t control_delay_ns; /* a hook for Triton's tests */
    wk_grpc_server server;
} wk_grpc_frontend;

/* Fills *grpc and returns what a listener needs. Copies *settings. Borrows grpc and frontend until
 * that listener is freed. */
wk_service wk_grpc_frontend_init(wk_grpc_frontend *grpc, const wk_frontend *frontend,
                                 const wk_grpc_settings *settings);
