/* trace.c: the traces that a program attaches to its requests. */
#include "api/api.h"

#include "model/trace.h"

const char *TRITONSERVER_InferenceTraceLevelString(TRITONSERVER_InferenceTraceLevel level)
{
    static const char *const names[] = {
        [TRITONSERVER_TRACE_LEVEL_DISABLED] = "DISABLED",
        [TRITONSERVER_TRACE_LEVEL_MIN] = "MIN",
        [TRITONSERVER_TRACE_LEVEL_MAX] = "MAX",
        [TRITONSERVER_TRACE_LEVEL_TIMESTAMPS] = "TIMESTAMPS",
        [TRITONSERVER_TRACE_LEVEL_TENSORS] = "TENSORS",
    };
    return (size_t)level < WK_COUNT_OF(names) && names[level] ? names[level] : "<unknown>";
}

const char *TRITONSERVER_InferenceTraceActivityString(TRITONSERVER_InferenceTraceActivity activity)
{
#define NAMED(name) [TRITONSERVER_TRACE_##name] = #name
    static const char *const names[] = {
        NAMED(REQUEST_START),         NAMED(QUEUE_START),          NAMED(COMPUTE_START),
        NAMED(COMPUTE_INPUT_END),     NAMED(COMPUTE_OUTPUT_START), NAMED(COMPUTE_END),
        NAMED(REQUEST_END),           NAMED(TENSOR_QUEUE_INPUT),   NAMED(TENSOR_BACKEND_INPUT),
        NAMED(TENSOR_BACKEND_OUTPUT), NAMED(CUSTOM_ACTIVITY),
    };
    return (size_t)activity < WK_COUNT_OF(names) ? names[activity] : "<unknown>";
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceTensorNew(
    TRITONSERVER_InferenceTrace **trace, TRITONSERVER_InferenceTraceLevel level, uint64_t parent_id,
    TRITONSERVER_InferenceTraceActivityFn_t activity_fn,
    TRITONSERVER_InferenceTraceTensorActivityFn_t tensor_activity_fn,
    TRITONSERVER_InferenceTraceReleaseFn_t release_fn, void *trace_userp)
{
    return wk_error_out(wk_trace_new(level, parent_id, activity_fn, tensor_activity_fn, release_fn,
                                     trace_userp, trace));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceTraceNew(TRITONSERVER_InferenceTrace **trace,
                               TRITONSERVER_InferenceTraceLevel level, uint64_t parent_id,
                               TRITONSERVER_InferenceTraceActivityFn_t activity_fn,
                               TRITONSERVER_InferenceTraceReleaseFn_t release_fn, void *trace_userp)
{
    return TRITONSERVER_InferenceTraceTensorNew(trace, level, parent_id, activity_fn, NULL,
                                                release_fn, trace_userp);
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceDelete(TRITONSERVER_InferenceTrace *trace)
{
    if (trace)
        wk_trace_free(trace);
    return NULL;
}

/* A backend need not ask whether its request is traced. */
TRITONSERVER_Error *TRITONSERVER_InferenceTraceReportActivity(TRITONSERVER_InferenceTrace *trace,
                                                              uint64_t timestamp,
                                                              const char *activity_name)
{
    return trace ? wk_error_out(wk_trace_report_custom(trace, activity_name, timestamp)) : NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceId(TRITONSERVER_InferenceTrace *trace, uint64_t *id)
{
    *id = trace->id;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceParentId(TRITONSERVER_InferenceTrace *trace,
                                                        uint64_t *parent_id)
{
    *parent_id = trace->parent_id;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceModelName(TRITONSERVER_InferenceTrace *trace,
                                                         const char **model_name)
{
    *model_name = trace->model_name ? trace->model_name : "";
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceModelVersion(TRITONSERVER_InferenceTrace *trace,
                                                            int64_t *model_version)
{
    *model_version = trace->model_version;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceRequestId(TRITONSERVER_InferenceTrace *trace,
                                                         const char **request_id)
{
    *request_id = trace->request_id ? trace->request_id : "";
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceTraceSpawnChildTrace(TRITONSERVER_InferenceTrace *trace,
                                           TRITONSERVER_InferenceTrace **child_trace)
{
    *child_trace = wk_trace_spawn(trace);
    return trace && !*child_trace ? wk_error_out(wk_error_no_memory()) : NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceSetContext(TRITONSERVER_InferenceTrace *trace,
                                                          const char *trace_context)
{
    return wk_error_out(wk_trace_set_context(trace, trace_context));
}

TRITONSERVER_Error *TRITONSERVER_InferenceTraceContext(TRITONSERVER_InferenceTrace *trace,
                                                       const char **trace_context)
{
    *trace_context = wk_trace_context(trace);
    return NULL;
}
