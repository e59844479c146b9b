/* response.c: a factory or a response starts a pooled block, and its arena has the rest. */
#include "model/response.h"

#include "base/pool.h"
#include "model/blocks.h"
#include "model/model.h"
#include "model/trace.h"
#include "telemetry/log.h"

#define FACTORY_BYTES 256
#define RESPONSE_BYTES 1280

static wk_pool factories = WK_POOL_INIT(FACTORY_BYTES);
static wk_pool responses = WK_POOL_INIT(RESPONSE_BYTES);

wk_factory *wk_factory_new(wk_model *model, const wk_receiver *receiver, const char *id)
{
    wk_factory *factory = wk_pool_get(&factories);
    if (!factory)
        return NULL;
    atomic_init(&factory->references, 1);
    atomic_init(&factory->is_cancelled, false);
    atomic_init(&factory->has_responded, false);
    atomic_init(&factory->is_owed, false);
    atomic_init(&factory->lacks_response, false);
    atomic_init(&factory->reported_count, 0);
    factory->stripe = wk_stripe();
    factory->model = wk_model_ref(model);
    factory->receiver = *receiver;
    factory->trace = NULL;
    factory->detour = NULL;
    wk_arena_init_after(&factory->arena, factory, sizeof *factory, FACTORY_BYTES);
    factory->id = *id ? wk_arena_text(&factory->arena, wk_str_of(id)) : "";
    factory->spare = model->info.decoupled ? wk_pool_get(&responses) : NULL;
    if (factory->id && (factory->spare || !model->info.decoupled))
        return factory;
    wk_factory_unref(factory);
    return NULL;
}

void wk_factory_settle(wk_factory *factory)
{
    if (atomic_load_explicit(&factory->is_owed, memory_order_relaxed) &&
        atomic_exchange(&factory->is_owed, false))
        factory->model->runtime->calls.owed--;
}

void wk_factory_unref(wk_factory *factory)
{
    /* Acquire and release: every use of the factory precedes its reuse. */
    if (!factory || atomic_fetch_sub_explicit(&factory->references, 1, memory_order_acq_rel) > 1)
        return;
    wk_model *model = factory->model;
    wk_factory_settle(factory);
    if (factory->spare)
        wk_pool_put(&responses, factory->spare);
    wk_arena_fini(&factory->arena);
    wk_pool_put(&factories, factory);
    wk_model_unref(model);
}

void wk_factory_deliver(wk_factory *factory, wk_response *response, uint32_t flags)
{
    wk_stats *stats = &factory->model->stats;
    if (stats->first_response.counts && response && !atomic_exchange(&factory->has_responded, true))
        wk_stats_count_first_response(stats, factory->submitted_ns);
    wk_trace *trace = factory->trace;
    if (trace && response)
        wk_trace_report_outputs(trace, response);
    if (trace && (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)) {
        factory->trace = NULL;
        wk_trace_unref(trace);
    }
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        wk_factory_settle(factory);
    factory->receiver.complete(response, flags, factory->receiver.complete_data);
}

static wk_response *begin(wk_response *response, wk_factory *factory)
{
    response->factory = wk_factory_ref(factory);
    response->error = NULL;
    response->trace = factory->trace ? wk_trace_ref(factory->trace) : NULL;
    response->outputs = NULL;
    response->has_staging = false;
    response->output_count = response->output_capacity = 0;
    response->parameters = (wk_parameters){0};
    wk_arena_init_after(&response->arena, response, sizeof *response, RESPONSE_BYTES);

    /* A failure is only logged: a backend without a response could not send the final flag. */
    wk_allocator *allocator = factory->receiver.allocator;
    if (allocator->start)
        WK_LOG_FAILURE(wk_error_in(allocator->start(allocator, factory->receiver.allocator_data)),
                       "response allocation start failed");
    return response;
}

wk_error *wk_response_new(wk_factory *factory, wk_response **out)
{
    *out = wk_pool_get(&responses);
    if (!*out) {
        atomic_store_explicit(&factory->lacks_response, true, memory_order_relaxed);
        return wk_error_no_memory();
    }
    begin(*out, factory);
    return NULL;
}

/* Without an error, what a decoupled model has sent would pass for all that it had to say. */
static WK_COLD wk_response *end_with_loss(wk_factory *factory, wk_response *response)
{
    if (!response && factory->spare) {
        response = begin(factory->spare, factory);
        factory->spare = NULL;
    } else if (!response) {
        wk_error_free(wk_response_new(factory, &response));
    }
    if (response && !response->error)
        response->error = wk_error_no_memory();
    return response;
}

void wk_factory_send(wk_factory *factory, wk_response *response, uint32_t flags)
{
    if ((flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL) &&
        atomic_load_explicit(&factory->lacks_response, memory_order_relaxed))
        response = end_with_loss(factory, response);
    if (factory->detour)
        factory->detour->take(factory->detour, factory, response, flags);
    else
        wk_factory_deliver(factory, response, flags);
}

void wk_factory_fail(wk_factory *factory, const wk_error *err)
{
    /* Without memory even for this, the final flag alone at least ends the caller's wait. */
    wk_response *response;
    wk_error_free(wk_response_new(factory, &response));
    if (response)
        response->error = wk_error_copy(err);
    wk_factory_send(factory, response, TRITONSERVER_RESPONSE_COMPLETE_FINAL);
}

void wk_response_free(wk_response *response)
{
    wk_factory *factory = response->factory;
    wk_allocator *allocator = factory->receiver.allocator;
    for (uint32_t i = 0; i < response->output_count; i++) {
        const wk_output *output = response->outputs[i];
        if (!output->data)
            continue;
        if (output->staging)
            wk_block_give_back(output->staging);
        wk_error *err = wk_error_in(
            allocator->release(allocator, output->data, output->allocator_data, output->memory.size,
                               output->memory.type, output->memory.type_id));
        if (err)
            WK_LOG_FAILURE(err, "failed to release an output buffer");
    }
    if (response->trace)
        wk_trace_unref(response->trace);
    wk_error_free(response->error);
    wk_arena_fini(&response->arena);
    wk_pool_put(&responses, response);
    wk_factory_unref(factory);
}

/* The caller fills in *dims. */
static wk_error *add_output(wk_response *response, const wk_port *port, wk_type type, uint32_t rank,
                            int64_t **dims, wk_output **out)
{
    wk_output **outputs = (wk_output **)wk_arena_make_room(
        &response->arena, (void *)response->outputs, sizeof(wk_output *), response->output_count,
        &response->output_capacity);
    if (!outputs)
        return wk_error_no_memory();
    response->outputs = outputs;
    wk_output *output = wk_arena_alloc(&response->arena, sizeof *output + rank * sizeof **dims);
    if (!output)
        return wk_error_no_memory();
    *dims = (int64_t *)(output + 1);
    *output =
        (wk_output){.response = response, .port = port, .type = type, .rank = rank, .dims = *dims};
    *out = outputs[response->output_count++] = output;
    return NULL;
}

wk_error *wk_response_add_finished_output(wk_response *response, const wk_port *port, wk_type type,
                                          const int64_t *dims, uint32_t rank, wk_output **out)
{
    int64_t *outer_dims;
    WK_TRY(add_output(response, port, type, rank, &outer_dims, out));
    for (uint32_t i = 0; i < rank; i++)
        outer_dims[i] = dims[i];
    return NULL;
}

wk_error *wk_response_add_output(wk_response *response, const char *name, wk_type type,
                                 const int64_t *dims, uint32_t rank, wk_output **out)
{
    *out = NULL;
    const wk_model *model = response->factory->model;
    const wk_port *port = wk_ports_find(&model->outputs, name, response->output_count);
    if (!port)
        return wk_ports_unknown(model, &model->outputs, name);
    if (!port->reshapes)
        return wk_response_add_finished_output(response, port, type, dims, rank, out);
    if (!wk_shape_allows(port->inner, dims, rank))
        return wk_errorf(WK_INTERNAL,
                         "model '%s' gave output '%s' the shape %s, but its reshape is %s",
                         model->info.name, name, wk_shape_text(dims, rank).text,
                         wk_shape_text(port->inner.dims, port->inner.rank).text);
    int64_t *outer_dims;
    WK_TRY(add_output(response, port, type, port->outer.rank, &outer_dims, out));
    wk_shape_convert(port->inner, dims, port->outer, outer_dims);
    return NULL;
}

wk_error *wk_response_output(const wk_response *response, uint32_t index, const wk_output **out)
{
    if (index >= response->output_count)
        return wk_errorf(WK_INVALID_ARG, "out of bounds index %u: response has %u outputs", index,
                         response->output_count);
    *out = response->outputs[index];
    return NULL;
}
