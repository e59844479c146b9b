/* call_wait.c: a call that waits while its model loads on demand; see call.h. A worker makes the
 * request, which loads the model and then keeps it from being evicted. */
#include "frontend/call_state.h"

/* On the heap, since the call may end first. */
struct wk_call_wait {
    wk_job job;
    TRITONSERVER_Server *server;
    int64_t version;
    atomic_bool is_abandoned; /* relaxed: the worker only saves itself a load by it */
    bool is_done;
    TRITONSERVER_InferenceRequest *request;
    wk_error *error;
    wk_call_resume *resume;
    void *owner;
    wk_str message;
    char name[];
};

static void wait_free(wk_call_wait *wait)
{
    if (wait->request)
        wk_api_ignore(TRITONSERVER_InferenceRequestDelete(wait->request));
    wk_error_free(wait->error);
    free(wait);
}

static void load(wk_job *job)
{
    wk_call_wait *wait = WK_CONTAINER_OF(job, wk_call_wait, job);
    if (!atomic_load_explicit(&wait->is_abandoned, memory_order_relaxed))
        wait->error = wk_api(TRITONSERVER_InferenceRequestNew(&wait->request, wait->server,
                                                              wait->name, wait->version));
}

static void on_loaded(wk_task *done)
{
    wk_call_wait *wait = WK_CONTAINER_OF(done, wk_call_wait, job.done);
    wait->is_done = true;
    if (wait->is_abandoned)
        wait_free(wait);
    else
        wait->resume(wait->owner, wait->message);
}

static void on_call_ended(void *object)
{
    wk_call_wait *wait = object;
    atomic_store_explicit(&wait->is_abandoned, true, memory_order_relaxed);
    if (wait->is_done)
        wait_free(wait);
}

static wk_error *start_waiting(wk_call *call, wk_call_resume *resume, void *owner, wk_str message)
{
    wk_call_state *state = &call->state;
    size_t length = strlen(state->cold.name);
    wk_call_wait *wait = malloc(sizeof *wait + length + 1);
    if (!wait)
        return wk_error_no_memory();
    *wait = (wk_call_wait){
        .job = {.run = load, .loop = state->loop, .done.run = on_loaded, .is_long = true},
        .server = state->frontend->server,
        .version = state->cold.version,
        .is_done = true, /* until a worker has it */
        .resume = resume,
        .owner = owner,
        .message = message};
    wait->job.key = (wk_str){memcpy(wait->name, state->cold.name, length + 1), length};
    WK_TRY(wk_call_hold(call, on_call_ended, wait));
    WK_TRY(wk_workers_submit(state->frontend->loaders, &wait->job));
    wait->is_done = false;
    state->cold.wait = wait;
    return NULL;
}

bool wk_call_awaits_model(wk_call *call, wk_error **err, wk_call_resume *resume, void *owner,
                          wk_str message)
{
    if (!*err || !call || !call->state.cold.name || call->state.cold.wait)
        return false;
    wk_error_free(*err);
    *err = start_waiting(call, resume, owner, message);
    return !*err;
}

wk_error *wk_call_take_loaded(wk_call *call, TRITONSERVER_InferenceRequest **out)
{
    wk_call_wait *wait = call->state.cold.wait;
    wk_error *err = wait->error;
    *out = wait->request;
    wait->request = NULL;
    wait->error = NULL;
    return err;
}
