/* request_test.c: what a request must look like, and the shapes that backends and clients see. */
#include "bare.h"

#define INPUT(type, rest) "input { name: 'x' data_type: TYPE_" type " " rest " } "
#define OUTPUT "output { name: 'y' data_type: TYPE_INT8 dims: 1 } "

static const char zeros[64];

static void append(wk_request *request, const char *data, size_t size)
{
    wk_input *input = request->inputs[request->input_count - 1];
    assert_ok(wk_input_append(input, data, (wk_memory){.size = size}));
}

/* refusal is NULL for a valid request. */
static void expect(wk_request *request, const char *refusal)
{
    if (refusal)
        assert_error(wk_request_validate(request), WK_INVALID_ARG, refusal);
    else
        assert_ok(wk_request_validate(request));
}

static void an_input_must_agree_with_the_config(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        wk_type type;
        int64_t dims[2];
        size_t rank, size;
        const char *refusal;
    } cases[] = {
        {"x", WK_TYPE_INT16, {4, 3}, 2, 24, NULL},
        {"x", WK_TYPE_INT16, {1, 0}, 2, 0, NULL},
        {"X", WK_TYPE_INT16, {1, 1}, 2, 2, "did you mean 'x'?"},
        {"x", WK_TYPE_INT16, {0}, 0, 2, "has no shape"},
        {"x", WK_TYPE_INT16, {5, 1}, 2, 10, "batch-size must be <= 4"},
        {"x", WK_TYPE_INT16, {INT64_C(1) << 32, 0}, 2, 0, "batch-size must be <= 4"},
        {"x", WK_TYPE_FP16, {1, 1}, 2, 2, "data-type is 'FP16'"},
        {"x", WK_TYPE_INT16, {1}, 1, 2, "Expected [-1,-1], got [1]"},
        {"x", WK_TYPE_INT16, {-1, -1}, 2, 2, "All input dimensions should be specified"},
        {"x", WK_TYPE_INT16, {2, INT64_C(1) << 61}, 2, 0, "exceeds maximum size"},
        {"x", WK_TYPE_INT16, {1, 3}, 2, 5, "Expected 6, got 5"},
    };
    wk_request *request =
        bare_request(bare_model("max_batch_size: 4 " INPUT("INT16", "dims: -1") OUTPUT));
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        assert_ok(wk_request_add_input(request, cases[i].name, cases[i].type, cases[i].dims,
                                       cases[i].rank));
        append(request, zeros, cases[i].size);
        expect(request, cases[i].refusal);
        assert_ok(wk_request_remove_input(request, cases[i].name));
    }
    expect(request, "[request id: <id_unknown>] expected 1 inputs but got 0");
    assert_ok(wk_request_add_output(request, "z"));
    expect(request, "unexpected inference output 'z'");
    wk_request_remove_output(request, "z");
    expect(request, "missing required input(s) ['x']");
    wk_request_free(request);
}

static void reshapes_carry_variable_sizes(void **state)
{
    (void)state;
    wk_model *model = bare_model("max_batch_size: 4 " INPUT(
        "INT8", "dims: [-1, 4] reshape { shape: [-1, 2, 2] }") "output { name: 'y' data_type: "
                                                               "TYPE_INT8 dims: 1 reshape {} }");
    wk_request *request = bare_request(model);
    assert_ok(wk_request_add_input(request, "x", WK_TYPE_INT8, (int64_t[]){3, 5, 4}, 3));
    append(request, zeros, 60);
    expect(request, NULL);
    const wk_input *input = request->inputs[0];
    assert_string_equal(wk_shape_text(input->inner_dims, input->inner_rank).text, "[3,5,2,2]");

    request->factory = wk_factory_new(model, &(wk_receiver){.allocator = &(wk_allocator){0}}, "");
    wk_response *response;
    wk_output *output;
    assert_ok(wk_response_new(request->factory, &response));
    assert_error(wk_response_add_output(response, "y", WK_TYPE_INT8, (int64_t[]){3, 1}, 2, &output),
                 WK_INTERNAL, "its reshape is [-1]");
    assert_ok(wk_response_add_output(response, "y", WK_TYPE_INT8, (int64_t[]){3}, 1, &output));
    assert_string_equal(wk_shape_text(output->dims, output->rank).text, "[3,1]");
    wk_response_free(response);
    wk_request_free(request);
}

static void strings_are_checked_wherever_buffers_split_them(void **state)
{
    (void)state;
    const struct {
        wk_str data;
        const char *refusal;
    } cases[] = {
        {WK_STR("\3\0\0\0abc\0\0\0\0"), NULL},
        {WK_STR("\0\0\0\0\2\0\0\0ab"), NULL},
        {WK_STR(""), "expected 2 string elements"},
        {WK_STR("\3\0\0\0abc"), "got 1"},
        {WK_STR("\3\0\0\0abc\0\0"), "only 2 bytes available"},
        {WK_STR("\0\0\0\0\0\0\0\0\0\0\0\0"), "unexpected number of string elements 3"},
        {WK_STR("\1\0\0\0a\xff\xff\xff\xffz"), "says 4294967295 bytes, but only 1 follow"},
    };
    wk_request *request = bare_request(bare_model(INPUT("STRING", "dims: 2") OUTPUT));
    assert_ok(wk_request_add_input(request, "x", WK_TYPE_BYTES, (int64_t[]){2}, 1));
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_str data = cases[i].data;
        for (size_t first = 0; first <= data.len; first++) {
            for (size_t second = first; second <= data.len; second++) {
                /* Copies, so that reading on past a buffer's end finds the wrong bytes. */
                char pieces[3][16];
                const size_t cuts[] = {0, first, second, data.len};
                memset(pieces, 0x55, sizeof pieces);
                wk_input_clear(request->inputs[0]);
                for (size_t at = 0; at < 3; at++) {
                    size_t size = cuts[at + 1] - cuts[at];
                    append(request, memcpy(pieces[at], data.ptr + cuts[at], size), size);
                }
                expect(request, cases[i].refusal);
            }
        }
    }
    wk_request_free(request);
}

static void a_raw_input_takes_its_shape_from_its_size(void **state)
{
    (void)state;
    static const struct {
        const char *config;
        size_t size;
        const char *outcome; /* a shape, or a refusal */
    } cases[] = {
        {INPUT("INT16", "dims: [2, -1]") OUTPUT, 12, "[2,3]"},
        {"max_batch_size: 8 " INPUT("INT16", "dims: -1") OUTPUT, 12, "[1,6]"},
        {INPUT("INT16", "dims: -1") OUTPUT, 0, "[0]"},
        {INPUT("INT16", "dims: [2, -1]") OUTPUT, 13, "Expected 12, got 13"},
        {INPUT("INT16", "dims: [-1, -1]") OUTPUT, 4, "more than one variable-sized"},
        {INPUT("STRING", "dims: 1") OUTPUT, 5, "[1]"},
        {INPUT("STRING", "dims: 1") OUTPUT, 0, "[1]"},
        {INPUT("STRING", "dims: -1") OUTPUT, 5, "must have input shape [1]"},
        {INPUT("INT8", "dims: 1") "input { name: 'w' data_type: TYPE_INT8 dims: 1 }" OUTPUT, 1,
         "must only have 1 input"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_request *request = bare_request(bare_model(cases[i].config));
        assert_ok(wk_request_add_raw_input(request, "raw"));
        append(request, zeros, cases[i].size);
        bool is_valid = cases[i].outcome[0] == '[';
        for (int submission = 0; submission < 2; submission++)
            expect(request, is_valid ? NULL : cases[i].outcome);
        const wk_input *input = request->inputs[0];
        if (is_valid)
            assert_string_equal(wk_shape_text(input->dims, input->rank).text, cases[i].outcome);
        wk_request_free(request);
    }
}

static void names_that_the_model_lacks_are_limited(void **state)
{
    (void)state;
    wk_request *request = bare_request(bare_model(INPUT("INT8", "dims: 1") OUTPUT));
    for (int i = 0; i < 256; i++) {
        char *name = wk_strf("n%d", i);
        assert_ok(wk_request_add_input(request, name, WK_TYPE_INT8, NULL, 0));
        assert_ok(wk_request_add_output(request, name));
        free(name);
    }
    assert_ok(wk_request_add_input(request, "x", WK_TYPE_INT8, NULL, 0));
    assert_ok(wk_request_add_output(request, "y"));
    assert_error(wk_request_add_input(request, "z", WK_TYPE_INT8, NULL, 0), WK_INVALID_ARG,
                 "unexpected inference input 'z'");
    assert_error(wk_request_add_output(request, "z"), WK_INVALID_ARG,
                 "unexpected inference output 'z'");
    wk_request_free(request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_input_must_agree_with_the_config),
        cmocka_unit_test(reshapes_carry_variable_sizes),
        cmocka_unit_test(strings_are_checked_wherever_buffers_split_them),
        cmocka_unit_test(a_raw_input_takes_its_shape_from_its_size),
        cmocka_unit_test(names_that_the_model_lacks_are_limited),
    };
    return cmocka_run_group_tests(tests, bare_setup, bare_teardown);
}
