/* body_test.c: alignment, lazy pages, recycling and the shared budget. */
#include "support.h"

#include "net/body.h"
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
    wk_body_trim();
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
    wk_body_trim();
    assert_int_equal(is_resident(again), -1);
}

static void the_budget_counts_what_has_arrived(void **state)
{
    (void)state;
    wk_body_set_budget(3 * MIB);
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
    wk_body_set_budget(SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_is_aligned_and_padded),
        cmocka_unit_test(an_announced_size_costs_no_memory),
        cmocka_unit_test(freed_mappings_are_reused_up_to_the_cap),
        cmocka_unit_test(the_budget_counts_what_has_arrived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
