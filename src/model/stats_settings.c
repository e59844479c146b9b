/* stats_settings.c: see stats_settings.h. */
#include "model/stats_settings.h"

#include "config/number.h"
#include "telemetry/log.h"

static bool read_fraction(wk_str text, double *out)
{
    char digits[32] = {0};
    text = wk_str_trim(text);
    if (text.len == 0 || text.len >= sizeof digits)
        return false;
    memcpy(digits, text.ptr, text.len);
    return wk_number_read_real(digits, out) && *out >= 0 && *out <= 1;
}

static wk_error *read_quantiles(const char *text, wk_stats_settings *out)
{
    out->quantile_count = 0;
    for (wk_str rest = wk_str_of(text); rest.len;) {
        wk_str pair = wk_str_cut(&rest, ',');
        double allowed_error; /* always met: ranks are exact */
        if (out->quantile_count == WK_MAX_QUANTILES ||
            !read_fraction(wk_str_cut(&pair, ':'), &out->quantiles[out->quantile_count++]) ||
            !read_fraction(pair, &allowed_error))
            return wk_errorf(WK_INVALID_ARG,
                             "metrics setting summary_quantiles: expected up to %d pairs "
                             "QUANTILE:ERROR from 0 to 1, such as 0.5:0.05,0.99:0.001, got '%s'",
                             WK_MAX_QUANTILES, text);
        /* Prometheus takes no series twice. */
        size_t first = 0, last = out->quantile_count - 1;
        while (out->quantiles[first] != out->quantiles[last])
            first++;
        out->quantile_count -= first < last;
    }
    return NULL;
}

static wk_error *read_setting(const wk_setting *setting, wk_stats_settings *out)
{
    if (strcmp(setting->key, "summary_quantiles") == 0)
        return read_quantiles(setting->value, out);
    bool *flag = strcmp(setting->key, "counter_latencies") == 0     ? &out->counters
                 : strcmp(setting->key, "summary_latencies") == 0   ? &out->summaries
                 : strcmp(setting->key, "histogram_latencies") == 0 ? &out->histograms
                                                                    : NULL;
    if (!flag)
        WK_LOG_WARNING("metrics setting '%s' has no effect: the settings are counter_latencies, "
                       "summary_latencies, summary_quantiles and histogram_latencies",
                       setting->key);
    else if (!wk_str_to_bool(wk_str_of(setting->value), flag))
        return wk_errorf(WK_INVALID_ARG, "metrics setting %s: expected true or false, got '%s'",
                         setting->key, setting->value);
    return NULL;
}

wk_error *wk_stats_settings_read(const wk_options *options, wk_stats_settings *out)
{
    *out = (wk_stats_settings){
        .counters = true, .quantiles = {0.5, 0.9, 0.95, 0.99, 0.999}, .quantile_count = 5};
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_METRICS, at));)
        WK_TRY(read_setting(at, out));
    return NULL;
}
