/* watch.c: see watch.h. libuv keeps a table with a place for each descriptor. If that cannot grow,
 * older versions abort, and newer ones free the table and go on to use it. So the memory for the
 * larger table is set aside first, and libuv's realloc falls back on it. */
#include "net/watch.h"

#include "base/defs.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>

/* More than libuv opens for a loop. */
#define OWN_DESCRIPTORS 16

static _Thread_local void *reserve;

static void *reallocate(void *old, size_t size)
{
    void *block = realloc(old, size);
    if (block || !size)
        return block;
    if (malloc_usable_size(old) >= size) /* as when it was the reserve */
        return old;
    if (malloc_usable_size(reserve) < size)
        return NULL;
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

/* The table's length is a power of two, with two places to spare. */
static bool set_aside_for(int fd)
{
    reserve = malloc(2 * ((size_t)fd + 3) * sizeof(void *));
    return reserve;
}

static void drop_reserve(void)
{
    free(reserve);
    reserve = NULL;
}

int wk_watch_init_loop(uv_loop_t *uv)
{
    /* New descriptors get the lowest free numbers. */
    int highest = 0;
    for (int unused = 0; unused < OWN_DESCRIPTORS; highest++)
        unused += fcntl(highest, F_GETFD) < 0;
    int failure = set_aside_for(highest) ? uv_loop_init(uv) : UV_ENOMEM;
    drop_reserve();
    return failure;
}

int wk_watch_init(wk_loop *loop, uv_poll_t *poll, int fd)
{
    int *limit = wk_loop_watch_limit(loop);
    if (fd < *limit)
        return uv_poll_init(wk_loop_uv(loop), poll, fd);
    int failure = set_aside_for(fd) ? uv_poll_init(wk_loop_uv(loop), poll, fd) : UV_ENOMEM;
    if (!failure) {
        uv_poll_start(poll, UV_READABLE, ignore);
        uv_poll_stop(poll);
        *limit = fd + 1;
    }
    drop_reserve();
    return failure;
}
