/* simple_test.c: WHELK_Infer. */
#include "embed.h"

#include <stdatomic.h>

#define THREADS 4
#define CALLS 500

static const int64_t shape[] = {1, 1};

static TRITONSERVER_Error *infer(TRITONSERVER_Server *server, int32_t value, WHELK_Output *output)
{
    WHELK_Input input = {.name = "x",
                         .datatype = TRITONSERVER_TYPE_INT32,
                         .shape = shape,
                         .rank = 2,
                         .data = &value,
                         .byte_size = sizeof value};
    return WHELK_Infer(server, "m", -1, &input, 1, output, 1);
}

static bool runs_here(TRITONSERVER_Server *server, int32_t value)
{
    int32_t y[2];
    WHELK_Output output = {.name = "y", .data = y, .capacity = sizeof y};
    assert_api_ok(infer(server, value, &output));
    assert_int_equal(y[0], value);
    assert_int_equal(output.datatype, TRITONSERVER_TYPE_INT32);
    assert_int_equal(output.rank, 2);
    assert_int_equal(output.shape[1], 2);
    assert_int_equal(output.byte_size, sizeof y);
    return pthread_equal(probe.thread, pthread_self());
}

static void the_model_runs_on_the_callers_thread_whatever_it_costs(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("dynamic_batching {}");
    assert_true(runs_here(server, 7));
    assert_true(runs_here(server, PROBE_SLOW));
    assert_true(runs_here(server, PROBE_SLOW));
    expect_statistic(server, "\"success\":{\"count\":3");
    must(TRITONSERVER_ServerDelete(server));
}

static void otherwise_the_caller_waits(void **state)
{
    (void)state;
    static const char *const settings[] = {
        "parameters { key: 'whelk.inline' value { string_value: 'false' } }",
        "dynamic_batching { max_queue_delay_microseconds: 50000 }", ""};
    for (size_t i = 0; i < WK_COUNT_OF(settings); i++) {
        probe.allows_any_thread = *settings[i];
        TRITONSERVER_Server *server = embed_start(settings[i]);
        bool ran_here = runs_here(server, 7);
        assert_true(!ran_here || i == 1); /* a delay may be over before the caller looks */
        must(TRITONSERVER_ServerDelete(server));
    }
}

static void an_output_without_a_buffer_gets_one_to_keep(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    WHELK_Output output = {.name = "y"};
    assert_api_error(infer(server, PROBE_REFUSE, &output), WK_UNSUPPORTED, "the probe refused");
    assert_null(output.data);
    assert_api_ok(infer(server, 5, &output));
    int32_t *first = output.data;
    assert_int_equal(*first, 5);
    assert_api_ok(infer(server, 6, &output));
    must(TRITONSERVER_ServerDelete(server));
    assert_ptr_equal(output.data, first);
    assert_int_equal(*first, 6);
    free(first);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    int32_t y[2];
    WHELK_Output small = {.name = "y", .data = y, .capacity = 7};
    assert_api_error(infer(server, 1, &small), WK_INVALID_ARG,
                     "has 8 bytes, but its capacity is 7");
    assert_int_equal(small.byte_size, 8);
    assert_api_error(infer(server, 1, &(WHELK_Output){.name = "z"}), WK_INVALID_ARG, "'z'");
    assert_api_error(infer(server, 1, &(WHELK_Output){0}), WK_INVALID_ARG, "needs a name");
    assert_api_error(
        infer(server, 1, &(WHELK_Output){.name = "y", .memory_type = TRITONSERVER_MEMORY_GPU}),
        WK_INVALID_ARG, "needs a buffer of yours to be in GPU");
    assert_api_error(WHELK_Infer(server, "m", -1, NULL, 0, NULL, 0), WK_INVALID_ARG, "['x']");
    assert_api_error(WHELK_Infer(server, "m", -1, NULL, 0, (WHELK_Output[]){small, small}, 2),
                     WK_INVALID_ARG, "output 'y' is listed twice");
    assert_api_error(WHELK_Infer(server, "n", -1, NULL, 0, NULL, 0), WK_NOT_FOUND, "'n'");
    WHELK_TurnBegin();
    assert_api_error(infer(server, 1, &small), WK_UNSUPPORTED, "would wait for ever");
    WHELK_TurnEnd();
    assert_true(runs_here(server, 7));
    must(TRITONSERVER_ServerDelete(server));

    server = embed_start("model_transaction_policy { decoupled: true }");
    assert_api_error(infer(server, 1, &small), WK_UNSUPPORTED, "is decoupled");
    must(TRITONSERVER_ServerDelete(server));
}

static TRITONSERVER_Error *refusal;

static bool infer_in_callback(call *self)
{
    refusal = infer(self->server, 1, &(WHELK_Output){.name = "y"});
    return false;
}

static void a_callback_on_the_models_own_thread_is_refused(void **state)
{
    (void)state;
    probe.allows_any_thread = false;
    TRITONSERVER_Server *server = embed_start("");
    call outer;
    must(call_init(&outer, server, 7));
    outer.on_release = infer_in_callback;
    must(call_submit(&outer));
    call_finish(&outer);
    assert_api_error(refusal, WK_UNSUPPORTED, "would wait for ever");
    must(TRITONSERVER_ServerDelete(server));
}

static void *call_often(void *server)
{
    static atomic_int next;
    for (int i = 0; i < CALLS; i++) {
        int32_t value = next++, y[2];
        must(infer(server, value, &(WHELK_Output){.name = "y", .data = y, .capacity = sizeof y}));
        if (y[0] != value)
            abort();
    }
    return NULL;
}

static void threads_get_their_own_answers(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("dynamic_batching {} instance_group { count: 2 }");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_often, server), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    expect_statistic(server, "\"success\":{\"count\":2000");
    must(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_model_runs_on_the_callers_thread_whatever_it_costs, probe_reset),
        cmocka_unit_test_setup(otherwise_the_caller_waits, probe_reset),
        cmocka_unit_test_setup(an_output_without_a_buffer_gets_one_to_keep, probe_reset),
        cmocka_unit_test_setup(mistakes_are_named, probe_reset),
        cmocka_unit_test_setup(a_callback_on_the_models_own_thread_is_refused, probe_reset),
        cmocka_unit_test_setup(threads_get_their_own_answers, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
