/* stub_file.h: recognizes what a careless copy or clone leaves in place of a large file. */
#pragma once

#include "base/str.h"

typedef enum {
    WK_STUB_NONE, /* also a file that cannot be read */
    WK_STUB_EMPTY,
    WK_STUB_LFS_POINTER,
} wk_stub_kind;

wk_stub_kind wk_stub_kind_of(const char *path);

/* From a file's first bytes. */
bool wk_is_lfs_pointer(wk_str start);
