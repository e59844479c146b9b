/* execute.c: see execute.h. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "hugectr/execute.h"

#include "base/clock.h"

/* A run starts once it has this many samples or requests. More would gain nothing. */
#define RUN_SAMPLES 256
#define RUN_REQUESTS 256

typedef struct {
    TRITONBACKEND_Request *request;
    size_t samples;
} member;

typedef struct {
    uint64_t start_ns;
    uint64_t compute_start_ns;
    uint64_t compute_end_ns;
} timing;

struct wk_ctr_executor {
    TRITONBACKEND_ModelInstance *instance;
    const wk_ctr_model *model;
    wk_ctr_scorer *scorer;
    wk_ctr_samples samples;
    member members[RUN_REQUESTS];
    size_t member_count;
};

wk_error *wk_ctr_executor_new(TRITONBACKEND_ModelInstance *instance, const wk_ctr_model *model,
                              wk_ctr_executor **out)
{
    wk_ctr_executor *executor = wk_zalloc(sizeof *executor);
    if (!executor)
        return wk_error_no_memory();
    executor->instance = instance;
    executor->model = model;
    wk_error *err = wk_ctr_samples_init(&executor->samples, model);
    if (!err)
        err = wk_ctr_scorer_new(model, &executor->scorer);
    if (err)
        wk_ctr_executor_free(executor);
    else
        *out = executor;
    return err;
}

void wk_ctr_executor_free(wk_ctr_executor *executor)
{
    if (!executor)
        return;
    wk_ctr_scorer_free(executor->scorer);
    wk_ctr_samples_fini(&executor->samples);
    free(executor);
}

/* The scores are flat, whatever the config says, as HugeCTR's are. */
static wk_error *fill(const wk_ctr_model *model, TRITONBACKEND_Response *response, size_t samples,
                      const float *scores)
{
    int64_t count = (int64_t)samples * model->labels;
    size_t size = (size_t)count * sizeof *scores;
    TRITONBACKEND_Output *output = NULL;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    void *room = NULL;
    WK_TRY_HOST(TRITONBACKEND_ResponseOutput(response, &output, model->contract.output,
                                             TRITONSERVER_TYPE_FP32, &count, 1));
    WK_TRY_HOST(TRITONBACKEND_OutputBuffer(output, &room, size, &memory, &device));
    if (size && (!room || memory == TRITONSERVER_MEMORY_GPU))
        return wk_errorf(WK_UNSUPPORTED, "output '%s' got no CPU memory", model->contract.output);
    if (size && scores)
        memcpy(room, scores, size);
    WK_TRY_HOST(TRITONBACKEND_ResponseSetIntParameter(response, "NumSample", (int64_t)samples));
    return wk_from_host(TRITONBACKEND_ResponseSetIntParameter(response, "DeviceID", 0));
}

/* Takes err. The statistics come first, so that a client that asks after its reply finds it
 * counted. */
static void answer(const wk_ctr_executor *executor, member asked, const float *scores,
                   wk_error *err, const timing *times)
{
    TRITONBACKEND_Response *response = NULL;
    TRITONSERVER_Error *failure = TRITONBACKEND_ResponseNew(&response, asked.request);
    if (!err && !failure)
        err = fill(executor->model, response, asked.samples, scores);
    wk_host_log_failure(TRITONBACKEND_ModelInstanceReportStatistics(
                            executor->instance, asked.request, !err && !failure, times->start_ns,
                            times->compute_start_ns, times->compute_end_ns, times->compute_end_ns),
                        "report a request's statistics");
    TRITONSERVER_Error *error = wk_to_host(err);
    if (!failure)
        failure = TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, error);
    wk_host_log_failure(failure, "send a response");
    if (error)
        TRITONSERVER_ErrorDelete(error);
    wk_host_log_failure(
        TRITONBACKEND_RequestRelease(asked.request, TRITONSERVER_REQUEST_RELEASE_ALL),
        "release a request");
}

static void run(wk_ctr_executor *executor, uint64_t start_ns)
{
    timing times = {.start_ns = start_ns, .compute_start_ns = wk_now_ns()};
    const float *scores = NULL;
    wk_error *err = wk_ctr_score(executor->scorer, &executor->samples, &scores);
    times.compute_end_ns = wk_now_ns();
    if (!err)
        wk_host_log_failure(TRITONBACKEND_ModelInstanceReportBatchStatistics(
                                executor->instance, executor->member_count, times.start_ns,
                                times.compute_start_ns, times.compute_end_ns, times.compute_end_ns),
                            "report a batch's statistics");
    if (WHELK_BurstBegin)
        WHELK_BurstBegin();
    for (size_t i = 0; i < executor->member_count; i++) {
        answer(executor, executor->members[i], scores, err ? wk_error_copy(err) : NULL, &times);
        if (scores)
            scores += executor->members[i].samples * (size_t)executor->model->labels;
    }
    if (WHELK_BurstEnd)
        WHELK_BurstEnd();
    wk_error_free(err);
    executor->member_count = 0;
    wk_ctr_scorer_trim(executor->scorer);
    wk_ctr_samples_clear(&executor->samples);
}

void wk_ctr_execute(wk_ctr_executor *executor, TRITONBACKEND_Request **requests, size_t count)
{
    wk_ctr_samples *samples = &executor->samples;
    uint64_t start_ns = wk_now_ns();
    for (size_t i = 0; i < count; i++) {
        size_t before = samples->count;
        wk_error *err = wk_ctr_samples_add(samples, requests[i]);
        member added = {requests[i], samples->count - before};
        if (err) {
            answer(executor, added, NULL, err, &(timing){start_ns, start_ns, start_ns});
            continue;
        }
        executor->members[executor->member_count++] = added;
        if (samples->count >= RUN_SAMPLES || executor->member_count == RUN_REQUESTS) {
            run(executor, start_ns);
            start_ns = wk_now_ns();
        }
    }
    if (executor->member_count)
        run(executor, start_ns);
    else
        wk_ctr_samples_clear(samples);
}
