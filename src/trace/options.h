/* options.h: what --trace-config and OpenTelemetry's environment variables ask for. */
#pragma once

#include "base/arena.h"
#include "net/http1.h"
#include "trace/policy.h"

typedef enum {
    WK_TRACE_TO_FILE,
    WK_TRACE_TO_COLLECTOR,
} wk_trace_mode;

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
    wk_policy policy;
    bool forced_off;
    wk_trace_mode mode;
    const char *file; /* "" for none */

    const char *url; /* NULL until it is given or resolved */
    wk_trace_pairs resource;
    const char *last_resource; /* as it was given, for the trace API; or NULL */
    wk_trace_pairs headers;
    int64_t bsp[WK_BSP_COUNT]; /* -1 until it is given or resolved */

    wk_buf unknown;     /* warnings, each ending in a NUL */
    const char *key[2]; /* for each mode, one of its keys that was given; or NULL */
} wk_trace_options;

void wk_trace_options_init(wk_trace_options *options);
void wk_trace_options_fini(wk_trace_options *options);

/* See wk_tracer_configure. Copies the strings. */
WK_NODISCARD wk_error *wk_trace_options_set(wk_trace_options *options, const char *mode,
                                            const char *key, const char *value);

/* Fills in what was not given, from the environment or by default, checks the whole, and logs a
 * warning for each setting that has no effect. It opens nothing. */
WK_NODISCARD wk_error *wk_trace_options_resolve(wk_trace_options *options);

/* Logs a warning for each part of a policy that has no effect in the options' mode. */
void wk_trace_options_warn(const wk_trace_options *options, const wk_policy *policy);

/* Adds what the trace API shows but cannot change, as a JSON object. */
void wk_trace_options_describe(const wk_trace_options *options, wk_buf *out);
