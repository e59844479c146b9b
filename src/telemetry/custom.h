/* custom.h: the metric families that backends and programs add. They belong to the process.
 * Thread: any. */
#pragma once

#include "base/buf.h"

/* Adds every family in Prometheus's text format. */
void wk_custom_metrics_write(wk_buf *out);
