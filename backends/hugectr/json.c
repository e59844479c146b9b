/* json.c: see json.h. */
#include "hugectr/json.h"

#include "base/file.h"

#include <inttypes.h>

#define MAX_FILE_BYTES ((size_t)256 << 20)

wk_error *wk_ctr_json_load(const char *path, json_t **out)
{
    wk_buf content = {0};
    json_error_t flaw;
    wk_error *err = wk_file_read(path, MAX_FILE_BYTES, &content);
    wk_str text = wk_buf_str(&content);
    *out = err ? NULL : json_loadb(text.ptr, text.len, 0, &flaw);
    if (!err && !*out)
        err = wk_errorf(WK_INVALID_ARG, "'%s' (%zu bytes) is not JSON: line %d, column %d: %s",
                        path, text.len, flaw.line, flaw.column, flaw.text);
    else if (!err && !json_is_object(*out))
        err = wk_errorf(WK_INVALID_ARG, "'%s' holds a list; expected an object", path);
    wk_buf_fini(&content);
    return err;
}

/* Inlined, so that an analyzer sees that it is an error. */
static inline wk_error *refuse(const json_t *value, const char *key, const char *expected)
{
    char *found = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : NULL;
    wk_error *err = wk_errorf(WK_INVALID_ARG, "'%s' is %.80s; expected %s", key,
                              found ? found : "missing", expected);
    free(found);
    return err;
}

/* The number that a string holds, or the value itself. The caller owns it. */
static json_t *unquoted(const json_t *value)
{
    if (!json_is_string(value))
        return json_incref((json_t *)value);
    return json_loads(json_string_value(value), JSON_DECODE_ANY, NULL);
}

wk_error *wk_ctr_json_whole(const json_t *value, const char *key, int64_t least, int64_t *out)
{
    json_t *number = unquoted(value);
    bool is_whole = json_is_integer(number);
    *out = json_integer_value(number);
    json_decref(number);
    if (is_whole && *out >= least && *out <= INT32_MAX)
        return NULL;
    *out = least;
    return wk_error_append(refuse(value, key, "a whole number"), " from %" PRId64 " to %d", least,
                           INT32_MAX);
}

wk_error *wk_ctr_json_real(const json_t *value, const char *key, double *out)
{
    json_t *number = unquoted(value);
    bool is_number = json_is_number(number);
    *out = json_number_value(number);
    json_decref(number);
    return is_number ? NULL : refuse(value, key, "a number");
}

wk_error *wk_ctr_json_switch(const json_t *value, const char *key, bool *out)
{
    *out = json_is_true(value);
    if (json_is_boolean(value) ||
        (json_is_string(value) && wk_str_to_bool(wk_str_of(json_string_value(value)), out)))
        return NULL;
    return refuse(value, key, "true or false");
}

wk_error *wk_ctr_json_text(const json_t *value, const char *key, const char **out)
{
    const char *text = json_string_value(value);
    *out = text ? text : "";
    return **out ? NULL : refuse(value, key, "a string that is not empty");
}
