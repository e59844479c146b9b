/* no_memory.h: tells lack of memory from a fault in the input, which is not worth another try. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* Also once it has been copied, wrapped, or passed through the C API. Accepts NULL. */
static inline bool wk_error_is_no_memory(const wk_error *err)
{
    return err && err->code == WK_UNAVAILABLE &&
           (wk_str_eq(wk_str_of(err->message), WK_STR("out of memory")) ||
            wk_str_ends(wk_str_of(err->message), WK_STR(": out of memory")));
}
