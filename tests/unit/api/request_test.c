/* request_test.c: what a caller sets on a request, as it and a backend read it back; and what a
 * backend sets on a response. */
#include "embed.h"

#define CPU TRITONSERVER_MEMORY_CPU

static void stop(call *self)
{
    call_fini(self);
    assert_api_ok(TRITONSERVER_ServerDelete(self->server));
}

static void finish(call *self)
{
    probe_answer_lent();
    assert_api_ok(call_await(self));
    assert_int_equal(self->echoed, self->value);
}

static void a_request_gives_back_what_was_set(void **state)
{
    (void)state;
    call one;
    must(call_init(
        &one,
        embed_start("dynamic_batching { priority_levels: 4294967296 default_priority_level: 10 }"),
        0));
    TRITONSERVER_InferenceRequest *request = one.request;
    const char *text;
    uint32_t small;
    uint64_t large;
    must(TRITONSERVER_InferenceRequestId(request, &text));
    assert_string_equal(text, "call");
    must(TRITONSERVER_InferenceRequestSetFlags(request, TRITONSERVER_REQUEST_FLAG_SEQUENCE_END));
    must(TRITONSERVER_InferenceRequestFlags(request, &small));
    assert_int_equal(small, TRITONSERVER_REQUEST_FLAG_SEQUENCE_END);
    must(TRITONSERVER_InferenceRequestSetTimeoutMicroseconds(request, 1ULL << 40));
    must(TRITONSERVER_InferenceRequestTimeoutMicroseconds(request, &large));
    assert_int_equal(large, 1ULL << 40);

    must(TRITONSERVER_InferenceRequestSetPriority(request, 3));
    must(TRITONSERVER_InferenceRequestPriority(request, &small));
    assert_int_equal(small, 3);
    must(TRITONSERVER_InferenceRequestSetPriorityUInt64(request, 1ULL << 32));
    must(TRITONSERVER_InferenceRequestPriorityUInt64(request, &large));
    assert_int_equal(large, 1ULL << 32);
    assert_api_error(TRITONSERVER_InferenceRequestPriority(request, &small), WK_INVALID_ARG,
                     "overflows");
    must(TRITONSERVER_InferenceRequestSetPriorityUInt64(request, 1ULL << 33));
    must(TRITONSERVER_InferenceRequestPriority(request, &small));
    assert_int_equal(small, 10);
    stop(&one);
}

static void a_correlation_id_is_a_number_or_a_text(void **state)
{
    (void)state;
    call one;
    must(call_init(&one, embed_start(""), 0));
    TRITONSERVER_InferenceRequest *request = one.request;
    const char *text;
    uint64_t number;
    char too_long[130] = {0};
    must(TRITONSERVER_InferenceRequestSetCorrelationIdString(request, "talk"));
    assert_api_error(TRITONSERVER_InferenceRequestSetCorrelationIdString(
                         request, memset(too_long, 'a', sizeof too_long - 1)),
                     WK_UNSUPPORTED, "128");
    must(TRITONSERVER_InferenceRequestCorrelationIdString(request, &text));
    assert_string_equal(text, "talk");
    assert_api_error(TRITONSERVER_InferenceRequestCorrelationId(request, &number), WK_INVALID_ARG,
                     "not an unsigned int");
    must(TRITONSERVER_InferenceRequestSetCorrelationId(request, 77));
    must(TRITONSERVER_InferenceRequestCorrelationId(request, &number));
    assert_int_equal(number, 77);
    assert_api_error(TRITONSERVER_InferenceRequestCorrelationIdString(request, &text),
                     WK_INVALID_ARG, "not a string");
    stop(&one);
}

/* The four that both tests below set, in the order of their types. */
static void assert_parameter(uint32_t index, const char *name, TRITONSERVER_ParameterType type,
                             const void *value)
{
    assert_int_equal(type, index);
    assert_string_equal(name, ((const char *[]){"s", "i", "b", "d"})[index]);
    assert_true(type == TRITONSERVER_PARAMETER_STRING ? strcmp(value, "text") == 0
                : type == TRITONSERVER_PARAMETER_INT  ? *(const int64_t *)value == INT64_MIN
                : type == TRITONSERVER_PARAMETER_BOOL ? *(const bool *)value
                                                      : *(const double *)value == 0.1);
}

static void parameters_reach_the_backend(void **state)
{
    (void)state;
    call one;
    must(call_init(&one, embed_start(""), 0));
    must(TRITONSERVER_InferenceRequestSetStringParameter(one.request, "s", "text"));
    must(TRITONSERVER_InferenceRequestSetIntParameter(one.request, "i", INT64_MIN));
    must(TRITONSERVER_InferenceRequestSetBoolParameter(one.request, "b", true));
    must(TRITONSERVER_InferenceRequestSetDoubleParameter(one.request, "d", 0.1));
    call_lend(&one);
    for (uint32_t i = 0; i < 4; i++) {
        const char *name;
        TRITONSERVER_ParameterType type;
        const void *value;
        must(TRITONBACKEND_RequestParameter(probe.request, i, &name, &type, &value));
        assert_parameter(i, name, type, value);
    }
    finish(&one);
    stop(&one);
}

static char ipc_handle[64] = "handle";

static TRITONSERVER_Error *add_handle(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                      TRITONSERVER_BufferAttributes *attributes, void *data,
                                      void *buffer_data)
{
    (void)allocator, (void)name, (void)data, (void)buffer_data;
    return TRITONSERVER_BufferAttributesSetCudaIpcHandle(attributes, ipc_handle);
}

static TRITONBACKEND_Response *respond_with_parameters(void)
{
    TRITONBACKEND_Response *response;
    TRITONBACKEND_Output *output;
    TRITONSERVER_BufferAttributes *attributes;
    void *data;
    size_t size;
    must(TRITONBACKEND_ResponseNew(&response, probe.request));
    must(TRITONBACKEND_ResponseSetStringParameter(response, "s", "text"));
    must(TRITONBACKEND_ResponseSetIntParameter(response, "i", INT64_MIN));
    must(TRITONBACKEND_ResponseSetBoolParameter(response, "b", true));
    must(TRITONBACKEND_ResponseSetDoubleParameter(response, "d", 0.1));
    must(TRITONBACKEND_ResponseOutput(response, &output, "y", TRITONSERVER_TYPE_INT32,
                                      (int64_t[]){1, 2}, 2));
    must(TRITONBACKEND_OutputBuffer(output, &data, 8, &(TRITONSERVER_MemoryType){CPU},
                                    &(int64_t){0}));
    must(TRITONBACKEND_OutputBufferAttributes(output, &attributes));
    must(TRITONSERVER_BufferAttributesByteSize(attributes, &size));
    assert_int_equal(size, 8);
    must(TRITONSERVER_BufferAttributesCudaIpcHandle(attributes, &data));
    assert_string_equal(data, ipc_handle);
    return response;
}

static void a_response_has_its_model_parameters_and_labels(void **state)
{
    (void)state;
    scratch_write("m/labels.txt", "limpet\nwhelk\n");
    call one;
    must(call_init(&one,
                   embed_start("output { name: 'z' data_type: TYPE_INT32 dims: 2 "
                               "label_filename: 'labels.txt' }"),
                   0));
    one.keeps_response = true;
    must(TRITONSERVER_ResponseAllocatorSetBufferAttributesFunction(one.allocator, add_handle));
    call_lend(&one);
    TRITONBACKEND_Response *response = respond_with_parameters();
    TRITONBACKEND_Output *output;
    const char *name;
    TRITONSERVER_DataType datatype;
    const int64_t *dims;
    uint64_t rank;
    must(TRITONBACKEND_ResponseOutput(response, &output, "z", TRITONSERVER_TYPE_INT32,
                                      (int64_t[]){1, 2}, 2));
    must(TRITONBACKEND_InferenceResponseOutput(response, 1, &name, &datatype, &dims, &rank));
    assert_true(*name == 'z' && datatype == TRITONSERVER_TYPE_INT32 && rank == 2 && dims[1] == 2);
    must(TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, NULL));
    must(TRITONBACKEND_RequestRelease(probe.request, TRITONSERVER_REQUEST_RELEASE_ALL));
    assert_api_ok(call_await(&one));

    int64_t version;
    TRITONSERVER_ParameterType type;
    const void *value;
    must(TRITONSERVER_InferenceResponseModel(one.response, &name, &version));
    assert_true(strcmp(name, "m") == 0 && version == 1);
    for (uint32_t i = 0; i < 4; i++) {
        must(TRITONSERVER_InferenceResponseParameter(one.response, i, &name, &type, &value));
        assert_parameter(i, name, type, value);
    }
    assert_api_error(TRITONSERVER_InferenceResponseParameter(one.response, 4, &name, &type, &value),
                     WK_INVALID_ARG, "out of bounds");
    must(TRITONSERVER_InferenceResponseOutputClassificationLabel(one.response, 1, 1, &name));
    assert_string_equal(name, "whelk");
    must(TRITONSERVER_InferenceResponseOutputClassificationLabel(one.response, 1, 2, &name));
    assert_null(name);
    must(TRITONSERVER_InferenceResponseOutputClassificationLabel(one.response, 0, 0, &name));
    assert_null(name);
    must(TRITONSERVER_InferenceResponseDelete(one.response));
    stop(&one);
}

static void an_input_may_be_replaced_by_a_raw_one(void **state)
{
    (void)state;
    call one;
    must(call_init(&one, embed_start(""), 0));
    assert_api_error(TRITONSERVER_InferenceRequestAddRawInput(one.request, "raw"), WK_INVALID_ARG,
                     "raw");
    must(TRITONSERVER_InferenceRequestRemoveInput(one.request, "x"));
    assert_api_error(TRITONSERVER_InferenceRequestRemoveInput(one.request, "x"), WK_INVALID_ARG,
                     "'x' does not exist");
    TRITONSERVER_BufferAttributes *attributes;
    must(TRITONSERVER_BufferAttributesNew(&attributes));
    must(TRITONSERVER_BufferAttributesSetByteSize(attributes, sizeof one.value));
    must(TRITONSERVER_InferenceRequestAddRawInput(one.request, "raw"));
    must(TRITONSERVER_InferenceRequestAppendInputDataWithBufferAttributes(one.request, "raw",
                                                                          &one.value, attributes));
    must(TRITONSERVER_BufferAttributesDelete(attributes));
    call_lend(&one);

    const char *name;
    TRITONBACKEND_Input *input;
    TRITONSERVER_DataType type;
    const int64_t *dims;
    uint32_t rank, pieces;
    uint64_t size;
    must(TRITONBACKEND_RequestInputName(probe.request, 0, &name));
    assert_string_equal(name, "x");
    assert_api_error(TRITONBACKEND_RequestInputName(probe.request, 1, &name), WK_INVALID_ARG,
                     "there are 1 inputs");
    must(TRITONBACKEND_RequestInputByIndex(probe.request, 0, &input));
    must(TRITONBACKEND_InputPropertiesForHostPolicy(input, "any", &name, &type, &dims, &rank, &size,
                                                    &pieces));
    assert_true(type == TRITONSERVER_TYPE_INT32 && rank == 2 && dims[0] == 1 && dims[1] == 1);
    assert_true(size == 4 && pieces == 1);
    finish(&one);
    stop(&one);
}

static void a_requested_output_may_be_taken_back(void **state)
{
    (void)state;
    call one;
    must(call_init(&one, embed_start(""), 5));
    must(TRITONSERVER_InferenceRequestAddRequestedOutput(one.request, "y"));
    must(TRITONSERVER_InferenceRequestAddRequestedOutput(one.request, "absent"));
    assert_api_error(call_submit(&one), WK_INVALID_ARG, "absent");
    must(TRITONSERVER_InferenceRequestRemoveRequestedOutput(one.request, "absent"));
    call_lend(&one);
    finish(&one);
    stop(&one);
}

static void a_state_has_the_attributes_of_its_buffer(void **state)
{
    (void)state;
    call one;
    must(call_init(&one,
                   embed_start("sequence_batching { state { input_name: 'old' output_name: 'new' "
                               "data_type: TYPE_INT32 dims: 3 } }"),
                   0));
    must(TRITONSERVER_InferenceRequestSetCorrelationId(one.request, 1));
    must(TRITONSERVER_InferenceRequestSetFlags(one.request,
                                               TRITONSERVER_REQUEST_FLAG_SEQUENCE_START |
                                                   TRITONSERVER_REQUEST_FLAG_SEQUENCE_END));
    call_lend(&one);
    TRITONBACKEND_State *kept;
    TRITONSERVER_BufferAttributes *attributes;
    void *data;
    size_t size;
    must(TRITONBACKEND_StateNew(&kept, probe.request, "new", TRITONSERVER_TYPE_INT32,
                                (int64_t[]){1, 3}, 2));
    must(
        TRITONBACKEND_StateBuffer(kept, &data, 12, &(TRITONSERVER_MemoryType){CPU}, &(int64_t){0}));
    must(TRITONBACKEND_StateBufferAttributes(kept, &attributes));
    must(TRITONSERVER_BufferAttributesByteSize(attributes, &size));
    assert_int_equal(size, 12);
    finish(&one);
    stop(&one);
}

static void count_activity(TRITONSERVER_InferenceTrace *trace,
                           TRITONSERVER_InferenceTraceActivity activity, uint64_t time_ns,
                           void *data)
{
    (void)trace, (void)time_ns;
    *(unsigned *)data |= 1U << activity;
}

static void delete_trace(TRITONSERVER_InferenceTrace *trace, void *data)
{
    (void)data;
    must(TRITONSERVER_InferenceTraceDelete(trace));
}

static void a_trace_without_a_tensor_callback_gets_the_times(void **state)
{
    (void)state;
    call one;
    unsigned seen = 0;
    TRITONSERVER_InferenceTrace *trace;
    must(call_init(&one, embed_start(""), 5));
    must(TRITONSERVER_InferenceTraceNew(
        &trace, TRITONSERVER_TRACE_LEVEL_TIMESTAMPS | TRITONSERVER_TRACE_LEVEL_TENSORS, 0,
        count_activity, delete_trace, &seen));
    must(TRITONSERVER_ServerInferAsync(one.server, one.request, trace));
    assert_api_ok(call_await(&one));
    stop(&one);
    assert_int_equal(seen, (2U << TRITONSERVER_TRACE_REQUEST_END) - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_request_gives_back_what_was_set, probe_reset),
        cmocka_unit_test_setup(a_correlation_id_is_a_number_or_a_text, probe_reset),
        cmocka_unit_test_setup(parameters_reach_the_backend, probe_reset),
        cmocka_unit_test_setup(a_response_has_its_model_parameters_and_labels, probe_reset),
        cmocka_unit_test_setup(an_input_may_be_replaced_by_a_raw_one, probe_reset),
        cmocka_unit_test_setup(a_requested_output_may_be_taken_back, probe_reset),
        cmocka_unit_test_setup(a_state_has_the_attributes_of_its_buffer, probe_reset),
        cmocka_unit_test_setup(a_trace_without_a_tensor_callback_gets_the_times, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
