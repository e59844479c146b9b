/* run.c: where a run's tensors go, from its beginning to its end; see run.h. */
#include "ensemble/run.h"

#include "base/clock.h"
#include "base/pool.h"
#include "ensemble/turnstile.h"

#define RUN_BYTES 1024

static wk_pool runs = WK_POOL_INIT(RUN_BYTES);

static wk_shelf *shelf_of(wk_ensemble *ensemble, const wk_request *request)
{
    if (request->factory->stripe != WK_SHARED_STRIPE)
        return &ensemble->shelves[WK_SHARED_SHELVES + request->factory->stripe - 1];
    uint64_t mixed = (uint64_t)(uintptr_t)request * UINT64_C(0x9e3779b97f4a7c15);
    return &ensemble->shelves[(mixed >> 32) % WK_SHARED_SHELVES];
}

static void free_jobs(wk_list *jobs)
{
    for (wk_list *link; (link = wk_list_pop(jobs));)
        wk_job_free(WK_CONTAINER_OF(link, wk_job, link));
}

static void run_free(wk_run *run)
{
    for (uint32_t i = 0; run->stages && i <= run->ensemble->graph.step_count; i++) {
        free_jobs(&run->stages[i].gathering);
        wk_model_unref(run->stages[i].model);
    }
    free_jobs(&run->answers);
    wk_error_free(run->error);
    pthread_mutex_destroy(&run->lock);
    wk_arena_fini(&run->arena);
    wk_pool_put(&runs, run);
}

/* ---- Under the run's lock ---- */

static void stop(wk_run *run, atomic_bool *reason)
{
    atomic_store(reason, true);
    wk_list_each (link, &run->jobs) {
        wk_job *job = WK_CONTAINER_OF(link, wk_job, link);
        if (atomic_load(&job->is_submitted))
            wk_job_follow_stop(job);
    }
    if (run->ensemble->turnstile)
        wk_turnstile_dismiss(run->ensemble->turnstile, run);
}

void wk_run_fail(wk_run *run, wk_error *err)
{
    if (run->error) {
        wk_error_free(err);
        return;
    }
    run->error = err;
    stop(run, &run->has_failed);
}

/* The step's job of this round, made if need be. The quickest branch asks for the last one or a new
 * one, and the slowest for the first. */
static wk_job *job_of_round(wk_run *run, uint32_t step, uint64_t round)
{
    wk_list *gathering = &run->stages[step].gathering;
    wk_list *at = gathering->next;
    if (at != gathering && WK_CONTAINER_OF(gathering->previous, wk_job, link)->round <= round)
        at = gathering->previous;
    while (at != gathering && WK_CONTAINER_OF(at, wk_job, link)->round < round)
        at = at->next;
    if (at != gathering && WK_CONTAINER_OF(at, wk_job, link)->round == round)
        return WK_CONTAINER_OF(at, wk_job, link);
    wk_job *job = wk_job_new(run, step, round);
    if (job)
        wk_list_append(at, &job->link); /* that is, before `at` */
    return job;
}

/* Answers keep the order of their stream, although later steps may finish in another. */
static void line_up_answers(wk_run *run, wk_stage *stage)
{
    while (!wk_list_empty(&stage->gathering)) {
        wk_job *first = WK_CONTAINER_OF(stage->gathering.next, wk_job, link);
        if (first->missing_count || first->round != stage->next_round)
            return;
        stage->next_round++;
        wk_list_append(&run->answers, wk_list_pop(&stage->gathering));
    }
}

/* Gives each of the tensor's readers a reference, and adds the jobs that it completes to ready. */
static void publish(wk_run *run, uint32_t tensor, uint64_t round, wk_parcel *parcel, wk_list *ready)
{
    const wk_graph *graph = &run->ensemble->graph;
    for (const wk_reader *at = graph->tensors[tensor].readers; at && !run->error; at = at->next) {
        bool is_answer = at->step == graph->step_count;
        if (!(is_answer ? run->needs.outputs[at->input] : run->needs.steps[at->step]))
            continue;
        wk_job *job = job_of_round(run, at->step, round);
        if (!job) {
            wk_run_fail(run, wk_error_no_memory());
            return;
        }
        job->inputs[at->input] = wk_parcel_ref(parcel);
        if (--job->missing_count)
            continue;
        if (is_answer) {
            if (run->ensemble->turnstile)
                wk_turnstile_count_answer(run->ensemble->turnstile, run, true);
            line_up_answers(run, &run->stages[at->step]);
            continue;
        }
        wk_list_remove(&job->link);
        wk_list_append(&run->jobs, &job->link);
        wk_list_append(ready, &job->queued);
        run->holds++;
        run->open_count++;
        run->untimed_count++;
    }
}

/* ---- Steps' progress ---- */

/* Called under the lock, which it drops. Launches the ready jobs, and sends what is due. */
static void proceed(wk_run *run, wk_list *ready, bool follows_on)
{
    if (!wk_list_empty(ready)) {
        pthread_mutex_unlock(&run->lock);
        wk_jobs_launch(ready, follows_on);
        pthread_mutex_lock(&run->lock);
    }
    wk_run_answer(run);
}

void wk_run_advance(wk_job *job, wk_parcel **outputs, wk_error *err, bool is_final)
{
    wk_run *run = job->run;
    const wk_step *step = &run->ensemble->graph.steps[job->step];
    wk_list ready;
    wk_list_init(&ready);
    if (err)
        err = wk_ensemble_blame(run->ensemble, job->step, err);

    pthread_mutex_lock(&run->lock);
    if (err)
        wk_run_fail(run, err);
    if (outputs) {
        uint64_t round = step->is_decoupled ? run->stages[job->step].next_round++ : job->round;
        for (uint32_t i = 0; i < step->output_count; i++) {
            publish(run, step->outputs[i].tensor, round, outputs[i], &ready);
            wk_parcel_unref(outputs[i]);
        }
    }
    run->open_count -= is_final;
    proceed(run, &ready, !step->is_decoupled);
}

static uint64_t between(uint64_t start_ns, uint64_t end_ns)
{
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

void wk_run_add_times(wk_job *job, const wk_execution_times *times)
{
    wk_run *run = job->run;
    pthread_mutex_lock(&run->lock);
    if (!run->is_counted) {
        run->input_ns += between(times->start_ns, times->compute_start_ns);
        run->infer_ns += between(times->compute_start_ns, times->compute_end_ns);
        run->output_ns += between(times->compute_end_ns, times->end_ns);
    }
    run->untimed_count -= !job->is_timed;
    job->is_timed = true;
    pthread_mutex_unlock(&run->lock);
}

/* ---- Beginning and end ---- */

/* Called under the lock, which it drops. */
static void let_go(wk_run *run)
{
    bool is_last = --run->holds == 0;
    pthread_mutex_unlock(&run->lock);
    if (!is_last)
        return;
    wk_request *request = run->request;
    wk_shelf *shelf = shelf_of(run->ensemble, request);
    pthread_mutex_lock(&shelf->lock);
    wk_list_remove(&run->shelved);
    pthread_mutex_unlock(&shelf->lock);
    if (!run->is_counted)
        wk_run_count_success(run);
    run_free(run);
    wk_request_release(request);
}

void wk_run_end_job(wk_job *job)
{
    wk_run *run = job->run;
    pthread_mutex_lock(&run->lock);
    wk_list_remove(&job->link);
    run->untimed_count -= !job->is_timed;
    wk_job_free(job);
    let_go(run);
}

/* The run keeps its members to its end, whatever is loaded or unloaded meanwhile. */
static wk_error *acquire_members(wk_run *run)
{
    const wk_graph *graph = &run->ensemble->graph;
    wk_runtime *runtime = run->ensemble->model->runtime;
    run->stages = wk_arena_alloc(&run->arena, (graph->step_count + 1) * sizeof(wk_stage));
    if (!run->stages)
        return wk_error_no_memory();
    for (uint32_t i = 0; i <= graph->step_count; i++) {
        run->stages[i] = (wk_stage){0};
        wk_list_init(&run->stages[i].gathering);
    }
    for (uint32_t i = 0; i < graph->step_count; i++) {
        const wk_step *step = &graph->steps[i];
        wk_model **model = &run->stages[step->member].model;
        if (*model || !run->needs.steps[i])
            continue;
        wk_error *err = runtime->acquire(runtime->server, step->name_space, step->model_name,
                                         step->version, model);
        if (err)
            return wk_ensemble_blame(run->ensemble, i, err);
    }
    return NULL;
}

static void publish_inputs(wk_run *run, wk_list *ready)
{
    const wk_request *request = run->request;
    const wk_ports *ports = &request->model->inputs;
    for (uint32_t tensor = 0; tensor < ports->count; tensor++) {
        const wk_input *input = NULL;
        for (uint32_t i = 0; i < request->input_count && !input; i++) {
            const wk_input *candidate = request->inputs[(tensor + i) % request->input_count];
            if (candidate->port == &ports->items[tensor])
                input = candidate;
        }
        wk_parcel *parcel = input ? wk_parcel_of_input(request, input) : NULL;
        if (input && !parcel)
            wk_run_fail(run, wk_error_no_memory());
        publish(run, tensor, 0, parcel, ready);
        wk_parcel_unref(parcel);
    }
}

wk_error *wk_run_start(wk_ensemble *ensemble, wk_request *request)
{
    wk_run *run = wk_pool_get(&runs);
    if (!run)
        return wk_error_no_memory();
    *run = (wk_run){.ensemble = ensemble,
                    .request = request,
                    .start_ns = wk_now_ns(),
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .holds = 1};
    wk_list_init(&run->jobs);
    wk_list_init(&run->answers);
    wk_arena_init_after(&run->arena, run, sizeof *run, RUN_BYTES);
    wk_error *err = wk_graph_needs(&ensemble->graph, request, &run->arena, &run->needs);
    if (!err)
        err = acquire_members(run);
    if (err) {
        run_free(run);
        return err;
    }
    wk_stats_count_pending(&request->model->stats, -1);

    wk_shelf *shelf = shelf_of(ensemble, request);
    pthread_mutex_lock(&shelf->lock);
    atomic_init(&run->is_cancelled, wk_request_is_cancelled(request));
    wk_list_append(&shelf->runs, &run->shelved);
    pthread_mutex_unlock(&shelf->lock);

    wk_list ready;
    wk_list_init(&ready);
    pthread_mutex_lock(&run->lock);
    publish_inputs(run, &ready);
    proceed(run, &ready, request->is_follow_on);
    pthread_mutex_lock(&run->lock);
    let_go(run);
    return NULL;
}

void wk_run_cancel(wk_ensemble *ensemble, const wk_request *request)
{
    wk_shelf *shelf = shelf_of(ensemble, request);
    pthread_mutex_lock(&shelf->lock);
    wk_list_each (link, &shelf->runs) {
        wk_run *run = WK_CONTAINER_OF(link, wk_run, shelved);
        if (run->request != request)
            continue;
        wk_list_remove(link); /* a stream cancels oldest first, so each is found at once */
        pthread_mutex_lock(&run->lock);
        stop(run, &run->is_cancelled);
        pthread_mutex_unlock(&run->lock);
        break;
    }
    pthread_mutex_unlock(&shelf->lock);
}
