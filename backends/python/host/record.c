/* record.c: see record.h. */
#include "python/host/record.h"

#include "kit/model.h"

#include <errno.h>

typedef struct __attribute__((packed)) {
    uint64_t id;
    uint32_t flags;
    uint32_t tensor_count;
    uint32_t names_size;
    uint32_t notes_size;
} record_head;

/* With the start of the label. */
typedef struct __attribute__((packed)) {
    uint32_t label_size;
    uint64_t data_size;
    uint32_t type;
    uint32_t rank;
} tensor_head;

#define TYPE_AND_RANK_SIZE (2 * sizeof(uint32_t))

static char *put(char *at, const void *bytes, size_t size)
{
    return size ? mempcpy(at, bytes, size) : at;
}

void wk_py_record_add(wk_py_line *line, const wk_py_record *record)
{
    record_head head = {record->id, record->flags, record->tensor_count,
                        (uint32_t)record->names.len, (uint32_t)record->notes.len};
    if (head.names_size != record->names.len || head.notes_size != record->notes.len)
        line->failure = EMSGSIZE;
    char *at = wk_py_line_add(line, sizeof head + record->names.len + record->notes.len);
    if (!at)
        return;
    at = put(at, &head, sizeof head);
    at = put(at, record->names.ptr, record->names.len);
    put(at, record->notes.ptr, record->notes.len);
    line->count++;
}

char *wk_py_tensor_add(wk_py_line *line, const char *name, wk_type type, const int64_t *dims,
                       size_t rank, size_t size)
{
    size_t name_size = strlen(name) + 1;
    size_t tail_size = rank * sizeof *dims + name_size;
    tensor_head head = {(uint32_t)(TYPE_AND_RANK_SIZE + tail_size), size, type, (uint32_t)rank};
    char *at = wk_py_line_add(line, sizeof head + tail_size + size);
    if (!at)
        return NULL;
    at = put(at, &head, sizeof head);
    at = put(at, dims, rank * sizeof *dims);
    return put(at, name, name_size);
}

void wk_py_record_add_notes(wk_py_line *line, json_t *notes)
{
    char *text = notes ? json_dumps(notes, JSON_COMPACT) : NULL;
    if (text)
        wk_py_record_add(line, &(wk_py_record){.notes = wk_str_of(text)});
    else
        line->failure = ENOMEM;
    free(text);
    json_decref(notes);
}

void wk_py_record_add_error(wk_py_line *line, const wk_py_record *head, const wk_error *err)
{
    wk_buf notes = {0};
    wk_buf_addf(&notes, "{\"code\":%d,\"error\":", (int)err->code);
    wk_buf_add_json_string(&notes, wk_str_of(err->message));
    wk_buf_add_char(&notes, '}');
    wk_str text =
        notes.failed ? WK_STR("{\"code\":4,\"error\":\"out of memory\"}") : wk_buf_str(&notes);
    wk_py_record_add(line, &(wk_py_record){.id = head->id, .flags = head->flags, .notes = text});
    wk_buf_fini(&notes);
}

static bool take(wk_str *rest, uint64_t size, wk_str *part)
{
    if (size > rest->len)
        return false;
    *part = (wk_str){rest->ptr, size};
    *rest = (wk_str){rest->ptr + size, rest->len - size};
    return true;
}

static bool take_copy(wk_str *rest, size_t size, void *copy)
{
    wk_str part;
    if (!take(rest, size, &part))
        return false;
    memcpy(copy, part.ptr, size);
    return true;
}

static bool ends_in_nul(wk_str text)
{
    return text.len && text.ptr[text.len - 1] == '\0';
}

bool wk_py_tensor_next(wk_str *rest, wk_py_tensor *tensor)
{
    tensor_head head;
    wk_str label;
    if (!take_copy(rest, sizeof head, &head) || head.rank > WK_PY_MAX_RANK ||
        head.type == WK_TYPE_INVALID || head.type >= WK_TYPE_COUNT ||
        !take(rest, (uint64_t)head.label_size - TYPE_AND_RANK_SIZE, &label) ||
        !take_copy(&label, head.rank * sizeof *tensor->dims, tensor->dims) || !ends_in_nul(label))
        return false;
    tensor->name = label.ptr;
    tensor->type = head.type;
    tensor->rank = head.rank;
    return take(rest, head.data_size, &tensor->data);
}

static bool fits_its_shape(const wk_py_tensor *tensor)
{
    uint64_t elements;
    uint64_t size;
    return wk_shape_elements(tensor->dims, tensor->rank, &elements) &&
           !__builtin_mul_overflow(elements, wk_type_size(tensor->type), &size) &&
           (tensor->type == WK_TYPE_BYTES || size == tensor->data.len);
}

static bool read_record(wk_str *rest, wk_py_record *record)
{
    record_head head;
    if (!take_copy(rest, sizeof head, &head) || !take(rest, head.names_size, &record->names) ||
        !take(rest, head.notes_size, &record->notes) ||
        (head.names_size && !ends_in_nul(record->names)))
        return false;
    const char *first = rest->ptr;
    wk_py_tensor tensor;
    for (uint32_t i = 0; i < head.tensor_count; i++)
        if (!wk_py_tensor_next(rest, &tensor) || !fits_its_shape(&tensor))
            return false;
    record->id = head.id;
    record->flags = head.flags;
    record->tensor_count = head.tensor_count;
    record->tensors = (wk_str){first, (size_t)(rest->ptr - first)};
    return true;
}

wk_error *wk_py_record_next(wk_str *rest, wk_py_record *record)
{
    *record = (wk_py_record){0};
    if (read_record(rest, record))
        return NULL;
    return wk_errorf(WK_INTERNAL, "the Python worker sent a damaged message");
}

wk_error *wk_py_record_notes(const wk_py_record *record, json_t **notes)
{
    json_error_t problem;
    *notes = NULL;
    if (!record->notes.len)
        return NULL;
    *notes = json_loadb(record->notes.ptr, record->notes.len, JSON_ALLOW_NUL, &problem);
    if (*notes)
        return NULL;
    return wk_errorf(WK_INTERNAL, "cannot read what the Python model gave: %s", problem.text);
}

wk_error *wk_py_notes_error(const json_t *notes)
{
    if (!json_object_get(notes, "error"))
        return NULL;
    uint64_t code = (uint64_t)wk_json_number(notes, "code");
    return wk_errorf(code <= WK_CANCELLED ? (wk_code)code : WK_INTERNAL, "%s",
                     wk_json_text(notes, "error"));
}

wk_error *wk_py_message_notes(const wk_py_message *message, json_t **notes)
{
    wk_str rest = message->records;
    wk_py_record first;
    *notes = NULL;
    if (!message->count)
        return NULL;
    WK_TRY(wk_py_record_next(&rest, &first));
    return wk_py_record_notes(&first, notes);
}

wk_error *wk_py_message_error(const wk_py_message *answer)
{
    json_t *notes;
    if (answer->kind == WK_PY_DONE)
        return NULL;
    WK_TRY(wk_py_message_notes(answer, &notes));
    wk_error *err = wk_py_notes_error(notes);
    json_decref(notes);
    return err ? err : wk_errorf(WK_INTERNAL, "the Python worker failed without saying why");
}
