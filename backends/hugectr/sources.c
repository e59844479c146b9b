/* sources.c: a parameter goes before ps.json, and that before the network's own `inference`. But
 * the parameter `config` comes last: where there is a ps.json, HugeCTR takes the network from it.
 */
#include "hugectr/sources.h"

#include "base/file.h"
#include "hugectr/ps.h"

#include <inttypes.h>

typedef struct {
    wk_arena *arena;
    const wk_hosted_model *model;
    wk_ctr_ps ps;
} search;

/* Where a value stands. */
typedef struct {
    const json_t *value;
    const char *key;
    const char *file; /* NULL for the command line or the model's config */
} mention;

/* The longest end of `path` that is in the folder, or NULL. */
static const char *find_end(wk_arena *arena, const char *folder, const char *path)
{
    for (const char *end = path; end; end = strchr(end, '/')) {
        end += strspn(end, "/");
        if (!*end || wk_path_climbs_out(end))
            continue;
        const char *candidate = wk_arena_textf(arena, "%s/%s", folder, end);
        if (candidate && wk_path_exists(candidate))
            return candidate;
    }
    return NULL;
}

static wk_error *locate(const search *self, mention where, const char **out)
{
    const char *named = NULL;
    const char *source = where.file ? where.file : "the model's config or the command line";
    const char *quote = where.file ? "'" : "";
    WK_TRY(wk_error_wrap(wk_ctr_json_text(where.value, where.key, &named), "%s%s%s", quote, source,
                         quote));
    int folder_length = where.file ? (int)(wk_path_name(where.file) - where.file) : 0;
    *out = wk_arena_textf(self->arena, "%.*s%s", *named == '/' ? 0 : folder_length, source, named);
    if (!*out)
        return wk_error_no_memory();
    if (wk_path_exists(*out))
        return NULL;
    const char *own = find_end(self->arena, self->model->version_folder, named);
    own = own ? own : find_end(self->arena, self->model->folder, named);
    if (own)
        WK_HOST_LOG(INFO, "model '%s': there is no '%s', so it uses '%s'", self->model->name, named,
                    own);
    else if (*named != '/' && wk_path_exists(named))
        own = wk_arena_text(self->arena, wk_str_of(named));
    if (!own)
        return wk_errorf(WK_NOT_FOUND,
                         "there is no '%s', which '%s' in %s%s%s names, and nothing of its name "
                         "in '%s'",
                         named, where.key, quote, source, quote, self->model->version_folder);
    *out = own;
    return NULL;
}

static mention in_ps(const search *self, const char *key)
{
    return (mention){json_object_get(self->ps.entry, key), key, self->ps.path};
}

static wk_error *open_ps(search *self, const json_t *settings)
{
    const char *path = wk_json_text(settings, "ps");
    if (*path)
        return wk_error_append(wk_ctr_ps_read(&self->ps, path, self->model->name),
                               " (from --backend-config=hugectr,ps)");
    const char *folder = self->model->folder;
    path = wk_arena_textf(self->arena, "%.*sps.json", (int)(wk_path_name(folder) - folder), folder);
    if (!path)
        return wk_error_no_memory();
    if (json_object_get(settings, self->model->name) || !wk_path_exists(path))
        return NULL;
    WK_HOST_LOG(INFO, "model '%s': there is no --backend-config=hugectr,ps=PATH, so it uses '%s'",
                self->model->name, path);
    return wk_ctr_ps_read(&self->ps, path, self->model->name);
}

static wk_error *unnamed(const search *self, const char *what)
{
    if (self->ps.json)
        return wk_ctr_ps_lacks(&self->ps, self->model->name);
    return wk_errorf(WK_NOT_FOUND,
                     "nothing names its %s. Start the server with "
                     "--backend-config=hugectr,ps=PATH, where PATH is the export's ps.json",
                     what);
}

static wk_error *read_network(const search *self, const json_t *settings, json_t *parameter,
                              wk_ctr_network *network)
{
    const char *name = self->model->name;
    mention where = {json_object_get(settings, name), name, NULL};
    if (self->ps.entry)
        where = in_ps(self, "network_file");
    if (!where.value && parameter)
        where = (mention){parameter, "config", NULL};
    if (!where.value && !self->ps.entry)
        return unnamed(self, "network");
    const char *path = NULL;
    WK_TRY(locate(self, where, &path));
    const char *unused = json_string_value(parameter);
    if (unused && strcmp(wk_path_name(unused), wk_path_name(path)) != 0)
        WK_HOST_LOG(WARN, "model '%s': parameter 'config' has no effect; its network is '%s'", name,
                    path);
    return wk_ctr_network_init(network, path);
}

/* The value is NULL only if ps.json has an entry, which then lacks the key. */
static wk_error *choose(const search *self, const wk_ctr_network *network, const json_t *parameters,
                        const char *key, const char *oldest_key, mention *out)
{
    const json_t *oldest = json_object_get(json_object_get(network->json, "inference"), oldest_key);
    *out = (mention){json_object_get(parameters, key), key, NULL};
    if (!out->value && self->ps.entry)
        *out = in_ps(self, key);
    if (!out->value && oldest)
        *out = (mention){oldest, oldest_key, network->path};
    return out->value || self->ps.entry ? NULL : unnamed(self, "weight files");
}

static wk_error *find_weights(const search *self, const wk_ctr_network *network,
                              const json_t *parameters, wk_ctr_sources *sources)
{
    mention where;
    WK_TRY(choose(self, network, parameters, "dense_file", "dense_model_file", &where));
    WK_TRY(locate(self, where, &sources->dense_file));

    WK_TRY(choose(self, network, parameters, "sparse_files", "sparse_model_file", &where));
    const json_t *files = where.value;
    size_t count = wk_ctr_json_count(files);
    if (count != network->table_count)
        return wk_errorf(WK_INVALID_ARG, "'%s' in '%s' names %zu files, but '%s' has %zu tables",
                         where.key, where.file ? where.file : "config.pbtxt", count, network->path,
                         network->table_count);
    sources->sparse_files = (const char **)wk_arena_array(self->arena, count, sizeof(char *));
    if (!sources->sparse_files)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        where.value = wk_ctr_json_at(files, i);
        WK_TRY(locate(self, where, &sources->sparse_files[i]));
    }
    return NULL;
}

/* In the form of an entry of ps.json. NULL without memory. */
static json_t *as_entry(const wk_ctr_named *named)
{
    json_t *entry =
        json_pack("{s:s*, s:s*}", "config", named->network_file, "dense_file", named->dense_file);
    if (!entry || !named->sparse_files)
        return entry;
    json_t *files = json_array();
    int failed = json_object_set_new(entry, "sparse_files", files);
    for (wk_str rest = wk_str_of(named->sparse_files); rest.len && !failed;) {
        wk_str file = wk_str_trim(wk_str_cut(&rest, ','));
        failed = json_array_append_new(files, json_stringn(file.ptr, file.len));
    }
    if (!failed)
        return entry;
    json_decref(entry);
    return NULL;
}

wk_error *wk_ctr_sources_init(wk_ctr_sources *sources, wk_ctr_network *network,
                              const wk_hosted_model *model, const json_t *settings,
                              const wk_ctr_named *named, bool has_long_keys)
{
    search self = {.arena = &sources->arena, .model = model};
    json_t *parameters = as_entry(named);
    wk_error *err = parameters ? NULL : wk_error_no_memory();
    if (!err)
        err = open_ps(&self, settings);
    if (!err)
        err = read_network(&self, settings, json_object_get(parameters, "config"), network);
    if (!err)
        err = find_weights(&self, network, parameters, sources);
    if (!err && self.ps.entry)
        err = wk_ctr_ps_apply(&self.ps, model->name, network, has_long_keys);
    json_decref(self.ps.json);
    json_decref(parameters);
    return err;
}

void wk_ctr_sources_fini(wk_ctr_sources *sources)
{
    wk_arena_fini(&sources->arena);
}
