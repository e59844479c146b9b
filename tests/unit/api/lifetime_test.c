/* lifetime_test.c: when backends, models and servers begin and end. */
#include "embed.h"

#include "base/thread.h"

#define TWO_INSTANCES "instance_group { count: 2 }"

static void finalizers_follow_even_failed_initializers(void **state)
{
    (void)state;
    static const struct {
        char failing_stage;
        const char *stages;
    } cases[] = {{0, "BMIIiimb"}, {'B', "Bb"}, {'M', "BMmb"}, {'I', "BMIimb"}};
    TRITONSERVER_ServerOptions *options = embed_options(TWO_INSTANCES);
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        probe_reset(NULL);
        probe.failing_stage = cases[i].failing_stage;
        TRITONSERVER_Server *server;
        TRITONSERVER_Error *err = TRITONSERVER_ServerNew(&server, options);
        if (probe.failing_stage)
            assert_api_error(err, WK_INTERNAL, "'m' version 1: the probe failed");
        else
            assert_api_ok(err);
        assert_api_ok(TRITONSERVER_ServerDelete(server));
        assert_string_equal(probe.stages, cases[i].stages);
    }
    must(TRITONSERVER_ServerOptionsDelete(options));
}

static void expect_stop_to_time_out(TRITONSERVER_Server *server)
{
    must(TRITONSERVER_ServerSetExitTimeout(server, 0));
    assert_api_error(TRITONSERVER_ServerStop(server), WK_INTERNAL, "Exit timeout expired");
    assert_api_error(TRITONSERVER_ServerDelete(server), WK_INTERNAL, "Exit timeout expired");
    assert_string_equal(probe.stages, "BMI");
    must(TRITONSERVER_ServerSetExitTimeout(server, 60));
}

static void a_held_response_delays_finalizing(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    call kept;
    must(call_init(&kept, server, 7));
    kept.keeps_response = true;
    must(call_submit(&kept));
    assert_api_ok(call_await(&kept));
    must(TRITONSERVER_InferenceRequestDelete(kept.request));
    kept.request = NULL;
    expect_stop_to_time_out(server);

    const char *id;
    must(TRITONSERVER_InferenceResponseId(kept.response, &id));
    assert_string_equal(id, "call");
    assert_int_equal(kept.frees, 0);
    must(TRITONSERVER_InferenceResponseDelete(kept.response));
    call_fini(&kept);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_string_equal(probe.stages, "BMIimb");
}

static bool delete_request(call *self)
{
    must(TRITONSERVER_InferenceRequestDelete(self->request));
    self->request = NULL;
    return false;
}

static void a_factory_outlives_its_request_and_delays_finalizing(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("dynamic_batching { preserve_ordering: true }");
    call detached;
    must(call_init(&detached, server, PROBE_DETACH));
    detached.on_release = delete_request;
    must(call_submit(&detached));
    await(&detached.released);
    expect_stop_to_time_out(server);
    assert_int_equal(detached.finals, 0);
    must(TRITONBACKEND_ResponseFactorySendFlags(probe.factory,
                                                TRITONSERVER_RESPONSE_COMPLETE_FINAL));
    assert_int_equal(detached.finals, 1);
    must(TRITONBACKEND_ResponseFactoryDelete(probe.factory));
    call_fini(&detached);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_string_equal(probe.stages, "BMIimb");
}

static void *stop(void *server)
{
    return TRITONSERVER_ServerStop(server);
}

/* The last reference to the model drops inside its own execute. */
static void stopping_finishes_the_work_in_flight(void **state)
{
    (void)state;
    TRITONSERVER_Server *server =
        embed_start("dynamic_batching { max_queue_delay_microseconds: 3600000000 }");
    call calls[3], late;
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++) {
        must(call_init(&calls[i], server, i ? 1 : PROBE_HOLD));
        calls[i].on_release = delete_request;
        must(call_submit(&calls[i]));
    }
    must(call_init(&late, server, 1));
    pthread_t stopper;
    assert_ok(wk_thread_start(&stopper, "stopper", stop, server));
    await(&probe.held); /* stopping has ended the queue delay */
    assert_api_error(call_submit(&late), WK_UNAVAILABLE, "Server exiting");
    call_fini(&late);
    assert_api_error(call_init(&late, server, 1), WK_UNAVAILABLE, "Server exiting");
    call_fini(&late);

    sem_post(&probe.resume);
    void *err;
    pthread_join(stopper, &err);
    assert_api_ok(err);
    assert_string_equal(probe.stages, "BMIim");
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++)
        call_finish(&calls[i]);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void two_servers_share_only_the_backend(void **state)
{
    (void)state;
    TRITONSERVER_Server *first = embed_start("");
    TRITONSERVER_Server *second = embed_start("");
    call one;
    call_start(&one, first, 1);
    call_finish(&one);
    expect_metric(first, "request_success{model=\"m\",version=\"1\"} 1\n");
    expect_metric(second, "request_success{model=\"m\",version=\"1\"} 0\n");
    assert_api_ok(TRITONSERVER_ServerDelete(first));
    assert_string_equal(probe.stages, "BMIMIim");
    call_start(&one, second, 2);
    call_finish(&one);
    assert_api_ok(TRITONSERVER_ServerDelete(second));
    assert_string_equal(probe.stages, "BMIMIimimb");
}

static void an_idle_server_stops_within_any_exit_timeout(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        TRITONSERVER_Server *server = embed_start(TWO_INSTANCES);
        must(TRITONSERVER_ServerSetExitTimeout(server, 0));
        assert_api_ok(TRITONSERVER_ServerDelete(server));
    }
}

static void stopping_frees_the_slot_of_an_idle_sequence(void **state)
{
    (void)state;
    TRITONSERVER_Server *server =
        embed_start("sequence_batching { max_sequence_idle_microseconds: 3600000000 "
                    "oldest { max_candidate_sequences: 1 } }");
    call calls[2];
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++) {
        must(call_init(&calls[i], server, 1));
        must(TRITONSERVER_InferenceRequestSetCorrelationId(calls[i].request, i + 1));
        must(TRITONSERVER_InferenceRequestSetFlags(calls[i].request,
                                                   TRITONSERVER_REQUEST_FLAG_SEQUENCE_START));
        calls[i].on_release = delete_request;
        must(call_submit(&calls[i]));
    }
    call_finish(&calls[0]);
    must(TRITONSERVER_ServerSetExitTimeout(server, 3600));
    assert_api_ok(TRITONSERVER_ServerStop(server));
    call_finish(&calls[1]);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(finalizers_follow_even_failed_initializers, probe_reset),
        cmocka_unit_test_setup(a_held_response_delays_finalizing, probe_reset),
        cmocka_unit_test_setup(a_factory_outlives_its_request_and_delays_finalizing, probe_reset),
        cmocka_unit_test_setup(stopping_finishes_the_work_in_flight, probe_reset),
        cmocka_unit_test_setup(stopping_frees_the_slot_of_an_idle_sequence, probe_reset),
        cmocka_unit_test_setup(two_servers_share_only_the_backend, probe_reset),
        cmocka_unit_test_setup(an_idle_server_stops_within_any_exit_timeout, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
