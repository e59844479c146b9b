/* room.c: see room.h. */
#include "repository/room.h"

#include "base/file.h"
#include "model/footprint.h"
#include "repository/survey.h"

uint64_t wk_room_least_bytes(const wk_location *location, int64_t version)
{
    if (location->remote)
        return wk_survey_least_bytes(location->remote, wk_path_name(location->path), version);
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

static wk_room room_for_one(wk_catalog *catalog, const wk_location *location)
{
    pthread_rwlock_rdlock(&catalog->lock);
    const wk_record *record = wk_catalog_find(catalog, location->name, location->name_space);
    bool is_served = record && wk_record_serves(record) && !record->is_shut;
    uint64_t last_bytes = record ? record->memory_bytes : 0;
    pthread_rwlock_unlock(&catalog->lock);
    uint64_t least = is_served ? UINT64_MAX : wk_room_least_bytes(location, WK_ANY_VERSION);
    return least == UINT64_MAX ? (wk_room){0} : (wk_room){least, WK_MAX(least, last_bytes)};
}

wk_room wk_room_for(const wk_agenda *agenda)
{
    wk_room all = {0};
    for (const wk_task *task = agenda->tasks; task < agenda->tasks + agenda->count; task++) {
        if (task->kind != WK_TASK_LOAD || wk_task_ensemble(task))
            continue;
        wk_room one = room_for_one(&agenda->server->catalog, &task->location);
        all.least_bytes += one.least_bytes;
        all.likely_bytes += one.likely_bytes;
    }
    return all;
}
