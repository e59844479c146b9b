/* draw.c: see draw.h. The present config and the leader are curves, and all else is dots. */
#include "tune/draw.h"

#include "perf/chart.h"
#include "perf/plot.h"

#include <math.h>

typedef enum {
    OTHER,
    PRESENT,
    LEADER,
} role;

typedef struct {
    wk_axis x;
    wk_axis y;
    bool shows_goal;
} frame;

static role role_of(const wk_tune_outcome *outcome, size_t trial)
{
    return trial == 0 ? PRESENT : trial == outcome->leader ? LEADER : OTHER;
}

static const char *name_of(const wk_tune_outcome *outcome, role kind)
{
    if (kind == LEADER)
        return wk_tune_advice(outcome) ? "best" : "challenger";
    return kind == PRESENT ? "present" : "others";
}

static size_t point_count(const wk_tune_trial *trial)
{
    return trial->error ? 0 : trial->curve.count;
}

/* The place after the curve's last is that of the trial's result. */
static const wk_tune_point *point_at(const wk_tune_trial *trial, size_t index)
{
    return index < trial->curve.count ? &trial->curve.levels[index].point : &trial->best;
}

static frame frame_of(const wk_tune_picture *picture, double left, double right, double bottom,
                      double top)
{
    const wk_tune_outcome *outcome = picture->outcome;
    double least = INFINITY;
    double most = 1;
    double fastest = 0;
    for (size_t i = 0; i < outcome->trial_count; i++) {
        for (size_t k = 0; !outcome->trials[i].error && k <= outcome->trials[i].curve.count; k++) {
            const wk_tune_point *point = point_at(&outcome->trials[i], k);
            least = fmin(least, fmax((double)point->p99_ns, 1));
            most = fmax(most, (double)point->p99_ns);
            fastest = fmax(fastest, point->throughput);
        }
    }
    double goal = (double)picture->goal_ns;
    frame f = {.shows_goal = goal >= least / 10 && goal <= most * 2};
    if (f.shows_goal) {
        least = fmin(least, goal);
        most = fmax(most, goal);
    }
    f.x = wk_axis_plain(fastest, left, right);
    f.y = most > least * WK_PLOT_WIDE_RANGE ? wk_axis_logarithmic(least, most, bottom, top)
                                            : wk_axis_plain(most, bottom, top);
    return f;
}

/* ---- For a terminal ---- */

#define COLUMNS 61 /* 60 divides by any number of ticks */
#define MOST_ROWS 25
#define LABEL_WIDTH 9

static const struct {
    char mark;
    const char *colour;
} marks[] = {[OTHER] = {'.', "2"}, [PRESENT] = {'o', "33"}, [LEADER] = {'#', "1;34"}};

static void add_mark(char mark, bool has_colours, wk_buf *out)
{
    for (size_t i = 0; has_colours && i < WK_COUNT_OF(marks); i++) {
        if (marks[i].mark == mark) {
            wk_buf_addf(out, "\033[%sm%c\033[0m", marks[i].colour, mark);
            return;
        }
    }
    wk_buf_add_char(out, mark);
}

static void mark_points(const wk_tune_outcome *outcome, const frame *f, char cells[][COLUMNS])
{
    for (role kind = OTHER; kind <= LEADER; kind++) {
        for (size_t i = 0; i < outcome->trial_count; i++) {
            const wk_tune_trial *trial = &outcome->trials[i];
            for (size_t k = 0;
                 role_of(outcome, i) == kind && k < point_count(trial) + (kind != OTHER); k++) {
                const wk_tune_point *point = point_at(trial, k);
                cells[lround(wk_axis_place(&f->y, (double)point->p99_ns))]
                     [lround(wk_axis_place(&f->x, point->throughput))] = marks[kind].mark;
            }
        }
    }
}

static void add_row(const char *label, const char *cells, bool has_colours, wk_buf *out)
{
    int bytes = LABEL_WIDTH + (strstr(label, "µ") != NULL);
    wk_buf_addf(out, "%*s %c", bytes, label, *label ? '+' : '|');
    size_t length = COLUMNS;
    while (length && cells[length - 1] == ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        add_mark(cells[i], has_colours, out);
}

static void add_scale(const wk_axis *x, wk_buf *out)
{
    int pitch = (COLUMNS - 1) / x->steps;
    wk_buf_addf(out, "%*s", LABEL_WIDTH + 2, "");
    for (int i = 0; i < COLUMNS; i++)
        wk_buf_add_char(out, i % pitch ? '-' : '+');
    wk_buf_add_char(out, '\n');
    for (int i = 0, column = 0; i <= x->steps; i++) {
        wk_perf_number name = wk_chart_amount(wk_axis_tick(x, i));
        int end = LABEL_WIDTH + 3 + i * pitch + (int)strlen(name.text) / 2;
        wk_buf_addf(out, "%*s", end - column, name.text);
        column = end;
    }
    wk_buf_addf(out, "\n%*s\n", LABEL_WIDTH + 2 + COLUMNS, "inferences per second");
}

void wk_tune_draw_text(const wk_tune_picture *picture, bool has_colours, wk_buf *out)
{
    const wk_tune_outcome *outcome = picture->outcome;
    frame f = frame_of(picture, 0, COLUMNS - 1, 0, 0);
    int pitch = WK_MAX(12 / f.y.steps, 1);
    int last_row = pitch * f.y.steps;
    f.y.from = last_row;
    char cells[MOST_ROWS][COLUMNS];
    memset(cells, ' ', sizeof cells);
    long goal_row = f.shows_goal ? lround(wk_axis_place(&f.y, (double)picture->goal_ns)) : -1;
    if (goal_row >= 0)
        memset(cells[goal_row], '-', COLUMNS);
    mark_points(outcome, &f, cells);

    wk_buf_addf(out, "%*s", LABEL_WIDTH, "p99");
    for (int kind = LEADER; kind >= OTHER; kind--) {
        if (kind == LEADER && !outcome->leader)
            continue;
        wk_buf_add_text(out, "     ");
        add_mark(marks[kind].mark, has_colours, out);
        wk_buf_addf(out, " %s", name_of(outcome, (role)kind));
    }
    wk_buf_add_char(out, '\n');
    for (int row = 0; row <= last_row; row++) {
        wk_perf_number label = wk_chart_duration(wk_axis_tick(&f.y, (last_row - row) / pitch));
        add_row(row % pitch ? "" : label.text, cells[row], has_colours, out);
        wk_buf_add_text(out, row == goal_row ? " goal\n" : "\n");
    }
    add_scale(&f.x, out);
}

/* ---- As SVG ---- */

#define LEFT 84.0
#define RIGHT 836.0
#define TOP 132.0
#define BOTTOM 480.0

static const char *const classes[] = {[OTHER] = "other", [PRESENT] = "present", [LEADER] = "best"};

static const char opening[] =
    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"900\" height=\"540\" "
    "viewBox=\"0 0 900 540\" role=\"img\" data-format=\"whelk tune 1\">\n"
    "<style>\n"
    "text{font:13px system-ui,sans-serif;fill:#5b6676}.middle{text-anchor:middle}"
    ".end{text-anchor:end}\n"
    ".title{font-weight:600}.head{font-size:18px;font-weight:600;fill:#1b2330}.key{fill:#1b2330}\n"
    ".grid{stroke:#e2e6ec}.axis{stroke:#5b6676}.goal{stroke:#a84300;stroke-dasharray:6 4}\n"
    "polyline{fill:none;stroke-width:2;stroke-linejoin:round}\n"
    ".other{fill:#b8c2cf;stroke:#b8c2cf}.present{fill:#e08a1e;stroke:#e08a1e}"
    ".best{fill:#2a78d6;stroke:#2a78d6}\n"
    ".ring{fill:none;stroke-width:2}\n"
    "</style>\n"
    "<rect width=\"900\" height=\"540\" fill=\"#fff\"/>\n";

static void add_grid(const frame *f, wk_buf *out)
{
    for (int i = 0; i <= f->x.steps; i++) {
        double value = wk_axis_tick(&f->x, i);
        double at = wk_axis_place(&f->x, value);
        wk_plot_rule(out, i ? "grid" : "axis", at, TOP, at, BOTTOM);
        wk_plot_text(out, "middle", at, BOTTOM + 19, wk_chart_amount(value).text);
    }
    for (int i = 0; i <= f->y.steps; i++) {
        double value = wk_axis_tick(&f->y, i);
        double at = wk_axis_place(&f->y, value);
        wk_plot_rule(out, i ? "grid" : "axis", LEFT, at, RIGHT, at);
        wk_plot_text(out, "end", LEFT - 8, at + 4, wk_chart_duration(value).text);
    }
    wk_plot_text(out, "middle title", (LEFT + RIGHT) / 2, BOTTOM + 44, "Inferences per second");
    wk_plot_text(out, "title", 20, TOP - 16,
                 f->y.logarithmic ? "p99 latency, on a logarithmic scale" : "p99 latency");
}

static void add_figures(const wk_tune_picture *picture, size_t index, const wk_tune_point *point,
                        wk_buf *out)
{
    wk_plot_escape(out, wk_str_of(picture->labels[index]));
    wk_buf_addf(out, ": %s infer/s at a p99 of %s", wk_chart_amount(point->throughput).text,
                wk_chart_duration((double)point->p99_ns).text);
}

static void add_trial(const wk_tune_picture *picture, const frame *f, size_t index, wk_buf *out)
{
    const wk_tune_trial *trial = &picture->outcome->trials[index];
    role kind = role_of(picture->outcome, index);
    size_t count = point_count(trial);
    wk_buf_addf(out, "<g class=\"%s\">\n", classes[kind]);
    for (size_t i = 0; kind != OTHER && i < count; i++)
        wk_buf_addf(out, "%s%.1f,%.1f%s", i ? " " : "<polyline points=\"",
                    wk_axis_place(&f->x, point_at(trial, i)->throughput),
                    wk_axis_place(&f->y, (double)point_at(trial, i)->p99_ns),
                    i + 1 < count ? "" : "\"/>\n");
    for (size_t i = 0; i < count + (kind != OTHER); i++) {
        const wk_tune_point *at = point_at(trial, i);
        double x = wk_axis_place(&f->x, at->throughput);
        double y = wk_axis_place(&f->y, (double)at->p99_ns);
        wk_buf_addf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" %s><title>", x, y,
                    kind == OTHER ? "r=\"2.5\""
                    : i < count   ? "r=\"3.5\""
                                  : "r=\"8\" class=\"ring\"");
        add_figures(picture, index, at, out);
        wk_buf_addf(out, ", with %u in flight</title></circle>\n", at->level);
    }
    wk_buf_add_text(out, "</g>\n");
}

static void add_key(const wk_tune_picture *picture, role kind, double y, wk_buf *out)
{
    const wk_tune_outcome *outcome = picture->outcome;
    size_t index = kind == LEADER ? outcome->leader : 0;
    wk_buf_addf(out,
                "<circle class=\"%s\" cx=\"25\" cy=\"%.1f\" r=\"4\"/>"
                "<text class=\"key\" x=\"38\" y=\"%.1f\">%s: ",
                classes[kind], y - 4, y, name_of(outcome, kind));
    if (kind == OTHER)
        wk_buf_add_text(out, "the rest that were measured. A dot is a number of requests in "
                             "flight, and a ring a result");
    else
        add_figures(picture, index, &outcome->trials[index].best, out);
    wk_buf_add_text(out, "</text>\n");
}

void wk_tune_draw_svg(const wk_tune_picture *picture, wk_buf *out)
{
    const wk_tune_outcome *outcome = picture->outcome;
    frame f = frame_of(picture, LEFT, RIGHT, BOTTOM, TOP);
    wk_buf_add_text(out, opening);
    wk_buf_add_text(out, "<text class=\"head\" x=\"20\" y=\"30\">");
    wk_plot_escape(out, wk_str_of(picture->model));
    wk_buf_add_text(out, ": throughput against latency</text>\n");
    for (int kind = outcome->leader ? LEADER : PRESENT, y = 54; kind >= OTHER; kind--, y += 19)
        add_key(picture, (role)kind, y, out);
    add_grid(&f, out);
    if (f.shows_goal) {
        double at = wk_axis_place(&f.y, (double)picture->goal_ns);
        wk_plot_rule(out, "goal", LEFT, at, RIGHT, at);
        wk_plot_text(out, "title", RIGHT + 8, at + 4, "goal");
    }
    for (role kind = OTHER; kind <= LEADER; kind++)
        for (size_t i = 0; i < outcome->trial_count; i++)
            if (role_of(outcome, i) == kind)
                add_trial(picture, &f, i, out);
    wk_buf_add_text(out, "</svg>\n");
}
