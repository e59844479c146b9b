/* batch_internal.h: what batch.c shares with the files that gather and scatter for it. */
#pragma once

#include "kit/batch.h"

/* TensorRT asks for this, and kernels load whole vectors. One that faults ends the process's use of
 * that GPU. */
#define WK_GPU_ALIGNMENT 256

/* Where memory is. Zeroed, it is the host's. */
typedef struct {
    TRITONSERVER_MemoryType type;
    int64_t id;
} wk_place;

static inline bool wk_is_gpu(wk_place place)
{
    return place.type == TRITONSERVER_MEMORY_GPU;
}

/* One request's share of an input. */
typedef struct {
    TRITONBACKEND_Input *handle; /* NULL if the request leaves it out */
    const int64_t *shape;
    uint64_t elements;
    size_t size;
    uint32_t buffer_count;
    const void *data; /* the first buffer */
    wk_place place;   /* of that; on a GPU only if it is the only one */
} wk_piece;

/* A request, while it is being executed. */
typedef struct {
    TRITONBACKEND_Request *request;
    TRITONBACKEND_Response *response;
    wk_error *err; /* its own failure */
    int64_t rows;  /* 1 if the model does not batch */
    wk_piece *pieces;
    bool *wanted;                 /* in its response */
    bool keeps_state;             /* the model has states, and it is not a filler */
    TRITONBACKEND_State **states; /* by output: written, and yet to be updated; or NULL */
} wk_member;

/* What an instance keeps for one port. */
typedef struct {
    int64_t *shape;
    void *scratch;
    size_t capacity;
    void *loan;  /* from the manager, if scratch lies in that */
    void *reply; /* a lone request's output buffer, if it was allocated before the run */
    wk_place reply_place;
    bool is_fetched; /* scratch has a copy of an output that is on the GPU */
    void *on_gpu;    /* an input that was joined there; it lasts one run */
} wk_store;

struct wk_batch {
    TRITONBACKEND_ModelInstance *instance;
    const wk_signature *signature;
    const wk_engine_calls *calls;
    void *engine;
    wk_place home;                        /* where the engine works */
    TRITONBACKEND_MemoryManager *manager; /* once it has been needed */

    wk_arena arena; /* holds the five arrays below, and the stores' shapes */
    wk_tensor *inputs;
    wk_tensor *outputs;
    wk_store *input_stores;
    wk_store *output_stores;
    size_t *input_order; /* the port that each of the last request's inputs went to */

    wk_arena member_arena;
    wk_member *members;
    size_t member_capacity;

    wk_buf joined;     /* a BYTES input that came in several buffers, while it is checked */
    bool holds_excess; /* some scratch is above WK_SCRATCH_KEPT_BYTES */
    bool foresees;     /* false once the model has broken its declared output shapes */
};

/* The requests of one run. None has failed before it. */
typedef struct {
    wk_member *members;
    size_t count;
    int64_t rows;
} wk_run;

WK_NODISCARD wk_error *wk_batch_find_manager(wk_batch *batch);

/* The slow half of wk_store_reserve. */
void *wk_store_grow(wk_batch *batch, wk_store *store, size_t size);

/* Uninitialised scratch, aligned for any vector unit. NULL only without memory. */
static inline void *wk_store_reserve(wk_batch *batch, wk_store *store, size_t size)
{
    return size < store->capacity ? store->scratch : wk_store_grow(batch, store, size);
}

/* Whether the engine should use a lone request's tensor where it lies. */
static inline bool wk_suits_in_place(const wk_batch *batch, const wk_port *port, const void *data,
                                     wk_place place, size_t size)
{
    if (wk_is_gpu(place))
        return wk_is_gpu(batch->home) && place.id == batch->home.id &&
               (uintptr_t)data % WK_GPU_ALIGNMENT == 0;
    return size > WK_IN_PLACE_BYTES &&
           (port->element_size == 0 || (uintptr_t)data % port->element_size == 0);
}

/* device.c: the half of wk_copy that involves a GPU. */
WK_NODISCARD wk_error *wk_copy_across(void *to, wk_place to_place, const void *from,
                                      wk_place from_place, size_t size);

/* With one buffer for a state's two sides, an engine may pass a tensor through to where it is. */
WK_NODISCARD static inline wk_error *wk_copy(void *to, wk_place to_place, const void *from,
                                             wk_place from_place, size_t size)
{
    if (size && (wk_is_gpu(to_place) || wk_is_gpu(from_place)))
        return wk_copy_across(to, to_place, from, from_place, size);
    if (size)
        memmove(to, from, size);
    return NULL;
}

/* device.c: an input's memory on the GPU, or NULL if the pool has no room; and the end of all such.
 */
void *wk_store_borrow_gpu(wk_batch *batch, wk_store *store, size_t size);
void wk_batch_return_gpu(wk_batch *batch);

/* gather.c: fills in a member from its request, and checks it. */
WK_NODISCARD wk_error *wk_member_read(wk_batch *batch, wk_member *member);

/* gather.c: whether two members' inputs can be joined. */
bool wk_members_match(const wk_signature *signature, const wk_member *a, const wk_member *b);

/* gather.c: fills in batch->inputs. */
WK_NODISCARD wk_error *wk_gather(wk_batch *batch, const wk_run *run);

/* batch_input.c: fills in the input at index, which describes the run's requests. */
WK_NODISCARD wk_error *wk_make_batch_input(wk_batch *batch, const wk_run *run, size_t index);

/* scatter.c: fills in batch->outputs, and with `place` places those that are foreseen. */
WK_NODISCARD wk_error *wk_plan_outputs(wk_batch *batch, const wk_run *run, bool place);

/* scatter.c: fails if the outputs cannot be divided among the members. */
WK_NODISCARD wk_error *wk_check_outputs(wk_batch *batch, const wk_run *run);

/* scatter.c: adds the checked outputs to the responses, and updates the states. A failure is the
 * member's own, and leaves its states as they were. */
void wk_scatter(wk_batch *batch, const wk_run *run);
