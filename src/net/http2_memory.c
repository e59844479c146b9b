/* http2_memory.c: see http2_memory.h. nghttp2 frees without a size, so each block has a header. */
#include "net/http2_memory.h"

#include <string.h>

#define CLASS_STEP ((size_t)64)
#define LARGEST_KEPT (CLASS_STEP * WK_HTTP2_SIZE_CLASSES)

/* ASan finds a late use of a block only if the block goes back to it. */
#if defined(__SANITIZE_ADDRESS__)
#define MAX_KEPT_BYTES ((size_t)0)
#else
#define MAX_KEPT_BYTES ((size_t)128 << 10)
#endif

struct wk_http2_block {
    size_t size;
    wk_http2_block *next;
    _Alignas(max_align_t) char bytes[];
};

static bool is_keepable(size_t size)
{
    return MAX_KEPT_BYTES > 0 && size > 0 && size <= LARGEST_KEPT;
}

static wk_http2_block **list_for(wk_http2_memory *memory, size_t size)
{
    return &memory->kept[(size - 1) / CLASS_STEP];
}

static void *allocate(size_t size, void *user)
{
    wk_http2_memory *memory = user;
    wk_http2_block *block;
    if (is_keepable(size)) {
        size = wk_align_up(size, CLASS_STEP);
        block = *list_for(memory, size);
        if (block) {
            *list_for(memory, size) = block->next;
            memory->kept_bytes -= size;
            return block->bytes;
        }
    }
    block = size <= SIZE_MAX - sizeof *block ? malloc(sizeof *block + size) : NULL;
    if (!block)
        return NULL;
    block->size = size;
    return block->bytes;
}

static void release(void *bytes, void *user)
{
    if (!bytes)
        return;
    wk_http2_memory *memory = user;
    wk_http2_block *block = WK_CONTAINER_OF(bytes, wk_http2_block, bytes);
    if (!is_keepable(block->size) || memory->kept_bytes + block->size > MAX_KEPT_BYTES) {
        free(block);
        return;
    }
    block->next = *list_for(memory, block->size);
    *list_for(memory, block->size) = block;
    memory->kept_bytes += block->size;
}

static void *allocate_zeroed(size_t count, size_t each, void *user)
{
    size_t size;
    void *bytes = __builtin_mul_overflow(count, each, &size) ? NULL : allocate(size, user);
    return bytes ? memset(bytes, 0, size) : NULL;
}

static void *reallocate(void *old, size_t size, void *user)
{
    void *bytes = allocate(size, user);
    if (bytes && old) {
        memcpy(bytes, old, WK_MIN(size, WK_CONTAINER_OF(old, wk_http2_block, bytes)->size));
        release(old, user);
    }
    return bytes;
}

nghttp2_mem wk_http2_allocator(wk_http2_memory *memory)
{
    return (nghttp2_mem){.mem_user_data = memory,
                         .malloc = allocate,
                         .free = release,
                         .calloc = allocate_zeroed,
                         .realloc = reallocate};
}

void wk_http2_memory_fini(wk_http2_memory *memory)
{
    for (size_t i = 0; i < WK_HTTP2_SIZE_CLASSES; i++) {
        while (memory->kept[i]) {
            wk_http2_block *block = memory->kept[i];
            memory->kept[i] = block->next;
            free(block);
        }
    }
}
