/* poller.c: see poller.h. */
#include "repository/poller.h"

#include "base/file.h"
#include "base/thread.h"
#include "repository/gather.h"
#include "repository/survey.h"
#include "telemetry/log.h"

/* A model that failed is tried again when its files change, and otherwise after 1, 2, 4 and at most
 * 2 to this power polls, since the cause may lie elsewhere. */
#define MOST_DOUBLINGS 6U

typedef struct {
    wk_list link;
    wk_server *server;
    pthread_t thread;
    atomic_bool has_scanned;
    atomic_bool is_done;
} poll_thread;

void wk_poller_init(wk_poller *poller)
{
    *poller = (wk_poller){.scanning = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&poller->threads);
}

static void join(poll_thread *poll)
{
    pthread_join(poll->thread, NULL);
    wk_list_remove(&poll->link);
    free(poll);
}

void wk_poller_fini(wk_poller *poller)
{
    wk_list_each (link, &poller->threads)
        join(WK_CONTAINER_OF(link, poll_thread, link));
    wk_buf_fini(&poller->warnings);
    pthread_mutex_destroy(&poller->lock);
    pthread_mutex_destroy(&poller->scanning);
}

void wk_poller_warn(wk_poller *poller, wk_locations *locations)
{
    wk_locations_warn(locations, &poller->warnings);
    wk_buf_fini(&poller->warnings);
    poller->warnings = locations->warnings;
    locations->warnings = (wk_buf){0};
}

static bool is_due(wk_catalog *catalog, const wk_location *location)
{
    uint64_t stamp = wk_stamp_model(location).whole;
    pthread_rwlock_rdlock(&catalog->lock);
    wk_record *record = wk_catalog_find(catalog, location->name, location->name_space);
    bool due =
        !record || !record->is_wanted || record->latest_stamp != stamp ||
        (record->failures && ++record->polls >= 1U << WK_MIN(record->failures - 1, MOST_DOUBLINGS));
    pthread_rwlock_unlock(&catalog->lock);
    return due;
}

typedef struct {
    const wk_locations *on_disk;
    wk_locations missing; /* only names, namespaces, paths and remotes; not sorted */
    bool is_whole;
} absences;

static bool note_if_missing(wk_record *record, void *context)
{
    absences *self = context;
    wk_locations *missing = &self->missing;
    if (!record->is_wanted || wk_locations_find(self->on_disk, record->name, record->name_space))
        return false;
    wk_location gone = {.name = record->name,
                        .name_space = record->name_space,
                        .path = record->origin ? record->origin->location.path : NULL,
                        .remote = record->origin ? record->origin->location.remote : NULL};
    missing->items = wk_arena_make_room(&missing->arena, missing->items, sizeof gone,
                                        missing->count, &missing->capacity);
    if (!missing->items || !wk_location_keep(&gone, &missing->arena))
        return true;
    missing->items[missing->count++] = gone;
    return false;
}

/* A repository that cannot be read, such as a mount that has dropped, takes no model with it. */
static bool is_certainly_gone(const wk_location *gone)
{
    if (!gone->path)
        return true;
    if (gone->remote)
        return !wk_survey_knows(gone->remote, wk_path_name(gone->path));
    char *parent = wk_strf("%.*s.", (int)(wk_path_name(gone->path) - gone->path), gone->path);
    bool is_gone = parent && wk_path_is_folder(parent) && wk_path_is_absent(gone->path);
    free(parent);
    return is_gone;
}

static wk_error *gather(wk_agenda *agenda, absences *seen)
{
    wk_catalog *catalog = &agenda->server->catalog;
    if (wk_catalog_visit(catalog, NULL, note_if_missing, seen))
        return wk_error_no_memory();
    for (uint32_t i = 0; i < seen->missing.count; i++)
        if (seen->is_whole || is_certainly_gone(&seen->missing.items[i]))
            WK_TRY(wk_agenda_add(
                agenda, (wk_task){.kind = WK_TASK_UNLOAD, .location = seen->missing.items[i]}));
    for (uint32_t i = 0; i < seen->on_disk->count; i++)
        if (!seen->on_disk->items[i].is_unconfirmed && is_due(catalog, &seen->on_disk->items[i]))
            WK_TRY(wk_gather_location(agenda, &seen->on_disk->items[i],
                                      (wk_order){.is_requested = true, .is_polled = true}));
    return NULL;
}

static wk_error *poll_once(wk_server *server, atomic_bool *has_scanned)
{
    wk_agenda agenda = {.server = server};
    wk_locations on_disk = {0};
    pthread_mutex_lock(&server->poller.scanning);
    wk_error *scan_err =
        wk_scan_for_load(&server->repositories, server->runtime.options, NULL, &on_disk);
    wk_poller_warn(&server->poller, &on_disk);
    absences seen = {.on_disk = &on_disk, .is_whole = !scan_err};
    wk_error *err = gather(&agenda, &seen);
    if (!err)
        err = wk_agenda_claim_free_part(&agenda);
    pthread_mutex_unlock(&server->poller.scanning);
    *has_scanned = true;

    if (!err)
        wk_agenda_run_claimed_part(&agenda);
    wk_agenda_fini(&agenda);
    wk_locations_fini(&seen.missing);
    wk_locations_fini(&on_disk);
    if (!err)
        return scan_err;
    wk_error_free(scan_err);
    return err;
}

static wk_error *check_mode(const wk_server *server)
{
    if (server->runtime.options->control_mode == TRITONSERVER_MODEL_CONTROL_POLL)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "polling is disabled");
}

wk_error *wk_poll(wk_server *server)
{
    WK_TRY(check_mode(server));
    wk_claims_enter(&server->claims);
    atomic_bool has_scanned = false;
    wk_error *err = wk_server_may_load(server) ? poll_once(server, &has_scanned) : NULL;
    wk_claims_leave(&server->claims);
    return err;
}

static void *run(void *argument)
{
    poll_thread *self = argument;
    WK_LOG_FAILURE(poll_once(self->server, &self->has_scanned), "failed to poll model repository");
    self->is_done = true;
    wk_claims_leave(&self->server->claims);
    return NULL;
}

/* While a disk is slow to answer, one poll waits for it, and no more. */
static wk_error *begin(wk_server *server)
{
    wk_list *threads = &server->poller.threads;
    bool is_scanning = false;
    wk_list_each (link, threads) {
        poll_thread *earlier = WK_CONTAINER_OF(link, poll_thread, link);
        is_scanning |= !earlier->has_scanned;
        if (earlier->is_done)
            join(earlier);
    }
    if (is_scanning || !wk_server_may_load(server))
        return NULL;
    poll_thread *next = wk_zalloc(sizeof *next);
    if (!next)
        return wk_error_no_memory();
    next->server = server;
    wk_claims_enter(&server->claims);
    wk_error *err = wk_thread_start(&next->thread, "whelk-poll", run, next);
    if (err) {
        wk_claims_leave(&server->claims);
        free(next);
    } else {
        wk_list_append(threads, &next->link);
    }
    return err;
}

wk_error *wk_poll_begin(wk_server *server)
{
    WK_TRY(check_mode(server));
    wk_claims_enter(&server->claims);
    pthread_mutex_lock(&server->poller.lock);
    wk_error *err = begin(server);
    pthread_mutex_unlock(&server->poller.lock);
    wk_claims_leave(&server->claims);
    return err;
}
