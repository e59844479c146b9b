/* stats.c: see stats.h. A backend's times are not trusted to be in order. */
#include "model/stats.h"

#include "base/clock.h"
#include "telemetry/log.h"
#include "telemetry/prometheus.h"

#include <locale.h>
#include <math.h>

static bool read_fraction(wk_str text, double *out)
{
    char digits[32] = {0};
    text = wk_str_trim(text);
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    char *end = digits;
    if (plain && text.len > 0 && text.len < sizeof digits)
        *out = strtod_l(memcpy(digits, text.ptr, text.len), &end, plain);
    if (plain)
        freelocale(plain);
    return end > digits && !*end && *out >= 0 && *out <= 1;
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

static wk_error *init_histogram(wk_stats *stats, const Inference__ModelConfig *config)
{
    static const double standard_bounds_ms[] = {100, 500, 2000, 5000};
    const double *bounds_ms = standard_bounds_ms;
    size_t count = WK_COUNT_OF(standard_bounds_ms);
    for (size_t i = 0; config->model_metrics && i < config->model_metrics->n_metric_control; i++) {
        const Inference__ModelMetrics__MetricControl *control =
            config->model_metrics->metric_control[i];
        const char *family = control->metric_identifier->family;
        if (strcmp(family, WK_FIRST_RESPONSE_FAMILY) == 0) {
            bounds_ms = control->histogram_options->buckets;
            count = control->histogram_options->n_buckets;
        } else {
            WK_LOG_WARNING("model '%s': model_metrics for '%s' has no effect: the only histogram "
                           "is " WK_FIRST_RESPONSE_FAMILY,
                           config->name, family);
        }
    }
    for (size_t i = 1; i < count; i++)
        if (!(bounds_ms[i - 1] < bounds_ms[i]))
            return wk_errorf(WK_INVALID_ARG, "model_metrics: buckets must rise, but %g follows %g",
                             bounds_ms[i], bounds_ms[i - 1]);
    if (isnan(bounds_ms[0]))
        return wk_errorf(WK_INVALID_ARG, "model_metrics: buckets must be numbers, but one is nan");
    count -= bounds_ms[count - 1] == INFINITY; /* every histogram has that bucket */
    wk_histogram *histogram = &stats->first_response;
    histogram->bound_count = count;
    histogram->bounds_ms = wk_arena_copy(&stats->arena, bounds_ms, count * sizeof *bounds_ms);
    histogram->counts = wk_arena_array(&stats->arena, count + 1, sizeof *histogram->counts);
    return histogram->bounds_ms && histogram->counts ? NULL : wk_error_no_memory();
}

wk_error *wk_stats_init(wk_stats *stats, const wk_stats_settings *settings,
                        const Inference__ModelConfig *config)
{
    *stats = (wk_stats){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < config->n_metric_tags; i++)
        if (!wk_tag_name_is_valid(config->metric_tags[i]->key))
            return wk_errorf(WK_INVALID_ARG,
                             "metric_tags key '%s' cannot be a Prometheus label: expected letters, "
                             "digits and underscores, and no underscore first",
                             config->metric_tags[i]->key);
    if (settings->summaries) {
        stats->summaries = wk_arena_array(&stats->arena, WK_PHASE_COUNT, sizeof(wk_summary));
        if (!stats->summaries)
            return wk_error_no_memory();
    }
    return settings->histograms ? init_histogram(stats, config) : NULL;
}

void wk_stats_fini(wk_stats *stats)
{
    wk_arena_fini(&stats->arena);
    pthread_mutex_destroy(&stats->lock);
}

static uint64_t between(uint64_t start_ns, uint64_t end_ns)
{
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

static void add_execution(uint64_t *phase_ns, const wk_execution_times *times)
{
    phase_ns[WK_PHASE_INPUT] += between(times->start_ns, times->compute_start_ns);
    phase_ns[WK_PHASE_INFER] += between(times->compute_start_ns, times->compute_end_ns);
    phase_ns[WK_PHASE_OUTPUT] += between(times->compute_end_ns, times->end_ns);
}

static void add_phase(wk_stats *stats, wk_phase phase, uint64_t duration_ns, uint64_t now_ns)
{
    stats->totals.phase_ns[phase] += duration_ns;
    if (stats->summaries)
        wk_summary_observe(&stats->summaries[phase], duration_ns / WK_US, now_ns);
}

/* NULL without memory for a new size: the request is then missing from this list only. */
static wk_request_totals *totals_of_request(wk_stats *stats, uint64_t batch_size)
{
    batch_size = WK_MAX(batch_size, 1);
    uint32_t low = 0;
    for (uint32_t high = stats->request_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (stats->requests[middle].batch_size == batch_size)
            return &stats->requests[middle];
        if (stats->requests[middle].batch_size < batch_size)
            low = middle + 1;
        else
            high = middle;
    }
    wk_request_totals *all = wk_arena_make_room(&stats->arena, stats->requests, sizeof *all,
                                                stats->request_count, &stats->request_capacity);
    if (!all)
        return NULL;
    stats->requests = all;
    memmove(all + low + 1, all + low, (stats->request_count++ - low) * sizeof *all);
    all[low] = (wk_request_totals){.batch_size = batch_size};
    return &all[low];
}

static void add_duration(wk_duration *total, uint64_t start_ns, uint64_t end_ns)
{
    total->count++;
    total->ns += end_ns - start_ns;
}

void wk_stats_count_success(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                            const wk_execution_times *times)
{
    uint64_t end_ns = times->end_ns > submitted_ns ? times->end_ns : wk_now_ns();
    wk_stats_count_success_at(stats, batch_size, submitted_ns, times, end_ns);
}

void wk_stats_count_success_at(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                               const wk_execution_times *times, uint64_t end_ns)
{
    uint64_t phase_ns[WK_PHASE_COUNT] = {[WK_PHASE_REQUEST] = end_ns - submitted_ns,
                                         [WK_PHASE_QUEUE] = between(submitted_ns, times->start_ns)};
    add_execution(phase_ns, times);

    pthread_mutex_lock(&stats->lock);
    wk_totals *totals = &stats->totals;
    totals->successes++;
    totals->inferences += WK_MAX(batch_size, 1);
    totals->last_inference_ns = WK_MAX(totals->last_inference_ns, submitted_ns);
    for (wk_phase phase = 0; phase <= WK_PHASE_OUTPUT; phase++)
        add_phase(stats, phase, phase_ns[phase], end_ns);
    wk_request_totals *sized = totals_of_request(stats, batch_size);
    if (sized) {
        add_duration(&sized->success, submitted_ns, end_ns);
        add_duration(&sized->compute, 0,
                     phase_ns[WK_PHASE_INPUT] + phase_ns[WK_PHASE_INFER] +
                         phase_ns[WK_PHASE_OUTPUT]);
        sized->queue_ns += phase_ns[WK_PHASE_QUEUE];
    }
    pthread_mutex_unlock(&stats->lock);
}

void wk_stats_count_hit(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                        uint64_t lookup_start_ns)
{
    uint64_t end_ns = wk_now_ns();
    pthread_mutex_lock(&stats->lock);
    wk_totals *totals = &stats->totals;
    totals->successes++;
    totals->hits++;
    totals->last_inference_ns = WK_MAX(totals->last_inference_ns, submitted_ns);
    add_phase(stats, WK_PHASE_REQUEST, end_ns - submitted_ns, end_ns);
    add_phase(stats, WK_PHASE_QUEUE, lookup_start_ns - submitted_ns, end_ns);
    add_phase(stats, WK_PHASE_HIT, end_ns - lookup_start_ns, end_ns);
    wk_request_totals *sized = totals_of_request(stats, batch_size);
    if (sized) {
        add_duration(&sized->success, submitted_ns, end_ns);
        sized->queue_ns += lookup_start_ns - submitted_ns;
    }
    pthread_mutex_unlock(&stats->lock);
}

void wk_stats_count_miss(wk_stats *stats, uint64_t duration_ns)
{
    uint64_t now_ns = wk_now_ns();
    pthread_mutex_lock(&stats->lock);
    stats->totals.misses++;
    add_phase(stats, WK_PHASE_MISS, duration_ns, now_ns);
    pthread_mutex_unlock(&stats->lock);
}

void wk_stats_count_failure(wk_stats *stats, wk_failure reason, uint64_t batch_size,
                            uint64_t submitted_ns)
{
    uint64_t duration_ns = wk_now_ns() - submitted_ns;
    pthread_mutex_lock(&stats->lock);
    stats->totals.failures[reason]++;
    stats->totals.failure_ns += duration_ns;
    wk_request_totals *sized = totals_of_request(stats, batch_size);
    if (sized)
        add_duration(&sized->failure, 0, duration_ns);
    pthread_mutex_unlock(&stats->lock);
}

/* NULL without memory for a new size: the execution is then missing from this list only. */
static wk_batch_totals *totals_of_size(wk_stats *stats, uint64_t batch_size)
{
    uint32_t low = 0;
    for (uint32_t high = stats->batch_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (stats->batches[middle].batch_size == batch_size)
            return &stats->batches[middle];
        if (stats->batches[middle].batch_size < batch_size)
            low = middle + 1;
        else
            high = middle;
    }
    wk_batch_totals *batches = wk_arena_make_room(&stats->arena, stats->batches, sizeof *batches,
                                                  stats->batch_count, &stats->batch_capacity);
    if (!batches)
        return NULL;
    stats->batches = batches;
    memmove(batches + low + 1, batches + low, (stats->batch_count++ - low) * sizeof *batches);
    batches[low] = (wk_batch_totals){.batch_size = batch_size};
    return &batches[low];
}

void wk_stats_count_execution(wk_stats *stats, uint64_t batch_size, const wk_execution_times *times)
{
    pthread_mutex_lock(&stats->lock);
    stats->totals.executions++;
    wk_batch_totals *totals = totals_of_size(stats, batch_size);
    if (totals) {
        totals->count++;
        add_execution(totals->phase_ns, times);
    }
    pthread_mutex_unlock(&stats->lock);
}

void wk_stats_count_first_response(wk_stats *stats, uint64_t submitted_ns)
{
    wk_histogram *histogram = &stats->first_response;
    double duration_ms = (double)(wk_now_ns() - submitted_ns) / (double)WK_MS;
    size_t bucket = 0;
    while (bucket < histogram->bound_count && duration_ms > histogram->bounds_ms[bucket])
        bucket++;
    pthread_mutex_lock(&stats->lock);
    histogram->counts[bucket]++;
    histogram->sum_ms += duration_ms;
    pthread_mutex_unlock(&stats->lock);
}

/* NULL without memory. */
static wk_response_totals *totals_of_response(wk_stats *stats, uint32_t index)
{
    while (stats->response_count <= index) {
        wk_response_totals *all =
            wk_arena_make_room(&stats->arena, stats->responses, sizeof *all, stats->response_count,
                               &stats->response_capacity);
        if (!all)
            return NULL;
        stats->responses = all;
        all[stats->response_count++] = (wk_response_totals){0};
    }
    return &stats->responses[index];
}

wk_error *wk_stats_count_response(wk_stats *stats, uint32_t index, wk_outcome outcome,
                                  const wk_response_times *times)
{
    pthread_mutex_lock(&stats->lock);
    wk_response_totals *totals = totals_of_response(stats, WK_MIN(index, WK_LAST_COUNTED_RESPONSE));
    if (totals)
        add_duration(&totals->outcomes[outcome], times->start_ns, times->end_ns);
    if (totals && outcome != WK_OUTCOME_CANCEL) {
        uint64_t output_ns = times->output_start_ns;
        add_duration(&totals->infer, times->start_ns, output_ns ? output_ns : times->end_ns);
        if (output_ns)
            add_duration(&totals->output, output_ns, times->end_ns);
    }
    pthread_mutex_unlock(&stats->lock);
    return totals ? NULL : wk_error_no_memory();
}

wk_error *wk_stats_set_memory(wk_stats *stats, const void *owner, wk_memory *const *usage,
                              uint32_t count)
{
    pthread_mutex_lock(&stats->lock);
    for (uint32_t i = stats->memory_count; i-- > 0;)
        if (stats->memory[i].owner == owner)
            stats->memory[i] = stats->memory[--stats->memory_count];
    uint32_t added = 0;
    for (wk_memory_use *all; added < count; added++) {
        if (!(all = wk_arena_make_room(&stats->arena, stats->memory, sizeof *all,
                                       stats->memory_count, &stats->memory_capacity)))
            break;
        stats->memory = all;
        all[stats->memory_count++] = (wk_memory_use){owner, *usage[added]};
    }
    pthread_mutex_unlock(&stats->lock);
    return added == count ? NULL : wk_error_no_memory();
}
