/* instance.h: one copy of a model that can execute. Its scheduler decides on which thread, and
 * sees to it that executions on one instance never overlap. */
#pragma once

#include "config/config.h"
#include "model/host_policy.h"

#include <stdatomic.h>

struct TRITONBACKEND_ModelInstance {
    wk_model *model;
    void *state; /* the backend's */
    char *name;
    uint32_t index; /* in the model's instances, unless that has been regrouped */
    const Inference__ModelInstanceGroup *group;
    TRITONSERVER_InstanceGroupKind kind;
    int device; /* its GPU, or 0 */
    wk_host_policy host_policy;
    wk_document *host_policy_json;
    struct wk_permit *permit; /* NULL unless the rate is limited */
    bool needs_finalize;
    bool is_extra;

    /* Its executions are left out of the statistics. A backend may report one after it has
     * answered, so this lasts until the first real one. It publishes nothing. */
    atomic_bool is_warming;

    /* Goes up as each execution begins and ends, so it is odd during one. It publishes nothing. */
    _Atomic uint64_t execution;
};

/* The instances that the filled-in groups of config ask for, unknown to the backend as yet. They
 * borrow the groups. After a failure too, the caller frees them and the array. */
WK_NODISCARD wk_error *wk_instances_plan(wk_model *model, const Inference__ModelConfig *config,
                                         wk_instance ***out, uint32_t *count);

/* Blocks while the backend initializes them. */
WK_NODISCARD wk_error *wk_instances_load(wk_instance **instances, uint32_t count);

/* One more of a CPU group, loaded, for a stripe. The model does not list it. */
WK_NODISCARD wk_error *wk_instance_add_extra(wk_model *model,
                                             const Inference__ModelInstanceGroup *group,
                                             unsigned stripe, wk_instance **out);

/* Fails if its GPU is now fuller than the options allow. */
WK_NODISCARD wk_error *wk_instance_check_gpu_limit(const wk_instance *instance);

/* How many of the model's instances may initialize, or warm up, at once. */
uint32_t wk_instances_load_width(const wk_model *model);

/* Finalizes and frees them, the last first, but not their array. Any of them may be NULL. */
void wk_instances_free(wk_instance **instances, uint32_t count);

static inline bool wk_instance_is_pinned(const wk_instance *instance)
{
    return instance->host_policy.has_cores || instance->host_policy.has_node;
}

/* Prepares the calling thread to be the instance's own: its host policy and its priority. */
WK_NODISCARD wk_error *wk_instance_adopt_thread(const wk_instance *instance);

/* Whether the calling thread is the own one of an instance of this model, or of one of its steps.
 */
bool wk_thread_belongs_to(wk_model *model);

/* Takes the requests, but not their array. The model may lose its last reference in this call. */
void wk_instance_execute(wk_instance *instance, wk_request **requests, uint32_t count);
