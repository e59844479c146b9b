/* html.c: the report as one page, with no script and nothing to fetch. Text from the user or the
 * server goes through wk_plot_escape. The values of headers may be secrets, and are left out. */
#include "perf/chart.h"

#include "base/clock.h"
#include "perf/plot.h"

#include <inttypes.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n" WK_PERF_PAGE_MARK
    ", report format 1\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n";

static const char style[] =
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2330;--soft:#5b6676;"
    "--rule:#e2e6ec;--warn:#a84300}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;--ink:#e6eaf0;"
    "--soft:#9aa6b6;--rule:#2e3743;--warn:#ffab66}}\n"
    "body{margin:0 auto;padding:28px 20px;max-width:944px;background:var(--page);color:var(--ink);"
    "font:15px/1.45 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:26px;overflow-wrap:anywhere}h2{margin:0 0 2px;font-size:17px}\n"
    "p{margin:0 0 10px;color:var(--soft);overflow-wrap:anywhere}\n"
    "section,.figures div{background:var(--card);border:1px solid var(--rule);border-radius:10px;"
    "padding:16px 20px}section{margin-top:16px}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:16px;margin-top:18px}\n"
    ".figures div{flex:1 1 200px;color:var(--soft)}\n"
    ".figures b{display:block;font-size:26px;color:var(--ink)}\n"
    ".warning{border-left:4px solid var(--warn)}.warning p{color:var(--ink);margin:4px 0}\n"
    ".wide{overflow-x:auto}svg{display:block;width:100%;min-width:640px}\n"
    "text{font-size:13px;fill:var(--soft)}.middle{text-anchor:middle}.end{text-anchor:end}\n"
    ".title,.level{font-weight:600}.level{fill:var(--ink);paint-order:stroke;stroke:var(--card);"
    "stroke-width:3}.inside{fill:#10151c;font-size:12px;pointer-events:none}\n"
    ".grid{stroke:var(--rule)}.axis{stroke:var(--soft)}\n"
    ".limit{stroke:var(--warn);stroke-dasharray:6 4}\n"
    "polyline{fill:none;stroke:var(--c);stroke-width:2;stroke-linejoin:round}\n"
    "circle{fill:var(--c);stroke:var(--c);stroke-width:2}.doubt{fill:var(--card)}\n"
    "rect{fill:var(--c)}.judged{--c:#2a78d6}.other{--c:#e08a1e}\n"
    ".late{--c:#f2867d}.send{--c:#c3a6e8}.network{--c:#b8c2cf}.queue{--c:#f5bd4f}\n"
    ".cache{--c:#c9d96b}.input{--c:#b3dcf5}.infer{--c:#62aef0}.output{--c:#74d3c0}\n"
    ".receive{--c:#eba5cd}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:4px 18px;margin:0 0 14px;padding:0;list-style:none;"
    "font-size:13px}\n"
    ".legend i{display:inline-block;box-sizing:border-box;width:12px;height:12px;margin:0 6px -1px "
    "0;"
    "border-radius:3px;background:var(--c)}\n"
    ".legend .ring{border:2px solid var(--soft);border-radius:6px}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:6px 8px;border-top:1px solid var(--rule);text-align:right;white-space:nowrap}\n"
    "th{border:0;color:var(--soft);font-weight:600}.word{text-align:left}.bad{color:var(--warn)}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:4px 24px;margin:8px 0 0;"
    "font-size:14px}dt{color:var(--soft)}dd{margin:0;overflow-wrap:anywhere}\n"
    "</style>\n";

/* Formats, and then escapes all of it. */
WK_PRINTF(3, 4) static void add_element(wk_buf *out, const char *tag, const char *format, ...)
{
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    wk_buf_addf(out, "<%s>", tag);
    wk_plot_escape(out, wk_buf_str(&text));
    wk_buf_addf(out, "</%.*s>\n", (int)strcspn(tag, " "), tag);
    out->failed |= text.failed;
    wk_buf_fini(&text);
}

static bool is_paced(const wk_perf_report *report)
{
    return report->settings->mode != WK_PERF_CONCURRENCY;
}

static const char *protocol_name(const wk_perf_settings *settings)
{
    static const char *const names[] = {"HTTP", "gRPC", "a gRPC stream"};
    return names[settings->client.protocol];
}

static void add_title(const wk_perf_report *report, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    time_t seconds = (time_t)(report->unix_ns / WK_SECOND);
    struct tm utc;
    char date[32] = "";
    if (gmtime_r(&seconds, &utc))
        (void)strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", &utc);
    add_element(out, "title", "%s: throughput and latency", settings->model.name);
    wk_buf_add_text(out, style);
    wk_buf_add_text(out, "</head>\n<body>\n");
    add_element(out, "h1", "%s", settings->model.name);
    add_element(out, "p", "Batches of %" PRIu32 " over %s to %s, %s", settings->batch_size,
                protocol_name(settings), settings->client.url ? settings->client.url : "localhost",
                date);
}

static void add_figure(const wk_perf_report *report, const char *name, const wk_perf_result *row,
                       bool of_throughput, wk_buf *out)
{
    wk_perf_number throughput = wk_chart_amount(row->throughput);
    wk_perf_number latency = wk_chart_duration((double)row->judged_ns);
    wk_buf_addf(out, "<div>%s<b>%s%s</b>%s %s, ", name,
                of_throughput ? throughput.text : latency.text, of_throughput ? " infer/s" : "",
                is_paced(report) ? "rate" : "concurrency", wk_chart_amount(row->level).text);
    wk_buf_addf(out, "%s%s</div>\n", of_throughput ? latency.text : throughput.text,
                of_throughput ? "" : " infer/s");
}

static void add_figures(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out)
{
    const wk_perf_result *fastest = rows;
    const wk_perf_result *quickest = rows;
    for (const wk_perf_result *row = rows; row < rows + report->results.count; row++) {
        fastest = row->throughput > fastest->throughput ? row : fastest;
        quickest = row->judged_ns < quickest->judged_ns ? row : quickest;
    }
    const wk_perf_result *enough = rows;
    while (enough->throughput < 0.9 * fastest->throughput)
        enough++;
    wk_buf_add_text(out, "<div class=\"figures\">\n");
    add_figure(report, report->results.count > 1 ? "Highest throughput" : "Throughput", fastest,
               true, out);
    if (enough != fastest)
        add_figure(report, "Least load for 90% of that", enough, true, out);
    add_figure(report, report->results.count > 1 ? "Lowest latency" : "Latency", quickest, false,
               out);
    wk_buf_add_text(out, "</div>\n");
}

static void add_warnings(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out)
{
    wk_buf text = {0};
    bool any = false;
    for (const wk_perf_result *row = rows; row < rows + report->results.count; row++) {
        text.len = 0;
        wk_perf_print_warnings(report, row, &text);
        if (text.len && !any)
            wk_buf_add_text(out, "<section class=\"warning\">\n<h2>Warnings</h2>\n");
        any |= text.len > 0;
        for (wk_str rest = wk_buf_str(&text); rest.len;) {
            wk_str line = wk_str_cut(&rest, '\n');
            add_element(out, "p", "At %s %s: %.*s", is_paced(report) ? "rate" : "concurrency",
                        wk_chart_amount(row->level).text, WK_STR_ARG(line));
        }
    }
    wk_buf_add_text(out, any ? "</section>\n" : "");
    out->failed |= text.failed;
    wk_buf_fini(&text);
}

static void add_time(wk_buf *out, uint64_t ns)
{
    wk_buf_addf(out, "<td>%s</td>", wk_chart_duration((double)ns).text);
}

static void add_amount(wk_buf *out, double value)
{
    wk_buf_addf(out, "<td>%s</td>", wk_chart_amount(value).text);
}

/* The server's mean, which dynamic batching raises above the client's. */
static void add_batch_size(wk_buf *out, const wk_perf_stats *stats)
{
    uint64_t executions = stats->of[WK_STAT_EXECUTIONS];
    if (executions)
        wk_buf_addf(out, "<td>%.1f</td>",
                    (double)stats->of[WK_STAT_INFERENCES] / (double)executions);
    else
        wk_buf_add_text(out, "<td></td>");
}

static void add_table(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out)
{
    static const char *const verdicts[] = {
        [WK_PERF_STABLE] = "stable",
        [WK_PERF_UNSTABLE] = "not stable",
        [WK_PERF_OVER_LIMIT] = "over the limit",
        [WK_PERF_OVERLOADED] = "overloaded",
        [WK_PERF_INTERRUPTED] = "interrupted",
    };
    wk_buf_addf(out,
                "<section>\n<h2>Results</h2>\n<div class=\"wide\"><table>\n"
                "<tr><th>%s</th><th>Infer/s</th><th>Mean</th>",
                is_paced(report) ? "Rate" : "Concurrency");
    for (size_t i = 0; i < rows->percentile_count; i++)
        wk_buf_addf(out, "<th>p%u</th>", rows->percentiles[i].percent);
    wk_buf_add_text(out,
                    "<th>Server batch</th><th>Requests</th><th class=\"word\">State</th></tr>\n");
    for (const wk_perf_result *row = rows; row < rows + report->results.count; row++) {
        wk_buf_add_text(out, "<tr>");
        add_amount(out, row->level);
        add_amount(out, row->throughput);
        add_time(out, row->latency_ns);
        for (size_t i = 0; i < row->percentile_count; i++)
            add_time(out, row->percentiles[i].ns);
        add_batch_size(out, row->stats);
        add_amount(out, (double)row->count);
        wk_buf_addf(out, "<td class=\"word%s\">%s</td></tr>\n",
                    row->verdict == WK_PERF_STABLE ? "" : " bad", verdicts[row->verdict]);
    }
    wk_buf_add_text(out, "</table></div>\n</section>\n");
}

static void add_parts(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out)
{
    const wk_perf_model *model = report->model;
    wk_buf_addf(out,
                "<section>\n<h2>Composing models</h2>\n<div class=\"wide\"><table>\n"
                "<tr><th class=\"word\">Model</th><th>Version</th><th>%s</th><th>Latency</th>"
                "<th>Queue</th><th>Compute</th><th>Server batch</th><th>Requests</th></tr>\n",
                is_paced(report) ? "Rate" : "Concurrency");
    for (size_t part = 1; part < model->part_count; part++) {
        for (size_t i = 0; i < report->results.count && wk_perf_part_is_first(model, part); i++) {
            wk_perf_times times = wk_perf_times_of(model, &rows[i], part);
            wk_buf_add_text(out, "<tr>");
            add_element(out, "td class=\"word\"", "%s", i ? "" : model->parts[part].name.name);
            add_element(out, "td", "%s", i ? "" : model->parts[part].name.version);
            add_amount(out, rows[i].level);
            add_time(out, times.total_ns);
            add_time(out, times.queue_ns);
            add_time(out, times.compute_ns);
            add_batch_size(out, &rows[i].stats[part]);
            add_amount(out, (double)rows[i].stats[part].of[WK_STAT_REQUESTS]);
            wk_buf_add_text(out, "</tr>\n");
        }
    }
    wk_buf_add_text(out, "</table></div>\n</section>\n");
}

#define SETTING(out, name, ...)                                                                    \
    (wk_buf_add_text(out, "<dt>" name "</dt>"), add_element(out, "dd", __VA_ARGS__))

static void add_load(const wk_perf_settings *settings, wk_buf *out)
{
    if (settings->mode == WK_PERF_INTERVALS)
        SETTING(out, "Load", "%zu intervals from a file", settings->interval_count);
    else if (settings->mode == WK_PERF_RATE)
        SETTING(out, "Load", "requests each second, %s",
                settings->poisson ? "at Poisson times" : "evenly spaced");
    else
        SETTING(out, "Load", "a fixed number of requests in flight");
    if (settings->end == 0 || settings->end > settings->start)
        SETTING(out, "Levels", "from %s to %s, %s %s", wk_chart_amount(settings->start).text,
                settings->end > 0 ? wk_chart_amount(settings->end).text : "the latency limit",
                settings->binary_search ? "by binary search down to" : "in steps of",
                wk_chart_amount(settings->step).text);
    if (settings->latency_limit_ms)
        SETTING(out, "Latency limit", "%" PRIu32 " ms", settings->latency_limit_ms);
    SETTING(out, "Client threads", "%u", settings->threads);
}

static void add_settings(const wk_perf_report *report, wk_buf *out)
{
    const wk_perf_settings *settings = report->settings;
    const char *version = report->model->parts[0].name.version;
    wk_buf_add_text(out, "<section>\n<h2>Settings</h2>\n<dl>\n");
    SETTING(out, "Model version", "%s", version ? version : "the latest");
    add_load(settings, out);
    if (settings->percentile)
        SETTING(out, "Latency judged", "p%u", settings->percentile);
    else
        SETTING(out, "Latency judged", "the mean");
    SETTING(out, "Window", "%" PRIu32 " ms, at most %" PRIu32 " for a level", settings->window_ms,
            settings->max_trials);
    SETTING(out, "Stable", "three windows within %g%% of %s", 100 * settings->tolerance,
            settings->current_style ? "each other, reported as one"
                                    : "their mean; the last is reported");
    if (!settings->data_path_count)
        SETTING(out, "Input data", "%s", settings->zero_data ? "zeros" : "random");
    for (size_t i = 0; i < settings->data_path_count; i++)
        SETTING(out, "Input data", "%s", settings->data_paths[i]);
    for (const wk_perf_shape *s = settings->shapes; s < settings->shapes + settings->shape_count;
         s++)
        SETTING(out, "Shape", "%s %s", s->name, wk_shape_text(s->dims, s->rank).text);
    static const char *const ways[] = {
        [WK_PERF_MESSAGES] = "the messages",
        [WK_PERF_SYSTEM_MEMORY] = "system shared memory",
        [WK_PERF_CUDA_MEMORY] = "CUDA shared memory",
    };
    SETTING(out, "Tensors travel", "in %s", ways[settings->shared_memory]);
    for (size_t i = 0; i < settings->client.header_count; i++)
        SETTING(out, "Header", "%.*s", WK_STR_ARG(settings->client.headers[i].name));
    wk_buf_add_text(out, "</dl>\n</section>\n");
}

void wk_perf_write_html(const wk_perf_report *report, wk_buf *out)
{
    wk_perf_result *rows = wk_perf_sorted(&report->results, false);
    if (!rows) {
        out->failed = true;
        return;
    }
    wk_buf_add_text(out, head);
    add_title(report, out);
    add_figures(report, rows, out);
    add_warnings(report, rows, out);
    wk_buf_addf(out,
                "<section>\n<h2>Throughput against latency</h2>\n<p>Each point is named by its %s. "
                "Where the line turns upward, more load adds only waiting.</p>\n",
                is_paced(report) ? "rate" : "concurrency");
    wk_chart_curve(report, rows, out);
    wk_buf_addf(out, "</section>\n<section>\n<h2>Where the time goes</h2>\n<p>%s</p>\n",
                report->model->has_statistics
                    ? "The mean request, from when it was due to the end of its reply."
                    : "The server gave no statistics, so its time is part of the network's.");
    wk_chart_stack(report, rows, out);
    wk_buf_add_text(out, "</section>\n");
    add_table(report, rows, out);
    if (report->model->part_count > 1 && report->model->has_statistics)
        add_parts(report, rows, out);
    add_settings(report, out);
    wk_buf_add_text(out, "</body>\n</html>\n");
    free(rows);
}
