/* demand.c: see demand.h. */
#include "repository/demand.h"

#include "base/clock.h"
#include "repository/control.h"
#include "repository/eviction.h"
#include "repository/room.h"

/* A model that has failed is not tried again for this long, or each request would load it. */
#define RETRY_NS (5 * WK_SECOND)

#define MODEL_S_PATIENCE_S 1
#define MOST_TRIES 4

/* What the catalog remembers of a name. */
typedef struct {
    bool is_served;
    bool has_just_failed;
} history;

static bool recall(wk_record *record, void *context)
{
    history *known = context;
    known->is_served |= wk_record_serves(record) && !record->is_shut;
    known->has_just_failed |= record->latest.cause && wk_now_ns() < record->settled_ns + RETRY_NS;
    return false;
}

static history history_of(wk_server *server, const char *name)
{
    history known = {0};
    wk_catalog_visit(&server->catalog, name, recall, &known);
    return known;
}

/* Empty if no repository has a model of this name, or if none can be read. */
static wk_locations look_for(wk_server *server, const char *name)
{
    wk_locations found = {0};
    wk_error *err = wk_check_model_name(name);
    if (!err)
        err = wk_scan_repositories(&server->repositories, server->runtime.options, name, &found);
    wk_error_free(err);
    return found;
}

static bool is_stored(wk_server *server, const char *name)
{
    wk_locations found = look_for(server, name);
    bool exists = found.count > 0;
    wk_locations_fini(&found);
    return exists;
}

static bool needs_load(wk_server *server, const char *name)
{
    history known = history_of(server, name);
    return !known.is_served && !known.has_just_failed;
}

bool wk_demand_would_load(wk_server *server, const char *name, int64_t version)
{
    if (!needs_load(server, name))
        return false;
    wk_locations found = look_for(server, name);
    bool has_version = found.count > 0 && wk_room_least_bytes(found.items, version) != UINT64_MAX;
    wk_locations_fini(&found);
    return has_version;
}

/* The load that has the turn may be waiting for the very model that asks, in its warm-up or through
 * others. So a model waits only for a moment, and not at all as part of its own load. */
static bool take_turn(wk_server *server, const wk_model *actor)
{
    pthread_mutex_t *lock = &server->demand.lock;
    if (!actor)
        return pthread_mutex_lock(lock) == 0;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += actor->is_loading ? 0 : MODEL_S_PATIENCE_S;
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

void wk_demand_begin_load(wk_server *server, wk_demand_turn *turn)
{
    const wk_model *actor = wk_acting_model(server);
    /* An eviction waits for models that are being destroyed, so those cannot wait for one. */
    bool is_finalizing = actor && actor->references.total == 0;
    *turn = (wk_demand_turn){.asked_ns = wk_now_ns(),
                             .keeps_limit =
                                 server->runtime.options->model_memory_limit && !is_finalizing};
    wk_claims_enter(&server->claims);
    turn->has_lock = turn->keeps_limit && take_turn(server, actor);
}

void wk_demand_end_load(wk_server *server, const wk_demand_turn *turn)
{
    if (turn->keeps_limit && wk_server_may_load(server))
        wk_eviction_catch_up(server);
    if (turn->has_lock)
        pthread_mutex_unlock(&server->demand.lock);
    wk_claims_leave(&server->claims);
}

/* Where the record keeps the cause of a failure, the catalog says where to read it. */
static wk_error *load(wk_server *server, const char *name, const wk_demand_turn *turn)
{
    server->demand.loads++;
    wk_error *err = wk_control_load_unpinned(server, name, turn);
    if (err && needs_load(server, name))
        return err;
    wk_error_free(err);
    return NULL;
}

/* The reference comes before the end of the turn, so that the model is not evicted to make room for
 * itself. Whatever needs no turn may still take it away first. */
static wk_error *acquire_in_turn(wk_server *server, const char *name, int64_t version,
                                 const wk_demand_turn *turn, wk_model **out)
{
    for (int tries = 1;; tries++) {
        if (needs_load(server, name))
            WK_TRY(load(server, name, turn));
        wk_error *err = wk_catalog_acquire(&server->catalog, NULL, name, version, out);
        if (!err || tries == MOST_TRIES || !needs_load(server, name))
            return err;
        wk_error_free(err);
    }
}

wk_error *wk_demand_acquire(wk_server *server, const char *name, int64_t version, wk_model **out)
{
    bool was_absent = needs_load(server, name);
    wk_error *err = wk_catalog_acquire(&server->catalog, NULL, name, version, out);
    if (!err || !(was_absent || needs_load(server, name)) || !is_stored(server, name))
        return err;
    wk_error_free(err);
    WK_TRY(wk_server_check_loading(server));
    wk_demand_turn turn;
    wk_demand_begin_load(server, &turn);
    err = acquire_in_turn(server, name, version, &turn, out);
    wk_demand_end_load(server, &turn);
    return err;
}
