/* pool.h: recycles blocks of one size between threads, so that a request costs no malloc.
 * Each thread keeps a few blocks of its own and trades them in bundles with a shared depot, which
 * keeps the flow steady when one thread takes blocks and another returns them.
 * A pool lasts as long as the process: declare it static, with WK_POOL_INIT. */
#pragma once

#include "base/defs.h"

#include <pthread.h>
#include <stdatomic.h>

#define WK_POOL_ALIGNMENT ((size_t)64)

typedef struct wk_pool_block wk_pool_block;

typedef struct {
    size_t block_size;
    atomic_bool has_key; /* release on set, so that whoever sees it also sees key */
    pthread_key_t key;
    pthread_mutex_t lock;
    wk_pool_block *bundles; /* lock */
    size_t bundle_count;    /* lock */
} wk_pool;

#define WK_POOL_INIT(size)                                                                         \
    {                                                                                              \
        .block_size = (size), .lock = PTHREAD_MUTEX_INITIALIZER                                    \
    }

/* Thread: any. An uninitialised block aligned to WK_POOL_ALIGNMENT, or NULL without memory. */
void *wk_pool_get(wk_pool *pool);

/* Thread: any. Takes a block that came from this pool. */
void wk_pool_put(wk_pool *pool, void *block);
