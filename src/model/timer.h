/* timer.h: a thread that calls functions at set times, to the microsecond. It sleeps until the
 * next one is due. Its lock is the last in every lock order, and no callback runs under it. */
#pragma once

#include "base/error.h"
#include "base/heap.h"

typedef struct wk_timers wk_timers;

/* Zero it and set `fire`. */
typedef struct wk_timer {
    void (*fire)(struct wk_timer *timer); /* may free the timer, or arm it again */
    wk_heap_node node;
} wk_timer;

WK_NODISCARD wk_error *wk_timers_new(const char *name, wk_timers **out);

/* No timer may be armed. Accepts NULL. */
void wk_timers_free(wk_timers *timers);

/* Thread: any. The timer fires once, at due_ns or at the earlier time that it is armed for. */
void wk_timer_arm(wk_timers *timers, wk_timer *timer, uint64_t due_ns);

/* Thread: any but the timers' own. Afterwards the timer is neither armed nor firing. */
void wk_timer_stop(wk_timers *timers, wk_timer *timer);
