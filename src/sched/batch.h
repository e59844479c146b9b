/* batch.h: decides how many requests from the front of a queue go together, by Triton's rules. */
#pragma once

#include "sched/queue.h"
#include "sched/strategy.h"

typedef struct {
    uint64_t max_size; /* in rows; at least 1 */
    const int32_t *preferred_sizes;
    size_t preferred_count;
    uint64_t max_preferred_size;
    uint64_t max_delay_us;
    bool compares_inputs;  /* two valid requests could differ in their shapes or inputs */
    wk_strategy *strategy; /* borrowed, or NULL */
} wk_batch_rules;

/* Borrows from config, which is NULL for one request at a time. */
void wk_batch_rules_init(wk_batch_rules *rules, const wk_model *model,
                         const Inference__ModelDynamicBatching *config);

/* Whether two valid requests have the same inputs, with shapes that let them share a batch. */
bool wk_requests_match(const wk_request *a, const wk_request *b);

/* The number of requests to run now. If it is 0, *due_ns is when to ask again, or WK_NEVER. */
uint32_t wk_batch_measure(const wk_batch_rules *rules, const wk_queue *queue, uint64_t now_ns,
                          uint64_t *due_ns);

/* TRITONSERVER_DELAY_SCHEDULER, a hook for tests: how many requests must be queued before the first
 * batch forms. 0 if it is not set. Logs a warning otherwise. */
uint64_t wk_batch_hold_count(const wk_model *model);
