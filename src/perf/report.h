/* report.h: the results as printed lines, as CSV and as a web page. Each function adds to a buffer.
 * The lines and the columns are those of Triton's client, in the settings' style. */
#pragma once

#include "perf/sweep.h"

/* Near the start of every page, whatever its format. */
#define WK_PERF_PAGE_MARK "<meta name=\"generator\" content=\"whelk perf"

typedef struct {
    const wk_perf_settings *settings;
    const wk_perf_model *model;
    wk_perf_results results;
    uint64_t unix_ns; /* when the run began */
} wk_perf_report;

/* A rate as Triton prints it, with six digits; but a million has no exponent. Use it in place. */
typedef struct {
    char text[32];
} wk_perf_number;

wk_perf_number wk_perf_number_of(double value);

/* In the order of a run. A name from the server cannot start a line. */
void wk_perf_print_settings(const wk_perf_report *report, wk_buf *out);
void wk_perf_print_level(const wk_perf_report *report, double level, wk_buf *out);
void wk_perf_print_trial(const wk_perf_report *report, unsigned trial, const wk_perf_result *result,
                         wk_buf *out);
void wk_perf_print_result(const wk_perf_report *report, const wk_perf_result *result, wk_buf *out);
void wk_perf_print_summary(const wk_perf_report *report, wk_buf *out);

/* Why a level ends the sweep or should be doubted, a line for each reason; often nothing. */
void wk_perf_print_warnings(const wk_perf_report *report, const wk_perf_result *result,
                            wk_buf *out);

/* These need a result at least. Part 0 is the model itself, and any other a composing model. */
void wk_perf_write_csv(const wk_perf_report *report, size_t part, wk_buf *out);
void wk_perf_write_html(const wk_perf_report *report, wk_buf *out);

/* A sorted copy of the results, which the caller frees. NULL without memory. */
wk_perf_result *wk_perf_sorted(const wk_perf_results *results, bool by_throughput);
