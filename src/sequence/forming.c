/* forming.c: direct, where a sequence's slot is its row in every batch, and oldest, which is the
 * dynamic batcher over the ready requests. */
#include "sequence/forming.h"

#include "base/clock.h"
#include "model/model.h"
#include "sequence/stand_in.h"

static bool has_variable_state(const Inference__ModelSequenceBatching *config)
{
    for (size_t i = 0; i < config->n_state; i++)
        for (size_t j = 0; j < config->state[i]->n_dims; j++)
            if (config->state[i]->dims[j] == -1)
                return true;
    return false;
}

void wk_forming_init(wk_forming *forming, const wk_model *model)
{
    const Inference__ModelSequenceBatching *config = wk_model_config(model)->sequence_batching;
    Inference__ModelDynamicBatching dynamic = INFERENCE__MODEL_DYNAMIC_BATCHING__INIT;
    *forming = (wk_forming){.is_direct = true};
    if (config->strategy_choice_case ==
        INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_OLDEST) {
        forming->is_direct = false;
        dynamic.preferred_batch_size = config->oldest->preferred_batch_size;
        dynamic.n_preferred_batch_size = config->oldest->n_preferred_batch_size;
        dynamic.max_queue_delay_microseconds = config->oldest->max_queue_delay_microseconds;
    } else if (config->strategy_choice_case ==
               INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_DIRECT) {
        forming->minimum_utilization = config->direct->minimum_slot_utilization;
        dynamic.max_queue_delay_microseconds = config->direct->max_queue_delay_microseconds;
    }
    wk_batch_rules_init(&forming->rules, model, &dynamic);
    forming->rules.compares_inputs |= has_variable_state(config);
    forming->max_requests = (uint32_t)WK_MIN(forming->rules.max_size, WK_MAX_BATCH_REQUESTS);
}

static void start_all(wk_roster *roster, uint64_t now_ns, wk_batch *batch)
{
    for (uint32_t i = 0; i < batch->count; i++) {
        wk_request *request = batch->requests[i];
        /* What a run costs depends on the states and the fillers too. */
        for (uint32_t j = 0; j < request->input_count; j++)
            batch->input_bytes += request->inputs[j]->byte_size;
        if (!request->is_filler)
            wk_roster_start(roster, request, now_ns);
    }
}

static uint64_t choose_oldest(const wk_forming *forming, const wk_lane *lane, uint64_t now_ns,
                              wk_batch *batch)
{
    uint64_t due_ns;
    uint32_t count = wk_batch_measure(&forming->rules, &lane->ready, now_ns, &due_ns);
    for (wk_request *request = wk_queue_first(&lane->ready);
         batch->count < WK_MIN(count, forming->max_requests);
         request = wk_queue_next(&lane->ready, request))
        batch->requests[batch->count++] = request;
    return due_ns;
}

/* When the lane has enough ready requests, or they have waited long enough. */
static uint64_t direct_due_ns(const wk_forming *forming, const wk_lane *lane)
{
    if (!forming->rules.max_delay_us ||
        (float)lane->ready_count / (float)lane->slot_count >= forming->minimum_utilization)
        return 0;
    uint64_t oldest_ns = WK_NEVER;
    for (const wk_request *request = wk_queue_first(&lane->ready); request;
         request = wk_queue_next(&lane->ready, request))
        oldest_ns = WK_MIN(oldest_ns, request->factory->submitted_ns);
    return wk_time_after(oldest_ns, forming->rules.max_delay_us, WK_US);
}

/* The batch reaches to the last ready slot. A row is NULL if its request, should it have one, does
 * not fit the leader's shapes. */
static void place_in_slots(const wk_forming *forming, const wk_lane *lane, const wk_request *leader,
                           wk_batch *batch)
{
    for (wk_request *request = wk_queue_first(&lane->ready); request;
         request = wk_queue_next(&lane->ready, request)) {
        uint32_t slot = wk_roster_slot(request);
        while (batch->count <= slot)
            batch->requests[batch->count++] = NULL;
        if (!forming->rules.compares_inputs || wk_requests_match(leader, request))
            batch->requests[slot] = request;
    }
}

/* After a failure the batch is empty. */
static wk_error *fill_gaps(const wk_roster *roster, const wk_request *leader, wk_batch *batch)
{
    wk_error *err = NULL;
    for (uint32_t i = 0; !err && i < batch->count; i++)
        if (!batch->requests[i])
            err = wk_filler_new(&roster->controls, &roster->forms, leader, &batch->requests[i]);
    while (err && batch->count) {
        wk_request *request = batch->requests[--batch->count];
        if (request && request->is_filler)
            wk_request_release(request); /* runs nothing but the filler's own freeing */
    }
    return err;
}

/* The request that has been ready for longest leads, so no shape starves. */
static uint64_t choose_direct(const wk_forming *forming, wk_roster *roster, const wk_lane *lane,
                              uint64_t now_ns, wk_batch *batch)
{
    for (wk_request *leader; !batch->count && (leader = wk_queue_first(&lane->ready));) {
        uint64_t due_ns = direct_due_ns(forming, lane);
        if (due_ns > now_ns)
            return due_ns;
        place_in_slots(forming, lane, leader, batch);
        wk_error *err = fill_gaps(roster, leader, batch);
        if (err)
            wk_roster_drop(roster, leader, WK_DROP_NO_MEMORY, now_ns);
        wk_error_free(err);
    }
    return WK_NEVER;
}

uint64_t wk_forming_take(const wk_forming *forming, wk_roster *roster, wk_lane *lane,
                         uint64_t now_ns, wk_batch *batch)
{
    uint64_t due_ns = forming->is_direct ? choose_direct(forming, roster, lane, now_ns, batch)
                                         : choose_oldest(forming, lane, now_ns, batch);
    start_all(roster, now_ns, batch);
    return due_ns;
}
