/* lane.c: see lane.h. */
#include "sequence/lane.h"

wk_error *wk_lane_init(wk_lane *lane, uint32_t slot_count, bool has_places)
{
    *lane = (wk_lane){.slot_count = slot_count};
    wk_queue_init(&lane->ready, NULL);
    wk_list_init(&lane->rescheduled);
    wk_list_init(&lane->finished);
    if (!has_places)
        return NULL;
    lane->is_taken = calloc((size_t)slot_count + 1, sizeof *lane->is_taken); /* the last never is */
    return lane->is_taken ? NULL : wk_error_no_memory();
}

void wk_lane_fini(wk_lane *lane)
{
    free(lane->is_taken);
}

wk_lane *wk_lanes_choose(wk_lane *lanes, uint32_t count)
{
    wk_lane *best = NULL;
    for (wk_lane *lane = lanes; lane < lanes + count; lane++)
        if (lane->next_slot < lane->slot_count && (!best || lane->next_slot < best->next_slot))
            best = lane;
    return best;
}

uint32_t wk_lane_take_slot(wk_lane *lane)
{
    uint32_t slot = lane->next_slot++;
    if (lane->is_taken) {
        lane->is_taken[slot] = true;
        while (lane->is_taken[lane->next_slot])
            lane->next_slot++;
    }
    return slot;
}

void wk_lane_free_slot(wk_lane *lane, uint32_t slot)
{
    if (lane->is_taken) {
        lane->is_taken[slot] = false;
        lane->next_slot = WK_MIN(lane->next_slot, slot);
    } else {
        lane->next_slot--;
    }
}
