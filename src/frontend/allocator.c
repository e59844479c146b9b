/* allocator.c: it runs on the models' threads and knows nothing of calls: every output is a body,
 * which a response owns until it is deleted. */
#include "frontend/allocator.h"

#include "frontend/status.h"
#include "net/body.h"

static TRITONSERVER_Error *allocate_output(TRITONSERVER_ResponseAllocator *allocator,
                                           const char *name, size_t size,
                                           TRITONSERVER_MemoryType preferred, int64_t preferred_id,
                                           void *context, void **buffer, void **buffer_context,
                                           TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)preferred, (void)preferred_id, (void)context;
    *buffer = size ? wk_body_new(size) : NULL;
    *buffer_context = NULL;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    if (*buffer || !size)
        return NULL;

    wk_error *err =
        wk_errorf(WK_UNAVAILABLE, "out of memory for the %zu bytes of output '%s'", size, name);
    TRITONSERVER_Error *api_error =
        TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, err->message);
    wk_error_free(err);
    return api_error;
}

static TRITONSERVER_Error *release_output(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                          void *buffer_context, size_t size,
                                          TRITONSERVER_MemoryType type, int64_t type_id)
{
    (void)allocator, (void)buffer_context, (void)size, (void)type, (void)type_id;
    wk_body_free(buffer);
    return NULL;
}

static TRITONSERVER_Error *query_output(TRITONSERVER_ResponseAllocator *allocator, void *context,
                                        const char *name, size_t *size,
                                        TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)context, (void)name, (void)size;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    return NULL;
}

wk_error *wk_allocator_new(TRITONSERVER_ResponseAllocator **out)
{
    WK_TRY(wk_api(TRITONSERVER_ResponseAllocatorNew(out, allocate_output, release_output, NULL)));
    return wk_api(TRITONSERVER_ResponseAllocatorSetQueryFunction(*out, query_output));
}
