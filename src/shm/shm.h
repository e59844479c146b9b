/* shm.h: the regions of shared memory that clients have registered. The two kinds have one set of
 * names. Thread: any. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct wk_shm wk_shm;

typedef enum {
    WK_SHM_SYSTEM,
    WK_SHM_CUDA,
} wk_shm_kind;

/* Without allows_clients, registering is refused; the rest works, on no regions. */
WK_NODISCARD wk_error *wk_shm_new(bool allows_clients, wk_shm **out);

/* No region is in use. Accepts NULL. */
void wk_shm_free(wk_shm *shm);

/* key names an object for shm_open. */
WK_NODISCARD wk_error *wk_shm_register(wk_shm *shm, wk_str name, wk_str key, uint64_t offset,
                                       uint64_t byte_size);

/* handle is the bytes of a cudaIpcMemHandle_t. */
WK_NODISCARD wk_error *wk_shm_register_cuda(wk_shm *shm, wk_str name, wk_str handle, int64_t gpu,
                                            uint64_t byte_size);

/* An empty name means all of the kind. A region that is in use stays registered until it no longer
 * is, or until its name is registered anew. */
void wk_shm_unregister(wk_shm *shm, wk_shm_kind kind, wk_str name);

/* Adds the JSON array of the status route; an empty name means all, and an unknown one is
 * WK_NOT_FOUND. */
WK_NODISCARD wk_error *wk_shm_status(wk_shm *shm, wk_shm_kind kind, wk_str name, wk_buf *out);

/* For the program, once, before it serves: a client that shrinks an object then fails its own
 * requests, where it would have ended the process with SIGBUS. */
void wk_shm_catch_faults(void);

/* ---- One tensor's use of a region ---- */

/* As a request gives it. */
typedef struct {
    wk_str region; /* its ptr is NULL if the tensor is not in shared memory */
    uint64_t offset;
    uint64_t byte_size;
} wk_shm_range;

/* Memory that stays mapped until it is released, but that the client can change at any time.
 * One thread at a time may use the functions below on it. */
typedef struct {
    char *data; /* never NULL */
    size_t size;
    bool is_on_gpu; /* the host must then not touch data */
    int64_t gpu;

    /* Private. */
    struct wk_shm_region *region; /* NULL once it is finished */
    struct wk_mapping *mapping;
    struct wk_import *import;
    uint64_t offset; /* in the region */
} wk_shm_span;

/* Checks the range against the region, and against the size that its object has now. */
WK_NODISCARD wk_error *wk_shm_acquire(wk_shm *shm, const wk_shm_range *range, wk_shm_span *out);

/* An error unless all that was read from the span came from the object, and all that was written
 * reached it. Not after wk_shm_finish. */
WK_NODISCARD wk_error *wk_shm_verify(const wk_shm_span *span);

/* Copy from and to its first `size` bytes, wherever they are. */
WK_NODISCARD wk_error *wk_shm_read(const wk_shm_span *span, void *to, size_t size);
WK_NODISCARD wk_error *wk_shm_write(const wk_shm_span *span, const void *from, size_t size);

/* Whether the two share a byte, also through different regions. Not after wk_shm_finish. */
bool wk_shm_overlap(const wk_shm_span *a, const wk_shm_span *b);

/* The span no longer counts as a use of its region. Harmless the second time. */
void wk_shm_finish(wk_shm_span *span);

/* Finishes the span and gives up its memory. */
void wk_shm_release(wk_shm_span *span);
