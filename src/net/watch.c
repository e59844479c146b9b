/* watch.c: see watch.h. libuv keeps a table with a place for each descriptor. If that cannot grow,
 * older versions abort, and newer ones free the table and go on to use it. So the memory for the
 * larger table is set aside first, and libuv's realloc falls back on it. */
#include "net/watch.h"

#include "base/defs.h"

#include <malloc.h>
#include <string.h>

static _Thread_local void *reserve;

static void *reallocate(void *old, size_t size)
{
    void *block = realloc(old, size);
    if (block || !size || malloc_usable_size(reserve) < size)
        return block;
    block = reserve;
    reserve = NULL;
    if (old)
        memcpy(block, old, WK_MIN(malloc_usable_size(old), size));
    free(old);
    return block;
}

/* It must precede every other call of libuv. */
__attribute__((constructor)) static void choose_allocator(void)
{
    uv_replace_allocator(malloc, reallocate, calloc, free);
}

static void ignore(uv_poll_t *poll, int status, int events)
{
    (void)poll, (void)status, (void)events;
}

int wk_watch_init(wk_loop *loop, uv_poll_t *poll, int fd)
{
    int *limit = wk_loop_watch_limit(loop);
    if (fd < *limit)
        return uv_poll_init(wk_loop_uv(loop), poll, fd);
    /* The table's length is a power of two, with two places to spare. */
    reserve = malloc(2 * ((size_t)fd + 3) * sizeof(void *));
    int failure = reserve ? uv_poll_init(wk_loop_uv(loop), poll, fd) : UV_ENOMEM;
    if (!failure) {
        uv_poll_start(poll, UV_READABLE, ignore);
        uv_poll_stop(poll);
        *limit = fd + 1;
    }
    free(reserve);
    reserve = NULL;
    return failure;
}
