/* arena.h: many small objects that die together. Not thread-safe.
 * An arena starts in storage that its owner lends, and calls malloc only once that is full.
 * A zeroed wk_arena is ready, and has no such storage. */
#pragma once

#include "base/str.h"

#define WK_ARENA_ALIGNMENT ((size_t)16)

typedef struct wk_arena_chunk wk_arena_chunk;

typedef struct {
    char *next;
    size_t room;
    wk_arena_chunk *chunks;
    void *storage;
    size_t storage_size;
} wk_arena;

/* Borrows storage, which is aligned to WK_ARENA_ALIGNMENT, until wk_arena_fini. */
void wk_arena_init(wk_arena *arena, void *storage, size_t storage_size);

/* The same for an object at the start of an aligned block: its arena gets the rest of the block. */
static inline void wk_arena_init_after(wk_arena *arena, void *block, size_t object_size,
                                       size_t block_size)
{
    size_t start = wk_align_up(object_size, WK_ARENA_ALIGNMENT);
    wk_arena_init(arena, (char *)block + start, block_size - start);
}

/* Frees every object, and keeps the lent storage for more. */
void wk_arena_reset(wk_arena *arena);
void wk_arena_fini(wk_arena *arena);

/* The slow half of wk_arena_alloc. */
void *wk_arena_grow(wk_arena *arena, size_t size);

/* Uninitialised and aligned to WK_ARENA_ALIGNMENT. NULL only without memory, also for size 0. */
static inline void *wk_arena_alloc(wk_arena *arena, size_t size)
{
    if (size >= arena->room)
        return wk_arena_grow(arena, size);
    void *object = arena->next;
    size_t taken = wk_align_up(size, WK_ARENA_ALIGNMENT);
    arena->next += taken;
    arena->room -= taken;
    WK_UNPOISON(object, size);
    return object;
}

/* A zeroed array. NULL also if its size overflows. */
void *wk_arena_array(wk_arena *arena, size_t count, size_t size);

static inline void *wk_arena_copy(wk_arena *arena, const void *bytes, size_t size)
{
    void *copy = wk_arena_alloc(arena, size);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

/* A NUL-terminated copy. */
char *wk_arena_text(wk_arena *arena, wk_str text);
char *wk_arena_textf(wk_arena *arena, const char *format, ...) WK_PRINTF(2, 3);

/* The slow half of wk_arena_make_room. */
void *wk_arena_double(wk_arena *arena, const void *items, size_t item_size, uint32_t *capacity);

/* For an array that grows: returns one with the same `count` items and room for another, which is
 * `items` itself unless that is full. Without memory it returns NULL and changes nothing. */
static inline void *wk_arena_make_room(wk_arena *arena, void *items, size_t item_size,
                                       uint32_t count, uint32_t *capacity)
{
    return count < *capacity ? items : wk_arena_double(arena, items, item_size, capacity);
}
