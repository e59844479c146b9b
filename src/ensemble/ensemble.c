/* ensemble.c: loads an ensemble, and stands for its scheduler; see ensemble.h. */
#include "ensemble/ensemble.h"

#include "base/clock.h"
#include "ensemble/run.h"
#include "ensemble/turnstile.h"
#include "telemetry/log.h"

#define MAX_NESTING 64

typedef Inference__ModelEnsembling__Step step_config;

/* The steps' models, held while an ensemble is checked. */
typedef struct {
    const wk_model *ensemble;
    wk_model **models;
    size_t count;
} members;

static wk_error *acquire(const wk_model *ensemble, const step_config *step, wk_model **out)
{
    wk_runtime *runtime = ensemble->runtime;
    return runtime->acquire(runtime->server, wk_step_name_space(ensemble, step), step->model_name,
                            step->model_version, out);
}

/* Members are found by name, so one that holds the ensemble's predecessor would hold it too. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it
static wk_error *check_nesting(const wk_model *ensemble, const wk_model *member, unsigned depth)
{
    if (member->backend)
        return NULL;
    if (strcmp(member->info.name, ensemble->info.name) == 0 &&
        strcmp(member->name_space, ensemble->name_space) == 0)
        return wk_errorf(WK_INVALID_ARG, "circular dependency between ensembles: it contains '%s'",
                         ensemble->info.name);
    if (depth == MAX_NESTING)
        return wk_errorf(WK_INVALID_ARG, "ensembles are nested more than %d deep", MAX_NESTING);
    const wk_graph *graph = &WK_CONTAINER_OF(member->scheduler, wk_ensemble, scheduler)->graph;
    for (uint32_t i = 0; i < graph->step_count; i++) {
        if (graph->steps[i].member != i)
            continue;
        wk_model *inner;
        WK_TRY(acquire(member, wk_model_config(member)->ensemble_scheduling->step[i], &inner));
        wk_error *err = check_nesting(ensemble, inner, depth + 1);
        wk_model_unref(inner);
        WK_TRY(err);
    }
    return NULL;
}

static wk_error *find_member(void *data, const step_config *step, const wk_config **out)
{
    members *found = data;
    wk_model *member;
    WK_TRY(acquire(found->ensemble, step, &member));
    found->models[found->count++] = member;
    *out = member->config;
    return check_nesting(found->ensemble, member, 1);
}

/* Fits config to the members that are ready now. After a failure too, members_fini cleans up. */
static wk_error *members_init(members *found, const wk_model *ensemble, wk_config *config)
{
    size_t step_count = wk_config_message(config)->ensemble_scheduling->n_step;
    *found = (members){.ensemble = ensemble,
                       .models = (wk_model **)calloc(step_count, sizeof(wk_model *))};
    return found->models ? wk_config_fit_ensemble(config, find_member, found)
                         : wk_error_no_memory();
}

static void members_fini(members *found)
{
    while (found->count)
        wk_model_unref(found->models[--found->count]);
    free((void *)found->models);
}

/* The labels of the member's output that becomes this one of the ensemble's, or NULL. */
static const wk_labels *labels_upstream(const wk_graph *graph, const members *found,
                                        uint32_t output)
{
    uint32_t tensor = graph->steps[graph->step_count].inputs[output].tensor;
    uint32_t writer = graph->tensors[tensor].writer;
    if (writer == WK_NO_STEP || *wk_model_config(found->ensemble)->output[output]->label_filename)
        return NULL;
    const wk_wire *wire = graph->steps[writer].outputs;
    while (wire->tensor != tensor)
        wire++;
    return &wk_ports_find(&found->models[writer]->outputs, wire->port, 0)->labels;
}

static wk_error *submit(wk_scheduler *scheduler, wk_request *request)
{
    wk_ensemble *ensemble = WK_CONTAINER_OF(scheduler, wk_ensemble, scheduler);
    /* Members let any step start a sequence, so that a run which has begun can end. */
    if (request->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START &&
        !wk_request_is_inner(request) &&
        atomic_load_explicit(&ensemble->is_draining, memory_order_relaxed))
        return wk_scheduler_stopping_error();
    return wk_run_start(ensemble, request);
}

static void cancel(wk_scheduler *scheduler, wk_request *request)
{
    wk_run_cancel(WK_CONTAINER_OF(scheduler, wk_ensemble, scheduler), request);
}

static void drain(wk_scheduler *scheduler)
{
    atomic_store_explicit(&WK_CONTAINER_OF(scheduler, wk_ensemble, scheduler)->is_draining, true,
                          memory_order_relaxed);
}

/* An ensemble never waits for more requests, so it has nothing to give up. */
static void retire(wk_scheduler *scheduler, wk_model *successor)
{
    (void)scheduler, (void)successor;
}

static void ensemble_free(wk_scheduler *scheduler)
{
    wk_ensemble *ensemble = WK_CONTAINER_OF(scheduler, wk_ensemble, scheduler);
    wk_turnstile_free(ensemble->turnstile);
    for (size_t i = 0; i < WK_SHELF_COUNT; i++)
        pthread_mutex_destroy(&ensemble->shelves[i].lock);
    free(ensemble);
}

static wk_error *make_scheduler(wk_model *model, const members *found)
{
    static const wk_scheduler_kind kind = {.submit = submit,
                                           .cancel = cancel,
                                           .drain = drain,
                                           .retire = retire,
                                           .free = ensemble_free};
    wk_ensemble *ensemble = aligned_alloc(alignof(wk_ensemble), sizeof *ensemble);
    if (!ensemble)
        return wk_error_no_memory();
    *ensemble = (wk_ensemble){.scheduler.kind = &kind, .model = model};
    for (size_t i = 0; i < WK_SHELF_COUNT; i++) {
        pthread_mutex_init(&ensemble->shelves[i].lock, NULL);
        wk_list_init(&ensemble->shelves[i].runs);
    }
    model->scheduler = &ensemble->scheduler;

    WK_TRY(wk_graph_build(&ensemble->graph, model, found->models));
    for (uint32_t i = 0; i < model->outputs.count; i++) {
        const wk_labels *labels = labels_upstream(&ensemble->graph, found, i);
        if (labels)
            WK_TRY(wk_labels_copy(labels, &model->arena, &model->outputs.items[i].labels));
    }
    uint32_t limit = wk_model_config(model)->ensemble_scheduling->max_inflight_requests;
    return limit ? wk_turnstile_new(model->runtime->alarms, ensemble->graph.step_count, limit,
                                    &ensemble->turnstile)
                 : NULL;
}

static wk_error *load(wk_model *model, members *found)
{
    uint64_t start_ns = wk_now_ns();
    const Inference__ModelTransactionPolicy *policy =
        wk_model_config(model)->model_transaction_policy;
    bool claims_decoupled = policy && policy->decoupled;
    WK_TRY(wk_model_check_unused(model));
    WK_TRY(wk_model_read_parameters(model));
    WK_TRY(wk_config_validate_tensors(model->config));
    WK_TRY(members_init(found, model, model->config));
    WK_TRY(wk_ports_build(model));
    if (claims_decoupled && !model->info.decoupled)
        WK_LOG_WARNING("model '%s': model_transaction_policy has no effect: an ensemble is "
                       "decoupled only if one of its members is",
                       model->info.name);
    WK_TRY(make_scheduler(model, found));
    model->load_ns = wk_now_ns() - start_ns;
    return NULL;
}

wk_error *wk_ensemble_load(wk_runtime *runtime, const wk_model_source *source, wk_model **out)
{
    WK_TRY(wk_model_new(runtime, source, out));
    members found = {0};
    wk_error *err = load(*out, &found);
    members_fini(&found);
    if (err) {
        wk_model_free(*out);
        *out = NULL;
    }
    return err;
}

static wk_error *check_streams(const wk_model *ensemble, const members *found)
{
    const wk_graph *graph = &WK_CONTAINER_OF(ensemble->scheduler, wk_ensemble, scheduler)->graph;
    for (uint32_t i = 0; i < graph->step_count; i++)
        if (graph->steps[i].is_decoupled != found->models[i]->info.decoupled)
            return wk_errorf(WK_INVALID_ARG,
                             "in ensemble %s, model %s of step %u is %s decoupled: load the "
                             "ensemble again",
                             ensemble->info.name, graph->steps[i].model_name, i,
                             graph->steps[i].is_decoupled ? "no longer" : "now");
    return NULL;
}

wk_error *wk_ensemble_check(const wk_model *ensemble)
{
    wk_config *config;
    WK_TRY(wk_config_copy(ensemble->config, &config));
    members found;
    wk_error *err = members_init(&found, ensemble, config);
    if (!err)
        err = check_streams(ensemble, &found);
    members_fini(&found);
    wk_config_free(config);
    return err;
}
