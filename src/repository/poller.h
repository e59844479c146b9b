/* poller.h: makes what is served follow the repositories. Thread: any.
 * Polls may overlap: each leaves alone the models that an earlier one is still loading. */
#pragma once

#include "repository/scan.h"

typedef struct {
    pthread_mutex_t scanning; /* held from a poll's look at the disk until it has its claims */
    wk_buf warnings;          /* scanning; those of the latest scan */
    pthread_mutex_t lock;
    wk_list threads; /* lock */
} wk_poller;

void wk_poller_init(wk_poller *poller);

/* No poll may be running. */
void wk_poller_fini(wk_poller *poller);

/* Takes the warnings of a scan, and logs those that the previous one did not have. */
void wk_poller_warn(wk_poller *poller, wk_locations *locations);

/* Returns when its loads are done. Their failures are only logged. */
WK_NODISCARD wk_error *wk_poll(wk_server *server);

/* The same on a new thread. */
WK_NODISCARD wk_error *wk_poll_begin(wk_server *server);
