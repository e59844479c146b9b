/* cache.c: see cache.h. */
#include "model/cache.h"

#include "base/clock.h"
#include "model/cache_plugin.h"
#include "telemetry/prometheus.h"

#include <errno.h>
#include <pthread.h>
#include <sys/random.h>

#define FIRST_BUCKETS 64
#define MIN_COPY_LIMIT ((uint64_t)64 << 20)

/* Beside an entry's bytes: the entry, malloc's two headers, and its share of the buckets. */
#define OVERHEAD (sizeof(wk_cache_entry) + 6 * sizeof(void *))

struct wk_cache {
    uint64_t capacity;
    wk_digest secret;
    wk_cache_plugin *plugin;       /* or NULL */
    atomic_uint_fast64_t reserved; /* relaxed: it orders nothing */
    pthread_mutex_t lock;          /* for the rest */
    uint64_t size;
    size_t count;
    wk_list uses; /* the latest last */
    wk_cache_entry **buckets;
    size_t bucket_count; /* a power of two */
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;
    uint64_t lookup_ns;
    uint64_t insertion_ns;
};

wk_error *wk_cache_new(uint64_t capacity, wk_cache **out)
{
    *out = NULL;
    wk_digest secret;
    if (getentropy(&secret, sizeof secret) != 0)
        return wk_errorf(WK_INTERNAL, "the response cache needs random bytes for its keys: %s",
                         strerror(errno));
    wk_cache *cache = malloc(sizeof *cache);
    wk_cache_entry **buckets = (wk_cache_entry **)calloc(FIRST_BUCKETS, sizeof(void *));
    if (!cache || !buckets) {
        free(cache);
        free((void *)buckets);
        return wk_error_no_memory();
    }
    *cache = (wk_cache){.capacity = capacity,
                        .secret = secret,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .buckets = buckets,
                        .bucket_count = FIRST_BUCKETS};
    wk_list_init(&cache->uses);
    *out = cache;
    return NULL;
}

wk_error *wk_cache_new_in_plugin(const char *name, const char *path, const char *config,
                                 uint64_t capacity, wk_cache **out)
{
    wk_cache *cache;
    *out = NULL;
    wk_error *err = wk_cache_new(capacity, &cache);
    if (cache)
        err = wk_cache_plugin_open(name, path, config, cache->secret, &cache->plugin);
    if (err)
        wk_cache_free(cache);
    else
        *out = cache;
    return err;
}

static void unref_all(wk_list *entries)
{
    for (wk_list *link; (link = wk_list_pop(entries));)
        wk_cache_entry_unref(WK_CONTAINER_OF(link, wk_cache_entry, use));
}

void wk_cache_free(wk_cache *cache)
{
    if (!cache)
        return;
    wk_cache_plugin_close(cache->plugin);
    unref_all(&cache->uses);
    pthread_mutex_destroy(&cache->lock);
    free((void *)cache->buckets);
    free(cache);
}

wk_digest wk_cache_secret(const wk_cache *cache)
{
    return cache->secret;
}

uint64_t wk_cache_capacity(const wk_cache *cache)
{
    return cache->capacity;
}

uint64_t wk_cache_copy_limit(const wk_cache *cache)
{
    return WK_MAX(cache->capacity, MIN_COPY_LIMIT);
}

bool wk_cache_reserve(wk_cache *cache, uint64_t size)
{
    uint64_t before = atomic_fetch_add_explicit(&cache->reserved, size, memory_order_relaxed);
    if (before + size <= wk_cache_copy_limit(cache))
        return true;
    wk_cache_give_back(cache, size);
    return false;
}

void wk_cache_give_back(wk_cache *cache, uint64_t size)
{
    atomic_fetch_sub_explicit(&cache->reserved, size, memory_order_relaxed);
}

wk_cache_entry *wk_cache_entry_new(wk_digest key, wk_buf *bytes)
{
    wk_cache_entry *entry = bytes->failed ? NULL : malloc(sizeof *entry);
    char *fitted = entry ? realloc(bytes->ptr, WK_MAX(bytes->len, (size_t)1)) : NULL;
    if (!fitted) {
        free(entry);
        wk_buf_fini(bytes);
        return NULL;
    }
    *entry = (wk_cache_entry){.bytes = {fitted, bytes->len}, .key = key, .references = 1};
    *bytes = (wk_buf){0};
    return entry;
}

void wk_cache_entry_unref(wk_cache_entry *entry)
{
    /* Acquire and release: every read of the bytes precedes their freeing. */
    if (!entry || atomic_fetch_sub_explicit(&entry->references, 1, memory_order_acq_rel) > 1)
        return;
    free((char *)entry->bytes.ptr);
    free(entry);
}

/* The pointer to the key's entry, or the NULL at the end of its bucket. */
static wk_cache_entry **place_of(wk_cache *cache, wk_digest key)
{
    wk_cache_entry **place = &cache->buckets[key.words[0] & (cache->bucket_count - 1)];
    while (*place && memcmp(&(*place)->key, &key, sizeof key) != 0)
        place = &(*place)->next;
    return place;
}

wk_cache_entry *wk_cache_find(wk_cache *cache, wk_digest key, uint64_t start_ns)
{
    if (cache->plugin) {
        wk_buf bytes;
        return wk_cache_plugin_find(cache->plugin, key, &bytes) ? wk_cache_entry_new(key, &bytes)
                                                                : NULL;
    }
    pthread_mutex_lock(&cache->lock);
    wk_cache_entry *entry = *place_of(cache, key);
    if (entry) {
        atomic_fetch_add_explicit(&entry->references, 1, memory_order_relaxed);
        wk_list_remove(&entry->use);
        wk_list_append(&cache->uses, &entry->use);
    }
    *(entry ? &cache->hits : &cache->misses) += 1;
    cache->lookup_ns += wk_now_ns() - start_ns;
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

/* Without memory for more buckets, each just holds more. */
static void spread(wk_cache *cache)
{
    wk_cache_entry **buckets = (wk_cache_entry **)calloc(cache->bucket_count * 2, sizeof(void *));
    if (!buckets)
        return;
    free((void *)cache->buckets);
    cache->buckets = buckets;
    cache->bucket_count *= 2;
    wk_list_each (link, &cache->uses) {
        wk_cache_entry *entry = WK_CONTAINER_OF(link, wk_cache_entry, use);
        entry->next = NULL;
        *place_of(cache, entry->key) = entry;
    }
}

static void insert(wk_cache *cache, wk_cache_entry *entry, wk_list *evicted)
{
    atomic_fetch_add_explicit(&entry->references, 1, memory_order_relaxed);
    *place_of(cache, entry->key) = entry;
    wk_list_append(&cache->uses, &entry->use);
    cache->count++;
    cache->size += entry->bytes.len + OVERHEAD;
    while (cache->size > cache->capacity) {
        wk_cache_entry *oldest = WK_CONTAINER_OF(wk_list_pop(&cache->uses), wk_cache_entry, use);
        *place_of(cache, oldest->key) = oldest->next;
        cache->count--;
        cache->evictions++;
        cache->size -= oldest->bytes.len + OVERHEAD;
        wk_list_append(evicted, &oldest->use);
    }
    if (cache->count > cache->bucket_count)
        spread(cache);
}

bool wk_cache_add(wk_cache *cache, wk_cache_entry *entry, uint64_t start_ns)
{
    if (cache->plugin) {
        wk_cache_plugin_add(cache->plugin, entry->key, entry->bytes);
        return true;
    }
    if (entry->bytes.len + OVERHEAD > cache->capacity)
        return false;
    wk_list evicted;
    wk_list_init(&evicted);
    pthread_mutex_lock(&cache->lock);
    if (!*place_of(cache, entry->key))
        insert(cache, entry, &evicted);
    cache->insertion_ns += wk_now_ns() - start_ns;
    pthread_mutex_unlock(&cache->lock);
    unref_all(&evicted);
    return true;
}

/* All are gauges, as Triton's are. */
void wk_cache_write_metrics(wk_cache *cache, wk_buf *out)
{
    /* Also for another server's: custom metrics belong to the process, and no name may repeat. */
    if (wk_cache_plugins_are_open())
        return;
    pthread_mutex_lock(&cache->lock);
    const struct {
        const char *name;
        const char *help;
        double value;
    } gauges[] = {
        {"nv_cache_util", "The share of the response cache that is full, from 0 to 1",
         (double)cache->size / (double)cache->capacity},
        {"nv_cache_num_entries", "Responses that the cache holds", (double)cache->count},
        {"nv_cache_num_lookups", "Requests that asked the cache",
         (double)(cache->hits + cache->misses)},
        {"nv_cache_num_hits", "Requests that found their response there", (double)cache->hits},
        {"nv_cache_num_misses", "Requests that did not", (double)cache->misses},
        {"nv_cache_num_evictions", "Responses that made room for others", (double)cache->evictions},
        {"nv_cache_lookup_duration", "Microseconds spent asking the cache",
         (double)cache->lookup_ns / (double)WK_US},
        {"nv_cache_insertion_duration", "Microseconds spent storing responses",
         (double)cache->insertion_ns / (double)WK_US},
    };
    pthread_mutex_unlock(&cache->lock);
    for (size_t i = 0; i < WK_COUNT_OF(gauges); i++) {
        wk_prometheus_family(out, gauges[i].name, "gauge", gauges[i].help);
        wk_prometheus_sample(out, gauges[i].name, "", NULL, 0, gauges[i].value);
    }
}
