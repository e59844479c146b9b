/* trace_test.c: what a program learns from a trace that it attaches to a request. */
#include "embed.h"

#include "base/buf.h"

typedef struct {
    pthread_mutex_t lock;
    wk_buf events;
    sem_t released;
} record;

static void on_activity(TRITONSERVER_InferenceTrace *trace,
                        TRITONSERVER_InferenceTraceActivity activity, uint64_t time_ns, void *data)
{
    (void)time_ns;
    record *self = data;
    const char *context;
    must(TRITONSERVER_InferenceTraceContext(trace, &context));
    pthread_mutex_lock(&self->lock);
    wk_buf_addf(&self->events, "%s%s ", TRITONSERVER_InferenceTraceActivityString(activity),
                activity == TRITONSERVER_TRACE_CUSTOM_ACTIVITY ? context : "");
    pthread_mutex_unlock(&self->lock);
}

static void on_tensor(TRITONSERVER_InferenceTrace *trace,
                      TRITONSERVER_InferenceTraceActivity activity, const char *name,
                      TRITONSERVER_DataType type, const void *base, size_t size,
                      const int64_t *dims, uint64_t rank, TRITONSERVER_MemoryType memory,
                      int64_t device, void *data)
{
    (void)trace, (void)memory, (void)device;
    record *self = data;
    pthread_mutex_lock(&self->lock);
    wk_buf_addf(&self->events, "%s(%s %s %lld %zu %d) ",
                TRITONSERVER_InferenceTraceActivityString(activity), name,
                TRITONSERVER_DataTypeString(type), (long long)dims[rank - 1], size,
                *(const int32_t *)base);
    pthread_mutex_unlock(&self->lock);
}

static void on_release(TRITONSERVER_InferenceTrace *trace, void *data)
{
    (void)trace;
    sem_post(&((record *)data)->released);
}

static TRITONSERVER_InferenceTrace *trace_into(record *self, TRITONSERVER_InferenceTraceLevel level)
{
    *self = (record){.lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&self->released, 0, 0);
    TRITONSERVER_InferenceTrace *trace;
    must(TRITONSERVER_InferenceTraceTensorNew(&trace, level, 0, on_activity, on_tensor, on_release,
                                              self));
    return trace;
}

static void expect_events(record *self, TRITONSERVER_InferenceTrace *trace, const char *events)
{
    await(&self->released);
    assert_string_equal(wk_buf_text(&self->events), events);
    wk_buf_fini(&self->events);
    must(TRITONSERVER_InferenceTraceDelete(trace));
}

static void a_trace_has_the_phases_and_a_backends_own_events(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    record seen;
    TRITONSERVER_InferenceTrace *trace = trace_into(&seen, TRITONSERVER_TRACE_LEVEL_MAX), *lent;
    call one;
    must(call_init(&one, server, PROBE_LEND));
    must(TRITONSERVER_ServerInferAsync(server, one.request, trace));
    await(&probe.held);
    must(TRITONBACKEND_RequestTrace(probe.request, &lent));
    must(TRITONSERVER_InferenceTraceReportActivity(lent, 5, "a \"b\""));
    must(TRITONSERVER_InferenceTraceReportActivity(lent, 6, "c"));
    assert_api_error(TRITONSERVER_InferenceTraceReportActivity(lent, 7, "\xff"), WK_INVALID_ARG,
                     "UTF-8");
    probe_answer_lent();
    call_finish(&one);

    const char *model, *id;
    int64_t version;
    must(TRITONSERVER_InferenceTraceModelName(trace, &model));
    must(TRITONSERVER_InferenceTraceRequestId(trace, &id));
    must(TRITONSERVER_InferenceTraceModelVersion(trace, &version));
    assert_true(strcmp(model, "m") == 0 && strcmp(id, "call") == 0 && version == 1);
    expect_events(&seen, trace,
                  "REQUEST_START QUEUE_START CUSTOM_ACTIVITY{\"5\":\"a \\\"b\\\"\"} "
                  "CUSTOM_ACTIVITY{\"5\":\"a \\\"b\\\"\",\"6\":\"c\"} COMPUTE_START "
                  "COMPUTE_INPUT_END COMPUTE_OUTPUT_START COMPUTE_END REQUEST_END ");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void the_context_keeps_the_latest_names_and_all_else(void **state)
{
    (void)state;
    record seen;
    TRITONSERVER_InferenceTrace *trace = trace_into(&seen, TRITONSERVER_TRACE_LEVEL_TIMESTAMPS);
    must(TRITONSERVER_InferenceTraceSetContext(trace, "{\"traceparent\":\"p\"}"));
    for (uint64_t time_ns = 1; time_ns <= 100; time_ns++)
        must(TRITONSERVER_InferenceTraceReportActivity(trace, time_ns, "a"));
    const char *context;
    must(TRITONSERVER_InferenceTraceContext(trace, &context));
    assert_string_equal(context,
                        "{\"traceparent\":\"p\",\"93\":\"a\",\"94\":\"a\",\"95\":\"a\","
                        "\"96\":\"a\",\"97\":\"a\",\"98\":\"a\",\"99\":\"a\",\"100\":\"a\"}");
    must(TRITONSERVER_InferenceTraceDelete(trace));
    wk_buf_fini(&seen.events);
}

static void a_trace_of_tensors_lasts_as_long_as_the_response(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    record seen;
    TRITONSERVER_InferenceTrace *trace = trace_into(&seen, TRITONSERVER_TRACE_LEVEL_TENSORS);
    call one;
    must(call_init(&one, server, 42));
    one.keeps_response = true;
    must(TRITONSERVER_ServerInferAsync(server, one.request, trace));
    assert_api_ok(call_await(&one));
    assert_int_equal(sem_trywait(&seen.released), -1);
    must(TRITONSERVER_InferenceResponseDelete(one.response));
    call_fini(&one);
    expect_events(&seen, trace,
                  "TENSOR_QUEUE_INPUT(x INT32 1 4 42) TENSOR_BACKEND_OUTPUT(y INT32 2 8 42) ");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_child_names_its_parent(void **state)
{
    (void)state;
    record seen;
    TRITONSERVER_InferenceTrace *parent = trace_into(&seen, TRITONSERVER_TRACE_LEVEL_MIN), *child;
    must(TRITONSERVER_InferenceTraceSpawnChildTrace(parent, &child));
    uint64_t parent_id, child_id, named_id;
    must(TRITONSERVER_InferenceTraceId(parent, &parent_id));
    must(TRITONSERVER_InferenceTraceId(child, &child_id));
    must(TRITONSERVER_InferenceTraceParentId(child, &named_id));
    assert_true(parent_id != 0 && child_id != parent_id && named_id == parent_id);
    must(TRITONSERVER_InferenceTraceDelete(child));
    must(TRITONSERVER_InferenceTraceDelete(parent));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_trace_has_the_phases_and_a_backends_own_events, probe_reset),
        cmocka_unit_test_setup(a_trace_of_tensors_lasts_as_long_as_the_response, probe_reset),
        cmocka_unit_test_setup(the_context_keeps_the_latest_names_and_all_else, probe_reset),
        cmocka_unit_test_setup(a_child_names_its_parent, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
