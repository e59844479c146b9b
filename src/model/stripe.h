/* stripe.h: keeps the threads that serve requests off each other's cache lines.
 *
 * A thread that opens a turn gets a stripe of its own: a number under which counts and statistics
 * have a place that no other thread writes. All other threads share stripe 0, as do those that come
 * when every stripe is taken. A stripe passes on when its thread ends. */
#pragma once

#include "base/defs.h"

#include <stdatomic.h>

#define WK_STRIPE_COUNT 65U
#define WK_SHARED_STRIPE 0U

extern _Thread_local unsigned wk_this_stripe;

static inline unsigned wk_stripe(void)
{
    return wk_this_stripe;
}

/* Gives the calling thread a stripe, if it has none and one is free. */
void wk_stripe_claim(void);

/* In an array of these no two values share a line, wherever it starts. */
typedef struct {
    char gap[WK_CACHE_LINE - sizeof(int64_t)];
    _Atomic int64_t value;
} wk_stripe_number;

/* ---- A count of references. Thread: any. ----
 *
 * While it is spread, each stripe keeps its own balance and the count cannot reach zero. */
typedef struct {
    _Atomic int64_t total;
    atomic_bool is_spread;
    wk_stripe_number stripes[WK_STRIPE_COUNT];
    char gap[WK_CACHE_LINE];
} wk_refcount;

/* A stripe's value is far below this while the count is not spread, and far above it while it is.
 */
#define WK_REFCOUNT_CLOSED (INT64_MIN / 4)

/* To one reference. */
void wk_refcount_init(wk_refcount *count);

/* Each is called with a reference held, and is harmless the second time. */
void wk_refcount_spread(wk_refcount *count);
void wk_refcount_gather(wk_refcount *count);

/* Relaxed: the caller's own reference keeps the object alive. */
static inline void wk_refcount_add(wk_refcount *count)
{
    if (atomic_fetch_add_explicit(&count->stripes[wk_stripe()].value, 1, memory_order_relaxed) <
        WK_REFCOUNT_CLOSED)
        atomic_fetch_add_explicit(&count->total, 1, memory_order_relaxed);
}

/* Whether it was the last. Acquire and release: every use of the object precedes that answer. */
static inline bool wk_refcount_drop(wk_refcount *count)
{
    return atomic_fetch_sub_explicit(&count->stripes[wk_stripe()].value, 1, memory_order_acq_rel) <
               WK_REFCOUNT_CLOSED &&
           atomic_fetch_sub_explicit(&count->total, 1, memory_order_acq_rel) == 1;
}

/* ---- A way for readers to pass a lock by, while nobody writes. Starts zeroed. ---- */

typedef struct {
    atomic_bool is_closed;
    wk_stripe_number readers[WK_STRIPE_COUNT];
    char gap[WK_CACHE_LINE];
} wk_bypass;

/* If true, nothing is written until wk_bypass_leave, and the reader must not wait for anything. If
 * false, it takes the lock. Sequentially consistent: a reader or the writer sees the other. */
static inline bool wk_bypass_enter(wk_bypass *bypass, unsigned stripe)
{
    atomic_fetch_add(&bypass->readers[stripe].value, 1);
    if (!atomic_load(&bypass->is_closed))
        return true;
    atomic_fetch_sub(&bypass->readers[stripe].value, 1);
    return false;
}

static inline void wk_bypass_leave(wk_bypass *bypass, unsigned stripe)
{
    atomic_fetch_sub_explicit(&bypass->readers[stripe].value, 1, memory_order_release);
}

/* For the holder of the write lock. Closing waits until the readers have left. */
void wk_bypass_close(wk_bypass *bypass);
void wk_bypass_open(wk_bypass *bypass);
