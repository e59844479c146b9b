/* process.c: see process.h. */
#include "cli/process.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <uv.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)
#define PREPARED_BYTES (5 * HUGE_PAGE_BYTES)
#define LEAN_BYTES (256 << 10)

void wk_process_allow_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

void wk_process_prepare_heap(void)
{
    /* glibc maps the first block of such a size by itself. Once that is freed, it takes the next
     * from the heap, and keeps the room when that is freed too (M_MMAP_THRESHOLD in mallopt(3)). */
    char *volatile block = malloc(PREPARED_BYTES);
    free(block);
    block = malloc(PREPARED_BYTES);
    if (block)
        madvise(block + -(uintptr_t)block % HUGE_PAGE_BYTES, PREPARED_BYTES - HUGE_PAGE_BYTES,
                MADV_HUGEPAGE);
    free(block);
}

void wk_process_keep_heap_lean(void)
{
    mallopt(M_MMAP_THRESHOLD, LEAN_BYTES);
    mallopt(M_TRIM_THRESHOLD, LEAN_BYTES);
}

uint64_t wk_process_memory_limit(void)
{
    uint64_t memory = uv_get_total_memory();
    uint64_t allowed = uv_get_constrained_memory();
    if (allowed)
        memory = WK_MIN(memory, allowed);
    static const int caps[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < WK_COUNT_OF(caps); i++) {
        struct rlimit cap;
        if (getrlimit(caps[i], &cap) == 0)
            memory = WK_MIN(memory, cap.rlim_cur);
    }
    return memory;
}
