/* eviction.c: see eviction.h. */
#include "repository/eviction.h"

#include "base/clock.h"
#include "repository/loader.h"
#include "repository/members.h"
#include "repository/record.h"
#include "repository/room.h"
#include "telemetry/log.h"

#include <unistd.h>

#define PATIENCE_NS (10 * WK_SECOND)
#define LOOK_US 2000

/* The search for the least recently used model after a given time. */
typedef struct {
    const wk_agenda *spared;
    uint64_t after_ns;
    uint64_t used_ns;
    wk_origin *origin; /* a reference, which keeps the model's name; or NULL */
} search;

static bool must_stay(const wk_record *record, const wk_agenda *spared)
{
    return wk_record_is_pinned(record) || wk_agenda_has(spared, record->name);
}

/* An ensemble that has failed serves nothing, but it has an origin, and so keeps its members. */
static bool consider(wk_record *record, void *context)
{
    search *self = context;
    if (!record->origin || must_stay(record, self->spared))
        return false;
    uint64_t used_ns = record->settled_ns;
    for (size_t i = 0; i < record->count; i++) {
        wk_totals totals = {0};
        if (record->entries[i].model)
            wk_stats_read_totals(&record->entries[i].model->stats, &totals, &(uint64_t){0});
        used_ns = WK_MAX(used_ns, totals.last_inference_ns);
    }
    if (used_ns > self->after_ns && used_ns < self->used_ns) {
        wk_origin_unref(self->origin); /* not the last, as its record has one under this lock */
        self->origin = wk_origin_ref(record->origin);
        self->used_ns = used_ns;
    }
    return false;
}

static bool evict_held(wk_server *server, wk_record *record)
{
    wk_catalog *catalog = &server->catalog;
    if (wk_members_include(catalog, record->name) || !wk_record_shut_if_idle(catalog, record))
        return false;
    WK_LOG_INFO("evicting '" WK_ID "', the idle model that was used least recently",
                WK_ID_ARG(record));
    wk_unload(server, record);
    server->demand.evictions++;
    return true;
}

static bool evict_leased(wk_server *server, const char *name, const char *name_space)
{
    wk_record *record = wk_catalog_hold_wanted(&server->catalog, name, name_space);
    bool has_gone = record && evict_held(server, record);
    if (record)
        wk_catalog_let_go(&server->catalog, record);
    return has_gone;
}

static bool evict(wk_server *server, const wk_location *model)
{
    wk_claim claim = {.name = model->name, .owner = &claim};
    wk_lease lease = {.name = model->name};
    if (!wk_claims_try(&server->claims, &claim))
        return false;
    bool has_gone = false;
    if (wk_lease_try(&server->claims, &lease)) {
        has_gone = evict_leased(server, model->name, model->name_space);
        /* A namesake that was left alone would answer to a name that is ambiguous. */
        while (has_gone && evict_leased(server, model->name, NULL))
            continue;
        wk_lease_end(&server->claims, &lease);
    }
    wk_claims_release(&server->claims, &claim, 1);
    return has_gone;
}

typedef enum {
    EVICTED,
    ALL_BUSY,
    ALL_PINNED,
} outcome;

/* A member of an ensemble is as busy, or as pinned, as that one. */
static outcome evict_one(const wk_agenda *spared)
{
    wk_server *server = spared->server;
    outcome result = ALL_PINNED;
    for (search next = {0}; result != EVICTED;) {
        next = (search){.spared = spared, .after_ns = next.used_ns, .used_ns = WK_NEVER};
        wk_catalog_visit(&server->catalog, NULL, consider, &next);
        if (!next.origin)
            break;
        const wk_location *model = &next.origin->location;
        if (evict(server, model))
            result = EVICTED;
        else if (!wk_members_include(&server->catalog, model->name))
            result = ALL_BUSY;
        wk_origin_unref(next.origin);
    }
    return result;
}

static bool fits(const wk_server *server, uint64_t bytes)
{
    uint64_t limit = server->runtime.options->model_memory_limit;
    return bytes <= limit && server->runtime.model_bytes <= limit - bytes;
}

/* A model's memory is free only once it has been destroyed. */
static outcome evict_until_it_fits(const wk_agenda *spared, uint64_t bytes)
{
    wk_server *server = spared->server;
    outcome result = EVICTED;
    while (result == EVICTED && !fits(server, bytes)) {
        wk_runtime_await_retired(&server->runtime, wk_now_ns() + PATIENCE_NS);
        if (!fits(server, bytes))
            result = evict_one(spared);
    }
    return result;
}

typedef struct {
    const wk_agenda *spared;
    uint64_t bytes;
} tally;

static bool count_if_it_stays(wk_record *record, void *context)
{
    tally *self = context;
    if (wk_record_serves(record) && must_stay(record, self->spared))
        self->bytes += record->memory_bytes;
    return false;
}

static unsigned long long in_kib(uint64_t bytes)
{
    return (bytes + 1023) >> 10;
}

static wk_error *no_room(const wk_agenda *agenda, uint64_t bytes, const char *others,
                         uint64_t others_bytes)
{
    return wk_errorf(WK_UNAVAILABLE,
                     "no room for model '%s': it needs %llu KiB, the limit for models is %llu KiB "
                     "(--model-memory-limit), and %s have %llu KiB",
                     agenda->tasks->location.name, in_kib(bytes),
                     in_kib(agenda->server->runtime.options->model_memory_limit), others,
                     in_kib(others_bytes));
}

wk_error *wk_eviction_make_room(const wk_agenda *agenda, uint64_t asked_ns)
{
    wk_server *server = agenda->server;
    wk_room need = wk_room_for(agenda);
    if (!need.likely_bytes)
        return NULL;
    const char *stayers = agenda->count > 1 ? "pinned models and its own members" : "pinned models";
    tally staying = {.spared = agenda};
    wk_catalog_visit(&server->catalog, NULL, count_if_it_stays, &staying);
    if (need.least_bytes + staying.bytes > server->runtime.options->model_memory_limit)
        return no_room(agenda, need.least_bytes, stayers, staying.bytes);

    outcome result;
    while ((result = evict_until_it_fits(agenda, need.likely_bytes)) == ALL_BUSY) {
        WK_TRY(wk_server_check_loading(server));
        if (wk_now_ns() > asked_ns + PATIENCE_NS)
            return wk_error_append(no_room(agenda, need.likely_bytes,
                                           "models that are busy or pinned",
                                           server->runtime.model_bytes),
                                   ". Try again later");
        usleep(LOOK_US);
    }
    if (result == ALL_PINNED && !fits(server, need.least_bytes))
        return no_room(agenda, need.least_bytes, stayers, server->runtime.model_bytes);
    /* A model that went during the load would spoil its weighing. */
    wk_runtime_await_retired(&server->runtime, wk_now_ns() + WK_SECOND);
    return NULL;
}

void wk_eviction_catch_up(wk_server *server)
{
    evict_until_it_fits(&(wk_agenda){.server = server}, 0);
}
