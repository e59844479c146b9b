/* entry.c: see entry.h. The server finalizes a model or an instance also if its initializer failed,
 * so each state is handed over before anything else can fail. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "kit/entry/entry.h"

static void *new_state(size_t size)
{
    return wk_zalloc(WK_MAX(size, (size_t)1));
}

static void free_state(void *state, void (*fini)(void *))
{
    if (state && fini)
        fini(state);
    free(state);
}

static wk_error *init_backend(TRITONBACKEND_Backend *handle)
{
    void *state = new_state(wk_this_backend.backend_size);
    if (!state)
        return wk_error_no_memory();
    wk_error *err =
        wk_this_backend.init_backend ? wk_this_backend.init_backend(state, handle) : NULL;
    if (!err)
        err = wk_from_host(TRITONBACKEND_BackendSetState(handle, state));
    if (err)
        free_state(state, wk_this_backend.fini_backend);
    return err;
}

static wk_error *settle_memory(wk_hosted_model *model)
{
    if (WHELK_ModelLetServerMoveTensors)
        WK_TRY_HOST(WHELK_ModelLetServerMoveTensors(model->handle));
    return wk_this_backend.uses_gpus
               ? NULL
               : wk_hosted_model_decline_gpus(model, "its backend runs only on the CPU");
}

static wk_error *init_model(TRITONBACKEND_Model *handle)
{
    TRITONBACKEND_Backend *backend = NULL;
    void *backend_state = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(handle, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendState(backend, &backend_state));
    void *state = new_state(wk_this_backend.model_size);
    if (!state)
        return wk_error_no_memory();
    wk_hosted_model model = {0};
    wk_error *err = wk_hosted_model_init(&model, handle);
    if (!err)
        err = settle_memory(&model);
    if (!err && wk_this_backend.has_light_instances)
        wk_hosted_model_allow_extra_instances(&model);
    if (!err)
        err = wk_from_host(TRITONBACKEND_ModelSetState(handle, state));
    if (err)
        free(state);
    else if (wk_this_backend.init_model)
        err = wk_this_backend.init_model(state, backend_state, &model);
    wk_hosted_model_fini(&model);
    return err;
}

static wk_error *init_instance(TRITONBACKEND_ModelInstance *handle)
{
    TRITONBACKEND_Model *model = NULL;
    void *model_state = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(handle, &model));
    WK_TRY_HOST(TRITONBACKEND_ModelState(model, &model_state));
    void *state = new_state(wk_this_backend.instance_size);
    if (!state)
        return wk_error_no_memory();
    wk_error *err = wk_from_host(TRITONBACKEND_ModelInstanceSetState(handle, state));
    if (err)
        free(state);
    else if (wk_this_backend.init_instance)
        err = wk_this_backend.init_instance(state, model_state, handle);
    return err;
}

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    return wk_to_host(init_backend(backend));
}

TRITONSERVER_Error *TRITONBACKEND_GetBackendAttribute(TRITONBACKEND_Backend *backend,
                                                      TRITONBACKEND_BackendAttribute *attributes)
{
    (void)backend;
    TRITONSERVER_Error *error = NULL;
    if (wk_this_backend.prefers_cpu)
        error = TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
            attributes, TRITONSERVER_INSTANCEGROUPKIND_CPU, 0, NULL, 0);
    if (error)
        return error;
    return TRITONBACKEND_BackendAttributeSetParallelModelInstanceLoading(
        attributes, wk_this_backend.loads_instances_at_once);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model *model)
{
    return wk_to_host(init_model(model));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance *instance)
{
    return wk_to_host(init_instance(instance));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    void *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, &state);
    return error ? error : wk_to_host(wk_this_backend.execute(state, requests, request_count));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    void *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, &state);
    free_state(state, wk_this_backend.fini_instance);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    void *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelState(model, &state);
    free_state(state, wk_this_backend.fini_model);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_Finalize(TRITONBACKEND_Backend *backend)
{
    void *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_BackendState(backend, &state);
    free_state(state, wk_this_backend.fini_backend);
    return error;
}
