/* job.c: a step's request, from its launch to its last callback; see run.h. */
#include "ensemble/run.h"

#include "base/pool.h"
#include "ensemble/turnstile.h"
#include "model/trace.h"

#define JOB_BYTES 384
#define FEW_OUTPUTS 32

static wk_pool jobs_pool = WK_POOL_INIT(JOB_BYTES);

/* The list that this thread is launching, or NULL. */
static _Thread_local wk_list *launching;

static const wk_step *step_of(const wk_job *job)
{
    return &job->run->ensemble->graph.steps[job->step];
}

wk_job *wk_job_new(wk_run *run, uint32_t step, uint64_t round)
{
    wk_job *job = wk_pool_get(&jobs_pool);
    if (!job)
        return NULL;
    const wk_graph *graph = &run->ensemble->graph;
    uint32_t count = graph->steps[step].input_count;
    *job = (wk_job){.run = run,
                    .step = step,
                    .round = round,
                    .missing_count = step == graph->step_count ? run->needs.output_count : count,
                    .holds = 3};
    wk_arena_init_after(&job->arena, job, sizeof *job, JOB_BYTES);
    job->inputs = (wk_parcel **)wk_arena_array(&job->arena, count, sizeof(wk_parcel *));
    if (job->inputs)
        return job;
    wk_job_free(job);
    return NULL;
}

static void drop_inputs(wk_job *job)
{
    for (uint32_t i = 0; job->inputs && i < step_of(job)->input_count; i++)
        wk_parcel_unref(job->inputs[i]);
    job->inputs = NULL;
}

void wk_job_free(wk_job *job)
{
    drop_inputs(job);
    if (job->request)
        wk_request_free(job->request);
    wk_arena_fini(&job->arena);
    wk_pool_put(&jobs_pool, job);
}

static void let_go(wk_job *job)
{
    /* Acquire and release: every use of the job precedes its end. */
    if (atomic_fetch_sub_explicit(&job->holds, 1, memory_order_acq_rel) == 1)
        wk_run_end_job(job);
}

static bool is_in_sequence(const wk_job *job)
{
    wk_sequence_mark mark = job->mark ? *job->mark : wk_sequence_mark_of(job->run->request);
    return mark.text ? *mark.text != '\0' : mark.id != 0;
}

/* Cancelling a request ends its sequence, which another step's failure is no reason for. */
void wk_job_follow_stop(wk_job *job)
{
    wk_run *run = job->run;
    if (atomic_load(&run->is_cancelled) ||
        (atomic_load(&run->has_failed) && (step_of(job)->is_decoupled || !is_in_sequence(job))))
        wk_error_free(wk_request_cancel(job->request));
}

/* Takes err. */
static void finish(wk_job *job, wk_parcel **outputs, wk_error *err)
{
    wk_run_advance(job, outputs, err, true);
    if (job->has_place)
        wk_turnstile_leave(job->run->ensemble->turnstile, job);
    let_go(job);
}

/* Only a backend's own thread may be held up, and not one that a later step could need. */
static bool may_wait(const wk_job *job)
{
    const wk_model *member = job->request->model;
    return !launching && step_of(job)->is_decoupled && !step_of(job)->shares_model &&
           member->backend && !member->allows_any_thread;
}

/* Sets *outputs, unless it fails: to `few`, which it zeroes, or to an array on the heap. */
static wk_error *unpack(wk_job *job, const wk_response *response, wk_parcel **few,
                        wk_parcel ***outputs)
{
    const wk_step *step = step_of(job);
    if (response->error)
        return wk_error_copy(response->error);
    if (!step->is_decoupled && job->has_responded)
        return wk_errorf(WK_INTERNAL, "expected a single response from a model that was not "
                                      "decoupled when the ensemble loaded, but got another");
    if (!step->is_decoupled)
        job->has_responded = true;
    size_t size = step->output_count * sizeof(wk_parcel *);
    *outputs = step->output_count <= FEW_OUTPUTS ? few : (wk_parcel **)malloc(size);
    if (!*outputs)
        return wk_error_no_memory();
    memset((void *)*outputs, 0, size);
    return wk_job_read_response(job, response, *outputs);
}

static void on_response(wk_response *response, uint32_t flags, void *data)
{
    wk_job *job = data;
    bool is_final = flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    wk_parcel *few[FEW_OUTPUTS];
    wk_parcel **outputs = NULL;
    wk_error *err = NULL;
    if (response) {
        err = unpack(job, response, few, &outputs);
        wk_response_free(response);
    } else if (is_final && !step_of(job)->is_decoupled && !job->has_responded) {
        err = wk_request_errorf(job->run->request, WK_INVALID_ARG,
                                "unexpected deadlock, at least one output is not set while no more "
                                "ensemble steps can be made: a model ended without a response");
    }

    if (is_final) {
        finish(job, outputs, err);
    } else {
        wk_run_advance(job, outputs, err, false);
        if (job->run->ensemble->turnstile && may_wait(job))
            wk_turnstile_await(job->run->ensemble->turnstile, job->run);
    }
    if (outputs != few)
        free((void *)outputs);
}

static void on_release(wk_request *request, uint32_t flags, void *data)
{
    (void)request, (void)flags;
    drop_inputs(data);
    let_go(data);
}

static void on_times(wk_request *request, const wk_execution_times *times)
{
    wk_run_add_times(request->release_data, times);
}

static wk_error *submit(wk_job *job, bool follows_on)
{
    wk_run *run = job->run;
    WK_TRY(wk_job_make_request(job));
    /* A cancelled sequence goes on to its models, so that they end it. */
    if (atomic_load(&run->has_failed) || (atomic_load(&run->is_cancelled) && !is_in_sequence(job)))
        return wk_errorf(WK_CANCELLED, "Cancelled");

    wk_request *request = job->request;
    request->receiver = (wk_receiver){
        .allocator = &wk_parcel_allocator, .complete = on_response, .complete_data = job};
    request->release = on_release;
    request->release_data = job;
    request->on_times = on_times;
    request->is_follow_on = follows_on;
    wk_trace *parent = run->request->submission.trace;
    wk_trace *trace = parent ? wk_trace_spawn(parent) : NULL;
    wk_error *err = wk_request_submit(request, &trace);
    if (trace)
        wk_trace_abandon(trace);
    return err;
}

static void launch(wk_job *job, bool follows_on)
{
    struct wk_turnstile *turnstile = job->run->ensemble->turnstile;
    if (turnstile && !job->has_waited && !wk_turnstile_enter(turnstile, job))
        return;
    wk_error *err = submit(job, follows_on);
    if (err) {
        /* No callback will come, and this thread is alone with the job. */
        drop_inputs(job);
        atomic_store_explicit(&job->holds, 1, memory_order_relaxed);
        finish(job, NULL, err);
        return;
    }
    atomic_store(&job->is_submitted, true);
    wk_job_follow_stop(job);
    let_go(job);
}

void wk_jobs_launch(wk_list *jobs, bool follows_on)
{
    if (wk_list_empty(jobs))
        return;
    if (launching) {
        wk_list_splice(launching, jobs);
        return;
    }
    launching = jobs;
    for (wk_list *link; (link = wk_list_pop(jobs));)
        launch(WK_CONTAINER_OF(link, wk_job, queued), follows_on);
    launching = NULL;
}
