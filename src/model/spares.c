/* spares.c: see spares.h. Nothing is freed under the lock. */
#include "model/spares.h"

#include "base/clock.h"
#include "base/list.h"

#include <malloc.h>
#include <pthread.h>

#define SMALLEST_KEPT ((size_t)128 << 10) /* glibc's least threshold for a mapping */
#define MOST_KEPT ((size_t)256 << 20)
#define IDLE_NS (2 * WK_SECOND)

/* Lies at the start of its block. */
typedef struct {
    wk_list link;
    size_t size;
    uint64_t due_ns;
} spare;

static void sweep(wk_alarm *alarm);

static struct {
    pthread_mutex_t lock;
    wk_list kept; /* the last given first */
    size_t bytes;
    wk_alarms *alarms;
    bool is_leaving; /* the alarm may still belong to the alarms that have left */
    wk_alarm alarm;  /* armed while something is kept */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .kept = {&pool.kept, &pool.kept}, .alarm.fire = sweep};

/* Under the lock. */
static spare *withdraw(spare *block)
{
    wk_list_remove(&block->link);
    pool.bytes -= block->size;
    WK_UNPOISON(block, block->size);
    return block;
}

/* Under the lock. NULL if none is kept. */
static spare *oldest(void)
{
    return pool.bytes ? WK_CONTAINER_OF(pool.kept.previous, spare, link) : NULL;
}

/* Frees the oldest if it is due by now_ns, or if too much is kept. False if it is neither. */
static bool free_one(uint64_t now_ns)
{
    pthread_mutex_lock(&pool.lock);
    spare *block = oldest();
    block = block && (block->due_ns <= now_ns || pool.bytes > MOST_KEPT) ? withdraw(block) : NULL;
    pthread_mutex_unlock(&pool.lock);
    if (!block)
        return false;
    free(block);
    return true;
}

/* One at a time, since other alarms wait meanwhile. */
static void sweep(wk_alarm *alarm)
{
    uint64_t now_ns = wk_now_ns();
    free_one(now_ns);
    pthread_mutex_lock(&pool.lock);
    const spare *next = oldest();
    if (next && pool.alarms)
        wk_alarm_arm(pool.alarms, alarm, WK_MAX(next->due_ns, now_ns));
    pthread_mutex_unlock(&pool.lock);
}

void wk_spares_trim(void)
{
    while (free_one(WK_NEVER))
        continue;
}

void *wk_spare_take(size_t size)
{
    if (size < SMALLEST_KEPT)
        return malloc(size);
    void *memory = NULL;
    pthread_mutex_lock(&pool.lock);
    for (wk_list *link = pool.kept.next; link != &pool.kept; link = link->next) {
        spare *block = WK_CONTAINER_OF(link, spare, link);
        if (block->size >= size && block->size / 2 <= size) {
            memory = withdraw(block);
            break;
        }
    }
    pthread_mutex_unlock(&pool.lock);
    if (memory || (memory = malloc(size)))
        return memory;
    wk_spares_trim();
    return malloc(size);
}

void wk_spare_give(void *memory)
{
    size_t size = memory ? malloc_usable_size(memory) : 0;
    if (size < SMALLEST_KEPT || size > MOST_KEPT) {
        free(memory);
        return;
    }
    spare *block = memory;
    *block = (spare){.size = size, .due_ns = wk_now_ns() + IDLE_NS};
    pthread_mutex_lock(&pool.lock);
    bool is_kept = pool.alarms;
    if (is_kept) {
        if (!pool.bytes)
            wk_alarm_arm(pool.alarms, &pool.alarm, block->due_ns);
        wk_list_prepend(&pool.kept, &block->link);
        pool.bytes += size;
        WK_POISON(block + 1, size - sizeof *block);
    }
    bool is_overfull = pool.bytes > MOST_KEPT;
    pthread_mutex_unlock(&pool.lock);
    if (!is_kept)
        free(memory);
    while (is_overfull && free_one(0))
        continue;
}

void wk_spares_tend(wk_alarms *alarms)
{
    pthread_mutex_lock(&pool.lock);
    if (!pool.alarms && !pool.is_leaving)
        pool.alarms = alarms;
    pthread_mutex_unlock(&pool.lock);
}

void wk_spares_leave(wk_alarms *alarms)
{
    pthread_mutex_lock(&pool.lock);
    bool is_ours = alarms && pool.alarms == alarms;
    if (is_ours) {
        pool.alarms = NULL;
        pool.is_leaving = true;
    }
    pthread_mutex_unlock(&pool.lock);
    if (!is_ours)
        return;
    wk_alarm_stop(alarms, &pool.alarm);
    wk_spares_trim();
    pthread_mutex_lock(&pool.lock);
    pool.is_leaving = false;
    pthread_mutex_unlock(&pool.lock);
}
