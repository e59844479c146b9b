/* series.c: see series.h. */
#include "telemetry/series.h"

#include <math.h>

static bool set_label(wk_series *self, wk_label label)
{
    wk_label *at = self->labels, *end = at + self->label_count;
    while (at < end && strcmp(at->name, label.name) < 0)
        at++;
    if (at == end || strcmp(at->name, label.name) != 0) {
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        self->label_count++;
    }
    *at = (wk_label){wk_arena_text(&self->arena, wk_str_of(label.name)),
                     wk_arena_text(&self->arena, wk_str_of(label.value))};
    return at->name && at->value;
}

void wk_series_free(wk_series *self)
{
    if (!self)
        return;
    pthread_mutex_destroy(&self->lock);
    wk_arena_fini(&self->arena);
    free(self);
}

wk_series *wk_series_new(const wk_label *labels, size_t label_count, const wk_buckets *buckets)
{
    /* The arena's first storage, which holds the labels of most series. */
    enum {
        BLOCK_SIZE = 512
    };
    wk_series *self = wk_zalloc(BLOCK_SIZE);
    if (!self)
        return NULL;
    wk_arena_init_after(&self->arena, self, sizeof *self, BLOCK_SIZE);
    pthread_mutex_init(&self->lock, NULL);
    self->labels = wk_arena_array(&self->arena, label_count + 1, sizeof *labels);
    bool whole = self->labels;
    for (size_t i = 0; whole && i < label_count; i++)
        whole = set_label(self, labels[i]);
    if (whole && buckets) {
        size_t count = buckets->count;
        if (count && buckets->bounds[count - 1] == INFINITY)
            count--; /* every histogram has that bucket */
        self->buckets = (wk_buckets){
            wk_arena_copy(&self->arena, buckets->bounds, count * sizeof(double)), count};
        self->counts = wk_arena_array(&self->arena, count + 1, sizeof *self->counts);
        whole = self->buckets.bounds && self->counts;
    }
    if (whole)
        return self;
    wk_series_free(self);
    return NULL;
}

int wk_series_compare(const void *first, const void *second)
{
    const wk_series *a = first, *b = second;
    int order = (a->label_count > b->label_count) - (a->label_count < b->label_count);
    for (size_t i = 0; !order && i < a->label_count; i++) {
        order = strcmp(a->labels[i].name, b->labels[i].name);
        if (!order)
            order = strcmp(a->labels[i].value, b->labels[i].value);
    }
    return order;
}

double wk_series_value(wk_series *self)
{
    pthread_mutex_lock(&self->lock);
    double value = self->value;
    pthread_mutex_unlock(&self->lock);
    return value;
}

void wk_series_add(wk_series *self, double step)
{
    pthread_mutex_lock(&self->lock);
    self->value += step;
    pthread_mutex_unlock(&self->lock);
}

void wk_series_set(wk_series *self, double value)
{
    pthread_mutex_lock(&self->lock);
    self->value = value;
    pthread_mutex_unlock(&self->lock);
}

void wk_series_observe(wk_series *self, double value)
{
    size_t bucket = 0;
    while (bucket < self->buckets.count && value > self->buckets.bounds[bucket])
        bucket++;
    pthread_mutex_lock(&self->lock);
    self->value += value;
    self->counts[bucket]++;
    pthread_mutex_unlock(&self->lock);
}

void wk_series_write(wk_series *self, const char *name, wk_buf *out)
{
    pthread_mutex_lock(&self->lock);
    if (self->counts)
        wk_prometheus_histogram(out, name, self->labels, self->label_count, self->buckets.bounds,
                                self->buckets.count, self->counts, self->value);
    else
        wk_prometheus_sample(out, name, "", self->labels, self->label_count, self->value);
    pthread_mutex_unlock(&self->lock);
}
