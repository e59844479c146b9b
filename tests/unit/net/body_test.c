/* body_test.c: alignment, lazy pages, recycling and the shared budget. */
#include "support.h"

#include "net/body.h"
#include "net/budget.h"
#include "net/pages.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static void every_size_is_aligned_and_padded(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 3968, 3969, 32640, 32641, MIB - 128, MIB, 33 * MIB + 1};
    for (size_t i = 0; i < WK_COUNT_OF(sizes); i++) {
        char *body = wk_body_new(sizes[i]);
        assert_non_null(body);
        assert_int_equal((uintptr_t)body % WK_BODY_ALIGNMENT, 0);
        assert_true(wk_body_capacity(body) >= sizes[i]);
        body[wk_body_capacity(body) + WK_BODY_PADDING - 1] = 1;
        wk_body_free(body);
    }
    assert_null(wk_body_new(SIZE_MAX));
    assert_null(wk_body_new(SIZE_MAX - 100));
}

/* -1 if the page is not mapped. */
static int is_resident(char *byte)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char flags;
    return mincore(byte - (uintptr_t)byte % page_size, 1, &flags) == 0 ? flags & 1 : -1;
}

static void an_announced_size_costs_no_memory(void **state)
{
    (void)state;
    char *body = wk_body_new(1024 * MIB);
    assert_non_null(body);
    assert_int_equal(is_resident(body + 512 * MIB), 0);
    wk_body_free(body);
    assert_int_equal(is_resident(body + 512 * MIB), -1);
}

static void freed_mappings_are_reused_up_to_the_cap(void **state)
{
    (void)state;
    wk_pages_trim();
    char *bodies[5];
    for (size_t i = 0; i < WK_COUNT_OF(bodies); i++)
        bodies[i] = wk_body_new(WK_PAGES_LEAST_POOL / 4 - MIB);
    for (size_t i = 0; i < WK_COUNT_OF(bodies); i++)
        wk_body_free(bodies[i]);
    assert_int_equal(is_resident(bodies[0]), -1);
    assert_int_equal(is_resident(bodies[1]), 1);

    char *again = wk_body_new(WK_PAGES_LEAST_POOL / 4 - 2 * MIB);
    assert_ptr_equal(again, bodies[4]);
    wk_body_free(again);
    wk_pages_trim();
    assert_int_equal(is_resident(again), -1);
}

static void the_budget_counts_what_has_arrived(void **state)
{
    (void)state;
    wk_budget_set(3 * MIB);
    char *first = wk_body_new(2 * MIB);
    char *second = wk_body_new(100 * MIB);
    memcpy(first, "kept", 5);
    assert_ok(wk_body_charge(first, MIB));
    assert_ok(wk_body_charge(first, 2 * MIB));
    first = wk_body_grow(first, 5, 10 * MIB);
    assert_string_equal(first, "kept");
    assert_ok(wk_body_charge(second, MIB));
    assert_error(wk_body_charge(second, MIB + 1), WK_UNAVAILABLE, "limit of 3145728 bytes");
    wk_body_free(first);
    assert_ok(wk_body_charge(second, 3 * MIB));
    wk_body_free(second);
    wk_budget_set(SIZE_MAX);
}

static void a_claim_gets_room_as_its_bytes_come(void **state)
{
    (void)state;
    wk_pages_trim();
    size_t claimed = 5 * MIB + 1;
    char *body = NULL;
    for (size_t used = 0; used < claimed; used++) {
        body = wk_body_grow_towards(body, used, used + 1, claimed);
        if (used % 4099 == 0)
            assert_true(wk_body_capacity(body) <= WK_MAX(3 * used, (size_t)64 << 10));
        body[used] = (char)(used % 251);
    }
    for (size_t at = 0; at < claimed; at += 1021)
        assert_int_equal(body[at], (char)(at % 251));
    wk_body_free(body);
    assert_ptr_equal(wk_body_grow_towards(NULL, 0, 0, claimed), body);
    wk_body_free(body);
}

static void claims_cannot_pin_more_than_the_pool(void **state)
{
    (void)state;
    wk_pages_trim();
    size_t size = WK_PAGES_LEAST_POOL / 4 - MIB;
    char *claims[6];
    for (size_t i = 0; i < WK_COUNT_OF(claims); i++) {
        wk_body_free(wk_body_new(size));
        claims[i] = wk_body_grow_towards(NULL, 0, 0, size);
        assert_int_equal(wk_body_capacity(claims[i]) >= size, i < 4);
    }
    for (size_t i = 0; i < WK_COUNT_OF(claims); i++)
        wk_body_free(claims[i]);
}

static void a_tended_pool_keeps_larger_bodies(void **state)
{
    (void)state;
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    wk_pages_tend(wk_loops_at(loops, 0), 1024 * MIB);
    char *body = wk_body_new(100 * MIB);
    body[99 * MIB] = 7;
    wk_body_free(body);
    body = wk_body_new(100 * MIB);
    assert_int_equal(body[99 * MIB], 7);
    wk_body_free(body);
    wk_pages_leave();
    assert_int_equal(is_resident(body + 99 * MIB), -1);
    wk_loops_free(loops);
}

typedef struct {
    ptrdiff_t bytes;
    bool is_refused;
} small_amount;

static void add_small(void *argument)
{
    small_amount *amount = argument;
    wk_budget_add_small(amount->bytes);
    amount->is_refused = wk_budget_check_small() != NULL;
}

static bool is_refused_on(wk_loop *loop, ptrdiff_t bytes)
{
    small_amount amount = {.bytes = bytes};
    wk_loop_call(loop, add_small, &amount);
    return amount.is_refused;
}

static void small_amounts_reach_the_shared_sum_only_in_steps(void **state)
{
    (void)state;
    wk_loops *loops;
    assert_ok(wk_loops_new(2, NULL, &loops));
    wk_loop *first = wk_loops_at(loops, 0);
    wk_budget_set(256 * MIB);
    wk_budget_add(256 * MIB); /* so that one byte more shows */
    assert_false(is_refused_on(first, MIB - 1));
    assert_ok(wk_budget_check());

    assert_true(is_refused_on(first, 1));
    assert_error(wk_budget_check(), WK_UNAVAILABLE, "limit of 268435456 bytes");
    assert_false(is_refused_on(wk_loops_at(loops, 1), 1));

    assert_false(is_refused_on(first, -1));
    assert_ok(wk_budget_check());
    wk_budget_add(-(ptrdiff_t)(256 * MIB));
    wk_budget_set(SIZE_MAX);
    wk_loops_free(loops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_is_aligned_and_padded),
        cmocka_unit_test(an_announced_size_costs_no_memory),
        cmocka_unit_test(freed_mappings_are_reused_up_to_the_cap),
        cmocka_unit_test(the_budget_counts_what_has_arrived),
        cmocka_unit_test(a_claim_gets_room_as_its_bytes_come),
        cmocka_unit_test(claims_cannot_pin_more_than_the_pool),
        cmocka_unit_test(a_tended_pool_keeps_larger_bodies),
        cmocka_unit_test(small_amounts_reach_the_shared_sum_only_in_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
