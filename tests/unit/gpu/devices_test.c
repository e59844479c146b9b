/* devices_test.c: what another maker's backend sees of GPUs, on the driver's double. */
#include "../api/embed.h"

#include "double.h"
#include "gpu/gpu.h"

#include <stdio.h>

#define GPU TRITONSERVER_MEMORY_GPU

static TRITONBACKEND_MemoryManager *manager;
static char seen[128]; /* each instance's device and host policy */

static TRITONSERVER_Error *watch(char letter, void *subject)
{
    if (letter == 'B')
        return TRITONBACKEND_BackendMemoryManager(subject, &manager);
    if (letter != 'I')
        return NULL;
    int32_t device;
    TRITONSERVER_Message *policy;
    const char *text;
    size_t size;
    EMBED_TRY(TRITONBACKEND_ModelInstanceDeviceId(subject, &device));
    EMBED_TRY(TRITONBACKEND_ModelInstanceHostPolicy(subject, &policy));
    EMBED_TRY(TRITONSERVER_MessageSerializeToJson(policy, &text, &size));
    (void)snprintf(seen + strlen(seen), sizeof seen - strlen(seen), "%d%s ", device, text);
    return NULL;
}

static int reset(void **state)
{
    probe_reset(state);
    probe.on_stage = watch;
    *seen = '\0';
    return 0;
}

static TRITONSERVER_Error *prefer_the_second(TRITONBACKEND_BackendAttribute *attributes)
{
    return TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
        attributes, TRITONSERVER_INSTANCEGROUPKIND_GPU, 2, (uint64_t[]){1, 9}, 2);
}

static void each_gpu_gets_an_instance_unless_the_backend_prefers_one(void **state)
{
    (void)state;
    must(TRITONSERVER_ServerDelete(embed_start("")));
    assert_string_equal(seen, "0{\"gpu_0\":{}} 1{\"gpu_1\":{}} ");
    *seen = '\0';
    probe.on_attributes = prefer_the_second;
    must(TRITONSERVER_ServerDelete(embed_start("")));
    assert_string_equal(seen, "1{\"gpu_1\":{}} 1{\"gpu_1\":{}} ");
}

static void the_manager_hands_out_the_pools(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetCudaMemoryPoolByteSize(options, 1, 8192));
    must(TRITONSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(options, 16384));
    TRITONSERVER_Server *server = embed_start_with(options);
    void *on_gpu, *pinned, *refused;
    must(TRITONBACKEND_MemoryManagerAllocate(manager, &on_gpu, GPU, 1, 8192));
    must(TRITONBACKEND_MemoryManagerAllocate(manager, &pinned, TRITONSERVER_MEMORY_CPU_PINNED, 0,
                                             6));
    expect_metric(server, "nv_pinned_memory_pool_used_bytes 4096");
    assert_api_error(TRITONBACKEND_MemoryManagerAllocate(manager, &refused, GPU, 1, 1),
                     WK_UNAVAILABLE, "the GPU pool of 8192 bytes has no room");

    must(WHELK_MemoryCopy(on_gpu, GPU, 1, "whelk", TRITONSERVER_MEMORY_CPU, 0, 6));
    assert_string_equal(double_reach(1, on_gpu, 6), "whelk");
    must(WHELK_MemoryCopy(pinned, TRITONSERVER_MEMORY_CPU_PINNED, 0, on_gpu, GPU, 1, 6));
    assert_string_equal(pinned, "whelk");
    assert_api_error(WHELK_MemoryCopy(pinned, TRITONSERVER_MEMORY_CPU, 0, on_gpu, GPU, 1, 8193),
                     WK_INTERNAL, "cannot copy on GPU 1");

    assert_api_error(TRITONBACKEND_MemoryManagerFree(manager, on_gpu, GPU, 0), WK_INVALID_ARG,
                     "not GPU memory that the manager has handed out");
    must(TRITONBACKEND_MemoryManagerFree(manager, on_gpu, GPU, 1));
    must(TRITONBACKEND_MemoryManagerFree(manager, pinned, TRITONSERVER_MEMORY_CPU_PINNED, 0));
    must(TRITONSERVER_ServerDelete(server));
    assert_int_equal(double_count().live, 0);
}

static void a_load_stops_at_the_gpus_limit(void **state)
{
    (void)state;
    void *ballast;
    assert_ok(wk_gpu_allocate(1, 600000, &ballast));
    for (int gpu = 0; gpu < 2; gpu++) {
        TRITONSERVER_ServerOptions *options = embed_options("");
        must(TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(
            options, TRITONSERVER_INSTANCEGROUPKIND_GPU, gpu, 0.5));
        if (gpu == 0)
            assert_api_ok(embed_refusal(options));
        else
            assert_api_error(embed_refusal(options), WK_INTERNAL, "memory limit set for GPU 1");
    }
    wk_gpu_free(1, ballast);
}

/* It has not asked the server to move tensors, so it gets them as they are. */
static void its_inputs_stay_on_the_gpu(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("");
    void *on_gpu;
    assert_ok(wk_gpu_allocate(0, 2, &on_gpu));
    call lent;
    must(call_init(&lent, server, PROBE_LEND));
    must(call_submit(&lent));
    await(&probe.held);
    assert_api_error(
        TRITONSERVER_InferenceRequestAppendInputData(lent.request, "x", on_gpu, 2, GPU, 2),
        WK_INVALID_ARG, "input 'x' is in GPU memory: there is no GPU 2");
    must(TRITONSERVER_InferenceRequestAppendInputData(lent.request, "x", on_gpu, 2, GPU, 0));
    TRITONBACKEND_Input *input;
    const void *data;
    uint64_t size;
    TRITONSERVER_MemoryType type = TRITONSERVER_MEMORY_CPU;
    must(TRITONBACKEND_RequestInput(probe.request, "x", &input));
    must(TRITONBACKEND_InputBuffer(input, 1, &data, &size, &type, &(int64_t){0}));
    assert_ptr_equal(data, on_gpu);
    assert_int_equal(type, GPU);
    probe_answer_lent();
    call_finish(&lent);
    wk_gpu_free(0, on_gpu);
    must(TRITONSERVER_ServerDelete(server));
}

/* What cudaSetDevice(1) does, which an engine calls at each run. */
static bool select_the_second(call *self)
{
    (void)self;
    struct CUctx_st *context;
    (void)cuCtxPopCurrent_v2(&context);
    if (cuDevicePrimaryCtxRetain(&context, 1) || cuCtxPushCurrent_v2(context))
        abort();
    return false;
}

static void a_thread_that_runs_a_model_keeps_its_own_gpu(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start("instance_group { gpus: 1 }");
    struct CUctx_st *own, *found;
    assert_int_equal(cuDevicePrimaryCtxRetain(&own, 0), 0);
    assert_int_equal(cuCtxPushCurrent_v2(own), 0);
    int runs = 0;
    do {
        assert_true(++runs < 100000); /* until it is known to be cheap */
        call one;
        must(call_init(&one, server, 7));
        one.on_release = select_the_second;
        WHELK_TurnBegin();
        must(call_submit(&one));
        WHELK_TurnEnd();
        call_finish(&one);
    } while (!pthread_equal(probe.thread, pthread_self()));
    assert_int_equal(cuCtxPopCurrent_v2(&found), 0);
    assert_ptr_equal(found, own);
    must(TRITONSERVER_ServerDelete(server));
}

static void resources_are_counted_for_each_gpu(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options =
        embed_options("instance_group { rate_limiter { resources { name: 'r' count: 1 } } }");
    must(TRITONSERVER_ServerOptionsSetRateLimiterMode(options, TRITONSERVER_RATE_LIMIT_EXEC_COUNT));
    TRITONSERVER_Server *server = embed_start_with(options);
    call calls[2];
    for (int i = 0; i < 2; i++)
        call_hold(&calls[i], server);
    for (int i = 0; i < 2; i++)
        sem_post(&probe.resume);
    for (int i = 0; i < 2; i++)
        call_finish(&calls[i]);
    must(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    setenv("WHELK_CUDA_LIBRARY", GPU_DOUBLE, 1);
    setenv("WHELK_NVML_LIBRARY", GPU_DOUBLE, 1);
    setenv("DOUBLE_GPUS", "2", 1);
    setenv("DOUBLE_BYTES", "1000000", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_gpu_gets_an_instance_unless_the_backend_prefers_one, reset),
        cmocka_unit_test_setup(the_manager_hands_out_the_pools, reset),
        cmocka_unit_test_setup(a_load_stops_at_the_gpus_limit, reset),
        cmocka_unit_test_setup(its_inputs_stay_on_the_gpu, reset),
        cmocka_unit_test_setup(a_thread_that_runs_a_model_keeps_its_own_gpu, reset),
        cmocka_unit_test_setup(resources_are_counted_for_each_gpu, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
