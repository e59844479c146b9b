/* placement.c: which devices a model's instances run on; see model.h. */
#include "model/model.h"

#include "config/groups.h"
#include "model/backend.h"
#include "model/instance.h"
#include "telemetry/log.h"

static bool is_capable(const wk_options *options, const wk_gpu *gpu)
{
    /* 5.3 has no exact double. */
    return gpu->major + gpu->minor / 10.0 > options->min_compute_capability - 0.01;
}

static wk_gpu_set usable_gpus(const wk_model *model)
{
    wk_gpu_set set = 0;
    for (int id = 0; !model->why_no_gpu && id < wk_gpu_count(); id++)
        if (is_capable(model->runtime->options, wk_gpu_get(id)))
            set |= (wk_gpu_set)1 << id;
    return set;
}

static const char *why_none_is_usable(const wk_model *model)
{
    if (!wk_gpu_count())
        return wk_gpu_absence();
    return model->why_no_gpu ? model->why_no_gpu
                             : "every GPU is below the minimum compute capability";
}

static void warn_of_missing(const wk_model *model, const Inference__ModelConfig *config,
                            wk_gpu_set usable)
{
    for (size_t i = 0; i < config->n_instance_group; i++)
        for (size_t j = 0; j < config->instance_group[i]->n_gpus; j++) {
            int id = config->instance_group[i]->gpus[j];
            if (id >= 0 && (id >= WK_MAX_GPUS || !(usable >> id & 1)))
                WK_LOG_WARNING("model '%s' asks for GPU %d, which %s: it gets no instance there",
                               model->info.name, id,
                               wk_gpu_get(id) ? "is below the minimum compute capability"
                                              : "this machine lacks");
        }
}

wk_error *wk_model_place_instances(wk_model *model, wk_config *config, bool *moved_to_cpu)
{
    const Inference__ModelConfig *given = wk_config_message(config);
    model->is_count_given = given->n_instance_group > 1 ||
                            (given->n_instance_group && given->instance_group[0]->count > 0);
    wk_placement placement = {.require_gpu = model->runtime->options->require_gpu,
                              .single_instances = model->runtime->options->v1_defaults,
                              .gpus = usable_gpus(model)};
    if (!placement.gpus)
        placement.why_no_gpu = why_none_is_usable(model);
    else if (!placement.require_gpu)
        warn_of_missing(model, wk_config_message(config), placement.gpus);
    if (model->backend) {
        placement.preferred = model->backend->preferred_groups;
        placement.preferred_count = model->backend->preferred_group_count;
    }
    return wk_config_fill_instance_groups(config, &placement, moved_to_cpu);
}

void wk_model_note_placement(wk_model *model, bool moved_to_cpu)
{
    model->moved_to_cpu = moved_to_cpu;
    if (moved_to_cpu)
        WK_LOG_WARNING("model '%s' asks for a GPU (KIND_GPU), but none is available: it runs on "
                       "the CPU. --require-gpu makes this an error. The cause: %s",
                       model->info.name,
                       usable_gpus(model) ? "it lists no GPU that can be used"
                                          : why_none_is_usable(model));
}

wk_error *wk_model_place_at_load(wk_model *model)
{
    if (usable_gpus(model))
        WK_TRY(wk_config_copy(model->config, &model->unplaced));
    bool moved_to_cpu;
    WK_TRY(wk_model_place_instances(model, model->config, &moved_to_cpu));
    wk_model_note_placement(model, moved_to_cpu);
    return NULL;
}

wk_error *wk_model_decline_gpus(wk_model *model, const char *reason)
{
    if (!model->unplaced || model->why_no_gpu)
        return NULL;
    if (!(model->why_no_gpu = wk_arena_text(&model->arena, wk_str_of(reason))))
        return wk_error_no_memory();
    WK_LOG_VERBOSE("model '%s' uses no GPU: %s", model->info.name, reason);
    WK_TRY(wk_config_adopt_groups(model->config, model->unplaced));
    return wk_model_place_at_load(model);
}

bool wk_config_uses_gpu(const Inference__ModelConfig *config)
{
    for (size_t i = 0; i < config->n_instance_group; i++)
        if (config->instance_group[i]->kind == INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU)
            return true;
    return false;
}

wk_error *wk_instance_check_gpu_limit(const wk_instance *instance)
{
    double limit = instance->model->runtime->options->gpus[instance->device].load_limit;
    if (instance->kind != TRITONSERVER_INSTANCEGROUPKIND_GPU || limit >= 1)
        return NULL;
    size_t used = 0;
    size_t total = 0;
    WK_TRY(wk_gpu_memory_use(instance->device, &used, &total));
    size_t allowed = (size_t)((double)total * limit);
    if (used <= allowed)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "can not create model '%s': memory limit set for GPU %d has exceeded, model "
                     "loading is rejected. %zu bytes are in use, and --model-load-gpu-limit allows "
                     "%zu",
                     instance->name, instance->device, used, allowed);
}
