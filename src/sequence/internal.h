/* internal.h: what sequencer.c shares with kin.c. */
#pragma once

#include "model/model.h"
#include "sequence/forming.h"

typedef enum {
    WK_SEQUENCER_CURRENT,
    WK_SEQUENCER_REPLACED, /* it keeps its model loaded for as long as a sequence is open */
    WK_SEQUENCER_UNLOADED,
} wk_sequencer_standing;

typedef struct {
    wk_scheduler scheduler;
    wk_batch_source source;
    wk_model *model;
    wk_dispatcher *dispatcher;
    wk_alarm alarm;

    wk_list kin; /* kin.c's lock; a ring of the loads of this model version that are in memory */
    atomic_bool has_kin; /* relaxed: it is set before the newer load is published */

    /* Under the dispatcher's lock. */
    wk_roster roster;
    wk_forming forming;
    wk_sequencer_standing standing;
    bool holds_model;
    bool is_draining;
    bool is_closing;
    uint64_t alarm_due_ns;
    size_t awaited_seated;  /* nothing runs until this many requests wait in slots, */
    size_t awaited_backlog; /* and this many in the backlog */
} wk_sequencer;

/* sequencer.c: under the lock, after a change from outside. Starts what can run, and unlocks.
 * The sequencer may be gone afterwards, unless the caller has a reference or kin.c's lock. */
void wk_sequencer_commit(wk_sequencer *sequencer);

/* kin.c: a sequence ends on the load of the model that it began on, because that is where its state
 * is, be it in the backend or in the server. Lock order: kin, then one dispatcher. Each of these
 * takes both, and concerns every load in the sequencer's ring. */

/* The successor has served nothing yet. */
void wk_kin_join(wk_sequencer *sequencer, wk_sequencer *successor);
void wk_kin_leave(wk_sequencer *sequencer);

void wk_kin_drain(wk_sequencer *sequencer);
void wk_kin_unload(wk_sequencer *sequencer);
size_t wk_kin_count_sequences(wk_sequencer *sequencer);

/* A new reference to the other load on which this sequence is open, or NULL. */
wk_model *wk_kin_find(wk_sequencer *sequencer, wk_sequence_id id);

/* Closes this sequence on the other loads. Returns whether it was open on one. */
bool wk_kin_close(wk_sequencer *sequencer, wk_sequence_id id);
