/* response.c: a response as its receiver sees it. */
#include "api/api.h"

#include "model/model.h"
#include "model/response.h"

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseDelete(TRITONSERVER_InferenceResponse *inference_response)
{
    if (inference_response)
        wk_response_free(inference_response);
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseError(TRITONSERVER_InferenceResponse *inference_response)
{
    return inference_response->error ? wk_error_out(wk_error_copy(inference_response->error))
                                     : NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseModel(TRITONSERVER_InferenceResponse *inference_response,
                                    const char **model_name, int64_t *model_version)
{
    *model_name = inference_response->factory->model->info.name;
    *model_version = inference_response->factory->model->info.version;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseId(TRITONSERVER_InferenceResponse *inference_response,
                                 const char **request_id)
{
    *request_id = inference_response->factory->id;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseParameterCount(TRITONSERVER_InferenceResponse *inference_response,
                                             uint32_t *count)
{
    *count = inference_response->parameters.count;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseParameter(TRITONSERVER_InferenceResponse *inference_response,
                                        uint32_t index, const char **name,
                                        TRITONSERVER_ParameterType *type, const void **vvalue)
{
    return wk_error_out(
        wk_parameters_get(&inference_response->parameters, index, name, type, vvalue));
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseOutputCount(TRITONSERVER_InferenceResponse *inference_response,
                                          uint32_t *count)
{
    *count = inference_response->output_count;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceResponseOutput(
    TRITONSERVER_InferenceResponse *inference_response, uint32_t index, const char **name,
    TRITONSERVER_DataType *datatype, const int64_t **shape, uint64_t *dim_count, const void **base,
    size_t *byte_size, TRITONSERVER_MemoryType *memory_type, int64_t *memory_type_id, void **userp)
{
    const wk_output *output;
    API_TRY(wk_response_output(inference_response, index, &output));
    *name = output->port->name;
    *datatype = (TRITONSERVER_DataType)output->type;
    *shape = output->dims;
    *dim_count = output->rank;
    *base = output->data;
    *byte_size = output->memory.size;
    *memory_type = output->memory.type;
    *memory_type_id = output->memory.type_id;
    *userp = output->allocator_data;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceResponseOutputClassificationLabel(
    TRITONSERVER_InferenceResponse *inference_response, uint32_t index, size_t class_index,
    const char **label)
{
    const wk_output *output;
    API_TRY(wk_response_output(inference_response, index, &output));
    const wk_labels *labels = &output->port->labels;
    *label = class_index < labels->count && *labels->names[class_index] ? labels->names[class_index]
                                                                        : NULL;
    return NULL;
}
