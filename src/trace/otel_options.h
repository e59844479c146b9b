/* otel_options.h: where and how spans are sent. Flags come first, then OpenTelemetry's environment
 * variables, then its defaults. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "net/http1.h"

/* The settings of OpenTelemetry's batch span processor. */
typedef enum {
    WK_BSP_QUEUE_SIZE,
    WK_BSP_DELAY_MS,
    WK_BSP_BATCH_SIZE,
    WK_BSP_COUNT,
} wk_bsp_field;

/* Names are unique. */
typedef struct {
    wk_header *items;
    uint32_t count;
    uint32_t capacity;
} wk_trace_pairs;

typedef struct {
    wk_arena arena;
    const char *url; /* NULL until it is given or resolved */
    wk_trace_pairs resource;
    const char *last_resource; /* as it was given, for the trace API; or NULL */
    wk_trace_pairs headers;
    int64_t bsp[WK_BSP_COUNT]; /* -1 until it is given or resolved */
} wk_otel_options;

void wk_otel_options_init(wk_otel_options *options);
void wk_otel_options_fini(wk_otel_options *options);

/* Each copies the flag's value. A resource is KEY=VALUE. */
WK_NODISCARD wk_error *wk_otel_options_set_url(wk_otel_options *options, const char *value);
WK_NODISCARD wk_error *wk_otel_options_add_resource(wk_otel_options *options, const char *value);
WK_NODISCARD wk_error *wk_otel_options_set_bsp(wk_otel_options *options, wk_bsp_field field,
                                               const char *text);

/* Fills in what no flag gave, and checks the URL. It opens nothing. */
WK_NODISCARD wk_error *wk_otel_options_resolve(wk_otel_options *options);

/* Adds members for the trace API's JSON object, each after a comma. Headers stay secret. */
void wk_otel_options_describe(const wk_otel_options *options, wk_buf *out);
