/* stripe_test.c: stripes, and the count and the bypass that are built on them. */
#include "support.h"

#include "model/stripe.h"

#include <pthread.h>

#define CROWD (WK_STRIPE_COUNT + 5)
#define THREADS 4
#define ROUNDS 20000

static pthread_barrier_t all_claimed;

static void *claim(void *out)
{
    wk_stripe_claim();
    *(unsigned *)out = wk_stripe();
    pthread_barrier_wait(&all_claimed);
    return NULL;
}

static void no_two_threads_own_a_stripe_and_each_is_passed_on(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        pthread_t threads[CROWD];
        unsigned stripes[CROWD], users[WK_STRIPE_COUNT] = {0};
        pthread_barrier_init(&all_claimed, NULL, CROWD);
        for (unsigned i = 0; i < CROWD; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, claim, &stripes[i]), 0);
        for (unsigned i = 0; i < CROWD; i++) {
            pthread_join(threads[i], NULL);
            users[stripes[i]]++;
        }
        pthread_barrier_destroy(&all_claimed);
        assert_int_equal(users[WK_SHARED_STRIPE], 6);
        for (unsigned i = 1; i < WK_STRIPE_COUNT; i++)
            assert_int_equal(users[i], 1);
    }
}

static wk_refcount count;
static atomic_uint passed, lasts, finished;

/* Most references are dropped by another thread than the one that took them. */
static void *trade(void *argument)
{
    (void)argument;
    wk_stripe_claim();
    for (int round = 0; round < ROUNDS; round++) {
        wk_refcount_add(&count);
        if (atomic_exchange(&passed, 1))
            lasts += wk_refcount_drop(&count);
    }
    finished++;
    return NULL;
}

static void a_count_survives_being_spread_and_gathered_in_use(void **state)
{
    (void)state;
    wk_refcount_init(&count);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, trade, NULL), 0);
    do {
        wk_refcount_spread(&count);
        wk_refcount_gather(&count);
    } while (finished < THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(lasts, 0);
    assert_false(wk_refcount_drop(&count)); /* the one that was left in `passed` */
    assert_true(wk_refcount_drop(&count));
}

static wk_bypass bypass;
static int pair[2];
static atomic_uint torn;

static void *read_pairs(void *argument)
{
    (void)argument;
    wk_stripe_claim();
    for (int round = 0; round < ROUNDS; round++) {
        if (!wk_bypass_enter(&bypass, wk_stripe()))
            continue;
        torn += pair[0] != pair[1];
        wk_bypass_leave(&bypass, wk_stripe());
    }
    finished++;
    return NULL;
}

static void readers_in_the_bypass_see_no_write(void **state)
{
    (void)state;
    finished = 0;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_pairs, NULL), 0);
    while (finished < THREADS) {
        wk_bypass_close(&bypass);
        pair[0]++;
        assert_false(wk_bypass_enter(&bypass, wk_stripe()));
        pair[1]++;
        wk_bypass_open(&bypass);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(torn, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_two_threads_own_a_stripe_and_each_is_passed_on),
        cmocka_unit_test(a_count_survives_being_spread_and_gathered_in_use),
        cmocka_unit_test(readers_in_the_bypass_see_no_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
