/* sample.c: gathers the reports of a request's trace, and of its children, into one record.
 *
 * The server says nothing of a child until that starts, which may be after its parent's release or
 * never. So the callbacks are given a sample's serial number and not its address, and one that
 * comes too late finds nothing. From its start to its release a trace holds a reference. */
#include "trace/sample.h"

#include "base/clock.h"
#include "bridge/library.h"
#include "gpu/gpu.h"

#include <jansson.h>
#include <pthread.h>

#define BUCKET_COUNT 1024

struct wk_sample {
    uintptr_t serial;
    wk_sample *next;   /* directory_lock */
    size_t references; /* directory_lock */
    wk_writer *writer;
    bool makes_spans;
    TRITONSERVER_InferenceTrace *unsubmitted; /* the root, while it is ours to delete */
    uint64_t root_id;

    pthread_mutex_t lock;
    /* lock */
    wk_record *record;
    bool root_was_taken;
    uint64_t *live_ids; /* of the traces that hold a reference; in the record's arena */
    uint32_t live_count;
    uint32_t live_capacity;
};

static pthread_mutex_t directory_lock = PTHREAD_MUTEX_INITIALIZER;
static wk_sample *directory[BUCKET_COUNT]; /* directory_lock */
static atomic_uintptr_t last_serial;

/* ---- References ---- */

/* Holds directory_lock. */
static wk_sample **place_of(uintptr_t serial)
{
    wk_sample **place = &directory[serial % BUCKET_COUNT];
    while (*place && (*place)->serial != serial)
        place = &(*place)->next;
    return place;
}

/* The caller gets a reference, or NULL. */
static wk_sample *look_up(void *serial)
{
    pthread_mutex_lock(&directory_lock);
    wk_sample *sample = *place_of((uintptr_t)serial);
    if (sample)
        sample->references++;
    pthread_mutex_unlock(&directory_lock);
    return sample;
}

wk_sample *wk_sample_ref(wk_sample *sample)
{
    if (sample) {
        pthread_mutex_lock(&directory_lock);
        sample->references++;
        pthread_mutex_unlock(&directory_lock);
    }
    return sample;
}

static void drop_references(wk_sample *sample, size_t count)
{
    pthread_mutex_lock(&directory_lock);
    bool was_last = (sample->references -= count) == 0;
    if (was_last)
        *place_of(sample->serial) = sample->next;
    pthread_mutex_unlock(&directory_lock);
    if (!was_last)
        return;
    if (sample->unsubmitted)
        wk_api_ignore(TRITONSERVER_InferenceTraceDelete(sample->unsubmitted));
    sample->record->end_ns = wk_now_ns();
    wk_writer_post(sample->writer, sample->record);
    pthread_mutex_destroy(&sample->lock);
    free(sample);
}

void wk_sample_unref(wk_sample *sample)
{
    if (sample)
        drop_references(sample, 1);
}

/* Holds the lock. Returns live_count for an ID that is not there. */
static uint32_t find_live(const wk_sample *sample, uint64_t id)
{
    uint32_t at = 0;
    while (at < sample->live_count && sample->live_ids[at] != id)
        at++;
    return at;
}

static void note_start(wk_sample *sample, uint64_t id)
{
    pthread_mutex_lock(&sample->lock);
    sample->root_was_taken |= id == sample->root_id;
    uint64_t *ids = NULL;
    if (find_live(sample, id) == sample->live_count)
        ids = wk_arena_make_room(&sample->record->arena, sample->live_ids, sizeof *ids,
                                 sample->live_count, &sample->live_capacity);
    if (ids) {
        sample->live_ids = ids;
        ids[sample->live_count++] = id;
    }
    pthread_mutex_unlock(&sample->lock);
    if (ids)
        wk_sample_ref(sample);
}

/* Whether the trace held a reference. */
static bool note_release(wk_sample *sample, uint64_t id)
{
    pthread_mutex_lock(&sample->lock);
    sample->root_was_taken |= id == sample->root_id;
    uint32_t at = find_live(sample, id);
    bool was_live = at < sample->live_count;
    if (was_live)
        sample->live_ids[at] = sample->live_ids[--sample->live_count];
    pthread_mutex_unlock(&sample->lock);
    return was_live;
}

/* ---- Reports ---- */

static uint64_t id_of(TRITONSERVER_InferenceTrace *trace)
{
    uint64_t id = 0;
    wk_api_ignore(TRITONSERVER_InferenceTraceId(trace, &id));
    return id;
}

static uint64_t add_event(wk_sample *sample, const wk_event *event)
{
    pthread_mutex_lock(&sample->lock);
    uint64_t number = wk_record_add(sample->record, event);
    pthread_mutex_unlock(&sample->lock);
    if (!number)
        wk_writer_note_loss(sample->writer, WK_LOST_EVENTS, 1, NULL);
    return number;
}

void wk_sample_mark(wk_sample *sample, const char *name, uint64_t time_ns)
{
    if (sample && sample->record->has_timestamps)
        add_event(sample, &(wk_event){.kind = WK_EVENT_MARK,
                                      .trace_id = sample->root_id,
                                      .name = name,
                                      .time_ns = time_ns});
}

static void add_request(wk_sample *sample, TRITONSERVER_InferenceTrace *trace, wk_event *event)
{
    note_start(sample, event->trace_id);
    event->kind = WK_EVENT_REQUEST;
    wk_api_ignore(TRITONSERVER_InferenceTraceModelName(trace, &event->request.model));
    wk_api_ignore(TRITONSERVER_InferenceTraceModelVersion(trace, &event->request.version));
    wk_api_ignore(TRITONSERVER_InferenceTraceRequestId(trace, &event->request.id));
    wk_api_ignore(TRITONSERVER_InferenceTraceParentId(trace, &event->request.parent_id));
    uint64_t number = add_event(sample, event);
    if (!sample->makes_spans)
        return;
    /* A span has the number of the event that opens it, and the root has 0. */
    wk_buf context = {0};
    wk_trace_context_write(&sample->record->context, sample->record->has_timestamps ? number : 0,
                           &context);
    wk_api_ignore(TRITONSERVER_InferenceTraceSetContext(trace, wk_buf_text(&context)));
    wk_buf_fini(&context);
}

/* Its name is in the trace's context, under its time. */
static void add_custom(wk_sample *sample, TRITONSERVER_InferenceTrace *trace, wk_event *event)
{
    const char *context = "";
    wk_api_ignore(TRITONSERVER_InferenceTraceContext(trace, &context));
    json_t *names = json_loads(context, 0, NULL);
    char key[WK_DECIMAL_MAX + 1];
    *wk_print_u64(key, event->time_ns) = '\0';
    const char *name = json_string_value(json_object_get(names, key));
    if (name)
        event->name = name;
    add_event(sample, event);
    json_decref(names);
}

static void on_activity(TRITONSERVER_InferenceTrace *trace,
                        TRITONSERVER_InferenceTraceActivity activity, uint64_t time_ns,
                        void *serial)
{
    wk_sample *sample = look_up(serial);
    if (!sample)
        return;
    wk_event event = {.kind = WK_EVENT_ACTIVITY,
                      .trace_id = id_of(trace),
                      .name = TRITONSERVER_InferenceTraceActivityString(activity),
                      .time_ns = time_ns};
    if (activity == TRITONSERVER_TRACE_REQUEST_START)
        add_request(sample, trace, &event);
    else if (sample->record->has_timestamps && activity == TRITONSERVER_TRACE_CUSTOM_ACTIVITY)
        add_custom(sample, trace, &event);
    else if (sample->record->has_timestamps)
        add_event(sample, &event);
    wk_sample_unref(sample);
}

static void on_tensor(TRITONSERVER_InferenceTrace *trace,
                      TRITONSERVER_InferenceTraceActivity activity, const char *name,
                      TRITONSERVER_DataType datatype, const void *base, size_t byte_size,
                      const int64_t *shape, uint64_t dim_count, TRITONSERVER_MemoryType memory_type,
                      int64_t memory_type_id, void *serial)
{
    wk_sample *sample = look_up(serial);
    if (!sample)
        return;
    void *copy = NULL;
    wk_error *err = NULL;
    if (memory_type == TRITONSERVER_MEMORY_GPU && byte_size) {
        copy = malloc(byte_size);
        err = copy ? wk_gpu_copy(memory_type_id, copy, base, byte_size) : wk_error_no_memory();
    }
    wk_str data = {copy ? copy : base, byte_size};
    if (err)
        wk_writer_note_loss(sample->writer, WK_LOST_EVENTS, 1, wk_error_wrap(err, "'%s'", name));
    else
        add_event(sample, &(wk_event){.kind = WK_EVENT_TENSOR,
                                      .trace_id = id_of(trace),
                                      .name = TRITONSERVER_InferenceTraceActivityString(activity),
                                      .tensor = {name, (wk_type)datatype, shape, dim_count, data}});
    free(copy);
    wk_sample_unref(sample);
}

static void on_release(TRITONSERVER_InferenceTrace *trace, void *serial)
{
    wk_sample *sample = look_up(serial);
    uint64_t id = id_of(trace);
    wk_api_ignore(TRITONSERVER_InferenceTraceDelete(trace));
    if (sample)
        drop_references(sample, note_release(sample, id) ? 2 : 1);
}

/* ---- The start ---- */

static bool make_trace(wk_sample *sample, uint32_t level)
{
    /* Always with timestamps, since only those tell of a trace's start. */
    uint32_t asked = TRITONSERVER_TRACE_LEVEL_TIMESTAMPS | (sample->makes_spans ? 0 : level);
    TRITONSERVER_Error *err = TRITONSERVER_InferenceTraceTensorNew(
        &sample->unsubmitted, (TRITONSERVER_InferenceTraceLevel)asked, 0, on_activity, on_tensor,
        on_release, (void *)sample->serial); // NOLINT(performance-no-int-to-ptr): never followed
    bool made = !err;
    TRITONSERVER_ErrorDelete(err);
    return made;
}

wk_sample *wk_sample_new(wk_writer *writer, wk_run *run, uint32_t level,
                         const wk_trace_context *context)
{
    wk_record *record = wk_record_new();
    wk_sample *sample = record ? malloc(sizeof *sample) : NULL;
    if (sample)
        *sample = (wk_sample){
            .serial = atomic_fetch_add_explicit(&last_serial, 1, memory_order_relaxed) + 1,
            .references = 1,
            .writer = writer,
            .makes_spans = context != NULL,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .record = record};
    if (!sample || !make_trace(sample, level)) {
        free(sample);
        if (record)
            wk_record_free(record);
        wk_writer_note_loss(writer, WK_LOST_TO_MEMORY, 1, NULL);
        wk_run_unref(run, writer);
        return NULL;
    }
    sample->root_id = id_of(sample->unsubmitted);
    record->run = run;
    record->has_timestamps = level & TRITONSERVER_TRACE_LEVEL_TIMESTAMPS;
    record->start_ns = wk_now_ns();
    if (context) {
        record->context = *context;
        wk_trace_context_complete(&record->context);
    }

    pthread_mutex_lock(&directory_lock);
    wk_sample **bucket = &directory[sample->serial % BUCKET_COUNT];
    sample->next = *bucket;
    *bucket = sample;
    pthread_mutex_unlock(&directory_lock);
    return sample;
}

TRITONSERVER_Error *wk_sample_submit(wk_sample *sample, TRITONSERVER_Server *server,
                                     TRITONSERVER_InferenceRequest *request)
{
    TRITONSERVER_InferenceTrace *trace = sample->unsubmitted;
    sample->unsubmitted = NULL;
    wk_sample_ref(sample); /* the request's callbacks may drop the caller's before this returns */
    TRITONSERVER_Error *err = TRITONSERVER_ServerInferAsync(server, request, trace);
    if (err) {
        /* The server releases the trace of a request that it queued, but not of an invalid one. */
        pthread_mutex_lock(&sample->lock);
        if (!sample->root_was_taken)
            sample->unsubmitted = trace;
        pthread_mutex_unlock(&sample->lock);
    }
    wk_sample_unref(sample);
    return err;
}
