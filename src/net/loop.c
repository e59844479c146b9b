/* loop.c: see loop.h. libuv does the waiting. The mailbox and the timers have descriptors of their
 * own, because libuv's timers count milliseconds and its wake-up cannot tell whether a loop sleeps.
 */
#include "net/loop_io.h"
#include "net/watch.h"

#include "base/clock.h"
#include "base/thread.h"
#include "net/pace.h"

#include <assert.h>
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define MAX_OWED 8

typedef struct {
    wk_task *first;
    wk_task *last;
} task_queue;

struct wk_loop {
    /* Tasks from other threads, newest first, or &asleep. Posts release and the loop acquires. */
    _Alignas(WK_CACHE_LINE) _Atomic(wk_task *) mailbox;
    int wake_fd;
    unsigned index;
    atomic_uint connections; /* relaxed: it is only a hint */

    _Alignas(WK_CACHE_LINE) task_queue posted;
    task_queue deferred;
    wk_turn_hooks hooks;
    wk_pace pace;
    bool in_turn;
    bool stopping;
    uint64_t now_ns;
    char *scratch;

    wk_heap timers;
    uint64_t alarm_ns; /* when timer_fd fires; never later than the first timer */
    int timer_fd;

    uv_loop_t uv;
    uv_poll_t wake_poll;
    uv_poll_t timer_poll;
    bool has_uv;
    int watch_limit;
    bool has_thread;
    pthread_t thread;
    wk_task stop;
};

struct wk_loops {
    unsigned count;
    wk_loop *at[];
};

static wk_task asleep;
static _Thread_local wk_loop *current;

/* Loops whose wake-up this thread owes. */
static _Thread_local wk_loop *owed[MAX_OWED];
static _Thread_local unsigned owed_count;

wk_loop *wk_loop_current(void)
{
    return current;
}

unsigned wk_loop_index(const wk_loop *loop)
{
    return loop->index;
}

uint64_t wk_loop_now_ns(const wk_loop *loop)
{
    return loop->now_ns;
}

char *wk_loop_scratch(wk_loop *loop)
{
    assert(loop == current);
    return loop->scratch;
}

uv_loop_t *wk_loop_uv(wk_loop *loop)
{
    assert(loop == current || !loop->has_thread);
    return &loop->uv;
}

int *wk_loop_watch_limit(wk_loop *loop)
{
    return &loop->watch_limit;
}

atomic_uint *wk_loop_connections(wk_loop *loop)
{
    return &loop->connections;
}

/* ---- Tasks ---- */

static void enqueue(task_queue *queue, wk_task *task)
{
    task->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = task;
    queue->last = task;
}

static void run_tasks(wk_task *task)
{
    while (task) {
        wk_task *next = task->next;
        task->run(task);
        task = next;
    }
}

/* What these tasks add waits for the next turn, so that they cannot starve the sockets. */
static void run_queue(task_queue *queue)
{
    wk_task *first = queue->first;
    *queue = (task_queue){0};
    run_tasks(first);
}

static void run_mailbox(wk_loop *loop)
{
    if (!atomic_load_explicit(&loop->mailbox, memory_order_relaxed))
        return;
    wk_task *task = atomic_exchange_explicit(&loop->mailbox, NULL, memory_order_acquire);
    wk_task *oldest = NULL;
    while (task) {
        wk_task *older = task->next;
        task->next = oldest;
        oldest = task;
        task = older;
    }
    run_tasks(oldest);
}

void wk_loops_wake_owed(void)
{
    while (owed_count)
        eventfd_write(owed[--owed_count]->wake_fd, 1);
}

static void wake(wk_loop *loop)
{
    if (owed_count < MAX_OWED && loop->hooks.put_off && loop->hooks.put_off(wk_loops_wake_owed))
        owed[owed_count++] = loop;
    else
        eventfd_write(loop->wake_fd, 1);
}

void wk_loop_post(wk_loop *loop, wk_task *task)
{
    if (loop == current) {
        enqueue(&loop->posted, task);
        return;
    }
    wk_task *newest = atomic_load_explicit(&loop->mailbox, memory_order_relaxed);
    do
        task->next = newest == &asleep ? NULL : newest;
    while (!atomic_compare_exchange_weak_explicit(&loop->mailbox, &newest, task,
                                                  memory_order_release, memory_order_relaxed));
    if (newest == &asleep)
        wake(loop);
}

void wk_loop_defer(wk_loop *loop, wk_task *task)
{
    assert(loop == current);
    enqueue(&loop->deferred, task);
}

typedef struct {
    wk_task task;
    void (*run)(void *argument);
    void *argument;
    sem_t done;
} awaited_call;

static void run_call(wk_task *task)
{
    awaited_call *call = WK_CONTAINER_OF(task, awaited_call, task);
    call->run(call->argument);
    sem_post(&call->done);
}

void wk_loop_call(wk_loop *loop, void (*run)(void *argument), void *argument)
{
    assert(!current);
    awaited_call call = {.task.run = run_call, .run = run, .argument = argument};
    sem_init(&call.done, 0, 0);
    wk_loop_post(loop, &call.task);
    while (sem_wait(&call.done) != 0)
        continue;
    sem_destroy(&call.done);
}

static void on_wake(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    eventfd_t posts;
    eventfd_read(WK_CONTAINER_OF(poll, wk_loop, wake_poll)->wake_fd, &posts);
}

/* ---- Timers ---- */

void wk_timer_start(wk_loop *loop, wk_timer *timer, uint64_t deadline_ns)
{
    wk_timer_stop(loop, timer);
    /* Later than now_ns, so that a timer which restarts itself cannot hold the turn. */
    if (deadline_ns != WK_NEVER)
        wk_heap_insert(&loop->timers, &timer->node, WK_MAX(deadline_ns, loop->now_ns + 1));
}

void wk_timer_stop(wk_loop *loop, wk_timer *timer)
{
    assert(loop == current);
    if (wk_heap_has(&loop->timers, &timer->node))
        wk_heap_remove(&loop->timers, &timer->node);
}

bool wk_timer_running(const wk_loop *loop, const wk_timer *timer)
{
    return wk_heap_has(&loop->timers, &timer->node);
}

/* An alarm whose timer has stopped is left to go off: that is cheaper than moving it each time. */
static void set_alarm(wk_loop *loop)
{
    if (!loop->timers.min || loop->timers.min->key >= loop->alarm_ns)
        return;
    loop->alarm_ns = loop->timers.min->key;
    struct itimerspec alarm = {.it_value = {.tv_sec = (time_t)(loop->alarm_ns / WK_SECOND),
                                            .tv_nsec = (long)(loop->alarm_ns % WK_SECOND)}};
    timerfd_settime(loop->timer_fd, TFD_TIMER_ABSTIME, &alarm, NULL);
}

static void on_alarm(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    wk_loop *loop = WK_CONTAINER_OF(poll, wk_loop, timer_poll);
    uint64_t expiries;
    if (read(loop->timer_fd, &expiries, sizeof expiries) < 0)
        return;
    wk_loop_enter(loop);
    loop->alarm_ns = WK_NEVER;
    while (loop->timers.min && loop->timers.min->key <= loop->now_ns) {
        wk_timer *timer = WK_CONTAINER_OF(loop->timers.min, wk_timer, node);
        wk_heap_remove(&loop->timers, &timer->node);
        timer->fire(timer);
    }
}

/* ---- Turns ---- */

static void call_hook(void (*hook)(void))
{
    if (hook)
        hook();
}

void wk_loop_enter(wk_loop *loop)
{
    if (loop->in_turn)
        return;
    loop->in_turn = true;
    loop->now_ns = wk_now_ns();
    wk_task *expected = &asleep;
    atomic_compare_exchange_strong_explicit(&loop->mailbox, &expected, NULL, memory_order_relaxed,
                                            memory_order_relaxed);
    call_hook(loop->hooks.begin);
}

static bool has_tasks(const wk_loop *loop)
{
    wk_task *newest = atomic_load_explicit(&loop->mailbox, memory_order_relaxed);
    return loop->posted.first || loop->deferred.first || (newest && newest != &asleep);
}

/* True if the loop may sleep: from here on, a post will wake it. */
static bool fall_asleep(wk_loop *loop)
{
    if (has_tasks(loop))
        return false;
    wk_task *newest = NULL;
    return atomic_compare_exchange_strong_explicit(&loop->mailbox, &newest, &asleep,
                                                   memory_order_relaxed, memory_order_relaxed) ||
           newest == &asleep;
}

static bool poll_until(wk_loop *loop, uint64_t end_ns)
{
    do {
        uv_run(&loop->uv, UV_RUN_NOWAIT);
        if (loop->in_turn || has_tasks(loop))
            return true;
    } while (loop->hooks.may_poll() && wk_now_ns() < end_ns);
    return false;
}

static void await_events(wk_loop *loop)
{
    uint64_t poll_ns = loop->hooks.poll_ns;
    bool learns = poll_ns && loop->hooks.may_poll && loop->hooks.may_poll();
    uint64_t start_ns = learns ? wk_now_ns() : 0;
    if (learns && wk_pace_is_brisk(&loop->pace)) {
        bool found = poll_until(loop, start_ns + poll_ns);
        wk_pace_note(&loop->pace, found, true);
        if (found)
            return;
        learns = false;
    }
    uv_run(&loop->uv, fall_asleep(loop) ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    /* A sleep also holds the time to wake up, which a poll would not have needed. */
    if (learns && loop->in_turn)
        wk_pace_note(&loop->pace, loop->now_ns < start_ns + poll_ns + poll_ns / 2, false);
}

static void take_turn(wk_loop *loop)
{
    set_alarm(loop);
    await_events(loop);
    if (loop->in_turn)
        call_hook(loop->hooks.end);

    if (has_tasks(loop)) {
        if (loop->in_turn)
            call_hook(loop->hooks.begin);
        else
            wk_loop_enter(loop);
        run_queue(&loop->posted);
        run_mailbox(loop);
        run_queue(&loop->deferred);
        call_hook(loop->hooks.end);
    }
    loop->in_turn = false;
}

static void *run_loop(void *argument)
{
    wk_loop *loop = argument;
    current = loop;
    while (!loop->stopping || has_tasks(loop))
        take_turn(loop);
    current = NULL;
    return NULL;
}

static void on_stop(wk_task *task)
{
    WK_CONTAINER_OF(task, wk_loop, stop)->stopping = true;
}

/* ---- The group ---- */

static wk_error *watch(wk_loop *loop, int fd, uv_poll_t *poll, uv_poll_cb callback)
{
    int failure = fd < 0 ? -errno : wk_watch_init(loop, poll, fd);
    if (!failure)
        failure = uv_poll_start(poll, UV_READABLE, callback);
    return failure ? wk_errorf(WK_UNAVAILABLE, "%s", uv_strerror(failure)) : NULL;
}

static wk_error *start_loop(wk_loop *loop)
{
    loop->scratch = malloc(WK_LOOP_SCRATCH_SIZE);
    if (!loop->scratch)
        return wk_error_no_memory();
    int failure = wk_watch_init_loop(&loop->uv);
    if (failure)
        return wk_errorf(WK_UNAVAILABLE, "%s", uv_strerror(failure));
    loop->has_uv = true;

    loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    WK_TRY(watch(loop, loop->wake_fd, &loop->wake_poll, on_wake));
    loop->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    WK_TRY(watch(loop, loop->timer_fd, &loop->timer_poll, on_alarm));

    char name[32];
    snprintf(name, sizeof name, "whelk-loop-%u", loop->index);
    WK_TRY(wk_thread_start(&loop->thread, name, run_loop, loop));
    loop->has_thread = true;
    return NULL;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void free_loop(wk_loop *loop)
{
    if (loop->has_uv) {
        uv_walk(&loop->uv, close_handle, NULL);
        uv_run(&loop->uv, UV_RUN_DEFAULT);
        uv_loop_close(&loop->uv);
    }
    if (loop->wake_fd >= 0)
        close(loop->wake_fd);
    if (loop->timer_fd >= 0)
        close(loop->timer_fd);
    free(loop->scratch);
    free(loop);
}

static wk_error *add_loop(wk_loops *loops, const wk_turn_hooks *hooks)
{
    wk_loop *loop = aligned_alloc(WK_CACHE_LINE, sizeof *loop);
    if (!loop)
        return wk_error_no_memory();
    *loop = (wk_loop){.index = loops->count,
                      .hooks = hooks ? *hooks : (wk_turn_hooks){0},
                      .wake_fd = -1,
                      .timer_fd = -1,
                      .alarm_ns = WK_NEVER,
                      .stop.run = on_stop};
    loops->at[loops->count++] = loop;
    return start_loop(loop);
}

wk_error *wk_loops_new(unsigned count, const wk_turn_hooks *hooks, wk_loops **out)
{
    assert(count > 0);
    *out = NULL;
    wk_loops *loops = wk_zalloc(sizeof *loops + count * sizeof(wk_loop *));
    if (!loops)
        return wk_error_no_memory();
    while (loops->count < count) {
        wk_error *err = add_loop(loops, hooks);
        if (err) {
            wk_loops_free(loops);
            return wk_error_wrap(err, "cannot start an event loop");
        }
    }
    *out = loops;
    return NULL;
}

void wk_loops_stop(wk_loops *loops)
{
    for (unsigned i = 0; i < loops->count; i++)
        if (loops->at[i]->has_thread)
            wk_loop_post(loops->at[i], &loops->at[i]->stop);
    for (unsigned i = 0; i < loops->count; i++) {
        if (loops->at[i]->has_thread)
            pthread_join(loops->at[i]->thread, NULL);
        loops->at[i]->has_thread = false;
    }
}

void wk_loops_free(wk_loops *loops)
{
    if (!loops)
        return;
    wk_loops_stop(loops);
    for (unsigned i = 0; i < loops->count; i++)
        free_loop(loops->at[i]);
    free(loops);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

void wk_loops_await_callbacks(wk_loops *loops)
{
    for (unsigned i = 0; i < loops->count; i++)
        wk_loop_call(loops->at[i], do_nothing, NULL);
}

unsigned wk_loops_count(const wk_loops *loops)
{
    return loops->count;
}

wk_loop *wk_loops_at(const wk_loops *loops, unsigned index)
{
    return loops->at[index];
}
