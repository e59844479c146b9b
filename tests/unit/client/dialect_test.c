/* What each protocol writes and reads for several tensors, which image_client never sends. */
#include "client/dialect.h"
#include "support.h"

static const wk_client_tensor inputs[] = {
    {"a\"", WK_TYPE_UINT8, (const int64_t[]){1, 3}, 2, {"xyz", 3}},
    {"b", WK_TYPE_BOOL, NULL, 0, {"\1", 1}},
};

static wk_inference request(void)
{
    return (wk_inference){.model = {"a/b c", "2"}, .id = "7", .inputs = inputs, .input_count = 2};
}

static wk_buf body_of(const wk_transfer *transfer)
{
    wk_buf body = {0};
    for (size_t i = 0; i < transfer->piece_count; i++)
        wk_buf_add_str(&body, transfer->pieces[i]);
    return body;
}

static void http_request(void **state)
{
    (void)state;
    wk_inference inference = request();
    assert_ok(wk_http_dialect.write_inference(&inference));
    assert_true(
        wk_str_eq(inference.transfer.path, WK_STR("/v2/models/a%2Fb%20c/versions/2/infer")));
    wk_buf body = body_of(&inference.transfer);
    assert_string_equal(
        wk_buf_text(&body),
        "{\"id\":\"7\",\"inputs\":[{\"name\":\"a\\\"\",\"datatype\":\"UINT8\",\"shape\":[1,3],"
        "\"parameters\":{\"binary_data_size\":3}},{\"name\":\"b\",\"datatype\":\"BOOL\",\"shape\":"
        "[],\"parameters\":{\"binary_data_size\":1}}],\"parameters\":{\"binary_data_output\":true}}"
        "xyz\1");
    uint64_t header_size = 0;
    assert_true(wk_str_to_u64(inference.transfer.header.value, &header_size));
    assert_int_equal(header_size, body.len - 4);
    wk_buf_fini(&body);
    wk_inference_fini(&inference);
}

static void grpc_request(void **state)
{
    (void)state;
    wk_inference inference = request();
    assert_ok(wk_grpc_dialect.write_inference(&inference));
    wk_buf body = body_of(&inference.transfer);
    Inference__ModelInferRequest *seen =
        inference__model_infer_request__unpack(NULL, body.len, (const uint8_t *)body.ptr);
    assert_non_null(seen);
    assert_string_equal(seen->model_version, "2");
    assert_string_equal(seen->id, "7");
    assert_true(seen->n_inputs == 2 && seen->n_raw_input_contents == 2 && seen->n_outputs == 0);
    assert_true(seen->inputs[0]->shape[1] == 3 && seen->inputs[1]->n_shape == 0);
    assert_memory_equal(seen->raw_input_contents[0].data, "xyz", 3);
    assert_memory_equal(seen->raw_input_contents[1].data, "\1", 1);
    inference__model_infer_request__free_unpacked(seen, NULL);
    wk_buf_fini(&body);
    wk_inference_fini(&inference);
}

/* The first output's data comes before it, and its shape is partly unpacked: both are legal. */
static void grpc_reply_in_any_order(void **state)
{
    (void)state;
    wk_str reply = WK_STR("\x32\x02hi"
                          "\x2a\x0f\x0a\x01p\x12\x04INT8\x18\x01\x1a\x02\x01\x02"
                          "\x2a\x09\x0a\x01q\x12\x04"
                          "BOOL\x32\x01\x01");
    wk_inference inference = {0};
    wk_buf_add_str(&inference.transfer.reply, reply);
    assert_ok(wk_grpc_dialect.read_inference(&inference));
    const wk_client_tensor *p = wk_inference_output(&inference, "p");
    assert_string_equal(wk_shape_text(p->dims, p->rank).text, "[1,1,2]");
    assert_true(p->type == WK_TYPE_INT8 && wk_str_eq(p->data, WK_STR("hi")));
    assert_true(wk_str_eq(wk_inference_output(&inference, "q")->data, WK_STR("\1")));
    assert_null(wk_inference_output(&inference, "r"));

    inference.transfer.reply.len--;
    assert_error(wk_grpc_dialect.read_inference(&inference), WK_INTERNAL, "protobuf");
    inference.transfer.reply.len -= 2;
    assert_error(wk_grpc_dialect.read_inference(&inference), WK_INTERNAL, "raw_output_contents");
    wk_inference_fini(&inference);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    const wk_dialect *dialects[] = {&wk_http_dialect, &wk_grpc_dialect};
    for (size_t i = 0; i < WK_COUNT_OF(dialects); i++) {
        bool failed = true;
        for (size_t index = 0; failed; index++) {
            wk_inference inference = request();
            fail_allocation(index);
            wk_error *err = dialects[i]->write_inference(&inference);
            failed = allocation_failed();
            assert_ptr_equal(err, failed ? wk_error_no_memory() : NULL);
            wk_inference_fini(&inference);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_request),
        cmocka_unit_test(grpc_request),
        cmocka_unit_test(grpc_reply_in_any_order),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
