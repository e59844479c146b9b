/* sweep_test.c: the stability rules and the searches, on a meter whose windows take no time. */
#include "support.h"

#include "base/clock.h"
#include "perf/sweep.h"

/* One second. Unless it says otherwise, a latency is a millisecond for each unit of the level. */
typedef struct {
    uint64_t count;
    uint64_t latency_us;
    uint64_t unanswered;
    uint64_t slipped_ms;
    bool interrupts;
} scripted;

static struct {
    const scripted *script; /* the last one repeats */
    size_t length;
    double level;
    size_t windows;
    wk_buf levels;
    wk_arena arena;
    wk_perf_results results;
} meter;

static wk_error *begin(void *context, double level)
{
    (void)context;
    meter.level = level;
    return NULL;
}

static wk_error *measure(void *context, unsigned trial, wk_perf_window *out)
{
    (void)context, (void)trial;
    scripted next = meter.script[WK_MIN(meter.windows, meter.length - 1)];
    meter.windows++;
    if (next.interrupts)
        return wk_errorf(WK_CANCELLED, "interrupted");
    memset(&out->tally, 0, sizeof out->tally);
    out->tally.duration_ns = WK_SECOND;
    out->tally.started = next.count + next.unanswered;
    out->tally.slipped_ns = next.slipped_ms * WK_MS;
    uint64_t latency_ns =
        next.latency_us ? next.latency_us * WK_US : (uint64_t)(meter.level * WK_MS);
    for (uint64_t i = 0; i < next.count; i++)
        wk_tally_add(&out->tally, &(wk_moments){.end_ns = latency_ns});
    out->stats[0].of[WK_STAT_REQUESTS] = next.count;
    return NULL;
}

static void finish(void *context, const wk_perf_result *result)
{
    (void)context;
    wk_buf_addf(&meter.levels, "%g ", result->level);
}

static int clear(void **state)
{
    (void)state;
    wk_buf_fini(&meter.levels);
    wk_arena_fini(&meter.arena);
    memset(&meter, 0, sizeof meter);
    return 0;
}

static wk_error *sweep(wk_perf_settings settings, const scripted *script, size_t length)
{
    clear(NULL);
    meter.script = script;
    meter.length = length;
    return wk_perf_sweep(&settings, 1, &(wk_perf_meter){NULL, begin, measure, finish}, &meter.arena,
                         &meter.results);
}

#define SWEEP(settings, ...)                                                                       \
    sweep(settings, (const scripted[]){__VA_ARGS__},                                               \
          sizeof((scripted[]){__VA_ARGS__}) / sizeof(scripted))
#define N(requests)                                                                                \
    {                                                                                              \
        .count = (requests)                                                                        \
    }

static const wk_perf_settings usual = {
    .batch_size = 2, .start = 1, .end = 1, .step = 1, .max_trials = 5, .tolerance = 0.1};

static void expect(size_t windows, wk_perf_verdict verdict, uint64_t count)
{
    assert_int_equal(meter.results.count, 1);
    assert_int_equal(meter.windows, windows);
    assert_int_equal(meter.results.items->verdict, verdict);
    assert_int_equal(meter.results.items->count, count);
    assert_int_equal(meter.results.items->stats->of[WK_STAT_REQUESTS], count);
}

static void the_old_rule_is_about_the_mean_and_reports_the_last(void **state)
{
    (void)state;
    assert_ok(SWEEP(usual, N(90), N(100), N(110)));
    expect(3, WK_PERF_STABLE, 110);
    assert_int_equal((uint64_t)meter.results.items->throughput, 220);
    assert_ok(SWEEP(usual, N(89), N(100), N(111), N(100)));
    expect(4, WK_PERF_STABLE, 100);
    assert_ok(SWEEP(usual, {100, .latency_us = 2000}, N(100)));
    expect(4, WK_PERF_STABLE, 100);
}

static void todays_rule_is_about_the_spread_and_merges(void **state)
{
    (void)state;
    wk_perf_settings settings = usual;
    settings.current_style = true;
    assert_ok(SWEEP(settings, N(90), N(100), N(110), N(105)));
    expect(4, WK_PERF_STABLE, 315);
    assert_int_equal((uint64_t)meter.results.items->throughput, 210);
}

static void an_unstable_level_ends_the_sweep(void **state)
{
    (void)state;
    wk_perf_settings settings = usual;
    settings.end = 4;
    assert_ok(SWEEP(settings, N(10), N(20), N(10), N(20), N(11)));
    expect(5, WK_PERF_UNSTABLE, 11);
    settings.max_trials = 1;
    assert_ok(SWEEP(settings, N(10)));
    expect(1, WK_PERF_UNSTABLE, 10);
}

static void empty_windows_are_never_stable(void **state)
{
    (void)state;
    assert_error(SWEEP(usual, N(0)), WK_UNAVAILABLE, "No valid requests");
    assert_int_equal(meter.windows, 5);
    assert_ok(SWEEP(usual, N(0), N(1), N(0), N(1), N(0)));
    expect(5, WK_PERF_UNSTABLE, 1);
}

static void ranges(void **state)
{
    (void)state;
    static const struct {
        wk_perf_mode mode;
        double start, end, step;
        uint32_t limit_ms;
        bool binary;
        const char *levels;
    } cases[] = {
        {WK_PERF_CONCURRENCY, 4, 1, 1, 0, false, "4 "},
        {WK_PERF_CONCURRENCY, 1, 6, 2, 0, false, "1 3 5 "},
        {WK_PERF_CONCURRENCY, 1, 0, 1, 3, false, "1 2 3 "},
        {WK_PERF_CONCURRENCY, 1, 16, 1, 6, true, "1 16 8 4 6 5 "},
        {WK_PERF_CONCURRENCY, 1, 16, 4, 6, true, "1 16 8 4 "},
        {WK_PERF_CONCURRENCY, 1, 4, 1, 6, true, "1 4 "},
        {WK_PERF_CONCURRENCY, 7, 9, 1, 6, true, "7 "},
        {WK_PERF_RATE, 0.1, 0.3, 0.1, 0, false, "0.1 0.2 0.3 "},
        {WK_PERF_RATE, 1, 4, 0.75, 3, true, "1 4 2.5 3.25 "},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_perf_settings settings = usual;
        settings.mode = cases[i].mode;
        settings.start = cases[i].start;
        settings.end = cases[i].end;
        settings.step = cases[i].step;
        settings.latency_limit_ms = cases[i].limit_ms;
        settings.binary_search = cases[i].binary;
        assert_ok(SWEEP(settings, N(10)));
        assert_string_equal(wk_buf_text(&meter.levels), cases[i].levels);
    }
}

static void three_windows_over_the_limit_are_enough(void **state)
{
    (void)state;
    wk_perf_settings settings = usual;
    settings.latency_limit_ms = 1;
    assert_ok(SWEEP(settings, N(10), N(20), N(40)));
    expect(3, WK_PERF_OVER_LIMIT, 40);
}

static void a_growing_backlog_is_not_stable(void **state)
{
    (void)state;
    wk_perf_settings settings = usual;
    settings.mode = WK_PERF_RATE;
    settings.end = 9;
    assert_ok(SWEEP(settings, {100, .unanswered = 8}, {100, .slipped_ms = 60}));
    expect(3, WK_PERF_OVERLOADED, 100);
    settings.end = 1;
    assert_ok(SWEEP(settings, {100, .unanswered = 50}, {100, .unanswered = 50}, N(100)));
    expect(3, WK_PERF_STABLE, 100);
}

static void an_interruption_keeps_whole_windows(void **state)
{
    (void)state;
    assert_error(SWEEP(usual, N(10), N(12), {.interrupts = true}), WK_CANCELLED, "interrupted");
    expect(3, WK_PERF_INTERRUPTED, 12);
    assert_error(SWEEP(usual, {.interrupts = true}), WK_CANCELLED, "interrupted");
    assert_int_equal(meter.results.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_old_rule_is_about_the_mean_and_reports_the_last),
        cmocka_unit_test(todays_rule_is_about_the_spread_and_merges),
        cmocka_unit_test(an_unstable_level_ends_the_sweep),
        cmocka_unit_test(empty_windows_are_never_stable),
        cmocka_unit_test(ranges),
        cmocka_unit_test(three_windows_over_the_limit_are_enough),
        cmocka_unit_test(a_growing_backlog_is_not_stable),
        cmocka_unit_test(an_interruption_keeps_whole_windows),
    };
    return cmocka_run_group_tests(tests, NULL, clear);
}
