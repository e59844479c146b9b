/* system_test.c: files, folders and CPU quotas. */
#include "base/cpu.h"
#include "base/file.h"
#include "support.h"

#include <unistd.h>

static void enter_scratch(void)
{
    assert_int_equal(chdir(scratch_folder()), 0);
}

static void a_file_is_read_up_to_its_limit(void **state)
{
    (void)state;
    enter_scratch();
    scratch_write("read/five", "12345");
    wk_buf text = {0};
    assert_ok(wk_file_read("read/five", 5, &text));
    assert_string_equal(wk_buf_text(&text), "12345");
    assert_error(wk_file_read("read/five", 4, &text), WK_INVALID_ARG, "limit of 4 bytes");
    assert_error(wk_file_read("/dev/zero", 100000, &text), WK_INVALID_ARG, "limit");
    assert_error(wk_file_read("read/none", 5, &text), WK_NOT_FOUND, "'read/none'");
    assert_error(wk_file_read("read", 5, &text), WK_INTERNAL, "Is a directory");
    wk_buf_fini(&text);
    assert_true(wk_path_is_folder("read") && !wk_path_is_folder("read/five"));
    assert_string_equal(wk_path_name("read/five"), "five");
}

static void a_listing_is_sorted_and_whole(void **state)
{
    (void)state;
    enter_scratch();
    static const char *const paths[] = {"list/a", "list/.hidden", "list/B", "list/10/x"};
    for (size_t i = 0; i < WK_COUNT_OF(paths); i++)
        scratch_write(paths[i], "");
    wk_listing listing;
    assert_error(wk_folder_list("none", &listing), WK_NOT_FOUND, "'none'");
    for (size_t index = 0; index < 4; index++) {
        fail_allocation(index);
        assert_error(wk_folder_list("list", &listing), WK_UNAVAILABLE, "out of memory");
        assert_int_equal(listing.count, 0);
    }
    assert_ok(wk_folder_list("list", &listing));
    assert_int_equal(listing.count, 3);
    assert_string_equal(listing.names[0], "10");
    assert_string_equal(listing.names[1], "B");
    assert_string_equal(listing.names[2], "a");
    wk_listing_fini(&listing);
}

static void the_tightest_quota_counts(void **state)
{
    (void)state;
    enter_scratch();
    static const char *const files[][2] = {
        {"v2/free/cpu.max", "max 100000\n"},
        {"v2/pod/cpu.max", "250000 100000\n"},
        {"v2/pod/wide/cpu.max", "800000 100000\n"},
        {"v2/pod/tiny/cpu.max", "1000 100000\n"},
        {"v2/broken/cpu.max", "100000 0\n"},
        {"container/cpu.max", "400000 100000\n"},
        {"v1/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
        {"v1/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
        {"v1/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n"},
        {"v1/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n"},
    };
    static const struct {
        const char *root, *membership;
        unsigned quota;
    } cases[] = {
        {"v2", "0::/free\n", 0},
        {"v2", "0::/pod\n", 3},
        {"v2", "0::/pod/wide\n", 3},
        {"v2", "0::/pod/tiny", 1},
        {"v2", "0::/broken\n", 0},
        {"v2", "", 0},
        {"container", "0::/not/mounted/here\n", 4},
        {"v1", "3:cpu,cpuacct:/\n", 0},
        {"v1", "4:cpuset:/\n3:cpu,cpuacct:/job\n0::/\n", 2},
        {"v1", "4:cpuset:/job\n", 0},
    };
    for (size_t i = 0; i < WK_COUNT_OF(files); i++)
        scratch_write(files[i][0], files[i][1]);
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++)
        assert_int_equal(wk_cpu_quota(cases[i].root, cases[i].membership), cases[i].quota);
    assert_in_range(wk_cpu_budget(), 1, sysconf(_SC_NPROCESSORS_CONF));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_up_to_its_limit),
        cmocka_unit_test(a_listing_is_sorted_and_whole),
        cmocka_unit_test(the_tightest_quota_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
