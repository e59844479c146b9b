/* burst_test.c: work is put off only within a burst, and then runs once. */
#include "support.h"

#include "sched/burst.h"

static int runs;

static void work(void)
{
    runs++;
}

static void other_work(void)
{
    runs += 100;
}

static void work_runs_once_at_the_end(void **state)
{
    (void)state;
    assert_false(wk_burst_put_off(work));
    wk_burst_begin();
    assert_true(wk_burst_put_off(work));
    assert_true(wk_burst_put_off(work));
    assert_false(wk_burst_put_off(other_work));
    assert_int_equal(runs, 0);
    wk_burst_end();
    assert_int_equal(runs, 1);
    assert_false(wk_burst_put_off(work));

    wk_burst_begin();
    wk_burst_end();
    assert_int_equal(runs, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(work_runs_once_at_the_end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
