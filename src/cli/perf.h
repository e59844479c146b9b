/* perf.h: perf_client and `whelk perf`, which measure a model's throughput and latency. */
#pragma once

#include "cli/flag.h"
#include "perf/report.h"
#include "perf/requests.h"

int wk_perf_main(int argc, char **argv);

/* The same with Triton 1.12's lines and columns, unless a flag asks for today's. */
int wk_perf_client_main(int argc, char **argv);

/* ---- perf_flags.c, perf_options.c and perf_fit.c ---- */

typedef struct {
    wk_perf_settings settings;
    const char *csv_path; /* both may be NULL */
    const char *html_path;
    bool help;
    wk_command_line line;
} wk_perf_options;

/* *out borrows argv and arena. */
WK_NODISCARD wk_error *wk_perf_options_parse(char **argv, bool current_style, wk_arena *arena,
                                             wk_perf_options *out);

/* Settles what depends on the model, and names on stderr each flag that has no effect. */
WK_NODISCARD wk_error *wk_perf_options_fit(wk_perf_options *options, const wk_perf_model *model);

/* The same for what only the finished requests show. */
void wk_perf_options_review(const wk_perf_options *options, const wk_perf_data *data,
                            const wk_perf_requests *requests);

void wk_perf_options_describe(FILE *out, const char *command);

/* ---- perf_files.c ---- */

/* The page beside a CSV file; *out is NULL if that is a device or a pipe. */
WK_NODISCARD wk_error *wk_perf_files_name_page(const char *csv_path, wk_arena *arena,
                                               const char **out);

/* Finds out before the run that a file cannot be written. It changes none. */
WK_NODISCARD wk_error *wk_perf_files_check(const wk_perf_options *options);

/* Replaces the files. A device or a pipe is written only the last time. */
WK_NODISCARD wk_error *wk_perf_files_write(const wk_perf_options *options,
                                           const wk_perf_report *report, bool is_last);
