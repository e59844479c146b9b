/* settings.c: both kinds of setting arrive as strings in a JSON object. */
#include "kit/settings.h"

#include "base/suggest.h"

/* Keys that pass through a backend but are meant for the server. So are those after "whelk.". */
static const char *const server_keys[] = {
    "auto-complete-config",       "backend-directory",      "min-compute-capability",
    "TRITON_BATCH_STRATEGY_PATH", "default-max-batch-size", /* every backend is given it */
};

static bool is_for_server(const char *key)
{
    for (size_t i = 0; i < WK_COUNT_OF(server_keys); i++)
        if (strcmp(key, server_keys[i]) == 0)
            return true;
    return wk_str_starts(wk_str_of(key), WK_STR("whelk."));
}

static wk_error *store(const wk_setting *setting, const char *text, void *values)
{
    void *member = (char *)values + setting->offset;
    wk_str word = wk_str_trim(wk_str_of(text));
    if (setting->kind == WK_SETTING_TEXT) {
        *(const char **)member = text;
    } else if (setting->kind == WK_SETTING_SWITCH) {
        bool on = false;
        if (!wk_str_to_bool(word, &on))
            return wk_errorf(WK_INVALID_ARG, "expected true or false, got '%s'", text);
        *(int *)member = on;
    } else {
        int64_t number = 0;
        if (!wk_str_to_i64(word, &number) || number < setting->min || number > setting->max)
            return wk_errorf(WK_INVALID_ARG, "expected a whole number from %d to %d, got '%s'",
                             setting->min, setting->max, text);
        *(int *)member = (int)number;
    }
    return NULL;
}

/* Whose settings these are, for messages: "model", its name, and "parameter". */
typedef struct {
    const char *kind;
    const char *name;
    const char *noun;
} owner;

static wk_error *read_all(json_t *object, const wk_setting *table, void *values, owner of)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        const char *text =
            json_is_string(value) ? json_string_value(value) : wk_json_text(value, "string_value");
        wk_suggestion suggestion = {.wrong = wk_str_of(key)};
        const wk_setting *setting = table;
        for (; setting->name && strcmp(setting->name, key) != 0; setting++)
            wk_suggestion_offer(&suggestion, setting->name);
        if (setting->name) {
            WK_TRY(wk_error_wrap(store(setting, text, values), "%s '%s', %s '%s'", of.kind, of.name,
                                 of.noun, key));
        } else if (!is_for_server(key) && !(setting->is_own && setting->is_own(key, text))) {
            const char *likely = wk_suggestion_likely(&suggestion);
            WK_HOST_LOG(WARN, "%s '%s': %s '%s' has no effect%s%s%s", of.kind, of.name, of.noun,
                        key, likely ? "; did you mean '" : "", likely ? likely : "",
                        likely ? "'?" : "");
        }
    }
    return NULL;
}

static wk_error *check_version(void)
{
    uint32_t major = 0;
    uint32_t minor = 0;
    WK_TRY_HOST(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major == TRITONBACKEND_API_VERSION_MAJOR && minor >= TRITONBACKEND_API_VERSION_MINOR)
        return NULL;
    return wk_errorf(WK_UNSUPPORTED, "the server has backend API %u.%u; this backend needs %d.%d",
                     major, minor, TRITONBACKEND_API_VERSION_MAJOR,
                     TRITONBACKEND_API_VERSION_MINOR);
}

wk_error *wk_settings_of_backend(TRITONBACKEND_Backend *backend, const wk_setting *table,
                                 void *values, json_t **json)
{
    const char *name = NULL;
    TRITONSERVER_Message *message = NULL;
    WK_TRY(check_version());
    WK_TRY_HOST(TRITONBACKEND_BackendName(backend, &name));
    WK_TRY_HOST(TRITONBACKEND_BackendConfig(backend, &message));
    WK_TRY(wk_host_read_json(message, json));
    return read_all(json_object_get(*json, "cmdline"), table, values,
                    (owner){"backend", name, "setting"});
}

wk_error *wk_settings_of_model(const wk_hosted_model *model, const wk_setting *table, void *values)
{
    return read_all(json_object_get(model->config, "parameters"), table, values,
                    (owner){"model", model->name, "parameter"});
}
