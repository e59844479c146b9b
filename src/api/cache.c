/* cache.c: the options of the response cache. */
#include "api/api.h"

#include "model/options.h"

#include <jansson.h>

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetResponseCacheByteSize(TRITONSERVER_ServerOptions *options,
                                                   uint64_t size)
{
    options->cache_bytes = size;
    return NULL;
}

static bool read_size(const json_t *settings, uint64_t *out)
{
    const json_t *size = json_object_get(settings, "size");
    if (json_object_size(settings) != 1)
        return false;
    if (json_is_string(size))
        return wk_str_to_u64(wk_str_of(json_string_value(size)), out) && *out > 0;
    *out = (uint64_t)json_integer_value(size);
    return json_integer_value(size) > 0;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCacheConfig(TRITONSERVER_ServerOptions *options,
                                                             const char *cache_name,
                                                             const char *config_json)
{
    if (strcmp(cache_name, "local") != 0)
        return API_ERROR(WK_UNSUPPORTED,
                         "whelk has no cache '%s', and none in Redis: its one response cache is in "
                         "the process, and is named local, as in local,size=1048576",
                         cache_name);
    json_t *settings = json_loads(config_json, 0, NULL);
    uint64_t size;
    bool is_valid = read_size(settings, &size);
    json_decref(settings);
    if (!is_valid)
        return API_ERROR(WK_INVALID_ARG,
                         "the local cache has one setting, size, a number of bytes above 0; got %s",
                         config_json);
    options->cache_bytes = size;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCacheDirectory(TRITONSERVER_ServerOptions *options,
                                                                const char *cache_dir)
{
    (void)cache_dir;
    return wk_error_out(
        wk_options_add(options, (wk_setting){WK_SETTING_UNUSED, NULL, "the cache directory",
                                             "whelk's response cache is built in"}));
}
