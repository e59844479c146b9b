/* executor.c: see executor.h. */
#include "onnxruntime/executor.h"

#include "onnxruntime/providers.h"

#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#define CPU (WK_ORT_DEVICES - 1)

static wk_ort_session *session_new(const wk_ort_sessions *sessions, int device)
{
    wk_ort_session *session = malloc(sizeof *session);
    if (session)
        *session = (wk_ort_session){
            .engine = sessions->engine, .is_on_gpu = device != CPU, .gpu = device % CPU};
    return session;
}

static void session_free(wk_ort_session *session)
{
    if (session)
        wk_ort_session_fini(session);
    free(session);
}

wk_error *wk_ort_sessions_init(wk_ort_sessions *sessions, const wk_ort_engine *engine,
                               wk_hosted_model *model, wk_ort_loader *load, wk_ort_session **first)
{
    *sessions =
        (wk_ort_sessions){.engine = engine, .load = load, .lock = PTHREAD_MUTEX_INITIALIZER};
    uint64_t gpus = wk_hosted_model_gpus(model);
    int device = gpus ? __builtin_ctzll(gpus) : CPU;
    wk_error *why_not = gpus ? wk_ort_check_cuda(engine, device) : NULL;
    if (why_not) {
        wk_error *err = wk_hosted_model_decline_gpus(model, why_not->message);
        wk_error_free(why_not);
        WK_TRY(err);
        sessions->is_cpu_only = true;
        device = CPU;
    }
    wk_ort_warn_of_accelerators(model, device != CPU);
    *first = sessions->on[device] = session_new(sessions, device);
    return *first ? NULL : wk_error_no_memory();
}

void wk_ort_sessions_fini(wk_ort_sessions *sessions)
{
    for (size_t i = 0; i < WK_ORT_DEVICES; i++)
        session_free(sessions->on[i]);
    if (sessions->engine)
        pthread_mutex_destroy(&sessions->lock);
}

/* Under the lock. */
static wk_error *add_session(wk_ort_sessions *sessions, TRITONBACKEND_ModelInstance *instance,
                             int device)
{
    TRITONBACKEND_Model *handle = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    wk_hosted_model model = {0};
    wk_ort_session *session = session_new(sessions, device);
    wk_error *err = session ? wk_hosted_model_init(&model, handle) : wk_error_no_memory();
    if (!err)
        err = sessions->load(session, &model);
    wk_hosted_model_fini(&model);
    if (err)
        session_free(session);
    else
        sessions->on[device] = session;
    return err;
}

static wk_error *find_session(wk_ort_sessions *sessions, TRITONBACKEND_ModelInstance *instance,
                              wk_ort_session **out)
{
    TRITONSERVER_InstanceGroupKind kind = TRITONSERVER_INSTANCEGROUPKIND_CPU;
    int32_t device = 0;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceKind(instance, &kind));
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceDeviceId(instance, &device));
    if (kind != TRITONSERVER_INSTANCEGROUPKIND_GPU || sessions->is_cpu_only)
        device = CPU;
    else if (device < 0 || device >= CPU)
        return wk_errorf(WK_UNSUPPORTED, "expected a GPU from 0 to %d, got %d", CPU - 1, device);
    pthread_mutex_lock(&sessions->lock);
    wk_error *err = sessions->on[device] ? NULL : add_session(sessions, instance, device);
    *out = sessions->on[device];
    pthread_mutex_unlock(&sessions->lock);
    return err;
}

wk_error *wk_ort_executor_init(wk_ort_executor *executor, wk_ort_sessions *sessions,
                               TRITONBACKEND_ModelInstance *instance, const wk_signature *signature,
                               const wk_signature *graph_signature)
{
    wk_ort_session *session = NULL;
    WK_TRY(find_session(sessions, instance, &session));
    wk_ort_session *twin = &executor->twin;
    if (session && WHELK_ModelInstanceIsExtra && WHELK_ModelInstanceIsExtra(instance))
        WK_TRY(wk_ort_twins_make(&session->twins, session->engine, &twin->handle));
    if (session && twin->handle) {
        twin->engine = session->engine;
        twin->run_options = session->run_options;
        session = twin;
    }
    WK_TRY(wk_ort_runner_new(session, graph_signature, &executor->runner));
    WK_TRY(wk_batch_new(instance, signature, &wk_ort_runner_calls, executor->runner,
                        &executor->batch));
    return session && session->is_on_gpu ? wk_batch_use_gpu(executor->batch, session->gpu) : NULL;
}

void wk_ort_executor_fini(void *executor)
{
    wk_ort_executor *self = executor;
    wk_batch_free(self->batch);
    wk_ort_runner_free(self->runner);
    if (self->twin.handle)
        self->twin.engine->api.ReleaseSession(self->twin.handle);
}

wk_error *wk_ort_execute(void *executor, TRITONBACKEND_Request **requests, size_t count)
{
    const wk_ort_executor *self = executor;
    return wk_batch_execute(self->batch, requests, count);
}
