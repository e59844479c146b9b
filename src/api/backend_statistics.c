/* backend_statistics.c: what a backend reports of its work and its memory. */
#include "api/api.h"

#include "model/instance.h"
#include "model/model.h"
#include "model/request.h"
#include "model/trace.h"

static void trace_execution(wk_trace *trace, const wk_execution_times *times)
{
    wk_trace_report(trace, TRITONSERVER_TRACE_COMPUTE_START, times->start_ns);
    wk_trace_report(trace, TRITONSERVER_TRACE_COMPUTE_INPUT_END, times->compute_start_ns);
    wk_trace_report(trace, TRITONSERVER_TRACE_COMPUTE_OUTPUT_START, times->compute_end_ns);
    wk_trace_report(trace, TRITONSERVER_TRACE_COMPUTE_END, times->end_ns);
}

TRITONSERVER_Error *
TRITONBACKEND_ModelInstanceReportStatistics(TRITONBACKEND_ModelInstance *instance,
                                            TRITONBACKEND_Request *request, bool success,
                                            uint64_t exec_start_ns, uint64_t compute_start_ns,
                                            uint64_t compute_end_ns, uint64_t exec_end_ns)
{
    wk_request *self = (wk_request *)request;
    wk_stats *stats = &instance->model->stats;
    wk_execution_times times = {exec_start_ns, compute_start_ns, compute_end_ns, exec_end_ns};
    if (self->on_times && success)
        self->on_times(self, &times);
    if (self->submission.trace)
        trace_execution(self->submission.trace, &times);
    if (self->is_uncounted)
        return NULL;
    if (success)
        wk_stats_count_success(stats, self->batch_size, self->factory->submitted_ns, &times);
    else
        wk_stats_count_failure(
            stats, wk_request_is_cancelled(self) ? WK_FAILURE_CANCELED : WK_FAILURE_BACKEND,
            self->batch_size, self->factory->submitted_ns);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceReportBatchStatistics(
    TRITONBACKEND_ModelInstance *instance, uint64_t batch_size, uint64_t exec_start_ns,
    uint64_t compute_start_ns, uint64_t compute_end_ns, uint64_t exec_end_ns)
{
    wk_execution_times times = {exec_start_ns, compute_start_ns, compute_end_ns, exec_end_ns};
    if (!instance->is_warming)
        wk_stats_count_execution(&instance->model->stats, batch_size, &times);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelReportMemoryUsage(TRITONBACKEND_Model *model,
                                                         TRITONSERVER_BufferAttributes **usage,
                                                         uint32_t usage_size)
{
    return wk_error_out(wk_stats_set_memory(&model->stats, model, usage, usage_size));
}

TRITONSERVER_Error *
TRITONBACKEND_ModelInstanceReportMemoryUsage(TRITONBACKEND_ModelInstance *instance,
                                             TRITONSERVER_BufferAttributes **usage,
                                             uint32_t usage_size)
{
    return wk_error_out(wk_stats_set_memory(&instance->model->stats, instance, usage, usage_size));
}

/* ---- One response of a decoupled model ---- */

struct TRITONBACKEND_ModelInstanceResponseStatistics {
    wk_instance *instance;
    wk_factory *factory;
    const wk_error *error;
    wk_response_times times;
};

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsNew(
    TRITONBACKEND_ModelInstanceResponseStatistics **response_statistics)
{
    *response_statistics = wk_zalloc(sizeof **response_statistics);
    return *response_statistics ? NULL : wk_error_out(wk_error_no_memory());
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsDelete(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics)
{
    free(response_statistics);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsSetModelInstance(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics,
    TRITONBACKEND_ModelInstance *model_instance)
{
    response_statistics->instance = model_instance;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsSetResponseFactory(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics,
    TRITONBACKEND_ResponseFactory *response_factory)
{
    response_statistics->factory = response_factory;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsSetResponseStart(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics, uint64_t response_start)
{
    response_statistics->times.start_ns = response_start;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsSetComputeOutputStart(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics,
    uint64_t compute_output_start)
{
    response_statistics->times.output_start_ns = compute_output_start;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsSetResponseEnd(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics, uint64_t response_end)
{
    response_statistics->times.end_ns = response_end;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceResponseStatisticsSetError(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics, TRITONSERVER_Error *error)
{
    response_statistics->error = wk_error_in(error);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceReportResponseStatistics(
    TRITONBACKEND_ModelInstanceResponseStatistics *response_statistics)
{
    const TRITONBACKEND_ModelInstanceResponseStatistics *self = response_statistics;
    const wk_response_times *times = &self->times;
    if (!self->instance || !self->factory)
        return API_ERROR(WK_INVALID_ARG,
                         "response statistics need their model instance and response factory set");
    if (times->start_ns > times->end_ns ||
        (times->output_start_ns &&
         (times->start_ns > times->output_start_ns || times->output_start_ns > times->end_ns)))
        return API_ERROR(WK_INVALID_ARG,
                         "a response's times are out of order: expected its start, then the start "
                         "of its output or 0, then its end");
    wk_outcome outcome = times->output_start_ns ? WK_OUTCOME_SUCCESS : WK_OUTCOME_EMPTY;
    if (self->error)
        outcome = self->error->code == WK_CANCELLED ? WK_OUTCOME_CANCEL : WK_OUTCOME_FAIL;
    uint32_t index =
        atomic_fetch_add_explicit(&self->factory->reported_count, 1, memory_order_relaxed);
    if (self->instance->is_warming)
        return NULL;
    return wk_error_out(
        wk_stats_count_response(&self->instance->model->stats, index, outcome, times));
}
