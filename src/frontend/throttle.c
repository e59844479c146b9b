/* throttle.c: see throttle.h. The loop looks at the backlog after each response, and by a timer for
 * as long as the backlog holds the model. */
#include "frontend/throttle.h"

#include "net/limits.h"

#include <pthread.h>
#include <stdatomic.h>

#define LOOK_NS (2 * WK_MS)

/* For the responses that the loop has not come to yet, and again for those to be compressed. */
#define MAX_IN_TRANSIT ((size_t)8 << 20)

struct wk_throttle {
    /* The loop's. */
    wk_loop *loop;
    wk_backlog (*backlog)(void *owner); /* NULL once it is closed */
    void *owner;
    int call_count;
    bool is_behind; /* its calls are not among the eager ones */
    bool reader_holds;
    wk_timer timer;
    size_t last_backlog;
    uint64_t looked_ns;
    int64_t credit_ns; /* for how much longer the reader may hold the model */

    pthread_mutex_t lock;
    pthread_cond_t room;
    size_t in_transit; /* lock */
    bool is_holding;   /* lock; only the loop changes it */
};

/* The process's calls of decoupled models whose readers keep up. Relaxed: it is only a hint. */
static atomic_int eager_calls;

static void add_eager(int count)
{
    atomic_fetch_add_explicit(&eager_calls, count, memory_order_relaxed);
}

static void set_behind(wk_throttle *throttle, bool is_behind)
{
    if (throttle->is_behind != is_behind)
        add_eager(is_behind ? -throttle->call_count : throttle->call_count);
    throttle->is_behind = is_behind;
}

static int64_t patience_ns(const wk_throttle *throttle)
{
    uint64_t most_ns = wk_limits.stream_patience_ms * WK_MS;
    bool is_in_the_way =
        throttle->is_behind && atomic_load_explicit(&eager_calls, memory_order_relaxed) > 0;
    return (int64_t)(is_in_the_way ? WK_MIN(most_ns, WK_THROTTLE_COURTESY_NS) : most_ns);
}

static void settle_credit(wk_throttle *throttle, size_t backlog, uint64_t now_ns)
{
    size_t taken = throttle->last_backlog - WK_MIN(backlog, throttle->last_backlog);
    int64_t earned_ns = (int64_t)(taken * (WK_SECOND / WK_THROTTLE_PACE));
    int64_t spent_ns = throttle->reader_holds ? (int64_t)(now_ns - throttle->looked_ns) : 0;
    throttle->credit_ns = WK_MIN(throttle->credit_ns + earned_ns - spent_ns, patience_ns(throttle));
    throttle->last_backlog = backlog;
    throttle->looked_ns = now_ns;
}

static void look(wk_throttle *throttle, size_t arrived)
{
    wk_backlog backlog = throttle->backlog ? throttle->backlog(throttle->owner) : (wk_backlog){0};
    uint64_t now_ns = wk_loop_now_ns(throttle->loop);
    /* The calls of a closed stream are cancelled, so nobody waits for them. */
    set_behind(throttle, backlog.unread > WK_THROTTLE_BACKLOG || !throttle->backlog);
    settle_credit(throttle, backlog.unread, now_ns);
    throttle->reader_holds = backlog.unread > WK_THROTTLE_BACKLOG && throttle->credit_ns > 0;
    bool holds = throttle->reader_holds || backlog.unpacked > MAX_IN_TRANSIT;
    if (!holds)
        wk_timer_stop(throttle->loop, &throttle->timer);
    else if (!wk_timer_running(throttle->loop, &throttle->timer))
        wk_timer_start(throttle->loop, &throttle->timer, now_ns + LOOK_NS);

    pthread_mutex_lock(&throttle->lock);
    throttle->in_transit -= arrived;
    throttle->is_holding = holds;
    if (!holds && throttle->in_transit <= MAX_IN_TRANSIT / 2)
        pthread_cond_broadcast(&throttle->room);
    pthread_mutex_unlock(&throttle->lock);
}

static void on_timer(wk_timer *timer)
{
    look(WK_CONTAINER_OF(timer, wk_throttle, timer), 0);
}

wk_throttle *wk_throttle_new(wk_loop *loop, wk_backlog (*backlog)(void *owner), void *owner)
{
    wk_throttle *throttle = malloc(sizeof *throttle);
    if (!throttle)
        return NULL;
    *throttle = (wk_throttle){.loop = loop,
                              .backlog = backlog,
                              .owner = owner,
                              .credit_ns = (int64_t)(wk_limits.stream_patience_ms * WK_MS),
                              .timer.fire = on_timer};
    pthread_mutex_init(&throttle->lock, NULL);
    pthread_cond_init(&throttle->room, NULL);
    return throttle;
}

static void free_if_done(wk_throttle *throttle)
{
    if (throttle->backlog || throttle->call_count)
        return;
    pthread_cond_destroy(&throttle->room);
    pthread_mutex_destroy(&throttle->lock);
    free(throttle);
}

void wk_throttle_close(wk_throttle *throttle)
{
    if (!throttle)
        return;
    throttle->backlog = NULL;
    look(throttle, 0);
    free_if_done(throttle);
}

void wk_throttle_join(wk_throttle *throttle)
{
    if (!throttle || !throttle->is_behind)
        add_eager(1);
    if (throttle)
        throttle->call_count++;
}

void wk_throttle_part(wk_throttle *throttle)
{
    if (!throttle || !throttle->is_behind)
        add_eager(-1);
    if (!throttle)
        return;
    throttle->call_count--;
    free_if_done(throttle);
}

void wk_throttle_enter(wk_throttle *throttle, size_t size)
{
    bool may_wait = !wk_loop_current();
    wk_loops_wake_owed();
    pthread_mutex_lock(&throttle->lock);
    while (may_wait && (throttle->is_holding || throttle->in_transit > MAX_IN_TRANSIT))
        pthread_cond_wait(&throttle->room, &throttle->lock);
    throttle->in_transit += size;
    pthread_mutex_unlock(&throttle->lock);
}

void wk_throttle_leave(wk_throttle *throttle, size_t size)
{
    look(throttle, size);
}
