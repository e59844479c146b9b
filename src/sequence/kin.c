/* kin.c: see internal.h. A ring holds no references: a sequencer leaves it before it is freed. */
#include "sequence/internal.h"

#include "base/clock.h"

static pthread_mutex_t kin_lock = PTHREAD_MUTEX_INITIALIZER;

static wk_sequencer *next_of(const wk_sequencer *sequencer)
{
    return WK_CONTAINER_OF(sequencer->kin.next, wk_sequencer, kin);
}

static void note_kin(wk_sequencer *sequencer)
{
    atomic_store_explicit(&sequencer->has_kin, next_of(sequencer) != sequencer,
                          memory_order_relaxed);
}

static void stop_waiting(wk_sequencer *sequencer)
{
    sequencer->forming.rules.max_delay_us = 0;
    sequencer->awaited_seated = sequencer->awaited_backlog = 0;
}

void wk_kin_join(wk_sequencer *sequencer, wk_sequencer *successor)
{
    pthread_mutex_lock(&kin_lock);
    wk_list_append(&sequencer->kin, &successor->kin);
    note_kin(sequencer);
    note_kin(successor);
    wk_dispatcher_lock(sequencer->dispatcher);
    sequencer->standing = WK_SEQUENCER_REPLACED;
    stop_waiting(sequencer);
    wk_sequencer_commit(sequencer);
    pthread_mutex_unlock(&kin_lock);
}

void wk_kin_leave(wk_sequencer *sequencer)
{
    pthread_mutex_lock(&kin_lock);
    wk_sequencer *next = next_of(sequencer);
    wk_list_remove(&sequencer->kin);
    note_kin(next);
    pthread_mutex_unlock(&kin_lock);
}

/* Nothing waits for more requests afterwards. */
static void change_all(wk_sequencer *sequencer, void (*change)(wk_sequencer *))
{
    pthread_mutex_lock(&kin_lock);
    wk_sequencer *at = sequencer;
    do {
        wk_dispatcher_lock(at->dispatcher);
        change(at);
        stop_waiting(at);
        wk_sequencer_commit(at);
    } while ((at = next_of(at)) != sequencer);
    pthread_mutex_unlock(&kin_lock);
}

static void drain(wk_sequencer *sequencer)
{
    sequencer->is_draining = true;
}

static void unload(wk_sequencer *sequencer)
{
    sequencer->standing = WK_SEQUENCER_UNLOADED;
    sequencer->roster.evicts_idle = true;
}

void wk_kin_drain(wk_sequencer *sequencer)
{
    change_all(sequencer, drain);
}

void wk_kin_unload(wk_sequencer *sequencer)
{
    change_all(sequencer, unload);
}

size_t wk_kin_count_sequences(wk_sequencer *sequencer)
{
    size_t count = 0;
    pthread_mutex_lock(&kin_lock);
    wk_sequencer *at = sequencer;
    do {
        wk_dispatcher_lock(at->dispatcher);
        count += at->roster.live_count;
        wk_dispatcher_unlock(at->dispatcher);
    } while ((at = next_of(at)) != sequencer);
    pthread_mutex_unlock(&kin_lock);
    return count;
}

wk_model *wk_kin_find(wk_sequencer *sequencer, wk_sequence_id id)
{
    wk_model *found = NULL;
    pthread_mutex_lock(&kin_lock);
    for (wk_sequencer *at = next_of(sequencer); at != sequencer && !found; at = next_of(at)) {
        wk_dispatcher_lock(at->dispatcher);
        /* Any other may have lost its last reference. A request that was made for an older load
         * precedes every one that was made for the current one, so it has no business there. */
        if (at->holds_model && wk_roster_has(&at->roster, id))
            found = wk_model_ref(at->model);
        wk_dispatcher_unlock(at->dispatcher);
    }
    pthread_mutex_unlock(&kin_lock);
    return found;
}

bool wk_kin_close(wk_sequencer *sequencer, wk_sequence_id id)
{
    bool was_open = false;
    pthread_mutex_lock(&kin_lock);
    for (wk_sequencer *at = next_of(sequencer); at != sequencer; at = next_of(at)) {
        wk_dispatcher_lock(at->dispatcher);
        if (at->holds_model && wk_roster_has(&at->roster, id)) {
            was_open = true;
            wk_roster_close(&at->roster, id, wk_now_ns());
            wk_sequencer_commit(at);
        } else {
            wk_dispatcher_unlock(at->dispatcher);
        }
    }
    pthread_mutex_unlock(&kin_lock);
    return was_open;
}
