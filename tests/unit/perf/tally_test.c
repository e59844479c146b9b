/* tally_test.c: percentiles against a sorted list, and when requests are due. */
#include "support.h"

#include "base/clock.h"
#include "perf/random.h"
#include "perf/schedule.h"
#include "perf/tally.h"

#include <math.h>

static void add(wk_tally *tally, uint64_t latency_ns)
{
    wk_tally_add(tally, &(wk_moments){.end_ns = latency_ns});
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void percentiles_are_within_a_thousandth(void **state)
{
    (void)state;
    enum {
        COUNT = 1234
    };
    static wk_tally halves[2];
    static wk_tally whole;
    static uint64_t latencies[COUNT];
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT; i++) {
        latencies[i] = (uint64_t)exp2(43 * wk_random_unit(&random));
        add(&halves[i % 2], latencies[i]);
    }
    wk_tally_merge(&whole, &halves[0]);
    wk_tally_merge(&whole, &halves[1]);
    qsort(latencies, COUNT, sizeof *latencies, ascending);
    for (unsigned percent = 1; percent < 100; percent++) {
        uint64_t exact = latencies[lround(percent / 100.0 * (COUNT - 1))];
        assert_in_range(wk_tally_percentile(&whole, percent), exact - exact / 1000,
                        exact + exact / 1000);
    }
}

static void extremes(void **state)
{
    (void)state;
    static wk_tally tally;
    assert_int_equal(wk_tally_percentile(&tally, 50), 0);
    add(&tally, UINT64_C(1) << 60);
    assert_int_equal(wk_tally_percentile(&tally, 50), UINT64_C(1) << 60);
    add(&tally, 0);
    assert_int_equal(wk_tally_percentile(&tally, 1), 0);
}

static void latency_counts_from_when_it_was_due(void **state)
{
    (void)state;
    static wk_tally tally;
    wk_tally_add(&tally, &(wk_moments){1 * WK_MS, 3 * WK_MS, 4 * WK_MS, 9 * WK_MS, 12 * WK_MS});
    assert_int_equal(tally.latency_ns, 11 * WK_MS);
    assert_int_equal(tally.delay_ns, 2 * WK_MS);
    assert_int_equal(tally.send_ns, 1 * WK_MS);
    assert_int_equal(tally.receive_ns, 3 * WK_MS);
    assert_int_equal(tally.delayed, 1);
}

static void schedules_keep_their_rate(void **state)
{
    (void)state;
    wk_perf_settings settings = {.mode = WK_PERF_RATE};
    wk_schedule schedule = wk_schedule_start(&settings, 3);
    wk_schedule_advance(&schedule, 3000);
    assert_in_range((uint64_t)schedule.due_ns, 1000 * WK_SECOND - WK_US, 1000 * WK_SECOND + WK_US);

    /* Of exponential gaps, 1 - 1/e are below the mean. */
    settings.poisson = true;
    schedule = wk_schedule_start(&settings, 1000);
    unsigned short_gaps = 0;
    for (int i = 0; i < 100000; i++) {
        double before = schedule.due_ns;
        wk_schedule_advance(&schedule, 1);
        short_gaps += schedule.due_ns - before < WK_MS;
    }
    assert_in_range((uint64_t)schedule.due_ns, 99 * WK_SECOND, 101 * WK_SECOND);
    assert_in_range(short_gaps, 62700, 63700);
}

static void intervals_repeat(void **state)
{
    (void)state;
    wk_arena arena = {0};
    wk_perf_settings settings = {0};
    const char *path = wk_arena_textf(&arena, "%s/gaps", scratch_folder());
    scratch_write("gaps", "100\n1.5\n");
    assert_error(wk_schedule_read_intervals(path, &arena, &settings), WK_INVALID_ARG, "line 2");
    scratch_write("gaps", "100\n0\n400");
    assert_ok(wk_schedule_read_intervals(path, &arena, &settings));
    assert_int_equal(llround(settings.start), 6000);
    wk_schedule schedule = wk_schedule_start(&settings, settings.start);
    wk_schedule_advance(&schedule, 5);
    assert_int_equal(llround(schedule.due_ns), 600 * WK_US);
    wk_arena_fini(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_within_a_thousandth),
        cmocka_unit_test(extremes),
        cmocka_unit_test(latency_counts_from_when_it_was_due),
        cmocka_unit_test(schedules_keep_their_rate),
        cmocka_unit_test(intervals_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
