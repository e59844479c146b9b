/* meter.h: how busy a GPU is, from NVML. Thread: any. */
#pragma once

#include "gpu/gpu.h"

/* NaN where the driver does not say. A Jetson may have no NVML: only its memory is known then,
 * and only once whelk uses the GPU. */
typedef struct {
    double utilization; /* from 0 to 1 */
    double total_bytes;
    double used_bytes;
    double watts;
    double limit_watts;
    double joules; /* since the driver was loaded */
} wk_gpu_reading;

wk_gpu_reading wk_gpu_read(int id);
