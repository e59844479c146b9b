/* turn.c: see turn.h. */
#include "sched/turn.h"

#define CAPACITY 32U

typedef struct {
    wk_turn_work *work;
    void *subject;
} job;

typedef struct {
    bool is_open;
    unsigned first; /* both count on, and index the ring modulo its capacity */
    unsigned end;
    job ring[CAPACITY];
} turn_state;

static _Thread_local turn_state this_turn;

void wk_turn_begin(void)
{
    this_turn.is_open = true;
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

void wk_turn_end(void)
{
    turn_state *turn = &this_turn;
    uint64_t until_ns = turn->first != turn->end ? wk_now_ns() + WK_TURN_ALLOWANCE_NS : 0;
    while (turn->first != turn->end) {
        job next = turn->ring[turn->first++ % CAPACITY];
        next.work(next.subject, until_ns);
    }
    turn->is_open = false;
}
