/* chart.h: the page's two charts, as SVG that takes its colours from the page's style sheet.
 * They hold numbers and fixed words only. `rows` are the report's results by rising level. */
#pragma once

#include "perf/report.h"

/* Such as "840 µs" or "12.4 ms", and such as "160.8" or "52,100". */
wk_perf_number wk_chart_duration(double ns);
wk_perf_number wk_chart_amount(double value);

/* Each adds a legend and an <svg>. */
void wk_chart_curve(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out);
void wk_chart_stack(const wk_perf_report *report, const wk_perf_result *rows, wk_buf *out);
