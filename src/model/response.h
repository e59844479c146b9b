/* response.h: a request's answers, and the factory that makes them.
 * A factory stands for one submission. It and its responses may outlive the request, and each of
 * the three may die on any thread. */
#pragma once

#include "base/list.h"
#include "model/parameter.h"
#include "model/port.h"

#include <stdatomic.h>

/* Where a request's responses and their memory go. */
typedef struct {
    wk_allocator *allocator;
    void *allocator_data;
    TRITONSERVER_InferenceResponseCompleteFn_t complete;
    void *complete_data;
} wk_receiver;

/* For the server's own requests: each buffer comes from malloc, and goes with its response. */
extern wk_allocator wk_heap_allocator;

/* Lets a scheduler take a submission's responses, and pass them to wk_factory_deliver later. */
typedef struct wk_detour {
    void (*take)(struct wk_detour *detour, wk_factory *factory, wk_response *response,
                 uint32_t flags);
} wk_detour;

struct TRITONBACKEND_ResponseFactory {
    atomic_uint references;
    atomic_bool is_cancelled;   /* set once; publishes nothing */
    atomic_bool has_responded;  /* only kept for the first-response histogram */
    atomic_bool is_owed;        /* it counts in the runtime's calls.owed */
    atomic_bool lacks_response; /* one could not be had, so the last is an error */
    atomic_uint reported_count; /* responses in the statistics */
    unsigned stripe;            /* of the thread that submitted it */
    wk_model *model;
    wk_receiver receiver;
    const char *id;
    uint64_t submitted_ns;
    wk_trace *trace;   /* a reference until the final response, or NULL */
    void *spare;       /* for a decoupled model: a response's block, to say that memory ran out */
    wk_detour *detour; /* set before the request executes, or NULL */
    struct {
        wk_list link;
        wk_list responses;
        bool is_final;
    } held; /* the detour's */
    wk_arena arena;
};

struct TRITONBACKEND_Output {
    wk_response *response;
    const wk_port *port;
    wk_type type;
    uint32_t rank;
    const int64_t *dims; /* as the client sees them */
    bool is_allocated;
    void *data;
    void *allocator_data; /* of this buffer */
    wk_memory memory;

    /* Where its backend writes it: data, another address of that, or staging. See transit.h. */
    void *writable;
    wk_memory writable_memory;
    struct wk_block *staging; /* or NULL */
};

struct TRITONSERVER_InferenceResponse {
    wk_factory *factory;
    wk_error *error;
    wk_trace *trace; /* a reference, or NULL */
    wk_output **outputs;
    uint32_t output_count;
    uint32_t output_capacity;
    bool has_staging;
    wk_parameters parameters;
    struct {
        wk_list link;
        uint32_t flags;
    } held; /* the detour's */
    wk_arena arena;
};

/* Refers to the model, and copies receiver and id. NULL without memory. */
wk_factory *wk_factory_new(wk_model *model, const wk_receiver *receiver, const char *id);

/* Relaxed: the caller's own reference keeps the factory alive. */
static inline wk_factory *wk_factory_ref(wk_factory *factory)
{
    atomic_fetch_add_explicit(&factory->references, 1, memory_order_relaxed);
    return factory;
}

/* Accepts NULL. */
void wk_factory_unref(wk_factory *factory);

/* A server that stops need wait no longer for its final response. Harmless the second time. */
void wk_factory_settle(wk_factory *factory);

/* Takes the response, which is NULL for flags alone. The receiver's callback may run in this call,
 * and may delete the request, the response and with them the factory. */
void wk_factory_send(wk_factory *factory, wk_response *response, uint32_t flags);

/* The same, past any detour. */
void wk_factory_deliver(wk_factory *factory, wk_response *response, uint32_t flags);

/* Sends a copy of err as the final response. */
void wk_factory_fail(wk_factory *factory, const wk_error *err);

WK_NODISCARD wk_error *wk_response_new(wk_factory *factory, wk_response **out);

/* Gives its buffers back to the allocator. */
void wk_response_free(wk_response *response);

/* dims are in the backend's form. The output stays where it is until the response is freed. */
WK_NODISCARD wk_error *wk_response_add_output(wk_response *response, const char *name, wk_type type,
                                              const int64_t *dims, uint32_t rank, wk_output **out);

/* The same for dims as the client sees them. */
WK_NODISCARD wk_error *wk_response_add_finished_output(wk_response *response, const wk_port *port,
                                                       wk_type type, const int64_t *dims,
                                                       uint32_t rank, wk_output **out);

WK_NODISCARD wk_error *wk_response_output(const wk_response *response, uint32_t index,
                                          const wk_output **out);
