/* model.c: a model's life, from its config to its last reference. */
#include "model/model.h"

#include "model/backend.h"
#include "model/due.h"
#include "model/footprint.h"
#include "model/instance.h"
#include "telemetry/log.h"

#define MAX_NESTING 64

void wk_model_free(wk_model *model)
{
    if (!model)
        return;
    wk_footprint_begin_release();
    if (model->scheduler)
        model->scheduler->kind->free(model->scheduler);
    wk_instances_free(model->instances, model->instance_count);
    free((void *)model->instances);
    if (model->needs_finalize && model->backend->finalize_model)
        WK_LOG_FAILURE(wk_error_in(model->backend->finalize_model(model)),
                       "failed finalizing model");
    wk_backend_put(model->backend);
    wk_runtime *runtime = model->runtime;
    bool was_retired = model->references.total == 0;
    if (model->load_ns)
        WK_LOG_INFO("successfully unloaded '%s' version %lld", model->info.name,
                    (long long)model->info.version);
    if (model->on_gone)
        model->on_gone(model->on_gone_data);
    wk_stats_fini(&model->stats);
    wk_config_free(model->config);
    wk_config_free(model->unplaced);
    for (uint32_t i = 0; i < model->other_config_count; i++)
        wk_config_free(model->other_configs[i]);
    pthread_rwlock_destroy(&model->instances_lock);
    wk_arena_fini(&model->arena);
    uint64_t memory_bytes = model->memory_bytes;
    free(model);
    wk_footprint_end_release(runtime->options->control_mode != TRITONSERVER_MODEL_CONTROL_NONE);
    runtime->model_bytes -= memory_bytes;
    wk_runtime_forget_model(runtime, was_retired);
}

static void destroy(wk_chore *chore)
{
    wk_model_free(WK_CONTAINER_OF(chore, wk_model, destroyer));
}

void wk_model_unref(wk_model *model)
{
    if (!model || !wk_refcount_drop(&model->references))
        return;
    wk_runtime_retire_model(model->runtime);
    wk_reaper_add(model->runtime->reaper, &model->destroyer);
}

static wk_error *copy_source(wk_model *model, const wk_model_source *source)
{
    WK_TRY(wk_stats_init(&model->stats, &model->runtime->stats_settings,
                         wk_config_message(source->config)));
    wk_config *config;
    WK_TRY(wk_config_copy(source->config, &config));
    model->config = config;
    model->info.name = wk_model_config(model)->name;
    model->info.version = source->version;
    static atomic_uint_fast64_t last_serial;
    model->serial = ++last_serial;
    const Inference__ModelResponseCache *cache = wk_model_config(model)->response_cache;
    model->uses_cache = model->runtime->cache && cache && cache->enable;
    model->is_single_file = source->is_single_file;
    model->name_space =
        wk_arena_text(&model->arena, wk_str_of(source->name_space ? source->name_space : ""));
    model->folder = wk_arena_text(&model->arena, wk_str_of(source->folder));
    model->version_folder =
        source->is_single_file
            ? model->folder
            : wk_arena_textf(&model->arena, "%s/%lld", source->folder, (long long)source->version);
    return model->name_space && model->folder && model->version_folder ? NULL
                                                                       : wk_error_no_memory();
}

wk_error *wk_model_new(wk_runtime *runtime, const wk_model_source *source, wk_model **out)
{
    *out = NULL;
    wk_model *model = wk_zalloc(sizeof *model);
    if (!model)
        return wk_error_no_memory();
    model->runtime = runtime;
    wk_refcount_init(&model->references);
    model->is_loading = true;
    pthread_rwlock_init(&model->instances_lock, NULL);
    model->destroyer.run = destroy;
    wk_runtime_count_model(runtime);
    wk_error *err = copy_source(model, source);
    if (err)
        wk_model_free(model);
    else
        *out = model;
    return err;
}

const char *wk_model_parameter(const wk_model *model, const char *key)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    for (size_t i = 0; i < config->n_parameters; i++)
        if (strcmp(config->parameters[i]->key, key) == 0)
            return config->parameters[i]->value ? config->parameters[i]->value->string_value : "";
    return NULL;
}

wk_error *wk_model_read_parameters(wk_model *model)
{
    const char *pinned = wk_model_parameter(model, WK_PINNED_PARAMETER);
    if (pinned && !wk_str_to_bool(wk_str_of(pinned), &model->is_pinned))
        return wk_errorf(WK_INVALID_ARG, "parameter %s: expected true or false, got '%s'",
                         WK_PINNED_PARAMETER, pinned);
    return wk_model_read_goal(model);
}

wk_model *wk_model_find_member(const wk_model *ensemble,
                               const Inference__ModelEnsembling__Step *step)
{
    const wk_runtime *runtime = ensemble->runtime;
    const char *name_space = *step->model_namespace ? step->model_namespace : ensemble->name_space;
    wk_model *member = NULL;
    wk_error_free(runtime->acquire(runtime->server, name_space, step->model_name,
                                   step->model_version, &member));
    return member;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static bool visit_parts(wk_model *model, wk_part_visitor *visit, void *context, int depth)
{
    if (model->backend)
        return visit(model, context);
    const Inference__ModelEnsembling *graph = wk_model_config(model)->ensemble_scheduling;
    bool has_stopped = false;
    for (size_t i = 0; depth < MAX_NESTING && i < graph->n_step && !has_stopped; i++) {
        wk_model *member = wk_model_find_member(model, graph->step[i]);
        has_stopped = member && visit_parts(member, visit, context, depth + 1);
        wk_model_unref(member);
    }
    return has_stopped;
}

bool wk_model_visit_parts(wk_model *model, wk_part_visitor *visit, void *context)
{
    return visit_parts(model, visit, context, 0);
}
