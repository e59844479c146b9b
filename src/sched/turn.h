/* turn.h: work that a thread has put off until the end of its turn (WHELK_TurnBegin). Every
 * function concerns the calling thread alone. */
#pragma once

#include "base/clock.h"

#include <stdatomic.h>

/* How long a turn may spend running models before the rest goes to their own threads. */
#define WK_TURN_ALLOWANCE_NS (2 * WK_MS)

/* Past until_ns, the work is to be handed on rather than done. */
typedef void wk_turn_work(void *subject, uint64_t until_ns);

typedef enum {
    WK_TURN_REFUSED, /* no turn is open, or it has enough to do */
    WK_TURN_ADDED,
    WK_TURN_ALREADY_ADDED,
} wk_turn_answer;

void wk_turn_begin(void);

/* A turn around an execution, for follow-on steps alone: whoever else submits from a callback may
 * be about to wait for the answer. */
void wk_turn_begin_for_steps(void);

/* Whether a turn is open that a request may wait for. */
bool wk_turn_takes(bool is_follow_on);

/* A turn for one request, which the thread will wait for, and so may as well run whatever it costs.
 * The request's callbacks lower *awaited from 2. Borrows that until the turn ends. */
void wk_turn_begin_waiting(const atomic_uint *awaited);

/* Whether the turn is such a one, and its request has not been answered. */
bool wk_turn_is_waiting(void);

bool wk_turn_is_open(void);
bool wk_turn_is_empty(void);

/* If added, work runs once in wk_turn_end, and subject must live until then. */
wk_turn_answer wk_turn_add(wk_turn_work *work, void *subject);

/* Also runs the work that is added meanwhile. */
void wk_turn_end(void);
void wk_turn_end_within(uint64_t allowance_ns);
