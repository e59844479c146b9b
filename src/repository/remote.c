/* remote.c: see remote.h. The plug-in is never closed, nor is libcurl. */
#include "repository/remote.h"

#include "base/clock.h"
#include "base/no_memory.h"
#include "telemetry/log.h"

#include <dlfcn.h>

#define PLUGIN "s3/libwhelk_s3.so"
#define SETTLE_VARIABLE "WHELK_S3_SETTLE_SECS"
#define SETTLE_S 2
#define MOST_SETTLE_S 3600
#define SECOND_CHANCE_NS (3 * WK_SECOND) /* for a folder's first object, during an outage */

bool wk_path_is_remote(const char *path)
{
    return strstr(path, "://") != NULL;
}

/* It lies beside this library. */
static wk_error *open_plugin(const wk_storage **out)
{
    static const char landmark = 0;
    Dl_info self;
    char *library = dladdr(&landmark, &self) ? realpath(self.dli_fname, NULL) : NULL;
    int length = library ? (int)(strrchr(library, '/') + 1 - library) : 0;
    char *path = wk_strf("%.*s" PLUGIN, length, library ? library : "");
    free(library);
    if (!path)
        return wk_error_no_memory();
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    *out = plugin ? dlsym(plugin, WK_STORAGE_SYMBOL) : NULL;
    return *out ? NULL : wk_errorf(WK_UNSUPPORTED, "cannot open the S3 plug-in: %s", dlerror());
}

static void warn(const char *message)
{
    WK_LOG_WARNING("%s", message);
}

static wk_error *open_bucket(wk_remote *self)
{
    if (!wk_str_starts(wk_str_of(self->path), WK_STR("s3://")))
        return wk_errorf(WK_UNSUPPORTED,
                         "%.*s:// file-system not supported: whelk reads local folders and s3://. "
                         "Copy or mount it first, or name the store's S3 endpoint, as in "
                         "s3://https://HOST:443/BUCKET/PATH",
                         (int)strcspn(self->path, ":"), self->path);
    const char *given = getenv(SETTLE_VARIABLE);
    if (given && *given &&
        (!wk_str_to_u64(wk_str_of(given), &self->settle_s) || self->settle_s > MOST_SETTLE_S))
        return wk_errorf(WK_INVALID_ARG, SETTLE_VARIABLE ": expected 0 to %d, got '%s'",
                         MOST_SETTLE_S, given);
    WK_TRY(open_plugin(&self->storage));
    return self->storage->open(self->path, warn, &self->bucket);
}

wk_error *wk_remote_init(wk_remote *remote, const char *path, wk_patience patience)
{
    *remote = (wk_remote){.path = strdup(path),
                          .patience = patience,
                          .settle_s = SETTLE_S,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&remote->downloads);
    if (!remote->path)
        return wk_error_no_memory();
    const char *at = strrchr(path, '@'); /* what precedes it may be a password */
    return wk_error_wrap(open_bucket(remote), "model repository '%s%s'", at ? "..." : "",
                         at ? at : path);
}

void wk_remote_fini(wk_remote *remote)
{
    if (remote->bucket)
        remote->storage->close(remote->bucket);
    wk_error_free(remote->outage);
    pthread_mutex_destroy(&remote->lock);
    free(remote->path);
}

wk_error *wk_remote_check(wk_remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    wk_error *err = remote->outage ? wk_error_copy(remote->outage) : NULL;
    pthread_mutex_unlock(&remote->lock);
    return err;
}

typedef struct {
    const wk_patience *patience;
    uint64_t deadline_ns;
    wk_inventory *out;
} time_limit;

static bool has_time(void *argument)
{
    const time_limit *limit = argument;
    return wk_now_ns() < limit->deadline_ns && limit->patience->goes_on(limit->patience->argument);
}

/* A store that answers is back, however many pages the folder has. */
static wk_error *take_object(const wk_object *object, void *context)
{
    time_limit *limit = context;
    limit->deadline_ns = WK_NEVER;
    return wk_inventory_add(object, limit->out);
}

wk_error *wk_remote_list(wk_remote *remote, const wk_patience *patience, const char *folder,
                         wk_inventory *out)
{
    char *prefix = wk_strf("%s%s", folder ? folder : "", folder ? "/" : "");
    if (!prefix)
        return wk_error_no_memory();
    wk_error *known = wk_remote_check(remote);
    bool is_brief = known && folder && patience == &remote->patience;
    time_limit limit = {patience, is_brief ? wk_now_ns() + SECOND_CHANCE_NS : WK_NEVER, out};
    wk_error *err = remote->storage->list(remote->bucket, &(wk_patience){has_time, &limit}, prefix,
                                          take_object, &limit);
    free(prefix);
    if (err && known && wk_now_ns() >= limit.deadline_ns) {
        wk_error_free(err);
        return known;
    }
    wk_error_free(known);
    if (err && (wk_error_is_no_memory(err) || !has_time(&limit)))
        return err;

    err = wk_error_wrap(err, "cannot list the model repository '%s'", remote->path);
    pthread_mutex_lock(&remote->lock);
    if (remote->outage && !err)
        WK_LOG_INFO("the model repository '%s' answers again", remote->path);
    wk_error_free(remote->outage);
    remote->outage = err && err->code == WK_UNAVAILABLE ? wk_error_copy(err) : NULL;
    pthread_mutex_unlock(&remote->lock);
    return err;
}

typedef struct {
    wk_buf *out;
    size_t max_size;
} reader;

static wk_error *take_text(wk_str bytes, void *context)
{
    reader *self = context;
    if (self->out->len + bytes.len > self->max_size)
        return wk_errorf(WK_INVALID_ARG, "it has more than %zu bytes", self->max_size);
    wk_buf_add_str(self->out, bytes);
    return self->out->failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_remote_read(wk_remote *remote, const char *path, size_t max_size, wk_buf *out)
{
    WK_TRY(wk_remote_check(remote));
    const char *key = path + strlen(remote->path) + 1;
    wk_error *err = remote->storage->fetch(remote->bucket, &remote->patience, key, "", take_text,
                                           &(reader){out, max_size});
    if (err && err->code == WK_UNAVAILABLE) { /* it may be this object's fault alone */
        wk_inventory nothing = {0};
        wk_error_free(wk_remote_list(remote, &remote->patience, key, &nothing));
        wk_arena_fini(&nothing.arena);
    }
    return wk_error_wrap(err, "cannot read '%s'", path);
}
