/* status.c: see status.h. */
#include "frontend/status.h"

static const struct {
    int http;
    int grpc;
} statuses[] = {
    [WK_UNKNOWN] = {.http = 400, .grpc = 2},        [WK_INTERNAL] = {.http = 500, .grpc = 13},
    [WK_NOT_FOUND] = {.http = 404, .grpc = 5},      [WK_INVALID_ARG] = {.http = 400, .grpc = 3},
    [WK_UNAVAILABLE] = {.http = 503, .grpc = 14},   [WK_UNSUPPORTED] = {.http = 501, .grpc = 12},
    [WK_ALREADY_EXISTS] = {.http = 400, .grpc = 6}, [WK_CANCELLED] = {.http = 400, .grpc = 1},
};

/* A backend may make an error with any number for a code. */
static wk_code known(unsigned code)
{
    return code < WK_COUNT_OF(statuses) ? (wk_code)code : WK_UNKNOWN;
}

int wk_code_http_status(wk_code code)
{
    return statuses[known(code)].http;
}

int wk_code_grpc_status(wk_code code)
{
    return statuses[known(code)].grpc;
}
