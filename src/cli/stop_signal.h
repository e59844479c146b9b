/* stop_signal.h: waits for SIGTERM or SIGINT, and then sees to it that the process ends in time,
 * even if a model hangs while it loads or runs. Further signals change nothing. */
#pragma once

#include "base/error.h"

typedef struct wk_stop_signal wk_stop_signal;

/* Call it before any other thread starts: it blocks both signals, and threads inherit that.
 * overdue runs on another thread, if wk_stop_signal_free has not been called within patience_ns of
 * the signal; it should end the process. */
WK_NODISCARD wk_error *wk_stop_signal_new(uint64_t patience_ns, void (*overdue)(void *argument),
                                          void *argument, wk_stop_signal **out);

/* Returns when the signal came, by wk_now_ns; or 0 once deadline_ns has passed without one. */
uint64_t wk_stop_signal_wait(wk_stop_signal *stop, uint64_t deadline_ns);

/* The signals stay blocked. Accepts NULL. */
void wk_stop_signal_free(wk_stop_signal *stop);
