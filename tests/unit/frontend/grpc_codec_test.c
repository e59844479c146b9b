/* grpc_codec_test.c: typed contents, parameters and responses. protobuf-c reads what is written. */
#include "support.h"

#include "base/proto_wire.h"
#include "frontend/grpc_contents.h"
#include "frontend/grpc_parameter.h"
#include "frontend/grpc_response.h"

#include "grpc_service.pb-c.h"

/* Turns lists into a raw tensor, and compares that with `expected`. */
static wk_error *convert(wk_type type, wk_str lists, wk_str expected, bool in_place)
{
    char message[256];
    char *end = wk_proto_put_bytes(message, WK_GRPC_INPUT_CONTENTS, lists);
    wk_grpc_contents contents = {
        {message, (size_t)(end - message)}, WK_STR("x"), WK_STR("m"), type};
    wk_str raw;
    WK_TRY(wk_grpc_contents_measure(&contents, &raw));
    assert_int_equal(raw.len, expected.len);
    assert_int_equal(raw.ptr != NULL, in_place);
    char copy[256];
    wk_grpc_contents_copy(&contents, copy);
    assert_memory_equal(copy, expected.ptr, expected.len);
    if (raw.ptr)
        assert_memory_equal(raw.ptr, expected.ptr, expected.len);
    return NULL;
}

#define MINUS_128 "\x80\xff\xff\xff\xff\xff\xff\xff\xff\x01"
#define MINUS_129 "\xff\xfe\xff\xff\xff\xff\xff\xff\xff\x01"

static void lists_become_raw_tensors(void **state)
{
    (void)state;
    const struct {
        wk_type type;
        wk_str lists;
        wk_str raw;
        bool in_place;
    } cases[] = {
        {WK_TYPE_BOOL, WK_STR("\x0a\x03\0\1\7"), WK_STR("\0\1\1"), false},
        {WK_TYPE_INT8, WK_STR("\x12\x0b\x7f" MINUS_128), WK_STR("\x7f\x80"), false},
        {WK_TYPE_INT16, WK_STR("\x10\1\x12\1\2\x78\1\x10" MINUS_129), WK_STR("\1\0\2\0\x7f\xff"),
         false},
        {WK_TYPE_INT64, WK_STR("\x18" MINUS_128), WK_STR("\x80\xff\xff\xff\xff\xff\xff\xff"),
         false},
        {WK_TYPE_UINT32, WK_STR("\x20\xff\xff\xff\xff\x0f"), WK_STR("\xff\xff\xff\xff"), false},
        {WK_TYPE_FP32, WK_STR("\x32\x08stuvwxyz"), WK_STR("stuvwxyz"), true},
        {WK_TYPE_FP32, WK_STR("\x35stuv\x32\x04wxyz"), WK_STR("stuvwxyz"), false},
        {WK_TYPE_FP64, WK_STR("\x39stuvwxyz\x12\0"), WK_STR("stuvwxyz"), false},
        {WK_TYPE_BYTES, WK_STR("\x42\0\x42\2hi"), WK_STR("\0\0\0\0\2\0\0\0hi"), false},
        {WK_TYPE_FP16, WK_STR(""), WK_STR(""), false},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++)
        assert_ok(convert(cases[i].type, cases[i].lists, cases[i].raw, cases[i].in_place));
}

static void wrong_lists_are_named(void **state)
{
    (void)state;
    const struct {
        wk_type type;
        wk_str lists;
        const char *cause;
    } cases[] = {
        {WK_TYPE_INT8, WK_STR("\x10\1\x10" MINUS_129),
         "element 1 of input tensor 'x' is -129, expected -128 to 127 for INT8"},
        {WK_TYPE_INT8, WK_STR("\x10\x80\1"), "is 128, expected -128 to 127"},
        {WK_TYPE_UINT8, WK_STR("\x22\2\x80\2"), "is 256, expected 0 to 255"},
        {WK_TYPE_INT16, WK_STR("\x10\x80\x80\x80\x80\x08"), "is -2147483648"},
        {WK_TYPE_INT64, WK_STR("\x10\1"), "found int_contents, but this type travels in int64_"},
        {WK_TYPE_FP16, WK_STR("\x35wxyz"), "travels in raw_input_contents"},
        {WK_TYPE_FP32, WK_STR("\x32\3xyz"), "not valid protobuf"},
        {WK_TYPE_INT32, WK_STR("\x12\1\x80"), "not valid protobuf"},
        {WK_TYPE_BYTES, WK_STR("\x42\3x"), "not valid protobuf"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++)
        assert_error(convert(cases[i].type, cases[i].lists, WK_STR(""), false), WK_INVALID_ARG,
                     cases[i].cause);
}

static void parameters_are_read_in_any_order(void **state)
{
    (void)state;
    wk_parameter parameter;
    unsigned choice;
    assert_ok(wk_grpc_parameter_read(WK_STR("\x12\x04\x08\1\x28\7\x0a\1k"), &parameter, &choice));
    assert_true(wk_str_eq(parameter.name, WK_STR("k")));
    assert_int_equal(parameter.type, WK_PARAMETER_UINT);
    assert_int_equal(parameter.as_uint, 7);
    unsigned allowed = WK_GRPC_CHOICE(WK_PARAMETER_INT) | WK_GRPC_CHOICE(WK_PARAMETER_STRING);
    assert_error(wk_grpc_parameter_expect(parameter.name, choice, allowed), WK_INVALID_ARG,
                 "'k' parameter, expected int64_param or string_param. Found uint64_param.");

    assert_ok(wk_grpc_parameter_read(WK_STR("\x0a\1k"), &parameter, &choice));
    assert_error(wk_grpc_parameter_expect(parameter.name, choice, allowed), WK_INVALID_ARG,
                 "Found no value.");
    assert_error(wk_grpc_parameter_read(WK_STR("\x12\1\x08"), &parameter, &choice), WK_INVALID_ARG,
                 "not valid protobuf");
}

static Inference__ModelStreamInferResponse *unpack(wk_grpc_pieces message)
{
    wk_buf whole = {0};
    for (size_t i = 0; i < message.count; i++)
        wk_buf_add_str(&whole, message.pieces[i]);
    Inference__ModelStreamInferResponse *response =
        inference__model_stream_infer_response__unpack(NULL, whole.len, (uint8_t *)whole.ptr);
    wk_buf_fini(&whole);
    assert_non_null(response);
    return response;
}

static void a_response_leaves_large_tensors_in_place(void **state)
{
    (void)state;
    static char large[40000] = "large";
    wk_output outputs[] = {
        {.name = WK_STR("scalar"), .type = WK_TYPE_INT32, .data = WK_STR("wxyz")},
        {WK_STR("large"), WK_TYPE_FP32, (int64_t[]){1, 10000}, 2, .data = {large, sizeof large}},
        {WK_STR("empty"), WK_TYPE_BYTES, (int64_t[]){0}, 1, .data = {0}},
    };
    wk_parameter parameters[] = {
        {WK_STR("i"), WK_PARAMETER_INT, .as_int = -2},
        {WK_STR("d"), WK_PARAMETER_DOUBLE, .as_double = 0.5},
        {WK_STR("s"), WK_PARAMETER_STRING, .as_string = WK_STR("x\xff")},
    };
    wk_result result = {.id = WK_STR("one"),
                        .model_name = WK_STR("m"),
                        .model_version = 12,
                        .parameters = parameters,
                        .parameter_count = WK_COUNT_OF(parameters),
                        .outputs = outputs,
                        .output_count = WK_COUNT_OF(outputs)};
    wk_grpc_pieces message;
    assert_ok(wk_grpc_response_write(&result, WK_GRPC_STREAM, &message));
    assert_int_equal(message.count, 3);
    assert_ptr_equal(message.pieces[1].ptr, large);

    Inference__ModelStreamInferResponse *stream = unpack(message);
    const Inference__ModelInferResponse *response = stream->infer_response;
    assert_string_equal(stream->error_message, "");
    assert_string_equal(response->id, "one");
    assert_string_equal(response->model_version, "12");
    assert_int_equal(response->n_parameters, 4);
    assert_true(response->parameters[0]->value->int64_param == -2);
    assert_true(response->parameters[1]->value->double_param == 0.5);
    assert_string_equal(response->parameters[2]->value->string_param, "x?");
    assert_string_equal(response->parameters[3]->key, "triton_final_response");
    assert_int_equal(response->parameters[3]->value->parameter_choice_case,
                     INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM);
    assert_false(response->parameters[3]->value->bool_param);
    assert_int_equal(response->n_outputs, 3);
    assert_int_equal(response->n_raw_output_contents, 3);
    for (size_t i = 0; i < WK_COUNT_OF(outputs); i++) {
        const ProtobufCBinaryData *raw = &response->raw_output_contents[i];
        assert_string_equal(response->outputs[i]->name, outputs[i].name.ptr);
        assert_string_equal(response->outputs[i]->datatype, wk_type_name(outputs[i].type));
        assert_int_equal(response->outputs[i]->n_shape, outputs[i].rank);
        assert_true(wk_str_eq((wk_str){(char *)raw->data, raw->len}, outputs[i].data));
    }
    assert_int_equal(response->outputs[1]->shape[1], 10000);
    inference__model_stream_infer_response__free_unpacked(stream, NULL);

    outputs[1].data.len = INT32_MAX;
    assert_error(wk_grpc_response_write(&result, WK_GRPC_UNARY, &message), WK_INVALID_ARG,
                 "exceeds gRPC's byte size limit 2147483647");
    wk_arena_fini(&result.arena);
}

static void a_failure_always_has_a_valid_message(void **state)
{
    (void)state;
    const char *cases[][2] = {{"cut \xc3", "cut ?"}, {"", wk_code_name(WK_INTERNAL)}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_error failure = {.code = WK_INTERNAL, .message = cases[i][0]};
        wk_grpc_notice notice = {.error = &failure, .id = WK_STR("one")};
        wk_arena arena = {0};
        wk_grpc_pieces message;
        fail_allocation(0);
        assert_error(wk_grpc_notice_write(&notice, &arena, &message), WK_UNAVAILABLE, "memory");
        assert_true(allocation_failed());

        assert_ok(wk_grpc_notice_write(&notice, &arena, &message));
        Inference__ModelStreamInferResponse *stream = unpack(message);
        assert_string_equal(stream->error_message, cases[i][1]);
        assert_string_equal(stream->infer_response->id, "one");
        assert_int_equal(stream->infer_response->n_parameters, 0);
        inference__model_stream_infer_response__free_unpacked(stream, NULL);
        wk_arena_fini(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_become_raw_tensors),
        cmocka_unit_test(wrong_lists_are_named),
        cmocka_unit_test(parameters_are_read_in_any_order),
        cmocka_unit_test(a_response_leaves_large_tensors_in_place),
        cmocka_unit_test(a_failure_always_has_a_valid_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
