/* types.h: the library's objects are the ones that its C API hands out, with no wrapper between.
 * Where the server's and the backend's API each have a name for one object, a cast converts. */
#pragma once

#include "base/error.h"

#include "whelk/whelk.h"

typedef struct TRITONSERVER_BufferAttributes wk_memory;
typedef struct TRITONSERVER_InferenceRequest wk_request;
typedef struct TRITONSERVER_InferenceResponse wk_response;
typedef struct TRITONSERVER_InferenceTrace wk_trace;
typedef struct TRITONSERVER_Message wk_document;
typedef struct TRITONSERVER_ResponseAllocator wk_allocator;
typedef struct TRITONSERVER_Server wk_server;
typedef struct TRITONSERVER_ServerOptions wk_options;
typedef struct TRITONBACKEND_Backend wk_backend;
typedef struct TRITONBACKEND_Input wk_input;
typedef struct TRITONBACKEND_Model wk_model;
typedef struct TRITONBACKEND_ModelInstance wk_instance;
typedef struct TRITONBACKEND_Output wk_output;
typedef struct TRITONBACKEND_ResponseFactory wk_factory;

/* Takes an error that a plug-in or a callback returned. */
static inline wk_error *wk_error_in(TRITONSERVER_Error *err)
{
    return (wk_error *)err;
}

/* Hands an error to a caller of the API. */
static inline TRITONSERVER_Error *wk_error_out(wk_error *err)
{
    return (TRITONSERVER_Error *)err;
}

/* How large a buffer is and where it lives. */
struct TRITONSERVER_BufferAttributes {
    size_t size;
    TRITONSERVER_MemoryType type;
    int64_t type_id;
    void *cuda_ipc_handle; /* borrowed */
};

static inline bool wk_memory_is_on_gpu(wk_memory memory)
{
    return memory.type == TRITONSERVER_MEMORY_GPU;
}

static inline const char *wk_memory_type_name(TRITONSERVER_MemoryType type)
{
    static const char *const names[] = {[TRITONSERVER_MEMORY_CPU] = "CPU",
                                        [TRITONSERVER_MEMORY_CPU_PINNED] = "CPU_PINNED",
                                        [TRITONSERVER_MEMORY_GPU] = "GPU"};
    return (size_t)type < WK_COUNT_OF(names) ? names[type] : "<invalid>";
}

struct TRITONSERVER_ResponseAllocator {
    TRITONSERVER_ResponseAllocatorAllocFn_t allocate;
    TRITONSERVER_ResponseAllocatorReleaseFn_t release;
    /* These three may be NULL. */
    TRITONSERVER_ResponseAllocatorStartFn_t start;
    TRITONSERVER_ResponseAllocatorQueryFn_t query;
    TRITONSERVER_ResponseAllocatorBufferAttributesFn_t describe;
};
