/* stub_file.c: see stub_file.h. */
#include "base/stub_file.h"

#include "base/file.h"

#define LFS_POINTER_MAX_BYTES ((size_t)1024)

bool wk_is_lfs_pointer(wk_str start)
{
    return wk_str_starts(start, WK_STR("version https://git-lfs"));
}

wk_stub_kind wk_stub_kind_of(const char *path)
{
    wk_buf content = {0};
    wk_error *unread = wk_file_read(path, LFS_POINTER_MAX_BYTES, &content);
    wk_stub_kind kind = WK_STUB_NONE;
    if (!unread && content.len == 0)
        kind = WK_STUB_EMPTY;
    else if (!unread && wk_is_lfs_pointer(wk_buf_str(&content)))
        kind = WK_STUB_LFS_POINTER;
    wk_error_free(unread);
    wk_buf_fini(&content);
    return kind;
}
