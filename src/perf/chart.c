/* chart.c: see chart.h. */
#include "perf/chart.h"

#include "perf/plot.h"

#include <math.h>
#include <stdio.h>

#define WIDTH 900.0
#define LEFT 76.0
#define RIGHT (WIDTH - 84)
#define CURVE_TOP 30.0
#define CURVE_BOTTOM 360.0

wk_perf_number wk_chart_duration(double ns)
{
    static const char *const units[] = {"µs", "ms", "s"};
    size_t unit = 0;
    double value = ns / 1000;
    for (; value >= 999.5 && unit + 1 < WK_COUNT_OF(units); unit++)
        value /= 1000;
    wk_perf_number number = {"0"};
    if (ns > 0)
        (void)snprintf(number.text, sizeof number.text, value < 999.5 ? "%.3g %s" : "%.0f %s",
                       value, units[unit]);
    return number;
}

wk_perf_number wk_chart_amount(double value)
{
    wk_perf_number number = {""};
    if (value < 999.95) {
        (void)snprintf(number.text, sizeof number.text, "%.4g", value);
        return number;
    }
    char digits[WK_DECIMAL_MAX];
    size_t count = (size_t)(wk_print_u64(digits, (uint64_t)llround(value)) - digits);
    char *at = number.text;
    for (size_t i = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return number;
}

/* ---- Axes ---- */

static void add_bottom_axis(wk_buf *out, const wk_axis *x, double top, double bottom,
                            wk_perf_number (*name)(double), const char *title)
{
    for (int i = 0; i <= x->steps; i++) {
        double at = wk_axis_place(x, wk_axis_tick(x, i));
        wk_plot_rule(out, i ? "grid" : "axis", at, top, at, bottom);
        wk_plot_text(out, "middle", at, bottom + 19, name(wk_axis_tick(x, i)).text);
    }
    wk_plot_text(out, "middle title", (LEFT + RIGHT) / 2, bottom + 44, title);
}

static void open_chart(wk_buf *out, double bottom, const char *label, const char *side_title)
{
    wk_buf_addf(out,
                "</ul>\n<div class=\"wide\"><svg viewBox=\"0 0 %.0f %.0f\" role=\"img\" "
                "aria-label=\"%s\">\n",
                WIDTH, bottom + 52, label);
    wk_plot_text(out, "title", 0, 12, side_title);
}

static void add_key(wk_buf *out, const char *style, const char *name)
{
    wk_buf_addf(out, "<li><i class=\"%s\"></i>%s</li>\n", style, name);
}

static const char *level_name(const wk_perf_report *report)
{
    return report->settings->mode == WK_PERF_CONCURRENCY ? "Concurrency" : "Request rate";
}

/* ---- Throughput against latency ---- */

typedef struct {
    unsigned percent; /* 0 for the mean */
    const char *style;
    char name[16];
} series;

static double latency_of(const wk_perf_result *row, unsigned percent)
{
    for (size_t i = 0; i < row->percentile_count; i++)
        if (row->percentiles[i].percent == percent)
            return (double)row->percentiles[i].ns;
    return (double)row->latency_ns;
}

static void add_series(const wk_perf_report *report, const wk_perf_result *rows, const series *s,
                       const wk_axis *x, const wk_axis *y, wk_buf *out)
{
    const wk_perf_result *end = rows + report->results.count;
    wk_buf_addf(out, "<g class=\"%s\"><polyline points=\"", s->style);
    for (const wk_perf_result *row = rows; row < end; row++)
        wk_buf_addf(out, "%.1f,%.1f ", wk_axis_place(x, row->throughput),
                    wk_axis_place(y, latency_of(row, s->percent)));
    wk_buf_add_text(out, "\"/>\n");
    for (const wk_perf_result *row = rows; row < end; row++)
        wk_buf_addf(out,
                    "<circle%s cx=\"%.1f\" cy=\"%.1f\" r=\"4\"><title>%s %s: %s infer/s, %s %s"
                    "</title></circle>\n",
                    row->verdict == WK_PERF_STABLE ? "" : " class=\"doubt\"",
                    wk_axis_place(x, row->throughput),
                    wk_axis_place(y, latency_of(row, s->percent)), level_name(report),
                    wk_chart_amount(row->level).text, wk_chart_amount(row->throughput).text,
                    s->name, wk_chart_duration(latency_of(row, s->percent)).text);
    wk_buf_add_text(out, "</g>\n");
}

/* Names each point's level, but for one whose name would cover another's. */
static void add_levels(const wk_perf_report *report, const wk_perf_result *rows, const wk_axis *x,
                       const wk_axis *y, wk_buf *out)
{
    struct {
        double x, y;
    } taken[64];
    size_t count = 0;
    for (size_t i = 0; i < report->results.count && count < WK_COUNT_OF(taken); i++) {
        wk_perf_number name = wk_chart_amount(rows[i].level);
        double left = wk_axis_place(x, rows[i].throughput) + 8;
        double base = fmin(wk_axis_place(y, (double)rows[i].judged_ns) + 13, CURVE_BOTTOM - 3);
        bool is_clear = true;
        for (size_t k = 0; k < count; k++)
            if (fabs(taken[k].x - left) < 8 * (double)strlen(name.text) + 4 &&
                fabs(taken[k].y - base) < 14)
                is_clear = false;
        if (!is_clear)
            continue;
        taken[count].x = left;
        taken[count++].y = base;
        wk_plot_text(out, "level", left, base, name.text);
    }
}

void wk_chart_curve(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out)
{
    unsigned judged = report->settings->percentile;
    series lines[] = {{judged == 99 ? 50 : 99, "other", ""}, {judged, "judged", "mean"}};
    double least = INFINITY;
    double most = 1;
    double fastest = 0;
    bool has_doubt = false;
    wk_buf_add_text(out, "<ul class=\"legend\">\n");
    for (series *s = lines + WK_COUNT_OF(lines); s-- > lines;) {
        if (s->percent)
            (void)snprintf(s->name, sizeof s->name, "p%u", s->percent);
        add_key(out, s->style, s->name);
        for (const wk_perf_result *row = rows; row < rows + report->results.count; row++) {
            least = fmin(least, fmax(latency_of(row, s->percent), 1));
            most = fmax(most, latency_of(row, s->percent));
            fastest = fmax(fastest, row->throughput);
            has_doubt |= row->verdict != WK_PERF_STABLE;
        }
    }
    if (has_doubt)
        add_key(out, "ring", "not stable, or over the limit");
    double limit = report->settings->latency_limit_ms * 1e6;
    bool shows_limit = limit >= least / 2 && limit <= most * 2;
    if (shows_limit) {
        least = fmin(least, limit);
        most = fmax(most, limit);
    }
    wk_axis x = wk_axis_plain(fastest, LEFT, RIGHT);
    wk_axis y = most > least * WK_PLOT_WIDE_RANGE
                    ? wk_axis_logarithmic(least, most, CURVE_BOTTOM, CURVE_TOP)
                    : wk_axis_plain(most, CURVE_BOTTOM, CURVE_TOP);

    open_chart(out, CURVE_BOTTOM, "Latency against throughput",
               y.logarithmic ? "Latency, on a logarithmic scale" : "Latency");
    add_bottom_axis(out, &x, CURVE_TOP, CURVE_BOTTOM, wk_chart_amount, "Inferences per second");
    for (int i = 0; i <= y.steps; i++) {
        double at = wk_axis_place(&y, wk_axis_tick(&y, i));
        wk_plot_rule(out, i ? "grid" : "axis", LEFT, at, RIGHT, at);
        wk_plot_text(out, "end", LEFT - 8, at + 4, wk_chart_duration(wk_axis_tick(&y, i)).text);
    }
    if (shows_limit) {
        wk_plot_rule(out, "limit", LEFT, wk_axis_place(&y, limit), RIGHT, wk_axis_place(&y, limit));
        wk_plot_text(out, "start", RIGHT + 8, wk_axis_place(&y, limit) + 4, "limit");
    }
    for (size_t i = 0; i < WK_COUNT_OF(lines); i++)
        add_series(report, rows, &lines[i], &x, &y, out);
    add_levels(report, rows, &x, &y, out);
    wk_buf_add_text(out, "</svg></div>\n");
}

/* ---- Where the time goes ---- */

static const struct {
    const char *style;
    const char *name;
} stages[] = {
    {"late", "Waiting to be sent"},
    {"send", "Client send"},
    {"network", "Network and overhead"},
    {"queue", "Server queue"},
    {"cache", "Cache"},
    {"input", "Compute input"},
    {"infer", "Compute infer"},
    {"output", "Compute output"},
    {"receive", "Client receive"},
};

typedef struct {
    double ns[WK_COUNT_OF(stages)];
    double total_ns;
    bool is_squeezed;
} bar;

static bar bar_of(const wk_perf_report *report, const wk_perf_result *row)
{
    wk_perf_times t = wk_perf_times_of(report->model, row, 0);
    uint64_t cache_ns = t.hit_ns + t.miss_ns;
    const uint64_t parts[WK_COUNT_OF(stages)] = {
        row->delay_ns, row->send_ns, wk_perf_network_ns(row, t.queue_ns + t.compute_ns + cache_ns),
        t.queue_ns,    cache_ns,     t.input_ns,
        t.infer_ns,    t.output_ns,  row->receive_ns,
    };
    bar b = {0};
    for (size_t i = 0; i < WK_COUNT_OF(stages); i++)
        b.total_ns += b.ns[i] = (double)parts[i];
    b.is_squeezed = b.total_ns > 1.02 * (double)row->latency_ns;
    return b;
}

static wk_perf_number percentage(double share)
{
    wk_perf_number number;
    (void)snprintf(number.text, sizeof number.text, "%.0f%%", 100 * share);
    return number;
}

/* The parts of an ensemble that run side by side add up to more than its latency. They keep their
 * proportions, and the bar keeps the latency's length. */
static void add_bar(wk_buf *out, const bar *b, double length, double top, double height)
{
    double left = LEFT;
    for (size_t i = 0; i < WK_COUNT_OF(stages); i++) {
        if (b->ns[i] <= 0)
            continue;
        double share = b->ns[i] / b->total_ns;
        wk_perf_number time = wk_chart_duration(b->ns[i]);
        wk_buf_addf(out,
                    "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.2f\" height=\"%.1f\">"
                    "<title>%s: %s (%s)</title></rect>\n",
                    stages[i].style, left, top, length * share, height, stages[i].name, time.text,
                    percentage(share).text);
        if (length * share > 56)
            wk_plot_text(out, "inside middle", left + length * share / 2, top + height / 2 + 4,
                         b->is_squeezed ? percentage(share).text : time.text);
        left += length * share;
    }
}

void wk_chart_stack(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out)
{
    size_t count = report->results.count;
    double least = INFINITY;
    double most = 1;
    bool used[WK_COUNT_OF(stages)] = {0};
    for (size_t i = 0; i < count; i++) {
        bar b = bar_of(report, &rows[i]);
        least = fmin(least, (double)rows[i].latency_ns);
        most = fmax(most, (double)rows[i].latency_ns);
        for (size_t k = 0; k < WK_COUNT_OF(stages); k++)
            used[k] |= b.ns[k] > 0;
    }
    wk_buf_add_text(out, "<ul class=\"legend\">\n");
    for (size_t k = 0; k < WK_COUNT_OF(stages); k++)
        if (used[k])
            add_key(out, stages[k].style, stages[k].name);

    bool shares = most > least * WK_PLOT_WIDE_RANGE;
    wk_axis x = wk_axis_plain(shares ? 1 : most, LEFT, RIGHT);
    double pitch = count > 12 ? 20 : 32;
    double bottom = CURVE_TOP + pitch * (double)count + 6;
    open_chart(out, bottom, "Where the time goes", level_name(report));
    add_bottom_axis(out, &x, CURVE_TOP, bottom, shares ? percentage : wk_chart_duration,
                    shares ? "Share of the mean latency" : "Mean latency");
    for (size_t i = 0; i < count; i++) {
        bar b = bar_of(report, &rows[i]);
        double top = CURVE_TOP + pitch * (double)i + 6;
        double height = pitch - 6;
        double end = wk_axis_place(&x, shares ? 1 : (double)rows[i].latency_ns);
        wk_plot_text(out, "end", LEFT - 8, top + height / 2 + 4,
                     wk_chart_amount(rows[i].level).text);
        add_bar(out, &b, end - LEFT, top, height);
        wk_plot_text(out, "level", end + 8, top + height / 2 + 4,
                     wk_chart_duration((double)rows[i].latency_ns).text);
    }
    wk_buf_add_text(out, "</svg></div>\n");
}
