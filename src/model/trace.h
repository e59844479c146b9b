/* trace.h: reports what happens to one request to the callbacks of whoever asked for it.
 * The request, its factory and each response hold a reference. Thread: any. */
#pragma once

#include "model/types.h"

/* Replaces TRITONSERVER_TRACE_LEVEL_MIN and MAX with what they stand for. tensor may be NULL. */
WK_NODISCARD wk_error *wk_trace_new(uint32_t level, uint64_t parent_id,
                                    TRITONSERVER_InferenceTraceActivityFn_t activity,
                                    TRITONSERVER_InferenceTraceTensorActivityFn_t tensor,
                                    TRITONSERVER_InferenceTraceReleaseFn_t release, void *data,
                                    wk_trace **out);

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
