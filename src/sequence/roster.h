/* roster.h: a model's live sequences: which has a slot on which instance, which wait for one, and
 * whose request may run next. Not thread-safe. It reads no clock and runs no callback: callers say
 * what time it is, and answer the requests that it drops.
 *
 * A request waits in its sequence, is ready once the one before it is out of the way, and then
 * runs. Only a ready or running request has its control inputs and states. */
#pragma once

#include "sched/order.h"
#include "sequence/controls.h"
#include "sequence/lane.h"
#include "sequence/state.h"

typedef enum {
    WK_DROP_CANCELLED,
    WK_DROP_ORPHANED, /* another request of its sequence was cancelled */
    WK_DROP_TIMED_OUT,
    WK_DROP_NO_MEMORY,
    WK_DROP_REASON_COUNT,
} wk_drop_reason;

typedef struct {
    wk_lane *lanes; /* by instance */
    uint32_t lane_count;
    wk_controls controls;
    wk_state_forms forms;
    uint64_t idle_us;
    bool is_iterative;
    bool awaits_release; /* a request is not ready before its predecessor's release */
    bool holds_slot;     /* a slot is not free before its last request's release */
    bool preserves_order;
    bool evicts_idle; /* no more requests are expected, so the backlog need not wait for them */
    wk_order order;

    wk_sequence_table open; /* those that can take more requests */
    size_t live_count;      /* those, and the ones that are finishing */
    wk_list backlog;        /* oldest first; each has a request */
    wk_heap backlog_deadlines;
    wk_list idle;           /* longest idle first */
    size_t seated_waiting;  /* requests that have not begun to run, */
    size_t backlog_waiting; /* with a slot and without */
    uint64_t made_id;
    wk_list dropped[WK_DROP_REASON_COUNT]; /* by queued.link, and yet to be answered */
    wk_list finished;                      /* the same way, and yet to be handed back */
} wk_roster;

/* Borrows the model. After a failure too, wk_roster_fini cleans up. */
WK_NODISCARD wk_error *wk_roster_init(wk_roster *roster, const wk_model *model);

/* No request is left. */
void wk_roster_fini(wk_roster *roster);

static inline bool wk_roster_has(const wk_roster *roster, wk_sequence_id id)
{
    return wk_sequence_table_find(&roster->open, id) != NULL;
}

/* Takes a request that starts a sequence or whose sequence is open. One without an id gets one. */
WK_NODISCARD wk_error *wk_roster_add(wk_roster *roster, wk_request *request, uint64_t now_ns);

/* The slot of a ready request. */
uint32_t wk_roster_slot(const wk_request *request);

/* The lane of a running request. */
wk_lane *wk_roster_lane(const wk_request *request);

/* A ready request has been put in a batch. */
void wk_roster_start(wk_roster *roster, wk_request *request, uint64_t now_ns);

/* A running request has been released. Returns whether its caller may have it back now. If not, it
 * will be among the finished once its execution has returned. */
bool wk_roster_release(wk_roster *roster, wk_request *request, uint64_t now_ns);

/* A running request has been released to run again. */
void wk_roster_reschedule(wk_roster *roster, wk_request *request, uint64_t now_ns);

/* The execution on this lane has returned. */
void wk_roster_finish(wk_roster *roster, wk_lane *lane, uint64_t now_ns);

/* Unless the request runs or has left, drops it and ends its sequence. */
void wk_roster_drop(wk_roster *roster, wk_request *request, wk_drop_reason reason, uint64_t now_ns);

/* The sequence, if it is open, takes no more requests. Those that it has will run. */
void wk_roster_close(wk_roster *roster, wk_sequence_id id, uint64_t now_ns);

/* Ends the sequences that have been idle, or in the backlog, for too long. */
void wk_roster_expire(wk_roster *roster, uint64_t now_ns);

/* When there is next something to expire, 0 if there is something to answer or to hand back, or
 * WK_NEVER. */
uint64_t wk_roster_next_deadline(const wk_roster *roster);
