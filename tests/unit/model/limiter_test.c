/* limiter_test.c: who is served, and in which order. */
#include "model/limiter.h"
#include "support.h"

#define PERMITS 4

static wk_options *options;
static wk_alarms *alarms;
static wk_limiter *limiter;
static wk_permit *permits[PERMITS];

static void ignore(wk_alarm *alarm)
{
    (void)alarm;
}

static wk_alarm granted = {.fire = ignore};

static int set_up(void **state)
{
    (void)state;
    assert_ok(wk_options_new(&options));
    options->limits_rate = true;
    assert_ok(wk_alarms_new("alarms", &alarms));
    assert_ok(wk_limiter_new(options, alarms, &limiter));
    return 0;
}

static void forget(size_t index)
{
    wk_permit_free(permits[index]);
    permits[index] = NULL;
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < PERMITS; i++)
        forget(i);
    wk_limiter_free(limiter);
    wk_alarm_stop(alarms, &granted);
    wk_alarms_free(alarms);
    wk_options_free(options);
    return 0;
}

/* Each letter of needs is one unit of the resource of that name. */
static wk_error *add(size_t index, const char *needs, uint32_t priority)
{
    char names[2][2] = {"R", "S"};
    Inference__ModelRateLimiter__Resource resources[2] = {{.name = names[0]}, {.name = names[1]}};
    for (; *needs; needs++)
        resources[*needs - 'R'].count++;
    Inference__ModelRateLimiter__Resource *listed[] = {&resources[0], &resources[1]};
    Inference__ModelRateLimiter limit = {
        .resources = listed, .n_resources = 2, .priority = priority};
    Inference__ModelInstanceGroup group = {.rate_limiter = &limit};
    return wk_permit_new(limiter, "m", &group, 0, &permits[index]);
}

static bool ask(size_t index)
{
    return wk_permit_ask(permits[index], &granted);
}

/* All of the first `count` always want to run. Counts the turns of each. */
static void compete(size_t count, int rounds, int *turns)
{
    for (size_t i = 0; i < count; i++)
        ask(i);
    while (rounds--) {
        size_t holder = 0;
        while (!ask(holder))
            assert_true(++holder < count);
        turns[holder]++;
        wk_permit_finish(permits[holder], &granted);
    }
}

static void turns_are_shared_by_priority(void **state)
{
    (void)state;
    static const uint32_t priorities[] = {0, 1, 2, 4};
    for (size_t i = 0; i < PERMITS; i++)
        assert_ok(add(i, "R", priorities[i]));
    int turns[PERMITS] = {0};
    compete(PERMITS, 1100, turns);
    assert_memory_equal(turns, ((int[]){400, 400, 200, 100}), sizeof turns);
}

static void an_idle_instance_saves_up_no_turns(void **state)
{
    (void)state;
    assert_ok(add(0, "R", 1));
    assert_ok(add(1, "R", 1));
    int turns[2] = {0};
    compete(1, 1000, turns);
    compete(2, 10, turns);
    assert_int_equal(turns[1], 5);
}

static void a_large_need_is_not_starved_and_others_do_not_wait_for_it(void **state)
{
    (void)state;
    assert_ok(add(0, "R", 1));
    assert_ok(add(1, "RR", 1));
    assert_ok(add(2, "R", 1));
    assert_ok(add(3, "S", 1));
    assert_true(ask(0));
    assert_false(ask(1));
    assert_false(ask(2));
    assert_true(ask(3));
    wk_permit_finish(permits[0], &granted);
    assert_true(ask(1));
    assert_false(ask(0) || ask(2));
}

static void a_waiter_holds_none_of_its_resources_and_may_leave(void **state)
{
    (void)state;
    assert_ok(add(0, "R", 1));
    assert_ok(add(1, "RS", 1));
    assert_ok(add(2, "S", 1));
    assert_true(ask(0));
    assert_false(ask(1) || ask(2));
    wk_permit_withdraw(permits[1]);
    assert_true(ask(2));
    assert_false(ask(1));
    forget(0);
    forget(2);
    assert_true(ask(1));
}

static void the_supply_shrinks_under_those_who_hold_it(void **state)
{
    (void)state;
    assert_ok(add(0, "R", 1));
    assert_ok(add(1, "R", 1));
    assert_ok(add(2, "RR", 1));
    assert_true(ask(0) && ask(1));
    forget(2);
    wk_permit_finish(permits[0], &granted);
    assert_false(ask(0));
    wk_permit_finish(permits[1], NULL);
    assert_true(ask(0));
}

static void a_permit_that_fails_leaves_nothing_behind(void **state)
{
    (void)state;
    assert_ok(add(0, "R", 1));
    assert_ok(add(1, "R", 1));
    for (size_t at = 0; at < 2; at++) {
        fail_allocation(at);
        wk_error *err = add(2, "RRS", 1);
        assert_true(allocation_failed());
        assert_error(err, WK_UNAVAILABLE, "memory");
    }
    assert_true(ask(0));
    assert_false(ask(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(turns_are_shared_by_priority, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_idle_instance_saves_up_no_turns, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_large_need_is_not_starved_and_others_do_not_wait_for_it,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_waiter_holds_none_of_its_resources_and_may_leave, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_supply_shrinks_under_those_who_hold_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_permit_that_fails_leaves_nothing_behind, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
