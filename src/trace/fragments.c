/* fragments.c: see fragments.h. */
#include "trace/fragments.h"

#include "base/element.h"

#include <stdio.h>

/* Six digits, as Triton writes, unless it takes more to read back the same value. */
static void add_real(wk_buf *out, double value, bool is_double)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%.*g", is_double ? 15 : 6, value);
    bool is_exact = is_double ? strtod(text, NULL) == value : strtof(text, NULL) == (float)value;
    if (!is_exact)
        (void)snprintf(text, sizeof text, "%.*g", is_double ? 17 : 9, value);
    char *comma = strchr(text, ','); /* a backend may have set a locale */
    if (comma)
        *comma = '.';
    wk_buf_add_text(out, text);
}

static void add_numbers(wk_buf *out, wk_type type, wk_str data)
{
    size_t size = wk_type_size(type), count = size ? data.len / size : 0;
    for (size_t i = 0; i < count; i++) {
        if (i)
            wk_buf_add_char(out, ',');
        if (type == WK_TYPE_BOOL)
            wk_buf_add_char(out, data.ptr[i] ? '1' : '0');
        else if (wk_type_is_unsigned(type))
            wk_buf_add_u64(out, wk_element_unsigned(type, data.ptr, i));
        else if (wk_type_is_signed(type))
            wk_buf_add_i64(out, wk_element_signed(type, data.ptr, i));
        else
            add_real(out, wk_element_real(type, data.ptr, i), type == WK_TYPE_FP64);
    }
}

/* One row of CSV, inside a JSON string. */
static void add_strings(wk_buf *out, wk_str data)
{
    wk_buf row = {0};
    for (wk_str element; wk_bytes_next(&data, &element);) {
        wk_buf_add_text(&row, row.len ? ",\"" : "\"");
        for (size_t i = 0; i < element.len; i++) {
            if (element.ptr[i] == '"')
                wk_buf_add_char(&row, '"');
            wk_buf_add_char(&row, element.ptr[i]);
        }
        wk_buf_add_char(&row, '"');
    }
    wk_buf_add_json_string(out, wk_buf_str(&row));
    out->failed |= row.failed;
    wk_buf_fini(&row);
}

static void add_member(wk_buf *out, const char *opening, const char *text)
{
    wk_buf_add_text(out, opening);
    wk_buf_add_json_string(out, wk_str_of(text));
}

static void add_tensor(wk_buf *out, const wk_event *event)
{
    add_member(out, ",\"activity\":", event->name);
    add_member(out, ",\"tensor\":{\"name\":", event->tensor.name);
    wk_buf_add_text(out, ",\"data\":");
    if (event->tensor.type == WK_TYPE_BYTES) {
        add_strings(out, event->tensor.data);
    } else {
        wk_buf_add_char(out, '"');
        add_numbers(out, event->tensor.type, event->tensor.data);
        wk_buf_add_char(out, '"');
    }
    wk_buf_add_text(out, ",\"shape\":\"");
    add_numbers(out, WK_TYPE_INT64,
                (wk_str){(const char *)event->tensor.shape, event->tensor.rank * sizeof(int64_t)});
    add_member(out, "\",\"dtype\":", wk_type_name(event->tensor.type));
    wk_buf_add_char(out, '}');
}

static void add_request(wk_buf *out, const wk_event *event)
{
    add_member(out, ",\"model_name\":", event->request.model);
    wk_buf_add_text(out, ",\"model_version\":");
    wk_buf_add_i64(out, event->request.version);
    if (*event->request.id)
        add_member(out, ",\"request_id\":", event->request.id);
    if (event->request.parent_id) {
        wk_buf_add_text(out, ",\"parent_id\":");
        wk_buf_add_u64(out, event->request.parent_id);
    }
}

static void add_timestamp(wk_buf *out, const wk_event *event)
{
    add_member(out, ",\"timestamps\":[{\"name\":", event->name);
    wk_buf_add_text(out, ",\"ns\":");
    wk_buf_add_u64(out, event->time_ns);
    wk_buf_add_text(out, "}]");
}

static void add_fragment(wk_buf *out, size_t start, const wk_event *event,
                         void (*add_members)(wk_buf *out, const wk_event *event))
{
    wk_buf_add_text(out, out->len > start ? ",{\"id\":" : "{\"id\":");
    wk_buf_add_u64(out, event->trace_id);
    add_members(out, event);
    wk_buf_add_char(out, '}');
}

void wk_fragments_write(const wk_record *record, wk_buf *out)
{
    size_t start = out->len;
    for (const wk_event *event = record->events; event; event = event->next) {
        if (event->kind == WK_EVENT_REQUEST)
            add_fragment(out, start, event, add_request);
        if (event->kind == WK_EVENT_TENSOR)
            add_fragment(out, start, event, add_tensor);
        else if (record->has_timestamps)
            add_fragment(out, start, event, add_timestamp);
    }
}
