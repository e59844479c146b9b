/* search_test.c: the search, on a made-up machine whose clock moves only when it works. */
#include "support.h"

#include "base/clock.h"
#include "perf/random.h"
#include "tune/draw.h"

#include <math.h>

#define CPUS 8

static struct {
    wk_tune_space space;
    wk_tune_wishes wishes;
    uint64_t load_ns;
    double openvino_speed; /* for ONNX Runtime's 1 */
    bool is_flat;          /* no knob makes a difference */
    double noise;          /* a measurement is off by up to this share */
    double slowdown;       /* of the whole machine, each second */
    uint32_t queue_size;   /* 0 for no limit */
    uint64_t interrupt_ns;
    wk_error *(*fault)(const wk_knobs *knobs, uint64_t deadline_ns);

    uint64_t now_ns;
    uint64_t random;
    wk_knobs slots[WK_TUNE_SLOTS];
    bool is_open[WK_TUNE_SLOTS];
    unsigned loads;
    bool is_in_round;
    wk_buf firsts; /* the slot that began each round */
} rig;

static wk_tune_outcome outcome;

static uint64_t now_ns(void *context)
{
    (void)context;
    return rig.now_ns;
}

static wk_error *spend(uint64_t ns, uint64_t deadline_ns)
{
    rig.now_ns = WK_MAX(rig.now_ns, WK_MIN(WK_MIN(rig.now_ns + ns, deadline_ns), rig.interrupt_ns));
    if (rig.now_ns >= rig.interrupt_ns)
        return wk_errorf(WK_TUNE_INTERRUPTED, "interrupted");
    return rig.now_ns >= deadline_ns ? wk_errorf(WK_TUNE_OVERDUE, "its time ran out") : NULL;
}

static wk_error *open_slot(void *context, unsigned slot, const wk_knobs *knobs,
                           uint64_t deadline_ns)
{
    (void)context;
    assert_false(rig.is_open[slot]);
    rig.is_open[slot] = true;
    rig.slots[slot] = *knobs;
    rig.loads++;
    WK_TRY(spend(rig.load_ns, deadline_ns));
    return rig.fault ? rig.fault(knobs, deadline_ns) : NULL;
}

static wk_error *begin(void *context, uint64_t deadline_ns, wk_tune_space *out)
{
    *out = rig.space;
    return open_slot(context, 0, &rig.space.present, deadline_ns);
}

/* A run costs 4 ms and 1 ms for each row. Threads help less than instances do. */
static wk_tune_point truth(const wk_knobs *knobs, uint32_t level)
{
    if (rig.is_flat)
        knobs = &rig.space.present;
    double threads = knobs->threads ? knobs->threads : CPUS;
    double busy = fmin(knobs->instances, level);
    double rows = fmin(knobs->batch, level / busy);
    double speed = pow(threads, 0.6) * fmin(1, CPUS / (busy * threads)) *
                   (knobs->openvino ? rig.openvino_speed : 1);
    double rate = busy * rows / ((4 + rows) * 1e-3 / speed + (double)knobs->delay_us * 1e-6);
    return (wk_tune_point){.level = level,
                           .refused = rig.queue_size && level > rig.queue_size,
                           .count = 1000,
                           .throughput = rate,
                           .p99_ns = (uint64_t)(level / rate * 1e9)};
}

static wk_error *measure(void *context, unsigned slot, const wk_tune_window *window,
                         uint64_t deadline_ns, wk_tune_point *out)
{
    (void)context;
    assert_true(rig.is_open[slot]);
    assert_true(window->level >= 1 && window->level <= WK_TUNE_MAX_LEVEL);
    if (rig.is_in_round)
        wk_buf_add_char(&rig.firsts, (char)('0' + slot));
    rig.is_in_round = false;
    *out = truth(&rig.slots[slot], window->level);
    double luck = (1 + rig.noise * (2 * wk_random_unit(&rig.random) - 1)) *
                  exp(-rig.slowdown * (double)rig.now_ns / 1e9);
    out->throughput *= luck;
    out->p99_ns = (uint64_t)((double)out->p99_ns / luck);
    return spend(window->least_ns + 2 * out->p99_ns, deadline_ns);
}

static void close_slot(void *context, unsigned slot, uint64_t deadline_ns)
{
    (void)context, (void)deadline_ns;
    rig.is_open[slot] = false;
}

static void notice(void *context, wk_tune_event event, const wk_tune_outcome *so_far)
{
    (void)context, (void)so_far;
    rig.is_in_round = event == WK_TUNE_ROUND_BEGAN;
}

static int clear(void **state)
{
    (void)state;
    wk_tune_outcome_fini(&outcome);
    memset(&outcome, 0, sizeof outcome);
    wk_buf_fini(&rig.firsts);
    memset(&rig, 0, sizeof rig);
    rig.space = (wk_tune_space){.present = {.instances = 2, .batch = 1},
                                .varies_engine = true,
                                .varies_instances = true,
                                .varies_threads = true,
                                .varies_batches = true,
                                .cpus = CPUS,
                                .devices = 1,
                                .rows = 1};
    rig.wishes = (wk_tune_wishes){
        .goal_ns = 20 * WK_MS, .budget_ns = 120 * WK_SECOND, .max_trials = WK_TUNE_MAX_TRIALS};
    rig.load_ns = 100 * WK_MS;
    rig.openvino_speed = 1.5;
    rig.interrupt_ns = WK_NEVER;
    return 0;
}

/* Whatever happens, the budget holds and nothing stays loaded. */
static wk_error *search(void)
{
    wk_tune_meter meter = {NULL, now_ns, begin, open_slot, measure, close_slot};
    wk_error *err =
        wk_tune_search(&rig.wishes, &meter, &(wk_tune_observer){NULL, notice}, &outcome);
    assert_true(rig.now_ns <= rig.wishes.budget_ns);
    assert_false(rig.is_open[0] || rig.is_open[1]);
    return err;
}

static const wk_tune_trial *advised(void)
{
    return &outcome.trials[wk_tune_advice(&outcome)];
}

/* By trying everything. */
static double best_possible(void)
{
    double best = 0;
    wk_knobs k = {.openvino = rig.openvino_speed > 1};
    for (k.instances = 1; k.instances <= 2 * CPUS; k.instances *= 2)
        for (k.threads = 1; k.threads <= CPUS; k.threads *= 2)
            for (k.batch = 1; k.batch <= 256; k.batch *= 2)
                for (uint32_t level = 1; level <= WK_TUNE_MAX_LEVEL; level++) {
                    wk_tune_point point = truth(&k, level);
                    if (wk_tune_meets(&point, rig.wishes.goal_ns))
                        best = fmax(best, point.throughput);
                }
    return best;
}

static void comes_near_the_best_for_each_goal(void **state)
{
    static const uint64_t goals_ms[] = {2, 5, 20, 100, 0};
    for (size_t i = 0; i < WK_COUNT_OF(goals_ms); i++) {
        clear(state);
        rig.wishes.goal_ns = goals_ms[i] * WK_MS;
        assert_ok(search());
        assert_int_equal(outcome.verdict, WK_TUNE_CONFIRMED);
        assert_true(advised()->knobs.openvino);
        assert_true(wk_tune_meets(&advised()->best, rig.wishes.goal_ns));
        assert_true(advised()->best.throughput > 0.85 * best_possible());
        assert_true(outcome.is_exhausted && outcome.trial_count < 40);
        assert_int_equal(advised()->curve.levels[0].point.level, 1);
        assert_string_equal(wk_buf_text(&rig.firsts), "01010");
    }
}

static void noise_and_drift_are_rarely_taken_for_a_gain(void **state)
{
    unsigned leaders = 0;
    unsigned changes = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        clear(state);
        rig.random = seed;
        rig.is_flat = true;
        rig.noise = 0.3;
        rig.slowdown = -0.01;
        assert_ok(search());
        leaders += outcome.leader != 0;
        changes += wk_tune_advice(&outcome) != 0;
    }
    assert_true(leaders > 150); /* the search itself is fooled */
    assert_true(changes <= 15);
}

static void a_real_gain_shows_through_noise(void **state)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        clear(state);
        rig.random = seed;
        rig.noise = 0.2;
        assert_ok(search());
        assert_int_equal(outcome.verdict, WK_TUNE_CONFIRMED);
        assert_true(advised()->best.throughput > 2 * outcome.trials[0].best.throughput);
    }
}

static void a_small_gain_is_not_worth_a_change(void **state)
{
    (void)state;
    rig.space.varies_instances = rig.space.varies_threads = rig.space.varies_batches = false;
    rig.openvino_speed = 1.04;
    assert_ok(search());
    assert_int_equal(outcome.trial_count, 2);
    assert_int_equal(outcome.verdict, WK_TUNE_NONE_BETTER);
    assert_int_equal(wk_tune_advice(&outcome), 0);
}

static void the_budget_holds_however_slow_a_load_is(void **state)
{
    for (uint64_t seconds = 1; seconds < 120; seconds += 3) {
        clear(state);
        rig.load_ns = seconds * WK_SECOND;
        assert_ok(search());
        assert_true(!wk_tune_advice(&outcome) || outcome.round_count >= 3);
        if (seconds <= 16) /* both stay loaded for their re-runs */
            assert_true(wk_tune_advice(&outcome) && rig.loads == outcome.trial_count + 2);
    }
    clear(state);
    rig.load_ns = 500 * WK_SECOND;
    assert_error(search(), WK_TUNE_OVERDUE, "its time ran out");
}

static wk_error *openvino_differs(const wk_knobs *knobs, uint64_t deadline_ns)
{
    (void)deadline_ns;
    return knobs->openvino ? wk_errorf(WK_TUNE_DIFFERENT, "differs") : NULL;
}

static wk_error *openvino_crashes(const wk_knobs *knobs, uint64_t deadline_ns)
{
    (void)deadline_ns;
    return knobs->openvino ? wk_errorf(WK_INTERNAL, "crashed") : NULL;
}

static wk_error *openvino_hangs(const wk_knobs *knobs, uint64_t deadline_ns)
{
    return knobs->openvino ? spend(1000 * WK_SECOND, deadline_ns) : NULL;
}

static void a_faulty_config_is_tried_once_and_the_search_goes_on(void **state)
{
    wk_error *(*const faults[])(const wk_knobs *, uint64_t) = {openvino_differs, openvino_crashes,
                                                               openvino_hangs};
    for (size_t i = 0; i < WK_COUNT_OF(faults); i++) {
        clear(state);
        rig.fault = faults[i];
        assert_ok(search());
        assert_int_equal(outcome.verdict, WK_TUNE_CONFIRMED);
        assert_false(advised()->knobs.openvino);
        for (size_t k = 0; k < outcome.trial_count; k++) {
            assert_int_equal(outcome.trials[k].knobs.openvino, k == 1);
            assert_int_equal(outcome.trials[k].error != NULL, k == 1);
        }
    }
}

static wk_error *openvino_differs_in_re_runs(const wk_knobs *knobs, uint64_t deadline_ns)
{
    return outcome.verdict == WK_TUNE_UNCONFIRMED ? openvino_differs(knobs, deadline_ns) : NULL;
}

static void a_leader_that_fails_later_gives_way(void **state)
{
    (void)state;
    rig.space.varies_instances = rig.space.varies_threads = rig.space.varies_batches = false;
    rig.fault = openvino_differs_in_re_runs;
    assert_ok(search());
    assert_non_null(outcome.trials[1].error);
    assert_int_equal(outcome.leader, 0);
    assert_int_equal(wk_tune_advice(&outcome), 0);
}

static void an_interruption_gives_the_best_so_far(void **state)
{
    for (uint64_t ms = 500; ms < 20000; ms += 250) {
        clear(state);
        rig.interrupt_ns = ms * WK_MS;
        assert_ok(search());
        assert_true(outcome.is_interrupted);
        assert_int_equal(rig.now_ns, rig.interrupt_ns);
        assert_null(advised()->error);
        assert_true(advised()->best.throughput >= outcome.trials[0].best.throughput);
        assert_true(ms < 8000 || wk_tune_advice(&outcome));
    }
}

static void an_unreachable_goal_gets_the_lowest_latency(void **state)
{
    (void)state;
    rig.wishes.goal_ns = 10 * WK_US;
    assert_ok(search());
    assert_int_equal(outcome.verdict, WK_TUNE_CONFIRMED);
    assert_int_equal(advised()->best.level, 1);
    assert_true(advised()->knobs.openvino && advised()->knobs.threads == 0);
    assert_false(wk_tune_meets(&advised()->best, rig.wishes.goal_ns));
}

static void a_load_that_is_refused_does_not_count(void **state)
{
    (void)state;
    rig.wishes.goal_ns = 0;
    rig.queue_size = 12;
    assert_ok(search());
    assert_int_equal(advised()->best.level, 12);
}

static void the_charts_hold_their_shape_and_keep_names_as_text(void **state)
{
    (void)state;
    assert_ok(search());
    wk_tune_picture picture = {.outcome = &outcome, .goal_ns = 20 * WK_MS, .model = "<a&b>"};
    for (size_t i = 0; i < outcome.trial_count; i++)
        picture.labels[i] = "<script>";
    wk_buf out = {0};
    wk_tune_draw_text(&picture, false, &out);
    assert_non_null(strstr(wk_buf_text(&out), "# best     o present     . others\n"));
    assert_non_null(strstr(wk_buf_text(&out), "-- goal\n"));
    for (wk_str rest = wk_buf_str(&out); rest.len;)
        assert_true(wk_str_cut(&rest, '\n').len <= 80);
    out.len = 0;
    wk_tune_draw_svg(&picture, &out);
    assert_non_null(strstr(wk_buf_text(&out), "&#60;a&#38;b&#62;"));
    assert_null(strstr(wk_buf_text(&out), "<script"));
    assert_null(strstr(wk_buf_text(&out), "nan"));
    wk_buf_fini(&out);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, clear, clear)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(comes_near_the_best_for_each_goal),
        TEST(noise_and_drift_are_rarely_taken_for_a_gain),
        TEST(a_real_gain_shows_through_noise),
        TEST(a_small_gain_is_not_worth_a_change),
        TEST(the_budget_holds_however_slow_a_load_is),
        TEST(a_faulty_config_is_tried_once_and_the_search_goes_on),
        TEST(a_leader_that_fails_later_gives_way),
        TEST(an_interruption_gives_the_best_so_far),
        TEST(an_unreachable_goal_gets_the_lowest_latency),
        TEST(a_load_that_is_refused_does_not_count),
        TEST(the_charts_hold_their_shape_and_keep_names_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
