/* context.h: W3C Trace Context, which ties spans to those of a caller and of a backend. */
#pragma once

#include "base/buf.h"

#define WK_TRACESTATE_MAX 512

typedef struct {
    uint8_t bytes[8];
} wk_span_id;

typedef struct {
    uint8_t trace_id[16];
    bool has_parent;
    wk_span_id parent;                 /* the caller's span */
    char state[WK_TRACESTATE_MAX + 1]; /* the caller's tracestate, or "" */
    uint64_t seed;                     /* of the spans' IDs */
} wk_trace_context;

/* Takes the caller's part from these headers. False, with nothing taken, unless traceparent is
 * valid. A tracestate that is malformed or too long is left out. */
bool wk_trace_context_read(wk_trace_context *context, wk_str traceparent, wk_str tracestate);

/* Draws what the caller has not given. */
void wk_trace_context_complete(wk_trace_context *context);

/* Each number has an ID of its own. */
wk_span_id wk_trace_context_span(const wk_trace_context *context, uint64_t number);

/* Adds the JSON object from which a backend continues the trace under that span. */
void wk_trace_context_write(const wk_trace_context *context, uint64_t span_number, wk_buf *out);
