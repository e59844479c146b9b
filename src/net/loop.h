/* loop.h: event loops, one thread each, with a mailbox and precise timers.
 *
 * A loop works in turns:
 *   1. the begin hook; every ready connection is read and due timers fire; the end hook;
 *   2. the begin hook; posted tasks run; each connection with output is written once; the end hook.
 * So every callback of a loop runs between the two hooks, and what the first end hook posts is
 * answered in the same turn. A loop never sleeps between the hooks or with work left, and it never
 * wakes without cause. No callback may block. */
#pragma once

#include "base/error.h"
#include "base/heap.h"

typedef struct wk_loop wk_loop;
typedef struct wk_loops wk_loops;

/* The functions run on the loop's thread, and each may be NULL. */
typedef struct {
    void (*begin)(void); /* always in a pair with end */
    void (*end)(void);

    /* On a thread that posts: true if it has more to post at once, and will run `work` after that.
     * A loop that shares its CPU would otherwise interrupt it at each post. */
    bool (*put_off)(void (*work)(void));

    /* While events follow each other closely (see pace.h) and may_poll agrees, a loop polls for up
     * to poll_ns before it sleeps. */
    bool (*may_poll)(void);
    uint64_t poll_ns;
} wk_turn_hooks;

/* Thread: any. Wakes the loops that this thread has put off waking, as it must before it waits for
 * one. */
void wk_loops_wake_owed(void);

/* ---- A group of loops. Thread: one that is not among them. ---- */

/* Starts count threads. hooks is copied, and may be NULL. */
WK_NODISCARD wk_error *wk_loops_new(unsigned count, const wk_turn_hooks *hooks, wk_loops **out);

/* Runs every task posted so far, and those that they post, and ends the threads. Listeners and
 * connections must be gone. A task posted later does not run. Harmless the second time. */
void wk_loops_stop(wk_loops *loops);

/* Stops the loops if need be. Every wk_loop_post must have returned. Accepts NULL. */
void wk_loops_free(wk_loops *loops);

/* Returns once each loop has left the callback that it was in. What loops only borrow for one
 * callback can thus be replaced and then freed, with no lock on their side. */
void wk_loops_await_callbacks(wk_loops *loops);

/* Thread: any. */
unsigned wk_loops_count(const wk_loops *loops);
wk_loop *wk_loops_at(const wk_loops *loops, unsigned index);

/* ---- One loop ---- */

/* The loop that the calling thread runs, or NULL. */
wk_loop *wk_loop_current(void);

/* Thread: any. Its place in its group. */
unsigned wk_loop_index(const wk_loop *loop);

/* Thread: the loop's. wk_now_ns() at the start of this turn; costs nothing. */
uint64_t wk_loop_now_ns(const wk_loop *loop);

#define WK_LOOP_SCRATCH_SIZE ((size_t)256 << 10)

/* Thread: the loop's. Room to read into, so that an idle connection needs no buffer of its own.
 * Its contents last until the current callback of the loop returns. */
char *wk_loop_scratch(wk_loop *loop);

/* ---- Tasks ---- */

/* Lives inside its owner, which sets run; find the owner with WK_CONTAINER_OF. */
typedef struct wk_task {
    void (*run)(struct wk_task *task);
    struct wk_task *next;
} wk_task;

/* Thread: any. Cannot fail. run is called once on the loop, never inside this call; it may free the
 * task or post it again. Until then the task must stay, and must not be posted. One thread's tasks
 * run in order. Only the first post to a sleeping loop makes a system call, and a post from the
 * loop's own thread is two stores. */
void wk_loop_post(wk_loop *loop, wk_task *task);

/* Thread: not a loop's. Runs a function on the loop and waits for it. */
void wk_loop_call(wk_loop *loop, void (*run)(void *argument), void *argument);

/* ---- Timers. Thread: the loop's. ---- */

/* Lives inside its owner: zero it and set fire. It must be stopped before it is freed. */
typedef struct wk_timer {
    void (*fire)(struct wk_timer *timer);
    wk_heap_node node;
} wk_timer;

/* Fires once, as soon as wk_now_ns() has reached deadline_ns, and never inside this call. Moves a
 * timer that is running; WK_NEVER stops it. Cannot fail, and makes a system call only for a
 * deadline earlier than any that the loop already waits for. */
void wk_timer_start(wk_loop *loop, wk_timer *timer, uint64_t deadline_ns);

/* Harmless for a timer that is not running. */
void wk_timer_stop(wk_loop *loop, wk_timer *timer);
bool wk_timer_running(const wk_loop *loop, const wk_timer *timer);
