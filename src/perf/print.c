/* print.c: the printed lines. Scripts parse them, so they are Triton's to the last space. */
#include "perf/report.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define USEC "%" PRIu64 " usec"
#define BUSY 0.9 /* of a thread's time, from which the client may be the limit */

wk_perf_number wk_perf_number_of(double value)
{
    wk_perf_number number;
    (void)snprintf(number.text, sizeof number.text, value < 999999 ? "%g" : "%.0f", value);
    return number;
}

static void print_limits(const wk_perf_settings *settings, wk_buf *out)
{
    if (settings->mode == WK_PERF_INTERVALS || settings->end == 1)
        return;
    wk_buf_addf(out, "  Latency limit: %" PRIu32 " msec\n", settings->latency_limit_ms);
    if (settings->end > 0)
        wk_buf_addf(out,
                    settings->mode == WK_PERF_CONCURRENCY
                        ? "  Concurrency limit: %s concurrent requests\n"
                        : "  Request Rate limit: %s requests per seconds\n",
                    wk_perf_number_of(WK_MAX(settings->start, settings->end)).text);
}

static void print_criterion(const wk_perf_settings *settings, wk_buf *out)
{
    const char *also = settings->current_style ? " and throughput" : "";
    if (settings->percentile)
        wk_buf_addf(out, "  Stabilizing using p%u latency%s\n", settings->percentile, also);
    else
        wk_buf_addf(out, "  Stabilizing using average latency%s\n", also);
}

void wk_perf_print_settings(const wk_perf_report *report, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    wk_buf_addf(out, "*** Measurement Settings ***\n  Batch size: %" PRIu32 "\n",
                settings->batch_size);
    if (settings->current_style) {
        wk_buf_add_text(out, "  Service Kind: TRITON\n"
                             "  Using \"time_windows\" mode for stabilization\n");
        print_criterion(settings, out);
    }
    wk_buf_addf(out, "  Measurement window: %" PRIu32 " msec\n", settings->window_ms);
    print_limits(settings, out);
    if (settings->mode == WK_PERF_RATE)
        wk_buf_addf(out, "  Using %s distribution on request generation\n",
                    settings->poisson ? "poisson" : "uniform");
    if (settings->binary_search)
        wk_buf_add_text(out, "  Using Binary Search algorithm\n");
    wk_buf_addf(out, "  Using %ssynchronous calls for inference\n", settings->async ? "a" : "");
    if (!settings->current_style)
        print_criterion(settings, out);
    wk_buf_add_char(out, '\n');
}

void wk_perf_print_level(const wk_perf_report *report, double level, wk_buf *out)
{
    if (report->settings->mode == WK_PERF_CONCURRENCY)
        wk_buf_addf(out, "Request concurrency: %.0f\n", level);
    else if (report->settings->mode == WK_PERF_RATE)
        wk_buf_addf(out, "Request Rate: %s inference requests per second%s\n",
                    wk_perf_number_of(level).text, report->settings->current_style ? "" : "s");
}

void wk_perf_print_trial(const wk_perf_report *report, unsigned trial, const wk_perf_result *result,
                         wk_buf *out)
{
    wk_buf_addf(out, "  Pass [%u] ", trial);
    if (!result->count) {
        wk_buf_add_text(out, "Error: No valid requests recorded within time interval.\n");
        return;
    }
    wk_buf_addf(out, "throughput: %s infer/sec. ", wk_perf_number_of(result->throughput).text);
    if (report->settings->percentile)
        wk_buf_addf(out, "p%u latency: " USEC "\n", report->settings->percentile,
                    result->judged_ns / WK_US);
    else
        wk_buf_addf(out, "Avg latency: " USEC " (std " USEC ")\n", result->latency_ns / WK_US,
                    result->deviation_ns / WK_US);
}

static void print_transport(const wk_perf_settings *settings, const wk_perf_result *result,
                            wk_buf *out)
{
    bool http = settings->client.protocol == WK_CLIENT_HTTP;
    uint64_t total = (result->latency_ns - result->delay_ns) / WK_US;
    uint64_t send = result->send_ns / WK_US;
    uint64_t receive = result->receive_ns / WK_US;
    uint64_t wait = total - WK_MIN(total, send + receive);
    wk_buf_addf(out, "    Avg %s time: " USEC " (", http ? "HTTP" : "gRPC", total);
    if (settings->verbose)
        wk_buf_addf(out, "%s " USEC " + response wait " USEC " + %s " USEC ")\n",
                    http ? "send" : "marshal", send, wait, http ? "receive" : "unmarshal", receive);
    else
        wk_buf_addf(out, "%s " USEC " + response wait " USEC ")\n",
                    http ? "send/recv" : "(un)marshal request/response", send + receive, wait);
}

static void print_client(const wk_perf_report *report, const wk_perf_result *result, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    wk_buf_addf(out, "  Client: \n    Request count: %" PRIu64 "\n", result->count);
    if (settings->current_style && wk_perf_result_is_late(result))
        wk_buf_addf(out, "    Avg send request rate: %.2f infer/sec\n", result->send_rate);
    if (!settings->current_style && result->delayed)
        wk_buf_addf(out, "    Delayed Request Count: %" PRIu64 "\n", result->delayed);
    if (report->model->has_sequences)
        wk_buf_addf(out, "    Sequence count: %" PRIu64 " (%s seq/sec)\n", result->sequences,
                    wk_perf_number_of((double)result->sequences / result->seconds).text);
    wk_buf_addf(out, "    Throughput: %s infer/sec\n", wk_perf_number_of(result->throughput).text);
    if (!settings->percentile)
        wk_buf_addf(out, "    Avg latency: " USEC " (standard deviation " USEC ")\n",
                    result->latency_ns / WK_US, result->deviation_ns / WK_US);
    for (size_t i = 0; i < result->percentile_count; i++)
        wk_buf_addf(out, "    p%u latency: " USEC "\n", result->percentiles[i].percent,
                    result->percentiles[i].ns / WK_US);
    print_transport(settings, result, out);
}

static void print_count(wk_buf *out, int indent, const char *what, uint64_t count)
{
    wk_buf_addf(out, "%*s  %s count: %" PRIu64 "\n", indent, "", what, count);
}

static void print_times(bool current, const wk_perf_part *part, const wk_perf_times *times,
                        int indent, wk_buf *out)
{
    uint64_t total = times->total_ns / WK_US;
    uint64_t queue = times->queue_ns / WK_US;
    uint64_t compute = times->compute_ns / WK_US;
    wk_buf_addf(out, "%*s  Avg request latency: " USEC, indent, "", total);
    if (part->is_ensemble && !current) {
        wk_buf_addf(out, "\n%*s  Total avg compute time : " USEC, indent, "", compute);
        wk_buf_addf(out, "\n%*s  Total avg queue time : " USEC "\n\n", indent, "", queue);
        return;
    }
    bool cached = current && part->cached;
    if (cached)
        compute = (times->compute_ns + times->hit_ns + times->miss_ns) / WK_US;
    wk_buf_addf(out, " (overhead " USEC " + queue " USEC " + ",
                total - WK_MIN(total, queue + compute), queue);
    if (cached || part->is_ensemble || !current)
        wk_buf_addf(out, "%s " USEC ")\n\n", cached ? "cache hit/miss" : "compute", compute);
    else
        wk_buf_addf(out,
                    "compute input " USEC " + compute infer " USEC " + compute output " USEC ")\n",
                    times->input_ns / WK_US, times->infer_ns / WK_US, times->output_ns / WK_US);
}

static void print_name(const char *name, wk_buf *out)
{
    for (; *name; name++) {
        if ((unsigned char)*name < ' ')
            wk_buf_addf(out, "\\x%02x", (unsigned)*name);
        else
            wk_buf_add_char(out, *name);
    }
}

static void print_part(const wk_perf_report *report, const wk_perf_result *result, size_t index,
                       wk_buf *out)
{
    const wk_perf_part *part = &report->model->parts[index];
    const uint64_t *counts = result->stats[index].of;
    bool current = report->settings->current_style;
    int indent = 2 * (int)part->depth + 2;
    if (part->depth) {
        wk_buf_addf(out, "%*s", indent - 2, "");
        print_name(part->name.name, out);
        wk_buf_add_text(out, ", version: ");
        print_name(part->name.version, out);
        wk_buf_add_char(out, '\n');
    }
    bool detailed = current && counts[WK_STAT_REQUESTS];
    if (detailed) {
        print_count(out, indent, "Inference", counts[WK_STAT_INFERENCES]);
        print_count(out, indent, "Execution", counts[WK_STAT_EXECUTIONS]);
    }
    if (detailed && part->cached) {
        print_count(out, indent, "Cache hit", counts[WK_STAT_HITS]);
        print_count(out, indent, "Cache miss", counts[WK_STAT_MISSES]);
    }
    print_count(out, indent, detailed ? "Successful request" : "Request", counts[WK_STAT_REQUESTS]);
    wk_perf_times times = wk_perf_times_of(report->model, result, index);
    if (counts[WK_STAT_REQUESTS])
        print_times(current, part, &times, indent, out);
    if (part->is_ensemble)
        wk_buf_addf(out, "%*sComposing models: \n", indent, "");
}

void wk_perf_print_result(const wk_perf_report *report, const wk_perf_result *result, wk_buf *out)
{
    print_client(report, result, out);
    if (!report->model->has_statistics)
        return;
    wk_buf_add_text(out, "  Server: \n");
    for (size_t i = 0; i < report->model->part_count; i++)
        print_part(report, result, i, out);
}

void wk_perf_print_warnings(const wk_perf_report *report, const wk_perf_result *result, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    wk_perf_number level = wk_perf_number_of(result->level);
    if (result->verdict == WK_PERF_OVERLOADED)
        wk_buf_addf(out,
                    "Could not keep the rate of %s requests per second: %s were answered each "
                    "second, so latency grows for as long as the load lasts.\n",
                    level.text, wk_perf_number_of((double)result->count / result->seconds).text);
    if (wk_perf_result_is_late(result))
        wk_buf_addf(out,
                    "%.3g%% of the requests were sent over 1 msec late, for want of CPU or of room "
                    "in flight. Latency counts from when "
                    "a request was due, so it includes this wait, " USEC " on average.\n",
                    100 * (double)result->delayed / (double)result->count,
                    result->delay_ns / WK_US);
    if (result->busy > BUSY)
        wk_buf_addf(out,
                    "A thread of the client was busy for %.0f%% of the time, so the server may be "
                    "able to do more. Raise --max-threads if there are CPUs to spare.\n",
                    100 * WK_MIN(result->busy, 1));
    if (result->verdict == WK_PERF_OVER_LIMIT)
        wk_buf_addf(out, "Measured latency went over the set limit of %" PRIu32 " msec. \n",
                    settings->latency_limit_ms);
    if (result->verdict == WK_PERF_UNSTABLE)
        wk_buf_addf(out,
                    "Failed to obtain stable measurement within %" PRIu32 " measurement windows "
                    "for %s %s. Please try to increase the --measurement-interval.\n",
                    settings->max_trials,
                    settings->mode == WK_PERF_CONCURRENCY ? "concurrency" : "request rate",
                    level.text);
    if (result->verdict == WK_PERF_INTERRUPTED)
        wk_buf_add_text(out, "The run was interrupted before this level was stable.\n");
}

void wk_perf_print_summary(const wk_perf_report *report, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    if (settings->percentile)
        wk_buf_addf(out, "Inferences/Second vs. Client p%u Batch Latency\n", settings->percentile);
    else
        wk_buf_add_text(out, "Inferences/Second vs. Client Average Batch Latency\n");
    for (size_t i = 0; i < report->results.count; i++) {
        const wk_perf_result *result = &report->results.items[i];
        wk_buf_addf(out, "%s: %s, throughput: %s infer/sec, latency " USEC "\n",
                    settings->mode == WK_PERF_CONCURRENCY ? "Concurrency" : "Request Rate",
                    wk_perf_number_of(result->level).text,
                    wk_perf_number_of(result->throughput).text, result->judged_ns / WK_US);
    }
}
