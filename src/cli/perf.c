/* perf.c: runs a sweep against a real server and a real clock, and shows it as it goes. */
#include "cli/perf.h"

#include "base/clock.h"
#include "cli/process.h"
#include "cli/remote.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"
#include "perf/load.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define TICK_NS (100 * WK_MS)
#define RUN_IN_PARTS 5               /* a level runs for this part of a window before it counts */
#define FAREWELL_NS (3 * WK_SECOND)  /* for the last requests in flight */
#define PATIENCE_NS (10 * WK_SECOND) /* after Ctrl-C */
#define BAR_WIDTH 16
#define EXIT_UNSTABLE 2

typedef struct {
    wk_arena arena;
    wk_perf_options options;
    wk_stop_signal *stop;
    wk_remote remote;
    wk_perf_model model;
    wk_perf_requests requests;
    wk_load *load;
    wk_perf_report report;

    double level;
    uint64_t window_start_ns;
    wk_perf_stats *totals; /* at that moment */
    wk_tally *run_in;
    bool has_terminal;
    bool shows_progress;
    wk_buf text;
} run;

/* ---- The terminal ---- */

static void clear_progress(run *r)
{
    if (r->shows_progress)
        fputs("\r\033[K", stderr);
    r->shows_progress = false;
}

/* Prints r->text, and empties it. */
static void say(run *r, FILE *out)
{
    clear_progress(r);
    for (wk_str rest = wk_buf_str(&r->text); rest.len; fputc('\n', out))
        wk_terminal_print(out, wk_str_cut(&rest, '\n'));
    fflush(out);
    r->text.len = 0;
}

/* The same as one line that the next replaces, so it must not wrap. */
static void show_progress(run *r)
{
    struct winsize size = {0};
    int room = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
    fprintf(stderr, "\r%.*s\033[K", room, wk_buf_text(&r->text));
    r->shows_progress = true;
    r->text.len = 0;
}

static void show_window(run *r, unsigned trial, uint64_t end_ns)
{
    const wk_perf_settings *settings = &r->options.settings;
    double elapsed_ns = (double)(wk_now_ns() - r->window_start_ns + 1);
    double done = elapsed_ns / (double)(end_ns - r->window_start_ns);
    wk_buf_add_text(&r->text, "  [");
    for (int i = 0; i < BAR_WIDTH; i++)
        wk_buf_add_char(&r->text, i < done * BAR_WIDTH ? '#' : '.');
    if (trial)
        wk_buf_addf(&r->text, "] window %u of at most %u", trial, (unsigned)settings->max_trials);
    else
        wk_buf_add_text(&r->text, "] warming up");
    wk_buf_addf(&r->text, ", %.0f infer/sec",
                (double)wk_load_count(r->load) * settings->batch_size * WK_SECOND / elapsed_ns);
    show_progress(r);
}

/* ---- The meter ---- */

static wk_error *interrupted(void)
{
    return wk_errorf(WK_CANCELLED, "interrupted before anything was measured");
}

/* Takes err. The sweep takes WK_CANCELLED for the user's doing, so a server's must not reach it. */
static wk_error *as_failure(wk_error *err)
{
    if (err && err->code == WK_CANCELLED)
        err->code = WK_UNAVAILABLE;
    return err;
}

static wk_error *check_load(run *r)
{
    const wk_perf_settings *settings = &r->options.settings;
    wk_error *err = wk_load_failure(r->load);
    if (!err)
        return NULL;
    if (r->requests.uses_output_room && strstr(err->message, "shared memory"))
        err = wk_error_append(err, "; --output-shared-memory-size gives outputs more room");
    else if (!settings->data_path_count && !r->report.results.count && err->code != WK_UNAVAILABLE)
        err = wk_error_append(err, "; if the model refuses made-up inputs, give it real ones with "
                                   "--input-data");
    return as_failure(wk_error_wrap(err, "a request failed at %s %s",
                                    settings->mode == WK_PERF_CONCURRENCY ? "concurrency" : "rate",
                                    wk_perf_number_of(r->level).text));
}

static wk_error *let_run(run *r, unsigned trial, uint64_t duration_ns)
{
    uint64_t end_ns = r->window_start_ns + duration_ns;
    for (;;) {
        if (wk_stop_signal_wait(r->stop, WK_MIN(end_ns, wk_now_ns() + TICK_NS)))
            return interrupted();
        WK_TRY(check_load(r));
        if (wk_now_ns() >= end_ns)
            return NULL;
        if (r->has_terminal)
            show_window(r, trial, end_ns);
    }
}

/* False if requests are still in flight at the deadline; with WK_NEVER, at Ctrl-C. */
static bool drain(run *r, uint64_t deadline_ns)
{
    uint64_t shown_ns = wk_now_ns();
    for (size_t left; (left = wk_load_stop(r->load));) {
        uint64_t now_ns = wk_now_ns();
        if (deadline_ns == WK_NEVER ? wk_stop_signal_wait(r->stop, 0) != 0 : now_ns > deadline_ns)
            return false;
        if (r->has_terminal && now_ns > shown_ns + TICK_NS) {
            wk_buf_addf(&r->text, "  waiting for %zu requests to end", left);
            show_progress(r);
            shown_ns = now_ns;
        }
        nanosleep(&(struct timespec){.tv_nsec = 2 * WK_MS}, NULL);
    }
    return true;
}

/* Ends one window and starts the next. Sets stats, unless NULL, to what the server did in it. */
static wk_error *turn_window(run *r, wk_tally *tally, wk_perf_stats *stats)
{
    wk_load_harvest(r->load, tally);
    r->window_start_ns = wk_now_ns();
    if (!r->model.has_statistics)
        return NULL;
    wk_perf_stats *now = stats ? stats : r->totals;
    WK_TRY(as_failure(wk_perf_stats_read(r->remote.client, &r->model, &r->arena, now)));
    for (size_t part = 0; stats && part < r->model.part_count; part++) {
        wk_perf_stats before = r->totals[part];
        r->totals[part] = stats[part];
        /* A model that is reloaded counts from 0 again. */
        bool restarted = stats[part].of[WK_STAT_REQUESTS] < before.of[WK_STAT_REQUESTS];
        for (size_t k = 0; !restarted && k < WK_STAT_COUNT; k++)
            stats[part].of[k] -= WK_MIN(stats[part].of[k], before.of[k]);
    }
    return NULL;
}

static wk_error *begin(void *context, double level)
{
    run *r = context;
    if (!drain(r, WK_NEVER))
        return interrupted();
    WK_TRY(check_load(r));
    r->level = level;
    wk_perf_print_level(&r->report, level, &r->text);
    say(r, stdout);
    wk_load_start(r->load, level);
    r->window_start_ns = wk_now_ns();
    WK_TRY(let_run(r, 0, r->options.settings.window_ms * WK_MS / RUN_IN_PARTS));
    return turn_window(r, r->run_in, NULL);
}

static wk_error *measure(void *context, unsigned trial, wk_perf_window *out)
{
    run *r = context;
    const wk_perf_settings *settings = &r->options.settings;
    WK_TRY(let_run(r, trial, settings->window_ms * WK_MS));
    WK_TRY(turn_window(r, &out->tally, out->stats));
    if (settings->verbose) {
        wk_perf_result result = wk_perf_result_of(settings, out);
        wk_perf_print_trial(&r->report, trial, &result, &r->text);
        say(r, stdout);
    }
    return NULL;
}

static void finish(void *context, const wk_perf_result *result)
{
    run *r = context;
    wk_perf_print_result(&r->report, result, &r->text);
    say(r, stdout);
    wk_perf_print_warnings(&r->report, result, &r->text);
    say(r, stderr);
    /* In case the run is killed. A failure will come again, and be reported, at its end. */
    wk_error_free(wk_perf_files_write(&r->options, &r->report, false));
}

/* ---- The command ---- */

static void give_up(void *unused)
{
    (void)unused;
    wk_terminal_note("the server does not answer; ending without it");
    _exit(EXIT_FAILURE);
}

static wk_error *prepare(run *r)
{
    const wk_perf_settings *settings = &r->options.settings;
    WK_TRY(wk_perf_files_check(&r->options));
    wk_process_allow_files();
    WK_TRY(wk_remote_open(&r->remote, &settings->client));
    WK_TRY(wk_perf_model_read(r->remote.client, settings->model, &r->arena, &r->model));
    WK_TRY(wk_perf_options_fit(&r->options, &r->model));
    wk_perf_data data = {.settings = settings, .config = r->model.config, .arena = &r->arena};
    WK_TRY(wk_perf_data_read(&data));

    r->totals = wk_arena_array(&r->arena, r->model.part_count, sizeof *r->totals);
    r->run_in = wk_arena_alloc(&r->arena, sizeof *r->run_in);
    if (!r->totals || !r->run_in)
        return wk_error_no_memory();
    wk_error *refusal = wk_perf_stats_read(r->remote.client, &r->model, &r->arena, r->totals);
    r->model.has_statistics = !refusal;
    if (refusal)
        wk_terminal_note("%s; the server's times will count as network time", refusal->message);
    wk_error_free(refusal);
    if (r->model.parts[0].cached)
        wk_terminal_note("the model has a response cache, which answers data that is sent again");

    /* Up to here there is nothing to undo, and Ctrl-C ends the process at once. The client's thread
     * takes no signals. */
    WK_TRY(wk_stop_signal_new(PATIENCE_NS, give_up, NULL, &r->stop));
    WK_TRY(wk_perf_requests_init(&r->requests, r->remote.client, &r->model, &data));
    wk_perf_options_review(&r->options, &data, &r->requests);
    return wk_load_new(settings, &r->model, &r->requests, &r->load);
}

static wk_error *sweep(run *r)
{
    r->report = (wk_perf_report){&r->options.settings, &r->model, .unix_ns = wk_unix_ns()};
    wk_perf_print_settings(&r->report, &r->text);
    say(r, stdout);
    wk_error *err =
        wk_perf_sweep(&r->options.settings, r->model.part_count,
                      &(wk_perf_meter){r, begin, measure, finish}, &r->arena, &r->report.results);
    wk_load_stop(r->load);
    clear_progress(r);
    if (!r->report.results.count)
        return err;
    if (err && err->code == WK_CANCELLED) {
        wk_terminal_note("interrupted; these are the results so far");
        wk_error_free(err);
        err = NULL;
    }
    wk_perf_print_summary(&r->report, &r->text);
    say(r, stdout);
    wk_error *unwritten = wk_perf_files_write(&r->options, &r->report, true);
    if (err && unwritten)
        wk_terminal_report(unwritten);
    return err ? err : unwritten;
}

static int perform(char **argv, const char *command, bool current_style)
{
    run r = {.has_terminal = isatty(STDERR_FILENO)};
    wk_error *err = wk_perf_options_parse(argv, current_style, &r.arena, &r.options);
    if (!err && r.options.help)
        wk_perf_options_describe(stdout, command);
    else if (!err)
        err = prepare(&r);
    if (r.load)
        err = sweep(&r);
    const wk_perf_results *results = &r.report.results;
    bool unstable = r.options.settings.current_style && results->count &&
                    results->items[0].verdict == WK_PERF_UNSTABLE;
    int status = wk_terminal_finish(err, unstable ? EXIT_UNSTABLE : EXIT_SUCCESS);

    if (r.load)
        drain(&r, wk_now_ns() + FAREWELL_NS);
    clear_progress(&r);
    wk_load_free(r.load);
    err = wk_perf_requests_fini(&r.requests, r.remote.client);
    if (err)
        status = wk_terminal_finish(err, status);
    wk_remote_close(&r.remote);
    wk_stop_signal_free(r.stop);
    wk_buf_fini(&r.text);
    wk_arena_fini(&r.arena);
    return status;
}

int wk_perf_main(int argc, char **argv)
{
    (void)argc;
    return perform(argv, "whelk perf", true);
}

int wk_perf_client_main(int argc, char **argv)
{
    (void)argc;
    return perform(argv, "perf_client", false);
}
