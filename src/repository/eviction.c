/* eviction.c: see eviction.h. */
#include "repository/eviction.h"

#include "base/clock.h"
#include "repository/loader.h"
#include "repository/members.h"
#include "repository/record.h"
#include "telemetry/log.h"

#include <unistd.h>

#define PATIENCE_NS (10 * WK_SECOND)
#define LOOK_US 2000

/* The search for the least recently used model after a given time. */
typedef struct {
    uint64_t after_ns;
    uint64_t used_ns;
    wk_origin *origin; /* a reference, which keeps the model's name; or NULL */
} search;

static bool is_pinned(const wk_record *record)
{
    bool pinned = record->is_requested;
    for (size_t i = 0; i < record->count; i++)
        pinned |= record->entries[i].model && record->entries[i].model->is_pinned;
    return pinned;
}

static bool consider(wk_record *record, void *context)
{
    search *self = context;
    if (!record->origin || !wk_record_serves(record) || is_pinned(record))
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
    if (record->is_requested || wk_members_include(catalog, record->name) ||
        !wk_record_shut_if_idle(catalog, record))
        return false;
    WK_LOG_INFO("evicting '" WK_ID "', the idle model that was used least recently",
                WK_ID_ARG(record));
    wk_unload(server, record);
    server->demand.evictions++;
    return true;
}

static bool evict(wk_server *server, const wk_location *model)
{
    wk_claim claim = {.name = model->name, .owner = &claim};
    wk_lease lease = {.name = model->name};
    if (!wk_claims_try(&server->claims, &claim))
        return false;
    bool has_gone = false;
    if (wk_lease_try(&server->claims, &lease)) {
        wk_record *record =
            wk_catalog_hold_wanted(&server->catalog, model->name, model->name_space);
        has_gone = record && evict_held(server, record);
        if (record)
            wk_catalog_let_go(&server->catalog, record);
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
static outcome evict_one(wk_server *server)
{
    outcome result = ALL_PINNED;
    wk_claims_enter(&server->claims);
    for (search next = {0}; result != EVICTED;) {
        next = (search){.after_ns = next.used_ns, .used_ns = WK_NEVER};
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
    wk_claims_leave(&server->claims);
    return result;
}

static bool fits(const wk_server *server, uint64_t bytes)
{
    uint64_t limit = server->runtime.options->model_memory_limit;
    return bytes <= limit && server->runtime.model_bytes <= limit - bytes;
}

static outcome evict_until_it_fits(wk_server *server, uint64_t bytes)
{
    for (;;) {
        wk_runtime_await_retired(&server->runtime, wk_now_ns() + PATIENCE_NS);
        outcome result = fits(server, bytes) ? EVICTED : evict_one(server);
        if (result != EVICTED || fits(server, bytes)) {
            wk_runtime_await_retired(&server->runtime, wk_now_ns() + PATIENCE_NS);
            return result;
        }
    }
}

static unsigned long long in_kib(uint64_t bytes)
{
    return (bytes + 1023) >> 10;
}

static wk_error *no_room(const wk_server *server, const wk_room *need, uint64_t bytes,
                         const char *others)
{
    return wk_errorf(WK_UNAVAILABLE,
                     "no room for model '%s': it needs %llu KiB, the limit for models is %llu KiB "
                     "(--model-memory-limit), and %s %llu KiB",
                     need->name, in_kib(bytes), in_kib(server->runtime.options->model_memory_limit),
                     others, in_kib(server->runtime.model_bytes));
}

wk_error *wk_eviction_make_room(wk_server *server, const wk_room *need)
{
    if (need->least_bytes > server->runtime.options->model_memory_limit)
        return no_room(server, need, need->least_bytes, "other models have");
    outcome result;
    while ((result = evict_until_it_fits(server, need->likely_bytes)) == ALL_BUSY) {
        WK_TRY(wk_server_check_loading(server));
        if (wk_now_ns() > need->asked_ns + PATIENCE_NS)
            return wk_error_append(
                no_room(server, need, need->likely_bytes, "models that are busy or pinned have"),
                ". Try again later");
        usleep(LOOK_US);
    }
    if (result == ALL_PINNED && !fits(server, need->least_bytes))
        return no_room(server, need, need->least_bytes, "pinned models have");
    return NULL;
}

void wk_eviction_catch_up(wk_server *server)
{
    evict_until_it_fits(server, 0);
}
