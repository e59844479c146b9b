/* ort_api_test.c: our declarations of ONNX Runtime's API against its makers' header. */

/* Without the header this file is not built, and linters pass over it. */
#if __has_include(<onnxruntime_c_api.h>)
#include "support.h"

#include "onnxruntime/ort_api.h"

#include <onnxruntime_c_api.h>

static void check(bool holds, const char *what)
{
    if (!holds)
        fail_msg("%s differs from onnxruntime_c_api.h", what);
}

#define SAME_TYPE(ours, theirs, member)                                                            \
    __builtin_types_compatible_p(__typeof__(((ours *)0)->member), __typeof__(((theirs *)0)->member))

static void calls_have_their_slots_and_types(void **state)
{
    (void)state;
#define CHECK_CALL(slot, result, name, parameters)                                                 \
    check(offsetof(OrtApi, name) == (slot) * sizeof(void *), "the slot of " #name);                \
    check(SAME_TYPE(wk_ort_api, OrtApi, name), "the type of " #name);
    WK_ORT_CALLS(CHECK_CALL)
    WK_ORT_NEWER_CALLS(CHECK_CALL)
    assert_int_equal(offsetof(wk_ort_base, GetApi), offsetof(OrtApiBase, GetApi));
    assert_int_equal(offsetof(wk_ort_base, GetVersionString),
                     offsetof(OrtApiBase, GetVersionString));
}

static void the_oldest_api_has_every_required_call(void **state)
{
    (void)state;
    assert_int_equal(WK_ORT_OLDEST_API, 15); /* which ends with GetBuildInfoString */
#define CHECK_AGE(slot, result, name, parameters)                                                  \
    check(offsetof(OrtApi, name) <= offsetof(OrtApi, GetBuildInfoString), "the age of " #name);
    WK_ORT_CALLS(CHECK_AGE)
}

static void constants_have_their_values(void **state)
{
    (void)state;
#define CHECK_CONSTANT(name, theirs, value) check((int)(name) == (int)(theirs), #name);
    WK_ORT_CONSTANTS(CHECK_CONSTANT)
#define CHECK_TYPE(ours, theirs, value)                                                            \
    check(ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs == (value), #ours);
    WK_ORT_ELEMENT_TYPES(CHECK_TYPE)
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_have_their_slots_and_types),
        cmocka_unit_test(the_oldest_api_has_every_required_call),
        cmocka_unit_test(constants_have_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#endif
