/* cost.h: learns for which sizes of input a model is cheap enough to run on its caller's thread.
 * Fast runs earn credit and slow ones spend it. Not thread-safe. A zeroed wk_cost knows nothing,
 * and so calls nothing cheap. */
#pragma once

#include "base/clock.h"

/* A run this short costs less than waking a thread and being woken a few times over. */
#define WK_CHEAP_NS (250 * WK_US)

typedef struct {
    int32_t credit;
    bool is_cheap;
} wk_cost_class;

typedef struct {
    wk_cost_class classes[65]; /* by the number of bits in the inputs' size */
} wk_cost;

bool wk_cost_is_cheap(const wk_cost *cost, uint64_t input_bytes);
void wk_cost_record(wk_cost *cost, uint64_t input_bytes, uint64_t duration_ns, bool was_inline);
