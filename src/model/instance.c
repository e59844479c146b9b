/* instance.c: see instance.h. */
#include "model/instance.h"

#include "base/thread.h"
#include "model/backend.h"
#include "model/document.h"
#include "model/limiter.h"
#include "model/model.h"
#include "model/request.h"
#include "telemetry/log.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_PARALLEL_LOADS 32U

static wk_error *instance_new(wk_model *model, const Inference__ModelInstanceGroup *group,
                              size_t place, wk_instance **out)
{
    size_t width = WK_MAX(group->n_gpus, 1);
    wk_instance *instance = *out = wk_zalloc(sizeof *instance);
    if (!instance)
        return wk_error_no_memory();
    instance->model = model;
    instance->group = group;
    instance->kind = group->kind == INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_MODEL
                         ? TRITONSERVER_INSTANCEGROUPKIND_MODEL
                     : group->n_gpus ? TRITONSERVER_INSTANCEGROUPKIND_GPU
                                     : TRITONSERVER_INSTANCEGROUPKIND_CPU;
    instance->device = group->n_gpus ? group->gpus[place % width] : 0;
    instance->name = wk_strf("%s_%zu", group->name, place / width);
    return instance->name ? NULL : wk_error_no_memory();
}

wk_error *wk_instances_plan(wk_model *model, const Inference__ModelConfig *config,
                            wk_instance ***out, uint32_t *count)
{
    *out = NULL;
    *count = 0;
    size_t total = 0;
    bool is_any_active = false;
    for (size_t i = 0; i < config->n_instance_group; i++) {
        total += wk_group_size(config->instance_group[i]);
        is_any_active |= !config->instance_group[i]->passive;
    }
    if (!is_any_active)
        return wk_errorf(WK_INVALID_ARG,
                         "every instance of model '%s' is passive, so no request would ever run",
                         model->info.name);
    wk_instance **all = *out = (wk_instance **)calloc(total, sizeof(wk_instance *));
    if (!all)
        return wk_error_no_memory();
    for (size_t i = 0; i < config->n_instance_group; i++)
        for (size_t place = 0; place < wk_group_size(config->instance_group[i]); place++) {
            uint32_t index = (*count)++;
            WK_TRY(instance_new(model, config->instance_group[i], place, &all[index]));
            all[index]->index = index;
        }
    return NULL;
}

/* What can fail without the backend, and so before its work. */
static wk_error *prepare(wk_instance *instance)
{
    const Inference__ModelInstanceGroup *group = instance->group;
    const wk_runtime *runtime = instance->model->runtime;
    char of_gpu[16];
    (void)snprintf(of_gpu, sizeof of_gpu, "gpu_%d", instance->device);
    const char *usual = instance->kind == TRITONSERVER_INSTANCEGROUPKIND_CPU   ? "cpu"
                        : instance->kind == TRITONSERVER_INSTANCEGROUPKIND_GPU ? of_gpu
                                                                               : "model";
    const char *policy = *group->host_policy ? group->host_policy : usual;
    WK_TRY(wk_host_policy_read(runtime->options, policy, &instance->host_policy,
                               &instance->host_policy_json));
    if (*group->host_policy && !wk_instance_is_pinned(instance))
        WK_LOG_WARNING("instance '%s': host_policy '%s' has no effect: no --host-policy sets it",
                       instance->name, policy);
    if (!runtime->limiter || group->passive)
        return NULL;
    return wk_permit_new(runtime->limiter, instance->model->info.name, group, instance->device,
                         &instance->permit);
}

static wk_error *initialize(wk_instance *instance)
{
    const wk_backend *backend = instance->model->backend;
    instance->needs_finalize = true;
    if (backend->initialize_instance)
        WK_TRY(wk_error_in(backend->initialize_instance(instance)));
    return wk_instance_check_gpu_limit(instance);
}

/* The memory and the threads that the backend makes here follow the host policy too. */
static void *initialize_aside(void *argument)
{
    wk_instance *instance = argument;
    wk_error *err = wk_host_policy_apply(&instance->host_policy);
    return err ? err : initialize(instance);
}

static wk_error *initialize_together(wk_instance **instances, uint32_t count)
{
    if (count == 1 && !wk_instance_is_pinned(*instances))
        return initialize(*instances);
    pthread_t threads[MAX_PARALLEL_LOADS];
    wk_error *err = NULL;
    uint32_t started = 0;
    while (started < count && !err) {
        err =
            wk_thread_start(&threads[started], "whelk-load", initialize_aside, instances[started]);
        started += !err;
    }
    for (uint32_t i = 0; i < started; i++) {
        void *result;
        pthread_join(threads[i], &result);
        if (err)
            wk_error_free(result);
        else
            err = result;
    }
    return err;
}

uint32_t wk_instances_load_width(const wk_model *model)
{
    const char *forced = getenv("TRITON_PARALLEL_INSTANCE_LOADING");
    bool is_parallel =
        forced && *forced ? strcmp(forced, "1") == 0 : model->backend->loads_instances_in_parallel;
    return is_parallel ? MAX_PARALLEL_LOADS : 1;
}

wk_error *wk_instances_load(wk_instance **instances, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        WK_TRY(prepare(instances[i]));
    uint32_t width = count ? wk_instances_load_width(instances[0]->model) : 1;
    for (uint32_t i = 0; i < count; i += width)
        WK_TRY(initialize_together(&instances[i], WK_MIN(width, count - i)));
    return NULL;
}

wk_error *wk_instance_add_extra(wk_model *model, const Inference__ModelInstanceGroup *group,
                                unsigned stripe, wk_instance **out)
{
    wk_error *err = instance_new(model, group, wk_group_size(group) + stripe, out);
    if (!err) {
        (*out)->is_extra = true;
        err = prepare(*out);
    }
    if (!err)
        err = initialize(*out);
    if (err)
        wk_instances_free(out, 1);
    return err;
}

void wk_instances_free(wk_instance **instances, uint32_t count)
{
    while (count--) {
        wk_instance *instance = instances[count];
        if (!instance)
            continue;
        const wk_backend *backend = instance->model->backend;
        if (instance->needs_finalize && backend->finalize_instance)
            WK_LOG_FAILURE(wk_error_in(backend->finalize_instance(instance)),
                           "failed finalizing model instance");
        wk_error_free(wk_stats_set_memory(&instance->model->stats, instance, NULL, 0));
        wk_permit_free(instance->permit);
        wk_document_free(instance->host_policy_json);
        free(instance->name);
        free(instance);
    }
}

/* By default a model yields to the threads that serve, so that on a busy core a long run does not
 * delay health checks and cheap models. On Linux, niceness belongs to the thread. */
static int niceness_of(const Inference__ModelOptimizationPolicy *policy)
{
    if (policy &&
        policy->priority == INFERENCE__MODEL_OPTIMIZATION_POLICY__MODEL_PRIORITY__PRIORITY_MAX)
        return 0;
    if (policy &&
        policy->priority == INFERENCE__MODEL_OPTIMIZATION_POLICY__MODEL_PRIORITY__PRIORITY_MIN)
        return 19;
    return 5;
}

static _Thread_local const wk_model *owner; /* of the thread, if it is an instance's */

static bool is_owner(wk_model *model, void *context)
{
    (void)context;
    return model == owner;
}

wk_error *wk_instance_adopt_thread(const wk_instance *instance)
{
    owner = instance->model;
    errno = 0;
    if (nice(niceness_of(wk_model_config(instance->model)->optimization)) == -1 && errno)
        WK_LOG_WARNING("instance '%s' keeps the server's priority: %s", instance->name,
                       strerror(errno));
    return wk_host_policy_apply(&instance->host_policy);
}

bool wk_thread_belongs_to(wk_model *model)
{
    return owner && wk_model_visit_parts(model, is_owner, NULL);
}

static wk_error *execute(wk_instance *instance, wk_request **requests, uint32_t count)
{
    return wk_error_in(
        instance->model->backend->execute(instance, (TRITONBACKEND_Request **)requests, count));
}

/* An engine makes its GPU the thread's current one, and leaves it so. If the thread may be a
 * program's, the engine gets a context of its own to replace. */
static wk_error *execute_on_gpu(wk_instance *instance, wk_request **requests, uint32_t count)
{
    const wk_model *model = instance->model;
    if (model->allows_any_thread)
        WK_TRY(wk_gpu_enter(instance->device));
    if (model->gpu_locks)
        pthread_mutex_lock(&model->gpu_locks[instance->device]);
    wk_error *err = execute(instance, requests, count);
    if (model->gpu_locks)
        pthread_mutex_unlock(&model->gpu_locks[instance->device]);
    if (model->allows_any_thread)
        wk_gpu_leave();
    return err;
}

void wk_instance_execute(wk_instance *instance, wk_request **requests, uint32_t count)
{
    wk_model *model = instance->model;
    int64_t counted = 0;
    for (uint32_t i = 0; i < count; i++) {
        counted += !requests[i]->is_uncounted;
        if (requests[i]->submission.call)
            wk_inner_call_note_runner(requests[i]->submission.call, instance);
    }
    wk_stats_count_pending(&model->stats, -counted);
    if (counted && atomic_load_explicit(&instance->is_warming, memory_order_relaxed))
        atomic_store_explicit(&instance->is_warming, false, memory_order_relaxed);
    uint64_t before = atomic_load_explicit(&instance->execution, memory_order_relaxed);
    atomic_store_explicit(&instance->execution, before + 1, memory_order_relaxed);
    wk_error *err = instance->kind == TRITONSERVER_INSTANCEGROUPKIND_GPU
                        ? execute_on_gpu(instance, requests, count)
                        : execute(instance, requests, count);
    atomic_store_explicit(&instance->execution, before + 2, memory_order_relaxed);
    if (!err)
        return;
    for (uint32_t i = 0; i < count; i++)
        wk_request_fail(requests[i], err, WK_FAILURE_BACKEND);
    wk_error_free(err);
}
