/* runtime.c: see runtime.h. */
#include "model/runtime.h"

#include "base/clock.h"
#include "base/thread.h"
#include "model/backend.h"
#include "model/blocks.h"
#include "model/cache.h"
#include "model/limiter.h"
#include "model/spares.h"

#define FINALIZING_NS (5 * WK_SECOND)

wk_error *wk_runtime_init(wk_runtime *runtime, wk_server *server, const wk_options *options)
{
    *runtime = (wk_runtime){.server = server, .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_cond_init(&runtime->model_gone);
    wk_calls_init(&runtime->calls);
    wk_backends_hold();
    wk_blocks_hold(options);
    WK_TRY(wk_options_copy(options, &runtime->options));
    WK_TRY(
        wk_plugins_settle_folder(runtime->options, &runtime->options->backend_folder, "backends"));
    WK_TRY(wk_stats_settings_read(options, &runtime->stats_settings));
    WK_TRY(wk_cache_open(runtime->options, &runtime->cache));
    WK_TRY(wk_alarms_new("whelk-alarm", &runtime->alarms));
    wk_spares_tend(runtime->alarms);
    WK_TRY(wk_limiter_new(runtime->options, runtime->alarms, &runtime->limiter));
    return wk_reaper_new(&runtime->reaper);
}

void wk_runtime_fini(wk_runtime *runtime)
{
    wk_reaper_free(runtime->reaper);
    wk_limiter_free(runtime->limiter);
    wk_spares_leave(runtime->alarms);
    wk_alarms_free(runtime->alarms);
    wk_cache_free(runtime->cache);
    wk_backends_release();
    wk_blocks_release();
    wk_options_free(runtime->options);
    wk_calls_fini(&runtime->calls);
    pthread_cond_destroy(&runtime->model_gone);
    pthread_mutex_destroy(&runtime->lock);
}

void wk_runtime_count_model(wk_runtime *runtime)
{
    pthread_mutex_lock(&runtime->lock);
    runtime->model_count++;
    pthread_mutex_unlock(&runtime->lock);
}

void wk_runtime_retire_model(wk_runtime *runtime)
{
    pthread_mutex_lock(&runtime->lock);
    runtime->retired_count++;
    pthread_mutex_unlock(&runtime->lock);
}

void wk_runtime_forget_model(wk_runtime *runtime, bool was_retired)
{
    pthread_mutex_lock(&runtime->lock);
    runtime->model_count--;
    runtime->retired_count -= was_retired;
    pthread_cond_broadcast(&runtime->model_gone);
    pthread_mutex_unlock(&runtime->lock);
}

void wk_runtime_await_retired(wk_runtime *runtime, uint64_t deadline_ns)
{
    pthread_mutex_lock(&runtime->lock);
    while (runtime->retired_count &&
           wk_cond_wait_until(&runtime->model_gone, &runtime->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&runtime->lock);
}

size_t wk_runtime_await_models(wk_runtime *runtime, uint64_t deadline_ns)
{
    pthread_mutex_lock(&runtime->lock);
    if (runtime->retired_count == runtime->model_count) {
        uint64_t finalized_ns = wk_now_ns() + FINALIZING_NS;
        deadline_ns = WK_MAX(deadline_ns, finalized_ns);
    }
    bool in_time = true;
    while (runtime->model_count && in_time)
        in_time = wk_cond_wait_until(&runtime->model_gone, &runtime->lock, deadline_ns);
    size_t left = runtime->model_count;
    pthread_mutex_unlock(&runtime->lock);
    return left;
}
