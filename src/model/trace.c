/* trace.c: see trace.h. */
#include "model/trace.h"

#include "base/clock.h"
#include "model/model.h"
#include "model/request.h"
#include "model/transit.h"
#include "telemetry/log.h"

#include <jansson.h>

/* Each custom activity rewrites the context, so with all names kept their cost would be squared. */
#define KEPT_NAMES 8

typedef struct {
    wk_list link;
    char text[];
} context;

wk_error *wk_trace_new(uint32_t level, uint64_t parent_id,
                       TRITONSERVER_InferenceTraceActivityFn_t activity,
                       TRITONSERVER_InferenceTraceTensorActivityFn_t tensor,
                       TRITONSERVER_InferenceTraceReleaseFn_t release, void *data, wk_trace **out)
{
    static atomic_uint_fast64_t last_id; /* 0 stands for no parent */
    const uint32_t old_levels = TRITONSERVER_TRACE_LEVEL_MIN | TRITONSERVER_TRACE_LEVEL_MAX;
    if (level & old_levels)
        level = (level & ~old_levels) | TRITONSERVER_TRACE_LEVEL_TIMESTAMPS;
    wk_trace *trace = *out = malloc(sizeof *trace);
    if (!trace)
        return wk_error_no_memory();
    *trace = (wk_trace){.level = level,
                        .id = atomic_fetch_add_explicit(&last_id, 1, memory_order_relaxed) + 1,
                        .parent_id = parent_id,
                        .activity = level & TRITONSERVER_TRACE_LEVEL_TIMESTAMPS ? activity : NULL,
                        .tensor = level & TRITONSERVER_TRACE_LEVEL_TENSORS ? tensor : NULL,
                        .release = release,
                        .data = data,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&trace->contexts);
    return NULL;
}

void wk_trace_free(wk_trace *trace)
{
    for (wk_list *link; (link = wk_list_pop(&trace->contexts));)
        free(WK_CONTAINER_OF(link, context, link));
    pthread_mutex_destroy(&trace->lock);
    free(trace->model_name);
    free(trace->request_id);
    free(trace);
}

wk_trace *wk_trace_spawn(wk_trace *parent)
{
    wk_trace *child = NULL;
    if (parent)
        wk_error_free(wk_trace_new(parent->level, parent->id, parent->activity, parent->tensor,
                                   parent->release, parent->data, &child));
    return child;
}

void wk_trace_abandon(wk_trace *trace)
{
    if (trace && trace->release)
        trace->release(trace, trace->data);
}

wk_trace *wk_trace_ref(wk_trace *trace)
{
    atomic_fetch_add_explicit(&trace->references, 1, memory_order_relaxed);
    return trace;
}

void wk_trace_unref(wk_trace *trace)
{
    /* Acquire and release: every report precedes the release callback. */
    if (atomic_fetch_sub_explicit(&trace->references, 1, memory_order_acq_rel) == 1)
        wk_trace_abandon(trace);
}

void wk_trace_report(wk_trace *trace, TRITONSERVER_InferenceTraceActivity activity,
                     uint64_t time_ns)
{
    if (trace->activity)
        trace->activity(trace, activity, time_ns, trace->data);
}

/* The callback takes a tensor in one piece. */
static void report_input(wk_trace *trace, const wk_input *input)
{
    if (!input->buffer_count)
        return;
    wk_input_buffer whole = input->buffers[0];
    void *joined = NULL;
    wk_error *err = NULL;
    if (input->buffer_count > 1) {
        joined = malloc(input->byte_size);
        whole = (wk_input_buffer){.data = joined};
        err = joined ? wk_memory_join(joined, whole.memory, input->buffers, input->buffer_count)
                     : wk_error_no_memory();
    }
    if (err)
        WK_LOG_WARNING("%s: input '%s' is missing from a trace", err->message, input->port->name);
    else
        trace->tensor(trace, TRITONSERVER_TRACE_TENSOR_QUEUE_INPUT, input->port->name,
                      (TRITONSERVER_DataType)input->type, whole.data, input->byte_size,
                      input->inner_dims, input->inner_rank, whole.memory.type, whole.memory.type_id,
                      trace->data);
    wk_error_free(err);
    free(joined);
}

void wk_trace_start(wk_trace *trace, const wk_request *request)
{
    wk_trace_ref(trace);
    free(trace->model_name);
    free(trace->request_id);
    trace->model_name = strdup(request->model->info.name);
    trace->model_version = request->model->info.version;
    trace->request_id = strdup(wk_text_slot_get(&request->id));
    wk_trace_report(trace, TRITONSERVER_TRACE_REQUEST_START, request->factory->submitted_ns);
    wk_trace_report(trace, TRITONSERVER_TRACE_QUEUE_START, wk_now_ns());
    for (uint32_t i = 0; trace->tensor && i < request->input_count; i++)
        report_input(trace, request->inputs[i]);
}

void wk_trace_report_outputs(wk_trace *trace, const wk_response *response)
{
    for (uint32_t i = 0; trace->tensor && !response->error && i < response->output_count; i++) {
        const wk_output *output = response->outputs[i];
        trace->tensor(trace, TRITONSERVER_TRACE_TENSOR_BACKEND_OUTPUT, output->port->name,
                      (TRITONSERVER_DataType)output->type, output->data,
                      output->data ? output->memory.size : 0, output->dims, output->rank,
                      output->memory.type, output->memory.type_id, trace->data);
    }
}

/* ---- The context. These helpers hold the lock. ---- */

static const char *current_context(const wk_trace *trace)
{
    return wk_list_empty(&trace->contexts)
               ? ""
               : WK_CONTAINER_OF(trace->contexts.previous, context, link)->text;
}

static wk_error *replace_context(wk_trace *trace, const char *text)
{
    size_t size = strlen(text) + 1;
    context *next = malloc(sizeof *next + size);
    if (!next)
        return wk_error_no_memory();
    memcpy(next->text, text, size);
    for (wk_list *link; !trace->reporting && (link = wk_list_pop(&trace->contexts));)
        free(WK_CONTAINER_OF(link, context, link));
    wk_list_append(&trace->contexts, &next->link);
    return NULL;
}

static bool is_time(const char *key)
{
    uint64_t time_ns;
    return wk_str_to_u64(wk_str_of(key), &time_ns);
}

/* Makes room for one more. An object's members are in the order in which they were set. */
static void forget_old_names(json_t *names)
{
    size_t count = 0;
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        count += is_time(json_object_iter_key(at));
    for (void *at = json_object_iter(names); count >= KEPT_NAMES;) {
        const char *key = json_object_iter_key(at);
        at = json_object_iter_next(names, at);
        if (is_time(key)) {
            json_object_del(names, key);
            count--;
        }
    }
}

static wk_error *name_activity(wk_trace *trace, const char *name, uint64_t time_ns)
{
    const char *before = current_context(trace);
    json_t *names = *before ? json_loads(before, 0, NULL) : json_object();
    if (!trace->reporting) /* else a callback has yet to read its own */
        forget_old_names(names);
    char key[WK_DECIMAL_MAX + 1];
    *wk_print_u64(key, time_ns) = '\0';
    char *text = json_object_set_new(names, key, json_string(name)) == 0
                     ? json_dumps(names, JSON_COMPACT)
                     : NULL;
    json_decref(names);
    wk_error *err = text ? replace_context(trace, text)
                         : wk_errorf(WK_INVALID_ARG,
                                     "cannot note the activity '%s': its name must be UTF-8, and "
                                     "the trace's context empty or a JSON object",
                                     name);
    free(text);
    return err;
}

wk_error *wk_trace_report_custom(wk_trace *trace, const char *name, uint64_t time_ns)
{
    if (!trace->activity)
        return NULL;
    pthread_mutex_lock(&trace->lock);
    wk_error *err = name_activity(trace, name, time_ns);
    trace->reporting++;
    pthread_mutex_unlock(&trace->lock);
    if (!err)
        wk_trace_report(trace, TRITONSERVER_TRACE_CUSTOM_ACTIVITY, time_ns);
    pthread_mutex_lock(&trace->lock);
    trace->reporting--;
    pthread_mutex_unlock(&trace->lock);
    return err;
}

wk_error *wk_trace_set_context(wk_trace *trace, const char *text)
{
    pthread_mutex_lock(&trace->lock);
    wk_error *err = replace_context(trace, text);
    pthread_mutex_unlock(&trace->lock);
    return err;
}

const char *wk_trace_context(wk_trace *trace)
{
    pthread_mutex_lock(&trace->lock);
    const char *text = current_context(trace);
    pthread_mutex_unlock(&trace->lock);
    return text;
}
