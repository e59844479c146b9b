/* request.c: see request.h. The record's names are the requested outputs. */
#include "python/request.h"

#include "python/host/notes.h"

static wk_error *list_outputs(TRITONBACKEND_Request *request, wk_buf *names)
{
    uint32_t count = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestOutputCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *name = NULL;
        WK_TRY_HOST(TRITONBACKEND_RequestOutputName(request, i, &name));
        wk_buf_add(names, name, strlen(name) + 1);
    }
    return NULL;
}

static wk_error *note_sequence(TRITONBACKEND_Request *request, wk_buf *notes)
{
    uint64_t number = 0;
    const char *text = NULL;
    TRITONSERVER_Error *is_text = TRITONBACKEND_RequestCorrelationId(request, &number);
    if (!is_text) {
        wk_py_note_number(notes, "sequence", number);
        return NULL;
    }
    TRITONSERVER_ErrorDelete(is_text);
    WK_TRY_HOST(TRITONBACKEND_RequestCorrelationIdString(request, &text));
    wk_py_note_text(notes, "sequence", text);
    return NULL;
}

static wk_error *note_parameters(TRITONBACKEND_Request *request, wk_buf *notes)
{
    uint32_t count = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestParameterCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *name = NULL;
        TRITONSERVER_ParameterType type;
        const void *value = NULL;
        WK_TRY_HOST(TRITONBACKEND_RequestParameter(request, i, &name, &type, &value));
        wk_py_note_parameter(notes, i, count, name, type, value);
    }
    return NULL;
}

static wk_error *write_notes(TRITONBACKEND_Request *request, TRITONSERVER_InferenceTrace *trace,
                             wk_buf *notes)
{
    const char *id = NULL;
    const char *context = NULL;
    uint64_t timeout_us = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestId(request, &id));
    WK_TRY_HOST(TRITONBACKEND_InferenceRequestTimeoutMicroseconds(request, &timeout_us));
    if (trace)
        WK_TRY_HOST(TRITONSERVER_InferenceTraceContext(trace, &context));
    wk_py_note_text(notes, "id", id);
    wk_py_note_number(notes, "timeout", timeout_us);
    wk_py_note_text(notes, "trace", context);
    WK_TRY(note_sequence(request, notes));
    return note_parameters(request, notes);
}

static wk_error *add_input(wk_py_line *line, TRITONBACKEND_Input *input, uint64_t *rows)
{
    const char *name = NULL;
    TRITONSERVER_DataType type;
    const int64_t *dims = NULL;
    uint32_t rank = 0;
    uint64_t size = 0;
    uint32_t piece_count = 0;
    WK_TRY_HOST(
        TRITONBACKEND_InputProperties(input, &name, &type, &dims, &rank, &size, &piece_count));
    *rows = rank ? (uint64_t)dims[0] : 1;
    char *room = wk_py_tensor_add(line, name, (wk_type)type, dims, rank, size);
    if (!room)
        return wk_py_line_check(line);
    for (uint32_t i = 0; i < piece_count; i++) {
        const void *piece = NULL;
        uint64_t piece_size = 0;
        TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
        int64_t device = 0;
        WK_TRY_HOST(TRITONBACKEND_InputBuffer(input, i, &piece, &piece_size, &memory, &device));
        if (memory == TRITONSERVER_MEMORY_GPU || piece_size > size)
            return wk_errorf(WK_UNSUPPORTED, "input '%s' of a Python model needs the CPU's memory",
                             name);
        if (piece_size)
            room = mempcpy(room, piece, piece_size);
        size -= piece_size;
    }
    return NULL;
}

wk_error *wk_py_request_add(wk_py_line *line, TRITONBACKEND_Request *request, uint64_t ticket,
                            TRITONSERVER_InferenceTrace *trace, wk_py_scratch *scratch,
                            uint64_t *rows)
{
    wk_py_record record = {.id = ticket};
    *rows = 1;
    scratch->names.len = scratch->notes.len = 0;
    scratch->names.failed = scratch->notes.failed = false;
    WK_TRY_HOST(TRITONBACKEND_RequestFlags(request, &record.flags));
    WK_TRY_HOST(TRITONBACKEND_RequestInputCount(request, &record.tensor_count));
    WK_TRY(list_outputs(request, &scratch->names));
    WK_TRY(write_notes(request, trace, &scratch->notes));
    record.names = wk_buf_str(&scratch->names);
    record.notes = wk_py_notes_end(&scratch->notes);
    if (scratch->names.failed || scratch->notes.failed)
        return wk_error_no_memory();
    wk_py_record_add(line, &record);
    for (uint32_t i = 0; i < record.tensor_count; i++) {
        TRITONBACKEND_Input *input = NULL;
        WK_TRY_HOST(TRITONBACKEND_RequestInputByIndex(request, i, &input));
        WK_TRY(add_input(line, input, rows));
    }
    return wk_py_line_check(line);
}
