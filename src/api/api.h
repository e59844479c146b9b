/* api.h: what the exported functions share. They convert arguments and results, and no more. */
#pragma once

#include "model/document.h"
#include "model/options.h"

/* Returns from an exported function if the expression gives an error. */
#define API_TRY(expression)                                                                        \
    do {                                                                                           \
        wk_error *tried_ = (expression);                                                           \
        if (tried_)                                                                                \
            return wk_error_out(tried_);                                                           \
    } while (0)

#define API_ERROR(code, ...) wk_error_out(wk_errorf(code, __VA_ARGS__))

/* Stores a result that the caller may have declined by passing NULL. */
#define API_GIVE(pointer, value)                                                                   \
    do {                                                                                           \
        if (pointer)                                                                               \
            *(pointer) = (value);                                                                  \
    } while (0)

/* Empties text. Returns err if there is one, and otherwise makes a message of the text. */
static inline TRITONSERVER_Error *wk_api_document(wk_error *err, wk_buf *text, wk_document **out)
{
    if (!err)
        return wk_error_out(wk_document_new(text, out));
    wk_buf_fini(text);
    return wk_error_out(err);
}

/* For an option that has no effect. The server warns when it starts and its log is set up. */
static inline TRITONSERVER_Error *wk_api_note_unused(wk_options *options, bool is_set,
                                                     const char *what, const char *why)
{
    wk_setting note = {.kind = WK_SETTING_UNUSED, .key = what, .value = why};
    return is_set ? wk_error_out(wk_options_add(options, note)) : NULL;
}

static inline wk_error *wk_api_check_config_version(uint32_t version)
{
    if (version == 1)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "model configuration version %u not supported, supported versions are: 1",
                     version);
}

static inline wk_error *wk_api_check_index(uint32_t index, size_t count, const char *what)
{
    if (index < count)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "out of bounds index %u: there are %zu %s", index, count,
                     what);
}
