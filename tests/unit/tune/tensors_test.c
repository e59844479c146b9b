/* tensors_test.c: the requests that are made up, and when outputs agree. */
#include "support.h"

#include "config/config.h"
#include "tune/samples.h"
#include "tune/tensors.h"

#include <math.h>

static const int64_t three[] = {3};

#define TENSOR(type, c_type, ...)                                                                  \
    (&(wk_client_tensor){                                                                          \
        "Y", type, three, 1, {(const char *)(c_type[]){__VA_ARGS__}, 3 * sizeof(c_type)}})
#define REALS(...) TENSOR(WK_TYPE_FP32, float, __VA_ARGS__)

static wk_error *compare(const wk_client_tensor *expected, const wk_client_tensor *found)
{
    return wk_tensor_compare(expected, found, 1e-3, WK_UNSUPPORTED);
}

static void reals_may_differ_by_rounding_only(void **state)
{
    (void)state;
    assert_ok(compare(REALS(1, 0, -2), REALS(1.0001F, 1e-5F, -2.001F)));
    assert_ok(compare(REALS(NAN, INFINITY, 0), REALS(-NAN, INFINITY, -0.0F)));
    assert_error(compare(REALS(1, 0, -2), REALS(1, 0.01F, -2)), WK_UNSUPPORTED,
                 "output 'Y' has 0.01 for 0, off by 0.01 where --tolerance is 0.001");
    assert_error(compare(REALS(1e-9F, 0, 0), REALS(2e-9F, 0, 0)), WK_UNSUPPORTED,
                 "2e-09 for 1e-09");
    assert_error(compare(REALS(0, 0, 0), REALS(0, 0, 1e-9F)), WK_UNSUPPORTED, "1e-09 for 0");
    assert_error(compare(REALS(1, 2, 3), REALS(1, NAN, 3)), WK_UNSUPPORTED, "nan for 2");
    assert_error(compare(REALS(INFINITY, 2, 3), REALS(INFINITY, 9, 3)), WK_UNSUPPORTED, "9 for 2");
    assert_ok(compare(TENSOR(WK_TYPE_BF16, uint16_t, 0x3f80, 0, 0),
                      TENSOR(WK_TYPE_BF16, uint16_t, 0x3f81, 0, 0)));
}

static void all_else_must_be_equal(void **state)
{
    (void)state;
    assert_error(compare(TENSOR(WK_TYPE_INT32, int32_t, 1000000, 2, 3),
                         TENSOR(WK_TYPE_INT32, int32_t, 1000001, 2, 3)),
                 WK_UNSUPPORTED, "has other values");
    assert_error(compare(REALS(0, 0, 0), TENSOR(WK_TYPE_INT32, int32_t, 0, 0, 0)), WK_UNSUPPORTED,
                 "is INT32 [3] for FP32 [3]");
    assert_error(compare(REALS(0, 0, 0), NULL), WK_UNSUPPORTED, "is missing");
}

static void made_up_rows_differ_and_have_the_shape_asked_for(void **state)
{
    (void)state;
    wk_config *config;
    assert_ok(
        wk_config_parse_text("config",
                             WK_STR("max_batch_size: 4 input [{name: 'A' data_type: TYPE_FP32 "
                                    "dims: [-1]}, {name: 'B' data_type: TYPE_INT64 dims: [9]},"
                                    "{name: 'C' data_type: TYPE_FP32 dims: [-1] optional: true}]"),
                             &config));
    wk_perf_settings settings = {
        .batch_size = 2, .shapes = &(wk_perf_shape){"A", three, 1}, .shape_count = 1};
    wk_buf packed = {0};
    wk_arena arena = {0};
    wk_tensor_lists lists;
    assert_ok(wk_samples_pack(&settings, wk_config_message(config), true, &packed));
    assert_ok(wk_tensors_unpack(wk_buf_str(&packed), &arena, &lists));
    assert_int_equal(lists.count, 4);
    for (size_t i = 0; i < lists.count; i++) {
        const wk_client_tensor *a = &lists.items[i].items[0];
        assert_int_equal(lists.items[i].count, 2);
        assert_string_equal(wk_shape_text(a->dims, a->rank).text, "[2,3]");
        assert_int_equal(a->data.len, 24);
        assert_memory_not_equal(a->data.ptr, a->data.ptr + 12, 12);
        assert_false(wk_str_eq(a->data, lists.items[(i + 1) % 4].items[0].data));
        for (size_t k = 0; k < 18; k++)
            assert_true(((const uint64_t *)(const void *)a[1].data.ptr)[k] <= 1);
    }
    assert_error(wk_tensors_unpack((wk_str){packed.ptr, packed.len - 40}, &arena, &lists),
                 WK_INTERNAL, "damaged");
    wk_arena_fini(&arena);
    wk_buf_fini(&packed);
    wk_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reals_may_differ_by_rounding_only),
        cmocka_unit_test(all_else_must_be_equal),
        cmocka_unit_test(made_up_rows_differ_and_have_the_shape_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
