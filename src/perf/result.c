/* result.c: see result.h. */
#include "perf/result.h"

#include "base/clock.h"

#include <math.h>

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole - WK_MIN(whole, part);
}

wk_perf_result wk_perf_result_of(const wk_perf_settings *settings, const wk_perf_window *window)
{
    const wk_tally *tally = &window->tally;
    uint64_t count = WK_MAX(tally->count, (uint64_t)1);
    double seconds = (double)WK_MAX(tally->duration_ns, (uint64_t)1) / WK_SECOND;
    double mean = (double)tally->latency_ns / (double)count;
    wk_perf_result result = {
        .count = tally->count,
        .delayed = tally->delayed,
        .sequences = tally->sequences,
        .seconds = seconds,
        .throughput = (double)tally->count * settings->batch_size / seconds,
        .send_rate = (double)tally->started / seconds,
        .busy = tally->busy,
        .judged_ns = settings->percentile ? wk_tally_percentile(tally, settings->percentile)
                                          : tally->latency_ns / count,
        .latency_ns = tally->latency_ns / count,
        .deviation_ns = (uint64_t)sqrt(fmax(0, tally->squares / (double)count - mean * mean)),
        .delay_ns = tally->delay_ns / count,
        .send_ns = tally->send_ns / count,
        .receive_ns = tally->receive_ns / count,
        .stats = window->stats,
    };
    for (unsigned p = 1; p < 100; p++) {
        if (p != 50 && p != 90 && p != 95 && p != 99 && p != settings->percentile)
            continue;
        result.percentiles[result.percentile_count].percent = p;
        result.percentiles[result.percentile_count++].ns = wk_tally_percentile(tally, p);
    }
    return result;
}

bool wk_perf_result_is_late(const wk_perf_result *result)
{
    return result->delayed * 100 > result->count && result->delay_ns * 20 >= result->latency_ns;
}

/* Adds `weight` times the part's mean for a request. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the ensembles
static void add_means(const wk_perf_model *model, const wk_perf_stats *stats, size_t index,
                      double weight, double *sums)
{
    const wk_perf_part *part = &model->parts[index];
    const uint64_t *own = stats[index].of;
    double requests = (double)own[WK_STAT_REQUESTS];
    if (requests == 0)
        return;
    /* An ensemble's own compute times only repeat those of its models. */
    for (int k = part->is_ensemble ? WK_STAT_HIT_NS : WK_STAT_QUEUE_NS; k < WK_STAT_COUNT; k++)
        sums[k] += weight * (double)own[k] / requests;
    weight *= (double)less(own[WK_STAT_REQUESTS], own[WK_STAT_HITS]) / requests;
    for (size_t i = index + 1; i < model->part_count && model->parts[i].depth > part->depth; i++)
        if (model->parts[i].depth == part->depth + 1)
            add_means(model, stats, i, weight * model->parts[i].uses, sums);
}

wk_perf_times wk_perf_times_of(const wk_perf_model *model, const wk_perf_result *result,
                               size_t part)
{
    const uint64_t *own = result->stats[part].of;
    double means[WK_STAT_COUNT] = {0};
    add_means(model, result->stats, part, 1, means);
    wk_perf_times times = {
        .total_ns = own[WK_STAT_REQUESTS] ? own[WK_STAT_REQUEST_NS] / own[WK_STAT_REQUESTS] : 0,
        .queue_ns = (uint64_t)means[WK_STAT_QUEUE_NS],
        .input_ns = (uint64_t)means[WK_STAT_INPUT_NS],
        .infer_ns = (uint64_t)means[WK_STAT_INFER_NS],
        .output_ns = (uint64_t)means[WK_STAT_OUTPUT_NS],
        .hit_ns = (uint64_t)means[WK_STAT_HIT_NS],
        .miss_ns = (uint64_t)means[WK_STAT_MISS_NS],
    };
    times.compute_ns = times.input_ns + times.infer_ns + times.output_ns;
    return times;
}

uint64_t wk_perf_network_ns(const wk_perf_result *result, uint64_t server_ns)
{
    return less(result->latency_ns,
                result->delay_ns + result->send_ns + result->receive_ns + server_ns);
}
