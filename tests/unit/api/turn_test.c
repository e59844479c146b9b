/* turn_test.c: which requests run on their caller's thread. A pre-empted run counts as slow, so a
 * test that needs a cheap model repeats until it has one. */
#include "embed.h"

#define MAX_TURNS 100000
#define BATCHING "dynamic_batching {}"

/* Returns whether the first call ran on this thread. */
static bool run_turn(TRITONSERVER_Server *server, call *calls, size_t count, int32_t value)
{
    WHELK_TurnBegin();
    for (size_t i = 0; i < count; i++)
        call_start(&calls[i], server, value + (int32_t)i);
    WHELK_TurnEnd();
    for (size_t i = 0; i < count; i++)
        call_finish(&calls[i]);
    return pthread_equal(calls[0].thread, pthread_self());
}

static void run_until_inline(TRITONSERVER_Server *server, call *calls, size_t count)
{
    for (int turn = 0; !run_turn(server, calls, count, 1); turn++)
        assert_true(turn < MAX_TURNS);
}

static void a_cheap_model_runs_a_turn_as_one_batch(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start(BATCHING);
    call calls[5];
    run_until_inline(server, calls, 1);
    run_until_inline(server, calls, WK_COUNT_OF(calls));
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++) {
        assert_true(pthread_equal(calls[i].thread, pthread_self()));
        assert_int_equal(calls[i].batch_size, WK_COUNT_OF(calls));
    }

    call_start(calls, server, 1); /* outside a turn */
    call_finish(calls);
    assert_false(pthread_equal(calls[0].thread, pthread_self()));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void backend_and_config_can_each_forbid_it(void **state)
{
    (void)state;
    for (int backend_allows = 0; backend_allows < 2; backend_allows++) {
        probe.allows_any_thread = backend_allows;
        TRITONSERVER_Server *server = embed_start(
            backend_allows ? "parameters { key: 'whelk.inline' value { string_value: 'false' } }"
                           : "");
        call one;
        for (int turn = 0; turn < 300; turn++)
            assert_false(run_turn(server, &one, 1, 1));
        assert_api_ok(TRITONSERVER_ServerDelete(server));
    }
}

static void a_slow_run_sends_the_model_back_to_its_thread(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    call one;
    run_until_inline(server, &one, 1);
    run_turn(server, &one, 1, PROBE_SLOW);
    for (int turn = 0; turn < 10; turn++)
        assert_false(run_turn(server, &one, 1, 1));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

/* As outside a turn: one request for the idle instance, two for the queue. */
static void waiting_for_the_turn_takes_no_place_in_the_queue(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start(
        "dynamic_batching { preferred_batch_size: 1 default_queue_policy { max_queue_size: 2 } }");
    call calls[4];
    run_until_inline(server, calls, 1);
    WHELK_TurnBegin();
    for (int32_t i = 0; i < 3; i++)
        call_start(&calls[i], server, i ? i : PROBE_HOLD);
    must(call_init(&calls[3], server, 3));
    assert_api_error(call_submit(&calls[3]), WK_UNAVAILABLE, "Exceeds maximum queue size");
    WHELK_TurnEnd();
    call_fini(&calls[3]);
    sem_post(&probe.resume);
    for (size_t i = 0; i < 3; i++)
        call_finish(&calls[i]);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_request_does_not_time_out_beside_an_idle_instance(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start(
        "dynamic_batching { default_queue_policy { default_timeout_microseconds: 60000000 "
        "allow_timeout_override: true } }");
    call one;
    run_until_inline(server, &one, 1);
    must(call_init(&one, server, 1));
    must(TRITONSERVER_InferenceRequestSetTimeoutMicroseconds(one.request, 100));
    WHELK_TurnBegin();
    must(call_submit(&one));
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); /* the rest of the turn's work */
    WHELK_TurnEnd();
    call_finish(&one);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_cheap_model_runs_a_turn_as_one_batch, probe_reset),
        cmocka_unit_test_setup(backend_and_config_can_each_forbid_it, probe_reset),
        cmocka_unit_test_setup(a_slow_run_sends_the_model_back_to_its_thread, probe_reset),
        cmocka_unit_test_setup(waiting_for_the_turn_takes_no_place_in_the_queue, probe_reset),
        cmocka_unit_test_setup(a_request_does_not_time_out_beside_an_idle_instance, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
