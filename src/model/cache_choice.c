/* cache_choice.c: see wk_cache_open in cache.h. */
#include "model/cache.h"

#include "base/file.h"
#include "model/backend.h"

#include <jansson.h>

/* 0 if the config has no size that can be used. */
static uint64_t size_in(const char *config, bool *has_others)
{
    json_t *settings = json_loads(config, 0, NULL);
    const json_t *value = json_object_get(settings, "size");
    uint64_t size = (uint64_t)WK_MAX(json_integer_value(value), 0);
    if (json_is_string(value) && !wk_str_to_u64(wk_str_of(json_string_value(value)), &size))
        size = 0;
    *has_others = json_object_size(settings) > 1;
    json_decref(settings);
    return size;
}

static wk_error *open_chosen(const wk_setting *choice, const char *path, wk_cache **out)
{
    bool has_others;
    uint64_t size = size_in(choice->value, &has_others);
    if (wk_path_exists(path))
        return wk_cache_new_in_plugin(choice->key, path, choice->value, size, out);
    if (strcmp(choice->key, WK_BUILT_IN_CACHE) != 0)
        return wk_errorf(
            WK_INVALID_ARG,
            "unable to find '%s' for cache. Searched: %s. whelk comes with no plug-in, "
            "such as that for Redis; its own cache is local, as in local,size=1048576",
            wk_path_name(path), path);
    if (!size || has_others)
        return wk_errorf(WK_INVALID_ARG,
                         "the local cache has one setting, size, a number of bytes above 0; got %s",
                         choice->value);
    return wk_cache_new(size, out);
}

wk_error *wk_cache_open(wk_options *options, wk_cache **out)
{
    *out = NULL;
    WK_TRY(wk_plugins_settle_folder(options, &options->cache_folder, "caches"));
    const wk_setting *choice = wk_options_next(options, WK_SETTING_CACHE, NULL);
    if (!choice)
        return NULL;
    const wk_setting *second = wk_options_next(options, WK_SETTING_CACHE, choice);
    if (second)
        return wk_errorf(WK_INVALID_ARG,
                         "found multiple cache configurations, but only a single cache is "
                         "currently supported: got '%s' and '%s'",
                         choice->key, second->key);
    char *path =
        wk_strf("%s/%s/libtritoncache_%s.so", options->cache_folder, choice->key, choice->key);
    wk_error *err = path ? open_chosen(choice, path, out) : wk_error_no_memory();
    free(path);
    return err;
}
