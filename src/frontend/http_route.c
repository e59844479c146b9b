/* http_route.c: see http_route.h. In a pattern,
 *   @  is the model's name,
 *   #  is "/versions/DIGITS", or nothing,
 *   *  is the name of a region or a repository,
 * and a name runs up to the next slash. The first row that matches wins. */
#include "frontend/http_route.h"

#include "frontend/number.h"

#define GET WK_METHOD_GET
#define POST WK_METHOD_POST

static const struct {
    const char *pattern;
    unsigned methods;
    wk_operation operation;
} routes[] = {
    {"/v2/models/@#/infer", POST, WK_OP_INFER},
    {"/v2/health/live", GET, WK_OP_SERVER_LIVE},
    {"/v2/health/ready", GET, WK_OP_SERVER_READY},
    {"/v2", GET, WK_OP_SERVER_METADATA},
    {"/v2/models/stats", GET, WK_OP_MODEL_STATISTICS},
    {"/v2/models/@#", GET, WK_OP_MODEL_METADATA},
    {"/v2/models/@#/ready", GET, WK_OP_MODEL_READY},
    {"/v2/models/@#/config", GET, WK_OP_MODEL_CONFIG},
    {"/v2/models/@#/stats", GET, WK_OP_MODEL_STATISTICS},
    {"/v2/models/@#/generate", POST, WK_OP_GENERATE},
    {"/v2/models/@#/generate_stream", POST, WK_OP_GENERATE_STREAM},
    {"/v2/models/@/trace/setting", GET | POST, WK_OP_TRACE_SETTINGS},
    {"/v2/trace/setting", GET | POST, WK_OP_TRACE_SETTINGS},
    {"/v2/logging", GET | POST, WK_OP_LOG_SETTINGS},
    {"/v2/repository/index", POST, WK_OP_REPOSITORY_INDEX},
    {"/v2/repository/*/index", POST, WK_OP_REPOSITORY_INDEX},
    {"/v2/repository/models/@/load", POST, WK_OP_MODEL_LOAD},
    {"/v2/repository/*/models/@/load", POST, WK_OP_MODEL_LOAD},
    {"/v2/repository/models/@/unload", POST, WK_OP_MODEL_UNLOAD},
    {"/v2/repository/*/models/@/unload", POST, WK_OP_MODEL_UNLOAD},
    {"/v2/systemsharedmemory/status", GET, WK_OP_SHARED_MEMORY_STATUS},
    {"/v2/systemsharedmemory/register", POST, WK_OP_SHARED_MEMORY_REGISTER},
    {"/v2/systemsharedmemory/unregister", POST, WK_OP_SHARED_MEMORY_UNREGISTER},
    {"/v2/systemsharedmemory/region/*/status", GET, WK_OP_SHARED_MEMORY_STATUS},
    {"/v2/systemsharedmemory/region/*/register", POST, WK_OP_SHARED_MEMORY_REGISTER},
    {"/v2/systemsharedmemory/region/*/unregister", POST, WK_OP_SHARED_MEMORY_UNREGISTER},
    {"/v2/cudasharedmemory/status", GET, WK_OP_CUDA_MEMORY_STATUS},
    {"/v2/cudasharedmemory/register", POST, WK_OP_CUDA_MEMORY_REGISTER},
    {"/v2/cudasharedmemory/unregister", POST, WK_OP_CUDA_MEMORY_UNREGISTER},
    {"/v2/cudasharedmemory/region/*/status", GET, WK_OP_CUDA_MEMORY_STATUS},
    {"/v2/cudasharedmemory/region/*/register", POST, WK_OP_CUDA_MEMORY_REGISTER},
    {"/v2/cudasharedmemory/region/*/unregister", POST, WK_OP_CUDA_MEMORY_UNREGISTER},
    {"/whelk/v1/status", GET, WK_OP_SERVER_STATUS},
    {"/whelk/v1/activity", GET, WK_OP_SERVER_ACTIVITY},
    {"/ui", GET, WK_OP_CONSOLE},
    {"/ui/", GET, WK_OP_CONSOLE},
    {"/ui/*", GET, WK_OP_CONSOLE},
};

static wk_str take_name(const char **at, const char *end)
{
    const char *start = *at;
    while (*at < end && **at != '/')
        ++*at;
    return (wk_str){start, (size_t)(*at - start)};
}

static wk_str take_version(const char **at, const char *end)
{
    wk_str prefix = WK_STR("/versions/");
    if (!wk_str_starts((wk_str){*at, (size_t)(end - *at)}, prefix))
        return WK_STR("");
    wk_str version = {*at + prefix.len, 0};
    while (version.ptr + version.len < end && wk_is_digit(version.ptr[version.len]))
        version.len++;
    if (version.len)
        *at = version.ptr + version.len;
    return version;
}

static bool matches(const char *pattern, wk_str path, wk_query *query)
{
    const char *at = path.ptr;
    const char *end = path.ptr + path.len;
    *query = (wk_query){0};
    for (; *pattern; pattern++) {
        if (*pattern == '#') {
            query->version = take_version(&at, end);
        } else if (*pattern == '@' || *pattern == '*') {
            wk_str name = take_name(&at, end);
            if (name.len == 0)
                return false;
            if (*pattern == '@')
                query->model = name;
            else
                query->place = name;
        } else if (at == end || *at++ != *pattern) {
            return false;
        }
    }
    return at == end;
}

bool wk_route_find(wk_str path, wk_route *out)
{
    for (size_t i = 0; i < WK_COUNT_OF(routes); i++) {
        if (matches(routes[i].pattern, path, &out->query)) {
            out->operation = routes[i].operation;
            out->methods = routes[i].methods;
            return true;
        }
    }
    return false;
}

unsigned wk_method_from_name(wk_str name)
{
    if (wk_str_eq(name, WK_STR("POST")))
        return POST;
    return wk_str_eq(name, WK_STR("GET")) ? GET : 0;
}
