/* problems.h: lets the code that refuses a model at its first problem also list them all.
 * A load stops at the first. `whelk check` runs the same code on a thread that collects. */
#pragma once

#include "base/error.h"

typedef struct wk_collector {
    void (*take)(struct wk_collector *self, wk_error *err);
} wk_collector;

/* Borrows collector for the calling thread, until the next call. NULL ends that. */
void wk_problems_collect(wk_collector *collector);
bool wk_problems_are_collected(void);

/* Takes err. Returns it, unless this thread collects; lack of memory is always returned. */
WK_NODISCARD wk_error *wk_problem(wk_error *err);

/* As WK_TRY, for a step that what follows can do without. */
#define WK_CHECK(expression) WK_TRY(wk_problem(expression))
