/* save.c: see save.h. */
#include "tune/save.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static wk_error *cannot_write(const char *path, int cause)
{
    return wk_errorf(WK_INVALID_ARG, "cannot write '%s': %s", path, strerror(cause));
}

/* On the heap, or NULL without memory. */
static char *target_of(const char *path)
{
    char *real = realpath(path, NULL);
    return real ? real : strdup(path);
}

wk_error *wk_save_check(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return wk_errorf(WK_INVALID_ARG, "cannot write '%s': it is not a plain file", path);
    if (!wk_path_is_absent(path) && access(path, W_OK) != 0)
        return cannot_write(path, errno);
    char *folder = target_of(path);
    if (!folder)
        return wk_error_no_memory();
    folder[wk_path_name(folder) - folder] = '\0';
    int cause = access(*folder ? folder : ".", W_OK | X_OK) == 0 ? 0 : errno;
    free(folder);
    return cause ? cannot_write(path, cause) : NULL;
}

/* Makes a new file, on the disk when it returns, with the permissions and if it may the owner of
 * `like`. Returns errno's value, and then leaves no file. */
static int write_new(const char *path, wk_str bytes, const char *like)
{
    struct stat old;
    bool has_old = stat(like, &old) == 0;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, has_old ? 0600 : 0666);
    if (fd < 0)
        return errno;
    if (has_old && fchown(fd, old.st_uid, old.st_gid) != 0)
        (void)!fchown(fd, (uid_t)-1, old.st_gid);
    int cause = has_old && fchmod(fd, old.st_mode & 0777) != 0 ? errno : 0;
    while (!cause && bytes.len) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.ptr, bytes.len));
        if (count < 0)
            cause = errno;
        else
            bytes = (wk_str){bytes.ptr + count, bytes.len - (size_t)count};
    }
    if (!cause && fsync(fd) != 0)
        cause = errno;
    if (close(fd) != 0 && !cause)
        cause = errno;
    if (cause)
        unlink(path);
    return cause;
}

wk_error *wk_save_file(const char *path, wk_str bytes)
{
    char *target = target_of(path);
    const char *name = target ? wk_path_name(target) : NULL;
    char *draft =
        target ? wk_strf("%.*s.whelk-tune-%d", (int)(name - target), target, (int)getpid()) : NULL;
    int cause = draft ? write_new(draft, bytes, target) : ENOMEM;
    if (draft && !cause && rename(draft, target) != 0) {
        cause = errno;
        unlink(draft);
    }
    free(draft);
    free(target);
    return cause ? cannot_write(path, cause) : NULL;
}

static wk_error *check_unchanged(const wk_subject *subject)
{
    wk_buf now = {0};
    wk_error *err = wk_file_read(subject->config_path, WK_SOURCE_MAX_SIZE, &now);
    bool is_same = subject->has_config ? !err && wk_str_eq(wk_buf_str(&now), subject->saved)
                                       : wk_path_is_absent(subject->config_path);
    wk_error_free(err);
    wk_buf_fini(&now);
    return is_same ? NULL
                   : wk_errorf(WK_INVALID_ARG,
                               "'%s' has changed since the tuning began, so it is not replaced; "
                               "the tuned config is on standard output",
                               subject->config_path);
}

/* An earlier backup stays too. */
static wk_error *back_up(const wk_subject *subject, const char **out)
{
    const char *path = subject->config_path;
    for (unsigned number = 1;; number++) {
        *out = number == 1 ? wk_arena_textf(subject->arena, "%s.bak", path)
                           : wk_arena_textf(subject->arena, "%s.bak%u", path, number);
        if (!*out)
            return wk_error_no_memory();
        int cause = write_new(*out, subject->saved, path);
        if (cause != EEXIST)
            return cause ? cannot_write(*out, cause) : NULL;
    }
}

wk_error *wk_save_config(const wk_subject *subject, wk_str text, const char **backup)
{
    *backup = NULL;
    WK_TRY(check_unchanged(subject));
    if (subject->has_config)
        WK_TRY(back_up(subject, backup));
    bool has_returns =
        subject->saved.len && memmem(subject->saved.ptr, subject->saved.len, "\r\n", 2);
    wk_buf bytes = {0};
    for (size_t i = 0; i < text.len; i++) {
        if (has_returns && text.ptr[i] == '\n')
            wk_buf_add_char(&bytes, '\r');
        wk_buf_add_char(&bytes, text.ptr[i]);
    }
    wk_error *err = bytes.failed ? wk_error_no_memory()
                                 : wk_save_file(subject->config_path, wk_buf_str(&bytes));
    wk_buf_fini(&bytes);
    return err;
}
