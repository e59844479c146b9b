/* log_settings.c: see log_settings.h. */
#include "frontend/log_settings.h"

#include "base/suggest.h"
#include "frontend/status.h"

#include <limits.h>

#define FORMATS "default, ISO8601 or json"

typedef struct {
    const char *name;
    wk_error *(*check)(const wk_parameter *change);
    TRITONSERVER_Error *(*set_switch)(TRITONSERVER_ServerOptions *options, bool on);
    TRITONSERVER_Error *(*set)(const wk_parameter *change);
} setting;

/* A caller who could name the file could overwrite any that the server may write. */
static wk_error *check_file(const wk_parameter *change)
{
    (void)change;
    return wk_errorf(WK_UNSUPPORTED,
                     "log file location can not be updated through network protocol");
}

static wk_error *check_switch(const wk_parameter *change)
{
    if (change->type == WK_PARAMETER_BOOL)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "expect boolean for '%.*s'", WK_STR_ARG(change->name));
}

static wk_error *check_level(const wk_parameter *change)
{
    if (change->type == WK_PARAMETER_INT && change->as_int >= 0 && change->as_int <= INT_MAX)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "expect int32 for '%.*s': an integer from 0 to %d",
                     WK_STR_ARG(change->name), INT_MAX);
}

static TRITONSERVER_Error *set_level(const wk_parameter *change)
{
    return TRITONSERVER_ServerOptionsSetLogVerbose(NULL, (int)change->as_int);
}

static bool asks_for(const wk_parameter *change, const char *format)
{
    return wk_str_eq(change->as_string, wk_str_of(format));
}

static wk_error *check_format(const wk_parameter *change)
{
    if (change->type != WK_PARAMETER_STRING)
        return wk_errorf(WK_INVALID_ARG, "expect string for 'log_format': " FORMATS);
    if (asks_for(change, "default") || asks_for(change, "ISO8601") || asks_for(change, "json"))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "invalid argument for log_format, got: %.*s; expected " FORMATS,
                     WK_STR_ARG(change->as_string));
}

static TRITONSERVER_Error *set_format(const wk_parameter *change)
{
    if (asks_for(change, "json"))
        return WHELK_ServerOptionsSetLogJson(NULL);
    return TRITONSERVER_ServerOptionsSetLogFormat(
        NULL, asks_for(change, "ISO8601") ? TRITONSERVER_LOG_ISO8601 : TRITONSERVER_LOG_DEFAULT);
}

static const setting settings[] = {
    {.name = "log_file", .check = check_file},
    {.name = "log_info", .check = check_switch, .set_switch = TRITONSERVER_ServerOptionsSetLogInfo},
    {.name = "log_warning",
     .check = check_switch,
     .set_switch = TRITONSERVER_ServerOptionsSetLogWarn},
    {.name = "log_error",
     .check = check_switch,
     .set_switch = TRITONSERVER_ServerOptionsSetLogError},
    {.name = "log_verbose_level", .check = check_level, .set = set_level},
    {.name = "log_format", .check = check_format, .set = set_format},
};

static const setting *find(wk_str name)
{
    for (size_t i = 0; i < WK_COUNT_OF(settings); i++)
        if (wk_str_eq(name, wk_str_of(settings[i].name)))
            return &settings[i];
    return NULL;
}

static wk_error *unknown(wk_str name)
{
    wk_suggestion suggestion = {.wrong = name};
    for (size_t i = 0; i < WK_COUNT_OF(settings); i++)
        wk_suggestion_offer(&suggestion, settings[i].name);
    const char *likely = wk_suggestion_likely(&suggestion);
    wk_error *err = wk_errorf(WK_INVALID_ARG, "unknown log setting '%.*s'; ", WK_STR_ARG(name));
    if (likely)
        return wk_error_append(err, "did you mean '%s'?", likely);
    const char *lead = "choose from";
    for (size_t i = 0; i < WK_COUNT_OF(settings); i++) {
        if (settings[i].check == check_file)
            continue;
        err = wk_error_append(err, "%s %s", lead, settings[i].name);
        lead = ",";
    }
    return err;
}

wk_error *wk_log_settings_change(const wk_parameter *changes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const setting *found = find(changes[i].name);
        WK_TRY(found ? found->check(&changes[i]) : unknown(changes[i].name));
    }
    for (size_t i = 0; i < count; i++) {
        const setting *found = find(changes[i].name);
        WK_TRY(wk_api(found->set ? found->set(&changes[i])
                                 : found->set_switch(NULL, changes[i].as_bool)));
    }
    return NULL;
}
