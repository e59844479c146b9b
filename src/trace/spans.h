/* spans.h: arranges a record's events as a tree of spans, as Triton does.
 *
 *   InferRequest      the front end's events
 *     MODEL           REQUEST_START to REQUEST_END
 *       compute       COMPUTE_START to COMPUTE_END
 *       NAME          a backend's NAME_START to NAME_END
 *       MEMBER        a request made for this one, with the same below it */
#pragma once

#include "trace/record.h"

typedef struct wk_span_event {
    struct wk_span_event *next;
    const wk_event *event;
} wk_span_event;

typedef struct wk_span {
    struct wk_span *next;
    struct wk_span *parent; /* NULL for the root */
    uint64_t number;        /* see wk_trace_context_span */
    wk_str name;
    uint64_t start_ns;
    uint64_t end_ns;
    wk_span_event *events;
    const wk_event *opening; /* NULL for the root */

    /* While it is being built. */
    wk_span_event **events_end;
    bool is_open;
    struct wk_span *innermost; /* for a request: its latest span, which may be itself */
} wk_span;

/* Returns the root, which leads to the others; or NULL without memory. They live in the arena, and
 * borrow from the record. */
wk_span *wk_spans_build(const wk_record *record, wk_arena *arena);
