/* forming.h: which of an instance's ready requests run together, and when. Not thread-safe. */
#pragma once

#include "sched/batch.h"
#include "sched/dispatcher.h"
#include "sequence/roster.h"

typedef struct {
    bool is_direct;
    wk_batch_rules rules;
    uint32_t max_requests;
    float minimum_utilization;
} wk_forming;

/* Borrows from the model's config. */
void wk_forming_init(wk_forming *forming, const wk_model *model);

/* Fills an empty batch and starts its requests. If it stays empty, returns when to ask again.
 * Otherwise, or if only another request can change that, returns WK_NEVER. */
uint64_t wk_forming_take(const wk_forming *forming, wk_roster *roster, wk_lane *lane,
                         uint64_t now_ns, wk_batch *batch);
