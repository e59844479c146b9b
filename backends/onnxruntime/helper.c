/* helper.c: see helper.h. The task is the callback of a run of an empty model, since the engine
 * calls that on the pool's thread. */
#include "onnxruntime/helper.h"

#include "base/clock.h"
#include "base/thread.h"
#include "onnxruntime/writer.h"

#define CPUS 2

/* A busy model starts its next run within this time. Woken in that gap, the thread would take on a
 * share of the other run, and then have to take turns with the new one. */
#define GAP_NS WK_MS

struct wk_ort_helper {
    const wk_ort_engine *engine;
    OrtSession *session;
    wk_onnx_name output;
    const char *names[1]; /* the engine borrows both arrays until it calls back */
    OrtValue *values[1];

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    unsigned runs;
    uint64_t gap_end_ns; /* of the latest time that a CPU came free */
    bool has_task;
    pthread_t giver; /* of the task */
};

static void end_task(wk_ort_helper *helper, bool waits)
{
    pthread_mutex_lock(&helper->lock);
    helper->engine->api.ReleaseValue(helper->values[0]);
    helper->values[0] = NULL;
    /* With a full queue the engine calls back on the giver's own thread, which has a run to do. */
    waits &= !pthread_equal(helper->giver, pthread_self());
    while (waits && (helper->runs >= CPUS || wk_now_ns() < helper->gap_end_ns))
        wk_cond_wait_until(&helper->changed, &helper->lock,
                           helper->runs >= CPUS ? WK_NEVER : helper->gap_end_ns);
    helper->has_task = false;
    pthread_cond_broadcast(&helper->changed);
    pthread_mutex_unlock(&helper->lock);
}

static void rest(void *memory, OrtValue **outputs, size_t count, OrtStatus *status)
{
    (void)outputs;
    (void)count;
    wk_ort_helper *helper = memory;
    WK_HOST_LOG(VERBOSE, "ONNX Runtime's shared thread rests while each CPU has a run");
    if (status)
        helper->engine->api.ReleaseStatus(status);
    end_task(helper, true);
}

void wk_ort_helper_begin_run(wk_ort_helper *helper)
{
    pthread_mutex_lock(&helper->lock);
    bool gives_task = ++helper->runs >= CPUS && !helper->has_task;
    if (gives_task) {
        helper->has_task = true;
        helper->giver = pthread_self();
    }
    pthread_mutex_unlock(&helper->lock);
    if (!gives_task)
        return;
    const wk_ort_api *api = &helper->engine->api;
    OrtStatus *refusal = api->RunAsync(helper->session, NULL, NULL, NULL, 0, helper->names, 1,
                                       helper->values, rest, helper);
    if (refusal) { /* as when another user of the engine made its pool, with no thread */
        api->ReleaseStatus(refusal);
        end_task(helper, false);
    }
}

void wk_ort_helper_end_run(wk_ort_helper *helper)
{
    pthread_mutex_lock(&helper->lock);
    if (--helper->runs == CPUS - 1) {
        helper->gap_end_ns = wk_now_ns() + GAP_NS;
        pthread_cond_broadcast(&helper->changed);
    }
    pthread_mutex_unlock(&helper->lock);
}

static wk_error *load_empty_model(wk_ort_helper *helper, OrtSessionOptions *options, wk_buf *onnx)
{
    static const int64_t dims[] = {1};
    const wk_ort_engine *engine = helper->engine;
    wk_onnx_writer writer = {0};
    wk_onnx_value zero = wk_onnx_floats(&writer, &(float){0}, dims, 1);
    wk_onnx_value output = WK_ONNX(&writer, "Identity", (zero), {0});
    wk_onnx_output(&writer, output, dims, 1);
    helper->output = wk_onnx_name_of(output);
    helper->names[0] = helper->output.text;
    WK_TRY(wk_onnx_finish(&writer, onnx));
    WK_TRY(WK_ORT(engine, DisablePerSessionThreads(options)));
    WK_TRY(WK_ORT(engine, DisableCpuMemArena(options)));
    WK_TRY(WK_ORT(engine, SetSessionGraphOptimizationLevel(options, WK_ORT_OPTIMIZE_NONE)));
    return WK_ORT(engine, CreateSessionFromArray(engine->env, onnx->ptr, onnx->len, options,
                                                 &helper->session));
}

wk_error *wk_ort_helper_new(const wk_ort_engine *engine, wk_ort_helper **out)
{
    wk_ort_helper *helper = malloc(sizeof *helper);
    if (!helper)
        return wk_error_no_memory();
    *helper = (wk_ort_helper){.engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_cond_init(&helper->changed);
    OrtSessionOptions *options = NULL;
    wk_buf onnx = {0};
    wk_error *err = WK_ORT(engine, CreateSessionOptions(&options));
    if (!err) {
        err = load_empty_model(helper, options, &onnx);
        engine->api.ReleaseSessionOptions(options);
    }
    wk_buf_fini(&onnx);
    if (err)
        wk_ort_helper_free(helper);
    else
        *out = helper;
    return err;
}

void wk_ort_helper_free(wk_ort_helper *helper)
{
    if (!helper)
        return;
    pthread_mutex_lock(&helper->lock);
    while (helper->has_task)
        pthread_cond_wait(&helper->changed, &helper->lock);
    pthread_mutex_unlock(&helper->lock);
    if (helper->session)
        helper->engine->api.ReleaseSession(helper->session);
    pthread_cond_destroy(&helper->changed);
    pthread_mutex_destroy(&helper->lock);
    free(helper);
}
