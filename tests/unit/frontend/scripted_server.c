/* scripted_server.c: see scripted_server.h. A program's own definitions win over the library's. */
#include "scripted_server.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

scripted_server script;

static TRITONSERVER_InferenceResponseCompleteFn_t on_response;
static TRITONSERVER_InferenceRequestReleaseFn_t on_release;
static void *response_context;
static void *release_context;

void script_respond(scripted_response *response, bool final)
{
    on_response((TRITONSERVER_InferenceResponse *)response,
                final ? TRITONSERVER_RESPONSE_COMPLETE_FINAL : 0, response_context);
}

void script_release(void)
{
    on_release((TRITONSERVER_InferenceRequest *)&script, TRITONSERVER_REQUEST_RELEASE_ALL,
               release_context);
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestNew(TRITONSERVER_InferenceRequest **inference_request,
                                 TRITONSERVER_Server *server, const char *model_name,
                                 int64_t model_version)
{
    *inference_request = (TRITONSERVER_InferenceRequest *)&script;
    return NULL;
}

size_t WHELK_ServerLiveSequences(TRITONSERVER_Server *server)
{
    return script.live_sequences;
}

const WHELK_ModelInfo *WHELK_InferenceRequestModel(TRITONSERVER_InferenceRequest *request)
{
    return &script.model;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestAddInput(TRITONSERVER_InferenceRequest *inference_request,
                                      const char *name, TRITONSERVER_DataType datatype,
                                      const int64_t *shape, uint64_t dim_count)
{
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestAppendInputData(
    TRITONSERVER_InferenceRequest *inference_request, const char *name, const void *base,
    size_t byte_size, TRITONSERVER_MemoryType memory_type, int64_t memory_type_id)
{
    script.input_data = base;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestSetReleaseCallback(
    TRITONSERVER_InferenceRequest *inference_request,
    TRITONSERVER_InferenceRequestReleaseFn_t request_release_fn, void *request_release_userp)
{
    on_release = request_release_fn;
    release_context = request_release_userp;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceRequestSetResponseCallback(
    TRITONSERVER_InferenceRequest *inference_request,
    TRITONSERVER_ResponseAllocator *response_allocator, void *response_allocator_userp,
    TRITONSERVER_InferenceResponseCompleteFn_t response_fn, void *response_userp)
{
    on_response = response_fn;
    response_context = response_userp;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerInferAsync(TRITONSERVER_Server *server,
                                                  TRITONSERVER_InferenceRequest *inference_request,
                                                  TRITONSERVER_InferenceTrace *trace)
{
    return script.refuses ? TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, "full") : NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestCancel(TRITONSERVER_InferenceRequest *inference_request)
{
    script.cancels++;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceRequestDelete(TRITONSERVER_InferenceRequest *inference_request)
{
    script.requests_deleted++;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseDelete(TRITONSERVER_InferenceResponse *inference_response)
{
    script.responses_deleted++;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseError(TRITONSERVER_InferenceResponse *inference_response)
{
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseParameterCount(TRITONSERVER_InferenceResponse *inference_response,
                                             uint32_t *count)
{
    *count = 0;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_InferenceResponseOutputCount(TRITONSERVER_InferenceResponse *inference_response,
                                          uint32_t *count)
{
    *count = 1;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_InferenceResponseOutput(
    TRITONSERVER_InferenceResponse *inference_response, uint32_t index, const char **name,
    TRITONSERVER_DataType *datatype, const int64_t **shape, uint64_t *dim_count, const void **base,
    size_t *byte_size, TRITONSERVER_MemoryType *memory_type, int64_t *memory_type_id, void **userp)
{
    const scripted_response *output = (const scripted_response *)inference_response;
    *name = "y";
    *datatype = output->type;
    *shape = &output->length;
    *dim_count = 1;
    *base = output->data.ptr;
    *byte_size = output->data.len;
    return NULL;
}

/* NOLINTEND(misc-unused-parameters) */
