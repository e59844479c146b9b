/* options.c: see options.h. */
#include "trace/options.h"

#include "base/percent.h"
#include "base/suggest.h"
#include "net/client_endpoint.h"
#include "trace/log.h"

#define ANY_MODE (-1)

static const char *const mode_names[] = {
    [WK_TRACE_TO_FILE] = "triton", [WK_TRACE_TO_COLLECTOR] = "opentelemetry"};

static const struct {
    const char *key;
    const char *variable;
    int64_t min;
    int64_t initial;
} bsp_fields[] = {
    [WK_BSP_QUEUE_SIZE] = {"bsp_max_queue_size", "OTEL_BSP_MAX_QUEUE_SIZE", 1, 2048},
    [WK_BSP_DELAY_MS] = {"bsp_schedule_delay", "OTEL_BSP_SCHEDULE_DELAY", 0, 5000},
    [WK_BSP_BATCH_SIZE] = {"bsp_max_export_batch_size", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, 512},
};

void wk_trace_options_init(wk_trace_options *options)
{
    *options = (wk_trace_options){
        .policy.values = {[WK_POLICY_RATE] = 1000, [WK_POLICY_COUNT] = -1},
        .file = "",
        .bsp = {-1, -1, -1},
    };
}

void wk_trace_options_fini(wk_trace_options *options)
{
    wk_buf_fini(&options->unknown);
    wk_arena_fini(&options->arena);
}

/* ---- Values ---- */

static wk_error *keep(wk_trace_options *options, const char *text, const char **out)
{
    const char *copy = wk_arena_text(&options->arena, wk_str_of(text));
    if (!copy)
        return wk_error_no_memory();
    *out = copy;
    return NULL;
}

/* Borrows the pair's text. */
static wk_error *add_pair(wk_trace_options *options, wk_trace_pairs *pairs, wk_header pair,
                          bool replace)
{
    for (uint32_t i = 0; i < pairs->count; i++) {
        if (wk_str_eq(pairs->items[i].name, pair.name)) {
            if (replace)
                pairs->items[i] = pair;
            return NULL;
        }
    }
    wk_header *items = wk_arena_make_room(&options->arena, pairs->items, sizeof *items,
                                          pairs->count, &pairs->capacity);
    if (!items)
        return wk_error_no_memory();
    pairs->items = items;
    items[pairs->count++] = pair;
    return NULL;
}

static bool split_pair(wk_str text, wk_header *out)
{
    bool has_equals = memchr(text.ptr, '=', text.len);
    out->name = wk_str_trim(wk_str_cut(&text, '='));
    out->value = wk_str_trim(text);
    return has_equals && out->name.len;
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

static wk_error *read_bsp(wk_trace_options *options, int field, const char *text)
{
    int64_t number;
    if (!wk_str_to_i64(wk_str_of(text), &number) || number < bsp_fields[field].min ||
        number > UINT32_MAX)
        return wk_errorf(WK_INVALID_ARG, "expected a whole number from %d to %u, got '%s'",
                         (int)bsp_fields[field].min, UINT32_MAX, text);
    options->bsp[field] = number;
    return NULL;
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
    return keep(options, value, &options->file);
}

static wk_error *take_url(wk_trace_options *options, const setting *self, const char *value)
{
    (void)self;
    return keep(options, value, &options->url);
}

static wk_error *take_resource(wk_trace_options *options, const setting *self, const char *value)
{
    (void)self;
    WK_TRY(keep(options, value, &options->last_resource));
    wk_header pair;
    if (!split_pair(wk_str_of(options->last_resource), &pair))
        return wk_errorf(WK_INVALID_ARG,
                         "resource: expected KEY=VALUE, such as service.name=search, got '%s'",
                         value);
    return add_pair(options, &options->resource, pair, true);
}

static wk_error *take_bsp(wk_trace_options *options, const setting *self, const char *value)
{
    return wk_error_wrap(read_bsp(options, self->field, value),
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

/* ---- The environment ---- */

/* An empty variable counts as none. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* KEY=VALUE,KEY=VALUE. The error leaves the text out, since a header may be a secret. */
static wk_error *read_pairs(wk_trace_options *options, const char *name, wk_trace_pairs *pairs)
{
    const char *text = variable(name);
    if (!text)
        return NULL;
    WK_TRY(keep(options, text, &text));
    for (wk_str rest = wk_str_of(text); rest.len;) {
        wk_str item = wk_str_trim(wk_str_cut(&rest, ','));
        wk_header pair;
        if (!item.len)
            continue;
        if (!split_pair(item, &pair))
            return wk_errorf(WK_INVALID_ARG,
                             "%s: expected KEY=VALUE,KEY=VALUE with percent-encoded values", name);
        if (!wk_percent_decode(&options->arena, &pair.value))
            return wk_error_no_memory();
        WK_TRY(add_pair(options, pairs, pair, false));
    }
    return NULL;
}

static wk_error *resolve_url(wk_trace_options *options)
{
    const char *whole = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    const char *base = variable("OTEL_EXPORTER_OTLP_ENDPOINT");
    if (!options->url && whole)
        WK_TRY(keep(options, whole, &options->url));
    if (!options->url) {
        wk_str start = wk_str_of(base ? base : "http://localhost:4318");
        start.len -= wk_str_ends(start, WK_STR("/"));
        options->url = wk_arena_textf(&options->arena, "%.*s/v1/traces", (int)start.len, start.ptr);
        if (!options->url)
            return wk_error_no_memory();
    }

    const char *url = options->url, *scheme_end = strstr(url, "://");
    wk_str scheme = scheme_end ? (wk_str){url, (size_t)(scheme_end - url)} : WK_STR("http");
    if (!wk_str_eq_nocase(scheme, WK_STR("http")))
        return wk_errorf(
            WK_UNSUPPORTED,
            "cannot send traces to a '%.*s://' URL: whelk speaks OTLP over plain HTTP "
            "and has no TLS; give --trace-config=opentelemetry,url= the http:// address "
            "of a collector close by, which can pass them on",
            WK_STR_ARG(scheme));
    wk_endpoint endpoint;
    wk_error *err = wk_endpoint_init(&endpoint, url, 80);
    if (!err)
        return NULL;
    wk_error_free(err);
    return wk_errorf(WK_INVALID_ARG,
                     "cannot send traces to '%s': expected a URL such as "
                     "http://localhost:4318/v1/traces, with no user and no query",
                     strchr(url, '@') ? strrchr(url, '@') : url);
}

static wk_error *resolve_collector(wk_trace_options *options)
{
    for (int i = 0; i < WK_BSP_COUNT; i++) {
        const char *text = variable(bsp_fields[i].variable);
        if (options->bsp[i] < 0 && text)
            WK_TRY(wk_error_wrap(read_bsp(options, i, text), "Bad option: \"%s\"",
                                 bsp_fields[i].variable));
        if (options->bsp[i] < 0)
            options->bsp[i] = bsp_fields[i].initial;
    }
    WK_TRY(resolve_url(options));

    /* The first value for a name stays. */
    const char *service = variable("OTEL_SERVICE_NAME");
    wk_header name = {WK_STR("service.name"), WK_STR("triton-inference-server")};
    if (service) {
        WK_TRY(keep(options, service, &service));
        WK_TRY(add_pair(options, &options->resource, (wk_header){name.name, wk_str_of(service)},
                        false));
    }
    WK_TRY(read_pairs(options, "OTEL_RESOURCE_ATTRIBUTES", &options->resource));
    WK_TRY(add_pair(options, &options->resource, name, false));
    WK_TRY(read_pairs(options, "OTEL_EXPORTER_OTLP_TRACES_HEADERS", &options->headers));
    return read_pairs(options, "OTEL_EXPORTER_OTLP_HEADERS", &options->headers);
}

/* ---- The whole ---- */

void wk_trace_options_warn(const wk_trace_options *options, const wk_policy *policy)
{
    if (options->mode != WK_TRACE_TO_COLLECTOR)
        return;
    if (policy->values[WK_POLICY_LEVEL] & TRITONSERVER_TRACE_LEVEL_TENSORS)
        WK_TRACE_LOG(WARN, "the trace level TENSORS has no effect in the mode opentelemetry: spans "
                           "carry no tensors");
    if (policy->is_own[WK_POLICY_FREQUENCY] && policy->values[WK_POLICY_FREQUENCY])
        WK_TRACE_LOG(WARN, "log_frequency has no effect in the mode opentelemetry");
}

wk_error *wk_trace_options_resolve(wk_trace_options *options)
{
    int64_t *values = options->policy.values;
    if (options->forced_off && values[WK_POLICY_LEVEL])
        WK_TRACE_LOG(WARN, "nothing is traced: the trace level OFF overrides the others given");
    if (options->forced_off)
        values[WK_POLICY_LEVEL] = TRITONSERVER_TRACE_LEVEL_DISABLED;
    for (wk_str rest = wk_buf_str(&options->unknown); rest.len;)
        WK_TRACE_LOG(WARN, "%s", wk_str_cut(&rest, '\0').ptr);
    wk_trace_mode other =
        options->mode == WK_TRACE_TO_FILE ? WK_TRACE_TO_COLLECTOR : WK_TRACE_TO_FILE;
    if (options->key[other])
        WK_TRACE_LOG(WARN,
                     "the trace settings of the mode %s, such as '%s', have no effect without "
                     "--trace-config=mode=%s",
                     mode_names[other], options->key[other], mode_names[other]);
    wk_trace_options_warn(options, &options->policy);

    if (options->mode == WK_TRACE_TO_COLLECTOR)
        return resolve_collector(options);
    if (values[WK_POLICY_LEVEL] && !*options->file)
        WK_TRACE_LOG(WARN, "nothing is traced: there is no --trace-config=triton,file=PATH");
    else if (values[WK_POLICY_LEVEL] && !values[WK_POLICY_RATE])
        WK_TRACE_LOG(WARN, "nothing is traced: the trace rate is 0; 1 traces every request");
    return NULL;
}

static void describe_text(wk_buf *out, const char *name, const char *value)
{
    wk_buf_addf(out, "\"%s\":", name);
    wk_buf_add_json_string(out, wk_str_of(value));
}

void wk_trace_options_describe(const wk_trace_options *options, wk_buf *out)
{
    wk_buf_add_char(out, '{');
    if (options->mode == WK_TRACE_TO_FILE) {
        describe_text(out, "trace_file", options->file);
        wk_buf_add_char(out, ',');
    }
    describe_text(out, "trace_mode", mode_names[options->mode]);
    if (options->mode == WK_TRACE_TO_COLLECTOR) {
        wk_buf_add_char(out, ',');
        describe_text(out, "url", options->url);
        if (options->last_resource) {
            wk_buf_add_char(out, ',');
            describe_text(out, "resource", options->last_resource);
        }
        for (int i = 0; i < WK_BSP_COUNT; i++)
            wk_buf_addf(out, ",\"%s\":\"%lld\"", bsp_fields[i].key, (long long)options->bsp[i]);
    }
    wk_buf_add_char(out, '}');
}
