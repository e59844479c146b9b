/* spans.c: see spans.h. A backend need not nest or close its spans properly: an end closes the span
 * of its own name, and what is left open ends with its request. */
#include "trace/spans.h"

typedef struct {
    wk_arena *arena;
    wk_span *root;
    wk_span *last;
    wk_span **requests;
    uint32_t request_count;
    uint32_t request_capacity;
} builder;

static wk_span *open_span(builder *self, wk_span *parent, wk_str name, const wk_event *opening)
{
    wk_span *span = wk_arena_array(self->arena, 1, sizeof *span);
    if (!span)
        return NULL;
    *span = (wk_span){.parent = parent, .name = name, .opening = opening, .is_open = true};
    span->events_end = &span->events;
    span->innermost = span;
    if (opening) {
        span->number = opening->number;
        span->start_ns = span->end_ns = opening->time_ns;
    }
    *(self->last ? &self->last->next : &self->root) = span;
    self->last = span;
    return span;
}

static void close_span(wk_span *span, uint64_t time_ns)
{
    span->is_open = false;
    span->end_ns = WK_MAX(span->start_ns, time_ns);
}

static bool attach(builder *self, wk_span *span, const wk_event *event)
{
    wk_span_event *added = span ? wk_arena_alloc(self->arena, sizeof *added) : NULL;
    if (!added)
        return false;
    *added = (wk_span_event){.event = event};
    *span->events_end = added;
    span->events_end = &added->next;
    return true;
}

/* The latest are the likeliest. NULL for a request whose start was not recorded. */
static wk_span *find_request(const builder *self, uint64_t trace_id)
{
    for (uint32_t i = self->request_count; i > 0; i--)
        if (self->requests[i - 1]->opening->trace_id == trace_id)
            return self->requests[i - 1];
    return NULL;
}

/* The innermost of the request's spans that is open, or else the request's own. */
static wk_span *current_span(wk_span *request)
{
    while (request->innermost != request && !request->innermost->is_open)
        request->innermost = request->innermost->parent;
    return request->innermost;
}

static bool add_request(builder *self, const wk_event *event)
{
    wk_span *caller =
        event->request.parent_id ? find_request(self, event->request.parent_id) : NULL;
    wk_span *span = open_span(self, caller ? current_span(caller) : self->root,
                              wk_str_of(event->request.model), event);
    wk_span **requests =
        (wk_span **)wk_arena_make_room(self->arena, (void *)self->requests, sizeof(wk_span *),
                                       self->request_count, &self->request_capacity);
    if (!span || !requests)
        return false;
    self->requests = requests;
    requests[self->request_count++] = span;
    return attach(self, span, event);
}

/* The name of the span that the event starts or ends, as the suffix says; else empty. */
static wk_str span_name(const wk_event *event, wk_str suffix)
{
    wk_str name = wk_str_of(event->name);
    name.len = wk_str_ends(name, suffix) ? name.len - suffix.len : 0;
    return wk_str_eq(name, WK_STR("COMPUTE")) ? WK_STR("compute") : name;
}

static bool add_activity(builder *self, wk_span *request, const wk_event *event)
{
    wk_span *span = current_span(request);
    if (strcmp(event->name, "REQUEST_END") == 0) {
        for (; span != request->parent; span = span->parent)
            if (span->is_open)
                close_span(span, event->time_ns);
        return attach(self, request, event);
    }

    wk_str started = span_name(event, WK_STR("_START")), ended = span_name(event, WK_STR("_END"));
    if (started.len && !wk_str_eq(started, WK_STR("QUEUE")) &&
        !wk_str_eq(started, WK_STR("COMPUTE_OUTPUT"))) {
        request->innermost = open_span(self, span, started, event);
        return attach(self, request->innermost, event);
    }
    for (wk_span *at = span; ended.len && at != request; at = at->parent) {
        if (at->is_open && wk_str_eq(at->name, ended)) {
            close_span(at, event->time_ns);
            return attach(self, at, event);
        }
    }
    return attach(self, span, event);
}

static bool add_event(builder *self, const wk_event *event)
{
    if (event->kind == WK_EVENT_REQUEST)
        return add_request(self, event);
    wk_span *request =
        event->kind == WK_EVENT_ACTIVITY ? find_request(self, event->trace_id) : NULL;
    if (request)
        return add_activity(self, request, event);
    /* The front end learns only afterwards that it should have timed the receiving. */
    self->root->start_ns = WK_MIN(self->root->start_ns, event->time_ns);
    return attach(self, self->root, event);
}

wk_span *wk_spans_build(const wk_record *record, wk_arena *arena)
{
    builder self = {.arena = arena};
    if (!open_span(&self, NULL, WK_STR("InferRequest"), NULL))
        return NULL;
    self.root->start_ns = record->start_ns;
    for (const wk_event *event = record->events; event && record->has_timestamps;
         event = event->next)
        if (event->kind != WK_EVENT_TENSOR && !add_event(&self, event))
            return NULL;
    for (wk_span *span = self.root; span; span = span->next)
        if (span->is_open)
            close_span(span, record->end_ns);
    return self.root;
}
