/* runtime.h: what the models of one server share. It outlives them all. */
#pragma once

#include "model/alarm.h"
#include "model/calls.h"
#include "model/options.h"
#include "model/reaper.h"
#include "model/stats.h"

#include <pthread.h>
#include <stdatomic.h>

#define WK_ANY_VERSION INT64_C(-1)

/* Thread: any; quick. A new reference to a ready version, or for WK_ANY_VERSION the highest. With
 * namespacing it looks in name_space first, and then takes the only model of that name. */
typedef wk_error *wk_model_finder(wk_server *server, const char *name_space, const char *name,
                                  int64_t version, wk_model **out);

typedef struct {
    wk_server *server;          /* only handed on */
    wk_model_finder *acquire;   /* for ensembles */
    struct wk_limiter *limiter; /* NULL unless the rate is limited */
    struct wk_cache *cache;     /* NULL unless there is a response cache */
    wk_options *options;
    wk_stats_settings stats_settings;
    wk_alarms *alarms; /* for schedulers; its callbacks must be quick */
    wk_reaper *reaper; /* destroys models, as the last reference may drop on a model's own thread */
    wk_calls calls;
    _Atomic uint64_t model_bytes; /* of the models that are not yet destroyed */
    pthread_mutex_t lock;
    pthread_cond_t model_gone;
    size_t model_count;   /* lock */
    size_t retired_count; /* lock; of those, the ones that only wait to be destroyed */
} wk_runtime;

/* Copies options. After a failure too, wk_runtime_fini cleans up. */
WK_NODISCARD wk_error *wk_runtime_init(wk_runtime *runtime, wk_server *server,
                                       const wk_options *options);

/* No model may be left. */
void wk_runtime_fini(wk_runtime *runtime);

/* Thread: any. */
void wk_runtime_count_model(wk_runtime *runtime);
void wk_runtime_retire_model(wk_runtime *runtime);
void wk_runtime_forget_model(wk_runtime *runtime, bool was_retired);

/* Waits until no model that has lost its last reference is left, or the deadline passes. */
void wk_runtime_await_retired(wk_runtime *runtime, uint64_t deadline_ns);

/* Waits until every model is destroyed or the deadline passes. Returns how many are left.
 * If all are retired, they get five seconds at least. */
size_t wk_runtime_await_models(wk_runtime *runtime, uint64_t deadline_ns);
