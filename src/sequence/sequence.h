/* sequence.h: one sequence of a roster, and the steps of its life. Only roster.c uses it. */
#pragma once

#include "sequence/roster.h"

typedef struct {
    wk_sequence_entry entry;
    bool is_open;
    bool has_slot;
    wk_lane *lane; /* NULL in the backlog */
    uint32_t slot;
    wk_list link;          /* in the backlog, or among the idle */
    wk_heap_node deadline; /* in the backlog: the earliest timeout of its requests */
    uint64_t idle_since_ns;

    /* These have the sequence as their queued.owner. */
    wk_request *ready;
    wk_list waiting;

    uint32_t running_count;
    wk_states *states;

    /* A request whose flags, and perhaps id, the server has changed. Its caller may submit it
     * again, so they are put back. */
    struct {
        wk_request *request;
        uint32_t flags;
        bool lacked_id;
        bool had_text_id;
    } altered;

    char text[]; /* of its id */
} wk_sequence;

/* An open sequence without requests, at the end of the backlog. */
WK_NODISCARD wk_error *wk_sequence_new(wk_roster *roster, wk_sequence_id id, wk_sequence **out);

void wk_sequence_close(wk_roster *roster, wk_sequence *sequence);

/* Puts the request among the waiting ones, before `place`. */
void wk_sequence_enqueue(wk_roster *roster, wk_sequence *sequence, wk_request *request,
                         wk_list *place);

/* The ready request leaves its lane's queue, and no longer counts as waiting. */
void wk_sequence_take_ready(wk_roster *roster, wk_sequence *sequence);

/* Puts back what the server has changed in a request that leaves. */
void wk_sequence_restore(wk_sequence *sequence, wk_request *request);

/* Drops a ready or waiting request. */
void wk_sequence_drop(wk_roster *roster, wk_sequence *sequence, wk_request *request,
                      wk_drop_reason reason);

/* The request after this ready or waiting one, or the first of them for NULL. NULL at the end. */
wk_request *wk_sequence_next(const wk_sequence *sequence, const wk_request *request);

/* A step is missing before `next`, which may be NULL. Drops what builds on it, and closes the
 * sequence unless a request starts it anew. */
void wk_sequence_break(wk_roster *roster, wk_sequence *sequence, wk_request *next,
                       wk_drop_reason reason);

/* Follows every change. Moves the sequence on as far as it can go, which may free it, and gives
 * the slots that are free to the backlog. */
void wk_sequence_settle(wk_roster *roster, wk_sequence *sequence, uint64_t now_ns);
