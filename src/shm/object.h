/* object.h: a POSIX shared-memory object that a client has made, and may resize at any time. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct {
    int file;
    dev_t device;
    ino_t inode;
} wk_shm_object;

/* region is the name to be registered, for messages. The caller closes out->file. */
WK_NODISCARD wk_error *wk_shm_object_open(const char *region, const char *key, wk_shm_object *out);

/* Its size at this moment, by a system call. */
uint64_t wk_shm_object_size(const wk_shm_object *object);
