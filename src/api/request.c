/* request.c: a request as its caller sees it. */
#include "api/api.h"

#include "model/model.h"
#include "model/request.h"
#include "repository/server.h"

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestNew(TRITONSERVER_InferenceRequest **inference_request,
                                 TRITONSERVER_Server *server, const char *model_name,
                                 int64_t model_version)
{
    *inference_request = NULL;
    wk_model *model;
    API_TRY(wk_server_acquire(server, model_name, model_version, &model));
    return wk_error_out(wk_request_new(model, inference_request));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestDelete(TRITONSERVER_InferenceRequest *inference_request)
{
    if (inference_request)
        wk_request_free(inference_request);
    return NULL;
}

const WHELK_ModelInfo *WHELK_InferenceRequestModel(TRITONSERVER_InferenceRequest *request)
{
    return &request->model->info;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestId(TRITONSERVER_InferenceRequest *inference_request, const char **id)
{
    *id = wk_text_slot_get(&inference_request->id);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetId(TRITONSERVER_InferenceRequest *inference_request, const char *id)
{
    return wk_error_out(wk_request_set_text(inference_request, &inference_request->id, id));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestFlags(TRITONSERVER_InferenceRequest *inference_request,
                                   uint32_t *flags)
{
    *flags = inference_request->flags;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetFlags(TRITONSERVER_InferenceRequest *inference_request,
                                      uint32_t flags)
{
    inference_request->flags = flags;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestCorrelationId(TRITONSERVER_InferenceRequest *inference_request,
                                           uint64_t *correlation_id)
{
    if (inference_request->has_text_correlation)
        return wk_error_out(
            wk_request_errorf(inference_request, WK_INVALID_ARG,
                              "given request's correlation id is not an unsigned int"));
    *correlation_id = inference_request->correlation_id;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestCorrelationIdString(TRITONSERVER_InferenceRequest *inference_request,
                                                 const char **correlation_id)
{
    if (!inference_request->has_text_correlation)
        return wk_error_out(wk_request_errorf(inference_request, WK_INVALID_ARG,
                                              "given request's correlation id is not a string"));
    *correlation_id = wk_text_slot_get(&inference_request->correlation_text);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetCorrelationId(TRITONSERVER_InferenceRequest *inference_request,
                                              uint64_t correlation_id)
{
    inference_request->has_text_correlation = false;
    inference_request->correlation_id = correlation_id;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestSetCorrelationIdString(
    TRITONSERVER_InferenceRequest *inference_request, const char *correlation_id)
{
    if (strlen(correlation_id) > 128)
        return API_ERROR(WK_UNSUPPORTED,
                         "string correlation ID cannot be longer than 128 characters");
    API_TRY(wk_request_set_text(inference_request, &inference_request->correlation_text,
                                correlation_id));
    inference_request->has_text_correlation = true;
    return NULL;
}

/* The level that the request gets. An ensemble passes any level on to its members. */
static uint64_t level_of(const wk_request *request)
{
    const Inference__ModelDynamicBatching *batching =
        wk_model_config(request->model)->dynamic_batching;
    if (!request->model->backend)
        return request->priority;
    if (!batching)
        return 0;
    bool is_valid = request->priority > 0 && request->priority <= batching->priority_levels;
    return is_valid ? request->priority : batching->default_priority_level;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestPriority(TRITONSERVER_InferenceRequest *inference_request,
                                      uint32_t *priority)
{
    if (level_of(inference_request) > UINT32_MAX)
        return API_ERROR(
            WK_INVALID_ARG,
            "request priority overflows uint32_t, use TRITONSERVER_InferenceRequestPriorityUInt64");
    *priority = (uint32_t)level_of(inference_request);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestPriorityUInt64(TRITONSERVER_InferenceRequest *inference_request,
                                            uint64_t *priority)
{
    *priority = level_of(inference_request);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetPriority(TRITONSERVER_InferenceRequest *inference_request,
                                         uint32_t priority)
{
    inference_request->priority = priority;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetPriorityUInt64(TRITONSERVER_InferenceRequest *inference_request,
                                               uint64_t priority)
{
    inference_request->priority = priority;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestTimeoutMicroseconds(TRITONSERVER_InferenceRequest *inference_request,
                                                 uint64_t *timeout_us)
{
    *timeout_us = inference_request->timeout_us;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestSetTimeoutMicroseconds(
    TRITONSERVER_InferenceRequest *inference_request, uint64_t timeout_us)
{
    inference_request->timeout_us = timeout_us;
    return NULL;
}

TRITONSERVER_Error *
WHELK_InferenceRequestSetDeadlineMicroseconds(TRITONSERVER_InferenceRequest *request,
                                              uint64_t deadline_us)
{
    request->deadline_us = deadline_us;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestCancel(TRITONSERVER_InferenceRequest *inference_request)
{
    return wk_error_out(wk_request_cancel(inference_request));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestIsCancelled(TRITONSERVER_InferenceRequest *inference_request,
                                         bool *is_cancelled)
{
    *is_cancelled = wk_request_is_cancelled(inference_request);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestAddInput(TRITONSERVER_InferenceRequest *inference_request,
                                      const char *name, TRITONSERVER_DataType datatype,
                                      const int64_t *shape, uint64_t dim_count)
{
    return wk_error_out(
        wk_request_add_input(inference_request, name, (wk_type)datatype, shape, dim_count));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestAddRawInput(TRITONSERVER_InferenceRequest *inference_request,
                                         const char *name)
{
    return wk_error_out(wk_request_add_raw_input(inference_request, name));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestRemoveInput(TRITONSERVER_InferenceRequest *inference_request,
                                         const char *name)
{
    return wk_error_out(wk_request_remove_input(inference_request, name));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestRemoveAllInputs(TRITONSERVER_InferenceRequest *inference_request)
{
    wk_request_clear_inputs(inference_request);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestAppendInputDataWithBufferAttributes(
    TRITONSERVER_InferenceRequest *inference_request, const char *name, const void *base,
    TRITONSERVER_BufferAttributes *buffer_attributes)
{
    wk_input *input;
    API_TRY(wk_request_find_input(inference_request, name, &input));
    return wk_error_out(wk_input_append(input, base, *buffer_attributes));
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestAppendInputData(
    TRITONSERVER_InferenceRequest *inference_request, const char *name, const void *base,
    size_t byte_size, TRITONSERVER_MemoryType memory_type, int64_t memory_type_id)
{
    wk_memory memory = {.size = byte_size, .type = memory_type, .type_id = memory_type_id};
    return TRITONSERVER_InferenceRequestAppendInputDataWithBufferAttributes(inference_request, name,
                                                                            base, &memory);
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestAppendInputDataWithHostPolicy(
    TRITONSERVER_InferenceRequest *inference_request, const char *name, const void *base,
    size_t byte_size, TRITONSERVER_MemoryType memory_type, int64_t memory_type_id,
    const char *host_policy_name)
{
    wk_input *input;
    API_TRY(wk_request_find_input(inference_request, name, &input));
    wk_memory memory = {.size = byte_size, .type = memory_type, .type_id = memory_type_id};
    return wk_error_out(wk_input_append_for_policy(input, host_policy_name, base, memory));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestRemoveAllInputData(TRITONSERVER_InferenceRequest *inference_request,
                                                const char *name)
{
    wk_input *input;
    API_TRY(wk_request_find_input(inference_request, name, &input));
    wk_input_clear(input);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestAddRequestedOutput(TRITONSERVER_InferenceRequest *inference_request,
                                                const char *name)
{
    return wk_error_out(wk_request_add_output(inference_request, name));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestRemoveRequestedOutput(TRITONSERVER_InferenceRequest *inference_request,
                                                   const char *name)
{
    wk_request_remove_output(inference_request, name);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestRemoveAllRequestedOutputs(
    TRITONSERVER_InferenceRequest *inference_request)
{
    wk_request_clear_outputs(inference_request);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestSetReleaseCallback(
    TRITONSERVER_InferenceRequest *inference_request,
    TRITONSERVER_InferenceRequestReleaseFn_t request_release_fn, void *request_release_userp)
{
    inference_request->release = request_release_fn;
    inference_request->release_data = request_release_userp;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestSetResponseCallback(
    TRITONSERVER_InferenceRequest *inference_request,
    TRITONSERVER_ResponseAllocator *response_allocator, void *response_allocator_userp,
    TRITONSERVER_InferenceResponseCompleteFn_t response_fn, void *response_userp)
{
    inference_request->receiver = (wk_receiver){.allocator = response_allocator,
                                                .allocator_data = response_allocator_userp,
                                                .complete = response_fn,
                                                .complete_data = response_userp};
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetStringParameter(TRITONSERVER_InferenceRequest *request,
                                                const char *key, const char *value)
{
    return wk_error_out(wk_parameters_add(&request->parameters, &request->arena, key,
                                          TRITONSERVER_PARAMETER_STRING, value));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetIntParameter(TRITONSERVER_InferenceRequest *request,
                                             const char *key, int64_t value)
{
    return wk_error_out(wk_parameters_add(&request->parameters, &request->arena, key,
                                          TRITONSERVER_PARAMETER_INT, &value));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetBoolParameter(TRITONSERVER_InferenceRequest *request,
                                              const char *key, bool value)
{
    return wk_error_out(wk_parameters_add(&request->parameters, &request->arena, key,
                                          TRITONSERVER_PARAMETER_BOOL, &value));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestSetDoubleParameter(TRITONSERVER_InferenceRequest *request,
                                                const char *key, double value)
{
    return wk_error_out(wk_parameters_add(&request->parameters, &request->arena, key,
                                          TRITONSERVER_PARAMETER_DOUBLE, &value));
}
