/* cache_plugin.c: see cache_plugin.h. */
#include "model/cache_plugin.h"

#include "model/backend.h"
#include "model/plugin.h"
#include "telemetry/log.h"
#include "telemetry/metric_name.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

typedef TRITONSERVER_Error *access_fn(TRITONCACHE_Cache *, const char *, TRITONCACHE_CacheEntry *,
                                      TRITONCACHE_Allocator *);

typedef struct {
    const char *verb;
    wk_code usual_refusal;
    access_fn *call;
    atomic_bool has_failed;
} operation;

struct wk_cache_plugin {
    const char *name;
    void *library;
    wk_digest secret;
    TRITONCACHE_Cache *state;
    TRITONSERVER_Error *(*initialize)(TRITONCACHE_Cache **, const char *);
    TRITONSERVER_Error *(*finalize)(TRITONCACHE_Cache *);
    operation lookup;
    operation insertion;
};

static atomic_uint open_count;

bool wk_cache_plugins_are_open(void)
{
    return open_count > 0;
}

wk_error *wk_cache_buffers_add(TRITONCACHE_CacheEntry *entry, wk_cache_buffer buffer)
{
    wk_cache_buffer *buffers = realloc(entry->buffers, (entry->count + 1) * sizeof *buffers);
    if (!buffers)
        return wk_error_no_memory();
    entry->buffers = buffers;
    buffers[entry->count++] = buffer;
    return NULL;
}

wk_error *wk_cache_buffers_copy(TRITONCACHE_Allocator *allocator,
                                const TRITONCACHE_CacheEntry *entry)
{
    wk_buf *bytes = &allocator->bytes;
    for (size_t i = 0; i < entry->count; i++)
        if (!entry->buffers[i].base)
            return wk_errorf(WK_INVALID_ARG, "buffer %zu of the cache entry is NULL", i);
    if (allocator->is_lookup) {
        bytes->len = 0;
        for (size_t i = 0; i < entry->count; i++)
            wk_buf_add(bytes, entry->buffers[i].base, entry->buffers[i].size);
        return bytes->failed ? wk_error_no_memory() : NULL;
    }
    if (entry->count != 1 || entry->buffers->size != bytes->len)
        return wk_errorf(WK_INVALID_ARG,
                         "the cache entry has %zu buffers, the first of %zu bytes; expected one of "
                         "%zu",
                         entry->count, entry->count ? entry->buffers->size : 0, bytes->len);
    if (entry->buffers->base != bytes->ptr)
        memcpy(entry->buffers->base, bytes->ptr, bytes->len);
    return NULL;
}

static wk_error *bind_entry_points(wk_cache_plugin *plugin, const char *path)
{
    const struct {
        const char *name;
        void *member;
    } entry_points[] = {
        {"TRITONCACHE_CacheInitialize", (void *)&plugin->initialize},
        {"TRITONCACHE_CacheFinalize", (void *)&plugin->finalize},
        {"TRITONCACHE_CacheLookup", (void *)&plugin->lookup.call},
        {"TRITONCACHE_CacheInsert", (void *)&plugin->insertion.call},
    };
    for (size_t i = 0; i < WK_COUNT_OF(entry_points); i++) {
        void *function = dlsym(plugin->library, entry_points[i].name);
        if (!function)
            return wk_errorf(WK_NOT_FOUND, "unable to find required entrypoint '%s' in %s",
                             entry_points[i].name, path);
        memcpy(entry_points[i].member, (void *)&function, sizeof function);
    }
    return NULL;
}

static void destroy(wk_cache_plugin *plugin)
{
    if (plugin->library)
        dlclose(plugin->library);
    free(plugin);
    open_count--;
}

wk_error *wk_cache_plugin_open(const char *name, const char *path, const char *config,
                               wk_digest secret, wk_cache_plugin **out)
{
    *out = NULL;
    wk_cache_plugin *plugin = malloc(sizeof *plugin);
    if (!plugin)
        return wk_error_no_memory();
    open_count++;
    *plugin = (wk_cache_plugin){.name = name,
                                .secret = secret,
                                .lookup = {.verb = "find", .usual_refusal = WK_NOT_FOUND},
                                .insertion = {.verb = "store", .usual_refusal = WK_ALREADY_EXISTS}};
    wk_error *err = wk_plugin_open(path, &plugin->library);
    if (!err)
        err = bind_entry_points(plugin, path);
    wk_metric_names_lend_to_cache(true);
    if (!err)
        err = wk_error_in(plugin->initialize(&plugin->state, config));
    wk_metric_names_lend_to_cache(false);
    if (err) {
        destroy(plugin);
        return wk_error_wrap(err, "cache '%s'", name);
    }
    WK_LOG_INFO("the response cache is %s", path);
    *out = plugin;
    return NULL;
}

void wk_cache_plugin_close(wk_cache_plugin *plugin)
{
    if (!plugin)
        return;
    WK_LOG_FAILURE(wk_error_in(plugin->finalize(plugin->state)), "failed to finalize the cache");
    destroy(plugin);
}

static wk_digest seal_of(const wk_cache_plugin *plugin, wk_digest key, wk_str bytes)
{
    wk_siphash hash;
    wk_siphash_init(&hash, plugin->secret);
    wk_siphash_add(&hash, &key, sizeof key);
    wk_siphash_add(&hash, bytes.ptr, bytes.len);
    return wk_siphash_finish(&hash);
}

static wk_error *remove_seal(const wk_cache_plugin *plugin, wk_digest key, wk_buf *bytes)
{
    if (!bytes->failed && bytes->len >= sizeof(wk_digest)) {
        bytes->len -= sizeof(wk_digest);
        wk_digest seal = seal_of(plugin, key, wk_buf_str(bytes));
        if (memcmp(&seal, bytes->ptr + bytes->len, sizeof seal) == 0)
            return NULL;
    }
    return wk_errorf(WK_INTERNAL, "it gave other bytes than it was given for that key");
}

/* Frees the entry's list. */
static wk_error *perform(const wk_cache_plugin *plugin, const operation *what, wk_digest key,
                         TRITONCACHE_CacheEntry *entry, TRITONCACHE_Allocator *allocator)
{
    char text[2 * sizeof key + 1];
    snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, key.words[0], key.words[1]);
    wk_error *err = wk_error_in(what->call(plugin->state, text, entry, allocator));
    free(entry->buffers);
    return err;
}

/* Takes the error. A cache that is out of reach would otherwise fill the log. */
static void report(const wk_cache_plugin *plugin, operation *what, wk_error *err)
{
    if (err && err->code != what->usual_refusal) {
        if (atomic_exchange(&what->has_failed, true))
            WK_LOG_VERBOSE("cache '%s' failed to %s a response: %s", plugin->name, what->verb,
                           err->message);
        else
            WK_LOG_WARNING("cache '%s' failed to %s a response: %s. The model answers instead, and "
                           "only the verbose log has further such failures",
                           plugin->name, what->verb, err->message);
    }
    wk_error_free(err);
}

bool wk_cache_plugin_find(wk_cache_plugin *plugin, wk_digest key, wk_buf *bytes)
{
    TRITONCACHE_Allocator allocator = {.is_lookup = true};
    wk_error *err = perform(plugin, &plugin->lookup, key, &(TRITONCACHE_CacheEntry){0}, &allocator);
    if (!err)
        err = remove_seal(plugin, key, &allocator.bytes);
    if (!err) {
        *bytes = allocator.bytes;
        return true;
    }
    wk_buf_fini(&allocator.bytes);
    report(plugin, &plugin->lookup, err);
    return false;
}

void wk_cache_plugin_add(wk_cache_plugin *plugin, wk_digest key, wk_str bytes)
{
    TRITONCACHE_Allocator allocator = {0};
    TRITONCACHE_CacheEntry entry = {0};
    wk_digest seal = seal_of(plugin, key, bytes);
    wk_buf *sealed = &allocator.bytes;
    wk_buf_add_str(sealed, bytes);
    wk_buf_add(sealed, &seal, sizeof seal);
    wk_error *err = sealed->failed
                        ? wk_error_no_memory()
                        : wk_cache_buffers_add(&entry, (wk_cache_buffer){sealed->ptr, sealed->len});
    if (!err)
        err = perform(plugin, &plugin->insertion, key, &entry, &allocator);
    wk_buf_fini(sealed);
    report(plugin, &plugin->insertion, err);
}
