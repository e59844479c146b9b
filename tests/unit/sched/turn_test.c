/* turn_test.c: what is put off until the end of a turn, and what counts as cheap enough for it. */
#include "sched/cost.h"
#include "sched/turn.h"
#include "support.h"

static void count_run(void *runs, uint64_t until_ns)
{
    assert_true(until_ns > 0);
    ++*(int *)runs;
}

static void add_again(void *runs, uint64_t until_ns)
{
    (void)until_ns;
    if (++*(int *)runs < 100)
        assert_int_equal(wk_turn_add(add_again, runs), WK_TURN_ADDED);
}

static void a_turn_runs_each_subject_once(void **state)
{
    (void)state;
    int runs[33] = {0};
    assert_int_equal(wk_turn_add(count_run, runs), WK_TURN_REFUSED);
    wk_turn_begin();
    for (size_t i = 0; i < 32; i++)
        assert_int_equal(wk_turn_add(count_run, &runs[i]), WK_TURN_ADDED);
    assert_int_equal(wk_turn_add(count_run, &runs[5]), WK_TURN_ALREADY_ADDED);
    assert_int_equal(wk_turn_add(count_run, &runs[32]), WK_TURN_REFUSED);
    assert_int_equal(runs[0], 0);
    wk_turn_end();
    for (size_t i = 0; i < WK_COUNT_OF(runs); i++)
        assert_int_equal(runs[i], i < 32);
    assert_int_equal(wk_turn_add(count_run, runs), WK_TURN_REFUSED);
}

static void work_can_add_more_work(void **state)
{
    (void)state;
    int runs = 0;
    wk_turn_begin();
    assert_int_equal(wk_turn_add(add_again, &runs), WK_TURN_ADDED);
    wk_turn_end();
    assert_int_equal(runs, 100);
}

static int runs_until_cheap(wk_cost *cost)
{
    int runs = 0;
    for (; !wk_cost_is_cheap(cost, 100); runs++)
        wk_cost_record(cost, 100, WK_CHEAP_NS, false);
    return runs;
}

static void slow_runs_cost_what_they_held_up(void **state)
{
    (void)state;
    static const struct {
        int fast_runs;
        uint64_t slow_ns;
        bool was_inline;
        int runs_to_recover;
    } cases[] = {
        {0, WK_SECOND, false, 16},     {16, WK_CHEAP_NS + 1, true, 0},
        {16, WK_MS, true, 32},         {1000, 4 * WK_MS, true, 0},
        {1000, WK_SECOND, false, 16},  {1000, 100 * WK_MS, true, 2704},
        {16, UINT64_MAX, true, 20016},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_cost cost = {0};
        for (int run = 0; run < cases[i].fast_runs; run++)
            wk_cost_record(&cost, 100, 1, false);
        wk_cost_record(&cost, 100, cases[i].slow_ns, cases[i].was_inline);
        assert_int_equal(runs_until_cheap(&cost), cases[i].runs_to_recover);
    }
}

static void each_size_of_input_proves_itself(void **state)
{
    (void)state;
    wk_cost cost = {0};
    assert_int_equal(runs_until_cheap(&cost), 16);
    assert_true(wk_cost_is_cheap(&cost, 64) && wk_cost_is_cheap(&cost, 127));
    assert_false(wk_cost_is_cheap(&cost, 0) || wk_cost_is_cheap(&cost, 128) ||
                 wk_cost_is_cheap(&cost, UINT64_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turn_runs_each_subject_once),
        cmocka_unit_test(work_can_add_more_work),
        cmocka_unit_test(slow_runs_cost_what_they_held_up),
        cmocka_unit_test(each_size_of_input_proves_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
