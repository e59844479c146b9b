/* sample_test.c: a sample's life beside the server's traces, and what a backend sees of it. */
#include "../api/embed.h"

#include "base/clock.h"
#include "trace/fragments.h"
#include "trace/sample.h"
#include "trace/spans.h"

#define TRACE_ID "4bf92f3577b34da6a3ce929d0e0e4736"

static struct {
    TRITONSERVER_Server *server;
    wk_sink sink;
    sem_t written;
    wk_buf text; /* of the latest record, as is span */
    wk_span_id span;
} rig;

static void keep_record(wk_sink *sink, const wk_record *record)
{
    (void)sink;
    rig.text.len = 0;
    wk_fragments_write(record, &rig.text);
    wk_arena arena = {0};
    const wk_span *request = wk_spans_build(record, &arena)->next;
    rig.span = wk_trace_context_span(&record->context, request ? request->number : 0);
    wk_arena_fini(&arena);
    sem_post(&rig.written);
}

static void free_nothing(wk_sink *sink)
{
    (void)sink;
}

static int set_up(void **state)
{
    static const wk_sink_kind kind = {
        .write = keep_record, .free = free_nothing, .patience_ns = 60 * WK_SECOND};
    probe_reset(state);
    rig.server = embed_start("");
    rig.sink = (wk_sink){.kind = &kind, .max_waiting = SIZE_MAX};
    sem_init(&rig.written, 0, 0);
    wk_writer *writer;
    assert_ok(wk_writer_new(&rig.sink, &writer));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    must(TRITONSERVER_ServerDelete(rig.server));
    assert_true(wk_writer_free(rig.sink.writer));
    wk_buf_fini(&rig.text);
    return 0;
}

static wk_sample *new_sample(const wk_trace_context *context)
{
    return wk_sample_new(rig.sink.writer, wk_run_new(0, false), TRITONSERVER_TRACE_LEVEL_TIMESTAMPS,
                         context);
}

/* Returns the trace of a request that the backend now holds. */
static TRITONSERVER_InferenceTrace *lend(call *self, const wk_trace_context *context)
{
    must(call_init(self, rig.server, PROBE_LEND));
    wk_sample *sample = new_sample(context);
    must(wk_sample_submit(sample, rig.server, self->request));
    wk_sample_unref(sample);
    await(&probe.held);
    TRITONSERVER_InferenceTrace *trace;
    must(TRITONBACKEND_RequestTrace(probe.request, &trace));
    return trace;
}

static void finish(call *self)
{
    must(call_await(self));
    call_fini(self);
}

static void a_backend_gets_the_context_of_its_span(void **state)
{
    (void)state;
    wk_trace_context context = {0};
    assert_true(wk_trace_context_read(&context, WK_STR("00-" TRACE_ID "-00f067aa0ba902b7-00"),
                                      WK_STR("a=\"")));
    call held;
    const char *text;
    must(TRITONSERVER_InferenceTraceContext(lend(&held, &context), &text));
    char *seen = strdup(text);
    probe_answer_lent();
    finish(&held);
    await(&rig.written);

    wk_buf expected = {0};
    wk_buf_add_text(&expected, "{\"traceparent\":\"00-" TRACE_ID "-");
    for (size_t i = 0; i < sizeof rig.span.bytes; i++)
        wk_buf_addf(&expected, "%02x", rig.span.bytes[i]);
    wk_buf_add_text(&expected, "-01\",\"tracestate\":\"a=\\\"\"}");
    assert_string_equal(seen, wk_buf_text(&expected));
    wk_buf_fini(&expected);
    free(seen);
}

static void a_child_may_outlast_its_parent_or_start_too_late(void **state)
{
    (void)state;
    call parent, slow, late;
    TRITONSERVER_InferenceTrace *trace = lend(&parent, NULL), *children[2];
    const char *context;
    must(TRITONSERVER_InferenceTraceContext(trace, &context));
    assert_string_equal(context, "");
    for (int i = 0; i < 2; i++)
        must(TRITONSERVER_InferenceTraceSpawnChildTrace(trace, &children[i]));

    must(call_init(&slow, rig.server, PROBE_HOLD));
    must(TRITONSERVER_ServerInferAsync(rig.server, slow.request, children[0]));
    await(&probe.held);
    probe_answer_lent();
    finish(&parent);
    assert_int_not_equal(sem_trywait(&rig.written), 0);
    sem_post(&probe.resume);
    finish(&slow);
    await(&rig.written);
    const char *child = strstr(wk_buf_text(&rig.text), "parent_id");
    assert_non_null(child);
    assert_non_null(strstr(strstr(child, "REQUEST_END") + 1, "REQUEST_END"));

    must(call_init(&late, rig.server, 1));
    must(TRITONSERVER_ServerInferAsync(rig.server, late.request, children[1]));
    finish(&late);
    assert_int_not_equal(sem_trywait(&rig.written), 0);
}

static void an_invalid_request_ends_its_sample(void **state)
{
    (void)state;
    call invalid;
    must(call_init(&invalid, rig.server, 1));
    must(TRITONSERVER_InferenceRequestRemoveAllInputs(invalid.request));
    wk_sample *sample = new_sample(NULL);
    wk_sample_mark(sample, "MARK", 5);
    assert_api_error(wk_sample_submit(sample, rig.server, invalid.request), WK_INVALID_ARG,
                     "input");
    wk_sample_unref(sample);
    call_fini(&invalid);
    await(&rig.written);
    assert_non_null(strstr(wk_buf_text(&rig.text), "[{\"name\":\"MARK\",\"ns\":5}]}"));
}

static void lack_of_memory_loses_at_most_the_trace(void **state)
{
    (void)state;
    for (size_t index = 0, failed = true; failed; index++) {
        call traced;
        must(call_init(&traced, rig.server, 1));
        wk_run *run = wk_run_new(0, false);
        fail_allocation(index);
        wk_sample *sample = wk_sample_new(rig.sink.writer, run, TRITONSERVER_TRACE_LEVEL_TIMESTAMPS,
                                          &(wk_trace_context){0});
        TRITONSERVER_Error *err =
            sample ? wk_sample_submit(sample, rig.server, traced.request) : call_submit(&traced);
        failed = allocation_failed();
        wk_sample_unref(sample);
        if (err)
            assert_api_error(err, WK_UNAVAILABLE, "memory");
        else
            must(call_await(&traced));
        call_fini(&traced);
        if (sample)
            await(&rig.written);
    }
    assert_non_null(strstr(wk_buf_text(&rig.text), "REQUEST_END"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_backend_gets_the_context_of_its_span),
        TEST(a_child_may_outlast_its_parent_or_start_too_late),
        TEST(an_invalid_request_ends_its_sample),
        TEST(lack_of_memory_loses_at_most_the_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
