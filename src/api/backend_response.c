/* backend_response.c: factories, responses and outputs as a backend sees them. */
#include "api/api.h"

#include "model/transit.h"

static wk_response *inner(TRITONBACKEND_Response *response)
{
    return (wk_response *)response;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseFactoryNew(TRITONBACKEND_ResponseFactory **factory,
                                                     TRITONBACKEND_Request *request)
{
    *factory = wk_factory_ref(((wk_request *)request)->factory);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseFactoryDelete(TRITONBACKEND_ResponseFactory *factory)
{
    wk_factory_unref(factory);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseFactoryIsCancelled(TRITONBACKEND_ResponseFactory *factory,
                                                             bool *is_cancelled)
{
    *is_cancelled = atomic_load_explicit(&factory->is_cancelled, memory_order_relaxed);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseFactorySendFlags(TRITONBACKEND_ResponseFactory *factory,
                                                           uint32_t send_flags)
{
    wk_factory_send(factory, NULL, send_flags);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseNewFromFactory(TRITONBACKEND_Response **response,
                                                         TRITONBACKEND_ResponseFactory *factory)
{
    wk_response *made;
    wk_error *err = wk_response_new(factory, &made);
    *response = (TRITONBACKEND_Response *)made;
    return wk_error_out(err);
}

TRITONSERVER_Error *TRITONBACKEND_ResponseNew(TRITONBACKEND_Response **response,
                                              TRITONBACKEND_Request *request)
{
    return TRITONBACKEND_ResponseNewFromFactory(response, ((wk_request *)request)->factory);
}

TRITONSERVER_Error *TRITONBACKEND_ResponseDelete(TRITONBACKEND_Response *response)
{
    return TRITONSERVER_InferenceResponseDelete(inner(response));
}

TRITONSERVER_Error *TRITONBACKEND_ResponseSetStringParameter(TRITONBACKEND_Response *response,
                                                             const char *name, const char *value)
{
    return wk_error_out(wk_parameters_add(&inner(response)->parameters, &inner(response)->arena,
                                          name, TRITONSERVER_PARAMETER_STRING, value));
}

TRITONSERVER_Error *TRITONBACKEND_ResponseSetIntParameter(TRITONBACKEND_Response *response,
                                                          const char *name, int64_t value)
{
    return wk_error_out(wk_parameters_add(&inner(response)->parameters, &inner(response)->arena,
                                          name, TRITONSERVER_PARAMETER_INT, &value));
}

TRITONSERVER_Error *TRITONBACKEND_ResponseSetBoolParameter(TRITONBACKEND_Response *response,
                                                           const char *name, bool value)
{
    return wk_error_out(wk_parameters_add(&inner(response)->parameters, &inner(response)->arena,
                                          name, TRITONSERVER_PARAMETER_BOOL, &value));
}

TRITONSERVER_Error *TRITONBACKEND_ResponseSetDoubleParameter(TRITONBACKEND_Response *response,
                                                             const char *name, double value)
{
    return wk_error_out(wk_parameters_add(&inner(response)->parameters, &inner(response)->arena,
                                          name, TRITONSERVER_PARAMETER_DOUBLE, &value));
}

TRITONSERVER_Error *TRITONBACKEND_ResponseOutput(TRITONBACKEND_Response *response,
                                                 TRITONBACKEND_Output **output, const char *name,
                                                 TRITONSERVER_DataType datatype,
                                                 const int64_t *shape, uint32_t dims_count)
{
    return wk_error_out(wk_response_add_output(inner(response), name, (wk_type)datatype, shape,
                                               dims_count, output));
}

TRITONSERVER_Error *TRITONBACKEND_ResponseSend(TRITONBACKEND_Response *response,
                                               uint32_t send_flags, TRITONSERVER_Error *error)
{
    wk_response *sent = inner(response);
    if (error)
        sent->error = wk_error_copy(wk_error_in(error));
    else if (sent->has_staging)
        sent->error = wk_response_settle(sent);
    wk_factory_send(sent->factory, sent, send_flags);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_OutputBuffer(TRITONBACKEND_Output *output, void **buffer,
                                               uint64_t buffer_byte_size,
                                               TRITONSERVER_MemoryType *memory_type,
                                               int64_t *memory_type_id)
{
    *buffer = NULL;
    API_TRY(wk_output_open(
        output,
        (wk_memory){.size = buffer_byte_size, .type = *memory_type, .type_id = *memory_type_id}));
    *buffer = output->writable;
    *memory_type = output->writable_memory.type;
    *memory_type_id = output->writable_memory.type_id;
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_OutputBufferAttributes(TRITONBACKEND_Output *output,
                                     TRITONSERVER_BufferAttributes **buffer_attributes)
{
    *buffer_attributes = &output->writable_memory;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_InferenceResponseOutput(TRITONBACKEND_Response *response,
                                                          uint32_t index, const char **name,
                                                          TRITONSERVER_DataType *datatype,
                                                          const int64_t **shape,
                                                          uint64_t *dim_count)
{
    const wk_output *output;
    API_TRY(wk_response_output(inner(response), index, &output));
    API_GIVE(name, output->port->name);
    *datatype = (TRITONSERVER_DataType)output->type;
    *shape = output->dims;
    *dim_count = output->rank;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_InferenceResponseOutputByName(TRITONBACKEND_Response *response,
                                                                const char *name,
                                                                TRITONSERVER_DataType *datatype,
                                                                const int64_t **shape,
                                                                uint64_t *dim_count)
{
    for (uint32_t i = 0; i < inner(response)->output_count; i++)
        if (strcmp(inner(response)->outputs[i]->port->name, name) == 0)
            return TRITONBACKEND_InferenceResponseOutput(response, i, NULL, datatype, shape,
                                                         dim_count);
    return API_ERROR(WK_NOT_FOUND, "the response has no output '%s'", name);
}
