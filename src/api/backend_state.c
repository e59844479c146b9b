/* backend_state.c: a sequence's implicit state as a backend sees it. It is always in host memory.
 */
#include "api/api.h"

#include "sequence/state.h"

TRITONSERVER_Error *TRITONBACKEND_StateNew(TRITONBACKEND_State **state,
                                           TRITONBACKEND_Request *request, const char *name,
                                           TRITONSERVER_DataType datatype, const int64_t *shape,
                                           uint32_t dims_count)
{
    return wk_error_out(
        wk_state_begin((wk_request *)request, name, (wk_type)datatype, shape, dims_count, state));
}

TRITONSERVER_Error *TRITONBACKEND_StateBuffer(TRITONBACKEND_State *state, void **buffer,
                                              uint64_t buffer_byte_size,
                                              TRITONSERVER_MemoryType *memory_type,
                                              int64_t *memory_type_id)
{
    *memory_type = TRITONSERVER_MEMORY_CPU;
    *memory_type_id = 0;
    return wk_error_out(wk_state_buffer(state, buffer_byte_size, buffer));
}

TRITONSERVER_Error *
TRITONBACKEND_StateBufferAttributes(TRITONBACKEND_State *state,
                                    TRITONSERVER_BufferAttributes **buffer_attributes)
{
    *buffer_attributes = wk_state_memory(state);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_StateUpdate(TRITONBACKEND_State *state)
{
    return wk_error_out(wk_state_update(state));
}
