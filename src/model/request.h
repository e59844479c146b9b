/* request.h: an inference request, as its caller builds it and as a backend reads it.
 * The caller has it until it is submitted and again once it is released, and may then change it and
 * submit it anew, any number of times, without its memory growing. */
#pragma once

#include "base/heap.h"
#include "model/response.h"
#include "model/stats.h"

typedef struct {
    const void *data; /* borrowed from the caller */
    wk_memory memory;
} wk_input_buffer;

/* Stays where it is until it is removed. */
struct TRITONBACKEND_Input {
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
    wk_arena arena;
};

/* Text that can be set again and again in an arena. */
typedef struct {
    char *text;
    size_t capacity;
} wk_text_slot;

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
    wk_receiver receiver;
    TRITONSERVER_InferenceRequestReleaseFn_t release;
    void *release_data;

    /* Known once the request is valid. */
    uint32_t batch_size; /* 0 if the model does not batch */
    uint64_t byte_size;  /* of all inputs */

    struct {
        wk_list link;
        wk_heap_node deadline;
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

WK_NODISCARD wk_error *wk_input_append(wk_input *input, const void *data, wk_memory memory);
void wk_input_clear(wk_input *input);

WK_NODISCARD wk_error *wk_request_add_output(wk_request *request, const char *name);
void wk_request_remove_output(wk_request *request, const char *name);
void wk_request_clear_outputs(wk_request *request);

/* Checks the request against its model, with Triton's words and in Triton's order. */
WK_NODISCARD wk_error *wk_request_validate(wk_request *request);

/* Validates the request and gives it to its model's scheduler, whose contract applies. */
WK_NODISCARD wk_error *wk_request_submit(wk_request *request);

/* Thread: any, from the first submission on. A request that has not started will not run. */
WK_NODISCARD wk_error *wk_request_cancel(wk_request *request);

static inline bool wk_request_is_cancelled(const wk_request *request)
{
    return request->factory &&
           atomic_load_explicit(&request->factory->is_cancelled, memory_order_relaxed);
}

/* Both give the request back to its caller, who may free it at once. Hold no lock. */
void wk_request_release(wk_request *request);
void wk_request_fail(wk_request *request, const wk_error *err, wk_failure reason);
