/* error.h: an error is a code and a message on the heap. NULL is success.
 * Whoever receives an error returns it, or reports and frees it. */
#pragma once

#include "base/defs.h"

#include <stdarg.h>

/* The values are those of TRITONSERVER_Error_Code. */
typedef enum {
    WK_UNKNOWN,
    WK_INTERNAL,
    WK_NOT_FOUND,
    WK_INVALID_ARG,
    WK_UNAVAILABLE,
    WK_UNSUPPORTED,
    WK_ALREADY_EXISTS,
    WK_CANCELLED,
} wk_code;

typedef struct wk_error {
    wk_code code;
    bool is_static;
    const char *message;
} wk_error;

/* None of these returns NULL: when memory runs out they return wk_error_no_memory(). */
WK_NODISCARD WK_COLD wk_error *wk_errorf(wk_code code, const char *format, ...) WK_PRINTF(2, 3);
WK_NODISCARD WK_COLD wk_error *wk_verrorf(wk_code code, const char *format, va_list args)
    WK_PRINTF(2, 0);
WK_NODISCARD WK_COLD wk_error *wk_error_copy(const wk_error *err);

/* Static, so it cannot fail; freeing it does nothing. Its code is WK_UNAVAILABLE.
 * Inline, so that an analyzer sees that it is not NULL. */
WK_NODISCARD static inline wk_error *wk_error_no_memory(void)
{
    extern const wk_error wk_no_memory;
    return (wk_error *)&wk_no_memory;
}

/* Takes err and returns it as "CONTEXT: message". NULL stays NULL. */
WK_NODISCARD wk_error *wk_error_wrap(wk_error *err, const char *format, ...) WK_PRINTF(2, 3);

/* Takes err and returns it with the text added at the end. NULL stays NULL. */
WK_NODISCARD wk_error *wk_error_append(wk_error *err, const char *format, ...) WK_PRINTF(2, 3);

/* Accepts NULL. */
void wk_error_free(wk_error *err);

/* Triton's name for the code, such as "Invalid argument". */
const char *wk_code_name(wk_code code);

/* Returns from the calling function if the expression gives an error. */
#define WK_TRY(expression)                                                                         \
    do {                                                                                           \
        wk_error *tried_ = (expression);                                                           \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)
