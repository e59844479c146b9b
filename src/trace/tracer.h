/* tracer.h: picks the requests to trace, collects what happens to them, and writes that to files or
 * sends it to an OpenTelemetry collector. Thread: any, once it has started. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "whelk/whelk.h"

typedef struct wk_tracer wk_tracer;

WK_NODISCARD wk_error *wk_tracer_new(wk_tracer **out);

/* One --trace-config=[MODE,]KEY=VALUE, before the start. mode is "" if there is none. */
WK_NODISCARD wk_error *wk_tracer_configure(wk_tracer *tracer, const char *mode, const char *key,
                                           const char *value);

/* Checks the settings as a whole, and logs a warning for each that has no effect. */
WK_NODISCARD wk_error *wk_tracer_start(wk_tracer *tracer);

/* No sample is left. Writes or sends what it still holds. Accepts NULL. */
void wk_tracer_free(wk_tracer *tracer);

/* The trace API. An empty model means the server's own settings. changes is the JSON object of a
 * POST, or empty to change nothing. Adds the settings that then hold to out, as JSON. */
WK_NODISCARD wk_error *wk_tracer_settings(wk_tracer *tracer, wk_str model, wk_str changes,
                                          wk_buf *out);

/* Whether any request may be traced. It costs one load. */
bool wk_tracer_is_on(const wk_tracer *tracer);

/* ---- One request that was picked ---- */

typedef struct wk_sample wk_sample;

/* The caller gets one reference, or NULL if the request is not to be traced. traceparent and
 * tracestate are those headers' values, or empty. */
wk_sample *wk_tracer_sample(wk_tracer *tracer, const char *model, wk_str traceparent,
                            wk_str tracestate);

/* Submits the request with the sample's trace: TRITONSERVER_ServerInferAsync. At most once. */
TRITONSERVER_Error *wk_sample_submit(wk_sample *sample, TRITONSERVER_Server *server,
                                     TRITONSERVER_InferenceRequest *request);

/* Notes an event of the front end, such as "HTTP_RECV_START", by wk_now_ns. name is static. */
void wk_sample_mark(wk_sample *sample, const char *name, uint64_t time_ns);

/* It is written once these references are gone and the server has released its traces. */
wk_sample *wk_sample_ref(wk_sample *sample);
void wk_sample_unref(wk_sample *sample);
