/* tritoncache.h: the API between the server and a response cache, compatible with Triton's.
 *
 * A cache is a shared library, libtritoncache_NAME.so, that keeps bytes under a key. It calls the
 * functions marked DECLSPEC and defines those marked ISPEC. Whoever receives an error owns it, the
 * server included. An entry only points at memory and owns none. Entries and allocators that the
 * server passes are borrowed for that call, and are for its thread alone. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "triton/core/tritonserver.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TRITONCACHE_DECLSPEC __attribute__((visibility("default")))
#define TRITONCACHE_ISPEC __attribute__((visibility("default")))

/* Whatever the cache makes of it: the server only hands it back. */
typedef struct TRITONCACHE_Cache TRITONCACHE_Cache;

/* A list of buffers in CPU or pinned memory. Their content means nothing to a cache. */
typedef struct TRITONCACHE_CacheEntry TRITONCACHE_CacheEntry;

/* The server's side of TRITONCACHE_Copy. */
typedef struct TRITONCACHE_Allocator TRITONCACHE_Allocator;

/* ---- API version ---- */

#define TRITONCACHE_API_VERSION_MAJOR 0
#define TRITONCACHE_API_VERSION_MINOR 1

/* A cache can use a server whose major number equals its own and whose minor is no lower. */
TRITONCACHE_DECLSPEC TRITONSERVER_Error *TRITONCACHE_ApiVersion(uint32_t *major, uint32_t *minor);

/* ---- Entries ---- */

/* An empty entry of the caller's own, as for testing a cache. Triton exports these two as well, but
 * its header leaves them out. */
TRITONCACHE_DECLSPEC TRITONSERVER_Error *TRITONCACHE_CacheEntryNew(TRITONCACHE_CacheEntry **entry);
TRITONCACHE_DECLSPEC TRITONSERVER_Error *
TRITONCACHE_CacheEntryDelete(TRITONCACHE_CacheEntry *entry);

TRITONCACHE_DECLSPEC TRITONSERVER_Error *
TRITONCACHE_CacheEntryBufferCount(TRITONCACHE_CacheEntry *entry, size_t *count);

/* The attributes are the caller's in all three calls. A buffer that is added has at least one byte.
 * Get fills the attributes in. Set keeps the buffer's size if they are NULL. */
TRITONCACHE_DECLSPEC TRITONSERVER_Error *
TRITONCACHE_CacheEntryAddBuffer(TRITONCACHE_CacheEntry *entry, void *base,
                                TRITONSERVER_BufferAttributes *buffer_attributes);
TRITONCACHE_DECLSPEC TRITONSERVER_Error *
TRITONCACHE_CacheEntryGetBuffer(TRITONCACHE_CacheEntry *entry, size_t index, void **base,
                                TRITONSERVER_BufferAttributes *buffer_attributes);
TRITONCACHE_DECLSPEC TRITONSERVER_Error *
TRITONCACHE_CacheEntrySetBuffer(TRITONCACHE_CacheEntry *entry, size_t index, void *new_base,
                                TRITONSERVER_BufferAttributes *buffer_attributes);

/* In an insertion, fills the entry's buffers; in a look-up, reads them. The server needs them only
 * during this call, and runs no callback in it, so the cache may hold a lock. */
TRITONCACHE_DECLSPEC TRITONSERVER_Error *TRITONCACHE_Copy(TRITONCACHE_Allocator *allocator,
                                                          TRITONCACHE_CacheEntry *entry);

/* ---- What a cache defines. All four are required. ---- */

/* Once for each server. The config is borrowed for the call. No finalizer follows a failure. */
TRITONCACHE_ISPEC TRITONSERVER_Error *TRITONCACHE_CacheInitialize(TRITONCACHE_Cache **cache,
                                                                  const char *config);
TRITONCACHE_ISPEC TRITONSERVER_Error *TRITONCACHE_CacheFinalize(TRITONCACHE_Cache *cache);

/* Thread: any, several at once. The entry gives the sizes: set each buffer to memory of the cache's
 * own, and call TRITONCACHE_Copy. ALREADY_EXISTS says that the key is known. */
TRITONCACHE_ISPEC TRITONSERVER_Error *TRITONCACHE_CacheInsert(TRITONCACHE_Cache *cache,
                                                              const char *key,
                                                              TRITONCACHE_CacheEntry *entry,
                                                              TRITONCACHE_Allocator *allocator);

/* Thread: that which submits the request, several at once. The entry is empty: add the key's
 * buffers in their order, and call TRITONCACHE_Copy. NOT_FOUND says that the key is unknown. */
TRITONCACHE_ISPEC TRITONSERVER_Error *TRITONCACHE_CacheLookup(TRITONCACHE_Cache *cache,
                                                              const char *key,
                                                              TRITONCACHE_CacheEntry *entry,
                                                              TRITONCACHE_Allocator *allocator);

#ifdef __cplusplus
}
#endif
