/* custom.h: the metric families that backends and programs add. They belong to the process.
 * Thread: any. */
#pragma once

#include "base/error.h"
#include "telemetry/series.h"

#include "triton/core/tritonserver.h"

/* Both are handles. Equal names share a family and equal labels a series, which lasts as long as
 * any of its handles. */
typedef struct TRITONSERVER_MetricFamily wk_metric_family;
typedef struct TRITONSERVER_Metric wk_metric;

/* Copies name and help. The first handle's help is the family's. */
WK_NODISCARD wk_error *wk_metric_family_new(TRITONSERVER_MetricKind kind, const char *name,
                                            const char *help, wk_metric_family **out);

/* Fails, and frees nothing, while a metric that was made through this handle exists. */
WK_NODISCARD wk_error *wk_metric_family_free(wk_metric_family *handle);
TRITONSERVER_MetricKind wk_metric_family_kind(const wk_metric_family *handle);

/* Copies labels and buckets. Of two labels with one name the later counts. buckets is NULL except
 * for a histogram, and a series keeps those that it began with. */
WK_NODISCARD wk_error *wk_metric_new(wk_metric_family *handle, const wk_label *labels,
                                     size_t label_count, const wk_buckets *buckets,
                                     wk_metric **out);

/* Accepts NULL. */
void wk_metric_free(wk_metric *metric);
TRITONSERVER_MetricKind wk_metric_kind(const wk_metric *metric);

/* Each is WK_UNSUPPORTED for a kind that lacks it. None waits for a whole scrape. */
WK_NODISCARD wk_error *wk_metric_value(const wk_metric *metric, double *out);
WK_NODISCARD wk_error *wk_metric_add(wk_metric *metric, double step);
WK_NODISCARD wk_error *wk_metric_set(wk_metric *metric, double value);
WK_NODISCARD wk_error *wk_metric_observe(wk_metric *metric, double value);

/* Adds every family that has a series, in Prometheus's text format. */
void wk_custom_metrics_write(wk_buf *out);
