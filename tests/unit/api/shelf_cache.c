/* shelf_cache.c: see shelf.h. It has no lock: the tests send one request at a time. */
#include "shelf.h"

#include <stdio.h>
#include <string.h>

static TRITONSERVER_Error *out_of_reach(void)
{
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, "the shelf is down");
}

TRITONSERVER_Error *TRITONCACHE_CacheInitialize(TRITONCACHE_Cache **cache, const char *config)
{
    snprintf(shelf.config, sizeof shelf.config, "%s", config);
    *cache = &shelf;
    return shelf.is_down ? out_of_reach() : NULL;
}

TRITONSERVER_Error *TRITONCACHE_CacheFinalize(TRITONCACHE_Cache *cache)
{
    cache->finalized++;
    return NULL;
}

TRITONSERVER_Error *TRITONCACHE_CacheInsert(TRITONCACHE_Cache *cache, const char *key,
                                            TRITONCACHE_CacheEntry *entry,
                                            TRITONCACHE_Allocator *allocator)
{
    if (cache->is_down)
        return out_of_reach();
    TRITONSERVER_BufferAttributes *attributes;
    TRITONSERVER_BufferAttributesNew(&attributes);
    TRITONCACHE_CacheEntryGetBuffer(entry, 0, &(void *){NULL}, attributes);
    TRITONSERVER_BufferAttributesByteSize(attributes, &cache->size);
    TRITONSERVER_BufferAttributesSetByteSize(attributes, cache->size - cache->shortfall);
    TRITONCACHE_CacheEntrySetBuffer(entry, 0, cache->bytes, attributes);
    TRITONSERVER_BufferAttributesDelete(attributes);
    TRITONSERVER_Error *err = TRITONCACHE_Copy(allocator, entry);
    snprintf(cache->key, sizeof cache->key, "%s", err ? "" : key);
    return err;
}

/* Gives the value in two pieces. */
TRITONSERVER_Error *TRITONCACHE_CacheLookup(TRITONCACHE_Cache *cache, const char *key,
                                            TRITONCACHE_CacheEntry *entry,
                                            TRITONCACHE_Allocator *allocator)
{
    if (cache->is_down)
        return out_of_reach();
    if (strcmp(key, cache->key) != 0 && !cache->mixes_up_keys)
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_NOT_FOUND, "not on the shelf");
    TRITONSERVER_BufferAttributes *attributes;
    TRITONSERVER_BufferAttributesNew(&attributes);
    TRITONSERVER_BufferAttributesSetByteSize(attributes, 1);
    TRITONCACHE_CacheEntryAddBuffer(entry, cache->bytes, attributes);
    TRITONSERVER_BufferAttributesSetByteSize(attributes, cache->size - 1);
    TRITONCACHE_CacheEntryAddBuffer(entry, cache->bytes + 1, attributes);
    TRITONSERVER_BufferAttributesDelete(attributes);
    return TRITONCACHE_Copy(allocator, entry);
}
