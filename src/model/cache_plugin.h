/* cache_plugin.h: a response cache in a library of its own, behind tritoncache.h.
 * What it keeps may leave the process and come back changed. So each value ends in a digest of the
 * key and the bytes under the server's secret, and one that does not match is a miss.
 * Thread: any. */
#pragma once

#include "base/buf.h"
#include "base/siphash.h"
#include "model/types.h"

#include "triton/core/tritoncache.h"

typedef struct wk_cache_plugin wk_cache_plugin;

typedef struct {
    void *base;
    size_t size;
} wk_cache_buffer;

struct TRITONCACHE_CacheEntry {
    wk_cache_buffer *buffers; /* on the heap */
    size_t count;
};

struct TRITONCACHE_Allocator {
    wk_buf bytes; /* to be inserted, or as they were found */
    bool is_lookup;
};

WK_NODISCARD wk_error *wk_cache_buffers_add(TRITONCACHE_CacheEntry *entry, wk_cache_buffer buffer);
WK_NODISCARD wk_error *wk_cache_buffers_copy(TRITONCACHE_Allocator *allocator,
                                             const TRITONCACHE_CacheEntry *entry);

/* Borrows the name. */
WK_NODISCARD wk_error *wk_cache_plugin_open(const char *name, const char *path, const char *config,
                                            wk_digest secret, wk_cache_plugin **out);

/* Accepts NULL. */
void wk_cache_plugin_close(wk_cache_plugin *plugin);

/* In any server of the process. */
bool wk_cache_plugins_are_open(void);

/* A cache that fails costs no request its answer, so both only log. After true the caller owns
 * *bytes. */
bool wk_cache_plugin_find(wk_cache_plugin *plugin, wk_digest key, wk_buf *bytes);
void wk_cache_plugin_add(wk_cache_plugin *plugin, wk_digest key, wk_str bytes);
