/* json.h: reads HugeCTR's JSON files. Some of its releases write numbers and switches as strings,
 * so both forms are taken. An error names the key, and the caller adds the file. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* The file must hold an object. The caller owns *out. */
WK_NODISCARD wk_error *wk_ctr_json_load(const char *path, json_t **out);

/* Each fails for NULL, which is what json_object_get gives for a key that is missing. */
WK_NODISCARD wk_error *wk_ctr_json_whole(const json_t *value, const char *key, int64_t least,
                                         int64_t *out); /* at most INT32_MAX */
WK_NODISCARD wk_error *wk_ctr_json_real(const json_t *value, const char *key, double *out);
WK_NODISCARD wk_error *wk_ctr_json_switch(const json_t *value, const char *key, bool *out);
WK_NODISCARD wk_error *wk_ctr_json_text(const json_t *value, const char *key, const char **out);

/* For a key whose value is a list, or one element without the brackets. */
static inline size_t wk_ctr_json_count(const json_t *value)
{
    return json_is_array(value) ? json_array_size(value) : value != NULL;
}

static inline const json_t *wk_ctr_json_at(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : index ? NULL : value;
}

/* wk_ctr_json_whole for an object's member. */
WK_NODISCARD static inline wk_error *wk_ctr_json_size(const json_t *object, const char *key,
                                                      int64_t least, int64_t *out)
{
    return wk_ctr_json_whole(json_object_get(object, key), key, least, out);
}
