/* options.c: see options.h. */
#include "trace/options.h"

#include "base/suggest.h"
#include "bridge/library.h"

#define ANY_MODE (-1)

static const char *const mode_names[] = {
    [WK_TRACE_TO_FILE] = "triton", [WK_TRACE_TO_COLLECTOR] = "opentelemetry"};

void wk_trace_options_init(wk_trace_options *options)
{
    *options = (wk_trace_options){
        .policy.values = {[WK_POLICY_RATE] = 1000, [WK_POLICY_COUNT] = -1},
    };
    wk_otel_options_init(&options->otel);
}

void wk_trace_options_fini(wk_trace_options *options)
{
    wk_buf_fini(&options->unknown);
    wk_otel_options_fini(&options->otel);
    free(options->file);
}

static wk_error *read_mode(const char *text, wk_trace_mode *out)
{
    for (size_t i = 0; i < WK_COUNT_OF(mode_names); i++) {
        if (wk_str_eq_nocase(wk_str_of(text), wk_str_of(mode_names[i]))) {
            *out = (wk_trace_mode)i;
            return NULL;
        }
    }
    return wk_errorf(WK_INVALID_ARG,
                     "invalid value for trace mode option: %s; use triton or opentelemetry", text);
}

/* ---- --trace-config ---- */

typedef struct setting {
    int mode;
    const char *key;
    wk_error *(*take)(wk_trace_options *options, const struct setting *setting, const char *value);
    int field;
} setting;

static wk_error *take_level(wk_trace_options *options, const setting *self, const char *value)
{
    static const struct {
        const char *word;
        int64_t level;
    } levels[] = {{"OFF", TRITONSERVER_TRACE_LEVEL_DISABLED},
                  {"FALSE", TRITONSERVER_TRACE_LEVEL_DISABLED},
                  {"TIMESTAMPS", TRITONSERVER_TRACE_LEVEL_TIMESTAMPS},
                  {"TRUE", TRITONSERVER_TRACE_LEVEL_TIMESTAMPS},
                  {"ON", TRITONSERVER_TRACE_LEVEL_TIMESTAMPS},
                  {"MIN", TRITONSERVER_TRACE_LEVEL_TIMESTAMPS},
                  {"MAX", TRITONSERVER_TRACE_LEVEL_TIMESTAMPS},
                  {"TENSORS", TRITONSERVER_TRACE_LEVEL_TENSORS}};
    for (size_t i = 0; i < WK_COUNT_OF(levels); i++) {
        if (wk_str_eq_nocase(wk_str_of(value), wk_str_of(levels[i].word))) {
            options->policy.values[self->field] |= levels[i].level;
            options->forced_off |= levels[i].level == TRITONSERVER_TRACE_LEVEL_DISABLED;
            return NULL;
        }
    }
    return wk_errorf(WK_INVALID_ARG,
                     "invalid value for trace level option: %s; use OFF, TIMESTAMPS or TENSORS, "
                     "and repeat the option to combine them",
                     value);
}

static wk_error *take_number(wk_trace_options *options, const setting *self, const char *value)
{
    return wk_error_wrap(wk_policy_read_number((wk_policy_field)self->field, wk_str_of(value),
                                               &options->policy.values[self->field]),
                         "%s", self->key);
}

static wk_error *take_mode(wk_trace_options *options, const setting *self, const char *value)
{
    (void)self;
    return read_mode(value, &options->mode);
}

static wk_error *take_file(wk_trace_options *options, const setting *self, const char *value)
{
    (void)self;
    free(options->file);
    options->file = *value ? strdup(value) : NULL;
    return *value && !options->file ? wk_error_no_memory() : NULL;
}

static wk_error *take_url(wk_trace_options *options, const setting *self, const char *value)
{
    (void)self;
    return wk_otel_options_set_url(&options->otel, value);
}

static wk_error *take_resource(wk_trace_options *options, const setting *self, const char *value)
{
    (void)self;
    return wk_otel_options_add_resource(&options->otel, value);
}

static wk_error *take_bsp(wk_trace_options *options, const setting *self, const char *value)
{
    return wk_error_wrap(wk_otel_options_set_bsp(&options->otel, (wk_bsp_field)self->field, value),
                         "Bad option: \"--trace-config opentelemetry,%s\"", self->key);
}

static const setting settings[] = {
    {ANY_MODE, "level", take_level, WK_POLICY_LEVEL},
    {ANY_MODE, "rate", take_number, WK_POLICY_RATE},
    {ANY_MODE, "count", take_number, WK_POLICY_COUNT},
    {ANY_MODE, "mode", take_mode, 0},
    {WK_TRACE_TO_FILE, "file", take_file, 0},
    {WK_TRACE_TO_FILE, "log-frequency", take_number, WK_POLICY_FREQUENCY},
    {WK_TRACE_TO_COLLECTOR, "url", take_url, 0},
    {WK_TRACE_TO_COLLECTOR, "resource", take_resource, 0},
    {WK_TRACE_TO_COLLECTOR, "bsp_max_queue_size", take_bsp, WK_BSP_QUEUE_SIZE},
    {WK_TRACE_TO_COLLECTOR, "bsp_schedule_delay", take_bsp, WK_BSP_DELAY_MS},
    {WK_TRACE_TO_COLLECTOR, "bsp_max_export_batch_size", take_bsp, WK_BSP_BATCH_SIZE},
};

/* Triton starts with a key that it does not know, so this is no error. */
static wk_error *note_unknown(wk_trace_options *options, const char *mode, const char *key)
{
    wk_suggestion meant = {.wrong = wk_str_of(key)};
    for (size_t i = 0; i < WK_COUNT_OF(settings); i++)
        wk_suggestion_offer(&meant, settings[i].key);
    wk_buf *out = &options->unknown;
    wk_buf_addf(out, "--trace-config=%s%s%s has no effect: there is no such setting", mode,
                *mode ? "," : "", key);
    for (const setting *at = settings; at < settings + WK_COUNT_OF(settings); at++)
        if (at->key == wk_suggestion_likely(&meant))
            wk_buf_addf(out, "; did you mean --trace-config=%s%s%s?",
                        at->mode == ANY_MODE ? "" : mode_names[at->mode],
                        at->mode == ANY_MODE ? "" : ",", at->key);
    wk_buf_add_char(out, '\0');
    return out->failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_trace_options_set(wk_trace_options *options, const char *mode, const char *key,
                               const char *value)
{
    wk_trace_mode named = WK_TRACE_TO_FILE;
    if (*mode)
        WK_TRY(read_mode(mode, &named));
    for (const setting *at = settings; at < settings + WK_COUNT_OF(settings); at++) {
        if (at->mode != (*mode ? (int)named : ANY_MODE) || strcmp(at->key, key) != 0)
            continue;
        if (*mode)
            options->key[named] = at->key;
        return at->take(options, at, value);
    }
    return note_unknown(options, mode, key);
}

/* ---- The whole ---- */

void wk_trace_options_warn(const wk_trace_options *options, const wk_policy *policy)
{
    if (options->mode != WK_TRACE_TO_COLLECTOR)
        return;
    if (policy->values[WK_POLICY_LEVEL] & TRITONSERVER_TRACE_LEVEL_TENSORS)
        WK_LIBRARY_LOG(WARN,
                       "the trace level TENSORS has no effect in the mode opentelemetry: spans "
                       "carry no tensors");
    if (policy->is_own[WK_POLICY_FREQUENCY] && policy->values[WK_POLICY_FREQUENCY])
        WK_LIBRARY_LOG(WARN, "log_frequency has no effect in the mode opentelemetry");
}

wk_error *wk_trace_options_resolve(wk_trace_options *options)
{
    int64_t *values = options->policy.values;
    if (options->forced_off && values[WK_POLICY_LEVEL])
        WK_LIBRARY_LOG(WARN, "nothing is traced: the trace level OFF overrides the others given");
    if (options->forced_off)
        values[WK_POLICY_LEVEL] = TRITONSERVER_TRACE_LEVEL_DISABLED;
    for (wk_str rest = wk_buf_str(&options->unknown); rest.len;)
        WK_LIBRARY_LOG(WARN, "%s", wk_str_cut(&rest, '\0').ptr);
    wk_trace_mode other =
        options->mode == WK_TRACE_TO_FILE ? WK_TRACE_TO_COLLECTOR : WK_TRACE_TO_FILE;
    if (options->key[other])
        WK_LIBRARY_LOG(WARN,
                       "the trace settings of the mode %s, such as '%s', have no effect without "
                       "--trace-config=mode=%s",
                       mode_names[other], options->key[other], mode_names[other]);
    wk_trace_options_warn(options, &options->policy);

    if (options->mode == WK_TRACE_TO_COLLECTOR)
        return wk_otel_options_resolve(&options->otel);
    if (values[WK_POLICY_LEVEL] && !options->file)
        WK_LIBRARY_LOG(WARN, "nothing is traced: there is no --trace-config=triton,file=PATH");
    else if (values[WK_POLICY_LEVEL] && !values[WK_POLICY_RATE])
        WK_LIBRARY_LOG(WARN, "nothing is traced: the trace rate is 0; 1 traces every request");
    return NULL;
}

void wk_trace_options_describe(const wk_trace_options *options, wk_buf *out)
{
    wk_buf_add_char(out, '{');
    if (options->mode == WK_TRACE_TO_FILE) {
        wk_buf_add_text(out, "\"trace_file\":");
        wk_buf_add_json_string(out, wk_str_of(options->file ? options->file : ""));
        wk_buf_add_char(out, ',');
    }
    wk_buf_addf(out, "\"trace_mode\":\"%s\"", mode_names[options->mode]);
    if (options->mode == WK_TRACE_TO_COLLECTOR)
        wk_otel_options_describe(&options->otel, out);
    wk_buf_add_char(out, '}');
}
