/* plot.h: what any chart needs: axes with round ticks, and pieces of SVG. */
#pragma once

#include "base/buf.h"

/* Latencies that differ by more than this factor would flatten a plain scale. */
#define WK_PLOT_WIDE_RANGE 25

/* Ticks are `step` apart: in values, or on a logarithmic axis in powers of ten. */
typedef struct {
    bool logarithmic;
    double first;
    double step;
    int steps;
    double from; /* on the page */
    double to;
} wk_axis;

wk_axis wk_axis_plain(double most, double from, double to);
wk_axis wk_axis_logarithmic(double least, double most, double from, double to);

/* Where a value lies on the page, and the value of a tick, from 0 to steps. */
double wk_axis_place(const wk_axis *a, double value);
double wk_axis_tick(const wk_axis *a, int index);

/* style is a list of classes. text goes in as it is. */
void wk_plot_text(wk_buf *out, const char *style, double x, double y, const char *text);
void wk_plot_rule(wk_buf *out, const char *style, double x1, double y1, double x2, double y2);

/* Adds any bytes as text of HTML or SVG. */
void wk_plot_escape(wk_buf *out, wk_str text);
