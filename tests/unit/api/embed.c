/* embed.c: see embed.h. */
#include "embed.h"

#include "base/buf.h"

#include <stdio.h>

#define PATIENCE_S 60

void must(TRITONSERVER_Error *err)
{
    if (!err)
        return;
    fprintf(stderr, "unexpected error: %s\n", TRITONSERVER_ErrorMessage(err));
    abort();
}

void await(sem_t *event)
{
    if (sem_timedwait(event, &(struct timespec){.tv_sec = time(NULL) + PATIENCE_S}) != 0)
        must(TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "an awaited event never came"));
}

TRITONSERVER_ServerOptions *embed_options(const char *settings)
{
    char *config = wk_strf("backend: 'probe' max_batch_size: 8 "
                           "input { name: 'x' data_type: TYPE_INT32 dims: 1 } "
                           "output { name: 'y' data_type: TYPE_INT32 dims: 2 } %s",
                           settings);
    scratch_write("m/config.pbtxt", config);
    scratch_write("m/1/empty", "");
    free(config);
    TRITONSERVER_ServerOptions *options;
    must(TRITONSERVER_ServerOptionsNew(&options));
    must(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, scratch_folder()));
    must(TRITONSERVER_ServerOptionsSetBackendDirectory(options, BUILD "/test-backends"));
    must(TRITONSERVER_ServerOptionsSetLogInfo(options, false));
    return options;
}

TRITONSERVER_Server *embed_start_with(TRITONSERVER_ServerOptions *options)
{
    TRITONSERVER_Server *server;
    assert_api_ok(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));
    return server;
}

TRITONSERVER_Server *embed_start(const char *settings)
{
    return embed_start_with(embed_options(settings));
}

TRITONSERVER_Error *embed_refusal(TRITONSERVER_ServerOptions *options)
{
    TRITONSERVER_Server *server;
    TRITONSERVER_Error *err = TRITONSERVER_ServerNew(&server, options);
    must(TRITONSERVER_ServerOptionsDelete(options));
    must(TRITONSERVER_ServerDelete(server));
    return err;
}

static TRITONSERVER_Error *start_response(TRITONSERVER_ResponseAllocator *allocator, void *data)
{
    (void)allocator;
    call *self = data;
    self->starts++;
    return self->fails_to_start ? TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "on purpose")
                                : NULL;
}

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                    size_t size, TRITONSERVER_MemoryType type, int64_t type_id,
                                    void *data, void **buffer, void **buffer_data,
                                    TRITONSERVER_MemoryType *actual_type, int64_t *actual_type_id)
{
    (void)allocator, (void)name, (void)type_id, (void)actual_type_id;
    call *self = *buffer_data = data;
    self->allocations++;
    *buffer = size ? self->buffer : NULL;
    if (type == TRITONSERVER_MEMORY_GPU)
        *actual_type = TRITONSERVER_MEMORY_CPU;
    return NULL;
}

static TRITONSERVER_Error *free_buffer(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                       void *buffer_data, size_t size, TRITONSERVER_MemoryType type,
                                       int64_t type_id)
{
    (void)allocator, (void)buffer, (void)size, (void)type, (void)type_id;
    ((call *)buffer_data)->frees++;
    return NULL;
}

static void on_response(TRITONSERVER_InferenceResponse *response, uint32_t flags, void *data)
{
    call *self = data;
    self->thread = pthread_self();
    self->echoed = self->buffer[0];
    self->batch_size = self->buffer[1];
    if (response)
        self->error = TRITONSERVER_InferenceResponseError(response);
    if (self->keeps_response)
        self->response = response;
    else
        must(TRITONSERVER_InferenceResponseDelete(response));
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL) {
        self->finals++;
        sem_post(&self->finished);
    }
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *data)
{
    (void)request;
    call *self = data;
    self->releases += flags == TRITONSERVER_REQUEST_RELEASE_ALL;
    if (!self->on_release || !self->on_release(self))
        sem_post(&self->released);
}

TRITONSERVER_Error *call_init(call *self, TRITONSERVER_Server *server, int32_t value)
{
    *self = (call){.server = server, .value = value};
    sem_init(&self->released, 0, 0);
    sem_init(&self->finished, 0, 0);
    EMBED_TRY(
        TRITONSERVER_ResponseAllocatorNew(&self->allocator, allocate, free_buffer, start_response));
    EMBED_TRY(TRITONSERVER_InferenceRequestNew(&self->request, server, "m", -1));
    TRITONSERVER_InferenceRequest *request = self->request;
    EMBED_TRY(TRITONSERVER_InferenceRequestSetId(request, "call"));
    EMBED_TRY(TRITONSERVER_InferenceRequestAddInput(request, "x", TRITONSERVER_TYPE_INT32,
                                                    (int64_t[]){1, 1}, 2));
    EMBED_TRY(TRITONSERVER_InferenceRequestAppendInputData(request, "x", &self->value, sizeof value,
                                                           TRITONSERVER_MEMORY_CPU, 0));
    EMBED_TRY(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, self));
    return TRITONSERVER_InferenceRequestSetResponseCallback(request, self->allocator, self,
                                                            on_response, self);
}

void call_fini(call *self)
{
    must(TRITONSERVER_InferenceRequestDelete(self->request));
    must(TRITONSERVER_ResponseAllocatorDelete(self->allocator));
}

TRITONSERVER_Error *call_submit(call *self)
{
    return TRITONSERVER_ServerInferAsync(self->server, self->request, NULL);
}

void call_start(call *self, TRITONSERVER_Server *server, int32_t value)
{
    must(call_init(self, server, value));
    must(call_submit(self));
}

TRITONSERVER_Error *call_await(call *self)
{
    await(&self->released);
    await(&self->finished);
    TRITONSERVER_Error *err = self->error;
    self->error = NULL;
    return err;
}

void call_hold(call *self, TRITONSERVER_Server *server)
{
    call_start(self, server, PROBE_HOLD);
    await(&probe.held);
}

void call_finish(call *self)
{
    assert_api_ok(call_await(self));
    assert_int_equal(self->echoed, self->value);
    call_fini(self);
}

void expect_metric(TRITONSERVER_Server *server, const char *line)
{
    TRITONSERVER_Metrics *metrics;
    const char *text;
    size_t size;
    must(TRITONSERVER_ServerMetrics(server, &metrics));
    must(TRITONSERVER_MetricsFormatted(metrics, TRITONSERVER_METRIC_PROMETHEUS, &text, &size));
    if (!strstr(text, line))
        fail_msg("expected %s in %s", line, text);
    must(TRITONSERVER_MetricsDelete(metrics));
}

void expect_message(TRITONSERVER_Message *message, const char *part)
{
    const char *text;
    size_t size;
    must(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    if (!strstr(text, part))
        fail_msg("expected %s in %s", part, text);
    must(TRITONSERVER_MessageDelete(message));
}

void expect_statistic(TRITONSERVER_Server *server, const char *part)
{
    TRITONSERVER_Message *message;
    must(TRITONSERVER_ServerModelStatistics(server, "m", -1, &message));
    expect_message(message, part);
}

void call_lend(call *self)
{
    self->value = PROBE_LEND;
    must(call_submit(self));
    await(&probe.held);
}

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static wk_buf log_text;

static void keep_line(TRITONSERVER_LogLevel level, const char *file, int line, uint64_t time_us,
                      const char *message, void *data)
{
    (void)time_us;
    pthread_mutex_lock(&log_lock);
    wk_buf_addf(data, "%c %s:%d %s\n", "IWEV"[level], file, line, message);
    pthread_mutex_unlock(&log_lock);
}

void capture_log(void)
{
    pthread_mutex_lock(&log_lock);
    log_text.len = 0;
    pthread_mutex_unlock(&log_lock);
    must(TRITONSERVER_ServerOptionsSetLogCallback(NULL, keep_line, &log_text));
}

bool has_logged(const char *part)
{
    pthread_mutex_lock(&log_lock);
    bool is_there = strstr(wk_buf_text(&log_text), part);
    pthread_mutex_unlock(&log_lock);
    return is_there;
}
