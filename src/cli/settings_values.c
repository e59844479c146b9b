/* settings_values.c: see settings_values.h. */
#include "cli/settings_values.h"

#include "config/number.h"
#include "frontend/forward.h"

#include <limits.h>

typedef struct {
    char *text; /* holds the rest, for the caller to free */
    const char *name;
    const char *key;
    const char *value;
} pair;

/* Reads [NAME,]KEY=VALUE as far as `form` allows. The value may hold commas and equals signs. */
static wk_error *read_pair(const wk_flag_value *value, const char *form, pair *out)
{
    *out = (pair){NULL, "", "", ""};
    const char *text = value->text;
    const char *equals = strchr(text, '=');
    const char *comma = equals ? memchr(text, ',', (size_t)(equals - text)) : NULL;
    const char *key = comma ? comma + 1 : text;
    bool may_name = strchr(form, ',');
    bool must_name = may_name && form[0] != '[';
    if (!equals || equals == key || !equals[1] || comma == text || (comma ? !may_name : must_name))
        return wk_malformed_value(form, value);

    char *copy = strdup(text);
    if (!copy)
        return wk_error_no_memory();
    copy[equals - text] = '\0';
    if (comma)
        copy[comma - text] = '\0';
    *out = (pair){copy, comma ? copy : "", copy + (key - text), equals + 1};
    return NULL;
}

typedef TRITONSERVER_Error *pair_setter(TRITONSERVER_ServerOptions *options, const char *name,
                                        const char *key, const char *value);

static wk_error *set_pair(TRITONSERVER_ServerOptions *options, const wk_flag_value *value,
                          const char *form, pair_setter *set)
{
    pair read;
    WK_TRY(read_pair(value, form, &read));
    TRITONSERVER_Error *err = set(options, read.name, read.key, read.value);
    free(read.text);
    return wk_api(err);
}

wk_error *wk_apply_backend_config(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, WK_BACKEND_CONFIG_FORM,
                    TRITONSERVER_ServerOptionsSetBackendConfig);
}

wk_error *wk_apply_image_pixels(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_api(TRITONSERVER_ServerOptionsSetBackendConfig(options, "image_preprocess",
                                                             "max-pixels", value->text));
}

wk_error *wk_apply_host_policy(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, WK_HOST_POLICY_FORM, TRITONSERVER_ServerOptionsSetHostPolicy);
}

wk_error *wk_apply_metrics_config(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, WK_METRICS_CONFIG_FORM,
                    TRITONSERVER_ServerOptionsSetMetricsConfig);
}

wk_error *wk_apply_rate_resource(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    wk_str rest = wk_str_of(value->text);
    wk_str name = wk_str_cut(&rest, ':');
    uint64_t count;
    int64_t device = -1;
    if (!name.len || !wk_str_to_u64(wk_str_cut(&rest, ':'), &count) ||
        (rest.len && !wk_str_to_i64(rest, &device)) || device < -1 || device > INT_MAX)
        return wk_malformed_value(WK_RESOURCE_FORM, value);
    char *copy = strndup(name.ptr, name.len);
    if (!copy)
        return wk_error_no_memory();
    TRITONSERVER_Error *err =
        TRITONSERVER_ServerOptionsAddRateLimiterResource(options, copy, count, (int)device);
    free(copy);
    return wk_api(err);
}

/* The words of these three choices are in the order of the library's values. */

wk_error *wk_take_control_mode(wk_settings *settings, const wk_flag_value *value)
{
    settings->on_demand = value->number > TRITONSERVER_MODEL_CONTROL_EXPLICIT;
    settings->control_mode = WK_MIN(value->number, TRITONSERVER_MODEL_CONTROL_EXPLICIT);
    settings->has_control_mode = true;
    return wk_api(TRITONSERVER_ServerOptionsSetModelControlMode(
        settings->options, (TRITONSERVER_ModelControlMode)settings->control_mode));
}

wk_error *wk_apply_rate_limit(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_api(TRITONSERVER_ServerOptionsSetRateLimiterMode(
        options, (TRITONSERVER_RateLimitMode)value->number));
}

wk_error *wk_apply_log_format(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    if (value->number > TRITONSERVER_LOG_ISO8601)
        return wk_api(WHELK_ServerOptionsSetLogJson(options));
    return wk_api(
        TRITONSERVER_ServerOptionsSetLogFormat(options, (TRITONSERVER_LogFormat)value->number));
}

wk_error *wk_apply_log_verbose(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_api(TRITONSERVER_ServerOptionsSetLogVerbose(options, (int)value->number));
}

wk_error *wk_apply_metrics_interval(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    /* Triton calls this a float, and reads its whole part. */
    wk_str fraction = wk_str_of(value->text);
    uint64_t interval_ms;
    uint64_t dropped;
    if (!wk_str_to_u64(wk_str_cut(&fraction, '.'), &interval_ms) ||
        (fraction.len && !wk_str_to_u64(fraction, &dropped)))
        return wk_malformed_value("a number of milliseconds", value);
    return wk_api(TRITONSERVER_ServerOptionsSetMetricsInterval(options, interval_ms));
}

/* So that a mistake shows before the models load, not after. */
wk_error *wk_apply_pattern(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    (void)options;
    wk_forward *forward;
    WK_TRY(wk_forward_new(value->text, &forward));
    wk_forward_free(forward);
    return NULL;
}

static TRITONSERVER_Error *set_cache(TRITONSERVER_ServerOptions *options, const char *name,
                                     const char *key, const char *value)
{
    wk_buf json = {0};
    wk_buf_add_char(&json, '{');
    wk_buf_add_json_string(&json, wk_str_of(key));
    wk_buf_add_char(&json, ':');
    wk_buf_add_json_string(&json, wk_str_of(value));
    wk_buf_add_char(&json, '}');
    TRITONSERVER_Error *err =
        TRITONSERVER_ServerOptionsSetCacheConfig(options, name, wk_buf_text(&json));
    wk_buf_fini(&json);
    return err;
}

wk_error *wk_apply_cache_config(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, WK_CACHE_CONFIG_FORM, set_cache);
}

wk_error *wk_apply_cache_size(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_api(
        TRITONSERVER_ServerOptionsSetResponseCacheByteSize(options, (uint64_t)value->number));
}

wk_error *wk_apply_soft_placement(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_api(TRITONSERVER_ServerOptionsSetBackendConfig(
        options, "tensorflow", "allow-soft-placement", value->number ? "true" : "false"));
}

wk_error *wk_apply_gpu_fraction(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    double fraction;
    if (!wk_number_read_real(value->text, &fraction) || !(fraction >= 0 && fraction <= 1))
        return wk_malformed_value("a number from 0 to 1", value);
    return wk_api(TRITONSERVER_ServerOptionsSetBackendConfig(options, "tensorflow",
                                                             "gpu-memory-fraction", value->text));
}

wk_error *wk_take_poll_secs(wk_settings *settings, const wk_flag_value *value)
{
    settings->poll_secs = value->number;
    settings->has_poll_secs = true;
    return NULL;
}

wk_error *wk_take_http_restriction(wk_settings *settings, const wk_flag_value *value)
{
    return wk_restrictions_add(&settings->http.restrictions, "api", value->text);
}

wk_error *wk_take_grpc_restriction(wk_settings *settings, const wk_flag_value *value)
{
    return wk_restrictions_add(&settings->grpc.restrictions, "protocol", value->text);
}

wk_error *wk_take_trace_config(wk_settings *settings, const wk_flag_value *value)
{
    pair read;
    WK_TRY(read_pair(value, WK_TRACE_CONFIG_FORM, &read));
    wk_error *err = wk_tracer_configure(settings->tracer, read.name, read.key, read.value);
    free(read.text);
    return err;
}

wk_error *wk_take_trace_file(wk_settings *settings, const wk_flag_value *value)
{
    return wk_tracer_configure(settings->tracer, "triton", "file", value->text);
}

wk_error *wk_take_trace_level(wk_settings *settings, const wk_flag_value *value)
{
    return wk_tracer_configure(settings->tracer, "", "level", value->text);
}

wk_error *wk_take_trace_rate(wk_settings *settings, const wk_flag_value *value)
{
    return wk_tracer_configure(settings->tracer, "", "rate", value->text);
}

wk_error *wk_take_trace_count(wk_settings *settings, const wk_flag_value *value)
{
    return wk_tracer_configure(settings->tracer, "", "count", value->text);
}

wk_error *wk_take_trace_log_frequency(wk_settings *settings, const wk_flag_value *value)
{
    return wk_tracer_configure(settings->tracer, "triton", "log-frequency", value->text);
}

wk_error *wk_take_model_memory_limit(wk_settings *settings, const wk_flag_value *value)
{
    static const char units[] = "KMGT";
    wk_str digits = {value->text, strspn(value->text, "0123456789")};
    const char *rest = value->text + digits.len;
    const char *unit = *rest ? strchr(units, *rest & ~0x20) : NULL;
    unsigned shift = unit && *unit ? 10 * (unsigned)(unit - units + 1) : 0;
    rest += shift != 0;
    rest += shift && *rest == 'i';
    rest += *rest == 'B';
    uint64_t count;
    if (*rest || !wk_str_to_u64(digits, &count) || !count || count > (uint64_t)INT64_MAX >> shift)
        return wk_errorf(
            WK_INVALID_ARG,
            "expected a whole number of bytes, or of K, M, G or T, such as 150M, got '%s'",
            value->text);
    settings->model_memory_limit = (int64_t)(count << shift);
    return NULL;
}
