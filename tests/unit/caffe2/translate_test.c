/* translate_test.c: the way from two nets' bytes to a graph, with bytes and memory going wrong. */
#include "base/proto_wire.h"
#include "caffe2/translate.h"
#include "support.h"

static wk_buf init, net;

static void add_integer(wk_buf *buf, wk_str setting)
{
    size_t argument = wk_proto_open(buf, 5);
    wk_str name = wk_str_cut(&setting, '=');
    wk_proto_add_bytes(buf, 1, name);
    bool is_list = wk_str_eq(name, WK_STR("shape")) || memchr(setting.ptr, ',', setting.len);
    for (int64_t value = 0; setting.len;) {
        assert_true(wk_str_to_i64(wk_str_cut(&setting, ','), &value));
        wk_proto_add_varint(buf, is_list ? 6 : 3, (uint64_t)value);
    }
    wk_proto_close(buf, argument);
}

/* A line is "TYPE OUTPUT INPUT... NAME=INTEGER...". `zeros` floats become the values. */
static void add_operator(wk_buf *buf, const char *line, size_t zeros)
{
    wk_str rest = wk_str_of(line);
    size_t op = wk_proto_open(buf, 2);
    wk_proto_add_bytes(buf, 4, wk_str_cut(&rest, ' '));
    wk_proto_add_bytes(buf, 2, wk_str_cut(&rest, ' '));
    while (rest.len) {
        wk_str word = wk_str_cut(&rest, ' ');
        if (memchr(word.ptr, '=', word.len))
            add_integer(buf, word);
        else
            wk_proto_add_bytes(buf, 1, word);
    }
    if (zeros) {
        size_t argument = wk_proto_open(buf, 5);
        wk_proto_add_bytes(buf, 1, WK_STR("values"));
        for (size_t i = 0; i < zeros; i++)
            wk_buf_add(buf, (char[5]){WK_PROTO_TAG(5, WK_WIRE_FIXED32)}, 5);
        wk_proto_close(buf, argument);
    }
    wk_proto_close(buf, op);
}

static int write_nets(void **state)
{
    (void)state;
    static const char *const layers[] = {
        "Conv a x w b kernel=2 pads=1,0,1,0",
        "SpatialBN a a b b b b is_test=1",
        "MaxPool a a kernel=2 stride=2 legacy_pad=3",
        "Mul c a b broadcast=1 axis=1",
        "Concat c a c",
        "ChannelShuffle c c group=2",
        "AveragePool c c kernels=2,2 stride=2 legacy_pad=2",
        "FC y c m b",
        "Sum y y y",
        "Softmax y y axis=1",
    };
    add_operator(&init, "GivenTensorFill w shape=2,1,2,2", 8);
    add_operator(&init, "GivenTensorFill b shape=2", 2);
    add_operator(&init, "ConstantFill m shape=2,8", 0);
    for (size_t i = 0; i < WK_COUNT_OF(layers); i++)
        add_operator(&net, layers[i], 0);
    return 0;
}

static int free_nets(void **state)
{
    (void)state;
    wk_buf_fini(&init);
    wk_buf_fini(&net);
    return 0;
}

static wk_error *translate(wk_str init_bytes, wk_str net_bytes, wk_c2_tensor *result)
{
    wk_c2_port input = {"x", {.type = WK_TYPE_FP32, .rank = 4, .dims = {-1, 1, 5, 5}}};
    wk_c2_port output = {.name = "y"};
    wk_c2_job job = {
        .batches = true, .inputs = &input, .input_count = 1, .outputs = &output, .output_count = 1};
    wk_arena arena = {0};
    wk_onnx_writer writer = {0};
    wk_buf onnx = {0};
    wk_error *err = wk_c2_net_parse("init", init_bytes, &arena, &job.init);
    err = err ? err : wk_c2_net_parse("net", net_bytes, &arena, &job.net);
    err = err ? err : wk_c2_translate(&job, &writer);
    err = err ? err : wk_onnx_finish(&writer, &onnx);
    wk_onnx_writer_fini(&writer);
    wk_buf_fini(&onnx);
    wk_arena_fini(&arena);
    *result = output.tensor;
    return err;
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    for (size_t i = 0;; i++) {
        wk_c2_tensor y;
        fail_allocation(i);
        wk_error *err = translate(wk_buf_str(&init), wk_buf_str(&net), &y);
        if (!allocation_failed()) {
            assert_ok(err);
            assert_string_equal(WK_C2_SHAPE(&y), "[-1,2]");
            return;
        }
        assert_error(err, WK_UNAVAILABLE, "memory");
    }
}

/* From a copy of the exact size, so that a sanitizer sees a read past its end. */
static bool is_accepted(const wk_buf *which, size_t size, size_t at, unsigned flips)
{
    char *copy = malloc(size);
    assert_non_null(copy);
    memcpy(copy, which->ptr, size);
    copy[at] = (char)((unsigned char)copy[at] ^ flips);
    wk_str changed = {copy, size};
    wk_c2_tensor y;
    wk_error *err = which == &init ? translate(changed, wk_buf_str(&net), &y)
                                   : translate(wk_buf_str(&init), changed, &y);
    bool accepted = !err;
    assert_true(accepted ? y.value != 0 : err->code != WK_UNAVAILABLE);
    wk_error_free(err);
    free(copy);
    return accepted;
}

static void no_part_of_an_init_net_passes_for_the_whole(void **state)
{
    (void)state;
    assert_true(is_accepted(&init, init.len, 0, 0));
    for (size_t size = 1; size < init.len; size++)
        assert_false(is_accepted(&init, size, 0, 0));
}

static void any_changed_bit_gives_a_graph_or_an_error(void **state)
{
    (void)state;
    const wk_buf *both[] = {&init, &net};
    for (size_t i = 0; i < WK_COUNT_OF(both); i++) {
        size_t refused = 0;
        for (size_t bit = 0; bit < 8 * both[i]->len; bit++)
            refused += !is_accepted(both[i], both[i]->len, bit / 8, 1U << bit % 8);
        assert_in_range(refused, 4 * both[i]->len, 8 * both[i]->len);
    }
}

static void a_net_of_too_many_parts_is_refused(void **state)
{
    (void)state;
    wk_buf many = {0};
    for (size_t i = 0; i <= WK_C2_MAX_PARTS; i++)
        wk_proto_add_bytes(&many, 7, WK_STR(""));
    wk_c2_tensor y;
    assert_error(translate(wk_buf_str(&init), wk_buf_str(&many), &y), WK_INVALID_ARG,
                 "more than 1000000 operators, arguments and names");

    many.len = 0;
    size_t op = wk_proto_open(&many, 2);
    for (size_t i = 0; i <= WK_C2_MAX_ARGUMENTS; i++)
        add_integer(&many, WK_STR("a=1"));
    wk_proto_close(&many, op);
    assert_error(translate(wk_buf_str(&init), wk_buf_str(&many), &y), WK_INVALID_ARG,
                 "operator 1 has more than 64 arguments");
    wk_buf_fini(&many);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_may_fail),
        cmocka_unit_test(no_part_of_an_init_net_passes_for_the_whole),
        cmocka_unit_test(any_changed_bit_gives_a_graph_or_an_error),
        cmocka_unit_test(a_net_of_too_many_parts_is_refused),
    };
    return cmocka_run_group_tests(tests, write_nets, free_nets);
}
