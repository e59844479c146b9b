/* settling.c: see settling.h. */
#include "repository/settling.h"

#include "base/clock.h"
#include "telemetry/log.h"

#include <unistd.h>

#define LOOK_NS (500 * WK_MS)
#define STEP_US 10000
#define LONGEST_WAIT_NS (60 * WK_SECOND)
#define ABANDONED_S 900 /* an upload that began earlier may have lost its uploader */

static bool pause_for_a_look(const wk_remote *remote)
{
    for (uint64_t end_ns = wk_now_ns() + LOOK_NS; wk_now_ns() < end_ns; usleep(STEP_US))
        if (!remote->patience.goes_on(remote->patience.argument))
            return false;
    return true;
}

static int64_t least_age_s(wk_objects objects)
{
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < objects.count; i++)
        least = WK_MIN(least, objects.items[i].age_s);
    return least;
}

wk_error *wk_list_settled(wk_remote *remote, const char *folder, wk_inventory *out)
{
    uint64_t settle_ns = remote->settle_s * WK_SECOND;
    uint64_t start_ns = wk_now_ns();
    uint64_t changed_ns = start_ns;
    for (uint64_t stamp = 0;;) {
        WK_TRY(wk_remote_list(remote, &remote->patience, folder, out));
        wk_objects objects = wk_inventory_sort(out);
        uint64_t now_ns = wk_now_ns();
        if (wk_objects_stamp(objects) != stamp)
            changed_ns = now_ns;
        stamp = wk_objects_stamp(objects);
        /* An age is only good to a second, and some stores' clocks disagree among themselves. */
        if (least_age_s(objects) > (int64_t)remote->settle_s || now_ns - changed_ns >= settle_ns)
            return NULL;
        if (now_ns - start_ns > settle_ns + LONGEST_WAIT_NS || !pause_for_a_look(remote))
            return wk_errorf(WK_UNAVAILABLE, "the objects of '%s/%s' are still changing",
                             remote->path, folder);
        wk_arena_fini(&out->arena);
        *out = (wk_inventory){0};
    }
}

typedef struct {
    const wk_remote *remote;
    wk_objects objects;
    const wk_picks *picks;
    wk_error *found;
} search;

static wk_error *consider(const wk_object *upload, void *context)
{
    search *self = context;
    const wk_object *present = wk_objects_find(self->objects, upload->key);
    bool is_overtaken = present && present->age_s <= upload->age_s;
    int64_t version;
    bool is_needed = !wk_key_version(upload->key, &version) || !self->picks->count ||
                     wk_picks_include(self->picks, version);
    /* One of no known age, as in SeaweedFS, counts only while the model's newest object is recent.
     */
    bool is_recent = upload->age_s < ABANDONED_S || upload->age_s == WK_AGE_UNKNOWN;
    if (!self->found && is_needed && !is_overtaken && is_recent)
        self->found = wk_errorf(WK_UNAVAILABLE, "'%s/%s' is still being uploaded",
                                self->remote->path, upload->key);
    return NULL;
}

wk_error *wk_find_upload(wk_remote *remote, wk_objects objects, const wk_picks *picks)
{
    if (!remote->settle_s || least_age_s(objects) >= ABANDONED_S)
        return NULL;
    search self = {remote, objects, picks, NULL};
    const char *key = objects.items[0].key;
    char *prefix = wk_strf("%.*s/", (int)strcspn(key, "/"), key);
    wk_error *err = prefix ? remote->storage->list_uploads(remote->bucket, &remote->patience,
                                                           prefix, consider, &self)
                           : wk_error_no_memory();
    if (err)
        WK_LOG_VERBOSE("cannot see the uploads to '%s': %s", remote->path, err->message);
    wk_error_free(err);
    free(prefix);
    return self.found;
}

wk_error *wk_await_upload(wk_remote *remote, wk_error *upload, uint64_t *since_ns)
{
    if (!*since_ns) {
        WK_LOG_WARNING("%s: waiting for it", upload->message);
        *since_ns = wk_now_ns();
    }
    if (wk_now_ns() - *since_ns > LONGEST_WAIT_NS || !pause_for_a_look(remote))
        return wk_error_append(upload, ". If nobody is at it, abort that multipart upload");
    wk_error_free(upload);
    return NULL;
}
