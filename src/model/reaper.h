/* reaper.h: destroys models and instances, and makes extra ones, away from the threads that use
 * them. Each chore gets a thread of its own, so a backend that is slow to finalize one model holds
 * up no other. */
#pragma once

#include "model/alarm.h"

typedef struct wk_reaper wk_reaper;

/* Zero it and set `run`. */
typedef struct wk_chore {
    void (*run)(struct wk_chore *chore); /* may block, and may free the chore */
    wk_reaper *reaper;
    wk_alarm alarm;
} wk_chore;

WK_NODISCARD wk_error *wk_reaper_new(wk_reaper **out);

/* Every chore has begun. Waits for them to end. Accepts NULL. */
void wk_reaper_free(wk_reaper *reaper);

/* Thread: any; never blocks or fails. Its lock is the alarms'. The chore runs once. */
void wk_reaper_add(wk_reaper *reaper, wk_chore *chore);
