/* cache.h: the response cache's store: bytes by digest, up to a total size. What was used least
 * lately goes first. A plug-in may do the keeping instead. Thread: any. Its lock is taken last. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/list.h"
#include "base/siphash.h"
#include "model/options.h"

#include <stdatomic.h>

#define WK_BUILT_IN_CACHE "local"

typedef struct wk_cache wk_cache;

typedef struct wk_cache_entry {
    wk_str bytes; /* never change; aligned as by malloc */
    wk_digest key;
    atomic_uint references;
    wk_list use;                 /* these two under the cache's lock */
    struct wk_cache_entry *next; /* in its bucket */
} wk_cache_entry;

WK_NODISCARD wk_error *wk_cache_new(uint64_t capacity, wk_cache **out);

/* Borrows the name. The capacity, which may be 0, only sizes the room for copies. */
WK_NODISCARD wk_error *wk_cache_new_in_plugin(const char *name, const char *path,
                                              const char *config, uint64_t capacity,
                                              wk_cache **out);

/* The cache that the options ask for, which borrows them; NULL if they ask for none. It is the
 * plug-in of that name in the cache directory. Without one, "local" is the store here. */
WK_NODISCARD wk_error *wk_cache_open(wk_options *options, wk_cache **out);

/* Accepts NULL. */
void wk_cache_free(wk_cache *cache);

/* For making keys: random, and the same for as long as the cache lives. */
wk_digest wk_cache_secret(const wk_cache *cache);

/* Room for the copies of inputs whose answers may be stored, apart from the capacity. */
uint64_t wk_cache_copy_limit(const wk_cache *cache);
WK_NODISCARD bool wk_cache_reserve(wk_cache *cache, uint64_t size);
void wk_cache_give_back(wk_cache *cache, uint64_t size);

/* A reference, or NULL. start_ns, here and below, is when the work began, for the metrics. */
wk_cache_entry *wk_cache_find(wk_cache *cache, wk_digest key, uint64_t start_ns);

/* Takes the bytes, and gives the first reference to an entry that is in no cache. NULL if memory
 * has run out. */
wk_cache_entry *wk_cache_entry_new(wk_digest key, wk_buf *bytes);

/* Accepts NULL. */
void wk_cache_entry_unref(wk_cache_entry *entry);

/* Keeps a reference of its own, unless the key is known. False if the entry alone is too large. */
bool wk_cache_add(wk_cache *cache, wk_cache_entry *entry, uint64_t start_ns);

uint64_t wk_cache_capacity(const wk_cache *cache);

/* The families of the cache as a whole, in Prometheus's text format. A plug-in has its own. */
void wk_cache_write_metrics(wk_cache *cache, wk_buf *out);
