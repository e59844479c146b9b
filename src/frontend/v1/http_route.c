/* http_route.c: finds the action that a path under /api/ names. In a pattern,
 *   @  is the name of a model, and * that of a region, up to the next slash;
 *   K  is the key of a shared memory object, with its slash if it has one;
 *   V  is a model's version, O an offset, S a size and D a device, in digits. */
#include "frontend/http_route.h"
#include "frontend/v1/http.h"

#define GET WK_METHOD_GET
#define POST WK_METHOD_POST

static const struct {
    const char *pattern;
    unsigned method;
    wk_v1_action action;
} routes[] = {
    {"infer/@", POST, WK_V1_INFER},
    {"infer/@/V", POST, WK_V1_INFER},
    {"health/live", GET, WK_V1_LIVE},
    {"health/ready", GET, WK_V1_READY},
    {"status", GET, WK_V1_STATUS},
    {"status/", GET, WK_V1_STATUS},
    {"status/@", GET, WK_V1_STATUS},
    {"modelcontrol/load/@", POST, WK_V1_LOAD},
    {"modelcontrol/unload/@", POST, WK_V1_UNLOAD},
    {"repository/index", GET, WK_V1_INDEX},
    {"sharedmemorycontrol/status", GET, WK_V1_REGIONS},
    {"sharedmemorycontrol/register/*/K/O/S", POST, WK_V1_REGISTER},
    {"sharedmemorycontrol/cudaregister/*/S/D", POST, WK_V1_CUDA_REGISTER},
    {"sharedmemorycontrol/unregister/*", POST, WK_V1_UNREGISTER},
    {"sharedmemorycontrol/unregisterall", POST, WK_V1_UNREGISTER_ALL},
};

static bool take(char symbol, wk_str *rest, wk_arguments *out)
{
    wk_str word = {rest->ptr, symbol == 'K' && wk_str_starts(*rest, WK_STR("/"))};
    while (word.len < rest->len && word.ptr[word.len] != '/')
        word.len++;
    *rest = (wk_str){rest->ptr + word.len, rest->len - word.len};
    uint64_t version;
    switch (symbol) {
    case '@':
        out->query.model = word;
        return word.len;
    case '*':
        out->query.place = word;
        return word.len;
    case 'K':
        out->key = word;
        return word.len;
    case 'V':
        out->query.version = word;
        return wk_str_to_u64(word, &version);
    case 'O':
        return wk_str_to_u64(word, &out->offset);
    case 'S':
        return wk_str_to_u64(word, &out->byte_size);
    default:
        return wk_str_to_i64(word, &out->device_id) && out->device_id >= 0;
    }
}

static bool matches(const char *pattern, wk_str rest, wk_arguments *out)
{
    *out = (wk_arguments){0};
    for (; *pattern; pattern++) {
        if (*pattern < 'a' && *pattern != '/') {
            if (!take(*pattern, &rest, out))
                return false;
        } else if (rest.len && *rest.ptr == *pattern) {
            rest = (wk_str){rest.ptr + 1, rest.len - 1};
        } else {
            return false;
        }
    }
    return rest.len == 0;
}

bool wk_v1_route_find(wk_str path, wk_v1_action *action, unsigned *method, wk_arguments *arguments)
{
    size_t prefix = WK_STR("/api/").len;
    wk_str rest = {path.ptr + prefix, path.len - prefix};
    for (size_t i = 0; i < WK_COUNT_OF(routes); i++) {
        if (matches(routes[i].pattern, rest, arguments)) {
            *action = routes[i].action;
            *method = routes[i].method;
            return true;
        }
    }
    return false;
}

wk_str wk_v1_format(const wk_exchange *exchange)
{
    for (wk_str rest = exchange->query; rest.len;) {
        wk_str value = wk_str_cut(&rest, '&');
        if (wk_str_eq(wk_str_cut(&value, '='), WK_STR("format")))
            return value;
    }
    return (wk_str){0};
}
