/* gpu_metrics.h: the metrics of GPUs and of the pinned pool, with Triton's names. Thread: any. */
#pragma once

#include "base/buf.h"
#include "model/options.h"

typedef struct {
    _Atomic double first_joules[WK_MAX_GPUS]; /* 0 until the first reading */
} wk_gpu_metrics;

void wk_gpu_metrics_write(wk_gpu_metrics *metrics, const wk_options *options, wk_buf *out);
