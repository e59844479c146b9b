/* otlp.c: see otlp.h. */
#include "trace/otlp.h"

#include "base/proto_wire.h"

enum {
    REQUEST_RESOURCE_SPANS = 1
};
enum {
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2
};
enum {
    RESOURCE_ATTRIBUTES = 1
};
enum {
    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPANS = 2
};
enum {
    SCOPE_NAME = 1
};
enum {
    SPAN_TRACE_ID = 1,
    SPAN_ID = 2,
    SPAN_TRACE_STATE = 3,
    SPAN_PARENT_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START = 7,
    SPAN_END = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_EVENTS = 11,
};
enum {
    SPAN_KIND_SERVER = 2
};
enum {
    EVENT_TIME = 1,
    EVENT_NAME = 2
};
enum {
    PAIR_KEY = 1,
    PAIR_VALUE = 2
};
enum {
    VALUE_STRING = 1,
    VALUE_INT = 3
};
enum {
    RESPONSE_PARTIAL_SUCCESS = 1
};
enum {
    PARTIAL_REJECTED = 1,
    PARTIAL_MESSAGE = 2
};

/* A byte that is not UTF-8 becomes U+FFFD: a collector would refuse the whole batch for it. */
static void add_string(wk_buf *out, uint32_t number, wk_str text)
{
    size_t mark = wk_proto_open(out, number);
    while (text.len) {
        size_t length = wk_utf8_length(text);
        wk_buf_add_str(out, length ? (wk_str){text.ptr, length} : WK_STR("\xef\xbf\xbd"));
        length = WK_MAX(length, 1);
        text = (wk_str){text.ptr + length, text.len - length};
    }
    wk_proto_close(out, mark);
}

/* The numbers of these fields fit in a one-byte tag. */
static void add_time(wk_buf *out, uint32_t number, uint64_t unix_ns)
{
    wk_buf_add_char(out, (char)WK_PROTO_TAG(number, WK_WIRE_FIXED64));
    wk_buf_add(out, &unix_ns, sizeof unix_ns);
}

/* The value is the text if there is one, and otherwise the integer. */
static void add_attribute(wk_buf *out, uint32_t number, wk_str key, const wk_str *text,
                          uint64_t integer)
{
    size_t pair = wk_proto_open(out, number);
    add_string(out, PAIR_KEY, key);
    size_t value = wk_proto_open(out, PAIR_VALUE);
    if (text)
        add_string(out, VALUE_STRING, *text);
    else
        wk_proto_add_varint(out, VALUE_INT, integer);
    wk_proto_close(out, value);
    wk_proto_close(out, pair);
}

static void add_request_attributes(wk_buf *out, const wk_event *event)
{
    wk_str model = wk_str_of(event->request.model), id = wk_str_of(event->request.id);
    add_attribute(out, SPAN_ATTRIBUTES, WK_STR("triton.model_name"), &model, 0);
    add_attribute(out, SPAN_ATTRIBUTES, WK_STR("triton.model_version"), NULL,
                  (uint64_t)event->request.version);
    add_attribute(out, SPAN_ATTRIBUTES, WK_STR("triton.trace_id"), NULL, event->trace_id);
    add_attribute(out, SPAN_ATTRIBUTES, WK_STR("triton.trace_parent_id"), NULL,
                  event->request.parent_id);
    if (id.len)
        add_attribute(out, SPAN_ATTRIBUTES, WK_STR("triton.request_id"), &id, 0);
}

static void add_span_id(wk_buf *out, uint32_t number, wk_span_id id)
{
    wk_proto_add_bytes(out, number, (wk_str){(const char *)id.bytes, sizeof id.bytes});
}

void wk_otlp_add_span(wk_buf *out, const wk_span *span, const wk_trace_context *context,
                      uint64_t wall_offset_ns)
{
    size_t whole = wk_proto_open(out, SCOPE_SPANS_SPANS);
    wk_proto_add_bytes(out, SPAN_TRACE_ID,
                       (wk_str){(const char *)context->trace_id, sizeof context->trace_id});
    add_span_id(out, SPAN_ID, wk_trace_context_span(context, span->number));
    if (*context->state)
        add_string(out, SPAN_TRACE_STATE, wk_str_of(context->state));
    if (span->parent)
        add_span_id(out, SPAN_PARENT_ID, wk_trace_context_span(context, span->parent->number));
    else if (context->has_parent)
        add_span_id(out, SPAN_PARENT_ID, context->parent);
    add_string(out, SPAN_NAME, span->name);
    wk_proto_add_varint(out, SPAN_KIND, SPAN_KIND_SERVER);
    add_time(out, SPAN_START, span->start_ns + wall_offset_ns);
    add_time(out, SPAN_END, span->end_ns + wall_offset_ns);
    if (span->opening && span->opening->kind == WK_EVENT_REQUEST)
        add_request_attributes(out, span->opening);
    for (const wk_span_event *at = span->events; at; at = at->next) {
        size_t event = wk_proto_open(out, SPAN_EVENTS);
        add_time(out, EVENT_TIME, at->event->time_ns + wall_offset_ns);
        add_string(out, EVENT_NAME, wk_str_of(at->event->name));
        wk_proto_close(out, event);
    }
    wk_proto_close(out, whole);
}

void wk_otlp_add_head(wk_buf *out, const wk_trace_pairs *resource, size_t spans_size)
{
    const wk_str scope = WK_STR("triton-server");
    size_t scope_size = wk_proto_bytes_size(SCOPE_NAME, scope.len);
    wk_buf inner = {0};
    size_t mark = wk_proto_open(&inner, RESOURCE_SPANS_RESOURCE);
    for (uint32_t i = 0; i < resource->count; i++)
        add_attribute(&inner, RESOURCE_ATTRIBUTES, resource->items[i].name,
                      &resource->items[i].value, 0);
    wk_proto_close(&inner, mark);
    wk_proto_add_length(&inner, RESOURCE_SPANS_SCOPE_SPANS,
                        wk_proto_bytes_size(SCOPE_SPANS_SCOPE, scope_size) + spans_size);
    wk_proto_add_length(&inner, SCOPE_SPANS_SCOPE, scope_size);
    wk_proto_add_bytes(&inner, SCOPE_NAME, scope);

    wk_proto_add_length(out, REQUEST_RESOURCE_SPANS, inner.len + spans_size);
    wk_buf_add_str(out, wk_buf_str(&inner));
    out->failed |= inner.failed;
    wk_buf_fini(&inner);
}

uint64_t wk_otlp_read_rejection(wk_str response, wk_str *reason)
{
    *reason = WK_STR("");
    wk_proto_reader outer = {.rest = response}, partial = {0};
    wk_proto_field field;
    while (wk_proto_next(&outer, &field))
        if (field.tag == WK_PROTO_BYTES(RESPONSE_PARTIAL_SUCCESS))
            partial.rest = field.bytes;
    uint64_t rejected = 0;
    while (wk_proto_next(&partial, &field)) {
        if (field.tag == WK_PROTO_VARINT(PARTIAL_REJECTED))
            rejected = field.value;
        else if (field.tag == WK_PROTO_BYTES(PARTIAL_MESSAGE))
            *reason = field.bytes;
    }
    return outer.malformed || partial.malformed ? 0 : rejected;
}
