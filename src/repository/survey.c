/* survey.c: see survey.h. */
#include "repository/survey.h"

#include "base/clock.h"
#include "base/thread.h"
#include "repository/scan.h"
#include "telemetry/log.h"

#define GLANCE_NS WK_SECOND
#define STALE_NS (15 * WK_SECOND)
#define REST_FACTOR 10 /* times as long as a listing took that was too slow for a glance */
#define REST_AFTER_FAILURE_NS WK_SECOND

wk_error *wk_survey_new(const char *path, wk_patience patience, wk_survey **out)
{
    wk_survey *self = *out = wk_zalloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    pthread_mutex_init(&self->lock, NULL);
    wk_cond_init(&self->refreshed);
    wk_error *err = wk_remote_init(&self->remote, path, patience);
    if (err) {
        wk_survey_free(self);
        *out = NULL;
    }
    return err;
}

void wk_survey_free(wk_survey *survey)
{
    survey->is_closing = true;
    if (survey->has_thread)
        pthread_join(survey->thread, NULL);
    while (survey->count)
        free(survey->items[--survey->count]);
    free((void *)survey->items);
    free(survey->folder);
    wk_remote_fini(&survey->remote);
    pthread_cond_destroy(&survey->refreshed);
    pthread_mutex_destroy(&survey->lock);
    free(survey);
}

/* ---- What is known, under the lock ---- */

static size_t place_of(const wk_survey *self, const char *name)
{
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(self->items[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const wk_sighting *find(const wk_survey *self, const char *name)
{
    size_t place = place_of(self, name);
    bool is_there = place < self->count && strcmp(self->items[place]->name, name) == 0;
    return is_there ? self->items[place] : NULL;
}

static void forget(wk_survey *self, size_t place)
{
    free(self->items[place]);
    memmove((void *)(self->items + place), (const void *)(self->items + place + 1),
            (--self->count - place) * sizeof(wk_sighting *));
}

/* Returns how many versions there are. With sighting NULL, it only counts them. */
static size_t sum_versions(wk_objects objects, wk_sighting *sighting)
{
    size_t count = 0;
    int64_t previous = -1;
    for (size_t i = 0; i < objects.count; i++) {
        int64_t number;
        if (!wk_key_version(objects.items[i].key, &number))
            continue;
        count += number != previous;
        previous = number;
        if (sighting) {
            sighting->versions[count - 1].number = number;
            sighting->versions[count - 1].bytes += objects.items[i].size;
        }
    }
    return count;
}

/* The objects are one file, or all of one folder. The latter comes later, and takes the name. */
static wk_error *note(wk_survey *self, wk_str name, wk_objects objects)
{
    size_t version_count = sum_versions(objects, NULL);
    size_t size = sizeof(wk_sighting) + version_count * sizeof((wk_sighting *)NULL)->versions[0];
    wk_sighting *sighting = wk_zalloc(size + name.len + 1);
    if (!sighting)
        return wk_error_no_memory();
    sighting->name = memcpy((char *)sighting + size, name.ptr, name.len);
    sighting->is_folder = objects.items[0].key[name.len] == '/';
    sighting->stamp = wk_objects_stamp(objects);
    sighting->seen_ns = wk_now_ns();
    sighting->version_count = sum_versions(objects, sighting);
    for (size_t i = 0; i < objects.count; i++)
        sighting->holds_model |= wk_name_suggests_model(wk_key_member(objects.items[i].key));

    size_t place = place_of(self, sighting->name);
    if (find(self, sighting->name))
        forget(self, place);
    memmove((void *)(self->items + place + 1), (const void *)(self->items + place),
            (self->count++ - place) * sizeof(wk_sighting *));
    self->items[place] = sighting;
    return NULL;
}

/* Without memory, nothing is forgotten. */
static wk_error *take_in(wk_survey *self, const char *folder, wk_objects all)
{
    if (!folder && !all.count && !self->has_existed)
        return wk_errorf(WK_NOT_FOUND,
                         "model repository '%s': no object has a key that starts so. Check the "
                         "path, or upload a model or a folder's marker there",
                         self->remote.path);
    self->has_existed = true;
    wk_sighting **items = (wk_sighting **)realloc(
        (void *)self->items, (self->count + all.count + 1) * sizeof(wk_sighting *));
    if (!items)
        return wk_error_no_memory();
    self->items = items;
    uint64_t start_ns = wk_now_ns();
    for (size_t first = 0, end; first < all.count; first = end) {
        const char *key = all.items[first].key;
        size_t length = strcspn(key, "/");
        for (end = first + 1; end < all.count && strncmp(all.items[end].key, key, length + 1) == 0;)
            end++;
        if (length && key[0] != '.')
            WK_TRY(note(self, (wk_str){key, length}, (wk_objects){all.items + first, end - first}));
    }
    for (size_t i = self->count; i-- > 0;)
        if (items[i]->seen_ns < start_ns && (!folder || strcmp(items[i]->name, folder) == 0))
            forget(self, i);
    return NULL;
}

static wk_error *visit_known(const wk_survey *self, const char *folder, bool is_confirmed,
                             wk_sighting_visitor *visit, void *context)
{
    if (folder)
        return find(self, folder) ? visit(find(self, folder), is_confirmed, context) : NULL;
    for (size_t i = 0; i < self->count; i++)
        WK_TRY(visit(self->items[i], is_confirmed, context));
    return NULL;
}

/* ---- Listing ---- */

/* Returns with the lock taken, so that no older listing comes between this and its use. */
static wk_error *refresh(wk_survey *self, const wk_patience *patience, const char *folder)
{
    wk_inventory inventory = {0};
    uint64_t start_ns = wk_now_ns();
    wk_error *err = wk_remote_list(&self->remote, patience, folder, &inventory);
    uint64_t took_ns = wk_now_ns() - start_ns;
    wk_objects objects = wk_inventory_sort(&inventory);
    pthread_mutex_lock(&self->lock);
    if (!err)
        err = take_in(self, folder, objects);
    wk_arena_fini(&inventory.arena);
    if (err)
        self->rest_until_ns = wk_now_ns() + REST_AFTER_FAILURE_NS;
    else if (!folder || self->has_failed)
        self->rest_until_ns = took_ns > GLANCE_NS ? wk_now_ns() + REST_FACTOR * took_ns : 0;
    self->has_failed = err != NULL;
    return err;
}

wk_error *wk_survey_look(wk_survey *survey, const char *folder, wk_sighting_visitor *visit,
                         void *context)
{
    wk_error *err = refresh(survey, &survey->remote.patience, folder);
    wk_error *visit_err = visit ? visit_known(survey, folder, !err, visit, context) : NULL;
    pthread_mutex_unlock(&survey->lock);
    if (!visit_err)
        return err;
    wk_error_free(err);
    return visit_err;
}

static bool is_open(void *survey)
{
    return !((wk_survey *)survey)->is_closing;
}

static void *refresh_aside(void *survey)
{
    wk_survey *self = survey;
    wk_error *err = refresh(self, &(wk_patience){is_open, self}, self->folder);
    if (err && is_open(self))
        WK_LOG_WARNING("going by an earlier listing: %s", err->message);
    wk_error_free(err);
    self->began_ns = 0;
    pthread_cond_broadcast(&self->refreshed);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static wk_error *begin_refresh(wk_survey *self, const char *folder)
{
    if (self->began_ns || ((self->has_failed || !folder) && wk_now_ns() < self->rest_until_ns))
        return NULL;
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    self->has_thread = false;
    free(self->folder);
    self->folder = folder ? strdup(folder) : NULL;
    if (folder && !self->folder)
        return wk_error_no_memory();
    WK_TRY(wk_thread_start(&self->thread, "whelk-list", refresh_aside, self));
    self->has_thread = true;
    self->began_ns = wk_now_ns();
    return NULL;
}

/* One that has kept somebody waiting in vain keeps nobody else. */
static void await_refresh(wk_survey *self, uint64_t deadline_ns)
{
    while (self->began_ns && !self->has_failed &&
           wk_cond_wait_until(&self->refreshed, &self->lock,
                              WK_MIN(deadline_ns, self->began_ns + GLANCE_NS)))
        continue;
}

wk_error *wk_survey_glance(wk_survey *survey, const char *folder, wk_sighting_visitor *visit,
                           void *context)
{
    uint64_t now_ns = wk_now_ns();
    pthread_mutex_lock(&survey->lock);
    const wk_sighting *known = folder ? find(survey, folder) : NULL;
    wk_error *err = NULL;
    if (!known) {
        await_refresh(survey, now_ns + GLANCE_NS); /* that one began before the question */
        err = begin_refresh(survey, folder);
        await_refresh(survey, now_ns + GLANCE_NS);
    } else if (known->seen_ns + STALE_NS < now_ns) {
        err = begin_refresh(survey, folder);
    }
    WK_LOG_FAILURE(err, "going by an earlier listing");
    err = visit_known(survey, folder, true, visit, context);
    pthread_mutex_unlock(&survey->lock);
    return err;
}

bool wk_survey_knows(wk_remote *remote, const char *folder)
{
    wk_survey *self = WK_CONTAINER_OF(remote, wk_survey, remote);
    pthread_mutex_lock(&self->lock);
    bool is_known = find(self, folder) != NULL;
    pthread_mutex_unlock(&self->lock);
    return is_known;
}

uint64_t wk_survey_least_bytes(wk_remote *remote, const char *folder, int64_t version)
{
    wk_survey *self = WK_CONTAINER_OF(remote, wk_survey, remote);
    uint64_t least = UINT64_MAX;
    pthread_mutex_lock(&self->lock);
    const wk_sighting *known = find(self, folder);
    for (size_t i = 0; known && i < known->version_count; i++)
        if (version < 0 || known->versions[i].number == version)
            least = WK_MIN(least, known->versions[i].bytes);
    pthread_mutex_unlock(&self->lock);
    return least;
}
