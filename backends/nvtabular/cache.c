/* cache.c: see cache.h. A plan appears by a rename. It is not synced, since its checksum shows up
 * what a crash has done to it. */
#include "nvtabular/cache.h"

#include "base/file.h"
#include "kit/host.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUFFIX ".plan"
#define KEY_DIGITS 32
#define KEEP_S (30L * 24 * 60 * 60)
#define MAX_DEPTH 16

/* ---- Keys ---- */

static wk_error *add_file(wk_siphash *hash, const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    char chunk[1 << 15];
    ssize_t got = file < 0 ? -1 : 1;
    uint64_t size = 0;
    while (file >= 0 && (got = TEMP_FAILURE_RETRY(read(file, chunk, sizeof chunk))) > 0) {
        wk_siphash_add(hash, chunk, (size_t)got);
        size += (size_t)got;
    }
    wk_error *err =
        got < 0 ? wk_errorf(WK_INVALID_ARG, "cannot read '%s': %s", path, strerror(errno)) : NULL;
    if (file >= 0)
        close(file);
    wk_siphash_add(hash, &size, sizeof size);
    return err;
}

static wk_error *add_folder(wk_siphash *hash, const char *folder, int levels)
{
    wk_listing listing = {0};
    wk_error *err = wk_folder_list(folder, &listing);
    for (size_t i = 0; !err && i < listing.count; i++) {
        const char *name = listing.names[i];
        char *path = wk_strf("%s/%s", folder, name);
        struct stat status;
        if (!path) {
            err = wk_error_no_memory();
        } else if (stat(path, &status) == 0 &&
                   (S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && levels > 1))) {
            wk_siphash_add(hash, name, strlen(name) + 1);
            err =
                S_ISDIR(status.st_mode) ? add_folder(hash, path, levels - 1) : add_file(hash, path);
        }
        free(path);
    }
    wk_siphash_add(hash, "/", 1);
    wk_listing_fini(&listing);
    return err;
}

wk_error *wk_nvt_cache_key(const char *job, const char *workflow, const char *compiler,
                           wk_digest *out)
{
    wk_siphash hash;
    wk_siphash_init(&hash, (wk_digest){{WK_NVT_PLAN_VERSION}});
    wk_siphash_add(&hash, job, strlen(job) + 1);
    WK_TRY(add_folder(&hash, compiler, 1));
    WK_TRY(add_folder(&hash, workflow, MAX_DEPTH));
    *out = wk_siphash_finish(&hash);
    return NULL;
}

/* ---- Files ---- */

char *wk_nvt_cache_folder(const char *setting)
{
    if (setting && *setting)
        return strcmp(setting, "none") == 0 ? NULL : strdup(setting);
    const char *caches = getenv("XDG_CACHE_HOME");
    if (caches && *caches == '/')
        return wk_strf("%s/whelk/nvtabular", caches);
    const char *home = getenv("HOME");
    return home && *home ? wk_strf("%s/.cache/whelk/nvtabular", home) : NULL;
}

static char *path_of(const char *folder, wk_digest key, const char *ending)
{
    return wk_strf("%s/%016" PRIx64 "%016" PRIx64 SUFFIX "%s", folder, key.words[0], key.words[1],
                   ending);
}

static wk_error *read_own(int file, wk_digest key, wk_nvt_plan *plan)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return wk_errorf(WK_INVALID_ARG, "it is not a file");
    if ((status.st_uid != geteuid() && status.st_uid != 0) || status.st_mode & (S_IWGRP | S_IWOTH))
        return wk_errorf(WK_INVALID_ARG, "another user could have written it");
    return wk_nvt_plan_read(plan, file, key);
}

bool wk_nvt_cache_get(const char *folder, wk_digest key, const char *model, wk_nvt_plan *plan)
{
    char *path = path_of(folder, key, "");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    wk_error *err = file >= 0 ? read_own(file, key, plan) : NULL;
    if (err) {
        WK_HOST_LOG(WARN, "model '%s': the cached plan '%s' is passed over: %s", model, path,
                    err->message);
        wk_nvt_plan_fini(plan);
    }
    bool is_sound = file >= 0 && !err;
    if (is_sound)
        futimens(file, NULL);
    if (file >= 0)
        close(file);
    wk_error_free(err);
    free(path);
    return is_sound;
}

/* Those that were left half written go too. The folder may hold other files. */
static void remove_unused(const char *folder)
{
    wk_listing listing = {0};
    wk_error_free(wk_folder_list(folder, &listing));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        if (strspn(name, "0123456789abcdef") != KEY_DIGITS ||
            !wk_str_starts(wk_str_of(name + KEY_DIGITS), WK_STR(SUFFIX)))
            continue;
        char *path = wk_strf("%s/%s", folder, name);
        struct stat status;
        if (path && lstat(path, &status) == 0 && status.st_mtime < time(NULL) - KEEP_S)
            unlink(path);
        free(path);
    }
    wk_listing_fini(&listing);
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

/* Returns 0, or the system's reason. */
static int write_whole(char *draft, const char *path, wk_str bytes)
{
    make_parents(draft);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return errno;
    ssize_t done = 0;
    while (bytes.len && (done = TEMP_FAILURE_RETRY(write(file, bytes.ptr, bytes.len))) > 0)
        bytes = (wk_str){bytes.ptr + done, bytes.len - (size_t)done};
    int reason = bytes.len ? errno : 0;
    if ((close(file) != 0 || (!bytes.len && rename(draft, path) != 0)) && !reason)
        reason = errno;
    if (reason)
        unlink(draft);
    return reason;
}

void wk_nvt_cache_put(const char *folder, wk_digest key, const char *model, const wk_nvt_plan *plan)
{
    char *path = path_of(folder, key, "");
    char *draft = path_of(folder, key, ".XXXXXX");
    remove_unused(folder);
    int reason = path && draft ? write_whole(draft, path, wk_buf_str(&plan->bytes)) : ENOMEM;
    if (reason)
        WK_HOST_LOG(WARN,
                    "model '%s': cannot keep its plan in '%s': %s. Each load will compile it; "
                    "--backend-config=nvtabular,cache-directory=DIR names another folder",
                    model, folder, strerror(reason));
    free(draft);
    free(path);
}
