/* catalog.c: see catalog.h. */
#include "repository/catalog.h"

#include "base/suggest.h"

#define UNKNOWN_MODEL "Request for unknown model: "
#define NAMES_COMPARED ((size_t)32)

/* Places in the list of records. */
typedef struct {
    size_t start;
    size_t end;
} range;

void wk_catalog_init(wk_catalog *catalog, bool has_namespaces)
{
    *catalog = (wk_catalog){.lock = PTHREAD_RWLOCK_INITIALIZER, .has_namespaces = has_namespaces};
}

static void record_free(wk_record *record)
{
    for (size_t i = 0; i < record->count; i++)
        wk_error_free(record->entries[i].reason);
    wk_error_free(record->latest.cause);
    free(record->entries);
    free(record);
}

void wk_catalog_fini(wk_catalog *catalog)
{
    while (catalog->count)
        record_free(catalog->records[--catalog->count]);
    free((void *)catalog->records);
    pthread_rwlock_destroy(&catalog->lock);
}

void wk_catalog_lock(wk_catalog *catalog)
{
    pthread_rwlock_wrlock(&catalog->lock);
    wk_bypass_close(&catalog->bypass);
}

void wk_catalog_unlock(wk_catalog *catalog)
{
    wk_bypass_open(&catalog->bypass);
    pthread_rwlock_unlock(&catalog->lock);
}

static range widen(const wk_catalog *catalog, const char *name, range found)
{
    while (found.start > 0 && strcmp(catalog->records[found.start - 1]->name, name) == 0)
        found.start--;
    while (found.end < catalog->count && strcmp(catalog->records[found.end]->name, name) == 0)
        found.end++;
    return found;
}

/* The records of this name, or where one would go. All of them if name is NULL. */
static range range_of(const wk_catalog *catalog, const char *name)
{
    range left = {0, catalog->count};
    while (name && left.start < left.end) {
        size_t middle = left.start + (left.end - left.start) / 2;
        int order = strcmp(catalog->records[middle]->name, name);
        if (order == 0) {
            range found = {middle, middle + 1};
            return catalog->has_namespaces ? widen(catalog, name, found) : found;
        }
        if (order < 0)
            left.start = middle + 1;
        else
            left.end = middle;
    }
    return left;
}

static size_t place_of(const wk_catalog *catalog, const char *name, const char *name_space)
{
    range named = range_of(catalog, name);
    while (named.start < named.end &&
           strcmp(catalog->records[named.start]->name_space, name_space) < 0)
        named.start++;
    return named.start;
}

wk_record *wk_catalog_find(const wk_catalog *catalog, const char *name, const char *name_space)
{
    size_t place = place_of(catalog, name, name_space);
    wk_record *record = place < catalog->count ? catalog->records[place] : NULL;
    return record && wk_compare_ids(record->name, record->name_space, name, name_space) == 0
               ? record
               : NULL;
}

bool wk_record_serves(const wk_record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (record->entries[i].model)
            return true;
    return false;
}

bool wk_record_holds_its_name(const wk_record *record)
{
    return wk_record_serves(record) || record->latest.cause;
}

/* ---- Looking up ---- */

static WK_COLD wk_error *choose_namespace(const wk_catalog *catalog, range named,
                                          const char *preferred, const wk_record **out)
{
    size_t count = 0;
    for (size_t i = named.start; i < named.end; i++) {
        const wk_record *record = catalog->records[i];
        if (!wk_record_holds_its_name(record))
            continue;
        *out = record;
        if (preferred && strcmp(record->name_space, preferred) == 0)
            return NULL;
        count++;
    }
    if (count < 2)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "There are %zu identifiers of model '%s' in global map, model namespace must "
                     "be provided to resolve ambiguity. Only an ensemble in the same repository "
                     "can reach one of them; rename one to call it directly",
                     count, (*out)->name);
}

/* This runs on an event loop and under the lock, so in a large catalog only the names near the
 * place where this one would be are compared. */
static WK_COLD wk_error *explain_unknown(const wk_catalog *catalog, const char *name, size_t place)
{
    size_t end = WK_MIN(WK_MAX(place + NAMES_COMPARED / 2, NAMES_COMPARED), catalog->count);
    wk_suggestion suggestion = {.wrong = wk_str_of(name)};
    for (size_t i = end - WK_MIN(end, NAMES_COMPARED); i < end; i++)
        if (catalog->records[i]->is_wanted)
            wk_suggestion_offer(&suggestion, catalog->records[i]->name);
    wk_error *err =
        wk_errorf(WK_NOT_FOUND, UNKNOWN_MODEL "'%.*s' is not found", WK_STR_ARG(suggestion.wrong));
    if (wk_suggestion_likely(&suggestion))
        err = wk_error_append(err, "; did you mean '%s'?", suggestion.nearest);
    return err;
}

static WK_COLD wk_error *explain_absence(const wk_record *record, int64_t version)
{
    const char *name = record->name;
    const wk_entry *exact = NULL;
    wk_buf ready = {0};
    for (size_t i = 0; i < record->count; i++) {
        const wk_entry *at = &record->entries[i];
        exact = at->version == version ? at : exact;
        if (at->model)
            wk_buf_addf(&ready, "%s%lld", ready.len ? ", " : "", (long long)at->version);
    }

    wk_error *err;
    if (record->count == 0 && record->latest.fault == WK_FAULT_UNREADABLE)
        err = wk_errorf(WK_NOT_FOUND, UNKNOWN_MODEL "'%s' is not found", name);
    else if (version == WK_ANY_VERSION)
        err = wk_errorf(WK_NOT_FOUND, UNKNOWN_MODEL "'%s' has no available versions", name);
    else if (exact)
        err = wk_errorf(WK_UNAVAILABLE, UNKNOWN_MODEL "'%s' version %lld is not at ready state",
                        name, (long long)version);
    else
        err = wk_errorf(WK_NOT_FOUND,
                        UNKNOWN_MODEL "'%s' version %lld is not found. Versions being served: [%s]",
                        name, (long long)version, wk_buf_text(&ready));
    if (exact ? exact->reason != NULL : record->latest.cause && !ready.len)
        err = wk_error_append(err,
                              ": it failed to load, and the log and the repository index say why");
    else if (!record->is_wanted)
        err = wk_error_append(err, ": it has been unloaded");
    else if (exact ? exact->is_loading : record->is_held && !ready.len)
        err = wk_error_append(err, ": it is being loaded or unloaded");
    wk_buf_fini(&ready);
    return err;
}

static wk_error *acquire(const wk_catalog *catalog, const char *name_space, const char *name,
                         int64_t version, wk_model **out)
{
    range named = range_of(catalog, name);
    if (named.start == named.end)
        return explain_unknown(catalog, name, named.start);
    const wk_record *record = catalog->records[named.start];
    if (named.end - named.start > 1)
        WK_TRY(choose_namespace(catalog, named, name_space, &record));
    for (size_t i = record->is_shut ? 0 : record->count; i-- > 0;) {
        const wk_entry *entry = &record->entries[i];
        if (entry->model && (version == WK_ANY_VERSION || entry->version == version)) {
            *out = wk_model_ref(entry->model);
            return NULL;
        }
    }
    return explain_absence(record, version);
}

wk_error *wk_catalog_acquire(wk_catalog *catalog, const char *name_space, const char *name,
                             int64_t version, wk_model **out)
{
    *out = NULL;
    unsigned stripe = wk_stripe();
    bool is_past = wk_bypass_enter(&catalog->bypass, stripe);
    if (!is_past)
        pthread_rwlock_rdlock(&catalog->lock);
    wk_error *err = acquire(catalog, name_space, name, version, out);
    if (is_past)
        wk_bypass_leave(&catalog->bypass, stripe);
    else
        pthread_rwlock_unlock(&catalog->lock);
    return err;
}

wk_error *wk_catalog_collect(wk_catalog *catalog, const char *name, wk_models *out)
{
    pthread_rwlock_rdlock(&catalog->lock);
    range named = range_of(catalog, name);
    size_t most = 1;
    for (size_t i = named.start; i < named.end; i++)
        most += catalog->records[i]->count;
    *out = (wk_models){.items = (wk_model **)calloc(most, sizeof(wk_model *))};
    for (size_t i = named.start; i < named.end && out->items; i++) {
        const wk_record *record = catalog->records[i];
        for (size_t at = 0; at < record->count; at++)
            if (record->entries[at].model)
                out->items[out->count++] = wk_model_ref(record->entries[at].model);
    }
    pthread_rwlock_unlock(&catalog->lock);
    return out->items ? NULL : wk_error_no_memory();
}

void wk_models_fini(wk_models *models)
{
    while (models->count)
        wk_model_unref(models->items[--models->count]);
    free((void *)models->items);
    models->items = NULL;
}

bool wk_catalog_visit(wk_catalog *catalog, const char *name, wk_record_visitor *visit,
                      void *context)
{
    pthread_rwlock_rdlock(&catalog->lock);
    bool has_stopped = false;
    for (range left = range_of(catalog, name); left.start < left.end && !has_stopped; left.start++)
        has_stopped = visit(catalog->records[left.start], context);
    pthread_rwlock_unlock(&catalog->lock);
    return has_stopped;
}

/* ---- Adding and forgetting ---- */

static wk_record *insert(wk_catalog *catalog, const char *name, const char *name_space)
{
    if (catalog->count == catalog->capacity) {
        size_t capacity = WK_MAX(catalog->capacity * 2, 8);
        void *records = realloc((void *)catalog->records, capacity * sizeof(wk_record *));
        if (!records)
            return NULL;
        catalog->records = (wk_record **)records;
        catalog->capacity = capacity;
    }
    size_t name_size = strlen(name) + 1;
    size_t space_size = strlen(name_space) + 1;
    wk_record *record = wk_zalloc(sizeof *record + name_size + space_size);
    if (!record)
        return NULL;
    char *texts = (char *)(record + 1);
    record->name = memcpy(texts, name, name_size);
    record->name_space = memcpy(texts + name_size, name_space, space_size);

    size_t place = place_of(catalog, name, name_space);
    memmove((void *)(catalog->records + place + 1), (void *)(catalog->records + place),
            (catalog->count++ - place) * sizeof(wk_record *));
    catalog->records[place] = record;
    return record;
}

wk_record *wk_catalog_hold(wk_catalog *catalog, const char *name, const char *name_space)
{
    wk_catalog_lock(catalog);
    wk_record *record = wk_catalog_find(catalog, name, name_space);
    if (!record)
        record = insert(catalog, name, name_space);
    if (record)
        record->is_held = true;
    wk_catalog_unlock(catalog);
    return record;
}

wk_record *wk_catalog_hold_wanted(wk_catalog *catalog, const char *name, const char *name_space)
{
    wk_catalog_lock(catalog);
    wk_record *found = NULL;
    for (range left = range_of(catalog, name); left.start < left.end; left.start++) {
        wk_record *record = catalog->records[left.start];
        if (!record->is_wanted || (name_space && strcmp(record->name_space, name_space) != 0))
            continue;
        if (!found || (record->origin && wk_ensemble_of(record->origin->config)))
            found = record;
    }
    if (found)
        found->is_held = true;
    wk_catalog_unlock(catalog);
    return found;
}

void wk_catalog_let_go(wk_catalog *catalog, wk_record *record)
{
    wk_catalog_lock(catalog);
    record->is_held = false;
    wk_catalog_tidy(catalog, record);
    wk_catalog_unlock(catalog);
}

void wk_catalog_tidy(wk_catalog *catalog, wk_record *record)
{
    if (record->is_held || record->is_wanted || record->count)
        return;
    size_t place = place_of(catalog, record->name, record->name_space);
    memmove((void *)(catalog->records + place), (void *)(catalog->records + place + 1),
            (--catalog->count - place) * sizeof(wk_record *));
    record_free(record);
}
