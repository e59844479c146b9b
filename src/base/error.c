/* error.c: an error and its message share one allocation. */
#include "base/error.h"

#include <stdio.h>

const wk_error wk_no_memory = {
    .code = WK_UNAVAILABLE, .is_static = true, .message = "out of memory"};

wk_error *wk_verrorf(wk_code code, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);

    wk_error *err = length < 0 ? NULL : malloc(sizeof *err + (size_t)length + 1);
    if (!err)
        return wk_error_no_memory();
    char *message = (char *)(err + 1);
    vsnprintf(message, (size_t)length + 1, format, args);
    *err = (wk_error){.code = code, .message = message};
    return err;
}

wk_error *wk_errorf(wk_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wk_error *err = wk_verrorf(code, format, args);
    va_end(args);
    return err;
}

wk_error *wk_error_copy(const wk_error *err)
{
    return wk_errorf(err->code, "%s", err->message);
}

/* Takes both errors. Without memory for the longer message, the original is the better answer. */
static wk_error *join(wk_error *err, wk_error *addition, bool in_front)
{
    if (addition->is_static)
        return err;
    wk_error *joined = in_front ? wk_errorf(err->code, "%s: %s", addition->message, err->message)
                                : wk_errorf(err->code, "%s%s", err->message, addition->message);
    wk_error_free(addition);
    if (joined->is_static)
        return err;
    wk_error_free(err);
    return joined;
}

wk_error *wk_error_wrap(wk_error *err, const char *format, ...)
{
    if (!err)
        return NULL;
    va_list args;
    va_start(args, format);
    wk_error *context = wk_verrorf(err->code, format, args);
    va_end(args);
    return join(err, context, true);
}

wk_error *wk_error_append(wk_error *err, const char *format, ...)
{
    if (!err)
        return NULL;
    va_list args;
    va_start(args, format);
    wk_error *ending = wk_verrorf(err->code, format, args);
    va_end(args);
    return join(err, ending, false);
}

void wk_error_free(wk_error *err)
{
    if (err && !err->is_static)
        free(err);
}

const char *wk_code_name(wk_code code)
{
    static const char *const names[] = {
        [WK_UNKNOWN] = "Unknown",
        [WK_INTERNAL] = "Internal",
        [WK_NOT_FOUND] = "Not found",
        [WK_INVALID_ARG] = "Invalid argument",
        [WK_UNAVAILABLE] = "Unavailable",
        [WK_UNSUPPORTED] = "Unsupported",
        [WK_ALREADY_EXISTS] = "Already exists",
        [WK_CANCELLED] = "Cancelled",
    };
    return (size_t)code < WK_COUNT_OF(names) ? names[code] : "<invalid code>";
}
