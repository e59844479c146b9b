/* half_strategy.c: not a backend but a custom batching strategy that lacks four of its functions.
 */
#include <stddef.h>

#include "triton/core/tritonbackend.h"

TRITONSERVER_Error *TRITONBACKEND_ModelBatchFinalize(void *userp)
{
    (void)userp;
    return NULL;
}
