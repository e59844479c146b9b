/* pace.h: learns whether a loop's next event is worth polling for instead of sleeping.
 *
 * Waking a sleeping CPU takes 10 to 50 microseconds, several times what a small request costs. A
 * caller that sends its next request at once is served that much sooner by a loop that stays awake.
 * Any other traffic would only burn CPU time, so a loop has to earn its polling with short waits.
 * A zeroed wk_pace has earned nothing. */
#pragma once

#include "base/defs.h"

typedef struct {
    int credit;
} wk_pace;

#define WK_PACE_ENTRY 8
#define WK_PACE_MAX_CREDIT 256

/* So at most one poll in this many waits is in vain, whatever the traffic. */
#define WK_PACE_MISS_CHARGE 64

static inline bool wk_pace_is_brisk(const wk_pace *pace)
{
    return pace->credit >= WK_PACE_ENTRY;
}

/* A wait has ended, soon enough for polling to pay or not. */
static inline void wk_pace_note(wk_pace *pace, bool was_short, bool polled)
{
    if (was_short)
        pace->credit = WK_MIN(pace->credit + 1, WK_PACE_MAX_CREDIT);
    else if (polled)
        pace->credit -= WK_PACE_MISS_CHARGE;
    else
        pace->credit = WK_MIN(pace->credit, 0);
}
