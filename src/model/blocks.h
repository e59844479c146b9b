/* blocks.h: the process's pool of pinned memory, and one of memory on each GPU. They hold tensors
 * in transit, never weights. A pool starts empty, keeps what it is given back, and never holds more
 * than its size. Thread: any. */
#pragma once

#include "base/list.h"
#include "model/options.h"

typedef struct wk_block {
    void *data;
    wk_memory memory; /* its size is the one asked for */
    size_t capacity;
    void *pinned; /* what the driver allocated, if that is on the host */
    int64_t gpu;  /* whose context allocated it */
    wk_list link; /* the pool's */

    /* For its holder. */
    struct wk_block *next;
    const void *source;
} wk_block;

/* Each server holds the pools for as long as it lives, and the latest sets their sizes. */
void wk_blocks_hold(const wk_options *options);
void wk_blocks_release(void);

/* Memory of exactly this type. UNAVAILABLE if its pool is full, and UNSUPPORTED without a GPU.
 * CPU memory comes from the heap. For pinned memory, type_id is a GPU that is in use anyway. */
WK_NODISCARD wk_error *wk_block_take(wk_memory wanted, wk_block **out);

/* The nearest that there is: GPU, else pinned, else CPU. NULL without memory. */
wk_block *wk_block_take_near(wk_memory wanted);

/* Accepts NULL. */
void wk_block_give_back(wk_block *block);

/* The taken block of a pool that starts at this address, or NULL. */
wk_block *wk_block_find(const void *data, TRITONSERVER_MemoryType type, int64_t type_id);

/* Both are 0 without a GPU. */
void wk_blocks_measure_pinned(uint64_t *total, uint64_t *used);
