/* arena.c: see arena.h. `room` is always a multiple of the alignment. */
#include "base/arena.h"

#include "base/buf.h"

#include <stdalign.h>

#define CHUNK_SIZE ((size_t)8192)

struct wk_arena_chunk {
    wk_arena_chunk *next;
    alignas(WK_ARENA_ALIGNMENT) char bytes[];
};

void wk_arena_init(wk_arena *arena, void *storage, size_t storage_size)
{
    *arena = (wk_arena){.next = storage,
                        .room = storage_size & ~(WK_ARENA_ALIGNMENT - 1),
                        .storage = storage,
                        .storage_size = storage_size};
    WK_POISON(storage, storage_size);
}

void wk_arena_fini(wk_arena *arena)
{
    while (arena->chunks) {
        wk_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    WK_UNPOISON(arena->storage, arena->storage_size);
    *arena = (wk_arena){0};
}

void wk_arena_reset(wk_arena *arena)
{
    void *storage = arena->storage;
    size_t storage_size = arena->storage_size;
    wk_arena_fini(arena);
    wk_arena_init(arena, storage, storage_size);
}

void *wk_arena_grow(wk_arena *arena, size_t size)
{
    /* A large object gets a chunk of its own, which leaves the current one in use. */
    bool alone = size > CHUNK_SIZE / 4;
    if (size > SIZE_MAX / 2)
        return NULL;
    wk_arena_chunk *chunk = malloc(sizeof *chunk + (alone ? size : CHUNK_SIZE));
    if (!chunk)
        return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    if (!alone) {
        size_t taken = wk_align_up(size, WK_ARENA_ALIGNMENT);
        arena->next = chunk->bytes + taken;
        arena->room = CHUNK_SIZE - taken;
        WK_POISON(chunk->bytes + size, CHUNK_SIZE - size);
    }
    return chunk->bytes;
}

void *wk_arena_array(wk_arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    void *array = wk_arena_alloc(arena, total);
    return array ? memset(array, 0, total) : NULL;
}

char *wk_arena_text(wk_arena *arena, wk_str text)
{
    char *copy = wk_arena_alloc(arena, text.len + 1);
    if (!copy)
        return NULL;
    if (text.len)
        memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return copy;
}

char *wk_arena_textf(wk_arena *arena, const char *format, ...)
{
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    char *copy = text.failed ? NULL : wk_arena_text(arena, wk_buf_str(&text));
    wk_buf_fini(&text);
    return copy;
}

void *wk_arena_double(wk_arena *arena, const void *items, size_t item_size, uint32_t *capacity)
{
    uint32_t doubled = WK_MAX(*capacity * 2, 4U);
    void *grown = *capacity <= UINT32_MAX / 2 ? wk_arena_alloc(arena, doubled * item_size) : NULL;
    if (!grown)
        return NULL;
    if (*capacity)
        memcpy(grown, items, *capacity * item_size);
    *capacity = doubled;
    return grown;
}
