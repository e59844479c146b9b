/* service.h: what the two protocols of Triton 1's API share. Thread: any. */
#pragma once

#include "frontend/v1/writer.h"
#include "whelk/whelk.h"

#include <stdatomic.h>

/* The kinds of request that the status counts. */
typedef enum {
    WK_V1_COUNT_STATUS,
    WK_V1_COUNT_HEALTH,
    WK_V1_COUNT_MODEL_CONTROL,
    WK_V1_COUNT_SHARED_MEMORY,
    WK_V1_COUNT_REPOSITORY,
    WK_V1_COUNTERS,
} wk_v1_counter;

/* The atomics are relaxed: they are only shown. */
typedef struct wk_v1_service {
    wk_arena arena;
    const char *id;
    const char *version;
    uint64_t start_ns;
    struct {
        atomic_uint_fast64_t count;
        atomic_uint_fast64_t ns;
    } counters[WK_V1_COUNTERS];
    atomic_uint_fast64_t last_request_id;
} wk_v1_service;

WK_NODISCARD wk_error *wk_v1_service_new(TRITONSERVER_Server *server, wk_v1_service **out);

/* Accepts NULL. */
void wk_v1_service_free(wk_v1_service *service);

/* The fields of a RequestStatus, with the next request id. err is NULL for a success. */
void wk_v1_put_status(wk_v1_writer *w, wk_v1_service *service, const wk_error *err);
