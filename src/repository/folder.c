/* folder.c: see folder.h. glibc has had getdents64 only since 2.30. */
#include "repository/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void wk_folder_open(wk_folder *folder, int parent, const char *path, int flags)
{
    folder->fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    folder->failure = folder->fd < 0 ? errno : 0;
    folder->at = folder->size = 0;
}

static bool read_more(wk_folder *folder)
{
    long size = TEMP_FAILURE_RETRY(
        syscall(SYS_getdents64, folder->fd, folder->entries, sizeof folder->entries));
    folder->failure = size < 0 ? errno : 0;
    folder->at = 0;
    folder->size = size < 0 ? 0 : (size_t)size;
    return size > 0;
}

const char *wk_folder_next(wk_folder *folder)
{
    while (!folder->failure && (folder->at < folder->size || read_more(folder))) {
        const char *entry = folder->entries + folder->at;
        unsigned short length;
        memcpy(&length, entry + offsetof(struct dirent64, d_reclen), sizeof length);
        folder->at += length;
        const char *name = entry + offsetof(struct dirent64, d_name);
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            return name;
    }
    return NULL;
}

void wk_folder_close(wk_folder *folder)
{
    if (folder->fd >= 0)
        close(folder->fd);
}
