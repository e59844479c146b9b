/* heap_allocator.c: see wk_heap_allocator in response.h. */
#include "model/response.h"

static TRITONSERVER_Error *allocate(wk_allocator *allocator, const char *name, size_t size,
                                    TRITONSERVER_MemoryType preferred, int64_t preferred_id,
                                    void *data, void **buffer, void **buffer_data,
                                    TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)preferred, (void)preferred_id, (void)data;
    *buffer = size ? malloc(size) : NULL;
    *buffer_data = NULL;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    if (*buffer || !size)
        return NULL;
    return wk_error_out(
        wk_errorf(WK_UNAVAILABLE, "out of memory for the %zu bytes of output '%s'", size, name));
}

static TRITONSERVER_Error *release(wk_allocator *allocator, void *buffer, void *buffer_data,
                                   size_t size, TRITONSERVER_MemoryType type, int64_t type_id)
{
    (void)allocator, (void)buffer_data, (void)size, (void)type, (void)type_id;
    free(buffer);
    return NULL;
}

static TRITONSERVER_Error *query(wk_allocator *allocator, void *data, const char *name,
                                 size_t *size, TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)data, (void)name, (void)size;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    return NULL;
}

wk_allocator wk_heap_allocator = {.allocate = allocate, .release = release, .query = query};
