/* metric.c: custom metrics. */
#include "api/api.h"

#include "model/parameter.h"
#include "telemetry/custom.h"

struct TRITONSERVER_MetricArgs {
    double *bounds; /* NULL until they are set */
    size_t bound_count;
};

TRITONSERVER_Error *TRITONSERVER_MetricFamilyNew(TRITONSERVER_MetricFamily **family,
                                                 TRITONSERVER_MetricKind kind, const char *name,
                                                 const char *description)
{
    return wk_error_out(
        wk_metric_family_new(kind, name ? name : "", description ? description : "", family));
}

TRITONSERVER_Error *TRITONSERVER_MetricFamilyDelete(TRITONSERVER_MetricFamily *family)
{
    return wk_error_out(wk_metric_family_free(family));
}

TRITONSERVER_Error *TRITONSERVER_GetMetricFamilyKind(TRITONSERVER_MetricFamily *family,
                                                     TRITONSERVER_MetricKind *kind)
{
    *kind = wk_metric_family_kind(family);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_MetricArgsNew(TRITONSERVER_MetricArgs **args)
{
    *args = wk_zalloc(sizeof **args);
    return *args ? NULL : wk_error_out(wk_error_no_memory());
}

TRITONSERVER_Error *TRITONSERVER_MetricArgsSetHistogram(TRITONSERVER_MetricArgs *args,
                                                        const double *buckets,
                                                        uint64_t buckets_count)
{
    double *copy = calloc(WK_MAX(buckets_count, 1), sizeof *copy);
    if (!copy)
        return wk_error_out(wk_error_no_memory());
    if (buckets_count)
        memcpy(copy, buckets, buckets_count * sizeof *copy);
    free(args->bounds);
    *args = (TRITONSERVER_MetricArgs){copy, buckets_count};
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_MetricArgsDelete(TRITONSERVER_MetricArgs *args)
{
    if (args)
        free(args->bounds);
    free(args);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_MetricNew(TRITONSERVER_Metric **metric,
                                           TRITONSERVER_MetricFamily *family,
                                           const TRITONSERVER_Parameter **labels,
                                           uint64_t label_count)
{
    return TRITONSERVER_MetricNewWithArgs(metric, family, labels, label_count, NULL);
}

TRITONSERVER_Error *TRITONSERVER_MetricNewWithArgs(TRITONSERVER_Metric **metric,
                                                   TRITONSERVER_MetricFamily *family,
                                                   const TRITONSERVER_Parameter **labels,
                                                   uint64_t label_count,
                                                   const TRITONSERVER_MetricArgs *args)
{
    *metric = NULL;
    if (args && !args->bounds)
        return API_ERROR(WK_INVALID_ARG, "the metric's arguments are empty: call "
                                         "TRITONSERVER_MetricArgsSetHistogram, or pass none");
    for (size_t i = 0; i < label_count; i++)
        if (labels[i]->type != TRITONSERVER_PARAMETER_STRING)
            return API_ERROR(WK_INVALID_ARG,
                             "the label '%s' must have a type of TRITONSERVER_PARAMETER_STRING, "
                             "not %s",
                             labels[i]->name, TRITONSERVER_ParameterTypeString(labels[i]->type));

    wk_label *pairs = calloc(label_count + 1, sizeof *pairs);
    if (!pairs)
        return wk_error_out(wk_error_no_memory());
    for (size_t i = 0; i < label_count; i++)
        pairs[i] = (wk_label){labels[i]->name, labels[i]->value};
    wk_error *err =
        wk_metric_new(family, pairs, label_count,
                      args ? &(wk_buckets){args->bounds, args->bound_count} : NULL, metric);
    free(pairs);
    return wk_error_out(err);
}

TRITONSERVER_Error *TRITONSERVER_MetricDelete(TRITONSERVER_Metric *metric)
{
    wk_metric_free(metric);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_MetricValue(TRITONSERVER_Metric *metric, double *value)
{
    return wk_error_out(wk_metric_value(metric, value));
}

TRITONSERVER_Error *TRITONSERVER_MetricIncrement(TRITONSERVER_Metric *metric, double value)
{
    return wk_error_out(wk_metric_add(metric, value));
}

TRITONSERVER_Error *TRITONSERVER_MetricSet(TRITONSERVER_Metric *metric, double value)
{
    return wk_error_out(wk_metric_set(metric, value));
}

TRITONSERVER_Error *TRITONSERVER_MetricObserve(TRITONSERVER_Metric *metric, double value)
{
    return wk_error_out(wk_metric_observe(metric, value));
}

TRITONSERVER_Error *TRITONSERVER_GetMetricKind(TRITONSERVER_Metric *metric,
                                               TRITONSERVER_MetricKind *kind)
{
    *kind = wk_metric_kind(metric);
    return NULL;
}
