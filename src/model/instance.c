/* instance.c: see instance.h. */
#include "model/instance.h"

#include "model/backend.h"
#include "model/document.h"
#include "model/model.h"
#include "model/request.h"
#include "telemetry/log.h"

#include <errno.h>
#include <unistd.h>

wk_error *wk_instance_init(wk_instance *instance, wk_model *model,
                           const Inference__ModelInstanceGroup *group, int32_t number)
{
    bool is_cpu = group->kind != INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_MODEL;
    *instance = (wk_instance){.model = model,
                              .group = group,
                              .kind = is_cpu ? TRITONSERVER_INSTANCEGROUPKIND_CPU
                                             : TRITONSERVER_INSTANCEGROUPKIND_MODEL};
    instance->name = wk_arena_textf(&model->arena, "%s_%d", group->name, number);
    if (!instance->name)
        return wk_error_no_memory();

    const char *policy = *group->host_policy ? group->host_policy : is_cpu ? "cpu" : "model";
    WK_TRY(wk_host_policy_read(model->runtime->options, policy, &instance->host_policy,
                               &instance->host_policy_json));
    if (*group->host_policy && !instance->host_policy.has_cores && !instance->host_policy.has_node)
        WK_LOG_WARNING("instance '%s': host_policy '%s' has no effect: no --host-policy sets it",
                       instance->name, policy);

    instance->needs_finalize = true;
    if (!model->backend->initialize_instance)
        return NULL;
    return wk_error_in(model->backend->initialize_instance(instance));
}

void wk_instance_fini(wk_instance *instance)
{
    const wk_backend *backend = instance->model->backend;
    if (instance->needs_finalize && backend->finalize_instance)
        WK_LOG_FAILURE(wk_error_in(backend->finalize_instance(instance)),
                       "failed finalizing model instance");
    wk_error_free(wk_stats_set_memory(&instance->model->stats, instance, NULL, 0));
    wk_document_free(instance->host_policy_json);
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

wk_error *wk_instance_adopt_thread(const wk_instance *instance)
{
    errno = 0;
    if (nice(niceness_of(wk_model_config(instance->model)->optimization)) == -1 && errno)
        WK_LOG_WARNING("instance '%s' keeps the server's priority: %s", instance->name,
                       strerror(errno));
    return wk_host_policy_apply(&instance->host_policy);
}

void wk_instance_execute(wk_instance *instance, wk_request **requests, uint32_t count)
{
    wk_model *model = instance->model;
    int64_t counted = 0;
    for (uint32_t i = 0; i < count; i++)
        counted += !requests[i]->is_uncounted;
    wk_stats_count_pending(&model->stats, -counted);
    wk_error *err =
        wk_error_in(model->backend->execute(instance, (TRITONBACKEND_Request **)requests, count));
    if (!err)
        return;
    for (uint32_t i = 0; i < count; i++)
        wk_request_fail(requests[i], err, WK_FAILURE_BACKEND);
    wk_error_free(err);
}
