/* call_forms.c: see call_forms.h. Numbers that may exceed JSON's integers come as text. */
#include "python/host/call_forms.h"

#include "kit/model.h"
#include "python/host/notes.h"

#define SEQUENCE_FLAGS                                                                             \
    (TRITONSERVER_REQUEST_FLAG_SEQUENCE_START | TRITONSERVER_REQUEST_FLAG_SEQUENCE_END)

static uint64_t large_number(const json_t *notes, const char *key)
{
    uint64_t number = 0;
    return wk_str_to_u64(wk_str_of(wk_json_text(notes, key)), &number) ? number : 0;
}

static wk_error *check_target(TRITONSERVER_Server *server, const char *model, int64_t version,
                              bool streams)
{
    uint32_t policy = 0;
    wk_error *err = wk_from_host(
        TRITONSERVER_ServerModelTransactionProperties(server, model, version, &policy, NULL));
    if (err) { /* Models match on either sentence: Triton has said each. */
        wk_error *both = wk_errorf(
            err->code, "%s. Failed for execute the inference request. Model '%s' is not ready.",
            err->message, model);
        wk_error_free(err);
        return both;
    }
    if (streams || !(policy & TRITONSERVER_TXN_DECOUPLED))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "Model %s is using the decoupled. The current BLS request call doesn't "
                     "support models using the decoupled transaction policy. Please use "
                     "'decoupled=True' argument to the 'exec' or 'async_exec' calls for "
                     "decoupled models.'",
                     model);
}

static wk_error *set_parameters(TRITONSERVER_InferenceRequest *request, json_t *parameters)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (parameters, name, value) {
        if (json_is_string(value))
            WK_TRY_HOST(TRITONSERVER_InferenceRequestSetStringParameter(request, name,
                                                                        json_string_value(value)));
        else if (json_is_boolean(value))
            WK_TRY_HOST(
                TRITONSERVER_InferenceRequestSetBoolParameter(request, name, json_is_true(value)));
        else if (json_is_real(value))
            WK_TRY_HOST(TRITONSERVER_InferenceRequestSetDoubleParameter(request, name,
                                                                        json_real_value(value)));
        else
            WK_TRY_HOST(TRITONSERVER_InferenceRequestSetIntParameter(request, name,
                                                                     json_integer_value(value)));
    }
    return NULL;
}

static wk_error *apply_notes(TRITONSERVER_InferenceRequest *request, json_t *notes)
{
    const char *sequence = wk_json_text(notes, "sequence_text");
    WK_TRY_HOST(TRITONSERVER_InferenceRequestSetId(request, wk_json_text(notes, "id")));
    WK_TRY_HOST(*sequence ? TRITONSERVER_InferenceRequestSetCorrelationIdString(request, sequence)
                          : TRITONSERVER_InferenceRequestSetCorrelationId(
                                request, large_number(notes, "sequence")));
    WK_TRY_HOST(TRITONSERVER_InferenceRequestSetTimeoutMicroseconds(
        request, large_number(notes, "timeout")));
    return set_parameters(request, json_object_get(notes, "parameters"));
}

static wk_error *add_input(TRITONSERVER_InferenceRequest *request, const wk_py_tensor *tensor,
                           wk_arena *inputs)
{
    void *copy = wk_arena_copy(inputs, tensor->data.ptr, tensor->data.len);
    if (!copy)
        return wk_error_no_memory();
    WK_TRY_HOST(TRITONSERVER_InferenceRequestAddInput(
        request, tensor->name, (TRITONSERVER_DataType)tensor->type, tensor->dims, tensor->rank));
    return wk_from_host(TRITONSERVER_InferenceRequestAppendInputData(
        request, tensor->name, copy, tensor->data.len, TRITONSERVER_MEMORY_CPU, 0));
}

wk_error *wk_py_request_from_record(TRITONSERVER_Server *server, const wk_py_record *record,
                                    json_t *notes, wk_arena *inputs,
                                    TRITONSERVER_InferenceRequest **out)
{
    const char *model = wk_json_text(notes, "model");
    int64_t version = wk_json_number(notes, "version");
    *out = NULL;
    WK_TRY(check_target(server, model, version, record->flags & WK_PY_STREAMS));
    WK_TRY_HOST(TRITONSERVER_InferenceRequestNew(out, server, model, version));
    WK_TRY_HOST(TRITONSERVER_InferenceRequestSetFlags(*out, record->flags & SEQUENCE_FLAGS));
    WK_TRY(apply_notes(*out, notes));
    wk_py_tensor tensor;
    for (wk_str rest = record->tensors; wk_py_tensor_next(&rest, &tensor);)
        WK_TRY(add_input(*out, &tensor, inputs));
    for (wk_str rest = record->names; rest.len;)
        WK_TRY_HOST(
            TRITONSERVER_InferenceRequestAddRequestedOutput(*out, wk_str_cut(&rest, '\0').ptr));
    return NULL;
}

static wk_error *note_parameters(TRITONSERVER_InferenceResponse *response, wk_buf *notes)
{
    uint32_t count = 0;
    WK_TRY_HOST(TRITONSERVER_InferenceResponseParameterCount(response, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *name = NULL;
        TRITONSERVER_ParameterType type;
        const void *value = NULL;
        WK_TRY_HOST(TRITONSERVER_InferenceResponseParameter(response, i, &name, &type, &value));
        wk_py_note_parameter(notes, i, count, name, type, value);
    }
    return NULL;
}

static wk_error *add_output(TRITONSERVER_InferenceResponse *response, uint32_t index,
                            wk_py_line *line)
{
    const char *name = NULL;
    TRITONSERVER_DataType type;
    const int64_t *dims = NULL;
    uint64_t rank = 0;
    const void *data = NULL;
    size_t size = 0;
    TRITONSERVER_MemoryType memory;
    int64_t device;
    void *argument;
    WK_TRY_HOST(TRITONSERVER_InferenceResponseOutput(response, index, &name, &type, &dims, &rank,
                                                     &data, &size, &memory, &device, &argument));
    char *room = wk_py_tensor_add(line, name, (wk_type)type, dims, rank, size);
    if (room && size)
        memcpy(room, data, size);
    return NULL;
}

static wk_error *add_response(TRITONSERVER_InferenceResponse *response, wk_py_record record,
                              wk_buf *notes, wk_py_line *line)
{
    WK_TRY_HOST(TRITONSERVER_InferenceResponseOutputCount(response, &record.tensor_count));
    WK_TRY(note_parameters(response, notes));
    record.notes = wk_py_notes_end(notes);
    if (notes->failed)
        return wk_error_no_memory();
    wk_py_record_add(line, &record);
    for (uint32_t i = 0; i < record.tensor_count; i++)
        WK_TRY(add_output(response, i, line));
    return NULL;
}

wk_error *wk_py_response_to_record(TRITONSERVER_InferenceResponse *response,
                                   const wk_py_record *head, wk_py_line *line)
{
    wk_py_record record = {.id = head->id, .flags = head->flags | WK_PY_HAS_RESPONSE};
    wk_error *err = wk_from_host(TRITONSERVER_InferenceResponseError(response));
    if (err) {
        wk_py_record_add_error(line, &record, err);
        wk_error_free(err);
        return NULL;
    }
    wk_buf notes = {0};
    err = add_response(response, record, &notes, line);
    wk_buf_fini(&notes);
    return err;
}
