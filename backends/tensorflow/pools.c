/* pools.c: see pools.h. */
#include "tensorflow/pools.h"

#include "base/cpu.h"
#include "tensorflow/session.h"

#include <limits.h>
#include <pthread.h>

#define OWN_POOLS_VARIABLE "TF_OVERRIDE_GLOBAL_THREADPOOL"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int shared_threads; /* in the intra-op pool; 0 until it runs. Under lock. */

static wk_str variable(const char *name)
{
    const char *text = getenv(name);
    return wk_str_of(text ? text : "");
}

static int threads_in(const char *name, int otherwise)
{
    int64_t count = 0;
    return wk_str_to_i64(variable(name), &count) && count > 0 && count <= INT_MAX ? (int)count
                                                                                  : otherwise;
}

static wk_error *start(const wk_tf_options *model, int budget)
{
    wk_tf_options options = {.settings = model->settings,
                             .model = model->model,
                             .intra_threads = model->intra_threads,
                             .spare_threads = budget};
    wk_tf_session session = {0};
    wk_error *err = wk_tf_session_init_empty(&session, &options, WK_TF_CPU);
    wk_tf_session_fini(&session);
    shared_threads = err ? 0 : model->intra_threads;
    return err;
}

wk_error *wk_tf_pools_join(wk_tf_options *options)
{
    int budget = (int)wk_cpu_budget();
    bool asks = options->intra_threads > 0;
    if (!asks)
        options->intra_threads = threads_in("TF_NUM_INTRAOP_THREADS", budget);
    if (!options->inter_threads)
        options->inter_threads = threads_in("TF_NUM_INTEROP_THREADS", 0);
    int most = WK_MAX(options->intra_threads, options->inter_threads);
    if (most > budget)
        WK_HOST_LOG(WARN, "model '%s' asks for %d threads, but the process may use only %d CPUs",
                    options->model, most, budget);

    pthread_mutex_lock(&lock);
    wk_error *err = shared_threads ? NULL : start(options, budget);
    int threads = shared_threads;
    pthread_mutex_unlock(&lock);
    WK_TRY(err);

    wk_str own = variable(OWN_POOLS_VARIABLE);
    if (threads != options->intra_threads && !wk_str_eq(own, WK_STR("1")) &&
        !wk_str_eq_nocase(own, WK_STR("true")))
        WK_HOST_LOG(WARN,
                    "model '%s'%s: TensorFlow's models share one pool, and the first to load gave "
                    "it %d threads. " OWN_POOLS_VARIABLE "=1 gives each its own",
                    options->model,
                    asks ? ": TF_NUM_INTRA_THREADS has no effect" : " lacks its usual threads",
                    threads);
    return NULL;
}
