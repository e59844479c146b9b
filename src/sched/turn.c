/* turn.c: see turn.h. */
#include "sched/turn.h"

#include "model/stripe.h"

#define CAPACITY 32U

typedef struct {
    wk_turn_work *work;
    void *subject;
} job;

typedef struct {
    bool is_open;
    bool is_for_steps;
    const atomic_uint *awaited; /* or NULL */
    unsigned first;             /* both count on, and index the ring modulo its capacity */
    unsigned end;
    job ring[CAPACITY];
} turn_state;

static _Thread_local turn_state this_turn;

void wk_turn_begin(void)
{
    wk_stripe_claim();
    this_turn.is_open = true;
}

void wk_turn_begin_for_steps(void)
{
    this_turn.is_open = this_turn.is_for_steps = true;
}

bool wk_turn_takes(bool is_follow_on)
{
    return this_turn.is_open && (is_follow_on || !this_turn.is_for_steps);
}

void wk_turn_begin_waiting(const atomic_uint *awaited)
{
    wk_turn_begin();
    this_turn.awaited = awaited;
}

/* Relaxed: it only decides who runs the next batch. */
bool wk_turn_is_waiting(void)
{
    const atomic_uint *awaited = this_turn.awaited;
    return awaited && atomic_load_explicit(awaited, memory_order_relaxed) == 2;
}

bool wk_turn_is_open(void)
{
    return this_turn.is_open;
}

bool wk_turn_is_empty(void)
{
    return this_turn.first == this_turn.end;
}

wk_turn_answer wk_turn_add(wk_turn_work *work, void *subject)
{
    turn_state *turn = &this_turn;
    for (unsigned i = turn->first; i != turn->end; i++)
        if (turn->ring[i % CAPACITY].subject == subject)
            return WK_TURN_ALREADY_ADDED;
    if (!turn->is_open || turn->end - turn->first == CAPACITY)
        return WK_TURN_REFUSED;
    turn->ring[turn->end++ % CAPACITY] = (job){.work = work, .subject = subject};
    return WK_TURN_ADDED;
}

void wk_turn_end_within(uint64_t allowance_ns)
{
    turn_state *turn = &this_turn;
    /* A waiting thread does nothing for others once it has its answer. */
    uint64_t until_ns = turn->first != turn->end && !turn->awaited ? wk_now_ns() + allowance_ns : 0;
    turn->is_for_steps |= turn->awaited != NULL;
    while (turn->first != turn->end) {
        job next = turn->ring[turn->first++ % CAPACITY];
        next.work(next.subject, until_ns);
    }
    turn->is_open = turn->is_for_steps = false;
    turn->awaited = NULL;
}

void wk_turn_end(void)
{
    wk_turn_end_within(WK_TURN_ALLOWANCE_NS);
}
