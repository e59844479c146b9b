/* tune_report.c: what `whelk tune` tells a person: a line for each config and each re-run, on a
 * terminal a line of progress beneath them, and the verdict. */
#include "base/clock.h"
#include "cli/terminal.h"
#include "cli/tune.h"
#include "perf/chart.h"

#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_WIDTH 20
#define REDRAW_NS (100 * WK_MS)
#define NOISY_PERCENT 25
#define FEW_ANSWERS 100 /* for a p99 */
#define CHEAP_RATE                                                                                 \
    100000.0 /* requests each second, beyond which the network is the larger cost                  \
              */

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static wk_perf_number duration(uint64_t ns)
{
    return wk_chart_duration((double)ns);
}

/* ---- The line of progress ---- */

void wk_tune_reporter_start(wk_tune_reporter *reporter, const wk_tune_options *options,
                            const wk_rig *rig)
{
    const char *kind = getenv("TERM");
    *reporter = (wk_tune_reporter){
        .options = options,
        .rig = rig,
        .is_terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0),
        .start_ns = wk_now_ns(),
        .activity = "loading the present config",
    };
    fputs("Tuning '", stderr);
    wk_terminal_print(stderr, wk_str_of(rig->subject->name));
    fputs("' for the highest throughput", stderr);
    if (options->wishes.goal_ns)
        fprintf(stderr, " with a p99 of at most %s", duration(options->wishes.goal_ns).text);
    fprintf(stderr, ", for up to %" PRIu64 " s\n", options->wishes.budget_ns / WK_SECOND);
}

void wk_tune_report_clear(wk_tune_reporter *reporter)
{
    if (reporter->has_status)
        fputs("\r\033[K", stderr);
    reporter->has_status = false;
}

void wk_tune_report_tick(void *context)
{
    wk_tune_reporter *reporter = context;
    uint64_t now_ns = wk_now_ns();
    if (!reporter->is_terminal || reporter->options->verbose ||
        (reporter->has_status && now_ns - reporter->drawn_ns < REDRAW_NS))
        return;
    uint64_t budget_ns = reporter->options->wishes.budget_ns;
    uint64_t spent_ns = WK_MIN(now_ns - reporter->start_ns, budget_ns);
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', spent_ns / (budget_ns / BAR_WIDTH));
    char line[128];
    (void)snprintf(line, sizeof line, "[%s] %" PRIu64 " of %" PRIu64 " s, %s", bar,
                   spent_ns / WK_SECOND, budget_ns / WK_SECOND, reporter->activity);
    struct winsize size = {0}; /* a line that wraps cannot be overwritten */
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : (int)sizeof line, line);
    reporter->has_status = true;
    reporter->drawn_ns = now_ns;
}

void wk_tune_report_note(void *context, const char *text)
{
    wk_tune_report_clear(context);
    wk_terminal_note("%s", text);
}

/* ---- Configs and re-runs ---- */

static const char *engine_of(const wk_rig *rig, const wk_knobs *knobs)
{
    const char *backend = rig->subject->served->backend;
    if (strcmp(backend, "onnxruntime") != 0)
        return backend;
    bool is_present = knobs->openvino == rig->subject->space.present.openvino;
    return (is_present ? wk_rig_runs_openvino(rig) : knobs->openvino) ? "OpenVINO" : "ONNX Runtime";
}

static void print_cell(wk_str text, int width)
{
    fprintf(stderr, "%*s", WK_MAX(width - (int)wk_terminal_width(text), 1), "");
    wk_terminal_print(stderr, text);
}

static void print_count(uint64_t count, bool is_shown, int width)
{
    print_cell(wk_str_of(is_shown ? wk_chart_amount((double)count).text : "-"), width);
}

static void print_heading(const wk_tune_space *space)
{
    fprintf(stderr, "%u CPU%s, requests of %u row%s\n\n", space->cpus, plural(space->cpus),
            space->rows, plural(space->rows));
    fputs("  #        engine instances threads batch   delay    infer/s      p99 in flight\n",
          stderr);
}

static void print_trial(const wk_tune_reporter *reporter, const wk_tune_outcome *so_far)
{
    size_t index = so_far->trial_count - 1;
    const wk_tune_trial *trial = &so_far->trials[index];
    const wk_knobs *knobs = &trial->knobs;
    fprintf(stderr, "%3zu", index + 1);
    print_cell(wk_str_of(engine_of(reporter->rig, knobs)), 14);
    print_count(knobs->instances, true, 10);
    print_count(knobs->threads, knobs->threads, 8);
    print_count(knobs->batch, knobs->batch > so_far->space.rows, 6);
    print_cell(wk_str_of(knobs->delay_us ? duration(knobs->delay_us * WK_US).text : "-"), 8);
    if (trial->error) {
        fputs(trial->error->code == WK_TUNE_DIFFERENT ? "  outputs differ: " : "  left out: ",
              stderr);
        wk_terminal_print_lines(stderr, wk_str_of(trial->error->message), 6);
        return;
    }
    print_cell(wk_str_of(wk_chart_amount(trial->best.throughput).text), 11);
    print_cell(wk_str_of(duration(trial->best.p99_ns).text), 9);
    print_count(trial->best.level, true, 10);
    fprintf(stderr, "%s%s\n",
            !index                    ? "  present"
            : index == so_far->leader ? "  leads"
                                      : "",
            wk_tune_meets(&trial->best, reporter->options->wishes.goal_ns) ? ""
                                                                           : "  over the goal");
}

static void print_point(const wk_tune_point *point)
{
    fprintf(stderr, "%s infer/s at a p99 of %s", wk_chart_amount(point->throughput).text,
            duration(point->p99_ns).text);
}

static void print_round(const wk_tune_outcome *so_far)
{
    const wk_tune_point *round = so_far->rounds[so_far->round_count - 1];
    fprintf(stderr, "%sre-run %zu: present ", so_far->round_count == 1 ? "\n" : "",
            so_far->round_count);
    print_point(&round[0]);
    fprintf(stderr, "; #%zu ", so_far->leader + 1);
    print_point(&round[1]);
    fputc('\n', stderr);
}

void wk_tune_report_event(void *context, wk_tune_event event, const wk_tune_outcome *so_far)
{
    wk_tune_reporter *reporter = context;
    wk_tune_report_clear(reporter);
    switch (event) {
    case WK_TUNE_TRIAL_BEGAN:
        if (so_far->trial_count == 1)
            print_heading(&so_far->space);
        (void)snprintf(reporter->activity, sizeof reporter->activity, "trying #%zu",
                       so_far->trial_count);
        break;
    case WK_TUNE_TRIAL_ENDED:
        print_trial(reporter, so_far);
        break;
    case WK_TUNE_TRIAL_FELL:
        wk_terminal_note("#%zu is left out after all: %s", so_far->leader + 1,
                         so_far->trials[so_far->leader].error->message);
        break;
    case WK_TUNE_ROUND_BEGAN:
        (void)snprintf(reporter->activity, sizeof reporter->activity,
                       "re-running #%zu against the present config", so_far->leader + 1);
        break;
    case WK_TUNE_ROUND_ENDED:
        print_round(so_far);
    }
}

/* ---- The outcome ---- */

static void add_label(const wk_rig *rig, const wk_knobs *knobs, wk_buf *out)
{
    wk_buf_addf(out, "%s, %u instance%s", engine_of(rig, knobs), knobs->instances,
                plural(knobs->instances));
    if (knobs->threads)
        wk_buf_addf(out, ", %u thread%s", knobs->threads, plural(knobs->threads));
    if (knobs->batch > rig->subject->space.rows)
        wk_buf_addf(out, ", batches of %u", knobs->batch);
    if (knobs->delay_us)
        wk_buf_addf(out, ", a delay of %s", duration(knobs->delay_us * WK_US).text);
}

wk_error *wk_tune_report_picture(const wk_tune_reporter *reporter, const wk_tune_outcome *outcome,
                                 wk_tune_picture *out)
{
    const wk_subject *subject = reporter->rig->subject;
    *out = (wk_tune_picture){
        .outcome = outcome, .goal_ns = reporter->options->wishes.goal_ns, .model = subject->name};
    for (size_t i = 0; i < outcome->trial_count; i++) {
        wk_buf label = {0};
        add_label(reporter->rig, &outcome->trials[i].knobs, &label);
        out->labels[i] = label.failed ? NULL : wk_arena_text(subject->arena, wk_buf_str(&label));
        wk_buf_fini(&label);
        if (!out->labels[i])
            return wk_error_no_memory();
    }
    return NULL;
}

static void print_config(const wk_tune_picture *picture, const char *title, size_t index)
{
    fprintf(stderr, "%-12s", title);
    print_point(&picture->outcome->trials[index].best);
    fprintf(stderr, " (#%zu: ", index + 1);
    wk_terminal_print(stderr, wk_str_of(picture->labels[index]));
    fputs(")\n", stderr);
}

static double percent(double logarithm)
{
    return 100 * expm1(logarithm);
}

static void print_win(const wk_tune_picture *picture)
{
    const wk_tune_outcome *outcome = picture->outcome;
    const wk_tune_point *present = &outcome->trials[0].best;
    const wk_tune_point *best = &outcome->trials[outcome->leader].best;
    bool meets = wk_tune_meets(best, picture->goal_ns);
    fprintf(stderr, "Use #%zu: ", outcome->leader + 1);
    if (meets && wk_tune_meets(present, picture->goal_ns))
        fprintf(stderr, "it has %.2f times the throughput", best->throughput / present->throughput);
    else
        fputs(meets ? "it meets the goal, which the present config misses" : "it has a lower p99",
              stderr);
    fprintf(stderr, ", confirmed in %zu re-runs.\n", outcome->round_count);
}

static void print_verdict(const wk_tune_picture *picture)
{
    const wk_tune_outcome *outcome = picture->outcome;
    size_t number = outcome->leader + 1;
    if (outcome->verdict == WK_TUNE_CONFIRMED)
        print_win(picture);
    else if (wk_tune_advice(outcome))
        fprintf(stderr, "Interrupted: #%zu is the best so far, and is not confirmed.\n", number);
    else if (outcome->verdict == WK_TUNE_UNCONFIRMED)
        fprintf(stderr,
                "Keep the present config: #%zu looked better, but no time was left to confirm "
                "that.\n",
                number);
    else if (outcome->verdict == WK_TUNE_WITHIN_NOISE && outcome->gain <= 0)
        fprintf(stderr, "Keep the present config: in %zu re-runs #%zu was no better.\n",
                outcome->round_count, number);
    else if (outcome->verdict == WK_TUNE_WITHIN_NOISE)
        fprintf(stderr,
                "Keep the present config: in %zu re-runs #%zu gained %.0f%%, and it takes %.0f%% "
                "to stand out from the noise.\n",
                outcome->round_count, number, percent(outcome->gain), percent(outcome->noise));
    else if (outcome->trial_count > 1)
        fprintf(stderr, "Keep the present config: no other is better, of %zu tried.\n",
                outcome->trial_count - 1);
    else
        fputs("Keep the present config: no other was tried.\n", stderr);
}

static void print_remarks(const wk_tune_reporter *reporter, const wk_tune_outcome *outcome)
{
    const wk_tune_wishes *wishes = &reporter->options->wishes;
    const wk_tune_point *chosen = &outcome->trials[wk_tune_advice(outcome)].best;
    bool is_cut = !outcome->is_exhausted && outcome->trial_count < wishes->max_trials;
    if (!outcome->is_interrupted && (is_cut || outcome->verdict == WK_TUNE_UNCONFIRMED))
        wk_terminal_note("the time was too short to finish; --time-budget-secs gives more");
    if (outcome->verdict == WK_TUNE_WITHIN_NOISE && percent(outcome->noise) > NOISY_PERCENT)
        wk_terminal_note("the re-runs vary widely; a machine with nothing else to do tells more");
    if (!wk_tune_meets(chosen, wishes->goal_ns))
        wk_terminal_note("the goal of %s is not met, even with one request at a time",
                         duration(wishes->goal_ns).text);
    else if (wishes->goal_ns && !reporter->rig->subject->goal_ns)
        wk_terminal_note("that holds with up to %u request%s in flight. To have what would be "
                         "late refused beyond that, set the parameter whelk.latency_goal_ms",
                         chosen->level, plural(chosen->level));
    if (wishes->goal_ns && chosen->count < FEW_ANSWERS)
        wk_terminal_note("a measurement had only %" PRIu64 " request%s, so its p99 is rough; a "
                         "larger %s steadies it",
                         chosen->count, plural(chosen->count),
                         wishes->window_ns ? "--window-ms" : "--time-budget-secs");
    if (chosen->throughput / outcome->space.rows > CHEAP_RATE)
        wk_terminal_note("this model costs less than the network will, which these figures leave "
                         "out; whelk perf measures both");
}

void wk_tune_report_outcome(const wk_tune_reporter *reporter, const wk_tune_picture *picture)
{
    const wk_tune_outcome *outcome = picture->outcome;
    const char *plain = getenv("NO_COLOR");
    wk_buf chart = {0};
    wk_tune_draw_text(picture, reporter->is_terminal && !(plain && *plain), &chart);
    fprintf(stderr, "\n%s\n", wk_buf_text(&chart));
    wk_buf_fini(&chart);
    print_config(picture, "Present:", 0);
    if (outcome->leader)
        print_config(picture, wk_tune_advice(outcome) ? "Best:" : "Challenger:", outcome->leader);
    print_verdict(picture);
    print_remarks(reporter, outcome);
}
