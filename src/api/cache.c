/* cache.c: the options of the response cache, and what a cache plug-in calls. */
#include "api/api.h"

#include "model/cache.h"
#include "model/cache_plugin.h"

#include <jansson.h>
#include <stdio.h>

/* The two as one text, for the caller to free; NULL unless both are JSON objects. */
static char *merged(const char *earlier, const char *later)
{
    json_t *all = json_loads(earlier, 0, NULL);
    json_t *more = json_loads(later, 0, NULL);
    char *text = json_object_update(all, more) == 0 ? json_dumps(all, JSON_COMPACT) : NULL;
    json_decref(all);
    json_decref(more);
    return text;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCacheConfig(TRITONSERVER_ServerOptions *options,
                                                             const char *cache_name,
                                                             const char *config_json)
{
    if (!*cache_name || strchr(cache_name, '/'))
        return API_ERROR(WK_INVALID_ARG, "cache name '%s' must be a plain name, such as local",
                         cache_name);
    const char *earlier = wk_options_find(options, WK_SETTING_CACHE, "", cache_name);
    char *both = earlier ? merged(earlier, config_json) : NULL;
    wk_error *err = wk_options_add(
        options, (wk_setting){WK_SETTING_CACHE, NULL, cache_name, both ? both : config_json});
    free(both);
    return wk_error_out(err);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetResponseCacheByteSize(TRITONSERVER_ServerOptions *options,
                                                   uint64_t size)
{
    char config[sizeof "{'size':''}" + WK_DECIMAL_MAX];
    snprintf(config, sizeof config, "{\"size\":\"%llu\"}", (unsigned long long)size);
    return size ? TRITONSERVER_ServerOptionsSetCacheConfig(options, WK_BUILT_IN_CACHE, config)
                : NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCacheDirectory(TRITONSERVER_ServerOptions *options,
                                                                const char *cache_dir)
{
    return wk_error_out(wk_options_set_text(options, &options->cache_folder, cache_dir));
}

TRITONSERVER_Error *TRITONCACHE_ApiVersion(uint32_t *major, uint32_t *minor)
{
    *major = TRITONCACHE_API_VERSION_MAJOR;
    *minor = TRITONCACHE_API_VERSION_MINOR;
    return NULL;
}

/* Unlike the other three APIs, Triton's for caches refuses null pointers. */
#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return API_ERROR(WK_INVALID_ARG, "%s: " #pointer " is NULL", __func__);                \
    } while (0)

static wk_error *check_place(const wk_memory *memory)
{
    if (memory->type == TRITONSERVER_MEMORY_CPU || memory->type == TRITONSERVER_MEMORY_CPU_PINNED)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "a cache's buffers must be in CPU memory; got %s",
                     wk_memory_type_name(memory->type));
}

static wk_error *check_index(const TRITONCACHE_CacheEntry *entry, size_t index)
{
    return wk_api_check_index((uint32_t)WK_MIN(index, (size_t)UINT32_MAX), entry->count, "buffers");
}

TRITONSERVER_Error *TRITONCACHE_CacheEntryNew(TRITONCACHE_CacheEntry **entry)
{
    REQUIRE(entry);
    *entry = wk_zalloc(sizeof **entry);
    return *entry ? NULL : wk_error_out(wk_error_no_memory());
}

TRITONSERVER_Error *TRITONCACHE_CacheEntryDelete(TRITONCACHE_CacheEntry *entry)
{
    REQUIRE(entry);
    free(entry->buffers);
    free(entry);
    return NULL;
}

TRITONSERVER_Error *TRITONCACHE_CacheEntryBufferCount(TRITONCACHE_CacheEntry *entry, size_t *count)
{
    REQUIRE(entry);
    *count = entry->count;
    return NULL;
}

TRITONSERVER_Error *
TRITONCACHE_CacheEntryAddBuffer(TRITONCACHE_CacheEntry *entry, void *base,
                                TRITONSERVER_BufferAttributes *buffer_attributes)
{
    REQUIRE(entry);
    REQUIRE(base);
    REQUIRE(buffer_attributes);
    if (!buffer_attributes->size)
        return API_ERROR(WK_INVALID_ARG, "Buffer byte size was zero");
    API_TRY(check_place(buffer_attributes));
    return wk_error_out(
        wk_cache_buffers_add(entry, (wk_cache_buffer){base, buffer_attributes->size}));
}

TRITONSERVER_Error *
TRITONCACHE_CacheEntryGetBuffer(TRITONCACHE_CacheEntry *entry, size_t index, void **base,
                                TRITONSERVER_BufferAttributes *buffer_attributes)
{
    REQUIRE(entry);
    REQUIRE(base);
    REQUIRE(buffer_attributes);
    API_TRY(check_index(entry, index));
    *base = entry->buffers[index].base;
    *buffer_attributes =
        (wk_memory){.size = entry->buffers[index].size, .type = TRITONSERVER_MEMORY_CPU};
    return NULL;
}

TRITONSERVER_Error *
TRITONCACHE_CacheEntrySetBuffer(TRITONCACHE_CacheEntry *entry, size_t index, void *new_base,
                                TRITONSERVER_BufferAttributes *buffer_attributes)
{
    REQUIRE(entry);
    API_TRY(check_index(entry, index));
    if (buffer_attributes) {
        API_TRY(check_place(buffer_attributes));
        entry->buffers[index].size = buffer_attributes->size;
    }
    entry->buffers[index].base = new_base;
    return NULL;
}

TRITONSERVER_Error *TRITONCACHE_Copy(TRITONCACHE_Allocator *allocator,
                                     TRITONCACHE_CacheEntry *entry)
{
    REQUIRE(allocator);
    REQUIRE(entry);
    return wk_error_out(wk_cache_buffers_copy(allocator, entry));
}
