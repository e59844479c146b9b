/* pace_test.c: which traffic earns a loop its polling. */
#include "support.h"

#include "net/pace.h"

#define WAITS 100000

/* The polls that found nothing, when one wait in `period` is long. */
static int polls_in_vain(int period)
{
    wk_pace pace = {0};
    int in_vain = 0;
    for (int wait = 1; wait <= WAITS; wait++) {
        bool is_short = wait % period != 0;
        bool polls = wk_pace_is_brisk(&pace);
        in_vain += polls && !is_short;
        wk_pace_note(&pace, is_short, polls);
    }
    return in_vain;
}

static void sparse_traffic_never_polls(void **state)
{
    (void)state;
    for (int period = 1; period <= WK_PACE_ENTRY; period++)
        assert_int_equal(polls_in_vain(period), 0);
}

static void no_traffic_wastes_more_than_a_set_share(void **state)
{
    (void)state;
    for (int period = 1; period < 300; period++)
        assert_true(polls_in_vain(period) <= 1 + WAITS / WK_PACE_MISS_CHARGE);
}

static void a_quick_caller_keeps_its_polling_through_a_pause(void **state)
{
    (void)state;
    wk_pace pace = {0};
    for (int wait = 0; wait < 1000; wait++) {
        assert_int_equal(wk_pace_is_brisk(&pace), wait >= WK_PACE_ENTRY);
        wk_pace_note(&pace, true, wk_pace_is_brisk(&pace));
    }
    wk_pace_note(&pace, false, true);
    assert_true(wk_pace_is_brisk(&pace));
    for (int wait = 0; wait < 3; wait++)
        wk_pace_note(&pace, false, true);
    assert_false(wk_pace_is_brisk(&pace));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sparse_traffic_never_polls),
        cmocka_unit_test(no_traffic_wastes_more_than_a_set_share),
        cmocka_unit_test(a_quick_caller_keeps_its_polling_through_a_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
