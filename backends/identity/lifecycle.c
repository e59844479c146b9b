/* lifecycle.c: the backend, its models and their instances come and go.
 * Each keeps its state with the server. The state is set before anything can fail, because the
 * server calls a Finalize also after its Initialize has failed. */
#include "identity.h"

#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include <inttypes.h>

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    uint32_t major, minor;
    TRY(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != TRITONBACKEND_API_VERSION_MAJOR || minor < TRITONBACKEND_API_VERSION_MINOR)
        return identity_error(TRITONSERVER_ERROR_UNSUPPORTED,
                              "the identity backend needs backend API %d.%d, but the server has "
                              "%" PRIu32 ".%" PRIu32,
                              TRITONBACKEND_API_VERSION_MAJOR, TRITONBACKEND_API_VERSION_MINOR,
                              major, minor);

    /* Models work without the metric: Triton refuses one when its metrics are off. */
    TRITONSERVER_MetricFamily *family = NULL;
    identity_warn(TRITONSERVER_MetricFamilyNew(
        &family, TRITONSERVER_METRIC_KIND_COUNTER, "input_byte_size_counter",
        "Bytes of input that identity models have received"));
    return TRITONBACKEND_BackendSetState(backend, family);
}

TRITONSERVER_Error *TRITONBACKEND_Finalize(TRITONBACKEND_Backend *backend)
{
    void *family;
    TRY(TRITONBACKEND_BackendState(backend, &family));
    return family ? TRITONSERVER_MetricFamilyDelete(family) : NULL;
}

static TRITONSERVER_Error *fetch_config(TRITONBACKEND_Model *handle, json_t **out)
{
    TRITONSERVER_Message *message;
    TRY(TRITONBACKEND_ModelConfig(handle, 1, &message));
    const char *text;
    size_t size;
    json_error_t fault;
    TRITONSERVER_Error *error = TRITONSERVER_MessageSerializeToJson(message, &text, &size);
    *out = error ? NULL : json_loadb(text, size, 0, &fault);
    if (!error && !*out && json_error_code(&fault) == json_error_out_of_memory)
        error = identity_error(TRITONSERVER_ERROR_UNAVAILABLE, "out of memory");
    else if (!error && !*out)
        error = identity_error(TRITONSERVER_ERROR_INTERNAL, "unreadable config: %s", fault.text);
    identity_warn(TRITONSERVER_MessageDelete(message));
    return error;
}

static TRITONSERVER_Error *add_metric(TRITONBACKEND_Model *handle, TRITONSERVER_Metric **out)
{
    TRITONBACKEND_Backend *backend;
    void *family;
    const char *name;
    uint64_t version;
    TRY(TRITONBACKEND_ModelBackend(handle, &backend));
    TRY(TRITONBACKEND_BackendState(backend, &family));
    TRY(TRITONBACKEND_ModelName(handle, &name));
    TRY(TRITONBACKEND_ModelVersion(handle, &version));
    if (!family)
        return NULL;

    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, version);
    const TRITONSERVER_Parameter *labels[] = {
        TRITONSERVER_ParameterNew("model", TRITONSERVER_PARAMETER_STRING, name),
        TRITONSERVER_ParameterNew("version", TRITONSERVER_PARAMETER_STRING, digits),
    };
    TRITONSERVER_Error *error =
        labels[0] && labels[1] ? TRITONSERVER_MetricNew(out, family, labels, 2)
                               : identity_error(TRITONSERVER_ERROR_UNAVAILABLE, "out of memory");
    TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)labels[0]);
    TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)labels[1]);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model *model)
{
    identity_model *self = calloc(1, sizeof *self);
    if (!self)
        return identity_error(TRITONSERVER_ERROR_UNAVAILABLE, "out of memory");
    identity_warn(TRITONBACKEND_ModelSetState(model, self));
    TRY(fetch_config(model, &self->config));
    TRY(identity_read_config(self));
    identity_sleep((uint64_t)self->creation_delay_s * 1000);

    /* With this promise whelk may answer on the thread that read the request. In Triton, which
     * lacks the function, its address is NULL. */
    if (WHELK_ModelAllowAnyThread && !self->execute_delay_ms)
        TRY(WHELK_ModelAllowAnyThread(model));
    /* With this one, whelk copies the tensors that a caller keeps on a GPU. */
    if (WHELK_ModelLetServerMoveTensors)
        TRY(WHELK_ModelLetServerMoveTensors(model));
    if (WHELK_ModelDeclineGpus)
        TRY(WHELK_ModelDeclineGpus(model, "the identity backend runs only on the CPU"));
    return add_metric(model, &self->input_bytes);
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    void *state;
    TRY(TRITONBACKEND_ModelState(model, &state));
    identity_model *self = state;
    if (!self)
        return NULL;
    if (self->input_bytes)
        identity_warn(TRITONSERVER_MetricDelete(self->input_bytes));
    json_decref(self->config);
    free(self->pairs);
    free(self);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *handle;
    void *state;
    TRY(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    TRY(TRITONBACKEND_ModelState(handle, &state));
    identity_model *model = state;

    identity_instance *self = malloc(sizeof *self);
    if (!self)
        return identity_error(TRITONSERVER_ERROR_UNAVAILABLE, "out of memory");
    uint64_t factor = (uint64_t)model->delay_multiplier * model->instance_count++;
    *self = (identity_instance){
        .model = model, .delay_ms = (uint64_t)model->execute_delay_ms * (factor ? factor : 1)};
    return TRITONBACKEND_ModelInstanceSetState(instance, self);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    void *state;
    TRY(TRITONBACKEND_ModelInstanceState(instance, &state));
    free(state);
    return NULL;
}
