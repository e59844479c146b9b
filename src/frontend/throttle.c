/* throttle.c: see throttle.h. The loop looks at the backlog after each response, and by a timer for
 * as long as the backlog holds the model. */
#include "frontend/throttle.h"

#include <pthread.h>

#define LOOK_NS (2 * WK_MS)

/* For the responses that the loop has not come to yet. */
#define MAX_IN_TRANSIT ((size_t)8 << 20)

struct wk_throttle {
    /* The loop's. */
    wk_loop *loop;
    size_t (*backlog)(void *owner); /* NULL once it is closed */
    void *owner;
    unsigned references;
    wk_timer timer;
    size_t last_backlog;
    uint64_t looked_ns;
    int64_t credit_ns; /* for how much longer the reader may hold the model */

    pthread_mutex_t lock;
    pthread_cond_t room;
    size_t in_transit; /* lock */
    bool is_holding;   /* lock; only the loop changes it */
};

static void settle_credit(wk_throttle *throttle, size_t backlog, uint64_t now_ns)
{
    size_t taken = throttle->last_backlog - WK_MIN(backlog, throttle->last_backlog);
    int64_t earned_ns = (int64_t)(taken * (WK_SECOND / WK_THROTTLE_PACE));
    int64_t spent_ns = throttle->is_holding ? (int64_t)(now_ns - throttle->looked_ns) : 0;
    throttle->credit_ns =
        WK_MIN(throttle->credit_ns + earned_ns - spent_ns, (int64_t)WK_THROTTLE_PATIENCE_NS);
    throttle->last_backlog = backlog;
    throttle->looked_ns = now_ns;
}

static void look(wk_throttle *throttle, size_t arrived)
{
    size_t backlog = throttle->backlog ? throttle->backlog(throttle->owner) : 0;
    uint64_t now_ns = wk_loop_now_ns(throttle->loop);
    settle_credit(throttle, backlog, now_ns);
    bool holds = backlog > WK_THROTTLE_BACKLOG && throttle->credit_ns > 0;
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

wk_throttle *wk_throttle_new(wk_loop *loop, size_t (*backlog)(void *owner), void *owner)
{
    wk_throttle *throttle = malloc(sizeof *throttle);
    if (!throttle)
        return NULL;
    *throttle = (wk_throttle){.loop = loop,
                              .backlog = backlog,
                              .owner = owner,
                              .references = 1,
                              .credit_ns = WK_THROTTLE_PATIENCE_NS,
                              .timer.fire = on_timer};
    pthread_mutex_init(&throttle->lock, NULL);
    pthread_cond_init(&throttle->room, NULL);
    return throttle;
}

void wk_throttle_close(wk_throttle *throttle)
{
    if (!throttle)
        return;
    throttle->backlog = NULL;
    look(throttle, 0);
    wk_throttle_unref(throttle);
}

wk_throttle *wk_throttle_ref(wk_throttle *throttle)
{
    throttle->references++;
    return throttle;
}

void wk_throttle_unref(wk_throttle *throttle)
{
    if (--throttle->references)
        return;
    pthread_cond_destroy(&throttle->room);
    pthread_mutex_destroy(&throttle->lock);
    free(throttle);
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
