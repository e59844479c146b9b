/* memory_test.c: that serving needs no allocation, and that any allocation may fail. */
#include "embed.h"

#define WARM_UP 500
#define ROUNDS 5000
#define BATCHING                                                                                   \
    "dynamic_batching { preserve_ordering: true default_queue_policy { "                           \
    "default_timeout_microseconds: 60000000 } }"

static size_t warm_count;

static void skip_without_pools(void)
{
    if (POOLS_RECYCLE)
        return;
    print_message("allocations are not counted: under ASan, pools do not recycle\n");
    skip();
}

static bool rebuild_and_submit(call *self)
{
    if (self->releases == WARM_UP)
        warm_count = allocation_count();
    if (self->releases == ROUNDS || self->echoed != self->value)
        return false;
    TRITONSERVER_InferenceRequest *request = self->request;
    self->value++;
    must(
        TRITONSERVER_InferenceRequestSetId(request, self->value % 2 ? "odd" : "a longer, even id"));
    must(TRITONSERVER_InferenceRequestRemoveAllRequestedOutputs(request));
    must(TRITONSERVER_InferenceRequestAddRequestedOutput(request, "y"));
    must(TRITONSERVER_InferenceRequestRemoveAllInputs(request));
    must(TRITONSERVER_InferenceRequestAddInput(request, "x", TRITONSERVER_TYPE_INT32,
                                               (int64_t[]){1, 1}, 2));
    must(TRITONSERVER_InferenceRequestAppendInputData(
        request, "x", &self->value, sizeof self->value, TRITONSERVER_MEMORY_CPU, 0));
    must(call_submit(self));
    return true;
}

static void a_request_is_reused_from_its_release_callback(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start(BATCHING);
    call reused;
    must(call_init(&reused, server, 1));
    reused.on_release = rebuild_and_submit;
    must(call_submit(&reused));
    call_finish(&reused);
    size_t growth = allocation_count() - warm_count;
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_true(reused.releases == ROUNDS && reused.finals == ROUNDS && reused.frees == ROUNDS);
    if (POOLS_RECYCLE)
        assert_int_equal(growth, 0);
}

static void fresh_requests_need_no_allocation(void **state)
{
    (void)state;
    skip_without_pools();
    TRITONSERVER_Server *server = embed_start(BATCHING);
    size_t before = allocation_count();
    for (int32_t round = 0; round < ROUNDS; round++) {
        call one;
        call_start(&one, server, round);
        call_finish(&one);
    }
    /* Each call makes its own allocator. The rest fills two threads' share of five pools, once. */
    assert_in_range(allocation_count() - before - ROUNDS, 0, 2 * 5 * 64);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static TRITONSERVER_Error *describe(TRITONSERVER_Server *server)
{
    TRITONSERVER_Message *message;
    TRITONSERVER_Metrics *metrics;
    EMBED_TRY(TRITONSERVER_ServerModelMetadata(server, "m", -1, &message));
    must(TRITONSERVER_MessageDelete(message));
    EMBED_TRY(TRITONSERVER_ServerModelConfig(server, "m", -1, 1, &message));
    must(TRITONSERVER_MessageDelete(message));
    EMBED_TRY(TRITONSERVER_ServerModelStatistics(server, "", -1, &message));
    must(TRITONSERVER_MessageDelete(message));
    EMBED_TRY(TRITONSERVER_ServerModelIndex(server, 0, &message));
    must(TRITONSERVER_MessageDelete(message));
    EMBED_TRY(TRITONSERVER_ServerMetrics(server, &metrics));
    return TRITONSERVER_MetricsDelete(metrics);
}

static TRITONSERVER_Error *infer(TRITONSERVER_Server *server, int32_t value)
{
    call one;
    TRITONSERVER_Error *err = call_init(&one, server, value);
    if (!err)
        err = call_submit(&one);
    if (!err)
        err = call_await(&one);
    call_fini(&one);
    assert_true(one.releases == one.finals && one.allocations == one.frees);
    assert_true(err || one.echoed == value);
    return err;
}

static void expect_only_lack_of_memory(TRITONSERVER_Error *err, bool was_starved)
{
    if (err && was_starved && strstr(TRITONSERVER_ErrorMessage(err), "out of memory"))
        TRITONSERVER_ErrorDelete(err);
    else
        assert_api_ok(err);
}

static void each_allocation_of_the_caller_may_fail(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options =
        embed_options(BATCHING " instance_group { count: 2 } metric_tags { key: 'a' value: 'b' }");
    must(TRITONSERVER_ServerOptionsSetLogError(options, false));
    must(TRITONSERVER_ServerOptionsSetMetricsConfig(options, "", "summary_latencies", "true"));
    must(TRITONSERVER_ServerOptionsSetMetricsConfig(options, "", "histogram_latencies", "true"));
    size_t index = 0;
    for (bool reached = true; reached; index++) {
        TRITONSERVER_Server *server;
        fail_allocation(index);
        TRITONSERVER_Error *err = TRITONSERVER_ServerNew(&server, options);
        if (!err)
            err = infer(server, 1);
        if (!err)
            err = describe(server);
        assert_api_ok(TRITONSERVER_ServerDelete(server));
        reached = allocation_failed();
        expect_only_lack_of_memory(err, reached);
    }
    assert_true(index > 50);
    must(TRITONSERVER_ServerOptionsSetLogError(options, true));
    must(TRITONSERVER_ServerOptionsDelete(options));
}

static void each_allocation_of_an_execution_may_fail(void **state)
{
    (void)state;
    do {
        TRITONSERVER_Server *server = embed_start(BATCHING);
        TRITONSERVER_Error *err = infer(server, PROBE_STARVE);
        await(&probe.held);
        expect_only_lack_of_memory(err, probe.starved);
        assert_api_ok(infer(server, 1));
        assert_api_ok(TRITONSERVER_ServerDelete(server));
        probe.starve_at++;
    } while (probe.starved);
    assert_true(probe.starve_at > 1);
}

#define STEP(input, output)                                                                        \
    "step { model_name: 'member' model_version: -1 input_map { key: 'x' value: '" input "' } "     \
    "output_map { key: 'y' value: '" output "' } } "

/* "m" is an ensemble of these steps, whose member keeps a state for each request. */
static TRITONSERVER_Server *start_ensemble(const char *steps)
{
    TRITONSERVER_ServerOptions *options = embed_options("");
    scratch_write("member/1/empty", "");
    scratch_write("member/config.pbtxt",
                  "backend: 'probe' max_batch_size: 8 instance_group { count: 1 } "
                  "input { name: 'x' data_type: TYPE_INT32 dims: -1 } "
                  "output { name: 'y' data_type: TYPE_INT32 dims: 2 } "
                  "sequence_batching { iterative_sequence: true "
                  "control_input { name: 'id' "
                  "control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_STRING } } "
                  "state { input_name: 'in' output_name: 'out' data_type: TYPE_INT32 dims: 1 "
                  "use_same_buffer_for_input_output: true } }");
    char *config = wk_strf("platform: 'ensemble' max_batch_size: 8 "
                           "input { name: 'x' data_type: TYPE_INT32 dims: -1 } "
                           "output { name: 'y' data_type: TYPE_INT32 dims: 2 } "
                           "ensemble_scheduling { max_inflight_requests: 1 %s }",
                           steps);
    scratch_write("m/config.pbtxt", config);
    free(config);
    TRITONSERVER_Server *server;
    assert_api_ok(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));
    return server;
}

/* Pools hide most of these allocations, except under ASan. */
static void each_allocation_of_an_ensembles_run_may_fail(void **state)
{
    (void)state;
    static const char *const plans[] = {STEP("x", "y"), STEP("x", "t") STEP("t", "y")};
    for (size_t i = 0; i < WK_COUNT_OF(plans); i++) {
        TRITONSERVER_Server *server = start_ensemble(plans[i]);
        size_t index = 0;
        for (bool reached = true; reached; index++) {
            fail_allocation(index);
            TRITONSERVER_Error *err = infer(server, 1);
            reached = allocation_failed();
            expect_only_lack_of_memory(err, reached);
        }
        assert_true(index > 1);
        assert_api_ok(TRITONSERVER_ServerDelete(server));

        /* The same for what follows from a step's response, on its instance's thread. */
        probe.starve_at = 0;
        do {
            server = start_ensemble(plans[i]);
            TRITONSERVER_Error *err = infer(server, PROBE_STARVE);
            assert_api_ok(infer(server, 1));
            assert_api_ok(TRITONSERVER_ServerDelete(server));
            expect_only_lack_of_memory(err, probe.starved);
            probe.starve_at++;
        } while (probe.starved);
        assert_true(probe.starve_at > 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_request_is_reused_from_its_release_callback, probe_reset),
        cmocka_unit_test_setup(fresh_requests_need_no_allocation, probe_reset),
        cmocka_unit_test_setup(each_allocation_of_the_caller_may_fail, probe_reset),
        cmocka_unit_test_setup(each_allocation_of_an_execution_may_fail, probe_reset),
        cmocka_unit_test_setup(each_allocation_of_an_ensembles_run_may_fail, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
