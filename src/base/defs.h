/* defs.h: compiler attributes and small helpers that every file may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define WK_NODISCARD __attribute__((warn_unused_result))
#define WK_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define WK_COLD __attribute__((cold))

#define WK_CACHE_LINE 64

#define WK_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define WK_CONTAINER_OF(pointer, type, member)                                                     \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define WK_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WK_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Free space in arenas and pools is poisoned, so that ASan sees a stale pointer into them. */
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define WK_POISON(start, size) ASAN_POISON_MEMORY_REGION(start, size)
#define WK_UNPOISON(start, size) ASAN_UNPOISON_MEMORY_REGION(start, size)
#else
#define WK_POISON(start, size) ((void)(start), (void)(size))
#define WK_UNPOISON(start, size) ((void)(start), (void)(size))
#endif

static inline void *wk_zalloc(size_t size)
{
    return calloc(1, size);
}

/* alignment is a power of two. */
static inline size_t wk_align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}
