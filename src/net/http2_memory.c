/* http2_memory.c: see http2_memory.h. nghttp2 frees without a size, so each block has a header.
 *
 * A session is some 25 KB of tables and buffers that are nearly all zero, and nghttp2 can neither
 * shrink nor save it. So it lies in a mapping of its own. Packing copies the words that are not
 * zero and drops the pages; unpacking puts each word back at its address, so every pointer holds.
 */
#include "net/http2_memory.h"

#include <string.h>
#include <sys/mman.h>

/* Packing looks at padding that nghttp2 never set. Whatever it holds is put back, so that is
 * harmless, but valgrind has to be told. */
#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_DEFINED(start, size) 0
#endif

#define CLASS_STEP ((size_t)64)
#define LARGEST_KEPT (CLASS_STEP * WK_HTTP2_SIZE_CLASSES)

/* ASan finds a late use of a block only if the block is not used again. At home it is poisoned,
 * and so is all of a home that is packed. */
#if defined(__SANITIZE_ADDRESS__)
#define MAX_KEPT_BYTES ((size_t)0)
#else
#define MAX_KEPT_BYTES ((size_t)128 << 10)
#endif

#define HOME_SIZE ((size_t)32 << 10)

/* Each group is packed as a mask, and then the words whose bits are set in it. */
#define GROUP_WORDS 64
#define GROUP_SIZE (GROUP_WORDS * sizeof(uint64_t))

struct wk_http2_block {
    size_t size;
    wk_http2_block *next; /* itself, in a block at home that is out of use for good */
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

static bool is_at_home(const wk_http2_memory *memory, const wk_http2_block *block)
{
    return memory->home && (uintptr_t)block - (uintptr_t)memory->home < HOME_SIZE;
}

static size_t whole_size(size_t size)
{
    return wk_align_up(sizeof(wk_http2_block) + size, _Alignof(wk_http2_block));
}

static wk_http2_block *new_block(wk_http2_memory *memory, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t whole = whole_size(size);
    if (!memory->home || whole > HOME_SIZE - memory->home_used)
        return malloc(whole);
    void *block = memory->home + memory->home_used;
    memory->home_used += whole;
    WK_UNPOISON(block, sizeof(wk_http2_block) + size);
    return block;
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
            memory->kept_bytes -= is_at_home(memory, block) ? 0 : size;
            return block->bytes;
        }
    }
    block = new_block(memory, size);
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
    if (is_at_home(memory, block)) {
        if (!is_keepable(block->size)) {
            block->next = block;
            WK_POISON(bytes, block->size);
            return;
        }
    } else if (is_keepable(block->size) && memory->kept_bytes + block->size <= MAX_KEPT_BYTES) {
        memory->kept_bytes += block->size;
    } else {
        free(block);
        return;
    }
    block->next = *list_for(memory, block->size);
    *list_for(memory, block->size) = block;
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

/* NULL if there is none to be had: the heap will do. */
static char *new_home(void)
{
    void *home = mmap(NULL, HOME_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (home == MAP_FAILED)
        return NULL;
    madvise(home, HOME_SIZE, MADV_NOHUGEPAGE); /* neighbours merge, and would get huge pages */
    WK_POISON(home, HOME_SIZE);
    return home;
}

nghttp2_mem wk_http2_allocator(wk_http2_memory *memory)
{
    memory->home = new_home();
    return (nghttp2_mem){.mem_user_data = memory,
                         .malloc = allocate,
                         .free = release,
                         .calloc = allocate_zeroed,
                         .realloc = reallocate};
}

/* Frees the kept blocks that are on the heap, and clears the others. */
static void release_kept(wk_http2_memory *memory)
{
    for (size_t i = 0; i < WK_HTTP2_SIZE_CLASSES; i++) {
        for (wk_http2_block **link = &memory->kept[i]; *link;) {
            wk_http2_block *block = *link;
            if (is_at_home(memory, block)) {
                memset(block->bytes, 0, block->size);
                link = &block->next;
            } else {
                *link = block->next;
                free(block);
            }
        }
    }
    memory->kept_bytes = 0;
}

/* Poisons all but the blocks in use and the headers. */
static void poison_gaps(const wk_http2_memory *memory)
{
    WK_POISON(memory->home, HOME_SIZE);
    for (size_t at = 0; at < memory->home_used;) {
        const wk_http2_block *block = (const void *)(memory->home + at);
        WK_UNPOISON(block, sizeof *block);
        if (block->next != block)
            WK_UNPOISON(block->bytes, block->size);
        at += whole_size(block->size);
    }
}

void wk_http2_memory_pack(wk_http2_memory *memory)
{
    if (!memory->home || memory->packed)
        return;
    release_kept(memory);
    WK_UNPOISON(memory->home, HOME_SIZE);
    (void)VALGRIND_MAKE_MEM_DEFINED(memory->home, HOME_SIZE);
    uint64_t words[HOME_SIZE / GROUP_SIZE * (1 + GROUP_WORDS)];
    size_t count = 0;
    for (size_t at = 0; at < memory->home_used; at += GROUP_SIZE) {
        uint64_t *mask = &words[count++];
        *mask = 0;
        for (size_t i = 0; i < GROUP_WORDS; i++) {
            memcpy(&words[count], memory->home + at + i * sizeof *words, sizeof *words);
            *mask |= (uint64_t)(words[count] != 0) << i;
            count += words[count] != 0;
        }
    }
    memory->packed = count ? malloc(count * sizeof *words) : NULL;
    if (!memory->packed) {
        poison_gaps(memory);
        return;
    }
    memcpy(memory->packed, words, count * sizeof *words);
    madvise(memory->home, HOME_SIZE, MADV_DONTNEED);
    WK_POISON(memory->home, HOME_SIZE);
}

void wk_http2_memory_unpack(wk_http2_memory *memory)
{
    const uint64_t *word = memory->packed;
    if (!word)
        return;
    WK_UNPOISON(memory->home, HOME_SIZE);
    for (size_t at = 0; at < memory->home_used; at += GROUP_SIZE)
        for (uint64_t mask = *word++; mask; mask &= mask - 1)
            memcpy(memory->home + at + (size_t)__builtin_ctzll(mask) * sizeof *word, word++,
                   sizeof *word);
    free(memory->packed);
    memory->packed = NULL;
    poison_gaps(memory);
}

void wk_http2_memory_fini(wk_http2_memory *memory)
{
    release_kept(memory);
    if (!memory->home)
        return;
    WK_UNPOISON(memory->home, HOME_SIZE);
    munmap(memory->home, HOME_SIZE);
}
