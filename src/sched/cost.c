/* cost.c: a run that held up an event loop is charged by how long it was. So one pre-emption does
 * not cost a steady model its place, while a model that is only sometimes fast stays away for
 * thousands of runs. */
#include "sched/cost.h"

#define CREDIT_TO_ENTER 16
#define MAX_CREDIT 512
#define MAX_DEBT 20000
#define CHARGE 8 /* for each WK_CHEAP_NS of a slow run */

static void judge(wk_cost *cost, uint64_t input_bytes, int32_t credit)
{
    unsigned class = wk_cost_class_of(input_bytes);
    cost->credits[class] = credit;
    if (wk_cost_is_cheap(cost, input_bytes) ? credit <= 0 : credit >= CREDIT_TO_ENTER)
        atomic_fetch_xor_explicit(&cost->cheap, (uint64_t)1 << class, memory_order_relaxed);
}

void wk_cost_credit(wk_cost *cost, uint64_t input_bytes, uint16_t fast_runs)
{
    int32_t credit = cost->credits[wk_cost_class_of(input_bytes)];
    judge(cost, input_bytes, WK_MIN(credit + fast_runs, MAX_CREDIT));
}

void wk_cost_record(wk_cost *cost, uint64_t input_bytes, uint64_t duration_ns, bool was_inline)
{
    if (duration_ns <= WK_CHEAP_NS) {
        wk_cost_credit(cost, input_bytes, 1);
        return;
    }
    int32_t credit = cost->credits[wk_cost_class_of(input_bytes)];
    /* On its own thread a run delays nobody, and a first run is often slow: no debt comes of it. */
    int32_t floor = was_inline ? -MAX_DEBT : WK_MIN(credit, 0);
    int32_t charge = (int32_t)WK_MIN(duration_ns / WK_CHEAP_NS, (uint64_t)MAX_DEBT) * CHARGE;
    judge(cost, input_bytes, WK_MAX(credit - charge, floor));
}
