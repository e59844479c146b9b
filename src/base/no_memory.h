/* no_memory.h: tells lack of memory from a fault in the input, which is not worth another try. */
#pragma once

#include "base/error.h"

#include <string.h>

/* Also once it has been copied, wrapped, or passed through the C API, and also where it is a
 * thread that cannot be had. Accepts NULL. */
static inline bool wk_error_is_no_memory(const wk_error *err)
{
    return err && err->code == WK_UNAVAILABLE &&
           (strstr(err->message, "out of memory") || strstr(err->message, "cannot start thread"));
}
