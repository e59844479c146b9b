/* folder.h: the names in a folder, in no order and without allocating: for work that has no way to
 * fail, or that cleans up when memory has run out. */
#pragma once

#include "base/defs.h"

#include <stdalign.h>

typedef struct {
    int fd;
    int failure; /* an errno, once names may have been missed */
    size_t at;
    size_t size;
    alignas(uint64_t) char entries[1024];
} wk_folder;

/* As openat, with `flags` added. A folder that cannot be opened has no names. */
void wk_folder_open(wk_folder *folder, int parent, const char *path, int flags);

/* Borrowed until the next call; NULL at the end. It leaves out "." and "..". */
const char *wk_folder_next(wk_folder *folder);

void wk_folder_close(wk_folder *folder);
