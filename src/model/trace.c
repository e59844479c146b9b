/* trace.c: see trace.h. */
#include "model/trace.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
wk_trace *wk_trace_spawn(wk_trace *parent)
{
    return NULL;
}
void wk_trace_abandon(wk_trace *trace)
{
}
void wk_trace_start(wk_trace *trace, const wk_request *request)
{
}
wk_trace *wk_trace_ref(wk_trace *trace)
{
    return trace;
}
void wk_trace_unref(wk_trace *trace)
{
}
void wk_trace_report(wk_trace *trace, TRITONSERVER_InferenceTraceActivity activity,
                     uint64_t time_ns)
{
}
void wk_trace_report_outputs(wk_trace *trace, const wk_response *response)
{
}
