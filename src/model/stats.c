/* stats.c: see stats.h. A backend's times are not trusted to be in order. */
#include "model/stats.h"

#include "base/clock.h"
#include "telemetry/log.h"
#include "telemetry/prometheus.h"

#include <math.h>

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

static wk_stats_stripe *stripe_new(void)
{
    wk_stats_stripe *stripe = aligned_alloc(_Alignof(wk_stats_stripe), sizeof *stripe);
    if (stripe)
        *stripe = (wk_stats_stripe){.lock = PTHREAD_MUTEX_INITIALIZER};
    return stripe;
}

wk_error *wk_stats_init(wk_stats *stats, const wk_stats_settings *settings,
                        const Inference__ModelConfig *config)
{
    *stats = (wk_stats){.lock = PTHREAD_MUTEX_INITIALIZER};
    wk_stats_stripe *shared = stripe_new();
    stats->stripes[WK_SHARED_STRIPE] = shared;
    if (!shared)
        return wk_error_no_memory();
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
    for (unsigned i = 0; i < WK_STRIPE_COUNT; i++) {
        wk_stats_stripe *stripe = stats->stripes[i];
        if (!stripe)
            continue;
        wk_ledger_fini(&stripe->ledger);
        pthread_mutex_destroy(&stripe->lock);
        free(stripe);
    }
    wk_arena_fini(&stats->arena);
    pthread_mutex_destroy(&stats->lock);
}

/* ---- Reading ---- */

void wk_stats_read_totals(wk_stats *stats, wk_totals *out, uint64_t *pending)
{
    *out = (wk_totals){0};
    int64_t balance = 0;
    for (unsigned i = 0; i < WK_STRIPE_COUNT; i++) {
        wk_stats_stripe *stripe = stats->stripes[i];
        if (!stripe)
            continue;
        pthread_mutex_lock(&stripe->lock);
        wk_totals_add(out, &stripe->ledger.totals);
        pthread_mutex_unlock(&stripe->lock);
        balance += stripe->pending;
    }
    /* A request may have come and gone between the readings of two stripes. */
    *pending = (uint64_t)WK_MAX(balance, 0);
}

wk_error *wk_stats_read(wk_stats *stats, wk_ledger *sum)
{
    bool is_whole = true;
    for (unsigned i = 0; i < WK_STRIPE_COUNT && is_whole; i++) {
        wk_stats_stripe *stripe = stats->stripes[i];
        if (!stripe)
            continue;
        pthread_mutex_lock(&stripe->lock);
        is_whole = wk_ledger_add(sum, &stripe->ledger);
        pthread_mutex_unlock(&stripe->lock);
    }
    return is_whole ? NULL : wk_error_no_memory();
}

/* ---- Counting. Without memory for a new size, a count is missing from that list only. ---- */

static WK_COLD wk_stats_stripe *add_stripe(wk_stats *stats, unsigned index)
{
    wk_stats_stripe *stripe = stripe_new();
    atomic_store_explicit(&stats->stripes[index], stripe, memory_order_release);
    return stripe ? stripe : stats->stripes[WK_SHARED_STRIPE];
}

static wk_stats_stripe *own_stripe(wk_stats *stats)
{
    unsigned index = wk_stripe();
    wk_stats_stripe *stripe = atomic_load_explicit(&stats->stripes[index], memory_order_acquire);
    return stripe ? stripe : add_stripe(stats, index);
}

static wk_ledger *open_ledger(wk_stats *stats)
{
    wk_stats_stripe *stripe = own_stripe(stats);
    pthread_mutex_lock(&stripe->lock);
    return &stripe->ledger;
}

static void close_ledger(wk_ledger *ledger)
{
    pthread_mutex_unlock(&WK_CONTAINER_OF(ledger, wk_stats_stripe, ledger)->lock);
}

void wk_stats_count_pending(wk_stats *stats, int64_t change)
{
    atomic_fetch_add_explicit(&own_stripe(stats)->pending, change, memory_order_relaxed);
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

static WK_COLD void summarise(wk_stats *stats, wk_phase phase, uint64_t duration_ns,
                              uint64_t now_ns)
{
    pthread_mutex_lock(&stats->lock);
    wk_summary_observe(&stats->summaries[phase], duration_ns / WK_US, now_ns);
    pthread_mutex_unlock(&stats->lock);
}

static void add_phase(wk_stats *stats, wk_totals *totals, wk_phase phase, uint64_t duration_ns,
                      uint64_t now_ns)
{
    totals->phase_ns[phase] += duration_ns;
    if (phase <= WK_PHASE_QUEUE)
        totals->latencies[phase][wk_latency_bucket(duration_ns)]++;
    if (stats->summaries)
        summarise(stats, phase, duration_ns, now_ns);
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

    wk_ledger *ledger = open_ledger(stats);
    wk_totals *totals = &ledger->totals;
    totals->successes++;
    totals->inferences += WK_MAX(batch_size, 1);
    totals->last_inference_ns = WK_MAX(totals->last_inference_ns, submitted_ns);
    for (wk_phase phase = 0; phase <= WK_PHASE_OUTPUT; phase++)
        add_phase(stats, totals, phase, phase_ns[phase], end_ns);
    wk_request_totals *sized = wk_ledger_request(ledger, batch_size);
    if (sized) {
        add_duration(&sized->success, submitted_ns, end_ns);
        add_duration(&sized->compute, 0,
                     phase_ns[WK_PHASE_INPUT] + phase_ns[WK_PHASE_INFER] +
                         phase_ns[WK_PHASE_OUTPUT]);
        sized->queue_ns += phase_ns[WK_PHASE_QUEUE];
    }
    close_ledger(ledger);
}

void wk_stats_count_hit(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                        uint64_t lookup_start_ns)
{
    uint64_t end_ns = wk_now_ns();
    wk_ledger *ledger = open_ledger(stats);
    wk_totals *totals = &ledger->totals;
    totals->successes++;
    totals->hits++;
    totals->last_inference_ns = WK_MAX(totals->last_inference_ns, submitted_ns);
    add_phase(stats, totals, WK_PHASE_REQUEST, end_ns - submitted_ns, end_ns);
    add_phase(stats, totals, WK_PHASE_QUEUE, lookup_start_ns - submitted_ns, end_ns);
    add_phase(stats, totals, WK_PHASE_HIT, end_ns - lookup_start_ns, end_ns);
    wk_request_totals *sized = wk_ledger_request(ledger, batch_size);
    if (sized) {
        add_duration(&sized->success, submitted_ns, end_ns);
        sized->queue_ns += lookup_start_ns - submitted_ns;
    }
    close_ledger(ledger);
}

void wk_stats_count_miss(wk_stats *stats, uint64_t duration_ns)
{
    uint64_t now_ns = wk_now_ns();
    wk_ledger *ledger = open_ledger(stats);
    ledger->totals.misses++;
    add_phase(stats, &ledger->totals, WK_PHASE_MISS, duration_ns, now_ns);
    close_ledger(ledger);
}

void wk_stats_count_failure(wk_stats *stats, wk_failure reason, uint64_t batch_size,
                            uint64_t submitted_ns)
{
    uint64_t duration_ns = wk_now_ns() - submitted_ns;
    wk_ledger *ledger = open_ledger(stats);
    ledger->totals.failures[reason]++;
    ledger->totals.failure_ns += duration_ns;
    wk_request_totals *sized = wk_ledger_request(ledger, batch_size);
    if (sized)
        add_duration(&sized->failure, 0, duration_ns);
    close_ledger(ledger);
}

void wk_stats_count_execution(wk_stats *stats, uint64_t batch_size, const wk_execution_times *times)
{
    wk_ledger *ledger = open_ledger(stats);
    ledger->totals.executions++;
    wk_batch_totals *totals = wk_ledger_batch(ledger, batch_size);
    if (totals) {
        totals->count++;
        add_execution(totals->phase_ns, times);
    }
    close_ledger(ledger);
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

uint64_t wk_stats_host_memory(wk_stats *stats)
{
    uint64_t total = 0;
    pthread_mutex_lock(&stats->lock);
    for (uint32_t i = 0; i < stats->memory_count; i++)
        if (stats->memory[i].memory.type != TRITONSERVER_MEMORY_GPU)
            total += stats->memory[i].memory.size;
    pthread_mutex_unlock(&stats->lock);
    return total;
}
