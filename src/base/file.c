/* file.c: see file.h. */
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES ((size_t)16384)

static wk_error *unreadable(const char *path)
{
    int cause = errno;
    if (cause == ENOMEM)
        return wk_error_no_memory();
    char target[PATH_MAX];
    ssize_t length = cause == ENOENT ? readlink(path, target, sizeof target) : 0;
    if (length > 0)
        return wk_errorf(WK_INTERNAL,
                         "cannot read '%s': it is a symbolic link to '%.*s', which does not exist",
                         path, (int)length, target);
    return wk_errorf(cause == ENOENT ? WK_NOT_FOUND : WK_INTERNAL, "cannot read '%s': %s", path,
                     strerror(cause));
}

wk_error *wk_file_read_open(int fd, const char *path, size_t max_size, wk_buf *out)
{
    for (size_t total = 0; total <= max_size;) {
        char *end = wk_buf_reserve(out, READ_BYTES);
        if (!end)
            return wk_error_no_memory();
        ssize_t count = read(fd, end, READ_BYTES);
        if (count == 0)
            return NULL;
        if (count < 0 && errno != EINTR)
            return unreadable(path);
        if (count > 0) {
            out->len += (size_t)count;
            total += (size_t)count;
        }
    }
    return wk_errorf(WK_INVALID_ARG, "'%s' is larger than the limit of %zu bytes", path, max_size);
}

wk_error *wk_file_read(const char *path, size_t max_size, wk_buf *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return unreadable(path);
    wk_error *err = wk_file_read_open(fd, path, max_size, out);
    close(fd);
    return err;
}

bool wk_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool wk_path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool wk_path_is_saved_model(const char *path)
{
    char graph[PATH_MAX];
    return (size_t)snprintf(graph, sizeof graph, "%s/saved_model.pb", path) < sizeof graph &&
           wk_path_exists(graph);
}

bool wk_path_is_absent(const char *path)
{
    struct stat status;
    return lstat(path, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

wk_error *wk_path_check_readable(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return unreadable(path);
    struct stat status;
    bool may_not_enter = fstatat(fd, ".", &status, 0) != 0 && errno == EACCES;
    wk_error *err = may_not_enter ? unreadable(path) : NULL;
    close(fd);
    return err;
}

bool wk_path_climbs_out(const char *path)
{
    size_t depth = 0;
    for (wk_str rest = wk_str_of(path); rest.len;) {
        wk_str part = wk_str_cut(&rest, '/');
        if (!wk_str_eq(part, WK_STR("..")))
            depth += part.len && !wk_str_eq(part, WK_STR("."));
        else if (depth-- == 0)
            return true;
    }
    return false;
}

const char *wk_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

wk_error *wk_folder_list(const char *path, wk_listing *out)
{
    *out = (wk_listing){0};
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, by_bytes);
    if (count < 0)
        return unreadable(path);

    out->names = calloc((size_t)count + 1, sizeof *out->names);
    for (int i = 0; i < count; i++) {
        char *name = out->names ? strdup(entries[i]->d_name) : NULL;
        if (name)
            out->names[out->count++] = name;
        free(entries[i]);
    }
    free((void *)entries);
    if (!out->names)
        return wk_error_no_memory();
    if (out->count == (size_t)count)
        return NULL;
    wk_listing_fini(out);
    return wk_error_no_memory();
}

void wk_listing_fini(wk_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free((void *)listing->names);
    *listing = (wk_listing){0};
}
