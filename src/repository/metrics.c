/* metrics.c: models' statistics as Prometheus metrics. Nothing is kept for them but the statistics,
 * so they cost a request nothing, and a model's series come and go with it. */
#include "repository/describe.h"

#include "base/clock.h"
#include "model/cache.h"
#include "telemetry/custom.h"
#include "telemetry/prometheus.h"

/* One model's part in one scrape. */
typedef struct {
    wk_model *model;
    wk_totals totals;
    uint64_t pending;
    wk_label *labels; /* sorted by name, with room for one more */
    size_t label_count;
} subject;

typedef enum {
    ALWAYS,
    WITH_COUNTERS,
    WITH_SUMMARIES,
    WITH_HISTOGRAMS
} condition;

typedef struct family {
    const char *name;
    const char *type;
    const char *help;
    condition condition;
    void (*write)(wk_buf *out, const struct family *family, subject *of);
    size_t argument;
    bool needs_cache;
} family;

static void sample(wk_buf *out, const family *self, const char *suffix, subject *of, double value)
{
    wk_prometheus_sample(out, self->name, suffix, of->labels, of->label_count, value);
}

/* With one more label, which goes `from_end` places before the end. */
static void sample_with(wk_buf *out, const family *self, const char *suffix, subject *of,
                        wk_label extra, size_t from_end, double value)
{
    wk_label *place = of->labels + of->label_count - from_end;
    memmove(place + 1, place, from_end * sizeof *place);
    *place = extra;
    wk_prometheus_sample(out, self->name, suffix, of->labels, of->label_count + 1, value);
    memmove(place, place + 1, from_end * sizeof *place);
}

static void write_total(wk_buf *out, const family *self, subject *of)
{
    uint64_t total;
    memcpy(&total, (const char *)&of->totals + self->argument, sizeof total);
    sample(out, self, "", of, (double)total);
}

static void write_failures(wk_buf *out, const family *self, subject *of)
{
    static const char *const reasons[] = {[WK_FAILURE_REJECTED] = "REJECTED",
                                          [WK_FAILURE_CANCELED] = "CANCELED",
                                          [WK_FAILURE_BACKEND] = "BACKEND",
                                          [WK_FAILURE_OTHER] = "OTHER"};
    for (int i = 0; i < WK_FAILURE_COUNT; i++)
        sample_with(out, self, "", of, (wk_label){"reason", reasons[i]}, 1,
                    (double)of->totals.failures[i]);
}

static void write_duration(wk_buf *out, const family *self, subject *of)
{
    uint64_t duration_us = of->totals.phase_ns[self->argument] / WK_US;
    sample(out, self, "", of, (double)duration_us);
}

static void write_pending(wk_buf *out, const family *self, subject *of)
{
    sample(out, self, "", of, (double)of->pending);
}

static void write_load_time(wk_buf *out, const family *self, subject *of)
{
    sample(out, self, "", of, (double)of->model->load_ns / (double)WK_SECOND);
}

static void write_memory(wk_buf *out, const family *self, subject *of)
{
    sample(out, self, "", of, (double)of->model->memory_bytes);
}

static void write_fallback(wk_buf *out, const family *self, subject *of)
{
    sample(out, self, "", of, of->model->moved_to_cpu);
}

static void write_summary(wk_buf *out, const family *self, subject *of)
{
    const wk_stats_settings *settings = &of->model->runtime->stats_settings;
    wk_stats *stats = &of->model->stats;
    pthread_mutex_lock(&stats->lock);
    wk_summary summary = stats->summaries[self->argument];
    pthread_mutex_unlock(&stats->lock);
    sample(out, self, "_count", of, (double)summary.count);
    sample(out, self, "_sum", of, (double)summary.sum);
    for (size_t i = 0; i < settings->quantile_count; i++) {
        wk_prometheus_number quantile = wk_prometheus_number_text(settings->quantiles[i]);
        sample_with(out, self, "", of, (wk_label){"quantile", quantile.text}, 0,
                    wk_summary_quantile(&summary, settings->quantiles[i], wk_now_ns()));
    }
}

static void write_histogram(wk_buf *out, const family *self, subject *of)
{
    wk_stats *stats = &of->model->stats;
    const wk_histogram *histogram = &stats->first_response;
    pthread_mutex_lock(&stats->lock);
    wk_prometheus_histogram(out, self->name, of->labels, of->label_count, histogram->bounds_ms,
                            histogram->bound_count, histogram->counts, histogram->sum_ms);
    pthread_mutex_unlock(&stats->lock);
}

static void write_latencies(wk_buf *out, const family *self, subject *of)
{
    double bounds[WK_LATENCY_BUCKETS - 1];
    for (unsigned i = 0; i < WK_COUNT_OF(bounds); i++)
        bounds[i] = (double)((uint64_t)WK_FIRST_LATENCY_BOUND_NS << i) / (double)WK_SECOND;
    wk_prometheus_histogram(out, self->name, of->labels, of->label_count, bounds,
                            WK_COUNT_OF(bounds), of->totals.latencies[self->argument],
                            (double)of->totals.phase_ns[self->argument] / (double)WK_SECOND);
}

#define TOTAL(name, member, help)                                                                  \
    {                                                                                              \
        "nv_inference_" name, "counter", help, ALWAYS, write_total, offsetof(wk_totals, member),   \
            false                                                                                  \
    }
#define TIMED(counter, summary, phase, what, needs_cache)                                          \
    {counter, "counter",  "Microseconds that requests spent " what, WITH_COUNTERS, write_duration, \
     phase,   needs_cache},                                                                        \
    {                                                                                              \
        summary, "summary", "Microseconds that a request spent " what, WITH_SUMMARIES,             \
            write_summary, phase, needs_cache                                                      \
    }
#define PHASE(name, phase, what)                                                                   \
    TIMED("nv_inference_" name "_duration_us", "nv_inference_" name "_summary_us", phase, what,    \
          false)
#define CACHE_PHASE(name, phase, what)                                                             \
    TIMED("nv_cache_" name "_duration_per_model", "nv_cache_" name "_summary_per_model", phase,    \
          what, true)
#define CACHE_TOTAL(member, help)                                                                  \
    {                                                                                              \
        "nv_cache_num_" #member "_per_model", "counter", help, WITH_COUNTERS, write_total,         \
            offsetof(wk_totals, member), true                                                      \
    }

static const family families[] = {
    TOTAL("request_success", successes, "Requests that succeeded"),
    {"nv_inference_request_failure", "counter", "Requests that were accepted or queued and failed",
     ALWAYS, write_failures, 0, false},
    TOTAL("count", inferences, "Batch items in the requests that succeeded"),
    TOTAL("exec_count", executions, "Executions of the model"),
    PHASE("request", WK_PHASE_REQUEST, "from submission to completion"),
    PHASE("queue", WK_PHASE_QUEUE, "waiting for an instance"),
    PHASE("compute_input", WK_PHASE_INPUT, "while their batch was gathered"),
    PHASE("compute_infer", WK_PHASE_INFER, "in the engine"),
    PHASE("compute_output", WK_PHASE_OUTPUT, "while their batch was scattered"),
    CACHE_TOTAL(hits, "Requests that the response cache answered"),
    CACHE_TOTAL(misses, "Requests that the model answered, as the response cache could not"),
    CACHE_PHASE("hit", WK_PHASE_HIT, "being answered from the response cache"),
    CACHE_PHASE("miss", WK_PHASE_MISS, "being looked for and stored in the response cache"),
    {"nv_inference_pending_request_count", "gauge", "Requests that wait for an instance", ALWAYS,
     write_pending, 0, false},
    {"nv_model_load_duration_secs", "gauge", "Seconds that the model took to load", ALWAYS,
     write_load_time, 0, false},
    {WK_FIRST_RESPONSE_FAMILY, "histogram", "Milliseconds from a request to its first response",
     WITH_HISTOGRAMS, write_histogram, 0, false},
    {"whelk_request_duration_seconds", "histogram",
     "Seconds from the submission to the completion of a request that succeeded", ALWAYS,
     write_latencies, WK_PHASE_REQUEST, false},
    {"whelk_queue_duration_seconds", "histogram",
     "Seconds that a request which succeeded had waited for an instance", ALWAYS, write_latencies,
     WK_PHASE_QUEUE, false},
    {"whelk_model_memory_bytes", "gauge", "Memory that the model took when it loaded", ALWAYS,
     write_memory, 0, false},
    {"whelk_model_gpu_fallback", "gauge", "1 if the model asked for a GPU but runs on the CPU",
     ALWAYS, write_fallback, 0, false},
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const wk_label *)a)->name, ((const wk_label *)b)->name);
}

static bool init_subject(subject *self, wk_model *model, wk_arena *arena)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    *self = (subject){.model = model,
                      .labels = wk_arena_array(arena, config->n_metric_tags + 4, sizeof(wk_label))};
    if (!self->labels)
        return false;
    wk_label *next = self->labels;
    for (size_t i = 0; i < config->n_metric_tags; i++)
        *next++ = (wk_label){wk_arena_textf(arena, "_%s", config->metric_tags[i]->key),
                             config->metric_tags[i]->value};
    *next++ = (wk_label){"model", model->info.name};
    if (model->runtime->options->namespacing)
        *next++ = (wk_label){"namespace", model->name_space};
    *next++ = (wk_label){"version", wk_arena_textf(arena, "%lld", (long long)model->info.version)};
    self->label_count = (size_t)(next - self->labels);
    for (const wk_label *at = self->labels; at < next; at++)
        if (!at->name || !at->value)
            return false;
    qsort(self->labels, self->label_count, sizeof(wk_label), by_name);

    wk_stats_read_totals(&model->stats, &self->totals, &self->pending);
    return true;
}

static wk_error *write_models(const wk_stats_settings *settings, const wk_models *models,
                              wk_arena *arena, wk_buf *out)
{
    subject *subjects = wk_arena_array(arena, models->count, sizeof *subjects);
    for (size_t i = 0; i < models->count; i++)
        if (!subjects || !init_subject(&subjects[i], models->items[i], arena))
            return wk_error_no_memory();
    const bool holds[] = {[ALWAYS] = true,
                          [WITH_COUNTERS] = settings->counters,
                          [WITH_SUMMARIES] = settings->summaries,
                          [WITH_HISTOGRAMS] = settings->histograms};
    for (const family *at = families; at < families + WK_COUNT_OF(families); at++) {
        bool is_announced = false;
        for (size_t i = 0; holds[at->condition] && i < models->count; i++) {
            if (at->needs_cache && !models->items[i]->uses_cache)
                continue;
            if (!is_announced)
                wk_prometheus_family(out, at->name, at->type, at->help);
            is_announced = true;
            at->write(out, at, &subjects[i]);
        }
    }
    return NULL;
}

static void write_demand(wk_server *server, wk_buf *out)
{
    const struct {
        const char *name, *type, *help;
        uint64_t value;
    } rows[] = {
        {"whelk_model_demand_loads_total", "counter", "Loads that a request set off",
         server->demand.loads},
        {"whelk_model_evictions_total", "counter", "Models that were unloaded to make room",
         server->demand.evictions},
        {"whelk_model_memory_limit_bytes", "gauge", "For all models together; 0 for no limit",
         server->runtime.options->model_memory_limit},
    };
    for (size_t i = 0; i < WK_COUNT_OF(rows); i++) {
        wk_prometheus_family(out, rows[i].name, rows[i].type, rows[i].help);
        wk_prometheus_sample(out, rows[i].name, "", NULL, 0, (double)rows[i].value);
    }
}

wk_error *wk_describe_metrics(wk_server *server, wk_buf *out)
{
    const wk_options *options = server->runtime.options;
    if (!options->metrics)
        return NULL;
    wk_models models;
    wk_arena arena = {0};
    wk_error *err = wk_catalog_collect(&server->catalog, NULL, &models);
    if (!err)
        err = write_models(&server->runtime.stats_settings, &models, &arena, out);
    wk_arena_fini(&arena);
    wk_models_fini(&models);
    if (options->on_demand)
        write_demand(server, out);
    if (options->cpu_metrics)
        wk_host_metrics_write(&server->host_metrics, out);
    wk_gpu_metrics_write(&server->gpu_metrics, options, out);
    if (server->runtime.cache)
        wk_cache_write_metrics(server->runtime.cache, out);
    wk_custom_metrics_write(out);
    return err;
}
