/* scale_agent.c: a repository agent that refuses every model, and says in its error how much of the
 * heap is in use. Unlike the resident size, that leaves out what an allocator keeps for itself. */
#include <malloc.h>
#include <stdio.h>

#include "triton/core/tritonrepoagent.h"

static size_t heap_bytes(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    size_t __sanitizer_get_current_allocated_bytes(void);
    return __sanitizer_get_current_allocated_bytes();
#elif __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    struct mallinfo heap = mallinfo();
    return (size_t)heap.uordblks + (size_t)heap.hblkhd;
#endif
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelAction(TRITONREPOAGENT_Agent *agent,
                                                TRITONREPOAGENT_AgentModel *model,
                                                TRITONREPOAGENT_ActionType action_type)
{
    (void)agent, (void)model;
    if (action_type != TRITONREPOAGENT_ACTION_LOAD)
        return NULL;
    char message[64];
    snprintf(message, sizeof message, "the heap holds %zu bytes", heap_bytes());
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INVALID_ARG, message);
}
