/* series.h: the value of a custom metric for one set of labels. Thread: any. */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "telemetry/prometheus.h"

#include <pthread.h>

/* The upper bounds of a histogram's buckets. */
typedef struct {
    const double *bounds;
    size_t count;
} wk_buckets;

typedef struct {
    wk_list link;   /* its family's */
    size_t handles; /* its family's */

    wk_arena arena;
    wk_label *labels; /* sorted by name, with room for one more */
    size_t label_count;
    wk_buckets buckets;

    pthread_mutex_t lock;
    double value;     /* lock; for a histogram, its sum */
    uint64_t *counts; /* lock; for a histogram, one for each bound and one for what exceeds them */
} wk_series;

/* Copies labels and buckets, which are NULL except for a histogram. NULL without memory. */
wk_series *wk_series_new(const wk_label *labels, size_t label_count, const wk_buckets *buckets);

/* Accepts NULL. */
void wk_series_free(wk_series *self);

/* Orders two series by their labels. */
int wk_series_compare(const void *first, const void *second);

double wk_series_value(wk_series *self);
void wk_series_add(wk_series *self, double step);
void wk_series_set(wk_series *self, double value);
void wk_series_observe(wk_series *self, double value);

/* Adds its lines of Prometheus's text format. One thread at a time. */
void wk_series_write(wk_series *self, const char *name, wk_buf *out);
