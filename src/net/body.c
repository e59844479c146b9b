/* body.c: see body.h. A header lies just before each body. */
#include "net/body.h"

#include "base/pool.h"
#include "net/budget.h"
#include "net/pages.h"

#include <string.h>

#define OVERHEAD (WK_BODY_ALIGNMENT + WK_BODY_PADDING)
#define SMALLEST_BLOCK ((size_t)4 << 10)
#define LARGEST_BODY ((size_t)1 << 56)

/* What a claim gets before any of its bytes have come. */
#define FIRST_ROOM ((size_t)64 << 10)

typedef struct {
    wk_pages block;
    size_t charged;
    wk_pool *pool; /* NULL for a mapping */
} header;

_Static_assert(sizeof(header) <= WK_BODY_ALIGNMENT, "the header fits before an aligned body");

static wk_pool small_pools[] = {WK_POOL_INIT(SMALLEST_BLOCK), WK_POOL_INIT(WK_BODY_LARGEST_BLOCK)};

static header *header_of(const void *body)
{
    return (header *)(void *)((char *)body - WK_BODY_ALIGNMENT);
}

/* NULL if block has no start. */
static void *open_body(wk_pages block, wk_pool *pool)
{
    if (!block.start)
        return NULL;
    *(header *)block.start = (header){.block = block, .pool = pool};
    return (char *)block.start + WK_BODY_ALIGNMENT;
}

static bool is_small(size_t size)
{
    return size <= WK_BODY_LARGEST_BLOCK - OVERHEAD;
}

static void *reuse(size_t size)
{
    return size <= LARGEST_BODY ? open_body(wk_pages_reuse(size + OVERHEAD), NULL) : NULL;
}

void *wk_body_new(size_t size)
{
    if (is_small(size)) {
        wk_pool *pool = &small_pools[size > SMALLEST_BLOCK - OVERHEAD];
        return open_body((wk_pages){.start = wk_pool_get(pool), .size = pool->block_size}, pool);
    }
    void *body = reuse(size);
    return body || size > LARGEST_BODY ? body : open_body(wk_pages_new(size + OVERHEAD), NULL);
}

void wk_body_free(void *body)
{
    if (!body)
        return;
    header *self = header_of(body);
    if (self->pool) {
        if (self->charged)
            wk_budget_add_small(-(ptrdiff_t)self->charged);
        wk_pool_put(self->pool, self);
        return;
    }
    wk_budget_add(-(ptrdiff_t)self->charged);
    wk_pages_free(self->block);
}

size_t wk_body_capacity(const void *body)
{
    return header_of(body)->block.size - OVERHEAD;
}

/* Either may be NULL. */
static void *move_to(void *larger, void *body, size_t used)
{
    if (!larger || !body)
        return larger;
    memcpy(larger, body, used);
    size_t charged = header_of(body)->charged;
    wk_body_free(body);
    if (charged)
        wk_body_count(larger, charged);
    return larger;
}

static void *enlarge(void *body, size_t used, size_t size)
{
    if (!body || header_of(body)->pool || size > LARGEST_BODY)
        return move_to(wk_body_new(size), body, used);
    wk_pages block = header_of(body)->block;
    if (!wk_pages_grow(&block, size + OVERHEAD))
        return move_to(wk_body_new(size), body, used);
    ((header *)block.start)->block = block;
    return (char *)block.start + WK_BODY_ALIGNMENT;
}

void *wk_body_grow(void *body, size_t used, size_t size)
{
    if (!body)
        return wk_body_new(size);
    size_t capacity = wk_body_capacity(body);
    if (size <= capacity)
        return body;
    size = WK_MAX(size, 2 * capacity);
    /* A copy costs less than the faults of new pages. */
    void *kept = is_small(size) ? NULL : reuse(size);
    return kept ? move_to(kept, body, used) : enlarge(body, used, size);
}

void *wk_body_grow_towards(void *body, size_t used, size_t size, size_t claimed)
{
    size_t capacity = body ? wk_body_capacity(body) : 0;
    if (body && size <= capacity)
        return body;
    void *kept = is_small(claimed) ? NULL : reuse(claimed);
    if (kept)
        return move_to(kept, body, used);
    size_t doubled = WK_MAX(2 * capacity, FIRST_ROOM - OVERHEAD);
    return enlarge(body, used, WK_MAX(size, WK_MIN(doubled, claimed)));
}

void wk_body_count(void *body, size_t used)
{
    header *self = header_of(body);
    if (self->pool)
        used = wk_align_up(used, SMALLEST_BLOCK);
    if (used <= self->charged)
        return;
    ptrdiff_t added = (ptrdiff_t)(used - self->charged);
    self->charged = used;
    if (self->pool)
        wk_budget_add_small(added);
    else
        wk_budget_add(added);
}

wk_error *wk_body_charge(void *body, size_t used)
{
    if (!used)
        return NULL;
    wk_body_count(body, used);
    return header_of(body)->pool ? wk_budget_check_small() : wk_budget_check();
}
