/* cost.c: a run that held up an event loop is charged by how long it was. So one pre-emption does
 * not cost a steady model its place, while a model that is only sometimes fast stays away for
 * thousands of runs. */
#include "sched/cost.h"

#define CREDIT_TO_ENTER 16
#define MAX_CREDIT 512
#define MAX_DEBT 20000
#define CHARGE 8 /* for each WK_CHEAP_NS of a slow run */

static size_t class_of(uint64_t input_bytes)
{
    return input_bytes ? 64 - (size_t)__builtin_clzll(input_bytes) : 0;
}

bool wk_cost_is_cheap(const wk_cost *cost, uint64_t input_bytes)
{
    return cost->classes[class_of(input_bytes)].is_cheap;
}

void wk_cost_record(wk_cost *cost, uint64_t input_bytes, uint64_t duration_ns, bool was_inline)
{
    wk_cost_class *class = &cost->classes[class_of(input_bytes)];
    if (duration_ns <= WK_CHEAP_NS) {
        class->credit = WK_MIN(class->credit + 1, MAX_CREDIT);
        class->is_cheap |= class->credit >= CREDIT_TO_ENTER;
        return;
    }
    /* On its own thread a run delays nobody, and a first run is often slow: no debt comes of it. */
    int32_t floor = was_inline ? -MAX_DEBT : WK_MIN(class->credit, 0);
    int32_t charge = (int32_t)WK_MIN(duration_ns / WK_CHEAP_NS, (uint64_t)MAX_DEBT) * CHARGE;
    class->credit = WK_MAX(class->credit - charge, floor);
    class->is_cheap &= class->credit > 0;
}
