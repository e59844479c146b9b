/* batch.c: see batch.h. A request is never split, and none overtakes another. */
#include "sched/batch.h"

#include "base/clock.h"
#include "model/model.h"
#include "telemetry/log.h"

static bool can_differ(const wk_port *port)
{
    bool varies = port->is_optional;
    for (uint32_t i = 1; i < port->outer.rank; i++)
        varies |= port->outer.dims[i] == -1 && !port->is_ragged;
    return varies;
}

void wk_batch_rules_init(wk_batch_rules *rules, const wk_model *model,
                         const Inference__ModelDynamicBatching *config)
{
    *rules = (wk_batch_rules){.max_size = 1};
    if (!config || model->info.max_batch_size == 0)
        return;
    rules->max_size = (uint64_t)model->info.max_batch_size;
    rules->preferred_sizes = config->preferred_batch_size;
    rules->preferred_count = config->n_preferred_batch_size;
    rules->max_delay_us = config->max_queue_delay_microseconds;
    for (size_t i = 0; i < rules->preferred_count; i++)
        rules->max_preferred_size =
            WK_MAX(rules->max_preferred_size, (uint64_t)rules->preferred_sizes[i]);
    if (rules->preferred_count == 0)
        rules->max_preferred_size = rules->max_size;
    for (uint32_t i = 0; i < model->inputs.count; i++)
        rules->compares_inputs |= can_differ(&model->inputs.items[i]);
}

static const wk_input *input_for(const wk_request *request, const wk_port *port, uint32_t hint)
{
    if (request->inputs[hint]->port == port)
        return request->inputs[hint];
    for (uint32_t i = 0; i < request->input_count; i++)
        if (request->inputs[i]->port == port)
            return request->inputs[i];
    return NULL;
}

bool wk_requests_match(const wk_request *a, const wk_request *b)
{
    if (a->input_count != b->input_count)
        return false;
    for (uint32_t i = 0; i < a->input_count; i++) {
        const wk_input *ours = a->inputs[i];
        const wk_input *theirs = input_for(b, ours->port, i);
        if (!theirs)
            return false;
        for (uint32_t axis = 1; axis < ours->rank && !ours->port->is_ragged; axis++)
            if (ours->dims[axis] != theirs->dims[axis])
                return false;
    }
    return true;
}

static bool is_preferred(const wk_batch_rules *rules, uint64_t size)
{
    for (size_t i = 0; i < rules->preferred_count; i++)
        if ((uint64_t)rules->preferred_sizes[i] == size)
            return true;
    return false;
}

uint32_t wk_batch_measure(const wk_batch_rules *rules, const wk_queue *queue, uint64_t now_ns,
                          uint64_t *due_ns)
{
    *due_ns = WK_NEVER;
    wk_request *first = wk_queue_first(queue);
    if (!first || rules->max_size == 1)
        return first != NULL;

    uint32_t count = 0;
    uint32_t preferred_count = 0;
    uint64_t size = 0;
    uint64_t oldest_ns = WK_NEVER;
    bool is_closed = false;
    wk_request *next = first;
    if (rules->strategy)
        wk_strategy_begin(rules->strategy);
    for (; next && !is_closed; next = wk_queue_next(queue, next)) {
        uint64_t grown = size + WK_MAX(next->batch_size, 1U);
        if (count && !preferred_count && grown > rules->max_preferred_size)
            preferred_count = count;
        if (count && (grown > rules->max_size ||
                      (rules->compares_inputs && !wk_requests_match(first, next))))
            break;
        /* A request that the strategy admits to no batch runs alone, or it would never run. */
        is_closed = rules->strategy && !wk_strategy_admits(rules->strategy, next);
        if (is_closed && count)
            break;
        size = grown;
        count++;
        oldest_ns = WK_MIN(oldest_ns, next->factory->submitted_ns);
        if (is_preferred(rules, size))
            preferred_count = count;
    }
    if (rules->strategy)
        wk_strategy_end(rules->strategy);

    uint64_t wait_ends_ns = wk_time_after(oldest_ns, rules->max_delay_us, WK_US);
    if (rules->max_delay_us && now_ns >= wait_ends_ns)
        return count;
    if (preferred_count)
        return preferred_count;
    bool cannot_grow = next || is_closed || size >= rules->max_preferred_size;
    if (cannot_grow || !rules->max_delay_us)
        return count;
    *due_ns = wait_ends_ns;
    return 0;
}

uint64_t wk_batch_hold_count(const wk_model *model)
{
    const char *text = getenv("TRITONSERVER_DELAY_SCHEDULER");
    uint64_t count = 0;
    if (text && *text && !wk_str_to_u64(wk_str_of(text), &count)) {
        WK_LOG_WARNING("TRITONSERVER_DELAY_SCHEDULER has no effect: '%s' is not a count", text);
        return 0;
    }
    if (count)
        WK_LOG_WARNING("model '%s' runs nothing until %s requests wait, because "
                       "TRITONSERVER_DELAY_SCHEDULER is set",
                       model->info.name, text);
    return count;
}
