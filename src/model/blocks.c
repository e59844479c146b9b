/* blocks.c: see blocks.h. The driver takes milliseconds to allocate or free, and may stall the
 * whole GPU for it, so blocks are kept for reuse and the driver is never called under the lock. */
#include "model/blocks.h"

#include "model/spares.h"

#include <pthread.h>

#define SMALLEST_BYTES ((size_t)4096)
#define PINNED WK_MAX_GPUS /* that pool's index */

typedef struct {
    uint64_t size;
    uint64_t taken_bytes;
    uint64_t idle_bytes;
    wk_list taken;
    wk_list idle; /* the latest first */
} pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pool pools[WK_MAX_GPUS + 1]; /* lock */
static size_t holders;              /* lock */

static pool *pool_of(wk_memory memory)
{
    return &pools[memory.type == TRITONSERVER_MEMORY_GPU ? memory.type_id : PINNED];
}

static void destroy(wk_block *block)
{
    if (block->pinned)
        wk_gpu_free_pinned(block->gpu, block->pinned);
    else if (block->memory.type == TRITONSERVER_MEMORY_CPU)
        wk_spare_give(block->data);
    else if (block->data)
        wk_gpu_free(block->gpu, block->data);
    free(block);
}

static void destroy_all(wk_list *blocks)
{
    for (wk_list *link; (link = wk_list_pop(blocks));)
        destroy(WK_CONTAINER_OF(link, wk_block, link));
}

/* Under the lock. Moves the blocks that have been idle longest to `out`, until the pool fits. */
static void evict(pool *from, wk_list *out)
{
    while (from->idle_bytes && from->taken_bytes + from->idle_bytes > from->size) {
        wk_block *oldest = WK_CONTAINER_OF(from->idle.previous, wk_block, link);
        wk_list_remove(&oldest->link);
        wk_list_append(out, &oldest->link);
        from->idle_bytes -= oldest->capacity;
    }
}

/* Without options, the pools are emptied unless another server holds them. */
static void resize(const wk_options *options)
{
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&lock);
    holders = options ? holders + 1 : holders - 1;
    for (size_t i = 0; i <= PINNED && (options || !holders); i++) {
        if (!pools[i].idle.next) {
            wk_list_init(&pools[i].idle);
            wk_list_init(&pools[i].taken);
        }
        pools[i].size = !options      ? 0
                        : i == PINNED ? options->pinned_pool_bytes
                                      : options->gpus[i].pool_bytes;
        evict(&pools[i], &surplus);
    }
    pthread_mutex_unlock(&lock);
    destroy_all(&surplus);
}

void wk_blocks_hold(const wk_options *options)
{
    resize(options);
}

void wk_blocks_release(void)
{
    resize(NULL);
}

/* Four sizes for each doubling, so that at most a fifth of a block is spare. */
static size_t capacity_for(size_t size)
{
    if (size <= SMALLEST_BYTES)
        return SMALLEST_BYTES;
    return wk_align_up(size, (size_t)1 << (61 - __builtin_clzll(size)));
}

/* Under the lock. Gives `fresh` room in the pool, or returns an idle block that will do instead.
 * NULL if the pool is full. */
static wk_block *reserve(pool *from, wk_block *fresh, wk_list *surplus)
{
    uint64_t room = from->size > from->taken_bytes ? from->size - from->taken_bytes : 0;
    if (fresh->memory.size > room || fresh->memory.size > SIZE_MAX / 2 || !room)
        return NULL;
    fresh->capacity = WK_MIN(capacity_for(fresh->memory.size), room);
    wk_block *chosen = fresh;
    wk_list_each (link, &from->idle) {
        wk_block *idle = WK_CONTAINER_OF(link, wk_block, link);
        if (idle->capacity == fresh->capacity) {
            wk_list_remove(link);
            from->idle_bytes -= idle->capacity;
            chosen = idle;
            break;
        }
    }
    wk_list_prepend(&from->taken, &chosen->link);
    from->taken_bytes += chosen->capacity;
    evict(from, surplus);
    return chosen;
}

/* An integrated GPU's memory is the host's, so its pool is mapped: either side reads it in place.
 */
static wk_error *allocate(const wk_block *block, void **data, void **pinned)
{
    bool is_for_gpu = block->memory.type == TRITONSERVER_MEMORY_GPU;
    if (is_for_gpu && !wk_gpu_get(block->gpu)->is_integrated)
        return wk_gpu_allocate(block->gpu, block->capacity, data);
    WK_TRY(wk_gpu_allocate_pinned(block->gpu, block->capacity, pinned));
    *data = is_for_gpu ? wk_gpu_device_view(block->gpu, *pinned) : *pinned;
    return *data ? NULL
                 : wk_errorf(WK_INTERNAL, "cannot map memory on GPU %lld", (long long)block->gpu);
}

static wk_error *fill(pool *from, wk_block *block)
{
    void *data = NULL;
    void *pinned = NULL;
    wk_error *err = allocate(block, &data, &pinned);
    pthread_mutex_lock(&lock); /* wk_block_find may be reading it */
    block->data = data;
    block->pinned = pinned;
    if (err) {
        wk_list_remove(&block->link);
        from->taken_bytes -= block->capacity;
    }
    pthread_mutex_unlock(&lock);
    return err;
}

static wk_error *take_pooled(wk_block *fresh, wk_block **out)
{
    WK_TRY(wk_gpu_check(fresh->gpu));
    pool *from = pool_of(fresh->memory);
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&lock);
    wk_block *block = reserve(from, fresh, &surplus);
    unsigned long long size = from->size;
    pthread_mutex_unlock(&lock);
    destroy_all(&surplus);
    if (!block)
        return wk_errorf(WK_UNAVAILABLE,
                         "the %s pool of %llu bytes has no room for %zu more; raise --%s-memory-"
                         "pool-byte-size",
                         wk_memory_type_name(fresh->memory.type), size, fresh->memory.size,
                         from == &pools[PINNED] ? "pinned" : "cuda");
    if (block == fresh)
        WK_TRY(fill(from, block));
    block->memory.size = fresh->memory.size;
    *out = block;
    return NULL;
}

wk_error *wk_block_take(wk_memory wanted, wk_block **out)
{
    *out = NULL;
    wk_block *fresh = wk_zalloc(sizeof *fresh);
    if (!fresh)
        return wk_error_no_memory();
    fresh->gpu = wanted.type_id;
    fresh->memory = (wk_memory){.size = wanted.size,
                                .type = wanted.type,
                                .type_id = wk_memory_is_on_gpu(wanted) ? wanted.type_id : 0};
    wk_error *err = NULL;
    if (wanted.type != TRITONSERVER_MEMORY_CPU)
        err = take_pooled(fresh, out);
    else if ((fresh->data = wk_spare_take(WK_MAX(wanted.size, 1))))
        *out = fresh;
    else
        err = wk_errorf(WK_UNAVAILABLE, "out of memory for %zu bytes", wanted.size);
    if (*out != fresh)
        destroy(fresh);
    return err;
}

wk_block *wk_block_take_near(wk_memory wanted)
{
    for (;;) {
        wk_block *block;
        wk_error_free(wk_block_take(wanted, &block));
        if (block || wanted.type == TRITONSERVER_MEMORY_CPU)
            return block;
        wanted.type =
            wk_memory_is_on_gpu(wanted) ? TRITONSERVER_MEMORY_CPU_PINNED : TRITONSERVER_MEMORY_CPU;
    }
}

void wk_block_give_back(wk_block *block)
{
    if (!block)
        return;
    if (block->memory.type == TRITONSERVER_MEMORY_CPU) {
        destroy(block);
        return;
    }
    pool *to = pool_of(block->memory);
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&lock);
    wk_list_remove(&block->link);
    wk_list_prepend(&to->idle, &block->link);
    to->taken_bytes -= block->capacity;
    to->idle_bytes += block->capacity;
    evict(to, &surplus);
    pthread_mutex_unlock(&lock);
    destroy_all(&surplus);
}

wk_block *wk_block_find(const void *data, TRITONSERVER_MemoryType type, int64_t type_id)
{
    if (type == TRITONSERVER_MEMORY_GPU && !wk_gpu_get(type_id))
        return NULL;
    const pool *from = pool_of((wk_memory){.type = type, .type_id = type_id});
    wk_block *found = NULL;
    pthread_mutex_lock(&lock);
    for (wk_list *link = from->taken.next; link != &from->taken && !found; link = link->next)
        if (WK_CONTAINER_OF(link, wk_block, link)->data == data)
            found = WK_CONTAINER_OF(link, wk_block, link);
    pthread_mutex_unlock(&lock);
    return found;
}

void wk_blocks_measure_pinned(uint64_t *total, uint64_t *used)
{
    bool exists = wk_gpu_count() > 0;
    pthread_mutex_lock(&lock);
    *total = exists ? pools[PINNED].size : 0;
    *used = pools[PINNED].taken_bytes;
    pthread_mutex_unlock(&lock);
}
