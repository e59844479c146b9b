/* relay.c: see relay.h. Lock order: the relays, then a dispatcher. */
#include "sequence/relay.h"

#include "base/clock.h"
#include "model/model.h"
#include "model/trace.h"
#include "model/transit.h"

typedef struct {
    wk_request *original;
    wk_request *copy;
    wk_list link;           /* relays_lock */
    atomic_bool has_failed; /* publishes nothing */
    atomic_uint holds;      /* the submitter, the copy's release and its final response */
} relay;

static pthread_mutex_t relays_lock = PTHREAD_MUTEX_INITIALIZER;
static wk_list relays = {&relays, &relays};

static void let_go(relay *self)
{
    /* Acquire and release: every use of the relay precedes its freeing. */
    if (atomic_fetch_sub_explicit(&self->holds, 1, memory_order_acq_rel) > 1)
        return;
    pthread_mutex_lock(&relays_lock);
    wk_list_remove(&self->link);
    pthread_mutex_unlock(&relays_lock);
    wk_request *original = self->original;
    wk_request_free(self->copy);
    free(self);
    wk_request_hand_back(original);
}

static wk_error *copy_output(wk_response *response, const wk_port *port, const wk_output *from)
{
    wk_output *output;
    WK_TRY(wk_response_add_finished_output(response, port, from->type, from->dims, from->rank,
                                           &output));
    return wk_output_fill(output, &(wk_input_buffer){from->data, from->memory}, 1);
}

/* An output that the caller's model lacks cannot have been asked for, and is left out. */
static wk_error *copy_response(wk_response *response, const wk_response *from)
{
    if (from->error)
        return wk_error_copy(from->error);
    for (uint32_t i = 0; i < from->parameters.count; i++) {
        const wk_parameter *at = &from->parameters.items[i];
        WK_TRY(wk_parameters_add(&response->parameters, &response->arena, at->name, at->type,
                                 at->value));
    }
    const wk_ports *ports = &response->factory->model->outputs;
    for (uint32_t i = 0; i < from->output_count; i++) {
        const wk_port *port = wk_ports_find(ports, from->outputs[i]->port->name, i);
        if (port)
            WK_TRY(copy_output(response, port, from->outputs[i]));
    }
    return NULL;
}

/* The other load's statistics are no longer shown, so the request counts here, as one span. */
static void count(const wk_request *request, bool has_failed)
{
    wk_stats *stats = &request->model->stats;
    uint64_t start_ns = request->factory->submitted_ns;
    uint64_t end_ns = wk_now_ns();
    if (has_failed)
        wk_stats_count_failure(
            stats, wk_request_is_cancelled(request) ? WK_FAILURE_CANCELED : WK_FAILURE_BACKEND,
            request->batch_size, start_ns);
    else
        wk_stats_count_success(stats, request->batch_size, start_ns,
                               &(wk_execution_times){start_ns, start_ns, end_ns, end_ns});
}

static void on_response(wk_response *from, uint32_t flags, void *data)
{
    relay *self = data;
    wk_factory *factory = self->original->factory;
    bool is_final = flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    wk_response *response = NULL;
    if (from) {
        wk_error_free(wk_response_new(factory, &response));
        if (response)
            response->error = copy_response(response, from);
        if (!response || response->error)
            atomic_store_explicit(&self->has_failed, true, memory_order_relaxed);
        wk_response_free(from);
    }
    if (is_final)
        count(self->original, atomic_load_explicit(&self->has_failed, memory_order_relaxed));
    if (response || is_final)
        wk_factory_send(factory, response, flags);
    if (is_final)
        let_go(self);
}

static void on_release(wk_request *copy, uint32_t flags, void *data)
{
    (void)copy, (void)flags;
    let_go(data);
}

bool wk_request_is_relayed(const wk_request *request)
{
    return request->release == on_release;
}

static wk_error *copy_request(wk_request *copy, const wk_request *from)
{
    WK_TRY(wk_request_inherit(copy, from));
    for (uint32_t i = 0; i < from->input_count; i++) {
        const wk_input *input = from->inputs[i];
        WK_TRY(
            wk_request_add_input(copy, input->port->name, input->type, input->dims, input->rank));
        for (uint32_t j = 0; j < input->buffer_count; j++)
            WK_TRY(
                wk_input_append(copy->inputs[i], input->buffers[j].data, input->buffers[j].memory));
    }
    for (uint32_t i = 0; i < from->output_count; i++)
        WK_TRY(wk_request_add_output(copy, from->output_names[i]));
    return NULL;
}

static wk_error *submit_copy(relay *self, wk_model *to)
{
    WK_TRY(wk_request_new(wk_model_ref(to), &self->copy));
    wk_request *copy = self->copy;
    WK_TRY(copy_request(copy, self->original));
    copy->is_step = self->original->is_step;
    copy->receiver = (wk_receiver){
        .allocator = &wk_heap_allocator, .complete = on_response, .complete_data = self};
    copy->release = on_release;
    copy->release_data = self;
    wk_trace *trace = wk_trace_spawn(self->original->submission.trace);
    wk_error *err = wk_request_submit(copy, &trace);
    wk_trace_abandon(trace);
    return err;
}

wk_error *wk_relay_submit(wk_request *request, wk_model *to)
{
    relay *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (relay){.original = request, .holds = 3};
    wk_error *err = submit_copy(self, to);
    if (err) {
        if (self->copy)
            wk_request_free(self->copy);
        free(self);
        return wk_error_append(err, " (the sequence began before the model was reloaded, and goes "
                                    "on with the config that it began with)");
    }
    wk_stats_count_pending(&request->model->stats, -1);
    pthread_mutex_lock(&relays_lock);
    wk_list_append(&relays, &self->link);
    pthread_mutex_unlock(&relays_lock);
    if (wk_request_is_cancelled(request))
        wk_relay_cancel(request);
    let_go(self);
    return NULL;
}

void wk_relay_cancel(const wk_request *request)
{
    pthread_mutex_lock(&relays_lock);
    wk_list_each (link, &relays) {
        relay *at = WK_CONTAINER_OF(link, relay, link);
        if (at->original != request)
            continue;
        wk_list_remove(link); /* a stream cancels oldest first, so each is found at once */
        wk_error_free(wk_request_cancel(at->copy));
        break;
    }
    pthread_mutex_unlock(&relays_lock);
}
