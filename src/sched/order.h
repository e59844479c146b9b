/* order.h: preserve_ordering. Holds a request's responses back until every request that
 * came before it has had its final one. Thread: any. */
#pragma once

#include "model/response.h"

#include <pthread.h>

typedef struct {
    wk_detour detour;
    pthread_mutex_t lock;
    wk_list waiting;    /* lock; factories, oldest first, each with a reference */
    bool is_delivering; /* lock; one thread at a time, or they could overtake each other */
} wk_order;

void wk_order_init(wk_order *order);
void wk_order_fini(wk_order *order);

/* Gives the submission the next place. It has not begun to execute. */
void wk_order_enrol(wk_order *order, wk_factory *factory);

/* Takes the place back from a submission that will not execute, so that its refusal need not wait.
 * May deliver others' responses: hold no lock. */
void wk_order_excuse(wk_order *order, wk_factory *factory);
