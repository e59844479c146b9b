/* options_test.c: each server option, by what it changes in a server. */
#include "embed.h"

#include <stdatomic.h>

#define PORTS                                                                                      \
    "backend: 'probe' input { name: 'x' data_type: TYPE_INT32 dims: 1 } "                          \
    "output { name: 'y' data_type: TYPE_INT32 dims: 2 } "

static int setup(void **state)
{
    capture_log();
    return probe_reset(state);
}

static bool is_ready(TRITONSERVER_Server *server, const char *model)
{
    bool ready;
    must(model ? TRITONSERVER_ServerModelIsReady(server, model, -1, &ready)
               : TRITONSERVER_ServerIsReady(server, &ready));
    return ready;
}

/* A second repository, with one model. Its name starts with a dot, so the first has no new one. */
static void add_repository(TRITONSERVER_ServerOptions *options, const char *folder,
                           const char *model)
{
    char *config = wk_strf("%s/%s/config.pbtxt", folder, model);
    char *file = wk_strf("%s/%s/1/empty", folder, model);
    char *path = wk_strf("%s/%s", scratch_folder(), folder);
    scratch_write(config, PORTS);
    scratch_write(file, "");
    must(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, path));
    free(config);
    free(file);
    free(path);
}

static void a_server_tells_of_itself_and_its_models(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options =
        embed_options("model_transaction_policy { decoupled: true }");
    add_repository(options, ".more", "plain");
    must(TRITONSERVER_ServerOptionsSetServerId(options, "a \"robot\""));
    TRITONSERVER_Server *server = embed_start_with(options);
    TRITONSERVER_Message *message;
    must(TRITONSERVER_ServerMetadata(server, &message));
    expect_message(message, "\"name\":\"a \\\"robot\\\"\"");
    uint32_t flags;
    must(TRITONSERVER_ServerModelBatchProperties(server, "m", -1, &flags, NULL));
    assert_int_equal(flags, TRITONSERVER_BATCH_FIRST_DIM);
    must(TRITONSERVER_ServerModelBatchProperties(server, "plain", 1, &flags, NULL));
    assert_int_equal(flags, TRITONSERVER_BATCH_UNKNOWN);
    must(TRITONSERVER_ServerModelTransactionProperties(server, "m", -1, &flags, NULL));
    assert_int_equal(flags, TRITONSERVER_TXN_DECOUPLED);
    must(TRITONSERVER_ServerModelTransactionProperties(server, "plain", 1, &flags, NULL));
    assert_int_equal(flags, TRITONSERVER_TXN_ONE_TO_ONE);

    bool is_live;
    must(TRITONSERVER_ServerIsLive(server, &is_live));
    assert_true(is_live && is_ready(server, NULL));
    must(TRITONSERVER_ServerStop(server));
    assert_api_error(TRITONSERVER_ServerIsLive(server, &is_live), WK_UNAVAILABLE, "exiting");
    assert_false(is_live || is_ready(server, NULL));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_failed_load_stops_the_start_or_the_readiness_or_neither(void **state)
{
    (void)state;
    probe.failing_stage = 'M';
    assert_api_error(embed_refusal(embed_options("")), WK_INTERNAL, "the probe failed");
    for (int is_strict = 0; is_strict < 2; is_strict++) {
        TRITONSERVER_ServerOptions *options = embed_options("");
        must(TRITONSERVER_ServerOptionsSetExitOnError(options, false));
        must(TRITONSERVER_ServerOptionsSetStrictReadiness(options, is_strict));
        TRITONSERVER_Server *server = embed_start_with(options);
        assert_int_equal(is_ready(server, NULL), !is_strict);
        assert_api_ok(TRITONSERVER_ServerDelete(server));
    }
}

static void a_failed_load_is_tried_as_often_as_asked(void **state)
{
    (void)state;
    probe.failing_stage = 'M';
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetModelLoadRetryCount(options, 2));
    assert_api_error(embed_refusal(options), WK_INTERNAL, "the probe failed");
    assert_string_equal(probe.stages, "BMmMmMmb");
}

static TRITONSERVER_Error *meet(char letter, void *subject)
{
    (void)subject;
    static atomic_int arrivals;
    if (letter == 'M' && ++arrivals < 6)
        await(&probe.resume);
    else if (letter == 'M')
        for (int i = 0; i < 5; i++)
            sem_post(&probe.resume);
    return NULL;
}

/* Each load waits for all six, which is two more than load at once by default. */
static void as_many_models_load_at_once_as_asked(void **state)
{
    (void)state;
    probe.on_stage = meet;
    TRITONSERVER_ServerOptions *options = embed_options("");
    for (char name[] = "a"; *name < 'f'; ++*name)
        add_repository(options, ".five", name);
    must(TRITONSERVER_ServerOptionsSetModelLoadThreadCount(options, 6));
    assert_api_ok(embed_refusal(options));
}

static void only_the_startup_models_load(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    add_repository(options, ".more", "plain");
    must(TRITONSERVER_ServerOptionsSetModelControlMode(options,
                                                       TRITONSERVER_MODEL_CONTROL_EXPLICIT));
    must(TRITONSERVER_ServerOptionsSetStartupModel(options, "plain"));
    TRITONSERVER_Server *server = embed_start_with(options);
    assert_true(is_ready(server, "plain") && !is_ready(server, "m"));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_config_name_picks_another_file(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    scratch_write("m/configs/large.pbtxt", PORTS "max_batch_size: 99");
    assert_api_error(TRITONSERVER_ServerOptionsSetModelConfigName(options, "../large"),
                     WK_INVALID_ARG, "plain name");
    must(TRITONSERVER_ServerOptionsSetModelConfigName(options, "large"));
    TRITONSERVER_Server *server = embed_start_with(options);
    TRITONSERVER_Message *config;
    must(TRITONSERVER_ServerModelConfig(server, "m", 1, 1, &config));
    expect_message(config, "\"max_batch_size\":99");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void namespacing_lets_two_models_share_a_name(void **state)
{
    (void)state;
    for (int is_on = 0; is_on < 2; is_on++) {
        TRITONSERVER_ServerOptions *options = embed_options("");
        add_repository(options, ".twin", "m");
        must(TRITONSERVER_ServerOptionsSetModelNamespacing(options, is_on));
        TRITONSERVER_Error *err = embed_refusal(options);
        assert_int_equal(err == NULL, is_on);
        TRITONSERVER_ErrorDelete(err);
    }
}

static void a_stop_waits_no_longer_than_the_exit_timeout(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetExitTimeout(options, 0));
    call kept;
    must(call_init(&kept, embed_start_with(options), 1));
    assert_api_error(TRITONSERVER_ServerStop(kept.server), WK_INTERNAL, "After 0 seconds");
    call_fini(&kept);
    must(TRITONSERVER_ServerSetExitTimeout(kept.server, 60));
    assert_api_ok(TRITONSERVER_ServerDelete(kept.server));
}

static void a_model_needs_its_share_of_a_limited_resource(void **state)
{
    (void)state;
    for (size_t count = 1; count <= 2; count++) {
        TRITONSERVER_ServerOptions *options =
            embed_options("instance_group { kind: KIND_CPU rate_limiter { "
                          "resources { name: 'R' global: true count: 2 } } }");
        must(TRITONSERVER_ServerOptionsSetRateLimiterMode(options,
                                                          TRITONSERVER_RATE_LIMIT_EXEC_COUNT));
        must(TRITONSERVER_ServerOptionsAddRateLimiterResource(options, "R", count, -1));
        assert_api_error(TRITONSERVER_ServerOptionsAddRateLimiterResource(options, "R", 9, -1),
                         WK_INVALID_ARG, "already provided");
        TRITONSERVER_Error *err = embed_refusal(options);
        assert_int_equal(err == NULL, count == 2);
        TRITONSERVER_ErrorDelete(err);
    }
}

/* A digest of the line that has this start; 0 if there is none. */
static uint64_t line_of(TRITONSERVER_Server *server, const char *start)
{
    TRITONSERVER_Metrics *metrics;
    const char *text;
    size_t size;
    must(TRITONSERVER_ServerMetrics(server, &metrics));
    must(TRITONSERVER_MetricsFormatted(metrics, TRITONSERVER_METRIC_PROMETHEUS, &text, &size));
    const char *line = strstr(text, start);
    uint64_t digest = line ? wk_str_hash((wk_str){line, 1 + strcspn(line + 1, "\n")}) : 0;
    must(TRITONSERVER_MetricsDelete(metrics));
    return digest;
}

static void metrics_can_be_turned_off_and_slowed_down(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetMetricsInterval(options, 3600000));
    TRITONSERVER_Server *server = embed_start_with(options);
    uint64_t first = line_of(server, "\nnv_cpu_memory_used_bytes");
    assert_true(first && line_of(server, "\nnv_cpu_memory_used_bytes") == first);
    assert_api_ok(TRITONSERVER_ServerDelete(server));

    options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetCpuMetrics(options, false));
    server = embed_start_with(options);
    expect_metric(server, "nv_inference_count");
    assert_false(line_of(server, "\nnv_cpu_"));
    assert_api_ok(TRITONSERVER_ServerDelete(server));

    options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetMetrics(options, false));
    server = embed_start_with(options);
    assert_false(line_of(server, "\nnv_"));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void an_option_without_effect_is_named_in_the_log(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetBufferManagerThreadCount(options, 2));
    must(TRITONSERVER_ServerOptionsSetCudaVirtualAddressSize(options, 0, 1 << 20));
    must(TRITONSERVER_ServerOptionsSetMetricsConfig(options, "group", "a", "b"));
    assert_api_ok(embed_refusal(options));
    assert_true(has_logged("the metrics setting group,a=b has no effect"));
    assert_true(has_logged("the buffer manager thread count has no effect"));
    assert_true(has_logged("the CUDA virtual address size has no effect"));
}

static void a_bad_limit_or_repository_is_refused_with_tritons_code(void **state)
{
    (void)state;
    const TRITONSERVER_InstanceGroupKind gpu = TRITONSERVER_INSTANCEGROUPKIND_GPU;
    TRITONSERVER_ServerOptions *options = embed_options("");
    assert_api_error(TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(options, gpu, -1, 0.5),
                     WK_INVALID_ARG, "device ID");
    assert_api_error(TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(options, gpu, 0, 1.5),
                     WK_INVALID_ARG, "fraction");
    assert_api_error(TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(
                         options, TRITONSERVER_INSTANCEGROUPKIND_CPU, 0, 0.5),
                     WK_INVALID_ARG, "not supported, got: CPU");
    must(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, BUILD "/absent"));
    assert_api_error(embed_refusal(options), WK_INTERNAL, "absent': No such file");
}

/* Programs written for Triton set these whatever the machine has. */
static void options_for_gpus_do_not_keep_a_cpu_model_from_serving(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("instance_group { kind: KIND_CPU }");
    must(TRITONSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(options, 1 << 20));
    must(TRITONSERVER_ServerOptionsSetCudaMemoryPoolByteSize(options, 0, 1 << 20));
    must(TRITONSERVER_ServerOptionsSetMinSupportedComputeCapability(options, 6.0));
    must(TRITONSERVER_ServerOptionsSetEnablePeerAccess(options, true));
    must(TRITONSERVER_ServerOptionsSetGpuMetrics(options, true));
    must(TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(
        options, TRITONSERVER_INSTANCEGROUPKIND_GPU, 0, 0.5));
    TRITONSERVER_Server *server = embed_start_with(options);
    call one;
    call_start(&one, server, 7);
    call_finish(&one);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_server_tells_of_itself_and_its_models, setup),
        cmocka_unit_test_setup(a_failed_load_stops_the_start_or_the_readiness_or_neither, setup),
        cmocka_unit_test_setup(a_failed_load_is_tried_as_often_as_asked, setup),
        cmocka_unit_test_setup(as_many_models_load_at_once_as_asked, setup),
        cmocka_unit_test_setup(only_the_startup_models_load, setup),
        cmocka_unit_test_setup(a_config_name_picks_another_file, setup),
        cmocka_unit_test_setup(namespacing_lets_two_models_share_a_name, setup),
        cmocka_unit_test_setup(a_stop_waits_no_longer_than_the_exit_timeout, setup),
        cmocka_unit_test_setup(a_model_needs_its_share_of_a_limited_resource, setup),
        cmocka_unit_test_setup(metrics_can_be_turned_off_and_slowed_down, setup),
        cmocka_unit_test_setup(an_option_without_effect_is_named_in_the_log, setup),
        cmocka_unit_test_setup(a_bad_limit_or_repository_is_refused_with_tritons_code, setup),
        cmocka_unit_test_setup(options_for_gpus_do_not_keep_a_cpu_model_from_serving, setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
