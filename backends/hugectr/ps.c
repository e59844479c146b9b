/* ps.c: see ps.h. Most keys size GPU caches or name databases, and whelk has neither. */
#include "hugectr/ps.h"

#include "base/buf.h"
#include "kit/model.h"

#define DEFAULTS_KEY "default_value_for_each_table"
#define LONG_KEYS_KEY "supportlonglong"

static const char *const used_keys[] = {
    "models", LONG_KEYS_KEY, "model", "sparse_files", "dense_file", "network_file", DEFAULTS_KEY,
};

wk_error *wk_ctr_ps_read(wk_ctr_ps *ps, const char *path, const char *model)
{
    ps->path = path;
    WK_TRY(wk_ctr_json_load(path, &ps->json));
    const json_t *entries = json_object_get(ps->json, "models");
    if (!json_is_array(entries))
        return wk_errorf(WK_INVALID_ARG, "'%s' is not a ps.json: it has no list 'models'", path);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = NULL;
        WK_TRY(wk_error_wrap(wk_ctr_json_text(json_object_get(entry, "model"), "model", &name),
                             "'%s', entry %zu of 'models'", path, i));
        if (strcmp(name, model) != 0)
            continue;
        if (ps->entry)
            return wk_errorf(WK_INVALID_ARG, "'%s' has two entries for model '%s'", path, model);
        ps->entry = entry;
    }
    return NULL;
}

wk_error *wk_ctr_ps_lacks(const wk_ctr_ps *ps, const char *model)
{
    const json_t *entries = json_object_get(ps->json, "models");
    wk_buf names = {0};
    for (size_t i = 0; i < json_array_size(entries); i++)
        wk_buf_addf(&names, "%s'%s'", i ? ", " : "",
                    wk_json_text(json_array_get(entries, i), "model"));
    wk_error *err = wk_errorf(WK_NOT_FOUND, "'%s' has no entry for model '%s'; it has %.500s",
                              ps->path, model, names.len ? wk_buf_text(&names) : "none");
    wk_buf_fini(&names);
    return err;
}

static void list_unused(const json_t *object, wk_buf *unused)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value) {
        size_t i = 0;
        while (i < WK_COUNT_OF(used_keys) && strcmp(key, used_keys[i]) != 0)
            i++;
        if (i == WK_COUNT_OF(used_keys))
            wk_buf_addf(unused, "%s%s", unused->len ? ", " : "", key);
    }
}

static wk_error *read_defaults(const wk_ctr_ps *ps, const char *model, wk_ctr_network *network)
{
    const json_t *values = json_object_get(ps->entry, DEFAULTS_KEY);
    size_t count = wk_ctr_json_count(values);
    bool is_whole = count == network->table_count;
    if (count > 1 && !is_whole)
        WK_HOST_LOG(WARN,
                    "model '%s': " DEFAULTS_KEY " in '%s' has %zu values for %zu tables, so each "
                    "gets the first",
                    model, ps->path, count, network->table_count);
    for (size_t i = 0; count && i < network->table_count; i++) {
        double value = 0;
        WK_TRY(wk_ctr_json_real(wk_ctr_json_at(values, is_whole ? i : 0), DEFAULTS_KEY, &value));
        network->embeddings[i].missing = (float)value;
    }
    return NULL;
}

static wk_error *check_key_width(const wk_ctr_ps *ps, const char *model, bool has_long_keys)
{
    const json_t *given = json_object_get(ps->json, LONG_KEYS_KEY);
    bool says_long = has_long_keys;
    if (given)
        WK_TRY(wk_ctr_json_switch(given, LONG_KEYS_KEY, &says_long));
    if (says_long != has_long_keys)
        WK_HOST_LOG(WARN,
                    "model '%s': " LONG_KEYS_KEY " in '%s' has no effect; the keys have %d bits, "
                    "as CATCOLUMN has",
                    model, ps->path, has_long_keys ? 64 : 32);
    return NULL;
}

wk_error *wk_ctr_ps_apply(const wk_ctr_ps *ps, const char *model, wk_ctr_network *network,
                          bool has_long_keys)
{
    WK_TRY(wk_error_wrap(read_defaults(ps, model, network), "'%s', model '%s'", ps->path, model));
    WK_TRY(wk_error_wrap(check_key_width(ps, model, has_long_keys), "'%s'", ps->path));
    wk_buf unused = {0};
    list_unused(ps->json, &unused);
    list_unused(ps->entry, &unused);
    if (unused.len)
        WK_HOST_LOG(WARN,
                    "model '%s': in '%s' these have no effect: %s. Every key is looked up in the "
                    "sparse files, on the CPU",
                    model, ps->path, wk_buf_text(&unused));
    wk_buf_fini(&unused);
    return NULL;
}
