/* instance_groups.c: gives each instance group a name, a kind, a count and its GPUs. */
#include "base/problems.h"
#include "config/internal.h"

#define KIND_AUTO INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_AUTO
#define KIND_CPU INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_CPU
#define KIND_GPU INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU

typedef Inference__ModelInstanceGroup instance_group;

/* Triton gives these two instances on a CPU, and every other backend one. */
static const char *const backends_with_two[] = {"onnxruntime", "tensorflow"};

static wk_error *add_default_group(wk_config *config, const wk_placement *placement)
{
    wk_message *added;
    WK_TRY(wk_config_put_message(config, config->model, "instance_group", &added));
    instance_group *group = (instance_group *)added;
    group->name = config->model->name;
    for (size_t i = 0; i < placement->preferred_count; i++) {
        if (placement->preferred[i].kind != KIND_GPU || placement->gpus) {
            group->kind = placement->preferred[i].kind;
            group->count = placement->single_instances ? 1 : placement->preferred[i].count;
            break;
        }
    }
    return NULL;
}

static wk_error *fill_name(wk_config *config, instance_group *group, size_t index)
{
    if (*group->name)
        return NULL;
    char *name = wk_strf("%s_%zu", config->model->name, index);
    wk_error *err = name ? wk_config_put_text(config, group, "name", name) : wk_error_no_memory();
    free(name);
    return err;
}

static bool holds(uint64_t set, int gpu)
{
    return gpu < 64 && (set >> gpu & 1);
}

static wk_error *keep_usable_gpus(const wk_config *config, instance_group *group,
                                  const wk_placement *placement)
{
    size_t kept = 0;
    for (size_t i = 0; i < group->n_gpus; i++) {
        int gpu = group->gpus[i];
        bool is_usable = gpu >= 0 && holds(placement->gpus, gpu);
        if (gpu < 0 || (!is_usable && placement->gpus && placement->require_gpu))
            return wk_config_fault(config, group, "gpus",
                                   "instance group %s of model %s specifies invalid or unsupported "
                                   "gpu id %d. GPUs are numbered from 0",
                                   group->name, config->model->name, gpu);
        if (is_usable)
            group->gpus[kept++] = gpu;
    }
    group->n_gpus = kept;
    return NULL;
}

/* Those that the backend prefers, or else all. */
static wk_error *add_gpus(wk_config *config, instance_group *group, const wk_placement *placement)
{
    uint64_t set = 0;
    for (size_t i = 0; i < placement->preferred_count && !set; i++)
        if (placement->preferred[i].kind == KIND_GPU || placement->preferred[i].kind == KIND_AUTO)
            set = placement->preferred[i].gpus & placement->gpus;
    set = set ? set : placement->gpus;
    for (int gpu = 0; gpu < 64; gpu++)
        if (holds(set, gpu))
            WK_TRY(wk_config_put(config, group, "gpus", (wk_value){.integer = gpu}));
    return NULL;
}

static wk_error *place(wk_config *config, instance_group *group, const wk_placement *placement,
                       bool *moved_to_cpu)
{
    bool lists_gpus = group->n_gpus > 0;
    bool asks = group->kind == KIND_GPU || lists_gpus;
    const char *field = group->kind == KIND_GPU ? "kind" : "gpus";
    bool prefers_cpu = placement->preferred_count && placement->preferred->kind == KIND_CPU;
    if (lists_gpus)
        WK_TRY(keep_usable_gpus(config, group, placement));
    else if (asks || !prefers_cpu)
        WK_TRY(add_gpus(config, group, placement));
    if (asks && !group->n_gpus && placement->require_gpu)
        return wk_config_fault(config, group, field,
                               "instance group %s of model %s has kind KIND_GPU but no GPUs are "
                               "available; use KIND_CPU, or start without --require-gpu%s%s",
                               group->name, config->model->name,
                               placement->why_no_gpu ? ". The cause: " : "",
                               placement->why_no_gpu ? placement->why_no_gpu : "");
    *moved_to_cpu |= asks && !group->n_gpus;
    group->kind = group->n_gpus ? KIND_GPU : KIND_CPU;
    return NULL;
}

static wk_error *fill_kind(wk_config *config, instance_group *group, const wk_placement *placement,
                           bool *moved_to_cpu)
{
    const char *model = config->model->name;
    if (group->kind == KIND_GPU || group->kind == KIND_AUTO)
        return place(config, group, placement, moved_to_cpu);
    if (!group->n_gpus)
        return NULL;
    const char *kind =
        wk_enum_name(&inference__model_instance_group__kind__descriptor, group->kind);
    return wk_config_fault(config, group, "gpus",
                           "instance group %s of model %s has kind %s but specifies one or more "
                           "GPUs; leave 'gpus' out",
                           group->name, model, kind);
}

static int32_t default_count(const char *backend, const instance_group *group,
                             const wk_placement *placement)
{
    for (size_t i = 0; i < placement->preferred_count; i++) {
        if (placement->preferred[i].kind == group->kind && placement->preferred[i].count > 0)
            return placement->preferred[i].count;
    }
    for (size_t i = 0; i < WK_COUNT_OF(backends_with_two); i++) {
        if (group->kind == KIND_CPU && strcmp(backend, backends_with_two[i]) == 0)
            return 2;
    }
    return 1;
}

static wk_error *check_profiles(const wk_config *config, const instance_group *group)
{
    const Inference__ModelConfig *model = config->model;
    if (group->n_profile && strcmp(model->platform, WK_TENSORRT_PLATFORM) != 0)
        return wk_config_fault(
            config, group, "profile",
            "instance group %s of model %s and platform %s specifies profile "
            "field which is only supported for TensorRT models; leave 'profile' out",
            group->name, model->name, model->platform);
    for (size_t i = 0; i < group->n_profile; i++) {
        uint64_t index;
        if (!wk_str_to_u64(wk_str_of(group->profile[i]), &index))
            return wk_config_fault(
                config, group, "profile",
                "instance group %s of model %s and platform %s specifies invalid "
                "profile %s; a profile is a number from 0, in quotes",
                group->name, model->name, model->platform, group->profile[i]);
    }
    return NULL;
}

wk_error *wk_config_fill_instance_groups(wk_config *config, const wk_placement *placement,
                                         bool *moved_to_cpu)
{
    const Inference__ModelConfig *model = config->model;
    *moved_to_cpu = false;
    if (model->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        return NULL;
    if (!model->n_instance_group)
        WK_TRY(add_default_group(config, placement));

    long long total = 0;
    for (size_t i = 0; i < model->n_instance_group; i++) {
        instance_group *group = model->instance_group[i];
        WK_TRY(fill_name(config, group, i));
        WK_CHECK(fill_kind(config, group, placement, moved_to_cpu));
        WK_CHECK(check_profiles(config, group));
        if (group->count < 1)
            group->count =
                placement->single_instances ? 1 : default_count(model->backend, group, placement);
        total += (long long)wk_group_size(group);
        if (total > WK_CONFIG_MAX_INSTANCES)
            return wk_config_fault(config, group, "count",
                                   "instance group %s brings model %s to %lld instances, and the "
                                   "limit is %d",
                                   group->name, model->name, total, WK_CONFIG_MAX_INSTANCES);
    }
    return NULL;
}
