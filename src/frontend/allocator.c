/* allocator.c: it runs on the models' threads. An output is a counted body, unless its call has
 * placed it in shared memory. */
#include "frontend/allocator.h"

#include "frontend/result.h"
#include "net/body.h"

#include <stdatomic.h>

/* The count starts the body, and the data follows it with the body's alignment. */
#define DATA_OFFSET WK_BODY_ALIGNMENT

/* Relaxed: the response keeps the buffer alive meanwhile. */
void wk_buffer_ref(void *buffer)
{
    if (buffer)
        atomic_fetch_add_explicit((atomic_uint *)buffer, 1, memory_order_relaxed);
}

/* Acquire and release: every use precedes the reuse. A sole owner needs no locked instruction. */
void wk_buffer_unref(void *buffer)
{
    atomic_uint *count = buffer;
    if (count && (atomic_load_explicit(count, memory_order_acquire) == 1 ||
                  atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1))
        wk_body_free(buffer);
}

/* NULL if the output needs private memory. One that is too large is refused with its result. */
static void *find_place(const wk_wanted *wanted, const char *name, size_t size,
                        TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    if (!wanted || !name)
        return NULL;
    wk_output_options options = wk_wanted_options(wanted, wk_str_of(name));
    if (!options.is_in_place || size > options.shared->size)
        return NULL;
    if (options.shared->is_on_gpu) {
        *type = TRITONSERVER_MEMORY_GPU;
        *type_id = options.shared->gpu;
    }
    return options.shared->data;
}

static TRITONSERVER_Error *allocate_output(TRITONSERVER_ResponseAllocator *allocator,
                                           const char *name, size_t size,
                                           TRITONSERVER_MemoryType preferred, int64_t preferred_id,
                                           void *context, void **buffer, void **buffer_context,
                                           TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)preferred, (void)preferred_id;
    *buffer = find_place(size ? context : NULL, name, size, type, type_id);
    *buffer_context = NULL;
    if (*buffer || !size)
        return NULL;
    atomic_uint *count = *buffer_context =
        size < PTRDIFF_MAX ? wk_body_new(DATA_OFFSET + size) : NULL;
    if (count) {
        atomic_init(count, 1);
        *buffer = (char *)count + DATA_OFFSET;
        return NULL;
    }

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
    (void)allocator, (void)buffer, (void)size, (void)type, (void)type_id;
    wk_buffer_unref(buffer_context);
    return NULL;
}

static TRITONSERVER_Error *query_output(TRITONSERVER_ResponseAllocator *allocator, void *context,
                                        const char *name, size_t *size,
                                        TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator;
    find_place(context, name, size ? *size : 0, type, type_id);
    return NULL;
}

wk_error *wk_allocator_new(TRITONSERVER_ResponseAllocator **out)
{
    WK_TRY(wk_api(TRITONSERVER_ResponseAllocatorNew(out, allocate_output, release_output, NULL)));
    return wk_api(TRITONSERVER_ResponseAllocatorSetQueryFunction(*out, query_output));
}
