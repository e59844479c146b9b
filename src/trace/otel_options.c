/* otel_options.c: see otel_options.h. */
#include "trace/otel_options.h"

#include "base/percent.h"
#include "net/client_endpoint.h"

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

void wk_otel_options_init(wk_otel_options *options)
{
    *options = (wk_otel_options){.bsp = {-1, -1, -1}};
}

void wk_otel_options_fini(wk_otel_options *options)
{
    wk_arena_fini(&options->arena);
}

static wk_error *keep(wk_otel_options *options, const char *text, const char **out)
{
    const char *copy = wk_arena_text(&options->arena, wk_str_of(text));
    if (!copy)
        return wk_error_no_memory();
    *out = copy;
    return NULL;
}

/* Borrows the pair's text. */
static wk_error *add_pair(wk_otel_options *options, wk_trace_pairs *pairs, wk_header pair,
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

wk_error *wk_otel_options_set_url(wk_otel_options *options, const char *value)
{
    return keep(options, value, &options->url);
}

wk_error *wk_otel_options_add_resource(wk_otel_options *options, const char *value)
{
    WK_TRY(keep(options, value, &options->last_resource));
    wk_header pair;
    if (!split_pair(wk_str_of(options->last_resource), &pair))
        return wk_errorf(WK_INVALID_ARG,
                         "resource: expected KEY=VALUE, such as service.name=search, got '%s'",
                         value);
    return add_pair(options, &options->resource, pair, true);
}

wk_error *wk_otel_options_set_bsp(wk_otel_options *options, wk_bsp_field field, const char *text)
{
    int64_t number;
    if (!wk_str_to_i64(wk_str_of(text), &number) || number < bsp_fields[field].min ||
        number > UINT32_MAX)
        return wk_errorf(WK_INVALID_ARG, "expected a whole number from %d to %u, got '%s'",
                         (int)bsp_fields[field].min, UINT32_MAX, text);
    options->bsp[field] = number;
    return NULL;
}

/* ---- The environment ---- */

/* An empty variable counts as none. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* KEY=VALUE,KEY=VALUE. The error leaves the text out, since a header may be a secret. */
static wk_error *read_pairs(wk_otel_options *options, const char *name, wk_trace_pairs *pairs)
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

static wk_error *resolve_url(wk_otel_options *options)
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

wk_error *wk_otel_options_resolve(wk_otel_options *options)
{
    for (int i = 0; i < WK_BSP_COUNT; i++) {
        const char *text = variable(bsp_fields[i].variable);
        if (options->bsp[i] < 0 && text)
            WK_TRY(wk_error_wrap(wk_otel_options_set_bsp(options, (wk_bsp_field)i, text),
                                 "Bad option: \"%s\"", bsp_fields[i].variable));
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

void wk_otel_options_describe(const wk_otel_options *options, wk_buf *out)
{
    wk_buf_add_text(out, ",\"url\":");
    wk_buf_add_json_string(out, wk_str_of(options->url));
    if (options->last_resource) {
        wk_buf_add_text(out, ",\"resource\":");
        wk_buf_add_json_string(out, wk_str_of(options->last_resource));
    }
    for (int i = 0; i < WK_BSP_COUNT; i++)
        wk_buf_addf(out, ",\"%s\":\"%lld\"", bsp_fields[i].key, (long long)options->bsp[i]);
}
