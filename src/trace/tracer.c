/* tracer.c: the server's and the models' settings, and the choice of requests by them. */
#include "trace/tracer.h"

#include "trace/collector.h"
#include "trace/files.h"
#include "trace/options.h"
#include "trace/sample.h"

#include <pthread.h>

/* The settings of the server, or of a model that has some of its own. */
typedef struct {
    wk_list link;
    char *model;
    wk_policy policy;
    uint64_t seen; /* requests since the settings changed */
    wk_run *run;   /* NULL before the first trace of a run */
} scope;

struct wk_tracer {
    wk_trace_options options;
    wk_buf fixed;      /* see wk_trace_options_describe */
    wk_writer *writer; /* NULL if traces have nowhere to go */
    atomic_bool is_on; /* a hint, which orders nothing */

    pthread_mutex_t lock; /* taken before the writer's */
    scope server;         /* lock */
    wk_list models;       /* lock */
};

wk_error *wk_tracer_new(wk_tracer **out)
{
    wk_tracer *tracer = *out = wk_zalloc(sizeof *tracer);
    if (!tracer)
        return wk_error_no_memory();
    wk_trace_options_init(&tracer->options);
    pthread_mutex_init(&tracer->lock, NULL);
    wk_list_init(&tracer->models);
    return NULL;
}

wk_error *wk_tracer_configure(wk_tracer *tracer, const char *mode, const char *key,
                              const char *value)
{
    return wk_trace_options_set(&tracer->options, mode, key, value);
}

static bool makes_spans(const wk_tracer *tracer)
{
    return tracer->options.mode == WK_TRACE_TO_COLLECTOR;
}

/* ---- Scopes. These hold the lock. ---- */

static scope *find_model(wk_tracer *tracer, wk_str model)
{
    wk_list_each (link, &tracer->models) {
        scope *found = WK_CONTAINER_OF(link, scope, link);
        if (wk_str_eq(wk_str_of(found->model), model))
            return found;
    }
    return NULL;
}

static scope *scope_of(wk_tracer *tracer, wk_str model)
{
    scope *found = find_model(tracer, model);
    return found ? found : &tracer->server;
}

static bool may_pick(const wk_tracer *tracer, const scope *in)
{
    const int64_t *values = in->policy.values;
    return tracer->writer && values[WK_POLICY_LEVEL] &&
           (makes_spans(tracer) || (values[WK_POLICY_RATE] && values[WK_POLICY_COUNT]));
}

static void update_is_on(wk_tracer *tracer)
{
    bool on = may_pick(tracer, &tracer->server);
    wk_list_each (link, &tracer->models)
        on = on || may_pick(tracer, WK_CONTAINER_OF(link, scope, link));
    atomic_store_explicit(&tracer->is_on, on, memory_order_relaxed);
}

static void end_run(wk_tracer *tracer, scope *in)
{
    wk_run_unref(in->run, tracer->writer);
    in->run = NULL;
}

static void restart(wk_tracer *tracer, scope *in, const wk_policy *policy)
{
    end_run(tracer, in);
    in->policy = *policy;
    in->seen = 0;
}

static void remove_model(wk_tracer *tracer, scope *model)
{
    end_run(tracer, model);
    wk_list_remove(&model->link);
    free(model->model);
    free(model);
}

/* ---- The trace API. These hold the lock. ---- */

static wk_error *check(const wk_tracer *tracer, const wk_policy *policy)
{
    if (!policy->values[WK_POLICY_LEVEL] || makes_spans(tracer))
        return NULL;
    if (!policy->values[WK_POLICY_RATE])
        return wk_errorf(WK_INVALID_ARG,
                         "Attempting to set invalid trace setting :sample rate must "
                         "be non-zero; 1 traces every request");
    if (!tracer->writer)
        return wk_errorf(WK_INVALID_ARG,
                         "Attempting to set invalid trace setting :trace file name is not given; "
                         "start the server with --trace-config=triton,file=PATH");
    return NULL;
}

static wk_policy inherited(const scope *model, const wk_policy *from)
{
    wk_policy policy = model->policy;
    wk_policy_inherit(&policy, from);
    return policy;
}

static wk_error *change_server(wk_tracer *tracer, wk_policy *policy)
{
    wk_policy_inherit(policy, &tracer->options.policy);
    WK_TRY(check(tracer, policy));
    wk_list_each (link, &tracer->models) {
        scope *model = WK_CONTAINER_OF(link, scope, link);
        wk_policy next = inherited(model, policy);
        WK_TRY(wk_error_append(check(tracer, &next), " (for the model '%s')", model->model));
    }
    restart(tracer, &tracer->server, policy);
    wk_list_each (link, &tracer->models) {
        scope *model = WK_CONTAINER_OF(link, scope, link);
        wk_policy next = inherited(model, policy);
        restart(tracer, model, &next);
    }
    return NULL;
}

static wk_error *change_model(wk_tracer *tracer, wk_str name, wk_policy *policy)
{
    scope *model = find_model(tracer, name);
    if (!memchr(policy->is_own, true, sizeof policy->is_own)) {
        if (model)
            remove_model(tracer, model);
        return NULL;
    }
    wk_policy_inherit(policy, &tracer->server.policy);
    WK_TRY(check(tracer, policy));
    if (!model) {
        model = wk_zalloc(sizeof *model);
        char *copy = strndup(name.ptr, name.len);
        if (!model || !copy) {
            free(model);
            free(copy);
            return wk_error_no_memory();
        }
        model->model = copy;
        wk_list_append(&tracer->models, &model->link);
    }
    restart(tracer, model, policy);
    return NULL;
}

static wk_error *change(wk_tracer *tracer, wk_str model, const wk_policy_changes *changes)
{
    const scope *present = model.len ? find_model(tracer, model) : &tracer->server;
    wk_policy policy = present ? present->policy : (wk_policy){0};
    wk_policy_apply(&policy, changes);
    WK_TRY(model.len ? change_model(tracer, model, &policy) : change_server(tracer, &policy));
    update_is_on(tracer);
    return NULL;
}

wk_error *wk_tracer_settings(wk_tracer *tracer, wk_str model, wk_str changes, wk_buf *out)
{
    wk_str fixed = wk_buf_str(&tracer->fixed);
    wk_policy_changes wanted = {0};
    if (changes.len && wk_str_trim(changes).len)
        WK_TRY(wk_policy_read_changes(changes, fixed, &wanted));
    bool changes_any = memchr(wanted.is_named, true, sizeof wanted.is_named);

    pthread_mutex_lock(&tracer->lock);
    wk_error *err = changes_any ? change(tracer, model, &wanted) : NULL;
    wk_policy now = scope_of(tracer, model)->policy;
    pthread_mutex_unlock(&tracer->lock);
    if (err)
        return err;

    wk_trace_options_warn(&tracer->options, &wanted.to);
    wk_buf_add_char(out, '{');
    wk_policy_describe(&now, !makes_spans(tracer), out);
    wk_buf_add(out, fixed.ptr + 1, fixed.len - 1);
    return out->failed ? wk_error_no_memory() : NULL;
}

/* ---- Picking requests ---- */

bool wk_tracer_is_on(const wk_tracer *tracer)
{
    return atomic_load_explicit(&tracer->is_on, memory_order_relaxed);
}

/* Holds the lock. Whether the request is traced; if so *run is a reference, or NULL for lack of
 * memory. */
static bool pick(wk_tracer *tracer, scope *in, bool is_forced, wk_run **run)
{
    int64_t *values = in->policy.values;
    if (!may_pick(tracer, in))
        return false;
    bool is_due = values[WK_POLICY_RATE] && values[WK_POLICY_COUNT] &&
                  ++in->seen % (uint64_t)values[WK_POLICY_RATE] == 0;
    if (!is_due && !is_forced)
        return false;
    /* At another rate Triton leaves counted traces in the plain file, where scripts expect them. */
    if (!in->run)
        in->run = wk_run_new((uint32_t)values[WK_POLICY_FREQUENCY],
                             values[WK_POLICY_COUNT] > 0 && values[WK_POLICY_RATE] == 1);
    *run = in->run ? wk_run_ref(in->run) : NULL;
    if (*run && is_due && values[WK_POLICY_COUNT] > 0 && --values[WK_POLICY_COUNT] == 0) {
        in->run->reached_end = true;
        end_run(tracer, in);
        update_is_on(tracer);
    }
    return true;
}

wk_sample *wk_tracer_sample(wk_tracer *tracer, const char *model, wk_str traceparent,
                            wk_str tracestate)
{
    if (!wk_tracer_is_on(tracer))
        return NULL;
    wk_trace_context context = {0};
    bool is_forced =
        makes_spans(tracer) && wk_trace_context_read(&context, traceparent, tracestate);

    pthread_mutex_lock(&tracer->lock);
    scope *in = scope_of(tracer, wk_str_of(model));
    uint32_t level = (uint32_t)in->policy.values[WK_POLICY_LEVEL];
    wk_run *run = NULL;
    bool picked = pick(tracer, in, is_forced, &run);
    pthread_mutex_unlock(&tracer->lock);
    if (picked && !run)
        wk_writer_note_loss(tracer->writer, WK_LOST_TO_MEMORY, 1, NULL);
    return run ? wk_sample_new(tracer->writer, run, level, makes_spans(tracer) ? &context : NULL)
               : NULL;
}

/* ---- Start and end ---- */

wk_error *wk_tracer_start(wk_tracer *tracer)
{
    const wk_trace_options *options = &tracer->options;
    WK_TRY(wk_trace_options_resolve(&tracer->options));
    wk_trace_options_describe(options, &tracer->fixed);
    if (tracer->fixed.failed)
        return wk_error_no_memory();
    wk_sink *sink = NULL;
    if (makes_spans(tracer))
        WK_TRY(wk_collector_sink_new(&options->otel, &sink));
    else if (options->file)
        WK_TRY(wk_file_sink_new(options->file, &sink));
    if (sink)
        WK_TRY(wk_writer_new(sink, &tracer->writer));
    tracer->server.policy = options->policy;
    update_is_on(tracer);
    return NULL;
}

void wk_tracer_free(wk_tracer *tracer)
{
    if (!tracer)
        return;
    end_run(tracer, &tracer->server);
    wk_list_each (link, &tracer->models)
        remove_model(tracer, WK_CONTAINER_OF(link, scope, link));
    if (!wk_writer_free(tracer->writer))
        return; /* its thread still uses the options, and the process is about to end */
    pthread_mutex_destroy(&tracer->lock);
    wk_buf_fini(&tracer->fixed);
    wk_trace_options_fini(&tracer->options);
    free(tracer);
}
