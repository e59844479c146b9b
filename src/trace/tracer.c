#include "trace/tracer.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
wk_error *wk_tracer_new(wk_tracer **out)
{
    *out = NULL;
    return NULL;
}
wk_error *wk_tracer_configure(wk_tracer *tracer, const char *mode, const char *key,
                              const char *value)
{
    return NULL;
}
wk_error *wk_tracer_start(wk_tracer *tracer)
{
    return NULL;
}
void wk_tracer_free(wk_tracer *tracer)
{
}
wk_error *wk_tracer_settings(wk_tracer *tracer, wk_str model, wk_str changes, wk_buf *out)
{
    return wk_errorf(WK_UNSUPPORTED, "not built");
}
bool wk_tracer_is_on(const wk_tracer *tracer)
{
    return false;
}
wk_sample *wk_tracer_sample(wk_tracer *tracer, const char *model, wk_str traceparent,
                            wk_str tracestate)
{
    return NULL;
}
TRITONSERVER_Error *wk_sample_submit(wk_sample *sample, TRITONSERVER_Server *server,
                                     TRITONSERVER_InferenceRequest *request)
{
    return NULL;
}
void wk_sample_mark(wk_sample *sample, const char *name, uint64_t time_ns)
{
}
wk_sample *wk_sample_ref(wk_sample *sample)
{
    return sample;
}
void wk_sample_unref(wk_sample *sample)
{
}
