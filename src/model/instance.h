/* instance.h: one copy of a model that can execute. Its scheduler decides on which thread, and
 * sees to it that executions on one instance never overlap. */
#pragma once

#include "config/config.h"
#include "model/host_policy.h"

struct TRITONBACKEND_ModelInstance {
    wk_model *model;
    void *state; /* the backend's */
    const char *name;
    const Inference__ModelInstanceGroup *group;
    TRITONSERVER_InstanceGroupKind kind;
    wk_host_policy host_policy;
    wk_document *host_policy_json;
    bool needs_finalize;
    bool is_warming; /* its executions are left out of the statistics */
};

/* `number` counts within the group. After a failure too, wk_instance_fini cleans up. */
WK_NODISCARD wk_error *wk_instance_init(wk_instance *instance, wk_model *model,
                                        const Inference__ModelInstanceGroup *group, int32_t number);
void wk_instance_fini(wk_instance *instance);

/* Prepares the calling thread to be the instance's own: its host policy and its priority. */
WK_NODISCARD wk_error *wk_instance_adopt_thread(const wk_instance *instance);

/* Takes the requests, but not their array. The model may lose its last reference in this call. */
void wk_instance_execute(wk_instance *instance, wk_request **requests, uint32_t count);
