/* unpack.c: no path from the archive reaches the kernel whole. Each folder on the way is opened
 * from the one before without following links, and each file is made anew, never overwritten. */
#include "python/host/unpack.h"

#include "base/str.h"
#include "python/host/tar.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK_SIZE (128 * 1024)
#define MAX_DEPTH 128 /* emptying a folder takes a descriptor for each level */
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

typedef struct {
    int root;
    wk_tar tar;
    wk_tar_member member;
    char chunk[CHUNK_SIZE];
} unpacker;

/* Where a path leads: a name in an open folder. The name is empty for the root itself. */
typedef struct {
    int folder;
    char name[NAME_MAX + 1];
} place;

/* zlib passes a file that is not gzip through as it is. */
static wk_error *inflate_some(void *argument, void *bytes, size_t size, size_t *filled)
{
    int count = gzread(argument, bytes, (unsigned)size);
    int status = Z_OK;
    gzerror(argument, &status);
    *filled = count > 0 ? (size_t)count : 0;
    if (status == Z_OK)
        return NULL;
    if (status == Z_MEM_ERROR)
        return wk_error_no_memory();
    if (status == Z_ERRNO)
        return wk_errorf(WK_INTERNAL, "cannot read the archive: %s", strerror(errno));
    return wk_errorf(WK_INVALID_ARG, "the archive is %s",
                     status == Z_BUF_ERROR ? "cut short: its gzip stream has no end"
                                           : "damaged: its gzip stream fails its checks");
}

static wk_error *system_failure(void)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return wk_errorf(is_full ? WK_UNAVAILABLE : WK_INVALID_ARG, "%s%s", strerror(errno),
                     is_full ? ". Make room, or set TMPDIR to a folder that has more" : "");
}

/* The first two messages are Triton's. */
static wk_error *check_path(const char *path)
{
    if (path[0] == '/')
        return wk_errorf(WK_INVALID_ARG, "Path is absolute");
    size_t depth = 0;
    for (wk_str rest = wk_str_of(path); rest.len;) {
        wk_str part = wk_str_cut(&rest, '/');
        if (wk_str_eq(part, WK_STR("..")))
            return wk_errorf(WK_INVALID_ARG, "Path contains '..'");
        if (part.len > NAME_MAX || ++depth > MAX_DEPTH)
            return wk_errorf(WK_INVALID_ARG, "Path is too long or too deep");
    }
    return NULL;
}

/* Steps into the folder that the place names, and makes it if need be. */
static wk_error *descend(place *at)
{
    struct stat status;
    int inner = openat(at->folder, at->name, FOLDER_FLAGS);
    if (inner < 0 && errno == ENOENT && mkdirat(at->folder, at->name, 0755) == 0)
        inner = openat(at->folder, at->name, FOLDER_FLAGS);
    if (inner < 0 && (errno == ENOTDIR || errno == ELOOP) &&
        fstatat(at->folder, at->name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
        return wk_errorf(WK_INVALID_ARG, "Cannot extract through symlink '%s'", at->name);
    if (inner < 0)
        return system_failure();
    close(at->folder);
    at->folder = inner;
    return NULL;
}

/* Call leave() also after a failure. */
static wk_error *reach(int root, const char *path, place *at)
{
    at->name[0] = '\0';
    at->folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    if (at->folder < 0)
        return system_failure();
    WK_TRY(check_path(path));
    for (wk_str rest = wk_str_of(path); rest.len;) {
        wk_str part = wk_str_cut(&rest, '/');
        if (!part.len || wk_str_eq(part, WK_STR(".")))
            continue;
        if (at->name[0])
            WK_TRY(descend(at));
        memcpy(at->name, part.ptr, part.len);
        at->name[part.len] = '\0';
    }
    return NULL;
}

static void leave(const place *at)
{
    if (at->folder >= 0)
        close(at->folder);
}

/* Of two members with one name, the later counts. */
static bool vacate(const place *at)
{
    return unlinkat(at->folder, at->name, 0) == 0 || errno == ENOENT;
}

static wk_error *copy_data(unpacker *self, int file)
{
    for (size_t size = 1; size;) {
        WK_TRY(wk_tar_read(&self->tar, self->chunk, CHUNK_SIZE, &size));
        for (size_t done = 0; done < size;) {
            ssize_t count = TEMP_FAILURE_RETRY(write(file, self->chunk + done, size - done));
            if (count < 0)
                return system_failure();
            done += (size_t)count;
        }
    }
    /* Python compiles a source file again unless it has the time that its .pyc states. */
    struct timespec time = {.tv_sec = (time_t)self->member.modified_s};
    futimens(file, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time});
    return NULL;
}

static wk_error *write_file(unpacker *self, const place *at)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    mode_t mode = (self->member.mode & 0755) | 0600;
    int file = vacate(at) ? openat(at->folder, at->name, flags, mode) : -1;
    if (file < 0)
        return system_failure();
    wk_error *err = copy_data(self, file);
    return close(file) != 0 && !err ? system_failure() : err;
}

static wk_error *write_hard_link(const unpacker *self, const place *at)
{
    const wk_tar_member *member = &self->member;
    if (strcmp(member->name, member->target) == 0) /* GNU tar's form of a file given twice */
        return NULL;
    place from;
    wk_error *err = reach(self->root, member->target, &from);
    if (!err && (!vacate(at) || linkat(from.folder, from.name, at->folder, at->name, 0) != 0))
        err = system_failure();
    leave(&from);
    return wk_error_wrap(err, "its hard link to '%.256s'", member->target);
}

static wk_error *write_at(unpacker *self, place *at)
{
    const wk_tar_member *member = &self->member;
    if (member->kind == WK_TAR_FOLDER)
        return at->name[0] ? descend(at) : NULL;
    if (!at->name[0])
        return wk_errorf(WK_INVALID_ARG, "Path is empty");
    if (member->kind == WK_TAR_FILE)
        return write_file(self, at);
    if (member->kind == WK_TAR_HARD_LINK)
        return write_hard_link(self, at);
    return vacate(at) && symlinkat(member->target, at->folder, at->name) == 0 ? NULL
                                                                              : system_failure();
}

static wk_error *write_all(unpacker *self)
{
    WK_TRY(wk_tar_next(&self->tar, &self->member));
    while (self->member.kind != WK_TAR_END) {
        place at;
        wk_error *err = reach(self->root, self->member.name, &at);
        if (!err)
            err = write_at(self, &at);
        leave(&at);
        WK_TRY(wk_error_wrap(err, "member '%.256s'", self->member.name));
        WK_TRY(wk_tar_next(&self->tar, &self->member));
    }
    for (size_t filled = 1; filled;) /* gzip's checksum comes last */
        WK_TRY(inflate_some(self->tar.argument, self->chunk, CHUNK_SIZE, &filled));
    return NULL;
}

wk_error *wk_py_unpack(int archive, int folder)
{
    int copy = fcntl(archive, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return system_failure();
    gzFile stream = gzdopen(copy, "rb");
    if (!stream) {
        close(copy);
        return wk_error_no_memory();
    }
    gzbuffer(stream, CHUNK_SIZE);
    unpacker *self = wk_zalloc(sizeof *self);
    wk_error *err = wk_error_no_memory();
    if (self) {
        self->root = folder;
        self->tar = (wk_tar){.input = inflate_some, .argument = stream};
        err = write_all(self);
    }
    free(self);
    gzclose(stream);
    return err;
}

void wk_py_empty_folder(int folder)
{
    fchmod(folder, 0700); /* a model may have made it read-only */
    int own = openat(folder, ".", FOLDER_FLAGS);
    DIR *listing = own < 0 ? NULL : fdopendir(own);
    if (!listing) {
        if (own >= 0)
            close(own);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || unlinkat(folder, name, 0) == 0)
            continue;
        int inner = openat(folder, name, FOLDER_FLAGS);
        if (inner >= 0) {
            wk_py_empty_folder(inner);
            close(inner);
        }
        unlinkat(folder, name, AT_REMOVEDIR);
    }
    closedir(listing);
}
