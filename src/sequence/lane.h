/* lane.h: one instance's share of a sequence batcher: its slots, and the requests that could run on
 * it now. Not thread-safe. */
#pragma once

#include "sched/queue.h"

typedef struct {
    wk_queue ready; /* at most one request of each sequence */
    uint32_t ready_count;
    uint32_t slot_count; /* 0 for a passive instance */
    bool *is_taken;      /* by slot; NULL if slots have no places */
    uint32_t next_slot;  /* the lowest free one, or without places the number taken */
    bool is_executing;
    wk_list rescheduled; /* released by the execution in progress, which may still touch them */
    wk_list finished;    /* the same, but for the last time; iterative sequences only */
} wk_lane;

/* With has_places, each slot is a row of the batch. After a failure too, wk_lane_fini cleans up. */
WK_NODISCARD wk_error *wk_lane_init(wk_lane *lane, uint32_t slot_count, bool has_places);
void wk_lane_fini(wk_lane *lane);

/* The lane with the lowest free slot, or NULL. Sequences thus spread over the instances, and
 * batches have few gaps. */
wk_lane *wk_lanes_choose(wk_lane *lanes, uint32_t count);

/* The lane has a free slot. */
uint32_t wk_lane_take_slot(wk_lane *lane);
void wk_lane_free_slot(wk_lane *lane, uint32_t slot);
