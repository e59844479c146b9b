/* throttle.h: makes a decoupled model keep to the pace of the caller who reads its responses.
 *
 * While a reply stream has more than WK_THROTTLE_BACKLOG bytes unread, a backend that sends it a
 * response waits in that call. A reader has to earn the time: a second for each WK_THROTTLE_PACE
 * bytes that it takes, with at most wk_limits.stream_patience_ms in hand. While a caller who keeps
 * up has a decoupled request in progress, and so may be waiting for the same model, that is at most
 * WK_THROTTLE_COURTESY_NS. Behind a slower reader the backlog grows, and the stream's owner ends
 * the stream past wk_limits.stream_backlog or the budget.
 *
 * Thread: the stream's loop, unless said otherwise. */
#pragma once

#include "base/clock.h"
#include "net/loop.h"

#define WK_THROTTLE_BACKLOG ((size_t)16 << 20)
#define WK_THROTTLE_PACE ((size_t)4 << 20)
#define WK_THROTTLE_COURTESY_NS (50 * WK_MS)

typedef struct wk_throttle wk_throttle;

typedef struct {
    size_t unread;   /* bytes that wait for the reader */
    size_t unpacked; /* and for the compressor, which holds the model at no cost to the reader */
} wk_backlog;

/* NULL without memory. */
wk_throttle *wk_throttle_new(wk_loop *loop, wk_backlog (*backlog)(void *owner), void *owner);

/* The owner is done: nothing waits any more, and backlog is not called again. Accepts NULL. */
void wk_throttle_close(wk_throttle *throttle);

/* ---- For call.c ---- */

/* A call of a decoupled model begins, and ends. throttle is NULL for one that has none. */
void wk_throttle_join(wk_throttle *throttle);
void wk_throttle_part(wk_throttle *throttle);

/* Thread: any. Waits for room, unless the thread is a loop's, and counts a response of this size as
 * on its way to the loop. */
void wk_throttle_enter(wk_throttle *throttle, size_t size);

/* That response has been given to the owner, or dropped. */
void wk_throttle_leave(wk_throttle *throttle, size_t size);
