/* custom.c: see custom.h. Lock order: the registry, then a series. */
#include "telemetry/custom.h"

#include "telemetry/metric_name.h"

#include <math.h>
#include <pthread.h>
#include <search.h>

typedef struct {
    wk_list link;
    TRITONSERVER_MetricKind kind;
    char *name;
    char *help;
    /* registry_lock */
    size_t handles;
    wk_list series;
    void *series_by_labels; /* a tsearch tree */
} family;

struct TRITONSERVER_MetricFamily {
    family *shared;
    size_t metrics; /* registry_lock */
};

struct TRITONSERVER_Metric {
    wk_metric_family *handle;
    wk_series *shared;
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static wk_list families = {&families, &families};

static const struct {
    const char *type;
    const char *constant;
} kinds[] = {
    [TRITONSERVER_METRIC_KIND_COUNTER] = {"counter", "TRITONSERVER_METRIC_KIND_COUNTER"},
    [TRITONSERVER_METRIC_KIND_GAUGE] = {"gauge", "TRITONSERVER_METRIC_KIND_GAUGE"},
    [TRITONSERVER_METRIC_KIND_HISTOGRAM] = {"histogram", "TRITONSERVER_METRIC_KIND_HISTOGRAM"},
};

static bool is_histogram(TRITONSERVER_MetricKind kind)
{
    return kind == TRITONSERVER_METRIC_KIND_HISTOGRAM;
}

/* ---- Families ---- */

static void free_family(family *self)
{
    free(self->name);
    free(self->help);
    free(self);
}

/* Leaves *out alone if the name is free. */
static wk_error *find_family(TRITONSERVER_MetricKind kind, const char *name, family **out)
{
    wk_list_each (link, &families) {
        family *other = WK_CONTAINER_OF(link, family, link);
        bool same_name = strcmp(other->name, name) == 0;
        if (same_name && other->kind == kind)
            *out = other;
        else if (same_name ||
                 (is_histogram(other->kind) && wk_metric_name_is_part_of(name, other->name)) ||
                 (is_histogram(kind) && wk_metric_name_is_part_of(other->name, name)))
            return wk_errorf(WK_INVALID_ARG,
                             "the %s '%s' clashes with the %s '%s': choose another name",
                             kinds[kind].type, name, kinds[other->kind].type, other->name);
    }
    return NULL;
}

static wk_error *add_family(TRITONSERVER_MetricKind kind, const char *name, const char *help,
                            family **out)
{
    family *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (family){.kind = kind, .name = strdup(name), .help = strdup(help)};
    if (!self->name || !self->help) {
        free_family(self);
        return wk_error_no_memory();
    }
    wk_list_init(&self->series);
    wk_list_append(&families, &self->link);
    *out = self;
    return NULL;
}

wk_error *wk_metric_family_new(TRITONSERVER_MetricKind kind, const char *name, const char *help,
                               wk_metric_family **out)
{
    *out = NULL;
    if ((size_t)kind >= WK_COUNT_OF(kinds))
        return wk_errorf(
            WK_INVALID_ARG,
            "Unsupported kind %d of metric: expected a counter, a gauge or a histogram", (int)kind);
    WK_TRY(wk_metric_name_check(name, is_histogram(kind)));
    wk_metric_family *handle = wk_zalloc(sizeof *handle);
    if (!handle)
        return wk_error_no_memory();

    pthread_mutex_lock(&registry_lock);
    wk_error *err = find_family(kind, name, &handle->shared);
    if (!err && !handle->shared)
        err = add_family(kind, name, help, &handle->shared);
    if (!err)
        handle->shared->handles++;
    pthread_mutex_unlock(&registry_lock);
    if (err)
        free(handle);
    else
        *out = handle;
    return err;
}

wk_error *wk_metric_family_free(wk_metric_family *handle)
{
    if (!handle)
        return NULL;
    family *self = handle->shared;
    pthread_mutex_lock(&registry_lock);
    size_t metrics = handle->metrics;
    if (!metrics && --self->handles == 0) {
        wk_list_remove(&self->link);
        free_family(self);
    }
    pthread_mutex_unlock(&registry_lock);
    if (metrics)
        return wk_errorf(WK_INTERNAL,
                         "Must call MetricDelete on all dependent metrics before calling "
                         "MetricFamilyDelete: '%s' still has %zu",
                         self->name, metrics);
    free(handle);
    return NULL;
}

TRITONSERVER_MetricKind wk_metric_family_kind(const wk_metric_family *handle)
{
    return handle->shared->kind;
}

/* ---- Series ---- */

static wk_error *check_buckets(const family *of, const wk_buckets *buckets)
{
    if (!is_histogram(of->kind))
        return buckets ? wk_errorf(WK_INVALID_ARG, "Unexpected args: a %s such as '%s' takes none",
                                   kinds[of->kind].type, of->name)
                       : NULL;
    if (!buckets)
        return wk_errorf(
            WK_INVALID_ARG,
            "Bucket boundaries not found: the histogram '%s' needs arguments with them", of->name);
    for (size_t i = 0; i < buckets->count; i++)
        if (isnan(buckets->bounds[i]) || (i && buckets->bounds[i] <= buckets->bounds[i - 1]))
            return wk_errorf(WK_INVALID_ARG,
                             "Bucket Boundaries must be strictly sorted: number %zu of '%s' is %g",
                             i + 1, of->name, buckets->bounds[i]);
    return NULL;
}

/* Returns the series that has the labels of `fresh`, which is that one if they are new. */
static wk_series *join_series(wk_metric_family *handle, wk_series *fresh)
{
    family *of = handle->shared;
    pthread_mutex_lock(&registry_lock);
    wk_series **found = (wk_series **)tsearch(fresh, &of->series_by_labels, wk_series_compare);
    wk_series *joined = found ? *found : NULL;
    if (joined) {
        handle->metrics++;
        if (joined->handles++ == 0)
            wk_list_append(&of->series, &joined->link);
    }
    pthread_mutex_unlock(&registry_lock);
    return joined;
}

wk_error *wk_metric_new(wk_metric_family *handle, const wk_label *labels, size_t label_count,
                        const wk_buckets *buckets, wk_metric **out)
{
    *out = NULL;
    WK_TRY(check_buckets(handle->shared, buckets));
    for (size_t i = 0; i < label_count; i++)
        WK_TRY(wk_label_name_check(labels[i].name, is_histogram(handle->shared->kind)));

    wk_metric *metric = malloc(sizeof *metric);
    wk_series *fresh = wk_series_new(labels, label_count, buckets);
    wk_series *joined = metric && fresh ? join_series(handle, fresh) : NULL;
    if (joined != fresh)
        wk_series_free(fresh);
    if (!joined) {
        free(metric);
        return wk_error_no_memory();
    }
    *metric = (wk_metric){handle, joined};
    *out = metric;
    return NULL;
}

void wk_metric_free(wk_metric *metric)
{
    if (!metric)
        return;
    wk_series *self = metric->shared;
    pthread_mutex_lock(&registry_lock);
    metric->handle->metrics--;
    if (--self->handles == 0) {
        tdelete(self, &metric->handle->shared->series_by_labels, wk_series_compare);
        wk_list_remove(&self->link);
        wk_series_free(self);
    }
    pthread_mutex_unlock(&registry_lock);
    free(metric);
}

TRITONSERVER_MetricKind wk_metric_kind(const wk_metric *metric)
{
    return wk_metric_family_kind(metric->handle);
}

/* ---- Values ---- */

static wk_error *unsupported(const wk_metric *metric, const char *operation)
{
    return wk_errorf(WK_UNSUPPORTED, "%s does not support %s",
                     kinds[wk_metric_kind(metric)].constant, operation);
}

wk_error *wk_metric_value(const wk_metric *metric, double *out)
{
    if (is_histogram(wk_metric_kind(metric)))
        return unsupported(metric, "Value");
    *out = wk_series_value(metric->shared);
    return NULL;
}

wk_error *wk_metric_add(wk_metric *metric, double step)
{
    if (is_histogram(wk_metric_kind(metric)))
        return unsupported(metric, "Increment");
    if (wk_metric_kind(metric) == TRITONSERVER_METRIC_KIND_COUNTER && (step < 0 || isnan(step)))
        return wk_errorf(WK_INVALID_ARG, "the counter '%s' can only grow, but the step is %g",
                         metric->handle->shared->name, step);
    wk_series_add(metric->shared, step);
    return NULL;
}

wk_error *wk_metric_set(wk_metric *metric, double value)
{
    if (wk_metric_kind(metric) != TRITONSERVER_METRIC_KIND_GAUGE)
        return unsupported(metric, "Set");
    wk_series_set(metric->shared, value);
    return NULL;
}

wk_error *wk_metric_observe(wk_metric *metric, double value)
{
    if (!is_histogram(wk_metric_kind(metric)))
        return unsupported(metric, "Observe");
    if (isnan(value))
        return wk_errorf(WK_INVALID_ARG, "the histogram '%s' has no bucket for NaN",
                         metric->handle->shared->name);
    wk_series_observe(metric->shared, value);
    return NULL;
}

void wk_custom_metrics_write(wk_buf *out)
{
    pthread_mutex_lock(&registry_lock);
    wk_list_each (link, &families) {
        family *of = WK_CONTAINER_OF(link, family, link);
        if (!wk_list_empty(&of->series))
            wk_prometheus_family(out, of->name, kinds[of->kind].type, of->help);
        wk_list_each (member, &of->series)
            wk_series_write(WK_CONTAINER_OF(member, wk_series, link), of->name, out);
    }
    pthread_mutex_unlock(&registry_lock);
}
