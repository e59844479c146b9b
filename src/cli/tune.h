/* tune.h: `whelk tune`, which finds a model's best config on this machine, and what its files
 * share. */
#pragma once

#include "cli/settings.h"
#include "tune/draw.h"
#include "tune/rig.h"

int wk_tune_main(int argc, char **argv);

/* ---- tune_options.c ---- */

typedef struct {
    const char *path;
    wk_tune_wishes wishes;
    wk_perf_settings data;
    double tolerance;
    const char *chart_path;  /* may be NULL, */
    const char *config_name; /* as may this */
    bool writes;
    bool verbose;
    bool help;
    char **server_flags; /* for wk_settings_parse; a NULL ends them */
    size_t server_flag_count;
} wk_tune_options;

/* *out borrows argv and arena. */
WK_NODISCARD wk_error *wk_tune_options_parse(char **argv, wk_arena *arena, wk_tune_options *out);

/* The settings of a server that has the subject, and loads it when it is asked to. Call
 * wk_settings_fini also after a failure. */
WK_NODISCARD wk_error *wk_tune_options_for_server(wk_tune_options *options,
                                                  const wk_subject *subject, wk_settings *out);

void wk_tune_options_describe(FILE *out);

/* ---- tune_report.c: all of it goes to standard error ---- */

typedef struct {
    const wk_tune_options *options;
    const wk_rig *rig;
    bool is_terminal;
    bool has_status; /* the terminal's last line is one that will be overwritten */
    uint64_t start_ns;
    uint64_t drawn_ns;
    char activity[48];
} wk_tune_reporter;

void wk_tune_reporter_start(wk_tune_reporter *reporter, const wk_tune_options *options,
                            const wk_rig *rig);

/* For the rig and the search. The context is a reporter. */
void wk_tune_report_tick(void *context);
void wk_tune_report_note(void *context, const char *text);
void wk_tune_report_event(void *context, wk_tune_event event, const wk_tune_outcome *so_far);

void wk_tune_report_clear(wk_tune_reporter *reporter);

/* The labels live in the subject's arena. */
WK_NODISCARD wk_error *wk_tune_report_picture(const wk_tune_reporter *reporter,
                                              const wk_tune_outcome *outcome, wk_tune_picture *out);

/* The chart, the verdict, and what to bear in mind. */
void wk_tune_report_outcome(const wk_tune_reporter *reporter, const wk_tune_picture *picture);
