/* backend_test.c: the parts of the backend API that no backend of ours needs. */
#include "embed.h"

#define CPU TRITONSERVER_MEMORY_CPU

static void lend(call *self, TRITONSERVER_Server *server)
{
    call_start(self, server, PROBE_LEND);
    await(&probe.held);
}

static void finish(call *self)
{
    probe_answer_lent();
    call_finish(self);
    assert_api_ok(TRITONSERVER_ServerDelete(self->server));
}

static TRITONSERVER_Error *report(TRITONBACKEND_ResponseFactory *factory, uint64_t output_start_ns,
                                  TRITONSERVER_Error *failure)
{
    TRITONBACKEND_ModelInstanceResponseStatistics *one;
    must(TRITONBACKEND_ModelInstanceResponseStatisticsNew(&one));
    must(TRITONBACKEND_ModelInstanceResponseStatisticsSetModelInstance(one, probe.instance));
    must(TRITONBACKEND_ModelInstanceResponseStatisticsSetResponseFactory(one, factory));
    must(TRITONBACKEND_ModelInstanceResponseStatisticsSetResponseStart(one, 100));
    must(TRITONBACKEND_ModelInstanceResponseStatisticsSetComputeOutputStart(one, output_start_ns));
    must(TRITONBACKEND_ModelInstanceResponseStatisticsSetResponseEnd(one, 110));
    must(TRITONBACKEND_ModelInstanceResponseStatisticsSetError(one, failure));
    TRITONSERVER_Error *err = TRITONBACKEND_ModelInstanceReportResponseStatistics(one);
    must(TRITONBACKEND_ModelInstanceResponseStatisticsDelete(one));
    TRITONSERVER_ErrorDelete(failure);
    return err;
}

#define SPENT(key, count, ns) "\"" key "\":{\"count\":" #count ",\"ns\":" #ns "}"

static void responses_are_counted_by_their_place(void **state)
{
    (void)state;
    call one;
    lend(&one, embed_start(""));
    TRITONBACKEND_ResponseFactory *factory;
    must(TRITONBACKEND_ResponseFactoryNew(&factory, probe.request));
    assert_api_error(report(factory, 111, NULL), WK_INVALID_ARG, "out of order");
    assert_api_error(report(NULL, 107, NULL), WK_INVALID_ARG, "response factory");
    must(report(factory, 107, NULL));
    must(report(factory, 0, NULL));
    must(report(factory, 0, TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "")));
    must(report(factory, 0, TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_CANCELLED, "")));
    must(TRITONBACKEND_ResponseFactoryDelete(factory));
    static const char *const parts[] = {
        "\"0\":{" SPENT("compute_infer", 1, 7) "," SPENT("compute_output", 1,
                                                         3) "," SPENT("success", 1, 10),
        SPENT("empty_response", 1, 10) "," SPENT("cancel", 0, 0) "},\"2\":{" SPENT("compute_infer",
                                                                                   1, 10),
        SPENT("fail", 1, 10) "," SPENT("empty_response", 0, 0) "," SPENT("cancel", 0, 0) "},\"3\"",
        SPENT("cancel", 1, 10) "}},",
    };
    for (size_t i = 0; i < WK_COUNT_OF(parts); i++)
        expect_statistic(one.server, parts[i]);
    finish(&one);
}

static void reported_memory_is_summed_and_replaced(void **state)
{
    (void)state;
    call one;
    lend(&one, embed_start(""));
    TRITONBACKEND_Model *model;
    TRITONSERVER_BufferAttributes *usage;
    must(TRITONBACKEND_ModelInstanceModel(probe.instance, &model));
    must(TRITONSERVER_BufferAttributesNew(&usage));
    must(TRITONSERVER_BufferAttributesSetByteSize(usage, 1000));
    must(TRITONBACKEND_ModelReportMemoryUsage(model, &usage, 1));
    must(TRITONBACKEND_ModelInstanceReportMemoryUsage(probe.instance, &usage, 1));
    must(TRITONSERVER_BufferAttributesSetByteSize(usage, 24));
    must(TRITONBACKEND_ModelInstanceReportMemoryUsage(probe.instance, &usage, 1));
    must(TRITONSERVER_BufferAttributesDelete(usage));
    expect_statistic(one.server,
                     "\"memory_usage\":[{\"type\":\"CPU\",\"id\":0,\"byte_size\":1024}]");
    finish(&one);
}

static void an_instance_has_cpu_memory_and_the_devices_of_its_group(void **state)
{
    (void)state;
    call one;
    lend(&one, embed_start(""));
    TRITONBACKEND_Model *model;
    TRITONBACKEND_Backend *backend;
    TRITONBACKEND_MemoryManager *manager;
    must(TRITONBACKEND_ModelInstanceModel(probe.instance, &model));
    must(TRITONBACKEND_ModelBackend(model, &backend));
    must(TRITONBACKEND_BackendMemoryManager(backend, &manager));
    void *buffer;
    assert_api_error(
        TRITONBACKEND_MemoryManagerAllocate(manager, &buffer, TRITONSERVER_MEMORY_CPU_PINNED, 0, 8),
        WK_UNSUPPORTED, "no CPU_PINNED memory");
    must(TRITONBACKEND_MemoryManagerAllocate(manager, &buffer, CPU, 0, 8));
    memset(buffer, 1, 8);
    must(TRITONBACKEND_MemoryManagerFree(manager, buffer, CPU, 0));

    uint32_t profiles, devices;
    const char *text;
    must(TRITONBACKEND_ModelInstanceProfileCount(probe.instance, &profiles));
    must(TRITONBACKEND_ModelInstanceSecondaryDeviceCount(probe.instance, &devices));
    assert_true(profiles == 0 && devices == 0);
    assert_api_error(TRITONBACKEND_ModelInstanceProfileName(probe.instance, 0, &text),
                     WK_INVALID_ARG, "there are 0 profiles");
    assert_api_error(TRITONBACKEND_ModelInstanceSecondaryDeviceProperties(probe.instance, 0, &text,
                                                                          &(int64_t){0}),
                     WK_INVALID_ARG, "there are 0 secondary devices");
    finish(&one);
}

static void a_backend_can_read_its_response_back(void **state)
{
    (void)state;
    call one;
    lend(&one, embed_start(""));
    TRITONBACKEND_Response *response;
    TRITONBACKEND_Output *output;
    must(TRITONBACKEND_ResponseNew(&response, probe.request));
    must(TRITONBACKEND_ResponseOutput(response, &output, "y", TRITONSERVER_TYPE_INT32,
                                      (int64_t[]){1, 2}, 2));
    TRITONSERVER_DataType type;
    const int64_t *dims;
    uint64_t rank;
    must(TRITONBACKEND_InferenceResponseOutputByName(response, "y", &type, &dims, &rank));
    assert_true(type == TRITONSERVER_TYPE_INT32 && rank == 2 && dims[1] == 2);
    assert_api_error(
        TRITONBACKEND_InferenceResponseOutputByName(response, "z", &type, &dims, &rank),
        WK_NOT_FOUND, "no output 'z'");
    must(TRITONBACKEND_ResponseDelete(response));
    finish(&one);
}

static int32_t value_under(const char *policy)
{
    TRITONBACKEND_Input *input;
    const void *data;
    must(TRITONBACKEND_RequestInput(probe.request, "x", &input));
    must(TRITONBACKEND_InputBufferForHostPolicy(input, policy, 0, &data, &(uint64_t){0},
                                                &(TRITONSERVER_MemoryType){CPU}, &(int64_t){0}));
    return *(const int32_t *)data;
}

static void a_host_policy_may_have_buffers_of_its_own(void **state)
{
    (void)state;
    call one;
    const int32_t near = 5;
    must(call_init(&one, embed_start(""), PROBE_LEND));
    must(TRITONSERVER_InferenceRequestAppendInputDataWithHostPolicy(one.request, "x", &near, 2, CPU,
                                                                    0, "numa1"));
    assert_api_error(call_submit(&one), WK_INVALID_ARG, "host policy 'numa1'");
    must(TRITONSERVER_InferenceRequestAppendInputDataWithHostPolicy(
        one.request, "x", (const char *)&near + 2, 2, CPU, 0, "numa1"));
    must(call_submit(&one));
    await(&probe.held);
    assert_int_equal(value_under("numa1"), near);
    assert_int_equal(value_under("numa0"), one.value);
    assert_int_equal(value_under(NULL), one.value);
    finish(&one);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(responses_are_counted_by_their_place, probe_reset),
        cmocka_unit_test_setup(reported_memory_is_summed_and_replaced, probe_reset),
        cmocka_unit_test_setup(an_instance_has_cpu_memory_and_the_devices_of_its_group,
                               probe_reset),
        cmocka_unit_test_setup(a_backend_can_read_its_response_back, probe_reset),
        cmocka_unit_test_setup(a_host_policy_may_have_buffers_of_its_own, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
