/* respond.c: see respond.h. */
#include "python/host/respond.h"

static wk_error *add_output(TRITONBACKEND_Response *response, const wk_py_tensor *tensor)
{
    TRITONBACKEND_Output *output = NULL;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    void *buffer = NULL;
    WK_TRY_HOST(TRITONBACKEND_ResponseOutput(response, &output, tensor->name,
                                             (TRITONSERVER_DataType)tensor->type, tensor->dims,
                                             tensor->rank));
    WK_TRY_HOST(TRITONBACKEND_OutputBuffer(output, &buffer, tensor->data.len, &memory, &device));
    if (!tensor->data.len)
        return NULL;
    if (!buffer || memory == TRITONSERVER_MEMORY_GPU)
        return wk_errorf(WK_UNSUPPORTED, "output '%s' of a Python model needs the CPU's memory",
                         tensor->name);
    memcpy(buffer, tensor->data.ptr, tensor->data.len);
    return NULL;
}

static wk_error *add_parameters(TRITONBACKEND_Response *response, json_t *parameters)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (parameters, name, value) {
        if (json_is_string(value))
            WK_TRY_HOST(
                TRITONBACKEND_ResponseSetStringParameter(response, name, json_string_value(value)));
        else if (json_is_boolean(value))
            WK_TRY_HOST(
                TRITONBACKEND_ResponseSetBoolParameter(response, name, json_is_true(value)));
        else if (json_is_real(value))
            WK_TRY_HOST(
                TRITONBACKEND_ResponseSetDoubleParameter(response, name, json_real_value(value)));
        else
            WK_TRY_HOST(
                TRITONBACKEND_ResponseSetIntParameter(response, name, json_integer_value(value)));
    }
    return NULL;
}

static wk_error *apply_notes(TRITONBACKEND_Response *response, const wk_py_record *record)
{
    json_t *notes;
    WK_TRY(wk_py_record_notes(record, &notes));
    wk_error *err = wk_py_notes_error(notes);
    if (!err)
        err = add_parameters(response, json_object_get(notes, "parameters"));
    json_decref(notes);
    return err;
}

wk_py_answer wk_py_answer_make(TRITONBACKEND_ResponseFactory *factory, const wk_py_record *record)
{
    wk_py_answer answer = {0};
    if (!(record->flags & WK_PY_HAS_RESPONSE))
        return answer;
    answer.err = wk_from_host(TRITONBACKEND_ResponseNewFromFactory(&answer.response, factory));
    if (!answer.err && record->notes.len)
        answer.err = apply_notes(answer.response, record);
    wk_py_tensor tensor;
    for (wk_str rest = record->tensors; !answer.err && wk_py_tensor_next(&rest, &tensor);)
        answer.err = add_output(answer.response, &tensor);
    return answer;
}

void wk_py_answer_send(TRITONBACKEND_ResponseFactory *factory, wk_py_answer answer, bool is_final)
{
    uint32_t flags = is_final ? TRITONSERVER_RESPONSE_COMPLETE_FINAL : 0;
    TRITONSERVER_Error *error = answer.err ? wk_to_host(answer.err) : NULL;
    TRITONSERVER_Error *failure = NULL;
    if (answer.response)
        failure = TRITONBACKEND_ResponseSend(answer.response, flags, error);
    else if (is_final)
        failure = TRITONBACKEND_ResponseFactorySendFlags(factory, flags);
    wk_host_log_failure(failure, "send a response");
    if (error)
        TRITONSERVER_ErrorDelete(error);
}

void wk_py_respond_error(TRITONBACKEND_ResponseFactory *factory, const wk_error *err)
{
    wk_py_answer answer = {.err = wk_error_copy(err)};
    wk_host_log_failure(TRITONBACKEND_ResponseNewFromFactory(&answer.response, factory),
                        "make a response");
    wk_py_answer_send(factory, answer, true);
}
