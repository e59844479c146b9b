/* options.h: what --trace-config asks for. */
#pragma once

#include "trace/otel_options.h"
#include "trace/policy.h"

typedef enum {
    WK_TRACE_TO_FILE,
    WK_TRACE_TO_COLLECTOR,
} wk_trace_mode;

typedef struct {
    wk_policy policy;
    bool forced_off;
    wk_trace_mode mode;
    char *file; /* or NULL */
    wk_otel_options otel;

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
