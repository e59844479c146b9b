/* budget.h: the bytes that all peers together make the process hold: requests that are arriving,
 * queued or running, and replies that are unread. Thread: any.
 *
 * Large amounts go straight into one shared sum. Small ones stay with their loop, which reports
 * them in whole steps of a 256th of the budget. So small requests share no cache line, and
 * each loop has room for a step of them even while large ones have taken all of the budget. */
#pragma once

#include "base/error.h"

/* Before any loop starts. Until then there is no limit. */
void wk_budget_set(size_t bytes);

/* Counts bytes that are held already; a negative number gives them back. */
void wk_budget_add(ptrdiff_t bytes);

/* The same for small amounts, which should be given back on the thread that counted them. */
void wk_budget_add_small(ptrdiff_t bytes);

/* Each fails if more is counted than the budget allows; the second only if this loop also holds a
 * step. The error is WK_UNAVAILABLE, names the budget, and is static. */
WK_NODISCARD wk_error *wk_budget_check(void);
WK_NODISCARD wk_error *wk_budget_check_small(void);

/* The same error for a size that would exceed the budget all by itself. */
WK_NODISCARD wk_error *wk_budget_check_claim(uint64_t bytes);

/* For small amounts that vary: counts `due` in place of *counted. */
static inline void wk_budget_recount(size_t *counted, size_t due)
{
    if (due != *counted)
        wk_budget_add_small((ptrdiff_t)due - (ptrdiff_t)*counted);
    *counted = due;
}
