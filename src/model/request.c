/* request.c: a request's life, its text, and the outputs that it asks for. It starts a pooled
 * block, and its arena has the rest. */
#include "model/request.h"

#include "base/pool.h"
#include "model/model.h"

#define REQUEST_BYTES 1152

static wk_pool requests = WK_POOL_INIT(REQUEST_BYTES);

wk_error *wk_request_new(wk_model *model, wk_request **out)
{
    wk_request *request = *out = wk_pool_get(&requests);
    if (!request) {
        wk_model_unref(model);
        return wk_error_no_memory();
    }
    static const wk_request blank; /* copying it is faster than the string store that zeroes */
    *request = blank;
    request->model = model;
    wk_arena_init_after(&request->arena, request, sizeof *request, REQUEST_BYTES);
    return NULL;
}

void wk_request_free(wk_request *request)
{
    wk_model *model = request->model;
    wk_request_clear_inputs(request);
    wk_request_clear_outputs(request);
    wk_factory_unref(request->factory);
    wk_arena_fini(&request->arena);
    wk_pool_put(&requests, request);
    wk_model_unref(model);
}

wk_error *wk_request_set_text(wk_request *request, wk_text_slot *slot, const char *text)
{
    size_t size = strlen(text) + 1;
    if (size > slot->capacity) {
        size_t capacity = WK_MAX(size, slot->capacity * 2);
        char *room = wk_arena_alloc(&request->arena, capacity);
        if (!room)
            return wk_error_no_memory();
        *slot = (wk_text_slot){.text = room, .capacity = capacity};
    }
    memmove(slot->text, text, size);
    return NULL;
}

wk_error *wk_request_errorf(const wk_request *request, wk_code code, const char *format, ...)
{
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    wk_str id = wk_str_of(wk_text_slot_get(&request->id));
    if (!id.len)
        id = WK_STR("<id_unknown>");
    wk_error *err =
        text.failed ? wk_error_no_memory()
                    : wk_errorf(code, "[request id: %.*s] %s", WK_STR_ARG(id), wk_buf_text(&text));
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_request_inherit(wk_request *request, const wk_request *from)
{
    request->flags = from->flags;
    request->has_text_correlation = from->has_text_correlation;
    request->correlation_id = from->correlation_id;
    request->priority = from->priority;
    request->timeout_us = from->timeout_us;
    if (from->id.text)
        WK_TRY(wk_request_set_text(request, &request->id, from->id.text));
    if (from->has_text_correlation)
        WK_TRY(wk_request_set_text(request, &request->correlation_text,
                                   wk_text_slot_get(&from->correlation_text)));
    for (uint32_t i = 0; i < from->parameters.count; i++) {
        const wk_parameter *at = &from->parameters.items[i];
        WK_TRY(wk_parameters_add(&request->parameters, &request->arena, at->name, at->type,
                                 at->value));
    }
    return NULL;
}

wk_error *wk_request_add_output(wk_request *request, const char *name)
{
    const char **names = (const char **)wk_arena_make_room(
        &request->arena, (void *)request->output_names, sizeof(char *), request->output_count,
        &request->output_capacity);
    if (!names)
        return wk_error_no_memory();
    request->output_names = names;

    uint32_t place = request->output_count;
    for (int order; place > 0 && (order = strcmp(names[place - 1], name)) >= 0; place--)
        if (order == 0)
            return wk_request_errorf(request, WK_INVALID_ARG,
                                     "output '%s' already exists in request", name);
    const wk_port *port = wk_ports_find(&request->model->outputs, name, request->output_count);
    if (!port && request->unknown_output_count == WK_MAX_UNKNOWN_NAMES)
        return wk_ports_unknown(request->model, &request->model->outputs, name);
    const char *kept = port ? port->name : strdup(name);
    if (!kept)
        return wk_error_no_memory();
    request->unknown_output_count += !port;
    for (uint32_t i = request->output_count++; i > place; i--)
        names[i] = names[i - 1];
    names[place] = kept;
    return NULL;
}

static void forget_output(wk_request *request, const char *name)
{
    if (request->unknown_output_count && !wk_ports_find(&request->model->outputs, name, 0)) {
        request->unknown_output_count--;
        free((char *)name);
    }
}

void wk_request_remove_output(wk_request *request, const char *name)
{
    const char **names = request->output_names;
    uint32_t at = 0;
    while (at < request->output_count && strcmp(names[at], name) != 0)
        at++;
    if (at == request->output_count)
        return;
    forget_output(request, names[at]);
    for (request->output_count--; at < request->output_count; at++)
        names[at] = names[at + 1];
}

void wk_request_clear_outputs(wk_request *request)
{
    while (request->output_count)
        forget_output(request, request->output_names[--request->output_count]);
}
