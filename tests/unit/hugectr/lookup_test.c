/* lookup_test.c: a mapped table in a program that allows no signal handler. */
#include "base/str.h"
#include "hugectr/table.h"
#include "support.h"

#include "whelk/whelk.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

bool WHELK_SignalHandlersAreAllowed(void)
{
    return false;
}

static wk_error *sum_both(const wk_ctr_table *table, float *sum)
{
    return wk_ctr_look_up(&(wk_ctr_query){.table = table,
                                          .keys = (uint64_t[]){7, 9},
                                          .key_count = 2,
                                          .counts = (uint32_t[]){2},
                                          .slots = 1,
                                          .vectors = sum});
}

static void a_table_that_is_cut_short_is_an_error_and_raises_no_signal(void **state)
{
    (void)state;
    const struct {
        uint32_t key;
        float value;
    } records[] = {{7, 1.5F}, {9, 2}};
    char *path = wk_strf("%s/table", scratch_folder());
    FILE *file = fopen(path, "we");
    assert_int_equal(fwrite(records, sizeof records, 1, file), 1);
    fclose(file);

    struct sigaction before, after;
    wk_ctr_table table;
    const wk_ctr_embedding form = {.width = 1};
    float sum = 0;
    sigaction(SIGBUS, NULL, &before);
    assert_ok(wk_ctr_table_init(&table, &form, path, false, &(size_t){0}));
    assert_true(wk_ctr_table_is_mapped(&table));
    assert_ok(sum_both(&table, &sum));
    assert_true(sum == 3.5F);
    assert_int_equal(truncate(path, 0), 0);
    assert_error(sum_both(&table, &sum), WK_UNAVAILABLE, "has been written to");
    sigaction(SIGBUS, NULL, &after);
    assert_true(before.sa_handler == after.sa_handler);
    wk_ctr_table_fini(&table);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_that_is_cut_short_is_an_error_and_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
