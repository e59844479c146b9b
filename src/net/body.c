/* body.c: see body.h. A header lies just before each body. The kept mappings form one list, the
 * last freed first: a steady load finds its size at the front, and sizes that are no longer asked
 * for fall off the end. */
#include "net/body.h"

#include "base/list.h"
#include "base/pool.h"

#include <string.h>
#include <sys/mman.h>

#define OVERHEAD (WK_BODY_ALIGNMENT + WK_BODY_PADDING)
#define LARGEST_KEPT (WK_BODY_POOL_BYTES / 2)

typedef struct {
    size_t block_size;
    size_t charged;
    wk_pool *pool; /* NULL for a mapping */
    wk_list link;  /* among the kept mappings */
} header;

_Static_assert(sizeof(header) <= WK_BODY_ALIGNMENT, "the header fits before an aligned body");

static wk_pool small_pools[] = {WK_POOL_INIT(4 << 10), WK_POOL_INIT(WK_BODY_LARGEST_BLOCK)};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wk_list kept = {&kept, &kept}; /* lock */
static size_t kept_bytes;             /* lock */

/* Relaxed: they are only sums. */
static atomic_size_t budget = SIZE_MAX;
static atomic_size_t total_charged;

static header *header_of(const void *body)
{
    return (header *)(void *)((char *)body - WK_BODY_ALIGNMENT);
}

static void *body_of(header *block)
{
    return (char *)block + WK_BODY_ALIGNMENT;
}

static header *take_kept(size_t block_size)
{
    header *found = NULL;
    pthread_mutex_lock(&lock);
    wk_list_each (link, &kept) {
        header *block = WK_CONTAINER_OF(link, header, link);
        if (block->block_size == block_size) {
            wk_list_remove(link);
            kept_bytes -= block_size;
            found = block;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    if (found)
        WK_UNPOISON(found, block_size);
    return found;
}

/* Adds block, unless it is NULL, and unmaps the oldest until at most max_bytes are kept. */
static void keep(header *block, size_t max_bytes)
{
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&lock);
    if (block) {
        WK_POISON(body_of(block), block->block_size - WK_BODY_ALIGNMENT);
        wk_list_prepend(&kept, &block->link);
        kept_bytes += block->block_size;
    }
    while (kept_bytes > max_bytes) {
        wk_list *oldest = kept.previous;
        wk_list_remove(oldest);
        wk_list_append(&surplus, oldest);
        kept_bytes -= WK_CONTAINER_OF(oldest, header, link)->block_size;
    }
    pthread_mutex_unlock(&lock);

    wk_list_each (link, &surplus) {
        header *old = WK_CONTAINER_OF(link, header, link);
        WK_UNPOISON(old, old->block_size);
        munmap(old, old->block_size);
    }
}

static void *new_mapped(size_t block_size)
{
    header *block = NULL;
    if (block_size <= LARGEST_KEPT) {
        block_size = (size_t)2 << (63 - __builtin_clzll(block_size - 1));
        block = take_kept(block_size);
    }
    if (!block)
        block = mmap(NULL, block_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    *block = (header){.block_size = block_size};
    return body_of(block);
}

void *wk_body_new(size_t size)
{
    if (size > PTRDIFF_MAX - OVERHEAD)
        return NULL;
    for (wk_pool *pool = small_pools; pool < small_pools + WK_COUNT_OF(small_pools); pool++) {
        if (size + OVERHEAD > pool->block_size)
            continue;
        header *block = wk_pool_get(pool);
        if (!block)
            return NULL;
        *block = (header){.block_size = pool->block_size, .pool = pool};
        return body_of(block);
    }
    return new_mapped(size + OVERHEAD);
}

void wk_body_free(void *body)
{
    if (!body)
        return;
    header *block = header_of(body);
    if (block->pool) {
        wk_pool_put(block->pool, block);
        return;
    }
    wk_body_refund(block->charged);
    if (block->block_size <= LARGEST_KEPT)
        keep(block, WK_BODY_POOL_BYTES);
    else
        munmap(block, block->block_size);
}

size_t wk_body_capacity(const void *body)
{
    return header_of(body)->block_size - OVERHEAD;
}

void *wk_body_grow(void *body, size_t used, size_t size)
{
    if (!body)
        return wk_body_new(size);
    size_t capacity = wk_body_capacity(body);
    if (size <= capacity)
        return body;
    void *larger = wk_body_new(WK_MAX(size, 2 * capacity));
    if (!larger)
        return NULL;
    memcpy(larger, body, used);
    header_of(larger)->charged = header_of(body)->charged;
    header_of(body)->charged = 0;
    wk_body_free(body);
    return larger;
}

/* The bytes are counted also when there is an error. */
static wk_error *add_charge(size_t added)
{
    size_t total = atomic_fetch_add_explicit(&total_charged, added, memory_order_relaxed) + added;
    size_t limit = atomic_load_explicit(&budget, memory_order_relaxed);
    if (total <= limit)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "the requests in progress exceed the limit of %zu bytes that their bodies "
                     "share; try again later",
                     limit);
}

wk_error *wk_body_charge(void *body, size_t used)
{
    header *block = header_of(body);
    if (block->pool || used <= block->charged)
        return NULL;
    size_t added = used - block->charged;
    block->charged = used;
    return add_charge(added);
}

wk_error *wk_body_charge_other(size_t size)
{
    wk_error *err = add_charge(size);
    if (err)
        wk_body_refund(size);
    return err;
}

void wk_body_refund(size_t size)
{
    atomic_fetch_sub_explicit(&total_charged, size, memory_order_relaxed);
}

wk_error *wk_body_recharge(size_t *charged, size_t due)
{
    if (due > *charged)
        WK_TRY(wk_body_charge_other(due - *charged));
    else if (due < *charged)
        wk_body_refund(*charged - due);
    *charged = due;
    return NULL;
}

void wk_body_set_budget(size_t bytes)
{
    atomic_store_explicit(&budget, bytes, memory_order_relaxed);
}

void wk_body_trim(void)
{
    keep(NULL, 0);
}
