/* watch.h: starts to watch a descriptor in a way that survives lack of memory. */
#pragma once

#include <uv.h>

/* Thread: the loop's. As uv_poll_init, or UV_ENOMEM; uv_poll_start then allocates nothing. */
int wk_watch_init(uv_loop_t *loop, uv_poll_t *poll, int fd);
