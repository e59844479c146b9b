/* pages.c: see pages.h. Sizes come in classes, four to each doubling. A kept mapping is in
 * two lists, each with the last freed first: its class's, and the one of all, whose end is what
 * goes back. Nothing is mapped or unmapped under the lock. */
#include "net/pages.h"

#include "base/list.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#define SMALLEST ((size_t)16 << 10)
#define CLASSES_PER_DOUBLING 4
#define CLASS_COUNT (64 * CLASSES_PER_DOUBLING)

/* Unmapping takes milliseconds for this much, during which the loop serves nobody. */
#define SWEEP_BYTES ((size_t)32 << 20)
#define SWEEP_PAUSE_NS WK_MS
#define SWEEP_SLACK_NS (WK_PAGES_IDLE_NS / 8)

/* TSan does not follow mremap, and would blame a new mapping for the accesses to an old one. */
#if defined(__SANITIZE_THREAD__)
#define CAN_REMAP false
#else
#define CAN_REMAP true
#endif

/* Lies at the start of its mapping. */
typedef struct {
    size_t size;
    uint64_t freed_ns;
    wk_list by_age;
    wk_list by_class;
} kept_mapping;

static void sweep(wk_timer *timer);
static void start_sweeping(wk_task *task);

static struct {
    pthread_mutex_t lock; /* for all but the last two, which are the loop's */
    size_t max_bytes;
    size_t bytes; /* kept, or out and pooled */
    wk_list by_age;
    wk_list by_class[CLASS_COUNT]; /* each zeroed until it is first used */
    wk_loop *loop;
    bool is_sweeping;
    wk_task start;
    wk_timer timer;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .max_bytes = WK_PAGES_LEAST_POOL,
          .by_age = {&pool.by_age, &pool.by_age},
          .start.run = start_sweeping,
          .timer.fire = sweep};

static unsigned log2_of(size_t size)
{
    return 63U - (unsigned)__builtin_clzll(size);
}

static size_t round_to_class(size_t size)
{
    return size <= SMALLEST
               ? SMALLEST
               : wk_align_up(size, ((size_t)1 << log2_of(size)) / CLASSES_PER_DOUBLING);
}

static wk_list *class_of(size_t rounded_size)
{
    size_t quarter = (rounded_size >> (log2_of(rounded_size) - 2)) % CLASSES_PER_DOUBLING;
    return &pool.by_class[(size_t)log2_of(rounded_size) * CLASSES_PER_DOUBLING + quarter];
}

/* ---- Giving back ---- */

/* Under the lock. NULL if none is kept. */
static kept_mapping *oldest(void)
{
    return wk_list_empty(&pool.by_age)
               ? NULL
               : WK_CONTAINER_OF(pool.by_age.previous, kept_mapping, by_age);
}

/* Under the lock. */
static void evict(kept_mapping *kept, wk_list *surplus)
{
    wk_list_remove(&kept->by_age);
    wk_list_remove(&kept->by_class);
    wk_list_append(surplus, &kept->by_age);
    pool.bytes -= kept->size;
}

static void unmap_all(wk_list *surplus)
{
    wk_list_each (link, surplus) {
        kept_mapping *kept = WK_CONTAINER_OF(link, kept_mapping, by_age);
        WK_UNPOISON(kept, kept->size);
        munmap(kept, kept->size);
    }
}

void wk_pages_trim(void)
{
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&pool.lock);
    for (kept_mapping *kept; (kept = oldest());)
        evict(kept, &surplus);
    pthread_mutex_unlock(&pool.lock);
    unmap_all(&surplus);
}

static void sweep(wk_timer *timer)
{
    uint64_t now_ns = wk_now_ns();
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&pool.lock);
    size_t before = pool.bytes;
    kept_mapping *kept;
    while ((kept = oldest()) && kept->freed_ns + WK_PAGES_IDLE_NS <= now_ns &&
           before - pool.bytes < SWEEP_BYTES)
        evict(kept, &surplus);
    uint64_t due_ns = kept ? kept->freed_ns + WK_PAGES_IDLE_NS + SWEEP_SLACK_NS : WK_NEVER;
    bool is_empty = !pool.bytes;
    pool.is_sweeping = kept;
    pthread_mutex_unlock(&pool.lock);

    unmap_all(&surplus);
    /* Ensembles, batches and engines have had tensors of the same sizes on the heap. */
    if (is_empty)
        malloc_trim(0);
    wk_timer_start(wk_loop_current(), timer, WK_MAX(due_ns, wk_now_ns() + SWEEP_PAUSE_NS));
}

static void start_sweeping(wk_task *task)
{
    (void)task;
    wk_timer_start(wk_loop_current(), &pool.timer, wk_now_ns() + WK_PAGES_IDLE_NS + SWEEP_SLACK_NS);
}

void wk_pages_tend(wk_loop *loop, size_t pool_bytes)
{
    pthread_mutex_lock(&pool.lock);
    pool.loop = loop;
    pool.max_bytes = WK_MAX(pool_bytes, WK_PAGES_LEAST_POOL);
    pthread_mutex_unlock(&pool.lock);
}

void wk_pages_leave(void)
{
    wk_pages_tend(NULL, 0);
    wk_pages_trim();
}

/* ---- One mapping ---- */

wk_pages wk_pages_reuse(size_t size)
{
    wk_list *first = class_of(round_to_class(size));
    wk_list *link = NULL;
    pthread_mutex_lock(&pool.lock);
    for (wk_list *list = first; !link && list < first + CLASSES_PER_DOUBLING; list++)
        link = list->next ? wk_list_pop(list) : NULL;
    kept_mapping *kept = link ? WK_CONTAINER_OF(link, kept_mapping, by_class) : NULL;
    if (kept)
        wk_list_remove(&kept->by_age);
    pthread_mutex_unlock(&pool.lock);
    if (!kept)
        return (wk_pages){0};
    WK_UNPOISON(kept, kept->size);
    return (wk_pages){.start = kept, .size = kept->size, .is_pooled = true};
}

static void *map(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                0);
}

wk_pages wk_pages_new(size_t size)
{
    size = round_to_class(size);
    void *start = map(size);
    if (start == MAP_FAILED) {
        wk_pages_trim();
        start = map(size);
    }
    return start == MAP_FAILED ? (wk_pages){0} : (wk_pages){.start = start, .size = size};
}

bool wk_pages_grow(wk_pages *mapping, size_t size)
{
    size = round_to_class(size);
    void *start =
        CAN_REMAP ? mremap(mapping->start, mapping->size, size, MREMAP_MAYMOVE) : MAP_FAILED;
    if (start == MAP_FAILED)
        return false;
    if (mapping->is_pooled) {
        pthread_mutex_lock(&pool.lock);
        pool.bytes -= mapping->size;
        pthread_mutex_unlock(&pool.lock);
    }
    *mapping = (wk_pages){.start = start, .size = size};
    return true;
}

/* Under the lock. */
static void keep(kept_mapping *kept)
{
    wk_list *list = class_of(kept->size);
    if (!list->next)
        wk_list_init(list);
    wk_list_prepend(list, &kept->by_class);
    wk_list_prepend(&pool.by_age, &kept->by_age);
    if (pool.loop && !pool.is_sweeping) {
        pool.is_sweeping = true;
        wk_loop_post(pool.loop, &pool.start);
    }
}

void wk_pages_free(wk_pages mapping)
{
    kept_mapping *kept = mapping.start;
    *kept = (kept_mapping){.size = mapping.size, .freed_ns = wk_now_ns()};
    wk_list surplus;
    wk_list_init(&surplus);
    pthread_mutex_lock(&pool.lock);
    if (mapping.is_pooled || mapping.size <= pool.max_bytes / 2) {
        WK_POISON(kept + 1, mapping.size - sizeof *kept);
        pool.bytes += mapping.is_pooled ? 0 : mapping.size;
        keep(kept);
    } else {
        wk_list_append(&surplus, &kept->by_age);
    }
    while (pool.bytes > pool.max_bytes && (kept = oldest()))
        evict(kept, &surplus);
    pthread_mutex_unlock(&pool.lock);
    unmap_all(&surplus);
}
