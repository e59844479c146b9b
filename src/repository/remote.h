/* remote.h: a repository in object storage, reached through the plug-in. Thread: any that may
 * block.
 *
 * Each load begins with a listing of its own. Once one has found the store unavailable, all else
 * fails at once until another succeeds, so a thousand models do not each wait for their retries. */
#pragma once

#include "base/buf.h"
#include "base/list.h"
#include "repository/inventory.h"

#include <pthread.h>

typedef struct wk_remote {
    char *path;
    const wk_storage *storage;
    wk_bucket *bucket;
    wk_patience patience; /* ends when the server stops loading */
    uint64_t settle_s;    /* files that are younger may be part of an upload that goes on */
    pthread_mutex_t lock;
    wk_error *outage;  /* lock */
    wk_list downloads; /* lock; download.c's */
} wk_remote;

/* Whether a repository's path is a URL, of any scheme. */
bool wk_path_is_remote(const char *path);

/* Sends nothing. Copies path. After a failure too, wk_remote_fini cleans up. */
WK_NODISCARD wk_error *wk_remote_init(wk_remote *remote, const char *path, wk_patience patience);
void wk_remote_fini(wk_remote *remote);

/* Adds the objects of one folder or, if that is NULL, all. */
WK_NODISCARD wk_error *wk_remote_list(wk_remote *remote, const wk_patience *patience,
                                      const char *folder, wk_inventory *out);

/* A copy of the error of the latest listing, if that found the store unavailable. */
WK_NODISCARD wk_error *wk_remote_check(wk_remote *remote);

/* As wk_file_read, for a path that starts with the repository's. */
WK_NODISCARD wk_error *wk_remote_read(wk_remote *remote, const char *path, size_t max_size,
                                      wk_buf *out);
