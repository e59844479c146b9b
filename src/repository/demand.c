/* demand.c: see demand.h. */
#include "repository/demand.h"

#include "base/clock.h"
#include "base/file.h"
#include "model/footprint.h"
#include "repository/control.h"
#include "repository/eviction.h"

/* A model that has failed is not tried again for this long, or each request would load it. */
#define RETRY_NS (5 * WK_SECOND)

/* What the catalog remembers of a name. */
typedef struct {
    bool is_served;
    bool has_just_failed;
    uint64_t memory_bytes;
} history;

static bool recall(wk_record *record, void *context)
{
    history *known = context;
    known->is_served |= wk_record_serves(record) && !record->is_shut;
    known->has_just_failed |= record->latest.cause && wk_now_ns() < record->settled_ns + RETRY_NS;
    known->memory_bytes += record->memory_bytes;
    return false;
}

static history history_of(wk_server *server, const char *name)
{
    history known = {0};
    wk_catalog_visit(&server->catalog, name, recall, &known);
    return known;
}

/* Whichever versions its config names, they have no fewer bytes than the smallest. UINT64_MAX if it
 * lacks this version, or any. */
static uint64_t least_bytes(const wk_location *location, int64_t version)
{
    if (location->file)
        return version == WK_ANY_VERSION || version == 1 ? wk_footprint_of_files(location->path)
                                                         : UINT64_MAX;
    wk_listing listing;
    wk_error_free(wk_folder_list(location->folder, &listing));
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < listing.count; i++) {
        int64_t number;
        if (!wk_str_to_i64(wk_str_of(listing.names[i]), &number) ||
            (version != WK_ANY_VERSION && number != version))
            continue;
        char *folder = wk_strf("%s/%s", location->folder, listing.names[i]);
        uint64_t size = folder ? wk_footprint_of_files(folder) : 0;
        least = WK_MIN(least, size);
        free(folder);
    }
    wk_listing_fini(&listing);
    return least;
}

/* Whether a repository has a model of this name. If so, *bytes is as for least_bytes. */
static bool look_for(wk_server *server, const char *name, int64_t version, uint64_t *bytes)
{
    wk_locations found = {0};
    wk_error *err = wk_check_model_name(name);
    if (!err)
        err = wk_scan_repositories(&server->repositories, server->runtime.options, name, &found);
    wk_error_free(err);
    bool exists = found.count > 0;
    *bytes = exists ? least_bytes(found.items, version) : UINT64_MAX;
    wk_locations_fini(&found);
    return exists;
}

bool wk_demand_would_load(wk_server *server, const char *name, int64_t version)
{
    history known = history_of(server, name);
    uint64_t bytes;
    return !known.is_served && !known.has_just_failed && look_for(server, name, version, &bytes) &&
           bytes != UINT64_MAX;
}

/* A load that a loading model asks for is part of that one. */
static bool takes_turns(wk_server *server)
{
    const wk_model *actor = wk_acting_model(server);
    return server->runtime.options->model_memory_limit && !(actor && actor->is_loading);
}

static wk_error *make_room(wk_server *server, const char *name, uint64_t file_bytes,
                           uint64_t asked_ns)
{
    wk_room need = {.name = name,
                    .least_bytes = file_bytes == UINT64_MAX ? 0 : file_bytes,
                    .asked_ns = asked_ns};
    need.likely_bytes = WK_MAX(history_of(server, name).memory_bytes, need.least_bytes);
    return wk_eviction_make_room(server, &need);
}

wk_error *wk_demand_begin_load(wk_server *server, const char *name)
{
    if (!takes_turns(server))
        return NULL;
    uint64_t asked_ns = wk_now_ns();
    uint64_t bytes;
    look_for(server, name, WK_ANY_VERSION, &bytes);
    pthread_mutex_lock(&server->demand.lock);
    wk_error *err =
        history_of(server, name).is_served ? NULL : make_room(server, name, bytes, asked_ns);
    if (err)
        pthread_mutex_unlock(&server->demand.lock);
    return err;
}

void wk_demand_end_load(wk_server *server)
{
    if (!takes_turns(server))
        return;
    wk_eviction_catch_up(server);
    pthread_mutex_unlock(&server->demand.lock);
}

static bool needs_load(wk_server *server, const char *name)
{
    history known = history_of(server, name);
    return !known.is_served && !known.has_just_failed;
}

wk_error *wk_demand_acquire(wk_server *server, const char *name, int64_t version, wk_model **out)
{
    uint64_t bytes;
    if (!needs_load(server, name) || !look_for(server, name, WK_ANY_VERSION, &bytes))
        return wk_catalog_acquire(&server->catalog, NULL, name, version, out);
    WK_TRY(wk_server_check_loading(server));
    WK_TRY(wk_demand_begin_load(server, name));
    if (needs_load(server, name)) {
        server->demand.loads++;
        /* The record keeps the cause, and the catalog says where to read it. */
        wk_error_free(wk_control_load_unpinned(server, name));
    }
    /* The reference comes first, so that the model is not evicted to make room for itself. */
    wk_error *err = wk_catalog_acquire(&server->catalog, NULL, name, version, out);
    wk_demand_end_load(server);
    return err;
}
