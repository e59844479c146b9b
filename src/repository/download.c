/* download.c: see download.h. A model is listed, fetched by the listed tags, and listed again. If
 * the two listings differ it starts over, and keeps the files that are still right. */
#include "repository/download.h"

#include "base/file.h"
#include "repository/plan.h"
#include "repository/settling.h"
#include "repository/temp_folder.h"
#include "telemetry/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PLACE "TRITON_AWS_MOUNT_DIRECTORY"
#define MOST_TRIES 5

typedef struct {
    const wk_options *options;
    const wk_location *location;
    const wk_config *config;
    wk_download *download;
    wk_download *donors[2]; /* references, or NULL: the newest in use, and the previous try */
    size_t fetched_count;
    uint64_t fetched_bytes;
    bool has_changed;
} job;

/* ---- One file ---- */

static wk_error *disk_error(const wk_download *self)
{
    int cause = errno;
    wk_error *err =
        wk_errorf(WK_INTERNAL, "cannot write under '%s': %s", self->root, strerror(cause));
    bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    return is_full ? wk_error_append(err, ". " PLACE " chooses another place") : err;
}

static bool local_path(const wk_download *self, const char *key, char path[PATH_MAX])
{
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s", self->root, key) < PATH_MAX;
}

static bool is_plain_path(const char *key)
{
    for (wk_str rest = wk_str_of(key); rest.len;) {
        wk_str part = wk_str_cut(&rest, '/');
        if (!part.len || wk_str_eq(part, WK_STR(".")) || wk_str_eq(part, WK_STR("..")))
            return false;
    }
    return true;
}

static wk_error *make_folders(const wk_download *self, const char *key)
{
    if (!is_plain_path(key))
        return wk_errorf(WK_INVALID_ARG,
                         "a key with '.', '..' or nothing between two slashes names "
                         "no file in the model's folder: delete that object");
    char path[PATH_MAX];
    if (!local_path(self, key, path))
        return disk_error(self);
    for (char *slash = path + strlen(self->root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST)
            return disk_error(self);
        *slash = '/';
    }
    return NULL;
}

static bool borrow(const wk_download *donor, const wk_object *object, const char *path)
{
    const wk_object *had = donor ? wk_objects_find(donor->objects, object->key) : NULL;
    char source[PATH_MAX];
    struct stat status;
    return had && donor->is_here[had - donor->objects.items] && *had->tag &&
           strcmp(had->tag, object->tag) == 0 && local_path(donor, had->key, source) &&
           lstat(source, &status) == 0 && (uint64_t)status.st_size == object->size &&
           link(source, path) == 0;
}

typedef struct {
    const wk_download *download;
    int fd;
    uint64_t left;
} writer;

static wk_error *write_bytes(wk_str bytes, void *context)
{
    writer *self = context;
    if (bytes.len > self->left)
        return wk_errorf(WK_NOT_FOUND, "it is longer than it was listed");
    self->left -= bytes.len;
    while (bytes.len) {
        ssize_t written = TEMP_FAILURE_RETRY(write(self->fd, bytes.ptr, bytes.len));
        if (written < 0)
            return disk_error(self->download);
        bytes = (wk_str){bytes.ptr + written, bytes.len - (size_t)written};
    }
    return NULL;
}

static wk_error *get_file(job *self, const wk_object *object)
{
    wk_download *download = self->download;
    wk_remote *remote = download->remote;
    char path[PATH_MAX];
    if (!local_path(download, object->key, path))
        return disk_error(download);
    if (wk_path_is_folder(path)) /* some tools mark a folder with an empty object of its name */
        return object->size ? wk_errorf(WK_INVALID_ARG, "a folder has the same name") : NULL;
    if (borrow(self->donors[0], object, path) || borrow(self->donors[1], object, path))
        return NULL;
    /* An object has no mode, and may be a program. If two keys name one file, as on a disk that
     * ignores case, the first may be a link to a file in use. */
    writer out = {download, open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU),
                  object->size};
    if (out.fd < 0)
        return disk_error(download);
    wk_error *err = object->size
                        ? remote->storage->fetch(remote->bucket, &remote->patience, object->key,
                                                 object->tag, write_bytes, &out)
                        : NULL;
    if (close(out.fd) != 0 && !err)
        err = disk_error(download);
    if (!err && out.left)
        err =
            wk_errorf(WK_NOT_FOUND, "it is %" PRIu64 " bytes shorter than it was listed", out.left);
    self->fetched_count++;
    self->fetched_bytes += object->size;
    self->has_changed = err && err->code == WK_NOT_FOUND;
    return err;
}

/* ---- One try ---- */

/* As a file, it would stand in the way of that folder. */
static bool marks_version(const wk_object *object)
{
    wk_str member = wk_key_member(object->key);
    int64_t version;
    return !object->size && wk_str_to_i64(member, &version) && !member.ptr[member.len];
}

/* With picks NULL, those that are in no version's folder. Folders go first. */
static wk_error *get_files(job *self, const wk_picks *picks)
{
    wk_download *download = self->download;
    for (int makes_files = 0; makes_files < 2; makes_files++) {
        for (size_t i = 0; i < download->objects.count; i++) {
            const wk_object *object = &download->objects.items[i];
            int64_t version;
            bool is_wanted = wk_key_version(object->key, &version)
                                 ? picks && wk_picks_include(picks, version)
                                 : !picks && !marks_version(object);
            if (!is_wanted || (makes_files && wk_key_marks_folder(object->key)))
                continue;
            wk_error *err =
                makes_files ? get_file(self, object) : make_folders(download, object->key);
            WK_TRY(
                wk_error_wrap(err, "cannot download '%s/%s'", download->remote->path, object->key));
            download->is_here[i] = makes_files;
        }
    }
    return NULL;
}

static wk_error *get_versions(job *self, wk_error **unsettled)
{
    wk_download *download = self->download;
    wk_config *own = NULL;
    wk_location local = wk_download_view(download, self->location);
    if (!self->config)
        wk_error_free(wk_plan_read_config(self->options, &local, &own)); /* the load reports that */
    wk_picks picks;
    wk_error *err = wk_picks_make(self->config ? self->config : own, download->objects, &picks);
    wk_config_free(own);
    if (!err)
        *unsettled = wk_find_upload(download->remote, download->objects, &picks);
    if (!err && !*unsettled)
        err = get_files(self, &picks);
    free(picks.versions);
    return err;
}

static wk_error *confirm(job *self)
{
    wk_download *download = self->download;
    wk_inventory again = {0};
    wk_error *err = wk_remote_list(download->remote, &download->remote->patience,
                                   wk_path_name(download->path), &again);
    self->has_changed =
        !err && wk_objects_stamp(wk_inventory_sort(&again)) != wk_objects_stamp(download->objects);
    wk_arena_fini(&again.arena);
    return self->has_changed
               ? wk_errorf(WK_UNAVAILABLE, "its objects change while they are fetched")
               : err;
}

static wk_error *make_place(wk_download *self)
{
    WK_TRY(wk_temp_folder_new_under(PLACE, &self->root));
    self->folder =
        wk_arena_textf(&self->inventory.arena, "%s/%s", self->root, wk_path_name(self->path));
    self->is_here = wk_arena_array(&self->inventory.arena, self->objects.count, sizeof(bool));
    if (!self->folder || !self->is_here)
        return wk_error_no_memory();
    return mkdir(self->folder, S_IRWXU) == 0 ? NULL : disk_error(self);
}

/* Sets *unsettled, and succeeds, if an upload is going on. */
static wk_error *try_once(job *self, wk_error **unsettled)
{
    wk_remote *remote = self->location->remote;
    wk_download *download = self->download = wk_zalloc(sizeof *download);
    if (!download)
        return wk_error_no_memory();
    *download = (wk_download){.references = 1, .remote = remote, .has_own_config = !self->config};
    wk_list_init(&download->link);
    WK_TRY(wk_list_settled(remote, wk_path_name(self->location->path), &download->inventory));
    download->objects = wk_inventory_sort(&download->inventory);
    download->path = wk_arena_text(&download->inventory.arena, wk_str_of(self->location->path));
    if (!download->path)
        return wk_error_no_memory();
    if (!download->objects.count)
        return wk_errorf(WK_NOT_FOUND, "'%s' has no objects any more", download->path);

    wk_download *twin = self->donors[0];
    if (twin && twin->has_own_config && download->has_own_config &&
        wk_objects_stamp(twin->objects) == wk_objects_stamp(download->objects)) {
        self->donors[0] = download;
        self->download = twin;
        return NULL;
    }
    WK_TRY(make_place(download));
    WK_TRY(get_files(self, NULL));
    WK_TRY(get_versions(self, unsettled));
    if (*unsettled)
        return NULL;
    WK_TRY(confirm(self));
    pthread_mutex_lock(&remote->lock);
    wk_list_prepend(&remote->downloads, &download->link);
    pthread_mutex_unlock(&remote->lock);
    WK_LOG_INFO("'%s' is in '%s': fetched %zu files with %" PRIu64 " bytes", download->path,
                download->folder, self->fetched_count, self->fetched_bytes);
    return NULL;
}

/* ---- Its life ---- */

static wk_download *newest_of(wk_remote *remote, const char *path)
{
    wk_download *found = NULL;
    pthread_mutex_lock(&remote->lock);
    wk_list_each (link, &remote->downloads) {
        wk_download *at = WK_CONTAINER_OF(link, wk_download, link);
        if (strcmp(at->path, path) == 0) {
            found = at;
            found->references++;
            break;
        }
    }
    pthread_mutex_unlock(&remote->lock);
    return found;
}

wk_error *wk_download_model(const wk_options *options, const wk_location *location,
                            const wk_config *config, wk_download **out)
{
    *out = NULL;
    WK_TRY(wk_remote_check(location->remote));
    job self = {options, location, config, .donors = {newest_of(location->remote, location->path)}};
    wk_error *err;
    uint64_t waiting_since_ns = 0;
    for (int tries = 0;;) {
        wk_error *unsettled = NULL;
        self.has_changed = false;
        err = try_once(&self, &unsettled);
        if (unsettled) {
            err = wk_await_upload(location->remote, unsettled, &waiting_since_ns);
            if (err)
                break;
        } else if (self.has_changed && ++tries < MOST_TRIES) {
            WK_LOG_WARNING("fetching '%s' again: %s", location->path, err->message);
            wk_error_free(err);
        } else {
            break;
        }
        wk_download_unref(self.donors[1]);
        self.donors[1] = self.download;
    }
    wk_download_unref(self.donors[0]);
    wk_download_unref(self.donors[1]);
    if (err)
        wk_download_unref(self.download);
    else
        *out = self.download;
    return self.has_changed
               ? wk_error_wrap(err, "'%s' was fetched %d times", location->path, MOST_TRIES)
               : err;
}

void wk_download_unref(wk_download *download)
{
    if (!download)
        return;
    pthread_mutex_lock(&download->remote->lock);
    bool is_last = --download->references == 0;
    if (is_last)
        wk_list_remove(&download->link);
    pthread_mutex_unlock(&download->remote->lock);
    if (!is_last)
        return;
    wk_temp_folder_free(download->root);
    wk_arena_fini(&download->inventory.arena);
    free(download);
}

wk_location wk_download_view(const wk_download *download, const wk_location *location)
{
    wk_location view = *location;
    if (download) {
        view.folder = download->folder;
        view.remote = NULL;
    }
    return view;
}

wk_error *wk_download_reword(const wk_download *download, wk_error *err)
{
    if (!download || !err || !strstr(err->message, download->folder))
        return err;
    wk_buf text = {0};
    const char *rest = err->message;
    for (const char *at; (at = strstr(rest, download->folder));
         rest = at + strlen(download->folder))
        wk_buf_addf(&text, "%.*s%s", (int)(at - rest), rest, download->path);
    wk_error *reworded =
        text.failed ? wk_error_no_memory() : wk_errorf(err->code, "%s%s", wk_buf_text(&text), rest);
    wk_buf_fini(&text);
    wk_error_free(err);
    return reworded;
}
