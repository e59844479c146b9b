/* control.c: a worker loads and unloads other models, and asks after them. */
#include "kit/model.h"
#include "python/host/desk.h"

/* Each of the record's tensors is a file. *count includes what was made before a failure. */
static wk_error *make_parameters(const wk_py_question *question,
                                 TRITONSERVER_Parameter **parameters, size_t *count)
{
    const char *config = wk_json_text(question->notes, "config");
    if (*config)
        parameters[(*count)++] =
            TRITONSERVER_ParameterNew("config", TRITONSERVER_PARAMETER_STRING, config);
    wk_py_tensor file;
    for (wk_str rest = question->record.tensors; wk_py_tensor_next(&rest, &file);)
        parameters[(*count)++] =
            TRITONSERVER_ParameterBytesNew(file.name, file.data.ptr, file.data.len);
    for (size_t i = 0; i < *count; i++)
        if (!parameters[i])
            return wk_error_no_memory();
    return NULL;
}

wk_error *wk_py_load_model(wk_py_desk *desk, const wk_py_question *question)
{
    TRITONSERVER_Parameter **parameters =
        calloc((size_t)question->record.tensor_count + 1, sizeof *parameters);
    if (!parameters)
        return wk_error_no_memory();
    size_t count = 0;
    wk_error *err = make_parameters(question, parameters, &count);
    if (!err)
        err = wk_from_host(TRITONSERVER_ServerLoadModelWithParameters(
            desk->server, wk_json_text(question->notes, "model"),
            (const TRITONSERVER_Parameter **)parameters, count));
    for (size_t i = 0; i < count; i++)
        if (parameters[i])
            TRITONSERVER_ParameterDelete(parameters[i]);
    free(parameters);
    return err;
}

wk_error *wk_py_unload_model(wk_py_desk *desk, const wk_py_question *question)
{
    const char *model = wk_json_text(question->notes, "model");
    if (json_is_true(json_object_get(question->notes, "dependents")))
        return wk_from_host(TRITONSERVER_ServerUnloadModelAndDependents(desk->server, model));
    return wk_from_host(TRITONSERVER_ServerUnloadModel(desk->server, model));
}

wk_error *wk_py_is_model_ready(wk_py_desk *desk, const wk_py_question *question)
{
    bool is_ready = false;
    WK_TRY_HOST(
        TRITONSERVER_ServerModelIsReady(desk->server, wk_json_text(question->notes, "model"),
                                        wk_json_number(question->notes, "version"), &is_ready));
    wk_py_answer_yes_or_no(question, is_ready);
    return NULL;
}
