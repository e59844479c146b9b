/* fake_host.c: a response and its output are the request under other names. It asserts that each
 * request is reported, answered and released, once each and in that order. */
#include "fake_host.h"

#include "support.h"

#include <stdio.h>

struct TRITONSERVER_Error {
    TRITONSERVER_Error_Code code;
    char message[256];
};

TRITONSERVER_Error *TRITONSERVER_ErrorNew(TRITONSERVER_Error_Code code, const char *msg)
{
    TRITONSERVER_Error *error = test_malloc(sizeof *error); /* cmocka's, which checks for leaks */
    error->code = code;
    snprintf(error->message, sizeof error->message, "%s", msg);
    return error;
}

void TRITONSERVER_ErrorDelete(TRITONSERVER_Error *error)
{
    test_free(error);
}

TRITONSERVER_Error_Code TRITONSERVER_ErrorCode(TRITONSERVER_Error *error)
{
    return error->code;
}

const char *TRITONSERVER_ErrorMessage(TRITONSERVER_Error *error)
{
    return error->message;
}

bool TRITONSERVER_LogIsEnabled(TRITONSERVER_LogLevel level)
{
    return level == TRITONSERVER_LOG_ERROR;
}

TRITONSERVER_Error *TRITONSERVER_LogMessage(TRITONSERVER_LogLevel level, const char *filename,
                                            int line, const char *msg)
{
    fail_msg("%s:%d logged at level %d: %s", filename, line, level, msg);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestIsCancelled(TRITONBACKEND_Request *request,
                                                     bool *is_cancelled)
{
    *is_cancelled = request->cancelled;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestInputCount(TRITONBACKEND_Request *request, uint32_t *count)
{
    assert_int_equal(request->releases, 0);
    *count = 1;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestInputByIndex(TRITONBACKEND_Request *request,
                                                      uint32_t index, TRITONBACKEND_Input **input)
{
    assert_int_equal(index, 0);
    *input = &request->input;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_InputProperties(TRITONBACKEND_Input *input, const char **name,
                                                  TRITONSERVER_DataType *datatype,
                                                  const int64_t **shape, uint32_t *dims_count,
                                                  uint64_t *byte_size, uint32_t *buffer_count)
{
    *name = "x";
    *datatype = input->type;
    *shape = input->shape;
    *dims_count = WK_COUNT_OF(input->shape);
    *byte_size = 0;
    *buffer_count = 0;
    while (*buffer_count < WK_COUNT_OF(input->buffers) && input->buffers[*buffer_count].ptr)
        *byte_size += input->buffers[(*buffer_count)++].len;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_InputBuffer(TRITONBACKEND_Input *input, uint32_t index,
                                              const void **buffer, uint64_t *buffer_byte_size,
                                              TRITONSERVER_MemoryType *memory_type,
                                              int64_t *memory_type_id)
{
    *buffer = input->buffers[index].ptr;
    *buffer_byte_size = input->buffers[index].len;
    *memory_type = input->memory;
    *memory_type_id = 0;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestOutputCount(TRITONBACKEND_Request *request,
                                                     uint32_t *count)
{
    *count = !request->wants_nothing;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestOutputName(TRITONBACKEND_Request *request, uint32_t index,
                                                    const char **output_name)
{
    assert_true(index == 0 && !request->wants_nothing);
    *output_name = "y";
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseNew(TRITONBACKEND_Response **response,
                                              TRITONBACKEND_Request *request)
{
    if (request->refuses_response)
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, "no response");
    request->open_responses++;
    *response = (TRITONBACKEND_Response *)request;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseDelete(TRITONBACKEND_Response *response)
{
    ((TRITONBACKEND_Request *)response)->open_responses--;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseOutput(TRITONBACKEND_Response *response,
                                                 TRITONBACKEND_Output **output, const char *name,
                                                 TRITONSERVER_DataType datatype,
                                                 const int64_t *shape, uint32_t dims_count)
{
    TRITONBACKEND_Request *request = (TRITONBACKEND_Request *)response;
    assert_string_equal(name, "y");
    assert_int_equal(datatype, request->input.type);
    assert_int_equal(dims_count, 2);
    request->output_rows = shape[0];
    *output = (TRITONBACKEND_Output *)request;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_OutputBuffer(TRITONBACKEND_Output *output, void **buffer,
                                               uint64_t buffer_byte_size,
                                               TRITONSERVER_MemoryType *memory_type,
                                               int64_t *memory_type_id)
{
    TRITONBACKEND_Request *request = (TRITONBACKEND_Request *)output;
    if (request->refuses_buffer || request->output_offset + buffer_byte_size > FAKE_MAX_BYTES)
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "no buffer");
    request->output_size = buffer_byte_size;
    *buffer = buffer_byte_size ? request->output + request->output_offset : NULL;
    *memory_type = TRITONSERVER_MEMORY_CPU;
    *memory_type_id = 0;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceReportBatchStatistics(
    TRITONBACKEND_ModelInstance *instance, uint64_t batch_size, uint64_t exec_start_ns,
    uint64_t compute_start_ns, uint64_t compute_end_ns, uint64_t exec_end_ns)
{
    assert_true(exec_start_ns <= compute_start_ns && compute_start_ns <= compute_end_ns &&
                compute_end_ns <= exec_end_ns);
    instance->executions++;
    instance->rows += batch_size;
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_ModelInstanceReportStatistics(TRITONBACKEND_ModelInstance *instance,
                                            TRITONBACKEND_Request *request, bool success,
                                            uint64_t exec_start_ns, uint64_t compute_start_ns,
                                            uint64_t compute_end_ns, uint64_t exec_end_ns)
{
    assert_true(exec_start_ns <= compute_start_ns && compute_start_ns <= compute_end_ns &&
                compute_end_ns <= exec_end_ns);
    assert_true(!success || instance->executions > 0);
    assert_int_equal(request->reports++, 0);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ResponseSend(TRITONBACKEND_Response *response,
                                               uint32_t send_flags, TRITONSERVER_Error *error)
{
    TRITONBACKEND_Request *request = (TRITONBACKEND_Request *)response;
    assert_int_equal(send_flags, TRITONSERVER_RESPONSE_COMPLETE_FINAL);
    assert_int_equal(request->reports, 1);
    assert_int_equal(request->sends++, 0);
    assert_int_equal(request->open_responses--, 1);
    snprintf(request->error, sizeof request->error, "%s", error ? error->message : "");
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_RequestRelease(TRITONBACKEND_Request *request,
                                                 uint32_t release_flags)
{
    assert_int_equal(release_flags, TRITONSERVER_REQUEST_RELEASE_ALL);
    assert_int_equal(request->sends, 1);
    assert_int_equal(request->releases++, 0);
    return NULL;
}

/* The signatures of these tests have no states. */

TRITONSERVER_Error *TRITONBACKEND_StateNew(TRITONBACKEND_State **state,
                                           TRITONBACKEND_Request *request, const char *name,
                                           TRITONSERVER_DataType datatype, const int64_t *shape,
                                           uint32_t dims_count)
{
    (void)state, (void)request, (void)name, (void)datatype, (void)shape, (void)dims_count;
    abort();
}

TRITONSERVER_Error *TRITONBACKEND_StateBuffer(TRITONBACKEND_State *state, void **buffer,
                                              uint64_t buffer_byte_size,
                                              TRITONSERVER_MemoryType *memory_type,
                                              int64_t *memory_type_id)
{
    (void)state, (void)buffer, (void)buffer_byte_size, (void)memory_type, (void)memory_type_id;
    abort();
}

TRITONSERVER_Error *TRITONBACKEND_StateUpdate(TRITONBACKEND_State *state)
{
    (void)state;
    abort();
}

/* The manager has only the heap. tests/e2e/test_gpu_memory.py runs a batch on a GPU. */

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceModel(TRITONBACKEND_ModelInstance *instance,
                                                     TRITONBACKEND_Model **model)
{
    *model = (TRITONBACKEND_Model *)instance;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelBackend(TRITONBACKEND_Model *model,
                                               TRITONBACKEND_Backend **backend)
{
    *backend = (TRITONBACKEND_Backend *)model;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendMemoryManager(TRITONBACKEND_Backend *backend,
                                                       TRITONBACKEND_MemoryManager **manager)
{
    *manager = (TRITONBACKEND_MemoryManager *)backend;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_MemoryManagerAllocate(TRITONBACKEND_MemoryManager *manager,
                                                        void **buffer,
                                                        TRITONSERVER_MemoryType memory_type,
                                                        int64_t memory_type_id, uint64_t byte_size)
{
    (void)manager, (void)memory_type_id;
    *buffer = memory_type == TRITONSERVER_MEMORY_CPU ? malloc(byte_size) : NULL;
    return *buffer ? NULL : TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, __func__);
}

TRITONSERVER_Error *TRITONBACKEND_MemoryManagerFree(TRITONBACKEND_MemoryManager *manager,
                                                    void *buffer,
                                                    TRITONSERVER_MemoryType memory_type,
                                                    int64_t memory_type_id)
{
    (void)manager, (void)memory_type, (void)memory_type_id;
    free(buffer);
    return NULL;
}
