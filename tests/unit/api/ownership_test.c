/* ownership_test.c: who has a request, a response and its buffers, and which callbacks run. */
#include "embed.h"

#define FAILURES(reason, count)                                                                    \
    "_failure{model=\"m\",reason=\"" reason "\",version=\"1\"} " #count "\n"

static void a_refused_request_stays_with_its_caller(void **state)
{
    (void)state;
    TRITONSERVER_Server *server =
        embed_start("dynamic_batching { default_queue_policy { max_queue_size: 1 } }");
    call holder, queued, refused;
    call_hold(&holder, server);
    call_start(&queued, server, 1);
    must(call_init(&refused, server, 2));
    assert_api_error(call_submit(&refused), WK_UNAVAILABLE, "Exceeds maximum queue size");
    must(TRITONSERVER_InferenceRequestAddRequestedOutput(refused.request, "z"));
    assert_api_error(call_submit(&refused), WK_INVALID_ARG, "unexpected inference output");
    expect_metric(server, FAILURES("REJECTED", 1));
    expect_metric(server, "pending_request_count{model=\"m\",version=\"1\"} 1\n");
    sem_post(&probe.resume);
    call_finish(&holder);
    call_finish(&queued);
    assert_int_equal(refused.releases + refused.finals + refused.starts, 0);

    must(TRITONSERVER_InferenceRequestRemoveAllRequestedOutputs(refused.request));
    must(call_submit(&refused));
    call_finish(&refused);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_true(refused.releases == 1 && refused.finals == 1);
    assert_true(refused.starts == 1 && refused.allocations == 1 && refused.frees == 1);
}

static void an_error_from_execute_answers_the_whole_batch(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("dynamic_batching { preserve_ordering: true }");
    call holder, calls[3];
    call_hold(&holder, server);
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++)
        call_start(&calls[i], server, i ? 1 : PROBE_REFUSE);
    sem_post(&probe.resume);
    call_finish(&holder);
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++) {
        assert_api_error(call_await(&calls[i]), WK_UNSUPPORTED, "the probe refused");
        call_fini(&calls[i]);
    }
    expect_metric(server, FAILURES("BACKEND", 3));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++)
        assert_true(calls[i].releases == 1 && calls[i].finals == 1);
}

static void cancelling_concerns_one_submission(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    call holder, waiter;
    must(call_init(&waiter, server, 1));
    assert_api_error(TRITONSERVER_InferenceRequestCancel(waiter.request), WK_INTERNAL,
                     "before calling");
    call_hold(&holder, server);
    must(call_submit(&waiter));
    for (int i = 0; i < 2; i++)
        assert_api_ok(TRITONSERVER_InferenceRequestCancel(waiter.request));
    assert_api_error(call_await(&waiter), WK_CANCELLED, "Cancelled");
    assert_api_ok(TRITONSERVER_InferenceRequestCancel(waiter.request));
    expect_metric(server, FAILURES("CANCELED", 1));

    bool is_cancelled;
    must(call_submit(&waiter));
    must(TRITONSERVER_InferenceRequestIsCancelled(waiter.request, &is_cancelled));
    assert_false(is_cancelled);
    assert_api_ok(TRITONSERVER_InferenceRequestCancel(holder.request)); /* too late to stop it */
    sem_post(&probe.resume);
    call_finish(&holder);
    call_finish(&waiter);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_true(waiter.releases == 2 && waiter.finals == 2 && waiter.allocations == 1);
}

static void a_timeout_does_not_wait_for_an_instance(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start(
        "dynamic_batching { default_queue_policy { default_timeout_microseconds: 1000 } }");
    call holder, waiter;
    call_hold(&holder, server);
    call_start(&waiter, server, 1);
    assert_api_error(call_await(&waiter), WK_UNAVAILABLE, "Request timeout expired");
    call_fini(&waiter);
    sem_post(&probe.resume);
    call_finish(&holder);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static TRITONSERVER_Error *query(TRITONSERVER_ResponseAllocator *allocator, void *data,
                                 const char *name, size_t *size, TRITONSERVER_MemoryType *type,
                                 int64_t *type_id)
{
    (void)allocator, (void)name, (void)size, (void)type;
    *type_id = ((call *)data)->value;
    return NULL;
}

static void the_allocator_decides_on_buffers(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    call lent;
    call_start(&lent, server, PROBE_LEND);
    await(&probe.held);
    TRITONSERVER_MemoryType type = TRITONSERVER_MEMORY_CPU;
    int64_t id = 0;
    assert_api_error(
        TRITONBACKEND_RequestOutputBufferProperties(probe.request, "y", NULL, &type, &id),
        WK_UNAVAILABLE, "not available");
    must(TRITONSERVER_ResponseAllocatorSetQueryFunction(lent.allocator, query));
    assert_api_ok(
        TRITONBACKEND_RequestOutputBufferProperties(probe.request, "y", NULL, &type, &id));
    assert_int_equal(id, PROBE_LEND);

    static const struct {
        uint64_t size;
        TRITONSERVER_MemoryType wanted, given;
        int frees;
    } cases[] = {{0, TRITONSERVER_MEMORY_CPU_PINNED, TRITONSERVER_MEMORY_CPU_PINNED, 0},
                 {8, TRITONSERVER_MEMORY_GPU, TRITONSERVER_MEMORY_CPU, 1}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        TRITONBACKEND_Response *response;
        TRITONBACKEND_Output *output;
        void *data;
        must(TRITONBACKEND_ResponseNew(&response, probe.request));
        assert_int_equal(lent.starts, i + 1);
        assert_api_error(
            TRITONBACKEND_ResponseOutput(response, &output, "z", TRITONSERVER_TYPE_INT32, NULL, 0),
            WK_INVALID_ARG, "'z'");
        must(
            TRITONBACKEND_ResponseOutput(response, &output, "y", TRITONSERVER_TYPE_INT32, NULL, 0));
        type = cases[i].wanted;
        must(TRITONBACKEND_OutputBuffer(output, &data, cases[i].size, &type, &id));
        assert_int_equal(type, cases[i].given);
        assert_api_error(TRITONBACKEND_OutputBuffer(output, &data, 8, &type, &id),
                         WK_ALREADY_EXISTS, "'y'");
        assert_true(lent.allocations == (int)i + 1 && lent.frees == 0);
        must(TRITONBACKEND_ResponseDelete(response));
        assert_int_equal(lent.frees, cases[i].frees);
    }

    assert_api_error(
        TRITONBACKEND_RequestRelease(probe.request, TRITONSERVER_REQUEST_RELEASE_RESCHEDULE),
        WK_INVALID_ARG, "RESCHEDULE");
    assert_int_equal(lent.releases + lent.finals, 0);
    must(TRITONBACKEND_RequestRelease(probe.request, TRITONSERVER_REQUEST_RELEASE_ALL));
    call_fini(&lent);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void start_runs_for_every_response_and_stops_none(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    call one;
    must(call_init(&one, server, PROBE_REFUSE));
    one.fails_to_start = true;
    must(call_submit(&one));
    assert_api_error(call_await(&one), WK_UNSUPPORTED, "the probe refused");
    assert_int_equal(one.starts, 1);
    one.value = 1;
    must(call_submit(&one));
    call_finish(&one);
    assert_int_equal(one.starts, 2);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_refused_request_stays_with_its_caller, probe_reset),
        cmocka_unit_test_setup(an_error_from_execute_answers_the_whole_batch, probe_reset),
        cmocka_unit_test_setup(cancelling_concerns_one_submission, probe_reset),
        cmocka_unit_test_setup(a_timeout_does_not_wait_for_an_instance, probe_reset),
        cmocka_unit_test_setup(the_allocator_decides_on_buffers, probe_reset),
        cmocka_unit_test_setup(start_runs_for_every_response_and_stops_none, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
