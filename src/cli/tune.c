/* tune.c: the course of `whelk tune`. Only the config goes to standard output. This process loads
 * no model and starts no thread. */
#include "cli/tune.h"

#include "base/file.h"
#include "cli/process.h"
#include "cli/terminal.h"
#include "tune/save.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define EXIT_GOAL_MISSED 2
#define EXIT_INTERRUPTED 130

typedef struct {
    wk_arena arena;
    wk_tune_options options;
    wk_subject subject;
    wk_settings settings;
    wk_rig rig;
    wk_tune_reporter reporter;
    wk_tune_outcome outcome;
    wk_tune_picture picture;
} run;

static wk_error *check_files(const run *r)
{
    if (r->options.chart_path)
        WK_TRY(wk_error_wrap(wk_save_check(r->options.chart_path), "--chart"));
    if (!r->options.writes)
        return NULL;
    if (r->subject.config_path)
        return wk_error_wrap(wk_save_check(r->subject.config_path), "--write");
    return wk_errorf(WK_INVALID_ARG,
                     "--write: a model that is one file has no config.pbtxt; put it into a model's "
                     "folder, as in models/%s/1/model.onnx, and tune models/%s",
                     r->subject.name, r->subject.name);
}

/* The signals stay blocked to the end, so that none comes between the steps of a write. */
static wk_error *search(run *r)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, how a worker ended could not be learned */
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        return wk_errorf(WK_INTERNAL, "cannot watch for signals: %s", strerror(errno));
    wk_process_allow_files();
    r->rig = (wk_rig){.subject = &r->subject,
                      .data = &r->options.data,
                      .tolerance = r->options.tolerance,
                      .setting = {.options = r->settings.options,
                                  .model = r->subject.name,
                                  .shows_log = r->options.verbose,
                                  .signals = fd,
                                  .tick = wk_tune_report_tick,
                                  .context = &r->reporter},
                      .note = wk_tune_report_note};
    wk_tune_meter meter = wk_rig_meter(&r->rig);
    wk_tune_observer observer = {&r->reporter, wk_tune_report_event};
    wk_tune_reporter_start(&r->reporter, &r->options, &r->rig);
    wk_error *err = wk_tune_search(&r->options.wishes, &meter, &observer, &r->outcome);
    wk_tune_report_clear(&r->reporter);
    close(fd);
    r->outcome.is_interrupted |= err && err->code == WK_TUNE_INTERRUPTED;
    if (err && err->code == WK_TUNE_OVERDUE)
        return wk_error_append(err, " before anything was measured; raise --time-budget-secs");
    return err;
}

static wk_error *write_chart(const run *r)
{
    wk_buf svg = {0};
    wk_tune_draw_svg(&r->picture, &svg);
    wk_error *err =
        svg.failed ? wk_error_no_memory() : wk_save_file(r->options.chart_path, wk_buf_str(&svg));
    wk_buf_fini(&svg);
    if (!err)
        wk_terminal_note("the chart is in '%s'", r->options.chart_path);
    return err;
}

static wk_error *write_config(const run *r, wk_str text)
{
    const wk_subject *subject = &r->subject;
    bool is_confirmed = r->outcome.verdict == WK_TUNE_CONFIRMED;
    if (!subject->config_path && wk_tune_advice(&r->outcome))
        wk_terminal_note("to use it, save it as models/%s/config.pbtxt, with the model as "
                         "models/%s/1/%s",
                         subject->name, subject->name,
                         strcmp(subject->served->backend, "onnxruntime") == 0
                             ? "model.onnx"
                             : wk_path_name(subject->source));
    else if (!r->options.writes && is_confirmed)
        wk_terminal_note("no config was changed; --write does that");
    else if (r->options.writes && (!is_confirmed || r->outcome.is_interrupted))
        wk_terminal_note("'%s' is not changed", subject->config_path);
    if (!r->options.writes || !is_confirmed || r->outcome.is_interrupted)
        return NULL;
    const char *backup;
    WK_TRY(wk_save_config(subject, text, &backup));
    wk_terminal_note("wrote '%s'", subject->config_path);
    if (backup)
        wk_terminal_note("the old config is in '%s'", backup);
    return NULL;
}

static wk_error *deliver(run *r)
{
    wk_edit advised;
    const wk_knobs *knobs = &r->outcome.trials[wk_tune_advice(&r->outcome)].knobs;
    WK_TRY(wk_subject_apply(&r->subject, knobs, &r->arena, &advised));
    WK_TRY(wk_tune_report_picture(&r->reporter, &r->outcome, &r->picture));
    wk_str text = advised.source.text;
    if (isatty(STDOUT_FILENO)) { /* a comment may hold anything */
        fputc('\n', stdout);
        for (wk_str rest = text; rest.len;) {
            wk_buf line = {0};
            wk_add_harmless(wk_str_cut(&rest, '\n'), &line);
            puts(wk_buf_text(&line));
            wk_buf_fini(&line);
        }
    } else {
        (void)fwrite(text.ptr, 1, text.len, stdout);
    }
    fflush(stdout);
    wk_tune_report_outcome(&r->reporter, &r->picture);

    wk_error *err = write_config(r, text);
    wk_error *of_chart = r->options.chart_path ? write_chart(r) : NULL;
    if (err && of_chart)
        wk_terminal_report(of_chart);
    return err ? err : of_chart;
}

static wk_error *tune(run *r, char **argv)
{
    WK_TRY(wk_tune_options_parse(argv, &r->arena, &r->options));
    if (r->options.help) {
        wk_tune_options_describe(stdout);
        return NULL;
    }
    WK_TRY(wk_subject_find(&r->subject, r->options.path, r->options.config_name, &r->arena));
    WK_TRY(check_files(r));
    if (!r->options.wishes.goal_ns)
        r->options.wishes.goal_ns = r->subject.goal_ns;
    WK_TRY(wk_tune_options_for_server(&r->options, &r->subject, &r->settings));
    WK_TRY(search(r));
    return deliver(r);
}

static int status_of(const run *r)
{
    const wk_tune_outcome *outcome = &r->outcome;
    const wk_tune_point *advised = &outcome->trials[wk_tune_advice(outcome)].best;
    return r->options.help || wk_tune_meets(advised, r->options.wishes.goal_ns) ? EXIT_SUCCESS
                                                                                : EXIT_GOAL_MISSED;
}

int wk_tune_main(int argc, char **argv)
{
    (void)argc;
    run *r = wk_zalloc(sizeof *r);
    if (!r)
        return wk_terminal_finish(wk_error_no_memory(), EXIT_FAILURE);
    wk_error *err = tune(r, argv);
    int status = wk_terminal_finish(err, status_of(r));
    if (r->outcome.is_interrupted)
        status = EXIT_INTERRUPTED;
    wk_tune_outcome_fini(&r->outcome);
    wk_rig_fini(&r->rig);
    wk_settings_fini(&r->settings);
    wk_arena_fini(&r->arena);
    free(r);
    return status;
}
