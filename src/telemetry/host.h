/* host.h: the machine's CPU and memory as metrics. They are read when someone asks, not by a
 * thread that polls, so an idle server stays idle. */
#pragma once

#include "base/buf.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    uint64_t interval_ms;
    uint64_t sampled_ns; /* lock, as are the rest */
    uint64_t busy_ticks;
    uint64_t total_ticks;
    double utilization; /* between the last two samples */
    double memory_total_bytes;
    double memory_used_bytes;
} wk_host_metrics;

/* A sample is used again until it is interval_ms old. */
void wk_host_metrics_init(wk_host_metrics *host, uint64_t interval_ms);
void wk_host_metrics_fini(wk_host_metrics *host);

/* Thread: any. */
void wk_host_metrics_write(wk_host_metrics *host, wk_buf *out);
