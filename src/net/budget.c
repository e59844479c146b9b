/* budget.c: see budget.h. Every atomic is relaxed, since it is only a sum. */
#include "net/budget.h"

#include "net/loop.h"

#include <stdatomic.h>
#include <stdio.h>

#define STEPS 256
#define SMALLEST_STEP ((ptrdiff_t)64 << 10)

static struct {
    _Alignas(WK_CACHE_LINE) atomic_ptrdiff_t total;
    _Alignas(WK_CACHE_LINE) atomic_ptrdiff_t limit;
    atomic_ptrdiff_t step;
} budget = {.limit = PTRDIFF_MAX, .step = PTRDIFF_MAX / STEPS};

/* A loop holds the sum of the two. The second is what the total knows of, in whole steps. */
static _Thread_local ptrdiff_t unreported;
static _Thread_local ptrdiff_t reported;

static char refusal_text[192];
static const wk_error refusal = {
    .code = WK_UNAVAILABLE, .is_static = true, .message = refusal_text};

static ptrdiff_t value_of(const atomic_ptrdiff_t *shared)
{
    return atomic_load_explicit(shared, memory_order_relaxed);
}

void wk_budget_set(size_t bytes)
{
    ptrdiff_t limit = (ptrdiff_t)WK_MIN(bytes, (size_t)PTRDIFF_MAX);
    snprintf(refusal_text, sizeof refusal_text,
             "the requests in progress exceed the limit of %zu bytes that their bodies and replies "
             "share; try again later",
             bytes);
    atomic_store_explicit(&budget.limit, limit, memory_order_relaxed);
    atomic_store_explicit(&budget.step, WK_MAX(limit / STEPS, SMALLEST_STEP), memory_order_relaxed);
}

void wk_budget_add(ptrdiff_t bytes)
{
    atomic_fetch_add_explicit(&budget.total, bytes, memory_order_relaxed);
}

static WK_COLD void report(ptrdiff_t step)
{
    ptrdiff_t held = reported + unreported;
    ptrdiff_t due = held > 0 ? held - held % step : held;
    wk_budget_add(due - reported);
    reported = due;
    unreported = held - due;
}

void wk_budget_add_small(ptrdiff_t bytes)
{
    if (!wk_loop_current()) {
        wk_budget_add(bytes);
        return;
    }
    ptrdiff_t step = value_of(&budget.step);
    unreported += bytes;
    if ((size_t)unreported >= (size_t)step) /* or negative */
        report(step);
}

wk_error *wk_budget_check(void)
{
    return value_of(&budget.total) > value_of(&budget.limit) ? (wk_error *)&refusal : NULL;
}

wk_error *wk_budget_check_small(void)
{
    return reported > 0 ? wk_budget_check() : NULL;
}

wk_error *wk_budget_check_claim(uint64_t bytes)
{
    ptrdiff_t limit = value_of(&budget.limit);
    return limit < PTRDIFF_MAX && bytes > (uint64_t)limit ? (wk_error *)&refusal : NULL;
}
