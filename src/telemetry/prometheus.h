/* prometheus.h: writes Prometheus's text format. */
#pragma once

#include "base/buf.h"

typedef struct {
    const char *name;
    const char *value;
} wk_label;

/* Whether Prometheus accepts this as the name of a label once an underscore is put before it. */
bool wk_tag_name_is_valid(const char *name);

/* The HELP and TYPE lines. */
void wk_prometheus_family(wk_buf *out, const char *name, const char *type, const char *help);

/* One line for the series `name` + `suffix`. The labels are written in the order given. */
void wk_prometheus_sample(wk_buf *out, const char *name, const char *suffix, const wk_label *labels,
                          size_t label_count, double value);

/* The lines of one series of a histogram. labels has room for one more. counts has one number for
 * each bound and one for what exceeds them, and is not cumulative. */
void wk_prometheus_histogram(wk_buf *out, const char *name, wk_label *labels, size_t label_count,
                             const double *bounds, size_t bound_count, const uint64_t *counts,
                             double sum);

/* The shortest text that reads back as the value, whatever the locale. */
typedef struct {
    char text[32];
} wk_prometheus_number;

wk_prometheus_number wk_prometheus_number_text(double value);
