/* csv.c: the table that guides paste into a spreadsheet. It holds numbers only. */
#include "perf/report.h"

#include "base/clock.h"

static int compare_levels(const void *a, const void *b)
{
    double x = ((const wk_perf_result *)a)->level;
    double y = ((const wk_perf_result *)b)->level;
    return (x > y) - (x < y);
}

static int compare_throughputs(const void *a, const void *b)
{
    double x = ((const wk_perf_result *)a)->throughput;
    double y = ((const wk_perf_result *)b)->throughput;
    return x == y ? compare_levels(a, b) : (x > y) - (x < y);
}

wk_perf_result *wk_perf_sorted(const wk_perf_results *results, bool by_throughput)
{
    wk_perf_result *sorted = malloc(results->count * sizeof *sorted);
    if (!sorted)
        return NULL;
    memcpy(sorted, results->items, results->count * sizeof *sorted);
    qsort(sorted, results->count, sizeof *sorted,
          by_throughput ? compare_throughputs : compare_levels);
    return sorted;
}

static void add_time(wk_buf *out, uint64_t ns)
{
    wk_buf_add_char(out, ',');
    wk_buf_add_u64(out, ns / WK_US);
}

static void add_row(const wk_perf_report *report, const wk_perf_result *result, size_t part,
                    bool cached, wk_buf *out)
{
    wk_perf_times times = wk_perf_times_of(report->model, result, part);
    uint64_t shown_ns =
        times.queue_ns + times.compute_ns + (cached ? times.hit_ns + times.miss_ns : 0);
    double throughput = result->throughput;
    if (part) {
        uint64_t requests = result->stats[0].of[WK_STAT_REQUESTS];
        throughput *=
            requests ? (double)result->stats[part].of[WK_STAT_REQUESTS] / (double)requests : 0;
    }
    wk_buf_addf(out, "%s,%s", wk_perf_number_of(result->level).text,
                wk_perf_number_of(throughput).text);
    add_time(out, part ? 0 : result->delay_ns + result->send_ns);
    add_time(out, part ? times.total_ns - WK_MIN(times.total_ns, shown_ns)
                       : wk_perf_network_ns(result, shown_ns));
    add_time(out, times.queue_ns);
    if (report->settings->current_style) {
        add_time(out, times.input_ns);
        add_time(out, times.infer_ns);
        add_time(out, times.output_ns);
    } else {
        add_time(out, times.compute_ns);
    }
    if (cached) {
        add_time(out, times.hit_ns);
        add_time(out, times.miss_ns);
    }
    add_time(out, part ? 0 : result->receive_ns);
    for (size_t i = 0; !part && i < result->percentile_count; i++)
        add_time(out, result->percentiles[i].ns);
    wk_buf_add_char(out, '\n');
}

void wk_perf_write_csv(const wk_perf_report *report, size_t part, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    wk_perf_result *rows = wk_perf_sorted(&report->results, true);
    if (!rows) {
        out->failed = true;
        return;
    }
    bool cached = settings->current_style && report->model->parts[part].cached;
    wk_buf_addf(
        out,
        "%s,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,%s,%sClient Recv",
        settings->mode == WK_PERF_CONCURRENCY ? "Concurrency" : "Request Rate",
        settings->current_style ? "Server Compute Input,Server Compute Infer,Server Compute Output"
                                : "Server Compute",
        cached ? "Server Cache Hit,Server Cache Miss," : "");
    for (size_t i = 0; !part && i < rows->percentile_count; i++)
        wk_buf_addf(out, ",p%u latency", rows->percentiles[i].percent);
    wk_buf_add_char(out, '\n');
    for (size_t i = 0; i < report->results.count; i++)
        add_row(report, &rows[i], part, cached, out);
    free(rows);
}
