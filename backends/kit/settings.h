/* settings.h: reads a backend's --backend-config keys and a model's parameters by table.
 * A key that is not in the table gets a warning that names it, so nothing is dropped in silence. */
#pragma once

#include "kit/model.h"

typedef enum {
    WK_SETTING_TEXT,   /* const char *, borrowed from the JSON */
    WK_SETTING_NUMBER, /* int, from min to max */
    WK_SETTING_SWITCH, /* int, 0 or 1 */
} wk_setting_kind;

/* A table ends with a row that has no name. A member whose key is absent keeps its value. */
typedef struct {
    const char *name;
    wk_setting_kind kind;
    size_t offset;
    int min;
    int max;
    bool (*is_own)(const char *key, const char *value); /* last row: keys that the caller reads */
} wk_setting;

/* Fails also if the server's backend API is older than our headers'. The caller owns *json, also on
 * failure, and keeps it for as long as it uses the texts. */
WK_NODISCARD wk_error *wk_settings_of_backend(TRITONBACKEND_Backend *backend,
                                              const wk_setting *table, void *values, json_t **json);

/* The texts last until the model's config is completed. */
WK_NODISCARD wk_error *wk_settings_of_model(const wk_hosted_model *model, const wk_setting *table,
                                            void *values);
