/* pool.c: see pool.h. A thread has an open bundle and at most one full spare. */
#include "base/pool.h"

#define BUNDLE_BLOCKS 32
#define DEPOT_BYTES ((size_t)4 << 20)

/* ASan finds a late use of a block far more often when the block is not handed out again. */
#if defined(__SANITIZE_ADDRESS__)
#define RECYCLES false
#else
#define RECYCLES true
#endif

struct wk_pool_block {
    wk_pool_block *next;
    wk_pool_block *next_bundle; /* in the first block of a bundle in the depot */
};

typedef struct {
    wk_pool_block *open;
    size_t open_count;
    wk_pool_block *spare;
} thread_cache;

static void free_bundle(wk_pool_block *block)
{
    while (block) {
        wk_pool_block *next = block->next;
        free(block);
        block = next;
    }
}

static void free_cache(void *data)
{
    thread_cache *cache = data;
    free_bundle(cache->open);
    free_bundle(cache->spare);
    free(cache);
}

static WK_COLD thread_cache *new_cache(wk_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    bool has_key = pool->has_key || pthread_key_create(&pool->key, free_cache) == 0;
    atomic_store_explicit(&pool->has_key, has_key, memory_order_release);
    pthread_mutex_unlock(&pool->lock);

    thread_cache *cache = has_key ? wk_zalloc(sizeof *cache) : NULL;
    if (cache && pthread_setspecific(pool->key, cache) != 0) {
        free(cache);
        return NULL;
    }
    return cache;
}

static thread_cache *cache_of(wk_pool *pool)
{
    if (!RECYCLES)
        return NULL;
    thread_cache *cache = NULL;
    if (atomic_load_explicit(&pool->has_key, memory_order_acquire))
        cache = pthread_getspecific(pool->key);
    return cache ? cache : new_cache(pool);
}

static wk_pool_block *withdraw(wk_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    wk_pool_block *bundle = pool->bundles;
    if (bundle) {
        pool->bundles = bundle->next_bundle;
        pool->bundle_count--;
    }
    pthread_mutex_unlock(&pool->lock);
    return bundle;
}

static void deposit(wk_pool *pool, wk_pool_block *bundle)
{
    pthread_mutex_lock(&pool->lock);
    bool fits = pool->bundle_count * BUNDLE_BLOCKS * pool->block_size < DEPOT_BYTES;
    if (fits) {
        bundle->next_bundle = pool->bundles;
        pool->bundles = bundle;
        pool->bundle_count++;
    }
    pthread_mutex_unlock(&pool->lock);
    if (!fits)
        free_bundle(bundle);
}

void *wk_pool_get(wk_pool *pool)
{
    thread_cache *cache = cache_of(pool);
    if (cache && !cache->open) {
        cache->open = cache->spare ? cache->spare : withdraw(pool);
        cache->open_count = cache->open ? BUNDLE_BLOCKS : 0;
        cache->spare = NULL;
    }
    if (!cache || !cache->open)
        return aligned_alloc(WK_POOL_ALIGNMENT, wk_align_up(pool->block_size, WK_POOL_ALIGNMENT));
    wk_pool_block *block = cache->open;
    cache->open = block->next;
    __builtin_prefetch(cache->open, 1);
    cache->open_count--;
    return block;
}

void wk_pool_put(wk_pool *pool, void *block)
{
    thread_cache *cache = cache_of(pool);
    if (!cache) {
        free(block);
        return;
    }
    if (cache->open_count == BUNDLE_BLOCKS) {
        if (cache->spare)
            deposit(pool, cache->spare);
        *cache = (thread_cache){.spare = cache->open};
    }
    wk_pool_block *returned = block;
    returned->next = cache->open;
    cache->open = returned;
    cache->open_count++;
}
