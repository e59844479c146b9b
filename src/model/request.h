/* request.h: an inference request, as its caller builds it and as a backend reads it.
 * The caller has it until it is submitted and again once it is released, and may then change it and
 * submit it anew, any number of times, without its memory growing. */
#pragma once

#include "base/heap.h"
#include "model/due.h"
#include "model/response.h"
#include "model/stats.h"

/* Wrong names are kept for validation to report, but each new name is compared with them all. */
#define WK_MAX_UNKNOWN_NAMES 256

typedef struct {
    const void *data; /* borrowed from the caller */
    wk_memory memory;
} wk_input_buffer;

/* Stays where it is until it is removed. */
struct TRITONBACKEND_Input {
    wk_request *request;
    const char *name;    /* as the caller gave it */
    const wk_port *port; /* NULL if the model has no such input */
    wk_type type;
    uint32_t rank;
    int64_t *dims;
    uint32_t inner_rank; /* what the backend sees, once the request is valid */
    int64_t *inner_dims;
    wk_input_buffer *buffers; /* none is empty */
    uint32_t buffer_count;
    uint32_t buffer_capacity;
    uint64_t byte_size;
    bool is_raw;         /* its type and shape are to be deduced */
    uint32_t raw_length; /* of a raw BYTES input, whose first buffer this is */
    wk_input_buffer first_buffer;

    /* Inputs of their own with the same tensor for instances under a host policy, which is their
     * name. They have only that and their buffers. */
    struct TRITONBACKEND_Input *next_policy;
    wk_arena arena;
};

/* Text that can be set again and again in an arena. */
typedef struct {
    char *text;
    size_t capacity;
} wk_text_slot;

/* Takes the request in place of its caller when it is released or has failed, unless it returns an
 * error, which it may only for TRITONSERVER_REQUEST_RELEASE_RESCHEDULE. It ends, now or later, with
 * wk_request_hand_back. Runs on any thread, with no lock held. */
typedef wk_error *wk_release_hook(wk_request *request, uint32_t flags);

/* The server's notes on one submission. They are zeroed when the request is handed back. */
typedef struct {
    wk_release_hook *on_release; /* or NULL */
    void *scheduler_data;
    struct wk_states *states;   /* its sequence's implicit state, or NULL */
    wk_trace *trace;            /* a reference, or NULL */
    const void **input_copy;    /* the response cache's, or NULL */
    struct wk_block *copies;    /* of inputs on a GPU, for a backend on the host */
    struct wk_inner_call *call; /* NULL unless a model made it */
    uint32_t added_input_count; /* the last of its inputs */
    bool is_late;               /* it left the queue because it would miss `due` */
    wk_due due;
} wk_submission;

struct TRITONSERVER_InferenceRequest {
    wk_model *model;
    wk_factory *factory; /* of the latest submission, or NULL */
    wk_input **inputs;
    uint32_t input_count;
    uint32_t input_capacity;
    const char **output_names; /* sorted; those that the model lacks are on the heap */
    uint32_t output_count;
    uint32_t output_capacity;
    uint32_t unknown_output_count;
    uint32_t flags;
    wk_parameters parameters;
    wk_text_slot id;
    bool has_text_correlation;
    wk_text_slot correlation_text;
    uint64_t correlation_id;
    uint64_t priority;
    uint64_t timeout_us;
    uint64_t deadline_us; /* from each submission, or 0 */
    wk_receiver receiver;
    TRITONSERVER_InferenceRequestReleaseFn_t release;
    void *release_data;
    /* Hears the times of a successful execution, before the release. Or NULL. */
    void (*on_times)(wk_request *request, const wk_execution_times *times);

    /* For requests that the server makes itself. */
    bool is_step;      /* of an ensemble */
    bool is_follow_on; /* a step submitted from another's response, whose sender waits for none */
    bool is_uncounted; /* a warm-up or a filler: no statistic or metric shows it */
    bool is_filler;    /* of an empty slot in a sequence batch: it asks for no output */

    wk_submission submission;

    /* Known once the request is valid. */
    uint32_t batch_size; /* 0 if the model does not batch */
    uint64_t byte_size;  /* of all inputs */

    struct {
        wk_list link;
        wk_heap_node deadline;
        void *owner; /* what it waits in, for a scheduler with no levels; or NULL */
        struct wk_queue_level *level; /* NULL unless it waits in a queue */
    } queued;                         /* the scheduler's, under its lock */
    wk_arena arena;
};

/* Takes the caller's reference to the model, also when it fails. */
WK_NODISCARD wk_error *wk_request_new(wk_model *model, wk_request **out);
void wk_request_free(wk_request *request);

WK_NODISCARD wk_error *wk_request_set_text(wk_request *request, wk_text_slot *slot,
                                           const char *text);

static inline const char *wk_text_slot_get(const wk_text_slot *slot)
{
    return slot->text ? slot->text : "";
}

/* An error whose message starts with the request's id, as Triton's do. */
WK_NODISCARD WK_COLD wk_error *wk_request_errorf(const wk_request *request, wk_code code,
                                                 const char *format, ...) WK_PRINTF(3, 4);

WK_NODISCARD wk_error *wk_request_add_input(wk_request *request, const char *name, wk_type type,
                                            const int64_t *dims, uint64_t rank);
WK_NODISCARD wk_error *wk_request_add_raw_input(wk_request *request, const char *name);
WK_NODISCARD wk_error *wk_request_find_input(const wk_request *request, const char *name,
                                             wk_input **out);
WK_NODISCARD wk_error *wk_request_remove_input(wk_request *request, const char *name);
void wk_request_clear_inputs(wk_request *request);

/* Adds an input of the server's own to a valid request, until that is handed back or they are
 * dropped. Borrows port, which need not be the model's; dims are as the backend sees them. */
WK_NODISCARD wk_error *wk_request_add_own_input(wk_request *request, const wk_port *port,
                                                const int64_t *dims, uint32_t rank, wk_input **out);
void wk_request_drop_own_inputs(wk_request *request);

/* Copies id, flags, correlation id, priority, timeout and parameters. */
WK_NODISCARD wk_error *wk_request_inherit(wk_request *request, const wk_request *from);

WK_NODISCARD wk_error *wk_input_append(wk_input *input, const void *data, wk_memory memory);
void wk_input_clear(wk_input *input);

/* Whether any of its buffers is. */
bool wk_input_is_on_gpu(const wk_input *input);

/* Its buffers for a host policy, or its usual ones if it has none. Accepts a NULL policy. */
wk_input *wk_input_for_policy(wk_input *input, const char *policy);
WK_NODISCARD wk_error *wk_input_append_for_policy(wk_input *input, const char *policy,
                                                  const void *data, wk_memory memory);

WK_NODISCARD wk_error *wk_request_add_output(wk_request *request, const char *name);
void wk_request_remove_output(wk_request *request, const char *name);
void wk_request_clear_outputs(wk_request *request);

/* Checks the request against its model, with Triton's words and in Triton's order. */
WK_NODISCARD wk_error *wk_request_validate(wk_request *request);

/* Validates the request and gives it to its model's scheduler, whose contract applies. Once the
 * request is valid it takes *trace, if trace is not NULL, and sets it to NULL. */
WK_NODISCARD wk_error *wk_request_submit(wk_request *request, wk_trace **trace);

/* Gives the request a new factory, for one who will run it without a scheduler. Checks nothing. */
WK_NODISCARD wk_error *wk_request_begin(wk_request *request);

/* Thread: any, from the first submission on. A request that has not started will not run. */
WK_NODISCARD wk_error *wk_request_cancel(wk_request *request);

static inline bool wk_request_is_cancelled(const wk_request *request)
{
    return request->factory &&
           atomic_load_explicit(&request->factory->is_cancelled, memory_order_relaxed);
}

/* Whether it serves a request that was accepted earlier, so that a drain must let it through. */
static inline bool wk_request_is_inner(const wk_request *request)
{
    return request->is_step || request->submission.call;
}

/* These give the request back to its caller, who may free it at once; the first two by way of its
 * release hook. Hold no lock. */
void wk_request_release(wk_request *request);
void wk_request_fail(wk_request *request, const wk_error *err, wk_failure reason);
void wk_request_hand_back(wk_request *request);
