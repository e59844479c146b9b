/* pages.h: anonymous mappings for large bodies, and the pool that keeps their pages from one
 * request to the next. Thread: any. A mapping is aligned to a page, and is not zeroed. */
#pragma once

#include "base/clock.h"
#include "net/loop.h"

/* The pool's size until wk_pages_tend, and its least after that. */
#define WK_PAGES_LEAST_POOL ((size_t)64 << 20)

/* A mapping that has not been used for this long goes back to the system. */
#define WK_PAGES_IDLE_NS (3 * WK_SECOND)

typedef struct {
    void *start; /* NULL for none */
    size_t size;

    /* A mapping from the pool has resident pages that its new user has not paid for with bytes. So
     * it counts towards the pool's size also while it is out. */
    bool is_pooled;
} wk_pages;

/* One from the pool, of this size or up to about twice that. */
wk_pages wk_pages_reuse(size_t size);

/* One whose pages are yet to be touched. */
wk_pages wk_pages_new(size_t size);

/* Keeps its contents without copying them, but may move it. On failure it is as it was. */
WK_NODISCARD bool wk_pages_grow(wk_pages *mapping, size_t size);

void wk_pages_free(wk_pages mapping);

/* Lets the pool grow to pool_bytes, and has the loop give back what lies idle. Its timer runs only
 * while something is kept. Call it once, and wk_pages_leave before the loop is freed. */
void wk_pages_tend(wk_loop *loop, size_t pool_bytes);
void wk_pages_leave(void);

/* Gives back all that is kept. */
void wk_pages_trim(void);
