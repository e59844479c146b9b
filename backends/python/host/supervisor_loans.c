/* supervisor_loans.c: lends a worker to a batch or a readiness check; see supervisor.h. */
#include "base/clock.h"
#include "base/thread.h"
#include "python/host/supervisor_internal.h"

#include <limits.h>

#define TURN_NS (100 * WK_MS)
#define MAX_ASKS 3

/* Under the lock. The keeper may not have noticed an end yet. */
static bool has_worker(const wk_py_supervisor *self)
{
    return self->worker && !wk_py_child_await(self->worker->child, 0);
}

/* Under the lock. */
static void end_loan(wk_py_supervisor *self)
{
    self->loans--;
    pthread_cond_broadcast(&self->changed);
}

/* Under the lender's lock. NULL if it has no worker, or the turn has not come in TURN_NS. The
 * worker may have ended by then. */
static wk_py_worker *await_turn(wk_py_supervisor *self, wk_py_supervisor *lender)
{
    wk_py_worker *worker = lender->worker;
    if (!has_worker(lender))
        return NULL;
    self->lender = lender;
    lender->loans++;
    wk_list_append(&lender->turns, &self->turn);
    if (lender->turns.next == &self->turn)
        return worker;
    uint64_t deadline_ns = wk_now_ns() + TURN_NS;
    while (lender->turns.next != &self->turn &&
           wk_cond_wait_until(&lender->changed, &lender->lock, deadline_ns))
        continue;
    if (lender->turns.next == &self->turn)
        return worker;
    wk_list_remove(&self->turn);
    end_loan(lender);
    return NULL;
}

/* The member with a worker and the fewest loans, locked; or NULL. */
static wk_py_supervisor *find_stand_in(wk_py_crew *crew)
{
    wk_py_supervisor *best = NULL;
    unsigned fewest = UINT_MAX;
    pthread_mutex_lock(&crew->lock);
    wk_list_each (link, &crew->members) {
        wk_py_supervisor *member = WK_CONTAINER_OF(link, wk_py_supervisor, crew_link);
        pthread_mutex_lock(&member->lock);
        if (has_worker(member) && member->loans < fewest) {
            best = member;
            fewest = member->loans;
        }
        pthread_mutex_unlock(&member->lock);
    }
    if (best)
        pthread_mutex_lock(&best->lock);
    pthread_mutex_unlock(&crew->lock);
    return best;
}

/* Under the lock. */
static wk_error *await_restart(wk_py_supervisor *self)
{
    while (!has_worker(self)) {
        if (self->cannot_start)
            return wk_errorf(WK_UNAVAILABLE, "%s", self->cause->message);
        if (!self->worker && wk_now_ns() >= self->overdue_ns)
            return wk_errorf(WK_UNAVAILABLE,
                             "%s, and its restart has taken more than %d s (stub-timeout-seconds)",
                             self->cause->message, self->program->settings->exit_timeout_s);
        wk_cond_wait_until(&self->changed, &self->lock, self->worker ? WK_NEVER : self->overdue_ns);
    }
    return NULL;
}

static wk_py_worker *try_own(wk_py_supervisor *self)
{
    pthread_mutex_lock(&self->lock);
    wk_py_worker *worker = await_turn(self, self);
    pthread_mutex_unlock(&self->lock);
    return worker;
}

/* No wait for a turn is long: the batch ahead may be calling its own model, and waiting for this
 * one, which a worker that has been restarted meanwhile can run. */
static wk_error *borrow_any(wk_py_supervisor *self, wk_py_worker **out)
{
    int timeout_s = self->program->settings->exit_timeout_s;
    uint64_t deadline_ns = wk_now_ns() + (uint64_t)timeout_s * WK_SECOND;
    do {
        wk_error *err = NULL;
        wk_py_supervisor *stand_in = self->crew ? find_stand_in(self->crew) : NULL;
        if (stand_in && wk_now_ns() < deadline_ns) {
            *out = await_turn(self, stand_in);
        } else if (stand_in) {
            err = wk_errorf(WK_UNAVAILABLE,
                            "a Python worker of model '%s' has ended, and the others have been "
                            "busy for %d s (stub-timeout-seconds)",
                            self->program->name, timeout_s);
        } else {
            pthread_mutex_lock(&self->lock);
            err = await_restart(self);
        }
        pthread_mutex_unlock(stand_in ? &stand_in->lock : &self->lock);
        WK_TRY(err);
    } while (!*out && !(*out = try_own(self)));
    return NULL;
}

wk_error *wk_py_supervisor_borrow(wk_py_supervisor *supervisor, wk_py_worker **out)
{
    *out = try_own(supervisor);
    if (!*out)
        WK_TRY(borrow_any(supervisor, out));
    supervisor->host = supervisor->lender == supervisor ? NULL : &(*out)->desk;
    if (supervisor->host)
        wk_py_desk_admit_guest(supervisor->host, supervisor->instance);
    return NULL;
}

void wk_py_supervisor_give_back(wk_py_supervisor *supervisor)
{
    wk_py_supervisor *lender = supervisor->lender;
    if (supervisor->host)
        wk_py_desk_dismiss_guest(supervisor->host);
    pthread_mutex_lock(&lender->lock);
    wk_list_remove(&supervisor->turn);
    end_loan(lender);
    pthread_mutex_unlock(&lender->lock);
}

bool wk_py_should_ask_again(const wk_py_worker *worker, const wk_py_message *answer, unsigned nth)
{
    return nth < MAX_ASKS && !answer->records.ptr && !wk_py_line_was_taken(&worker->line) &&
           wk_py_child_await(worker->child, 0);
}

wk_error *wk_py_supervisor_check_ready(wk_py_supervisor *supervisor)
{
    pthread_mutex_lock(&supervisor->lock);
    wk_py_worker *worker = supervisor->worker;
    wk_error *err = worker ? wk_py_worker_check_alive(worker) : wk_error_copy(supervisor->cause);
    bool asks = worker && !err && worker->has_readiness_check;
    supervisor->loans += asks;
    pthread_mutex_unlock(&supervisor->lock);
    if (asks) {
        err = wk_py_probe_ask(&worker->probe, worker->name);
        pthread_mutex_lock(&supervisor->lock);
        end_loan(supervisor);
        pthread_mutex_unlock(&supervisor->lock);
    }
    return err;
}
