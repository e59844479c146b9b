/* queue.c: see queue.h. */
#include "sched/queue.h"

#include "base/clock.h"
#include "base/pool.h"
#include "model/model.h"

static wk_pool levels = WK_POOL_INIT(sizeof(wk_queue_level));

void wk_queue_init(wk_queue *queue, const Inference__ModelDynamicBatching *config)
{
    *queue = (wk_queue){.config = config};
    wk_list_init(&queue->levels);
}

static uint64_t priority_of(const wk_queue *queue, const wk_request *request)
{
    const Inference__ModelDynamicBatching *config = queue->config;
    if (!config || config->priority_levels == 0)
        return 0;
    bool is_valid = request->priority > 0 && request->priority <= config->priority_levels;
    return is_valid ? request->priority : config->default_priority_level;
}

static const Inference__ModelQueuePolicy *policy_of(const wk_queue *queue, uint64_t priority)
{
    const Inference__ModelDynamicBatching *config = queue->config;
    if (!config)
        return NULL;
    for (size_t i = 0; priority && i < config->n_priority_queue_policy; i++)
        if (config->priority_queue_policy[i]->key == priority)
            return config->priority_queue_policy[i]->value;
    return config->default_queue_policy;
}

/* The level, or NULL; *place is the link before which it is or belongs. */
static wk_queue_level *find_level(const wk_queue *queue, uint64_t priority, wk_list **place)
{
    for (*place = queue->levels.next; *place != &queue->levels; *place = (*place)->next) {
        wk_queue_level *level = WK_CONTAINER_OF(*place, wk_queue_level, link);
        if (level->priority >= priority)
            return level->priority == priority ? level : NULL;
    }
    return NULL;
}

static bool is_full(const wk_queue_level *level)
{
    return level && level->policy && level->policy->max_queue_size &&
           level->size >= level->policy->max_queue_size;
}

bool wk_queue_is_full(const wk_queue *queue, const wk_request *request)
{
    wk_list *place;
    return is_full(find_level(queue, priority_of(queue, request), &place));
}

uint64_t wk_queue_size(const wk_queue *queue)
{
    uint64_t size = 0;
    wk_list_each (link, &queue->levels)
        size += WK_CONTAINER_OF(link, wk_queue_level, link)->size;
    return size;
}

wk_backlog wk_queue_ahead_of(const wk_queue *queue, const wk_request *request)
{
    uint64_t priority = priority_of(queue, request);
    wk_backlog ahead = {0};
    wk_list_each (link, &queue->levels) {
        const wk_queue_level *level = WK_CONTAINER_OF(link, wk_queue_level, link);
        if (level->priority > priority)
            break;
        ahead.count += level->size;
        ahead.bytes += level->bytes;
    }
    return ahead;
}

static uint64_t timeout_us_of(const Inference__ModelQueuePolicy *policy, const wk_request *request)
{
    if (!policy)
        return 0;
    if (policy->allow_timeout_override && request->timeout_us)
        return WK_MIN(request->timeout_us, policy->default_timeout_microseconds);
    return policy->default_timeout_microseconds;
}

wk_error *wk_queue_push(wk_queue *queue, wk_request *request)
{
    uint64_t priority = priority_of(queue, request);
    wk_list *place;
    wk_queue_level *level = find_level(queue, priority, &place);
    if (is_full(level))
        return wk_request_errorf(request, WK_UNAVAILABLE,
                                 "Exceeds maximum queue size: %u requests are waiting for model "
                                 "'%s', which is its max_queue_size. Try again later",
                                 level->policy->max_queue_size, request->model->info.name);
    if (!level) {
        level = wk_pool_get(&levels);
        if (!level)
            return wk_error_no_memory();
        *level = (wk_queue_level){.priority = priority, .policy = policy_of(queue, priority)};
        wk_list_init(&level->on_time);
        wk_list_init(&level->delayed);
        wk_list_append(place, &level->link);
    }
    level->size++;
    level->bytes += request->byte_size;
    queue->due_count += request->submission.due.at_ns != 0;
    request->queued.level = level;
    wk_list_append(&level->on_time, &request->queued.link);
    uint64_t timeout_us = timeout_us_of(level->policy, request);
    if (timeout_us)
        wk_heap_insert(&queue->deadlines, &request->queued.deadline,
                       wk_time_after(request->factory->submitted_ns, timeout_us, WK_US));
    return NULL;
}

void wk_queue_remove(wk_queue *queue, wk_request *request)
{
    wk_queue_level *level = request->queued.level;
    request->queued.level = NULL;
    wk_list_remove(&request->queued.link);
    wk_heap_remove(&queue->deadlines, &request->queued.deadline);
    level->bytes -= request->byte_size;
    queue->due_count -= request->submission.due.at_ns != 0;
    if (--level->size == 0) {
        wk_list_remove(&level->link);
        wk_pool_put(&levels, level);
    }
}

static wk_request *first_of(const wk_queue *queue, wk_list *level_link)
{
    if (level_link == &queue->levels)
        return NULL;
    wk_queue_level *level = WK_CONTAINER_OF(level_link, wk_queue_level, link);
    wk_list *list = wk_list_empty(&level->on_time) ? &level->delayed : &level->on_time;
    return WK_CONTAINER_OF(list->next, wk_request, queued.link);
}

wk_request *wk_queue_first(const wk_queue *queue)
{
    return first_of(queue, queue->levels.next);
}

wk_request *wk_queue_next(const wk_queue *queue, const wk_request *request)
{
    wk_queue_level *level = request->queued.level;
    wk_list *next = request->queued.link.next;
    if (next == &level->on_time)
        next = level->delayed.next;
    if (next == &level->delayed)
        return first_of(queue, level->link.next);
    return WK_CONTAINER_OF(next, wk_request, queued.link);
}

uint64_t wk_queue_next_deadline(const wk_queue *queue)
{
    return queue->deadlines.min ? queue->deadlines.min->key : WK_NEVER;
}

void wk_queue_expire(wk_queue *queue, uint64_t now_ns, wk_list *rejected)
{
    while (wk_queue_next_deadline(queue) <= now_ns) {
        wk_request *request = WK_CONTAINER_OF(queue->deadlines.min, wk_request, queued.deadline);
        wk_queue_level *level = request->queued.level;
        if (level->policy->timeout_action == INFERENCE__MODEL_QUEUE_POLICY__TIMEOUT_ACTION__DELAY) {
            wk_heap_remove(&queue->deadlines, &request->queued.deadline);
            wk_list_remove(&request->queued.link);
            wk_list_append(&level->delayed, &request->queued.link);
        } else {
            wk_queue_remove(queue, request);
            wk_list_append(rejected, &request->queued.link);
        }
    }
}
