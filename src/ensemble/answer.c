/* answer.c: when and how a run's caller is answered, and the request counted; see run.h. */
#include "ensemble/run.h"

#include "base/clock.h"
#include "ensemble/turnstile.h"

/* The phases of an ensemble's execution are the sums of its steps'. */
void wk_run_count_success(wk_run *run)
{
    wk_request *request = run->request;
    wk_stats *stats = &request->model->stats;
    wk_execution_times times = {.start_ns = run->start_ns};
    times.compute_start_ns = times.start_ns + run->input_ns;
    times.compute_end_ns = times.compute_start_ns + run->infer_ns;
    times.end_ns = times.compute_end_ns + run->output_ns;
    if (request->on_times)
        request->on_times(request, &times);
    wk_stats_count_success_at(stats, request->batch_size, request->factory->submitted_ns, &times,
                              wk_now_ns());
    wk_stats_count_execution(stats, WK_MAX(request->batch_size, 1), &times);
}

/* Called under the lock, which it drops. Takes response, which may be NULL. */
static void send_last(wk_run *run, wk_response *response)
{
    wk_request *request = run->request;
    const wk_error *err = run->error;
    /* If it can be, the request is counted before its caller can ask for the statistics. */
    bool counts = run->is_counted = err || run->untimed_count == 0;
    pthread_mutex_unlock(&run->lock);
    if (err) {
        bool is_cancelled = err->code == WK_CANCELLED && wk_request_is_cancelled(request);
        wk_stats_count_failure(&request->model->stats,
                               is_cancelled ? WK_FAILURE_CANCELED : WK_FAILURE_OTHER,
                               request->batch_size, request->factory->submitted_ns);
        wk_factory_fail(request->factory, err);
        return;
    }
    if (counts)
        wk_run_count_success(run);
    wk_factory_send(request->factory, response, TRITONSERVER_RESPONSE_COMPLETE_FINAL);
}

/* Called under the lock, and returns with it. NULL if that failed the run. */
static wk_response *make_answer(wk_run *run, wk_job *answer)
{
    if (run->ensemble->turnstile)
        wk_turnstile_count_answer(run->ensemble->turnstile, run, false);
    pthread_mutex_unlock(&run->lock);
    wk_response *response;
    wk_error *err = wk_job_make_answer(answer, &response);
    wk_job_free(answer);
    pthread_mutex_lock(&run->lock);
    if (err)
        wk_run_fail(run, wk_ensemble_blame(run->ensemble, WK_NO_STEP, err));
    return response;
}

static void send_only_answer(wk_run *run)
{
    wk_response *response = NULL;
    if (!run->error && wk_list_empty(&run->answers))
        wk_run_fail(
            run, wk_ensemble_blame(run->ensemble, WK_NO_STEP,
                                   wk_request_errorf(run->request, WK_INVALID_ARG,
                                                     "unexpected deadlock, at least one output is "
                                                     "not set while no more ensemble steps can be "
                                                     "made")));
    if (!run->error)
        response = make_answer(run, WK_CONTAINER_OF(wk_list_pop(&run->answers), wk_job, link));
    send_last(run, response);
}

static void send_stream(wk_run *run)
{
    for (wk_list *link; (link = wk_list_pop(&run->answers));) {
        wk_response *response = make_answer(run, WK_CONTAINER_OF(link, wk_job, link));
        if (!response)
            break;
        if (!run->error && run->open_count == 0 && wk_list_empty(&run->answers)) {
            send_last(run, response);
            return;
        }
        pthread_mutex_unlock(&run->lock);
        wk_factory_send(run->request->factory, response, 0);
        pthread_mutex_lock(&run->lock);
    }
    if (run->error || run->open_count == 0) {
        send_last(run, NULL);
        return;
    }
    run->is_sending = false;
    pthread_mutex_unlock(&run->lock);
}

void wk_run_answer(wk_run *run)
{
    bool streams = run->ensemble->model->info.decoupled;
    bool is_due = run->error || run->open_count == 0 || (streams && !wk_list_empty(&run->answers));
    if (run->is_sending || !is_due) {
        pthread_mutex_unlock(&run->lock);
        return;
    }
    run->is_sending = true;
    if (streams)
        send_stream(run);
    else
        send_only_answer(run);
}
