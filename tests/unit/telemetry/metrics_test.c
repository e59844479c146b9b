/* metrics_test.c: Prometheus's text format, and summaries. */
#include "base/clock.h"
#include "support.h"
#include "telemetry/prometheus.h"
#include "telemetry/summary.h"

#include <math.h>

static void text_stays_inside_its_label(void **state)
{
    (void)state;
    wk_buf out = {0};
    wk_prometheus_family(&out, "n", "gauge", "a\\\"\nb");
    wk_prometheus_sample(&out, "n", "_sum", (wk_label[]){{"k", "\"} 1\n\\\xff"}, {"l", ""}}, 2, 3);
    wk_prometheus_sample(&out, "n", "", NULL, 0, 0.5);
    assert_string_equal(wk_buf_text(&out),
                        "# HELP n a\\\\\"\\nb\n# TYPE n gauge\n"
                        "n_sum{k=\"\\\"} 1\\n\\\\\xef\xbf\xbd\",l=\"\"} 3\nn 0.5\n");
    wk_buf_fini(&out);
    assert_true(wk_tag_name_is_valid("1a_B"));
    assert_false(wk_tag_name_is_valid("_a") || wk_tag_name_is_valid("a-b"));
}

static void numbers_are_short_and_exact(void **state)
{
    (void)state;
    static const struct {
        double value;
        const char *text;
    } cases[] = {{0, "0"},           {-7, "-7"},          {1e18, "1000000000000000000"},
                 {1e19, "1e+19"},    {0.1, "0.1"},        {0.1 + 0.2, "0.30000000000000004"},
                 {INFINITY, "+Inf"}, {-INFINITY, "-Inf"}, {NAN, "Nan"}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++)
        assert_string_equal(wk_prometheus_number_text(cases[i].value).text, cases[i].text);
}

static void a_quantile_is_within_two_percent(void **state)
{
    (void)state;
    static const double quantiles[] = {0.001, 0.5, 0.9, 0.999, 1};
    for (uint64_t step = 1; step < 10000000; step *= 7) {
        wk_summary summary = {0};
        for (uint64_t i = 1; i <= 1000; i++)
            wk_summary_observe(&summary, i * step, 0);
        assert_int_equal(summary.sum, 500500 * step);
        for (size_t i = 0; i < WK_COUNT_OF(quantiles); i++) {
            double exact = quantiles[i] * 1000 * (double)step;
            assert_true(fabs(wk_summary_quantile(&summary, quantiles[i], 0) - exact) <=
                        exact * 0.02);
        }
    }
    wk_summary summary = {0};
    wk_summary_observe(&summary, UINT64_MAX, 0);
    assert_true(wk_summary_quantile(&summary, 1, 0) > 1e10);
}

static void quantiles_forget_but_totals_do_not(void **state)
{
    (void)state;
    wk_summary summary = {0};
    assert_true(isnan(wk_summary_quantile(&summary, 0.5, 0)));
    wk_summary_observe(&summary, 50, 29 * WK_SECOND);
    wk_summary_observe(&summary, 10, 31 * WK_SECOND);
    assert_true(wk_summary_quantile(&summary, 1, 59 * WK_SECOND) == 50);
    assert_true(wk_summary_quantile(&summary, 1, 60 * WK_SECOND) == 10);
    wk_summary_observe(&summary, 20, 59 * WK_SECOND); /* from a thread that was overtaken */
    assert_true(wk_summary_quantile(&summary, 1, 60 * WK_SECOND) == 20);
    assert_true(isnan(wk_summary_quantile(&summary, 0, 1000 * WK_SECOND)));
    assert_int_equal(summary.count, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_stays_inside_its_label),
        cmocka_unit_test(numbers_are_short_and_exact),
        cmocka_unit_test(a_quantile_is_within_two_percent),
        cmocka_unit_test(quantiles_forget_but_totals_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
