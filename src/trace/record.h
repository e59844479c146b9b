/* record.h: what happened to one traced request, and to the requests made for it, in the order in
 * which it was reported. Not thread-safe. */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "base/tensor.h"
#include "trace/context.h"

/* The bounds on memory: for one record, and for all of the process's. */
#define WK_RECORD_MAX_EVENTS 65536
#define WK_RECORD_MAX_BYTES ((size_t)64 << 20)
#define WK_RECORDS_MAX_BYTES ((size_t)256 << 20)

typedef enum {
    WK_EVENT_MARK,     /* the front end's */
    WK_EVENT_REQUEST,  /* REQUEST_START */
    WK_EVENT_ACTIVITY, /* any other moment that the server or a backend reports */
    WK_EVENT_TENSOR,
} wk_event_kind;

typedef struct wk_event {
    struct wk_event *next;
    wk_event_kind kind;
    uint64_t number; /* counted from 1 */
    uint64_t trace_id;
    const char *name;
    uint64_t time_ns; /* by wk_now_ns */
    union {
        struct {
            const char *model;
            int64_t version;
            const char *id;
            uint64_t parent_id; /* or 0 */
        } request;
        struct {
            const char *name;
            wk_type type;
            const int64_t *shape;
            size_t rank;
            wk_str data;
        } tensor;
    };
} wk_event;

typedef struct {
    wk_list link;       /* the writer's */
    struct wk_run *run; /* the settings that picked it */
    bool has_timestamps;
    uint64_t start_ns;
    uint64_t end_ns;
    wk_trace_context context; /* for a collector only */

    wk_event *events;
    wk_event *last_event;
    size_t size;
    wk_arena arena;
} wk_record;

/* NULL without memory, or beyond the bounds. */
wk_record *wk_record_new(void);
void wk_record_free(wk_record *record);

/* Copies the event and all that it points to. Returns its number; or 0 without memory, or beyond
 * the bounds. */
uint64_t wk_record_add(wk_record *record, const wk_event *event);
