/* errand.c: see errand.h. */
#include "frontend/errand.h"

static wk_error *perform(wk_errand *errand)
{
    /* The server may have begun to drain while the errand waited. */
    WK_TRY(wk_operation_admit(errand->frontend, errand->operation));
    if (errand->read)
        WK_TRY(errand->read(errand));
    if (errand->run)
        return errand->run(errand);
    return wk_operation_run(errand->frontend, errand->operation, &errand->arguments,
                            &errand->answer);
}

static void run(wk_job *job)
{
    wk_errand *errand = WK_CONTAINER_OF(job, wk_errand, job);
    errand->error = perform(errand);
}

static void finish(wk_task *task)
{
    wk_errand *errand = WK_CONTAINER_OF(task, wk_errand, job.done);
    wk_buf answer = errand->answer;
    wk_buf_fini(&errand->scope);
    errand->done(errand, errand->error, wk_buf_str(&answer));
    wk_buf_fini(&answer);
}

static wk_error *permit(wk_errand *errand)
{
    wk_scope scope;
    errand->claim.model = &errand->arguments.query.model;
    WK_TRY(wk_operation_permit(errand->frontend, errand->operation, errand->claim, &scope));
    wk_buf_add_str(&errand->scope, scope.names);
    errand->arguments.scope.names = wk_buf_str(&errand->scope);
    return errand->scope.failed ? wk_error_no_memory() : NULL;
}

/* On a loop, a model that is not loaded is an error. A loader can wait for it. */
static bool may_load_on_demand(const wk_errand *errand)
{
    return errand->frontend->loads_on_demand &&
           (errand->operation == WK_OP_MODEL_METADATA || errand->operation == WK_OP_MODEL_CONFIG);
}

/* Triton 1's status of one model loads it on demand, which must not hold up a clerk. */
static wk_operation venue_like(const wk_errand *errand)
{
    bool may_load = errand->frontend->loads_on_demand && errand->operation == WK_OP_V1_STATUS &&
                    errand->arguments.query.model.len;
    return may_load ? WK_OP_MODEL_LOAD : errand->operation;
}

void wk_errand_start(wk_errand *errand, wk_loop *loop)
{
    wk_job *job = &errand->job;
    *job = (wk_job){.run = run, .loop = loop, .done.run = finish};
    errand->error = permit(errand);
    if (errand->error) {
        finish(&job->done);
        return;
    }
    if (wk_operation_is_check(errand->operation)) {
        bool must_wait;
        errand->error =
            wk_operation_try_check(errand->frontend, errand->operation, &errand->arguments.query,
                                   &errand->answer, &must_wait);
        if (!must_wait) {
            finish(&job->done);
            return;
        }
    }
    wk_workers *workers =
        wk_operation_workers(errand->frontend, venue_like(errand), &errand->arguments.query, job);
    wk_error *err = workers ? wk_workers_submit(workers, job) : perform(errand);
    if (err && !workers && may_load_on_demand(errand)) {
        wk_error_free(err);
        wk_buf_fini(&errand->answer);
        workers =
            wk_operation_workers(errand->frontend, WK_OP_MODEL_LOAD, &errand->arguments.query, job);
        err = wk_workers_submit(workers, job);
    }
    if (workers && !err)
        return;
    errand->error = err;
    finish(&job->done);
}
