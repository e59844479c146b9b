/* stamp.c: see stamp.h. */
#include "repository/stamp.h"

#include "base/clock.h"
#include "repository/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

typedef struct {
    char path[PATH_MAX];
    uint64_t newest_ns;
} walk;

/* The folders that a walk is in, which a link may lead back to. */
typedef struct ancestor {
    const struct ancestor *parent;
    dev_t device;
    ino_t inode;
} ancestor;

static uint64_t mix(uint64_t hash, uint64_t value)
{
    const uint64_t words[] = {hash, value};
    return wk_str_hash((wk_str){(const char *)words, sizeof words});
}

static uint64_t to_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * WK_SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t hash_path(walk *self, const ancestor *parent);

static uint64_t hash_member(walk *self, const ancestor *parent, const char *name)
{
    size_t length = strlen(self->path);
    size_t room = sizeof self->path - length;
    bool fits = (size_t)snprintf(self->path + length, room, "/%s", name) < room;
    uint64_t hash = fits ? hash_path(self, parent) : ENAMETOOLONG;
    self->path[length] = '\0';
    return mix(wk_str_hash(wk_str_of(name)), hash);
}

static bool is_shared(const char *name)
{
    int64_t version;
    return strcmp(name, "config.pbtxt") != 0 && strcmp(name, "configs") != 0 &&
           !wk_str_to_i64(wk_str_of(name), &version);
}

/* A folder's own times are left out, since a hidden file that comes and goes changes them. The
 * members are added up, as they come in no order. */
static wk_stamp stamp_folder(walk *self, const ancestor *folder)
{
    wk_folder members;
    wk_folder_open(&members, AT_FDCWD, self->path, 0);
    wk_stamp stamp = {0};
    for (const char *name; (name = wk_folder_next(&members));) {
        if (*name == '.' || wk_folder_is_stray(name))
            continue;
        uint64_t hash = hash_member(self, folder, name);
        stamp.whole += hash;
        stamp.shared += is_shared(name) ? hash : 0;
    }
    wk_folder_close(&members);
    return members.failure ? (wk_stamp){.whole = 1, .shared = 1} : stamp;
}

static uint64_t hash_path(walk *self, const ancestor *parent)
{
    struct stat status;
    if (stat(self->path, &status) != 0)
        return (uint64_t)errno;
    if (!S_ISDIR(status.st_mode)) {
        self->newest_ns = WK_MAX(self->newest_ns, to_ns(status.st_ctim));
        uint64_t hash = mix(status.st_ino, (uint64_t)status.st_size);
        return mix(mix(hash, to_ns(status.st_mtim)), to_ns(status.st_ctim));
    }
    for (const ancestor *at = parent; at; at = at->parent)
        if (at->device == status.st_dev && at->inode == status.st_ino)
            return ELOOP;
    return stamp_folder(self, &(ancestor){parent, status.st_dev, status.st_ino}).whole;
}

static ancestor begin_walk(walk *self, const wk_location *location)
{
    snprintf(self->path, sizeof self->path, "%s", location->path);
    self->newest_ns = 0;
    struct stat status;
    return stat(self->path, &status) == 0 ? (ancestor){NULL, status.st_dev, status.st_ino}
                                          : (ancestor){0};
}

wk_stamp wk_stamp_model(const wk_location *location)
{
    uint64_t place = mix(wk_str_hash(wk_str_of(location->path)), location->other_place != NULL);
    if (location->remote)
        return (wk_stamp){.whole = mix(place, location->listed_stamp), .shared = place};
    walk self;
    ancestor root = begin_walk(&self, location);
    wk_stamp stamp;
    if (location->file)
        stamp.whole = stamp.shared = hash_path(&self, NULL);
    else
        stamp = stamp_folder(&self, &root);
    return (wk_stamp){mix(place, stamp.whole), mix(place, stamp.shared), self.newest_ns};
}

uint64_t wk_stamp_version(const wk_location *location, const wk_stamp *model, int64_t version)
{
    if (location->file)
        return model->shared;
    char name[WK_DECIMAL_MAX + 1];
    *wk_print_i64(name, version) = '\0';
    walk self;
    ancestor root = begin_walk(&self, location);
    return mix(model->shared, hash_member(&self, &root, name));
}
