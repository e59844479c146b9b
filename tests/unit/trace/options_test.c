/* options_test.c: which address a collector has. Resolving options connects to nothing. */
#include "support.h"
#include "trace/otel_options.h"

static void expect_url(const char *flag, const char *expected)
{
    wk_otel_options options;
    wk_otel_options_init(&options);
    if (flag)
        assert_ok(wk_otel_options_set_url(&options, flag));
    assert_ok(wk_otel_options_resolve(&options));
    assert_string_equal(options.url, expected);
    wk_otel_options_fini(&options);
}

static void the_flag_wins_then_the_variables(void **state)
{
    (void)state;
    clearenv();
    expect_url(NULL, "http://localhost:4318/v1/traces");
    setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://base.invalid/otlp/", 1);
    setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "", 1);
    expect_url(NULL, "http://base.invalid/otlp/v1/traces");
    setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://whole.invalid/t", 1);
    expect_url(NULL, "http://whole.invalid/t");
    expect_url("[::1]:9/x", "[::1]:9/x");
}

static void the_service_has_triton_s_name_by_default(void **state)
{
    (void)state;
    clearenv();
    for (size_t index = 0;; index++) {
        wk_otel_options options;
        wk_otel_options_init(&options);
        fail_allocation(index);
        wk_error *err = wk_otel_options_resolve(&options);
        if (allocation_failed()) {
            assert_error(err, WK_UNAVAILABLE, "memory");
            wk_otel_options_fini(&options);
            continue;
        }
        assert_ok(err);
        assert_int_equal(options.resource.count, 1);
        assert_true(wk_str_eq(options.resource.items[0].value, WK_STR("triton-inference-server")));
        wk_otel_options_fini(&options);
        return;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_flag_wins_then_the_variables),
        cmocka_unit_test(the_service_has_triton_s_name_by_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
