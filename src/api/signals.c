/* signals.c: whether the program lets backends handle signals. */
#include "whelk/whelk.h"

#include <stdatomic.h>

static atomic_bool are_allowed; /* relaxed: it orders nothing */

void WHELK_AllowSignalHandlers(void)
{
    atomic_store_explicit(&are_allowed, true, memory_order_relaxed);
}

bool WHELK_SignalHandlersAreAllowed(void)
{
    return atomic_load_explicit(&are_allowed, memory_order_relaxed);
}
