/* submission.c: a request's way from its caller to a scheduler and back; see request.h. */
#include "model/request.h"

#include "base/clock.h"
#include "model/caching.h"
#include "model/model.h"
#include "model/trace.h"
#include "model/transit.h"

wk_error *wk_request_begin(wk_request *request)
{
    wk_factory *factory =
        wk_factory_new(request->model, &request->receiver, wk_text_slot_get(&request->id));
    if (!factory)
        return wk_error_no_memory();
    factory->submitted_ns = wk_now_ns();
    wk_factory_unref(request->factory);
    request->factory = factory;
    return NULL;
}

static void end_submission(wk_request *request)
{
    wk_submission *submission = &request->submission;
    if (submission->added_input_count)
        wk_request_drop_own_inputs(request);
    if (submission->input_copy)
        wk_caching_restore_inputs(request);
    if (submission->copies)
        wk_request_drop_copies(request);
    if (submission->call)
        wk_inner_call_end(submission->call);
    if (submission->trace) {
        wk_trace_report(submission->trace, TRITONSERVER_TRACE_REQUEST_END, wk_now_ns());
        wk_trace_unref(submission->trace);
    }
    *submission = (wk_submission){0};
}

static void undo_submission(wk_request *request)
{
    wk_factory *factory = request->factory;
    wk_stats_count_pending(&request->model->stats, -1);
    wk_stats_count_failure(&request->model->stats, WK_FAILURE_REJECTED, request->batch_size,
                           factory->submitted_ns);
    if (factory->trace)
        wk_trace_unref(factory->trace);
    factory->trace = NULL;
    wk_factory_settle(factory);
    end_submission(request);
}

/* Fetching a GPU's tensor only to hash it would cost most of what a hit saves. */
static bool may_be_cached(const wk_request *request)
{
    for (uint32_t i = 0; i < request->input_count; i++)
        if (wk_input_is_on_gpu(request->inputs[i]))
            return false;
    return !request->is_uncounted;
}

wk_error *wk_request_submit(wk_request *request, wk_trace **trace)
{
    if (!request->receiver.complete || !request->receiver.allocator)
        return wk_request_errorf(request, WK_INVALID_ARG,
                                 "the request has no response callback or no allocator: call "
                                 "TRITONSERVER_InferenceRequestSetResponseCallback first");
    WK_TRY(wk_request_validate(request));
    WK_TRY(wk_request_begin(request));
    if (trace && *trace) {
        request->submission.trace = *trace;
        wk_trace_start(*trace, request);
        request->factory->trace = wk_trace_ref(*trace);
        *trace = NULL;
    }

    wk_model *model = request->model;
    if (request->deadline_us || model->goal_ns || request->submission.due.at_ns)
        wk_request_set_due(request);
    if (atomic_load_explicit(&model->calls_server, memory_order_relaxed) &&
        !request->submission.call) {
        request->factory->is_owed = true;
        model->runtime->calls.owed++;
    }
    wk_stats_count_pending(&model->stats, 1);
    wk_error *err = model->uses_cache && may_be_cached(request)
                        ? wk_caching_submit(request)
                        : model->scheduler->kind->submit(model->scheduler, request);
    if (err)
        undo_submission(request);
    return err;
}

wk_error *wk_request_cancel(wk_request *request)
{
    if (!request->factory)
        return wk_errorf(WK_INTERNAL, "It is not possible to cancel an inference request before "
                                      "calling TRITONSERVER_InferAsync.");
    wk_scheduler *scheduler = request->model->scheduler;
    atomic_store_explicit(&request->factory->is_cancelled, true, memory_order_relaxed);
    scheduler->kind->cancel(scheduler, request);
    return NULL;
}

void wk_request_hand_back(wk_request *request)
{
    end_submission(request);
    if (request->release)
        request->release(request, TRITONSERVER_REQUEST_RELEASE_ALL, request->release_data);
}

void wk_request_release(wk_request *request)
{
    if (request->submission.on_release)
        wk_error_free(request->submission.on_release(request, TRITONSERVER_REQUEST_RELEASE_ALL));
    else
        wk_request_hand_back(request);
}

void wk_request_fail(wk_request *request, const wk_error *err, wk_failure reason)
{
    if (!request->is_uncounted)
        wk_stats_count_failure(&request->model->stats, reason, request->batch_size,
                               request->factory->submitted_ns);
    wk_factory_fail(request->factory, err);
    wk_request_release(request);
}
