/* unpacked.c: the users of a copy are counted by the kernel, as shared locks on its folder. So the
 * count holds across backends, which each have this code to themselves, and falls to zero when a
 * server is killed. Whoever gets the lock exclusively removes the folder.
 *
 *     $TMPDIR/whelk-env-KEY/env/       the members; locked while they are written
 *     $TMPDIR/whelk-env-KEY/complete   made after the last of them */
#include "python/host/unpacked.h"

#include "base/siphash.h"
#include "base/str.h"
#include "base/thread.h"
#include "kit/host.h"
#include "python/host/unpack.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PREFIX "whelk-env-"
#define KEY_DIGITS 16
#define MEMBERS "env"
#define COMPLETE "complete"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct wk_py_unpacked {
    char *path;
    char *root;
    int folder; /* path's, with a shared lock; or -1 */
};

static const char *temporary_folder(void)
{
    const char *named = getenv("TMPDIR");
    return named && *named ? named : "/tmp";
}

/* Of one state of one file. The kernel's random bytes make it this process's own. */
static uint64_t key_of(const struct stat *file)
{
    const uint64_t facts[] = {
        file->st_dev,
        file->st_ino,
        (uint64_t)file->st_size,
        (uint64_t)file->st_mtim.tv_sec,
        (uint64_t)file->st_mtim.tv_nsec,
        (uint64_t)file->st_ctim.tv_sec,
        (uint64_t)file->st_ctim.tv_nsec,
    };
    wk_digest secret;
    memcpy(&secret, (const void *)getauxval(AT_RANDOM), sizeof secret); // NOLINT(*-int-to-ptr)
    wk_siphash hash;
    wk_siphash_init(&hash, secret);
    wk_siphash_add(&hash, facts, sizeof facts);
    return wk_siphash_finish(&hash).words[0];
}

static bool is_ours(int folder)
{
    struct stat status;
    return fstat(folder, &status) == 0 && status.st_uid == geteuid();
}

/* It may have been removed, and even made again, before its lock was had. */
static bool is_still_at(int folder, const char *path)
{
    struct stat held;
    struct stat named;
    return fstat(folder, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static void remove_if_unused(int folder, const char *path)
{
    if (flock(folder, LOCK_EX | LOCK_NB) != 0)
        return;
    if (is_still_at(folder, path)) {
        unlinkat(folder, COMPLETE, AT_REMOVEDIR);
        wk_py_empty_folder(folder);
        if (rmdir(path) != 0)
            WK_HOST_LOG(WARN, "cannot remove the unpacked environment '%s': %s", path,
                        strerror(errno));
    }
    flock(folder, LOCK_UN);
}

static bool is_name_of_copy(const char *name)
{
    return wk_str_starts(wk_str_of(name), WK_STR(PREFIX)) &&
           strlen(name) == strlen(PREFIX) + KEY_DIGITS &&
           strspn(name + strlen(PREFIX), "0123456789abcdef") == KEY_DIGITS;
}

static void sweep(void)
{
    DIR *listing = opendir(temporary_folder());
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!is_name_of_copy(entry->d_name))
            continue;
        char *path = wk_strf("%s/%s", temporary_folder(), entry->d_name);
        int folder = path ? open(path, FOLDER_FLAGS) : -1;
        if (folder >= 0) {
            if (is_ours(folder))
                remove_if_unused(folder, path);
            close(folder);
        }
        free(path);
    }
    closedir(listing);
}

static void *sweep_aside(void *unused)
{
    sweep();
    return unused;
}

/* The library is never unloaded, so the thread may outlive the backend. */
void wk_py_unpacked_begin_sweep(void)
{
    pthread_t thread;
    wk_error *err = wk_thread_start(&thread, "whelk-py-sweep", sweep_aside, NULL);
    if (err)
        sweep();
    else
        pthread_detach(thread);
    wk_error_free(err);
}

static wk_error *unusable(const char *path, const char *reason)
{
    return wk_errorf(WK_UNAVAILABLE, "cannot use '%s': %s. Set TMPDIR to another folder", path,
                     reason);
}

static wk_error *find_base(char base[PATH_MAX])
{
    struct statvfs disk;
    if (!realpath(temporary_folder(), base))
        return unusable(temporary_folder(), strerror(errno));
    if (statvfs(base, &disk) == 0 && disk.f_flag & ST_NOEXEC)
        return unusable(base, "it is mounted noexec");
    return NULL;
}

static wk_error *join(wk_py_unpacked *self)
{
    while (self->folder < 0) {
        if (mkdir(self->path, 0700) != 0 && errno != EEXIST)
            return unusable(self->path, strerror(errno));
        int folder = open(self->path, FOLDER_FLAGS);
        if (folder < 0 && errno == ENOENT)
            continue;
        if (folder < 0)
            return unusable(self->path, strerror(errno));
        wk_error *err = NULL;
        if (!is_ours(folder))
            err = unusable(self->path, "it belongs to another user");
        else if (TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) != 0)
            err = unusable(self->path, strerror(errno));
        if (!err && is_still_at(folder, self->path))
            self->folder = folder;
        else
            close(folder);
        WK_TRY(err);
    }
    return NULL;
}

static wk_error *fill(const wk_py_unpacked *self, int archive, uint64_t key, int members)
{
    struct stat after;
    sweep();                     /* to make room */
    wk_py_empty_folder(members); /* of what a failed attempt wrote */
    wk_error *err = wk_py_unpack(archive, members);
    if (fstat(archive, &after) != 0 || key_of(&after) != key) {
        wk_error_free(err);
        return wk_errorf(WK_UNAVAILABLE, "it changed meanwhile. Load the model again");
    }
    if (!err && mkdirat(self->folder, COMPLETE, 0700) != 0)
        return unusable(self->path, strerror(errno));
    return err;
}

static wk_error *provide(wk_py_unpacked *self, const char *path, int archive)
{
    struct stat status;
    if (fstat(archive, &status) != 0 || !S_ISREG(status.st_mode))
        return wk_errorf(WK_INVALID_ARG, "it is neither a folder nor a regular file");
    uint64_t key = key_of(&status);
    char base[PATH_MAX] = "";
    WK_TRY(find_base(base));
    self->path = wk_strf("%s/" PREFIX "%0*" PRIx64, base, KEY_DIGITS, key);
    self->root = self->path ? wk_strf("%s/" MEMBERS, self->path) : NULL;
    if (!self->root)
        return wk_error_no_memory();
    WK_TRY(join(self));
    if (mkdirat(self->folder, MEMBERS, 0700) != 0 && errno != EEXIST)
        return unusable(self->path, strerror(errno));
    int members = openat(self->folder, MEMBERS, FOLDER_FLAGS);
    if (members < 0)
        return unusable(self->path, strerror(errno));
    wk_error *err = NULL;
    if (TEMP_FAILURE_RETRY(flock(members, LOCK_EX)) != 0) {
        err = unusable(self->path, strerror(errno));
    } else if (faccessat(self->folder, COMPLETE, F_OK, 0) != 0) {
        WK_HOST_LOG(INFO, "Extracting Python execution env %s into %s", path, self->root);
        err = fill(self, archive, key, members);
    }
    flock(members, LOCK_UN); /* a child that is just starting may have the descriptor too */
    close(members);
    return err;
}

wk_error *wk_py_unpacked_open(const char *archive, wk_py_unpacked **out)
{
    wk_py_unpacked *self = wk_zalloc(sizeof *self);
    *out = NULL;
    if (!self)
        return wk_error_no_memory();
    self->folder = -1;
    int file = open(archive, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    wk_error *err =
        file < 0 ? wk_errorf(WK_INVALID_ARG, "%s", strerror(errno)) : provide(self, archive, file);
    if (file >= 0)
        close(file);
    if (err)
        wk_py_unpacked_close(self);
    else
        *out = self;
    return wk_error_wrap(err, "cannot unpack '%s' in '%s'", archive, temporary_folder());
}

void wk_py_unpacked_close(wk_py_unpacked *unpacked)
{
    if (!unpacked)
        return;
    if (unpacked->folder >= 0) {
        flock(unpacked->folder, LOCK_UN);
        remove_if_unused(unpacked->folder, unpacked->path);
        close(unpacked->folder);
    }
    free(unpacked->root);
    free(unpacked->path);
    free(unpacked);
}

const char *wk_py_unpacked_root(const wk_py_unpacked *unpacked)
{
    return unpacked->root;
}
