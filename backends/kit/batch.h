/* batch.h: the whole of TRITONBACKEND_ModelInstanceExecute except the engine's run. It gathers the
 * requests' inputs, scatters the outputs, reports the statistics, responds and releases.
 *
 * A request fails alone. If a run of several fails, each is run again by itself. In the steady
 * state nothing is allocated, unless a tensor exceeds WK_SCRATCH_KEPT_BYTES. */
#pragma once

#include "kit/signature.h"

/* A lone request's tensor above this size is used where it lies. A smaller one is copied: its
 * address then stays the same from run to run, which saves an engine more than the copy costs. */
#define WK_IN_PLACE_BYTES ((size_t)1024)

/* A tensor's scratch memory above this size is borrowed from the server for each execution. whelk
 * recycles it, and returns it to the system when it lies idle. */
#define WK_SCRATCH_KEPT_BYTES ((size_t)4 << 20)

/* A whole batch's tensor, aligned for its type. BYTES are laid out as on the wire,
 * and those of an input are known to be well formed. */
typedef struct {
    bool present; /* an input that was given; an output that is wanted */
    bool placed;  /* an output whose shape and memory are set beforehand */
    bool on_gpu;  /* only after wk_batch_use_gpu, and never for BYTES */
    const int64_t *shape;
    size_t rank;
    void *data; /* an input's is read-only */
    size_t size;
} wk_tensor;

/* The most dimensions that an input or a placed output has. A batch input has up to two. */
static inline size_t wk_port_max_rank(const wk_port *port)
{
    return WK_MAX(port->rank, 2);
}

typedef struct {
    /* Both arrays follow the signature. A placed output is written where it is, and the run must
     * fail if its shape turns out otherwise. For the others the engine fills in shape and data, or
     * clears `present` if there is no value. An engine on a GPU may point a placed output at memory
     * of its own, on the same side, and must if `data` is NULL. */
    wk_error *(*run)(void *engine, const wk_tensor *inputs, wk_tensor *outputs);

    /* Follows each run, failed or not, once its outputs are no longer needed. */
    void (*finish)(void *engine);

    /* The model may keep something for each row from one run to the next, so a request must stay
     * in its row. A failed run then fails all its requests, and a cancelled request still runs. */
    bool remembers_rows;
} wk_engine_calls;

/* One for each instance. Thread: any, one at a time. */
typedef struct wk_batch wk_batch;

/* Borrows everything until wk_batch_free. */
WK_NODISCARD wk_error *wk_batch_new(TRITONBACKEND_ModelInstance *instance,
                                    const wk_signature *signature, const wk_engine_calls *calls,
                                    void *engine, wk_batch **out);

/* For an engine on this GPU: tensors that are there stay there. An input may then be on either
 * side, and an output's on_gpu says where the engine is to leave it.
 * In Triton all stay on the host. */
WK_NODISCARD wk_error *wk_batch_use_gpu(wk_batch *batch, int gpu);

/* Accepts NULL. */
void wk_batch_free(wk_batch *batch);

/* Answers and releases every request, or returns an error and has touched none. */
WK_NODISCARD wk_error *wk_batch_execute(wk_batch *batch, TRITONBACKEND_Request **requests,
                                        size_t count);
