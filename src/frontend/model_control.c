/* model_control.c: see model_control.h. */
#include "frontend/model_control.h"

#include "frontend/status.h"

typedef struct {
    const TRITONSERVER_Parameter **items;
    size_t count;
} parameter_list;

static wk_error *refuse_repository(const wk_query *query)
{
    if (query->place.len == 0)
        return NULL;
    return wk_errorf(WK_UNSUPPORTED,
                     "'repository_name' specification is not supported: found '%.*s'; leave it "
                     "out, and the model is looked for in every repository",
                     WK_STR_ARG(query->place));
}

static wk_error *add(parameter_list *list, const TRITONSERVER_Parameter *parameter)
{
    if (!parameter)
        return wk_error_no_memory();
    list->items[list->count++] = parameter;
    return NULL;
}

static wk_error *add_all(parameter_list *list, const wk_arguments *arguments, wk_arena *arena)
{
    const char *text;
    if (arguments->config.ptr) {
        WK_TRY(wk_argument_text(arena, "the parameter 'config'", arguments->config, &text));
        WK_TRY(add(list, TRITONSERVER_ParameterNew("config", TRITONSERVER_PARAMETER_STRING, text)));
    }
    for (size_t i = 0; i < arguments->upload_count; i++) {
        const wk_upload *upload = &arguments->uploads[i];
        WK_TRY(wk_argument_text(arena, "the name of a file", upload->name, &text));
        WK_TRY(add(list, TRITONSERVER_ParameterBytesNew(text, upload->contents.ptr,
                                                        upload->contents.len)));
    }
    return NULL;
}

wk_error *wk_control_load(TRITONSERVER_Server *server, const char *model,
                          const wk_arguments *arguments, wk_arena *arena)
{
    WK_TRY(refuse_repository(&arguments->query));
    parameter_list list = {.items =
                               wk_arena_array(arena, arguments->upload_count + 1, sizeof(void *))};
    if (!list.items)
        return wk_error_no_memory();
    wk_error *err = add_all(&list, arguments, arena);
    if (!err)
        err = wk_api(
            TRITONSERVER_ServerLoadModelWithParameters(server, model, list.items, list.count));
    for (size_t i = 0; i < list.count; i++)
        TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)list.items[i]);
    return err;
}

wk_error *wk_control_unload(TRITONSERVER_Server *server, const char *model,
                            const wk_arguments *arguments)
{
    WK_TRY(refuse_repository(&arguments->query));
    return wk_api(arguments->unload_dependents
                      ? TRITONSERVER_ServerUnloadModelAndDependents(server, model)
                      : TRITONSERVER_ServerUnloadModel(server, model));
}
