/* report_test.c: from set moments and statistics to the exact lines and cells. */
#include "support.h"

#include "base/clock.h"
#include "perf/chart.h"

static wk_perf_settings settings;
static wk_perf_part parts[4];
static wk_perf_model model;
static wk_perf_stats stats[4];
static wk_perf_result results[2];
static wk_perf_report report;
static wk_buf text;

static wk_perf_stats stats_of(uint64_t total_us, uint64_t queue_us, uint64_t infer_us)
{
    return (wk_perf_stats){{
        [WK_STAT_INFERENCES] = 4,
        [WK_STAT_EXECUTIONS] = 1,
        [WK_STAT_REQUESTS] = 2,
        [WK_STAT_REQUEST_NS] = 2 * total_us * WK_US,
        [WK_STAT_QUEUE_NS] = 2 * queue_us * WK_US,
        [WK_STAT_INPUT_NS] = 40 * WK_US,
        [WK_STAT_INFER_NS] = 2 * infer_us * WK_US,
        [WK_STAT_OUTPUT_NS] = 60 * WK_US,
    }};
}

/* Two requests, of 1 and 3 ms, each with 10 us to send and 5 to receive. */
static wk_perf_result result_of(double level, uint64_t duration_ms)
{
    static wk_perf_window window;
    memset(&window, 0, sizeof window);
    window.stats = stats;
    window.tally.duration_ns = duration_ms * WK_MS;
    for (uint64_t end_ns = WK_MS; end_ns <= 3 * WK_MS; end_ns += 2 * WK_MS)
        wk_tally_add(&window.tally, &(wk_moments){0, 0, 10 * WK_US, end_ns - 5 * WK_US, end_ns});
    wk_perf_result result = wk_perf_result_of(&settings, &window);
    result.level = level;
    result.percentiles[0].ns = WK_MS; /* since a bucket's middle is not round */
    for (size_t i = 1; i < result.percentile_count; i++)
        result.percentiles[i].ns = 3 * WK_MS;
    return result;
}

static int set_up(void **state)
{
    (void)state;
    settings = (wk_perf_settings){
        .model.name = "m", .batch_size = 2, .start = 1, .end = 2, .step = 1, .window_ms = 5000};
    parts[0] = (wk_perf_part){.name = {"m", "1"}};
    model = (wk_perf_model){.parts = parts, .part_count = 1, .has_statistics = true};
    stats[0] = stats_of(1700, 100, 1500);
    results[0] = result_of(1, 25);
    results[1] = result_of(2, 30);
    report = (wk_perf_report){&settings, &model, {results, 2, 2}, 0};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    wk_buf_fini(&text);
    return 0;
}

static void expect(const char *whole)
{
    assert_string_equal(wk_buf_text(&text), whole);
    text.len = 0;
}

static void expect_part(const char *part)
{
    if (!strstr(wk_buf_text(&text), part))
        fail_msg("'%s' is not in:\n%s", part, wk_buf_text(&text));
}

static void as_1_12(void **state)
{
    (void)state;
    wk_perf_print_result(&report, results, &text);
    expect("  Client: \n"
           "    Request count: 2\n"
           "    Throughput: 160 infer/sec\n"
           "    Avg latency: 2000 usec (standard deviation 1000 usec)\n"
           "    p50 latency: 1000 usec\n"
           "    p90 latency: 3000 usec\n"
           "    p95 latency: 3000 usec\n"
           "    p99 latency: 3000 usec\n"
           "    Avg HTTP time: 2000 usec (send/recv 15 usec + response wait 1985 usec)\n"
           "  Server: \n"
           "    Request count: 2\n"
           "    Avg request latency: 1700 usec (overhead 50 usec + queue 100 usec + compute 1550 "
           "usec)\n\n");
    wk_perf_print_summary(&report, &text);
    expect("Inferences/Second vs. Client Average Batch Latency\n"
           "Concurrency: 1, throughput: 160 infer/sec, latency 2000 usec\n"
           "Concurrency: 2, throughput: 133.333 infer/sec, latency 2000 usec\n");
    wk_perf_write_csv(&report, 0, &text);
    expect_part("p99 latency\n"
                "2,133.333,10,335,100,1550,5,1000,3000,3000,3000\n"
                "1,160,10,335,100,1550,5,1000,3000,3000,3000\n");
}

static void as_today(void **state)
{
    (void)state;
    settings.current_style = settings.verbose = true;
    settings.client.protocol = WK_CLIENT_GRPC;
    wk_perf_print_result(&report, results, &text);
    expect_part("(marshal 10 usec + response wait 1985 usec + unmarshal 5 usec)\n"
                "  Server: \n"
                "    Inference count: 4\n"
                "    Execution count: 1\n"
                "    Successful request count: 2\n"
                "    Avg request latency: 1700 usec (overhead 50 usec + queue 100 usec + compute "
                "input 20 usec + compute infer 1500 usec + compute output 30 usec)\n");
    wk_perf_write_csv(&report, 0, &text);
    expect_part("\n1,160,10,335,100,20,1500,30,5,1000,");
}

static void the_network_is_never_negative(void **state)
{
    (void)state;
    stats[0] = stats_of(9000, 100, 8000);
    wk_perf_write_csv(&report, 0, &text);
    expect_part("\n1,160,10,0,100,8050,5,");
}

static void an_ensemble_is_the_sum_of_its_steps(void **state)
{
    (void)state;
    parts[0].is_ensemble = true;
    parts[1] = (wk_perf_part){.name = {"inner", "1"}, .depth = 1, .uses = 1, .is_ensemble = true};
    parts[2] = (wk_perf_part){.name = {"a\n<b>", "7"}, .depth = 2, .uses = 2};
    parts[3] = (wk_perf_part){.name = parts[2].name, .depth = 1, .uses = 1};
    model.part_count = 4;
    stats[1] = stats_of(900, 1, 700);
    stats[2] = stats[3] = stats_of(500, 40, 400);
    for (size_t k = 0; k < WK_STAT_COUNT; k++)
        stats[3].of[k] *= 5; /* by other clients */
    wk_perf_print_result(&report, results, &text);
    expect_part("    Avg request latency: 1700 usec\n"
                "    Total avg compute time : 1350 usec\n"
                "    Total avg queue time : 120 usec\n\n");
    expect_part("\n    a\\x0a<b>, version: 7\n        Request count: 2\n");
    text.len = 0;
    wk_perf_write_csv(&report, 2, &text);
    expect_part("Client Recv\n2,133.333,0,10,40,450,0\n");
    wk_perf_write_html(&report, &text);
    expect_part("a&#xfffd;&#60;b&#62;");
}

static void charts_stay_finite(void **state)
{
    (void)state;
    static const uint64_t latencies[] = {0, 1, 2 * WK_MS, 900 * WK_SECOND};
    settings.latency_limit_ms = 3;
    for (size_t i = 0; i < 2 * WK_COUNT_OF(latencies); i++) {
        report.results.count = 1 + i % 2;
        results[0].latency_ns = results[0].judged_ns = latencies[i / 2];
        wk_perf_write_html(&report, &text);
        assert_null(strstr(wk_buf_text(&text), "nan"));
        assert_null(strstr(wk_buf_text(&text), "inf\""));
    }
    expect_part("logarithmic");
    expect_part("Share of the mean latency");
}

static void numbers(void **state)
{
    (void)state;
    assert_string_equal(wk_perf_number_of(1234567.8).text, "1234568");
    assert_string_equal(wk_chart_amount(1234567.8).text, "1,234,568");
    assert_string_equal(wk_chart_amount(999.99).text, "1,000");
    assert_string_equal(wk_chart_duration(999600).text, "1 ms");
    assert_string_equal(wk_chart_duration(12345).text, "12.3 µs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(as_1_12, set_up, tear_down),
        cmocka_unit_test_setup_teardown(as_today, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_network_is_never_negative, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_ensemble_is_the_sum_of_its_steps, set_up, tear_down),
        cmocka_unit_test_setup_teardown(charts_stay_finite, set_up, tear_down),
        cmocka_unit_test(numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
