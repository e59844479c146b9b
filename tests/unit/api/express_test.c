/* express_test.c: a cheap model with one instance, run by several threads at once. A pre-empted run
 * counts as slow, so a test that needs a cheap model repeats until it has one. */
#include "embed.h"

#include <stdatomic.h>
#include <stdio.h>

#define MAX_TURNS 100000
#define BATCHING "dynamic_batching {}"

static TRITONSERVER_Server *server;
static atomic_int instances, extras, requests;

static TRITONSERVER_Error *on_stage(char letter, void *subject)
{
    instances += (letter == 'I') - (letter == 'i');
    extras += letter == 'I' && WHELK_ModelInstanceIsExtra(subject);
    if (letter == 'M' && !WHELK_ModelAllowExtraInstances(subject))
        abort();
    return NULL;
}

static int setup(void **state)
{
    probe_reset(state);
    probe.on_stage = on_stage;
    requests = extras = 0;
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_int_equal(instances, 0);
    return 0;
}

/* Returns whether the first call ran on this thread. */
static bool run_turn(call *calls, size_t count, int32_t value)
{
    WHELK_TurnBegin();
    for (size_t i = 0; i < count; i++)
        call_start(&calls[i], server, value + (int32_t)i);
    WHELK_TurnEnd();
    for (size_t i = 0; i < count; i++)
        call_finish(&calls[i]);
    requests += (int)count;
    return pthread_equal(calls[0].thread, pthread_self());
}

static void run_until_inline(call *calls, size_t count)
{
    for (int turn = 0; !run_turn(calls, count, 1); turn++)
        assert_true(turn < MAX_TURNS);
}

/* Only an instance of this thread's own can run a request here while the model's is held. One that
 * waits for the model's is let go, and tried again. */
static bool runs_beside_the_instance(void)
{
    call held, one;
    call_hold(&held, server);
    WHELK_TurnBegin();
    call_start(&one, server, 1);
    WHELK_TurnEnd();
    sem_post(&probe.resume);
    call_finish(&held);
    call_finish(&one);
    requests += 2;
    return pthread_equal(one.thread, pthread_self()) && one.batch_size == 1;
}

static void earn_instance(void)
{
    call one;
    int before = extras;
    for (int turn = 0; extras == before || !runs_beside_the_instance(); turn++) {
        if (turn == MAX_TURNS)
            abort();
        run_turn(&one, 1, 1);
    }
}

static sem_t earned, go;

static void *hold_in_a_turn(void *argument)
{
    earn_instance();
    sem_post(&earned);
    await(&go);
    call one;
    *(bool *)argument = run_turn(&one, 1, PROBE_HOLD);
    return NULL;
}

static void two_threads_and_the_instance_execute_at_once(void **state)
{
    (void)state;
    server = embed_start("");
    sem_init(&earned, 0, 0);
    sem_init(&go, 0, 0);
    pthread_t threads[2];
    bool ran_there[2];
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, hold_in_a_turn, &ran_there[i]), 0);
        await(&earned);
    }
    call one;
    for (int turn = 0; turn < 20; turn++) { /* in case the last of their runs was pre-empted */
        call_start(&one, server, 1);
        call_finish(&one);
        requests++;
    }
    for (int i = 0; i < 2; i++) {
        sem_post(&go);
        await(&probe.held);
    }
    call_hold(&one, server);
    assert_int_equal(instances, 3);
    for (int i = 0; i < 3; i++)
        sem_post(&probe.resume);
    call_finish(&one);
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        assert_true(ran_there[i]);
    }

    char part[64];
    (void)snprintf(part, sizeof part, "\"success\":{\"count\":%d,", requests + 1);
    expect_statistic(server, part);
    expect_metric(server, "nv_inference_pending_request_count{model=\"m\",version=\"1\"} 0\n");
}

static void a_turn_is_one_batch_also_while_the_instance_is_busy(void **state)
{
    (void)state;
    server = embed_start(BATCHING);
    call calls[5], held;
    earn_instance();
    run_until_inline(calls, 1);
    run_until_inline(calls, WK_COUNT_OF(calls));
    call_hold(&held, server);
    assert_true(run_turn(calls, WK_COUNT_OF(calls), 1));
    assert_int_equal(calls[4].batch_size, WK_COUNT_OF(calls));
    sem_post(&probe.resume);
    call_finish(&held);
}

static void a_slow_run_sends_the_model_back_to_its_thread(void **state)
{
    (void)state;
    server = embed_start("");
    call one;
    earn_instance();
    run_until_inline(&one, 1);
    assert_true(run_turn(&one, 1, PROBE_SLOW));
    for (int turn = 0; turn < 10; turn++)
        assert_false(run_turn(&one, 1, 1));
    run_until_inline(&one, 1);
}

static void a_cancelled_or_overdue_request_does_not_run(void **state)
{
    (void)state;
    server = embed_start(BATCHING);
    call calls[3];
    earn_instance();
    run_until_inline(calls, 1);
    must(call_init(&calls[1], server, 2));
    must(WHELK_InferenceRequestSetDeadlineMicroseconds(calls[1].request, 100));
    WHELK_TurnBegin();
    call_start(&calls[0], server, 1);
    must(call_submit(&calls[1]));
    call_start(&calls[2], server, 3);
    must(TRITONSERVER_InferenceRequestCancel(calls[0].request));
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    WHELK_TurnEnd();
    assert_api_error(call_await(&calls[0]), WK_CANCELLED, "Cancelled");
    assert_api_error(call_await(&calls[1]), WK_UNAVAILABLE, "Deadline Exceeded: model 'm'");
    call_fini(&calls[0]);
    call_fini(&calls[1]);
    call_finish(&calls[2]);
    assert_int_equal(calls[2].batch_size, 1);
}

static void without_an_extra_instance_the_model_s_own_serves(void **state)
{
    (void)state;
    server = embed_start("");
    probe.failing_stage = 'I';
    capture_log();
    call one;
    for (int turn = 0; turn % 64 || !has_logged("goes on without an extra instance: the probe");
         turn++) {
        assert_true(turn < MAX_TURNS);
        run_turn(&one, 1, 1);
    }
    run_until_inline(&one, 1);
    instances = 1; /* the probe counted none that failed, and each that was finalized */
}

static void what_needs_one_queue_gets_no_extra_instance(void **state)
{
    static const char *const configs[] = {
        "dynamic_batching { preserve_ordering: true }",
        "dynamic_batching { priority_levels: 2 default_priority_level: 1 }",
        "dynamic_batching { default_queue_policy { max_queue_size: 9 } }",
        "dynamic_batching { max_queue_delay_microseconds: 1 }",
        "dynamic_batching { preferred_batch_size: 2 }",
        "parameters { key: 'whelk.inline' value { string_value: 'false' } }",
    };
    for (size_t i = 0; i < WK_COUNT_OF(configs); i++) {
        server = embed_start(configs[i]);
        call one;
        for (int turn = 0; turn < 400; turn++)
            run_turn(&one, 1, 1);
        assert_int_equal(instances, 1);
        teardown(state);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(two_threads_and_the_instance_execute_at_once),
        TEST(a_turn_is_one_batch_also_while_the_instance_is_busy),
        TEST(a_slow_run_sends_the_model_back_to_its_thread),
        TEST(a_cancelled_or_overdue_request_does_not_run),
        TEST(without_an_extra_instance_the_model_s_own_serves),
        cmocka_unit_test_setup(what_needs_one_queue_gets_no_extra_instance, setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
