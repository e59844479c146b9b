/* express_test.c: a cheap model with one instance, run by several threads at once. A pre-empted run
 * counts as slow, so a test that needs a cheap model repeats until it has one. */
#include "embed.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define PATIENCE_S 60
#define BATCHING "dynamic_batching {}"

static TRITONSERVER_Server *server;
static atomic_int instances, extras, requests;
static time_t deadline;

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
    deadline = time(NULL) + PATIENCE_S;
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

/* It aborts, since it also runs where cmocka cannot. */
static void check_patience(void)
{
    if (time(NULL) > deadline)
        must(TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "an awaited run never came"));
}

/* The model was cheap when the last run began. That run may have changed it. */
static void run_until_inline(call *calls, size_t count)
{
    while (!run_turn(calls, count, 1))
        check_patience();
}

/* Only an instance of this thread's own can run a turn here while the model's is held. One that
 * waits for the model's is let go, and tried again. */
static void run_beside_the_instance(call *calls, size_t count)
{
    do {
        check_patience();
        run_until_inline(calls, 1);
        run_until_inline(calls, count);
        call held;
        call_hold(&held, server);
        WHELK_TurnBegin();
        for (size_t i = 0; i < count; i++)
            call_start(&calls[i], server, 1 + (int32_t)i);
        WHELK_TurnEnd();
        sem_post(&probe.resume);
        call_finish(&held);
        for (size_t i = 0; i < count; i++)
            call_finish(&calls[i]);
        requests += 1 + (int)count;
    } while (!pthread_equal(calls[0].thread, pthread_self()));
    assert_int_equal(calls[0].batch_size, count);
}

static void earn_instance(void)
{
    call one;
    for (int before = extras; extras == before; check_patience())
        run_turn(&one, 1, 1);
    run_beside_the_instance(&one, 1);
}

static sem_t earned, go;
static atomic_bool all_are_held;

static void *hold_in_a_turn(void *argument)
{
    earn_instance();
    sem_post(&earned);
    await(&go);
    for (call one; !all_are_held; check_patience())
        *(bool *)argument = run_turn(&one, 1, PROBE_HOLD_EXTRA);
    return NULL;
}

static void two_threads_and_the_instance_execute_at_once(void **state)
{
    (void)state;
    server = embed_start("");
    sem_init(&earned, 0, 0);
    sem_init(&go, 0, 0);
    pthread_t threads[2];
    bool ran_there[2] = {false, false};
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, hold_in_a_turn, &ran_there[i]), 0);
        await(&earned);
    }
    for (int i = 0; i < 2; i++) {
        sem_post(&go);
        await(&probe.held);
    }
    call one;
    call_hold(&one, server);
    assert_int_equal(instances, 3);
    all_are_held = true;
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
    call calls[5];
    earn_instance();
    run_beside_the_instance(calls, WK_COUNT_OF(calls));
    assert_int_equal(calls[4].batch_size, WK_COUNT_OF(calls));
}

static void a_slow_run_sends_the_model_back_to_its_thread(void **state)
{
    (void)state;
    server = embed_start("");
    call one;
    earn_instance();
    do {
        check_patience();
        run_until_inline(&one, 1);
    } while (!run_turn(&one, 1, PROBE_SLOW));
    for (int turn = 0; turn < 10; turn++)
        assert_false(run_turn(&one, 1, 1));
    run_until_inline(&one, 1);
}

/* The first of three calls is cancelled and the second overdue when their turn ends. Returns
 * whether they waited for that: the calls of a model that is not cheap go to its thread at once. */
static bool run_spoiled_turn(call calls[3])
{
    must(call_init(&calls[1], server, 2));
    must(WHELK_InferenceRequestSetDeadlineMicroseconds(calls[1].request, 100));
    WHELK_TurnBegin();
    call_start(&calls[0], server, 1);
    must(call_submit(&calls[1]));
    call_start(&calls[2], server, 3);
    must(TRITONSERVER_InferenceRequestCancel(calls[0].request));
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    WHELK_TurnEnd();
    call_finish(&calls[2]);
    return pthread_equal(calls[2].thread, pthread_self());
}

static void a_cancelled_or_overdue_request_does_not_run(void **state)
{
    (void)state;
    server = embed_start(BATCHING);
    call calls[3];
    earn_instance();
    for (;; check_patience()) {
        run_until_inline(calls, 1);
        if (run_spoiled_turn(calls))
            break;
        for (size_t i = 0; i < 2; i++) {
            TRITONSERVER_ErrorDelete(call_await(&calls[i]));
            call_fini(&calls[i]);
        }
    }
    assert_api_error(call_await(&calls[0]), WK_CANCELLED, "Cancelled");
    assert_api_error(call_await(&calls[1]), WK_UNAVAILABLE, "Deadline Exceeded: model 'm'");
    call_fini(&calls[0]);
    call_fini(&calls[1]);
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
        check_patience();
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
