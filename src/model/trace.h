/* trace.h: reports what happens to one request to the callbacks of whoever asked for it.
 * The request, its factory and each response hold a reference. Thread: any. */
#pragma once

#include "base/list.h"
#include "model/types.h"

#include <pthread.h>
#include <stdatomic.h>

struct TRITONSERVER_InferenceTrace {
    atomic_uint references; /* none before its start */
    uint32_t level;
    uint64_t id;
    uint64_t parent_id;
    TRITONSERVER_InferenceTraceActivityFn_t activity;
    TRITONSERVER_InferenceTraceTensorActivityFn_t tensor;
    TRITONSERVER_InferenceTraceReleaseFn_t release;
    void *data;

    /* From its start on. The texts are NULL before that, or without memory. */
    char *model_name;
    int64_t model_version;
    char *request_id;

    pthread_mutex_t lock; /* for the rest */
    wk_list contexts;     /* the last is current; a callback may still be reading the others */
    uint32_t reporting;   /* callbacks for custom activities that have not returned */
};

/* Replaces TRITONSERVER_TRACE_LEVEL_MIN and MAX with what they stand for. tensor may be NULL. */
WK_NODISCARD wk_error *wk_trace_new(uint32_t level, uint64_t parent_id,
                                    TRITONSERVER_InferenceTraceActivityFn_t activity,
                                    TRITONSERVER_InferenceTraceTensorActivityFn_t tensor,
                                    TRITONSERVER_InferenceTraceReleaseFn_t release, void *data,
                                    wk_trace **out);

void wk_trace_free(wk_trace *trace);

/* A trace with the parent's level and callbacks, or NULL without a parent or without memory.
 * Whoever does not submit it gives it to wk_trace_abandon. */
wk_trace *wk_trace_spawn(wk_trace *parent);

/* Calls the release callback of a trace that no request took. Accepts NULL. */
void wk_trace_abandon(wk_trace *trace);

/* Names the trace after the request, and reports its start and its inputs. Takes one reference. */
void wk_trace_start(wk_trace *trace, const wk_request *request);

wk_trace *wk_trace_ref(wk_trace *trace);

/* The last one calls the release callback. */
void wk_trace_unref(wk_trace *trace);

void wk_trace_report(wk_trace *trace, TRITONSERVER_InferenceTraceActivity activity,
                     uint64_t time_ns);
void wk_trace_report_outputs(wk_trace *trace, const wk_response *response);

/* A backend's own event. Its name reaches the callback in the context, under the time as key.
 * Once the callback has returned, a few later events push it out. */
WK_NODISCARD wk_error *wk_trace_report_custom(wk_trace *trace, const char *name, uint64_t time_ns);

/* Copies the text. */
WK_NODISCARD wk_error *wk_trace_set_context(wk_trace *trace, const char *text);

/* Borrowed until the context changes, or in a custom activity's callback until that returns. */
const char *wk_trace_context(wk_trace *trace);
