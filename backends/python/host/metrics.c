/* metrics.c: a worker's custom metrics. Each operation is brief, and holds the desk's lock. */
#include "kit/model.h"
#include "python/host/desk.h"

static wk_error *deleted(void)
{
    return wk_errorf(WK_NOT_FOUND, "the metric or its family has been deleted");
}

static void delete_family(void *family)
{
    if (family)
        wk_host_log_failure(TRITONSERVER_MetricFamilyDelete(family), "delete a metric family");
}

static void delete_metric(void *metric)
{
    if (metric)
        wk_host_log_failure(TRITONSERVER_MetricDelete(metric), "delete a metric");
}

/* Under the lock. Takes the object, and answers with its id. */
static wk_error *keep(wk_py_handles *handles, void *object, void (*discard)(void *),
                      wk_py_line *line)
{
    uint64_t id = wk_py_handles_add(handles, object);
    if (!id) {
        discard(object);
        return wk_error_no_memory();
    }
    wk_py_record_add(line, &(wk_py_record){.id = id});
    return NULL;
}

wk_error *wk_py_family_new(wk_py_desk *desk, const wk_py_question *question)
{
    const json_t *notes = question->notes;
    TRITONSERVER_MetricFamily *family = NULL;
    WK_TRY_HOST(TRITONSERVER_MetricFamilyNew(
        &family, (TRITONSERVER_MetricKind)wk_json_number(notes, "kind"),
        wk_json_text(notes, "name"), wk_json_text(notes, "description")));
    pthread_mutex_lock(&desk->lock);
    wk_error *err = keep(&desk->families, family, delete_family, question->line);
    pthread_mutex_unlock(&desk->lock);
    return err;
}

/* A family that still has metrics cannot be deleted, so the desk keeps it until the worker ends. */
wk_error *wk_py_family_delete(wk_py_desk *desk, const wk_py_question *question)
{
    pthread_mutex_lock(&desk->lock);
    TRITONSERVER_MetricFamily *family = wk_py_handles_find(&desk->families, question->record.id);
    TRITONSERVER_Error *refusal = family ? TRITONSERVER_MetricFamilyDelete(family) : NULL;
    if (!refusal)
        wk_py_handles_remove(&desk->families, question->record.id);
    pthread_mutex_unlock(&desk->lock);
    wk_host_log_failure(refusal, "delete a metric family");
    return NULL;
}

/* What a new metric is made of. */
typedef struct {
    TRITONSERVER_Parameter **labels;
    size_t label_count;
    TRITONSERVER_MetricArgs *buckets;
} recipe;

static wk_error *read_labels(recipe *self, json_t *labels)
{
    const char *name = NULL;
    json_t *value = NULL;
    self->labels = calloc(json_object_size(labels) + 1, sizeof *self->labels);
    if (!self->labels)
        return wk_error_no_memory();
    json_object_foreach (labels, name, value) {
        self->labels[self->label_count] = TRITONSERVER_ParameterNew(
            name, TRITONSERVER_PARAMETER_STRING, wk_json_text(labels, name));
        if (!self->labels[self->label_count])
            return wk_error_no_memory();
        self->label_count++;
    }
    return NULL;
}

/* A histogram's bounds are the record's tensor, since JSON has no infinity. */
static wk_error *read_buckets(recipe *self, wk_str tensors)
{
    wk_py_tensor given;
    if (!wk_py_tensor_next(&tensors, &given))
        return NULL;
    WK_TRY_HOST(TRITONSERVER_MetricArgsNew(&self->buckets));
    double *bounds = malloc(given.data.len + 1);
    if (!bounds)
        return wk_error_no_memory();
    memcpy(bounds, given.data.ptr, given.data.len);
    TRITONSERVER_Error *error =
        TRITONSERVER_MetricArgsSetHistogram(self->buckets, bounds, given.data.len / sizeof *bounds);
    free(bounds);
    return wk_from_host(error);
}

/* Under the lock. */
static wk_error *add_metric(wk_py_desk *desk, const wk_py_question *question, const recipe *parts)
{
    TRITONSERVER_MetricFamily *family = wk_py_handles_find(&desk->families, question->record.id);
    TRITONSERVER_Metric *metric = NULL;
    if (!family)
        return deleted();
    WK_TRY_HOST(TRITONSERVER_MetricNewWithArgs(&metric, family,
                                               (const TRITONSERVER_Parameter **)parts->labels,
                                               parts->label_count, parts->buckets));
    return keep(&desk->metrics, metric, delete_metric, question->line);
}

wk_error *wk_py_metric_new(wk_py_desk *desk, const wk_py_question *question)
{
    recipe parts = {0};
    wk_error *err = read_labels(&parts, json_object_get(question->notes, "labels"));
    if (!err)
        err = read_buckets(&parts, question->record.tensors);
    if (!err) {
        pthread_mutex_lock(&desk->lock);
        err = add_metric(desk, question, &parts);
        pthread_mutex_unlock(&desk->lock);
    }
    for (size_t i = 0; i < parts.label_count; i++)
        TRITONSERVER_ParameterDelete(parts.labels[i]);
    free(parts.labels);
    if (parts.buckets)
        wk_host_log_failure(TRITONSERVER_MetricArgsDelete(parts.buckets), "delete buckets");
    return err;
}

wk_error *wk_py_metric_delete(wk_py_desk *desk, const wk_py_question *question)
{
    pthread_mutex_lock(&desk->lock);
    delete_metric(wk_py_handles_remove(&desk->metrics, question->record.id));
    pthread_mutex_unlock(&desk->lock);
    return NULL;
}

/* The record's tensor is named for the operation, and holds its number. With no tensor, the
 * answer's id has the bits of the metric's value. */
static wk_error *use(TRITONSERVER_Metric *metric, const wk_py_question *question)
{
    wk_str tensors = question->record.tensors;
    wk_py_tensor operation;
    double value = 0;
    if (!wk_py_tensor_next(&tensors, &operation)) {
        wk_py_record answer = {0};
        WK_TRY_HOST(TRITONSERVER_MetricValue(metric, &value));
        memcpy(&answer.id, &value, sizeof value);
        wk_py_record_add(question->line, &answer);
        return NULL;
    }
    memcpy(&value, operation.data.ptr, WK_MIN(operation.data.len, sizeof value));
    if (strcmp(operation.name, "increment") == 0)
        return wk_from_host(TRITONSERVER_MetricIncrement(metric, value));
    if (strcmp(operation.name, "set") == 0)
        return wk_from_host(TRITONSERVER_MetricSet(metric, value));
    return wk_from_host(TRITONSERVER_MetricObserve(metric, value));
}

wk_error *wk_py_metric_use(wk_py_desk *desk, const wk_py_question *question)
{
    pthread_mutex_lock(&desk->lock);
    TRITONSERVER_Metric *metric = wk_py_handles_find(&desk->metrics, question->record.id);
    wk_error *err = metric ? use(metric, question) : deleted();
    pthread_mutex_unlock(&desk->lock);
    return err;
}

void wk_py_metrics_delete_all(wk_py_desk *desk)
{
    for (uint32_t i = 0; i < desk->metrics.count; i++)
        delete_metric(wk_py_handles_at(&desk->metrics, i));
    for (uint32_t i = 0; i < desk->families.count; i++)
        delete_family(wk_py_handles_at(&desk->families, i));
    wk_py_handles_fini(&desk->metrics);
    wk_py_handles_fini(&desk->families);
}
