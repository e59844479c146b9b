/* array_file.c: see array_file.h. */
#include "trace/array_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define CLOSING WK_STR("]\n")

struct wk_array_file {
    int fd;
    bool is_stream;
    off_t size; /* without the closing; 0 while there is no element */
    char path[];
};

static wk_error *failure(const char *action, const char *path)
{
    char text[128];
    return wk_errorf(errno == EEXIST ? WK_ALREADY_EXISTS : WK_INTERNAL, "cannot %s '%s': %s",
                     action, path, strerror_r(errno, text, sizeof text));
}

wk_error *wk_array_file_open(const char *path, bool must_be_new, wk_array_file **out)
{
    *out = NULL;
    size_t size = strlen(path) + 1;
    wk_array_file *file = wk_zalloc(sizeof *file + size);
    if (!file)
        return wk_error_no_memory();
    int how = must_be_new ? O_RDWR | O_EXCL : O_WRONLY | O_TRUNC;
    file->fd = open(path, how | O_CREAT | O_CLOEXEC, 0666);
    if (file->fd < 0) {
        wk_error *err = failure("create", path);
        free(file);
        return err;
    }
    struct stat status;
    file->is_stream = fstat(file->fd, &status) != 0 || !S_ISREG(status.st_mode);
    memcpy(file->path, path, size);
    *out = file;
    return NULL;
}

const char *wk_array_file_path(const wk_array_file *file)
{
    return file->path;
}

/* Writes at the end, in one system call as a rule. */
static bool put(wk_array_file *file, wk_str opening, wk_str text)
{
    wk_str closing = file->is_stream ? WK_STR("") : CLOSING;
    struct iovec pieces[] = {{(void *)opening.ptr, opening.len},
                             {(void *)text.ptr, text.len},
                             {(void *)closing.ptr, closing.len}};
    size_t total = opening.len + text.len + closing.len;
    for (size_t done = 0; done < total;) {
        ssize_t count = file->is_stream ? writev(file->fd, pieces, 3)
                                        : pwritev(file->fd, pieces, 3, file->size + (off_t)done);
        if (count < 0 && errno != EINTR)
            return false;
        size_t left = (size_t)WK_MAX(count, 0);
        done += left;
        for (int i = 0; i < 3; i++) {
            size_t step = WK_MIN(left, pieces[i].iov_len);
            pieces[i] = (struct iovec){(char *)pieces[i].iov_base + step, pieces[i].iov_len - step};
            left -= step;
        }
    }
    file->size += (off_t)(opening.len + text.len);
    return true;
}

static wk_str opening_of(const wk_array_file *file)
{
    return file->size ? WK_STR(",\n") : WK_STR("[");
}

/* Takes err, and goes back to an earlier size. That needs no more room on the disk. */
static wk_error *roll_back(wk_array_file *file, off_t size, wk_error *err)
{
    if (file->is_stream)
        return err;
    file->size = size;
    bool is_whole = ftruncate(file->fd, size + (size ? (off_t)CLOSING.len : 0)) == 0 &&
                    put(file, size ? WK_STR("") : WK_STR("["), WK_STR(""));
    file->size = size;
    return is_whole ? err : wk_error_append(err, "; the file may lack its closing bracket");
}

wk_error *wk_array_file_add(wk_array_file *file, wk_str elements)
{
    if (put(file, opening_of(file), elements))
        return NULL;
    return roll_back(file, file->size, failure("write to", file->path));
}

wk_error *wk_array_file_add_all(wk_array_file *file, const wk_array_file *other)
{
    const off_t before = file->size;
    wk_str opening = opening_of(file);
    char chunk[1 << 16];
    for (off_t at = 1; at < other->size; opening = WK_STR("")) {
        size_t wanted = WK_MIN(sizeof chunk, (size_t)(other->size - at));
        ssize_t count = pread(other->fd, chunk, wanted, at);
        if (count == 0)
            errno = ENODATA;
        if (count <= 0)
            return roll_back(file, before, failure("read", other->path));
        if (!put(file, opening, (wk_str){chunk, (size_t)count}))
            return roll_back(file, before, failure("write to", file->path));
        at += count;
    }
    return NULL;
}

void wk_array_file_close(wk_array_file *file)
{
    if (!file)
        return;
    if (file->is_stream && file->size)
        put(file, WK_STR(""), CLOSING);
    close(file->fd);
    free(file);
}
