/* entry.h: Triton's entry points, made from one table that a backend defines.
 *
 * The backend, each model and each instance has a state, which starts zeroed. A `fini` runs also
 * after its `init` has failed. Only `execute` is required. */
#pragma once

#include "kit/model.h"

typedef struct {
    size_t backend_size;
    wk_error *(*init_backend)(void *state, TRITONBACKEND_Backend *handle);
    void (*fini_backend)(void *state);

    /* The backend's state outlives the model. `model` is lent for the call. */
    size_t model_size;
    wk_error *(*init_model)(void *state, void *backend_state, wk_hosted_model *model);
    void (*fini_model)(void *state);

    size_t instance_size;
    wk_error *(*init_instance)(void *state, void *model_state, TRITONBACKEND_ModelInstance *handle);
    void (*fini_instance)(void *state);

    /* Answers and releases every request, or returns an error and has touched none. */
    wk_error *(*execute)(void *instance_state, TRITONBACKEND_Request **requests, size_t count);

    bool loads_instances_at_once;

    /* wk_hosted_model_allow_extra_instances holds for each of its models. */
    bool has_light_instances;

    /* Its instances may be on a GPU, unless a model says wk_hosted_model_decline_gpus. Whatever it
     * is, tensors that it asks for in CPU memory come in memory that the host can use. */
    bool uses_gpus;
    bool prefers_cpu; /* only a config that asks for a GPU gets one */
} wk_backend_table;

/* Defined by each backend that links whelk_entry. */
extern const wk_backend_table wk_this_backend;
