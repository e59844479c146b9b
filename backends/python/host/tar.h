/* tar.h: reads the members of a tar archive in the ustar, pax and GNU formats. It trusts nothing in
 * the archive, and judges no name: that is for whoever writes the files. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* Fills all of `bytes` unless the input ends first, and says how many it filled. */
typedef wk_error *wk_tar_input(void *argument, void *bytes, size_t size, size_t *filled);

typedef enum {
    WK_TAR_END,
    WK_TAR_FILE,
    WK_TAR_FOLDER,
    WK_TAR_SYMBOLIC_LINK,
    WK_TAR_HARD_LINK,
} wk_tar_kind;

typedef struct {
    wk_tar_kind kind;
    unsigned mode;
    uint64_t modified_s;
    uint64_t size;
    char name[PATH_MAX];
    char target[PATH_MAX]; /* of a link */
} wk_tar_member;

/* Starts with the first two set and the rest zeroed. It owns nothing. */
typedef struct {
    wk_tar_input *input;
    void *argument;
    uint64_t offset;
    uint64_t unread; /* of the current member's data */
} wk_tar;

/* Skips what is left of the member before. Devices, pipes and sparse files are WK_UNSUPPORTED. */
WK_NODISCARD wk_error *wk_tar_next(wk_tar *tar, wk_tar_member *member);

/* Reads on in the current member's data. *filled is 0 at its end. */
WK_NODISCARD wk_error *wk_tar_read(wk_tar *tar, void *bytes, size_t size, size_t *filled);
