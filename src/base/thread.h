/* thread.h: starts threads as a library should, and waits on the monotonic clock. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* The thread has an 8 MiB stack and takes no asynchronous signal. name is cut to 15 bytes. */
WK_NODISCARD wk_error *wk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                       void *argument);

/* A condition variable for wk_cond_wait_until. */
void wk_cond_init(pthread_cond_t *cond);

/* Returns false once deadline_ns, which may be WK_NEVER, has passed. */
bool wk_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t deadline_ns);
