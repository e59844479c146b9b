/* loop_io.h: what the parts of net that own descriptors need from a loop. Thread: the loop's. */
#pragma once

#include "net/loop.h"

#include <stdatomic.h>
#include <uv.h>

uv_loop_t *wk_loop_uv(wk_loop *loop);

/* For watch.c: one more than the highest descriptor that the loop has ever watched. */
int *wk_loop_watch_limit(wk_loop *loop);

/* Thread: any. How many connections all listeners together have given the loop. */
atomic_uint *wk_loop_connections(wk_loop *loop);

/* Opens the turn if it is not open yet. Every libuv callback calls this first. */
void wk_loop_enter(wk_loop *loop);

/* As wk_loop_post, but the task runs after all posted tasks of this turn. */
void wk_loop_defer(wk_loop *loop, wk_task *task);
