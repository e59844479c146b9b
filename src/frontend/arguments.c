/* arguments.c: see arguments.h. */
#include "frontend/arguments.h"

wk_error *wk_load_parameter_find(wk_str name, wk_load_parameter *out)
{
    *out = wk_str_eq(name, WK_STR("config")) ? WK_LOAD_CONFIG : WK_LOAD_FILE;
    if (*out == WK_LOAD_CONFIG || wk_str_starts(name, WK_STR("file:")))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "unrecognized load parameter '%.*s'. A load takes 'config', and 'file:PATH' "
                     "for each file, such as 'file:1/model.onnx'",
                     WK_STR_ARG(name));
}

wk_error *wk_unload_parameter_check(wk_str name)
{
    if (wk_str_eq(name, WK_STR("unload_dependents")))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "unrecognized unload parameter '%.*s'. An unload takes 'unload_dependents'",
                     WK_STR_ARG(name));
}

wk_error *wk_arguments_add_upload(wk_arguments *arguments, wk_arena *arena, wk_upload upload)
{
    if (arguments->upload_count == WK_MAX_UPLOADS)
        return wk_errorf(WK_INVALID_ARG,
                         "a load may carry at most %d files; put this model in a repository",
                         WK_MAX_UPLOADS);
    wk_upload *uploads = wk_arena_make_room(arena, arguments->uploads, sizeof upload,
                                            arguments->upload_count, &arguments->upload_capacity);
    if (!uploads)
        return wk_error_no_memory();
    uploads[arguments->upload_count++] = upload;
    arguments->uploads = uploads;
    return NULL;
}

wk_error *wk_arguments_add_log_change(wk_arguments *arguments, wk_arena *arena,
                                      const wk_parameter *change)
{
    if (arguments->log_change_count == WK_MAX_SETTINGS)
        return wk_errorf(WK_INVALID_ARG, "a request may have at most %d settings", WK_MAX_SETTINGS);
    wk_parameter *changes =
        wk_arena_make_room(arena, arguments->log_changes, sizeof *change,
                           arguments->log_change_count, &arguments->log_change_capacity);
    if (!changes)
        return wk_error_no_memory();
    changes[arguments->log_change_count++] = *change;
    arguments->log_changes = changes;
    return NULL;
}

wk_error *wk_argument_text(wk_arena *arena, const char *what, wk_str text, const char **out)
{
    *out = text.len ? wk_arena_text(arena, text) : "";
    if (!*out)
        return wk_error_no_memory();
    if (strlen(*out) != text.len)
        return wk_errorf(WK_INVALID_ARG, "%s holds a NUL character after '%.*s'", what,
                         WK_STR_ARG(text));
    return NULL;
}
