/* record.c: see record.h. */
#include "repository/record.h"

#include "base/clock.h"

static wk_entry *entry_of(const wk_record *record, int64_t version)
{
    for (size_t i = 0; i < record->count; i++)
        if (record->entries[i].version == version)
            return &record->entries[i];
    return NULL;
}

static wk_entry *insert(wk_record *record, int64_t version)
{
    wk_entry *entries = realloc(record->entries, (record->count + 1) * sizeof *entries);
    if (!entries)
        return NULL;
    record->entries = entries;
    size_t place = record->count++;
    for (; place > 0 && entries[place - 1].version > version; place--)
        entries[place] = entries[place - 1];
    entries[place] = (wk_entry){.version = version};
    return &entries[place];
}

static void erase_if_idle(wk_record *record, wk_entry *entry)
{
    if (entry->model || entry->reason || entry->is_loading || entry->leaving)
        return;
    size_t place = (size_t)(entry - record->entries);
    memmove(entry, entry + 1, (--record->count - place) * sizeof *entry);
}

static void forget_reasons(wk_record *record)
{
    for (size_t i = record->count; i-- > 0;) {
        wk_entry *entry = &record->entries[i];
        if (!entry->reason)
            continue;
        wk_error_free(entry->reason);
        entry->reason = NULL;
        erase_if_idle(record, entry);
    }
}

void wk_record_begin(wk_catalog *catalog, wk_record *record, bool is_requested)
{
    wk_catalog_lock(catalog);
    record->is_wanted = true;
    record->is_requested |= is_requested;
    forget_reasons(record);
    wk_catalog_unlock(catalog);
}

wk_error *wk_record_expect(wk_catalog *catalog, wk_record *record, int64_t version,
                           bool is_ensemble)
{
    wk_catalog_lock(catalog);
    wk_entry *entry = entry_of(record, version);
    if (!entry)
        entry = insert(record, version);
    if (entry)
        entry->is_loading = true;
    record->is_lacking |= !is_ensemble && !wk_record_serves(record);
    wk_catalog_unlock(catalog);
    return entry ? NULL : wk_error_no_memory();
}

void wk_record_blame(wk_catalog *catalog, wk_record *record, int64_t version,
                     const wk_error *reason)
{
    wk_catalog_lock(catalog);
    wk_entry *entry = entry_of(record, version);
    if (entry && !entry->model && !entry->reason) {
        entry->reason = wk_error_copy(reason);
        entry->is_loading = false;
    }
    wk_catalog_unlock(catalog);
}

wk_error *wk_record_models(wk_catalog *catalog, wk_record *record, wk_models *out)
{
    pthread_rwlock_rdlock(&catalog->lock);
    *out = (wk_models){.items = (wk_model **)calloc(record->count + 1, sizeof(wk_model *))};
    for (size_t i = 0; i < record->count && out->items; i++)
        if (record->entries[i].model)
            out->items[out->count++] = wk_model_ref(record->entries[i].model);
    pthread_rwlock_unlock(&catalog->lock);
    return out->items ? NULL : wk_error_no_memory();
}

/* Under the write lock. Returns the entry's reference to its model, if it has one. */
static wk_model *take_model(wk_entry *entry)
{
    wk_model *model = entry->model;
    if (!model)
        return NULL;
    entry->model = NULL;
    entry->leaving++;
    wk_refcount_gather(&model->references);
    return model;
}

void wk_record_serve(wk_catalog *catalog, wk_record *record, const wk_models *models)
{
    wk_catalog_lock(catalog);
    for (size_t i = 0; i < record->count; i++) {
        wk_entry *entry = &record->entries[i];
        wk_model *next = NULL;
        for (size_t at = 0; at < models->count; at++)
            if (models->items[at] && models->items[at]->info.version == entry->version)
                next = models->items[at];
        if (entry->model == next)
            continue;
        wk_model_unref(take_model(entry));
        if (!next)
            continue;
        entry->model = wk_model_ref(next);
        wk_refcount_spread(&next->references);
    }
    wk_catalog_unlock(catalog);
}

bool wk_record_is_pinned(const wk_record *record)
{
    bool pinned = record->is_requested;
    for (size_t i = 0; i < record->count; i++)
        pinned |= record->entries[i].model && record->entries[i].model->is_pinned;
    return pinned;
}

bool wk_record_shut_if_idle(wk_catalog *catalog, wk_record *record)
{
    wk_catalog_lock(catalog);
    bool is_idle = !wk_record_is_pinned(record);
    for (size_t i = 0; i < record->count && is_idle; i++) {
        wk_model *model = record->entries[i].model;
        if (!model)
            continue;
        wk_refcount_gather(&model->references);
        wk_scheduler *scheduler = model->scheduler;
        is_idle = model->references.total == 1 &&
                  !(scheduler->kind->live_sequences && scheduler->kind->live_sequences(scheduler));
        wk_refcount_spread(&model->references);
    }
    record->is_shut = is_idle;
    wk_catalog_unlock(catalog);
    return is_idle;
}

wk_model *wk_record_withdraw(wk_catalog *catalog, wk_record *record)
{
    wk_catalog_lock(catalog);
    wk_model *model = NULL;
    for (size_t i = 0; i < record->count && !model; i++)
        model = take_model(&record->entries[i]);
    wk_catalog_unlock(catalog);
    return model;
}

void wk_record_settle(wk_catalog *catalog, wk_record *record, const wk_settlement *settlement)
{
    wk_verdict latest = *settlement->verdict;
    latest.cause = latest.cause ? wk_error_copy(latest.cause) : NULL;
    wk_origin *previous = record->origin;
    wk_error *previous_cause = record->latest.cause;
    unsigned failures = record->latest_stamp == settlement->stamp ? record->failures : 0;

    wk_catalog_lock(catalog);
    uint64_t memory_bytes = 0;
    for (size_t i = 0; i < record->count; i++) {
        record->entries[i].is_loading = false;
        memory_bytes += record->entries[i].model ? record->entries[i].model->memory_bytes : 0;
    }
    if (memory_bytes)
        record->memory_bytes = memory_bytes;
    record->settled_ns = wk_now_ns();
    record->origin = wk_origin_ref(settlement->origin);
    record->is_current = settlement->is_current;
    record->is_lacking = settlement->is_lacking;
    record->latest = latest;
    record->latest_stamp = settlement->stamp;
    record->failures = latest.cause ? failures + 1 : 0;
    record->polls = 0;
    wk_catalog_unlock(catalog);

    wk_error_free(previous_cause);
    wk_origin_unref(previous);
}

void wk_record_dismiss(wk_catalog *catalog, wk_record *record)
{
    wk_catalog_lock(catalog);
    record->is_wanted = record->is_requested = record->is_shut = false;
    forget_reasons(record);
    wk_catalog_unlock(catalog);
    wk_record_settle(catalog, record, &(wk_settlement){.verdict = &(wk_verdict){0}});
}

void wk_record_note_gone(wk_catalog *catalog, wk_record *record, int64_t version, bool forgets)
{
    wk_catalog_lock(catalog);
    wk_entry *entry = entry_of(record, version);
    if (entry) {
        entry->leaving--;
        if (forgets)
            erase_if_idle(record, entry);
    }
    wk_catalog_tidy(catalog, record);
    wk_catalog_unlock(catalog);
}
