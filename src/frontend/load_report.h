/* load_report.h: the ORCA header, in which a load balancer learns how full a language model's
 * key-value cache is. The figures are those that a backend publishes as TensorRT-LLM's metrics. */
#pragma once

#include "base/buf.h"

#define WK_LOAD_FORMAT_HEADER "endpoint-load-metrics-format"
#define WK_LOAD_REPORT_HEADER "endpoint-load-metrics"

/* Adds the header's value to out, from metrics in Prometheus's text. Adds nothing if a figure is
 * missing there, or if format is neither "text" nor "json". */
void wk_load_report_write(wk_str format, wk_str metrics, wk_buf *out);
