/* queue.h: a model's waiting requests, by priority, with each level's size limit and timeout.
 * Not thread-safe. It reads no clock: callers say what time it is. */
#pragma once

#include "model/request.h"

/* A level exists only while it has requests: a config may allow 2^64 of them. */
typedef struct wk_queue_level {
    wk_list link;
    uint64_t priority;
    const Inference__ModelQueuePolicy *policy; /* may be NULL */
    wk_list on_time;
    wk_list delayed; /* past a timeout whose action is DELAY; they go after the others */
    uint64_t size;
    uint64_t bytes; /* of their inputs */
} wk_queue_level;

typedef struct {
    const Inference__ModelDynamicBatching *config; /* NULL for one level without limits */
    wk_list levels;                                /* most urgent first */
    wk_heap deadlines;
    uint64_t due_count; /* requests that are due at some time */
} wk_queue;

/* Borrows config. The queue needs no cleaning up once it is empty. */
void wk_queue_init(wk_queue *queue, const Inference__ModelDynamicBatching *config);

/* Whether the request's level is at its max_queue_size. */
bool wk_queue_is_full(const wk_queue *queue, const wk_request *request);

uint64_t wk_queue_size(const wk_queue *queue);

typedef struct {
    uint64_t count;
    uint64_t bytes;
} wk_backlog;

/* What waits at the level of a request that is not queued, and at those above. */
wk_backlog wk_queue_ahead_of(const wk_queue *queue, const wk_request *request);

/* Fails if the level is full. A timeout counts from the request's submission. */
WK_NODISCARD wk_error *wk_queue_push(wk_queue *queue, wk_request *request);
void wk_queue_remove(wk_queue *queue, wk_request *request);

/* In the order in which they are to run. NULL at the end. */
wk_request *wk_queue_first(const wk_queue *queue);
wk_request *wk_queue_next(const wk_queue *queue, const wk_request *request);

/* Applies every timeout that is due. Requests to be rejected move to `rejected`, by queued.link. */
void wk_queue_expire(wk_queue *queue, uint64_t now_ns, wk_list *rejected);

/* When wk_queue_expire next has work, or WK_NEVER. */
uint64_t wk_queue_next_deadline(const wk_queue *queue);
