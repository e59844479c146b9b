/* loader.c: the calling thread loads too, so one model starts no thread. */
#include "repository/loader.h"

#include "base/thread.h"
#include "ensemble/ensemble.h"
#include "repository/plan.h"
#include "sched/batcher.h"
#include "sequence/sequencer.h"
#include "telemetry/log.h"

#define MAX_THREADS 64U

typedef struct {
    wk_runtime *runtime;
    wk_catalog *catalog;
    const wk_locations *locations;
    bool *is_deferred;         /* by location: an ensemble, which follows its members */
    atomic_uint next;          /* only hands out indexes */
    _Atomic(wk_error *) error; /* the first; read after the threads are joined */
} loader;

static bool is_cancelled(const loader *self)
{
    const wk_options *options = self->runtime->options;
    return options->start_cancelled && options->start_cancelled(options->start_cancelled_argument);
}

static wk_error *load_by_kind(wk_runtime *runtime, const wk_model_source *source, wk_model **out)
{
    switch (wk_config_message(source->config)->scheduling_choice_case) {
    case INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING:
        return wk_ensemble_load(runtime, source, out);
    case INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING:
        return wk_model_load(runtime, source, wk_sequencer_new, out);
    default:
        return wk_model_load(runtime, source, wk_batcher_new, out);
    }
}

static wk_error *load_version(loader *self, const wk_location *location, const wk_plan *plan,
                              int64_t version)
{
    WK_TRY(wk_catalog_add(self->catalog, location->name, version));
    WK_LOG_INFO("loading: %s:%lld", location->name, (long long)version);
    wk_model_source source = {.folder = location->folder,
                              .is_single_file = location->file != NULL,
                              .version = version,
                              .config = plan->config};
    wk_model *model = NULL;
    wk_error *failure = NULL;
    for (uint64_t tries = 0; !model && tries <= self->runtime->options->load_retry_count; tries++) {
        wk_error_free(failure);
        failure = load_by_kind(self->runtime, &source, &model);
        if (failure)
            WK_LOG_ERROR("failed to load '%s' version %lld: %s: %s", location->name,
                         (long long)version, wk_code_name(failure->code), failure->message);
    }
    if (model)
        WK_LOG_INFO("successfully loaded '%s'", location->name);
    wk_catalog_settle(self->catalog, location->name, version,
                      model ? WK_STATE_READY : WK_STATE_FAILED, model, failure);
    return NULL;
}

static wk_error *keep_failure(loader *self, const char *name, wk_state state, wk_error *failure)
{
    WK_LOG_ERROR("Poll failed for model directory '%s': %s", name, failure->message);
    wk_error *err = wk_catalog_add(self->catalog, name, WK_ANY_VERSION);
    if (err)
        wk_error_free(failure);
    else
        wk_catalog_settle(self->catalog, name, WK_ANY_VERSION, state, NULL, failure);
    return err;
}

static const Inference__ModelEnsembling *ensemble_of(const wk_config *config)
{
    const Inference__ModelConfig *message = wk_config_message(config);
    return message->scheduling_choice_case ==
                   INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING
               ? message->ensemble_scheduling
               : NULL;
}

static wk_error *load_model(loader *self, const wk_location *location);

/* The ensemble of this name, or all if it is NULL. */
static wk_error *load_deferred(loader *self, const char *name)
{
    for (uint32_t i = 0; i < self->locations->count; i++)
        if (self->is_deferred[i] && (!name || strcmp(self->locations->items[i].name, name) == 0))
            WK_TRY(load_model(self, &self->locations->items[i]));
    return NULL;
}

static wk_error *load_model(loader *self, const wk_location *location)
{
    wk_plan plan;
    wk_error *failure = wk_plan_make(self->runtime->options, location, &plan);
    wk_error *err = NULL;
    bool *is_deferred = &self->is_deferred[location - self->locations->items];
    const Inference__ModelEnsembling *ensemble = failure ? NULL : ensemble_of(plan.config);
    if (ensemble && !*is_deferred) {
        *is_deferred = true;
        wk_plan_fini(&plan);
        return NULL;
    }
    *is_deferred = false;
    for (size_t step = 0; ensemble && step < ensemble->n_step && !err; step++)
        err = load_deferred(self, ensemble->step[step]->model_name);
    for (size_t i = 0; !failure && !err && i < plan.version_count && !is_cancelled(self); i++)
        err = load_version(self, location, &plan, plan.versions[i]);
    wk_state state = plan.lacks_version ? WK_STATE_FAILED : WK_STATE_UNREADABLE;
    wk_plan_fini(&plan);
    return failure ? keep_failure(self, location->name, state, failure) : err;
}

static void *run(void *argument)
{
    loader *self = argument;
    for (unsigned i; (i = atomic_fetch_add(&self->next, 1)) < self->locations->count;) {
        if (is_cancelled(self))
            break;
        wk_error *err = load_model(self, &self->locations->items[i]);
        wk_error *none = NULL;
        if (err && !atomic_compare_exchange_strong(&self->error, &none, err))
            wk_error_free(err);
    }
    return NULL;
}

wk_error *wk_load_models(wk_runtime *runtime, wk_catalog *catalog, const wk_locations *locations)
{
    loader self = {.runtime = runtime, .catalog = catalog, .locations = locations};
    self.is_deferred = calloc(locations->count + 1, sizeof *self.is_deferred);
    if (!self.is_deferred)
        return wk_error_no_memory();
    unsigned wanted = WK_MIN(runtime->options->load_thread_count, locations->count);
    pthread_t helpers[MAX_THREADS];
    unsigned helper_count = 0;
    while (helper_count + 1 < WK_MIN(wanted, MAX_THREADS)) {
        wk_error *err = wk_thread_start(&helpers[helper_count], "whelk-load", run, &self);
        if (err) {
            WK_LOG_FAILURE(err, "loading with fewer threads");
            break;
        }
        helper_count++;
    }
    run(&self);
    while (helper_count)
        pthread_join(helpers[--helper_count], NULL);
    wk_error *err = self.error ? self.error : load_deferred(&self, NULL);
    free(self.is_deferred);
    return err;
}
