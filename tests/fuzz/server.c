/* server.c: see server.h. The linker sends three of the front end's calls through here, so that a
 * target knows when an input has had all its effects. */
#include "server.h"

#include "frontend/status.h"
#include "fuzz.h"
#include "net/budget.h"

#include <semaphore.h>

#define MAX_INPUT_SIZE ((size_t)1 << 20)

static TRITONSERVER_Server *server;
static wk_frontend *frontend;

static _Atomic(TRITONSERVER_InferenceRequestReleaseFn_t) release_in_frontend;
static sem_t released;
static size_t unreleased; /* the loop's */
static bool has_run_job;  /* the loop's */

TRITONSERVER_Server *fuzz_server(void)
{
    if (server)
        return server;
    TRITONSERVER_ServerOptions *options;
    fuzz_must(wk_api(TRITONSERVER_ServerOptionsNew(&options)));
    fuzz_must(wk_api(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, MODELS)));
    fuzz_must(wk_api(TRITONSERVER_ServerOptionsSetBackendDirectory(options, BACKENDS)));
    fuzz_must(wk_api(TRITONSERVER_ServerOptionsSetLogFile(options, "/dev/null")));
    fuzz_must(wk_api(TRITONSERVER_ServerNew(&server, options)));
    fuzz_must(wk_api(TRITONSERVER_ServerOptionsDelete(options)));
    return server;
}

wk_frontend *fuzz_frontend(void)
{
    if (frontend)
        return frontend;
    wk_frontend_config config = {.http_max_input_size = MAX_INPUT_SIZE,
                                 .http_header_forward_pattern = "x-.*",
                                 .grpc_header_forward_pattern = "x-.*"};
    sem_init(&released, 0, 0);
    wk_budget_set(16 * MAX_INPUT_SIZE);
    fuzz_must(wk_frontend_new(fuzz_server(), &config, &frontend));
    return frontend;
}

bool fuzz_await_models(void)
{
    bool was_busy = unreleased || has_run_job;
    while (unreleased)
        unreleased -= sem_wait(&released) == 0;
    has_run_job = false;
    return was_busy;
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *call)
{
    atomic_load (&release_in_frontend)(request, flags, call);
    sem_post(&released);
}

/* NOLINTBEGIN: the linker chooses these names. */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(TRITONSERVER_InferenceRequestSetReleaseCallback);
TRITONSERVER_Error *__wrap_TRITONSERVER_InferenceRequestSetReleaseCallback(
    TRITONSERVER_InferenceRequest *request, TRITONSERVER_InferenceRequestReleaseFn_t release,
    void *call)
{
    if (!frontend)
        return __real_TRITONSERVER_InferenceRequestSetReleaseCallback(request, release, call);
    atomic_store(&release_in_frontend, release);
    return __real_TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, call);
}

WRAPPED(TRITONSERVER_ServerInferAsync);
TRITONSERVER_Error *__wrap_TRITONSERVER_ServerInferAsync(TRITONSERVER_Server *to,
                                                         TRITONSERVER_InferenceRequest *request,
                                                         TRITONSERVER_InferenceTrace *trace)
{
    TRITONSERVER_Error *refusal = __real_TRITONSERVER_ServerInferAsync(to, request, trace);
    unreleased += !refusal;
    return refusal;
}

/* With nothing to load, no job takes long. */
WRAPPED(wk_workers_submit);
wk_error *__wrap_wk_workers_submit(wk_workers *workers, wk_job *job)
{
    (void)workers;
    has_run_job = true;
    job->run(job);
    wk_loop_post(job->loop, &job->done);
    return NULL;
}
/* NOLINTEND */
