/* backend_request.c: a request and its inputs as a backend sees them. */
#include "api/api.h"

#include "model/model.h"
#include "model/transit.h"

static wk_request *inner(TRITONBACKEND_Request *request)
{
    return (wk_request *)request;
}

TRITONSERVER_Error *TRITONBACKEND_InputProperties(TRITONBACKEND_Input *input, const char **name,
                                                  TRITONSERVER_DataType *datatype,
                                                  const int64_t **shape, uint32_t *dims_count,
                                                  uint64_t *byte_size, uint32_t *buffer_count)
{
    API_GIVE(name, input->port->name);
    API_GIVE(datatype, (TRITONSERVER_DataType)input->type);
    API_GIVE(shape, input->inner_dims);
    API_GIVE(dims_count, input->inner_rank);
    API_GIVE(byte_size, input->byte_size);
    API_GIVE(buffer_count, input->buffer_count);
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_InputPropertiesForHostPolicy(TRITONBACKEND_Input *input, const char *host_policy_name,
                                           const char **name, TRITONSERVER_DataType *datatype,
                                           const int64_t **shape, uint32_t *dims_count,
                                           uint64_t *byte_size, uint32_t *buffer_count)
{
    const wk_input *data = wk_input_for_policy(input, host_policy_name);
    API_GIVE(byte_size, data->byte_size);
    API_GIVE(buffer_count, data->buffer_count);
    return TRITONBACKEND_InputProperties(input, name, datatype, shape, dims_count, NULL, NULL);
}

TRITONSERVER_Error *
TRITONBACKEND_InputBufferAttributes(TRITONBACKEND_Input *input, uint32_t index, const void **buffer,
                                    TRITONSERVER_BufferAttributes **buffer_attributes)
{
    API_TRY(wk_api_check_index(index, input->buffer_count, "buffers"));
    *buffer = input->buffers[index].data;
    *buffer_attributes = &input->buffers[index].memory;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_InputBuffer(TRITONBACKEND_Input *input, uint32_t index,
                                              const void **buffer, uint64_t *buffer_byte_size,
                                              TRITONSERVER_MemoryType *memory_type,
                                              int64_t *memory_type_id)
{
    API_TRY(wk_api_check_index(index, input->buffer_count, "buffers"));
    wk_input_buffer found;
    API_TRY(wk_input_reach(input, index,
                           (wk_memory){.type = *memory_type, .type_id = *memory_type_id}, &found));
    *buffer = found.data;
    *buffer_byte_size = found.memory.size;
    *memory_type = found.memory.type;
    *memory_type_id = found.memory.type_id;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_InputBufferForHostPolicy(
    TRITONBACKEND_Input *input, const char *host_policy_name, uint32_t index, const void **buffer,
    uint64_t *buffer_byte_size, TRITONSERVER_MemoryType *memory_type, int64_t *memory_type_id)
{
    return TRITONBACKEND_InputBuffer(wk_input_for_policy(input, host_policy_name), index, buffer,
                                     buffer_byte_size, memory_type, memory_type_id);
}

TRITONSERVER_Error *TRITONBACKEND_RequestId(TRITONBACKEND_Request *request, const char **id)
{
    return TRITONSERVER_InferenceRequestId(inner(request), id);
}

TRITONSERVER_Error *TRITONBACKEND_RequestIsCancelled(TRITONBACKEND_Request *request,
                                                     bool *is_cancelled)
{
    return TRITONSERVER_InferenceRequestIsCancelled(inner(request), is_cancelled);
}

TRITONSERVER_Error *TRITONBACKEND_RequestCorrelationId(TRITONBACKEND_Request *request, uint64_t *id)
{
    return TRITONSERVER_InferenceRequestCorrelationId(inner(request), id);
}

TRITONSERVER_Error *TRITONBACKEND_RequestCorrelationIdString(TRITONBACKEND_Request *request,
                                                             const char **id)
{
    return TRITONSERVER_InferenceRequestCorrelationIdString(inner(request), id);
}

TRITONSERVER_Error *TRITONBACKEND_RequestFlags(TRITONBACKEND_Request *request, uint32_t *flags)
{
    *flags = inner(request)->flags;
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_InferenceRequestTimeoutMicroseconds(TRITONBACKEND_Request *request, uint64_t *timeout)
{
    *timeout = inner(request)->timeout_us;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestParameterCount(TRITONBACKEND_Request *request,
                                                        uint32_t *count)
{
    *count = inner(request)->parameters.count;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestParameter(TRITONBACKEND_Request *request, uint32_t index,
                                                   const char **key,
                                                   TRITONSERVER_ParameterType *type,
                                                   const void **vvalue)
{
    return wk_error_out(wk_parameters_get(&inner(request)->parameters, index, key, type, vvalue));
}

TRITONSERVER_Error *TRITONBACKEND_RequestInputCount(TRITONBACKEND_Request *request, uint32_t *count)
{
    *count = inner(request)->input_count;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestInputName(TRITONBACKEND_Request *request, uint32_t index,
                                                   const char **input_name)
{
    API_TRY(wk_api_check_index(index, inner(request)->input_count, "inputs"));
    *input_name = inner(request)->inputs[index]->port->name;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestInput(TRITONBACKEND_Request *request, const char *name,
                                               TRITONBACKEND_Input **input)
{
    *input = NULL;
    return wk_error_out(wk_request_find_input(inner(request), name, input));
}

TRITONSERVER_Error *TRITONBACKEND_RequestInputByIndex(TRITONBACKEND_Request *request,
                                                      uint32_t index, TRITONBACKEND_Input **input)
{
    API_TRY(wk_api_check_index(index, inner(request)->input_count, "inputs"));
    *input = inner(request)->inputs[index];
    return NULL;
}

static uint32_t wanted_output_count(const wk_request *request)
{
    if (request->is_filler)
        return 0;
    return request->output_count ? request->output_count : request->model->outputs.count;
}

TRITONSERVER_Error *TRITONBACKEND_RequestOutputCount(TRITONBACKEND_Request *request,
                                                     uint32_t *count)
{
    *count = wanted_output_count(inner(request));
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestOutputName(TRITONBACKEND_Request *request, uint32_t index,
                                                    const char **output_name)
{
    const wk_request *self = inner(request);
    API_TRY(wk_api_check_index(index, wanted_output_count(self), "requested outputs"));
    *output_name = (self->output_count ? self->output_names : self->model->output_names)[index];
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_RequestOutputBufferProperties(TRITONBACKEND_Request *request, const char *name,
                                            size_t *byte_size, TRITONSERVER_MemoryType *memory_type,
                                            int64_t *memory_type_id)
{
    const wk_receiver *receiver = &inner(request)->factory->receiver;
    if (!receiver->allocator->query)
        return wk_error_out(wk_request_errorf(inner(request), WK_UNAVAILABLE,
                                              "Output properties are not available"));
    return receiver->allocator->query(receiver->allocator, receiver->allocator_data, name,
                                      byte_size, memory_type, memory_type_id);
}

TRITONSERVER_Error *TRITONBACKEND_RequestRelease(TRITONBACKEND_Request *request,
                                                 uint32_t release_flags)
{
    wk_release_hook *hook = inner(request)->submission.on_release;
    if (hook)
        return wk_error_out(hook(inner(request), release_flags));
    if (release_flags & TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
        return API_ERROR(WK_INVALID_ARG,
                         "Request is released with TRITONSERVER_REQUEST_RELEASE_RESCHEDULE, while "
                         "the model is not configured to handle such a flag.");
    wk_request_hand_back(inner(request));
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestTrace(TRITONBACKEND_Request *request,
                                               TRITONSERVER_InferenceTrace **trace)
{
    *trace = inner(request)->submission.trace;
    return NULL;
}
