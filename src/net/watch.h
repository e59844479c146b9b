/* watch.h: starts to watch a descriptor in a way that survives lack of memory. */
#pragma once

#include "net/loop_io.h"

/* As uv_loop_init, which watches descriptors of libuv's own. */
int wk_watch_init_loop(uv_loop_t *uv);

/* Thread: the loop's. As uv_poll_init, or UV_ENOMEM; uv_poll_start then allocates nothing. */
int wk_watch_init(wk_loop *loop, uv_poll_t *poll, int fd);
