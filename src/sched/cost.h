/* cost.h: learns for which sizes of input a model is cheap enough to run on its caller's thread.
 * Fast runs earn credit and slow ones spend it. Any thread may ask; one at a time may teach it.
 * A zeroed wk_cost knows nothing, and so calls nothing cheap. */
#pragma once

#include "base/clock.h"

#include <stdatomic.h>

/* A run this short costs less than waking a thread and being woken a few times over. */
#define WK_CHEAP_NS (250 * WK_US)

#define WK_COST_CLASSES 64U

typedef struct {
    int32_t credits[WK_COST_CLASSES];
    _Atomic uint64_t cheap; /* a bit for each class; relaxed, and written only when one changes */
} wk_cost;

/* The number of bits in the size. */
static inline unsigned wk_cost_class_of(uint64_t input_bytes)
{
    return WK_MIN(input_bytes ? 64 - (unsigned)__builtin_clzll(input_bytes) : 0,
                  WK_COST_CLASSES - 1);
}

static inline bool wk_cost_is_cheap(const wk_cost *cost, uint64_t input_bytes)
{
    return atomic_load_explicit(&cost->cheap, memory_order_relaxed) >>
               wk_cost_class_of(input_bytes) &
           1;
}

void wk_cost_credit(wk_cost *cost, uint64_t input_bytes, uint16_t fast_runs);
void wk_cost_record(wk_cost *cost, uint64_t input_bytes, uint64_t duration_ns, bool was_inline);
