/* load.c: the steps of loading a model, in the order that Triton's backends rely on. */
#include "model/model.h"

#include "base/clock.h"
#include "model/backend.h"
#include "model/instance.h"
#include "telemetry/log.h"

static wk_error *attach_backend(wk_model *model)
{
    char *path;
    WK_TRY(wk_backend_search(model, &path));
    wk_error *err = wk_backend_get(model->runtime->options, wk_model_config(model)->backend, path,
                                   &model->backend);
    free(path);
    return err;
}

static wk_error *place_instances(wk_model *model)
{
    wk_placement placement = {.preferred = model->backend->preferred_groups,
                              .preferred_count = model->backend->preferred_group_count,
                              .require_gpu = model->runtime->options->require_gpu};
    WK_TRY(wk_config_fill_instance_groups(model->config, &placement, &model->moved_to_cpu));
    if (model->moved_to_cpu)
        WK_LOG_WARNING("model '%s' asks for a GPU (KIND_GPU), but none is available: it runs on "
                       "the CPU. --require-gpu makes this an error",
                       model->info.name);
    return NULL;
}

static wk_error *create_instances(wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    size_t total = 0;
    for (size_t i = 0; i < config->n_instance_group; i++)
        total += (size_t)config->instance_group[i]->count;
    model->instances = wk_arena_array(&model->arena, total, sizeof *model->instances);
    if (!model->instances)
        return wk_error_no_memory();
    for (size_t i = 0; i < config->n_instance_group; i++)
        for (int32_t number = 0; number < config->instance_group[i]->count; number++)
            WK_TRY(wk_instance_init(&model->instances[model->instance_count++], model,
                                    config->instance_group[i], number));
    return NULL;
}

static wk_error *load(wk_model *model, wk_scheduler_maker *make_scheduler)
{
    uint64_t start_ns = wk_now_ns();
    WK_TRY(wk_model_check_unused(model));
    WK_TRY(attach_backend(model));
    WK_TRY(place_instances(model));
    model->needs_finalize = true;
    if (model->backend->initialize_model)
        WK_TRY(wk_error_in(model->backend->initialize_model(model)));
    WK_TRY(wk_config_validate_tensors(model->config));
    WK_TRY(wk_ports_build(model));
    WK_TRY(create_instances(model));
    WK_TRY(make_scheduler(model, &model->scheduler));
    model->load_ns = wk_now_ns() - start_ns;
    return NULL;
}

wk_error *wk_model_load(wk_runtime *runtime, const wk_model_source *source,
                        wk_scheduler_maker *make_scheduler, wk_model **out)
{
    WK_TRY(wk_model_new(runtime, source, out));
    wk_error *err = load(*out, make_scheduler);
    if (err) {
        wk_model_free(*out);
        *out = NULL;
    }
    return err;
}
