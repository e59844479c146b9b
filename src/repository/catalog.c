/* catalog.c: see catalog.h. */
#include "repository/catalog.h"

#include "base/suggest.h"

#define UNKNOWN_MODEL "Request for unknown model: "

void wk_catalog_init(wk_catalog *catalog)
{
    *catalog = (wk_catalog){.lock = PTHREAD_RWLOCK_INITIALIZER};
}

void wk_catalog_clear(wk_catalog *catalog)
{
    pthread_rwlock_wrlock(&catalog->lock);
    while (catalog->count) {
        wk_entry *entry = &catalog->entries[--catalog->count];
        wk_model_unref(entry->model);
        wk_error_free(entry->reason);
        free(entry->name);
    }
    pthread_rwlock_unlock(&catalog->lock);
}

void wk_catalog_fini(wk_catalog *catalog)
{
    wk_catalog_clear(catalog);
    free(catalog->entries);
    pthread_rwlock_destroy(&catalog->lock);
}

/* How many entries sort no later than this version of this model. */
static size_t end_of(const wk_catalog *catalog, const char *name, int64_t version)
{
    size_t low = 0;
    for (size_t high = catalog->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(catalog->entries[middle].name, name);
        if (order < 0 || (order == 0 && catalog->entries[middle].version <= version))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool insert(wk_catalog *catalog, wk_entry entry)
{
    if (catalog->count == catalog->capacity) {
        size_t capacity = WK_MAX(catalog->capacity * 2, 8);
        wk_entry *entries = realloc(catalog->entries, capacity * sizeof entry);
        if (!entries)
            return false;
        catalog->entries = entries;
        catalog->capacity = capacity;
    }
    size_t place = end_of(catalog, entry.name, entry.version);
    memmove(catalog->entries + place + 1, catalog->entries + place,
            (catalog->count++ - place) * sizeof entry);
    catalog->entries[place] = entry;
    return true;
}

wk_error *wk_catalog_add(wk_catalog *catalog, const char *name, int64_t version)
{
    wk_entry entry = {.name = strdup(name), .version = version, .state = WK_STATE_LOADING};
    pthread_rwlock_wrlock(&catalog->lock);
    bool is_added = entry.name && insert(catalog, entry);
    pthread_rwlock_unlock(&catalog->lock);
    if (is_added)
        return NULL;
    free(entry.name);
    return wk_error_no_memory();
}

void wk_catalog_settle(wk_catalog *catalog, const char *name, int64_t version, wk_state state,
                       wk_model *model, wk_error *failure)
{
    pthread_rwlock_wrlock(&catalog->lock);
    wk_entry *entry = &catalog->entries[end_of(catalog, name, version) - 1];
    entry->state = state;
    entry->model = model;
    entry->reason = failure;
    pthread_rwlock_unlock(&catalog->lock);
}

static wk_error *add_reason(wk_error *err, const wk_entry *entry)
{
    if (!entry->reason)
        return err;
    return wk_error_append(err, ": it failed to load, and the repository index says why");
}

static WK_COLD wk_error *explain_absence(const wk_catalog *catalog, const char *name,
                                         int64_t version)
{
    wk_suggestion suggestion = {.wrong = wk_str_of(name)};
    const wk_entry *named = NULL;
    const wk_entry *exact = NULL;
    wk_buf ready = {0};
    for (const wk_entry *at = catalog->entries; at < catalog->entries + catalog->count; at++) {
        wk_suggestion_offer(&suggestion, at->name);
        if (strcmp(at->name, name) != 0)
            continue;
        named = at;
        exact = at->version == version ? at : exact;
        if (at->model)
            wk_buf_addf(&ready, "%s%lld", ready.len ? ", " : "", (long long)at->version);
    }

    wk_error *err;
    if (!named) {
        err = wk_errorf(WK_NOT_FOUND, UNKNOWN_MODEL "'%.*s' is not found",
                        WK_STR_ARG(suggestion.wrong));
        if (wk_suggestion_likely(&suggestion))
            err = wk_error_append(err, "; did you mean '%s'?", suggestion.nearest);
    } else if (version == WK_ANY_VERSION) {
        err = wk_errorf(WK_NOT_FOUND, UNKNOWN_MODEL "'%s' has no available versions", name);
        err = add_reason(err, named);
    } else if (exact) {
        err = wk_errorf(WK_UNAVAILABLE, UNKNOWN_MODEL "'%s' version %lld is not at ready state",
                        name, (long long)version);
        err = add_reason(err, exact);
    } else {
        err = wk_errorf(WK_NOT_FOUND,
                        UNKNOWN_MODEL "'%s' version %lld is not found. Versions being served: [%s]",
                        name, (long long)version, wk_buf_text(&ready));
    }
    wk_buf_fini(&ready);
    return err;
}

wk_error *wk_catalog_acquire(wk_catalog *catalog, const char *name, int64_t version, wk_model **out)
{
    *out = NULL;
    bool takes_any = version == WK_ANY_VERSION;
    pthread_rwlock_rdlock(&catalog->lock);
    for (size_t i = end_of(catalog, name, takes_any ? INT64_MAX : version); i-- > 0 && !*out;) {
        const wk_entry *entry = &catalog->entries[i];
        if (strcmp(entry->name, name) != 0 || (!takes_any && entry->version != version))
            break;
        if (entry->model)
            *out = wk_model_ref(entry->model);
    }
    wk_error *err = *out ? NULL : explain_absence(catalog, name, version);
    pthread_rwlock_unlock(&catalog->lock);
    return err;
}

wk_error *wk_catalog_collect(wk_catalog *catalog, const char *name, wk_models *out)
{
    pthread_rwlock_rdlock(&catalog->lock);
    size_t start = name ? end_of(catalog, name, INT64_MIN) : 0;
    size_t end = name ? end_of(catalog, name, INT64_MAX) : catalog->count;
    *out = (wk_models){.items = (wk_model **)calloc(WK_MAX(end - start, 1), sizeof(wk_model *))};
    for (size_t i = start; i < end && out->items; i++)
        if (catalog->entries[i].model)
            out->items[out->count++] = wk_model_ref(catalog->entries[i].model);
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

void wk_catalog_each(wk_catalog *catalog, void (*visit)(const wk_entry *entry, void *context),
                     void *context)
{
    pthread_rwlock_rdlock(&catalog->lock);
    for (size_t i = 0; i < catalog->count; i++)
        visit(&catalog->entries[i], context);
    pthread_rwlock_unlock(&catalog->lock);
}
