/* metric_test.c: custom metrics, as a backend uses them. */
#include "embed.h"

#include "base/thread.h"
#include "telemetry/custom.h"

#include <math.h>

#define COUNTER TRITONSERVER_METRIC_KIND_COUNTER
#define GAUGE TRITONSERVER_METRIC_KIND_GAUGE
#define HISTOGRAM TRITONSERVER_METRIC_KIND_HISTOGRAM

static TRITONSERVER_MetricFamily *family_of(TRITONSERVER_MetricKind kind, const char *name)
{
    TRITONSERVER_MetricFamily *family;
    assert_api_ok(TRITONSERVER_MetricFamilyNew(&family, kind, name, "a\nb"));
    return family;
}

/* labels is names and values in turn, and then NULL. */
static TRITONSERVER_Error *make(TRITONSERVER_Metric **out, TRITONSERVER_MetricFamily *family,
                                const TRITONSERVER_MetricArgs *args, const char *const *labels)
{
    const TRITONSERVER_Parameter *parameters[4];
    size_t count = 0;
    for (; *labels; labels += 2)
        parameters[count++] =
            TRITONSERVER_ParameterNew(labels[0], TRITONSERVER_PARAMETER_STRING, labels[1]);
    TRITONSERVER_Error *err = TRITONSERVER_MetricNewWithArgs(out, family, parameters, count, args);
    while (count)
        TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)parameters[--count]);
    return err;
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void expect_page(const char *expected)
{
    wk_buf page = {0};
    wk_custom_metrics_write(&page);
    assert_string_equal(wk_buf_text(&page), expected);
    wk_buf_fini(&page);
}

static void equal_names_and_labels_share_a_series(void **state)
{
    (void)state;
    TRITONSERVER_MetricFamily *first = family_of(COUNTER, "n:a"),
                              *second = family_of(COUNTER, "n:a");
    TRITONSERVER_Metric *a, *b, *other;
    must(make(&a, first, NULL, LABELS("z", "old", "k", "\"\n", "z", "1")));
    must(make(&b, second, NULL, LABELS("k", "\"\n", "z", "1")));
    must(TRITONSERVER_MetricNew(&other, second, NULL, 0));
    must(TRITONSERVER_MetricIncrement(a, 1.5));
    must(TRITONSERVER_MetricIncrement(b, 1));
    assert_api_error(TRITONSERVER_MetricFamilyDelete(first), WK_INTERNAL, "Must call MetricDelete");
    must(TRITONSERVER_MetricDelete(a));
    must(TRITONSERVER_MetricFamilyDelete(first));
    expect_page("# HELP n:a a\\nb\n# TYPE n:a counter\nn:a{k=\"\\\"\\n\",z=\"1\"} 2.5\nn:a 0\n");

    must(TRITONSERVER_MetricDelete(b));
    expect_page("# HELP n:a a\\nb\n# TYPE n:a counter\nn:a 0\n");
    must(TRITONSERVER_MetricDelete(other));
    expect_page("");
    must(TRITONSERVER_MetricFamilyDelete(second));
    must(TRITONSERVER_MetricFamilyDelete(family_of(GAUGE, "n:a")));
}

static void each_kind_has_its_own_operations(void **state)
{
    (void)state;
    TRITONSERVER_MetricFamily *families[] = {family_of(COUNTER, "c"), family_of(GAUGE, "g"),
                                             family_of(HISTOGRAM, "h")};
    TRITONSERVER_MetricArgs *args;
    TRITONSERVER_Metric *metrics[3];
    must(TRITONSERVER_MetricArgsNew(&args));
    assert_api_error(make(metrics, families[2], args, LABELS(NULL)), WK_INVALID_ARG, "are empty");
    assert_api_error(make(metrics, families[2], NULL, LABELS(NULL)), WK_INVALID_ARG, "not found");
    must(TRITONSERVER_MetricArgsSetHistogram(args, (double[]){1, 1}, 2));
    assert_api_error(make(metrics, families[2], args, LABELS(NULL)), WK_INVALID_ARG, "sorted");
    must(TRITONSERVER_MetricArgsSetHistogram(args, (double[]){0.1, 1, INFINITY}, 3));
    assert_api_error(make(metrics, families[0], args, LABELS(NULL)), WK_INVALID_ARG, "takes none");
    assert_api_error(make(metrics, families[2], args, LABELS("le", "")), WK_INVALID_ARG, "'le'");
    for (int i = 0; i < 3; i++) {
        TRITONSERVER_MetricKind of_metric, of_family;
        must(make(&metrics[i], families[i], i == HISTOGRAM ? args : NULL, LABELS(NULL)));
        must(TRITONSERVER_GetMetricKind(metrics[i], &of_metric));
        must(TRITONSERVER_GetMetricFamilyKind(families[i], &of_family));
        assert_true((int)of_metric == i && of_family == of_metric);
    }
    must(TRITONSERVER_MetricArgsDelete(args));

    double value;
    assert_api_error(TRITONSERVER_MetricIncrement(metrics[0], -1), WK_INVALID_ARG, "only grow");
    assert_api_error(TRITONSERVER_MetricIncrement(metrics[0], NAN), WK_INVALID_ARG, "only grow");
    assert_api_error(TRITONSERVER_MetricSet(metrics[0], 1), WK_UNSUPPORTED, "support Set");
    assert_api_error(TRITONSERVER_MetricObserve(metrics[1], 1), WK_UNSUPPORTED, "support Observe");
    assert_api_error(TRITONSERVER_MetricIncrement(metrics[2], 1), WK_UNSUPPORTED, "Increment");
    assert_api_error(TRITONSERVER_MetricValue(metrics[2], &value), WK_UNSUPPORTED, "Value");
    assert_api_error(TRITONSERVER_MetricObserve(metrics[2], NAN), WK_INVALID_ARG, "NaN");
    must(TRITONSERVER_MetricSet(metrics[1], 5));
    must(TRITONSERVER_MetricIncrement(metrics[1], -7));
    must(TRITONSERVER_MetricValue(metrics[1], &value));
    assert_true(value == -2);
    for (int i = 0; i < 3; i++)
        must(TRITONSERVER_MetricObserve(metrics[2], i));
    expect_page("# HELP c a\\nb\n# TYPE c counter\nc 0\n# HELP g a\\nb\n# TYPE g gauge\ng -2\n"
                "# HELP h a\\nb\n# TYPE h histogram\nh_count 3\nh_sum 3\nh_bucket{le=\"0.1\"} 1\n"
                "h_bucket{le=\"1\"} 2\nh_bucket{le=\"+Inf\"} 3\n");
    for (int i = 0; i < 3; i++) {
        must(TRITONSERVER_MetricDelete(metrics[i]));
        must(TRITONSERVER_MetricFamilyDelete(families[i]));
    }
}

static void expect_refusal(TRITONSERVER_MetricKind kind, const char *name, const char *words)
{
    TRITONSERVER_MetricFamily *family;
    assert_api_error(TRITONSERVER_MetricFamilyNew(&family, kind, name, ""), WK_INVALID_ARG, words);
}

static void no_name_can_spoil_the_page(void **state)
{
    (void)state;
    TRITONSERVER_MetricFamily *histogram = family_of(HISTOGRAM, "h"),
                              *sum = family_of(GAUGE, "g_sum");
    const char *const malformed[] = {"", "1a", "__a", "a b", "a\n", "a{"};
    for (size_t i = 0; i < WK_COUNT_OF(malformed); i++) {
        TRITONSERVER_Metric *metric;
        expect_refusal(GAUGE, malformed[i], "Invalid metric name");
        assert_api_error(make(&metric, sum, NULL, LABELS(malformed[i], "")), WK_INVALID_ARG,
                         "Invalid label name");
    }
    expect_refusal(GAUGE, "h", "clashes with the histogram 'h'");
    expect_refusal(GAUGE, "h_bucket", "clashes with the histogram 'h'");
    expect_refusal(HISTOGRAM, "g", "clashes with the gauge 'g_sum'");
    expect_refusal(HISTOGRAM, "nv_inference", "'nv_inference_count'");
    expect_refusal((TRITONSERVER_MetricKind)3, "k", "Unsupported kind");

    TRITONSERVER_Metric *metric;
    const TRITONSERVER_Parameter *flag =
        TRITONSERVER_ParameterNew("b", TRITONSERVER_PARAMETER_BOOL, &(bool){true});
    assert_api_error(TRITONSERVER_MetricNew(&metric, sum, &flag, 1), WK_INVALID_ARG, "not BOOL");
    TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)flag);
    must(TRITONSERVER_MetricFamilyDelete(histogram));
    must(TRITONSERVER_MetricFamilyDelete(sum));
}

static void every_name_on_the_server_s_page_is_taken(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("response_cache { enable: true }");
    must(TRITONSERVER_ServerOptionsSetMetricsConfig(options, "", "summary_latencies", "true"));
    must(TRITONSERVER_ServerOptionsSetMetricsConfig(options, "", "histogram_latencies", "true"));
    must(TRITONSERVER_ServerOptionsSetCacheConfig(options, "local", "{\"size\":\"1000000\"}"));
    TRITONSERVER_Server *server;
    must(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));

    TRITONSERVER_Metrics *metrics;
    wk_str page;
    must(TRITONSERVER_ServerMetrics(server, &metrics));
    must(TRITONSERVER_MetricsFormatted(metrics, TRITONSERVER_METRIC_PROMETHEUS, &page.ptr,
                                       &page.len));
    assert_non_null(strstr(page.ptr, "nv_cache_"));
    while (page.len) {
        wk_str line = wk_str_cut(&page, '\n');
        char *name = strndup(line.ptr, strcspn(line.ptr, "{ "));
        if (*name != '#')
            expect_refusal(GAUGE, name, "clashes with the server's own");
        free(name);
    }
    must(TRITONSERVER_MetricsDelete(metrics));

    TRITONSERVER_MetricFamily *family = family_of(GAUGE, "own");
    TRITONSERVER_Metric *metric;
    must(TRITONSERVER_MetricNew(&metric, family, NULL, 0));
    expect_metric(server, "\nown 0\n");
    must(TRITONSERVER_MetricDelete(metric));
    must(TRITONSERVER_MetricFamilyDelete(family));
    must(TRITONSERVER_ServerDelete(server));
}

static TRITONSERVER_Error *count_once(const char *label)
{
    TRITONSERVER_MetricFamily *family;
    wk_metric *metric;
    EMBED_TRY(TRITONSERVER_MetricFamilyNew(&family, COUNTER, "c", ""));
    wk_error *err = wk_metric_new(family, &(wk_label){"k", label}, 1, NULL, &metric);
    if (!err)
        must(TRITONSERVER_MetricIncrement(metric, 1));
    must(TRITONSERVER_MetricDelete(metric));
    must(TRITONSERVER_MetricFamilyDelete(family));
    return (TRITONSERVER_Error *)err;
}

static void *count_and_scrape(void *unused)
{
    for (int i = 0; i < 500; i++) {
        must(count_once("kept"));
        must(count_once("passing"));
        wk_buf page = {0};
        wk_custom_metrics_write(&page);
        wk_buf_fini(&page);
    }
    return unused;
}

static void threads_lose_no_count(void **state)
{
    (void)state;
    TRITONSERVER_MetricFamily *family = family_of(COUNTER, "c");
    TRITONSERVER_Metric *metric;
    must(make(&metric, family, NULL, LABELS("k", "kept")));
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        assert_ok(wk_thread_start(&threads[i], "count", count_and_scrape, NULL));
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    expect_page("# HELP c a\\nb\n# TYPE c counter\nc{k=\"kept\"} 1500\n");
    must(TRITONSERVER_MetricDelete(metric));
    must(TRITONSERVER_MetricFamilyDelete(family));
}

static void lack_of_memory_leaves_nothing_behind(void **state)
{
    (void)state;
    char long_label[1000] = {0};
    memset(long_label, 'x', sizeof long_label - 1);
    for (size_t index = 0, failed = true; failed; index++) {
        fail_allocation(index);
        TRITONSERVER_Error *err = count_once(long_label);
        failed = allocation_failed();
        if (failed)
            assert_api_error(err, WK_UNAVAILABLE, "memory");
        else
            assert_api_ok(err);
        must(TRITONSERVER_MetricFamilyDelete(family_of(GAUGE, "c")));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_names_and_labels_share_a_series),
        cmocka_unit_test(each_kind_has_its_own_operations),
        cmocka_unit_test(no_name_can_spoil_the_page),
        cmocka_unit_test_setup(every_name_on_the_server_s_page_is_taken, probe_reset),
        cmocka_unit_test(threads_lose_no_count),
        cmocka_unit_test(lack_of_memory_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
