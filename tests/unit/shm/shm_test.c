/* Regions and their faults. cmocka takes SIGBUS for itself in each test, so each that needs the
 * handler installs it. */
#include "shm/shm.h"
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGES 64

static wk_shm *shm;
static char key[64];
static int file;
static size_t page;

static int set_up(void **state)
{
    (void)state;
    page = (size_t)sysconf(_SC_PAGESIZE);
    snprintf(key, sizeof key, "/whelk-shm-test-%d", getpid());
    file = shm_open(key, O_RDWR | O_CREAT | O_EXCL, 0600);
    assert_int_equal(ftruncate(file, (off_t)(PAGES * page)), 0);
    assert_ok(wk_shm_new(true, &shm));
    assert_ok(wk_shm_register(shm, WK_STR("r"), wk_str_of(key), 0, PAGES * page));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    wk_shm_free(shm);
    close(file);
    return shm_unlink(key);
}

static wk_shm_span acquire(const char *region, size_t offset, size_t size)
{
    wk_shm_span span;
    assert_ok(wk_shm_acquire(shm, &(wk_shm_range){wk_str_of(region), offset, size}, &span));
    return span;
}

static void a_fault_is_remembered_though_the_object_grows_again(void **state)
{
    (void)state;
    wk_shm_catch_faults();
    wk_shm_span kept = acquire("r", 0, page);
    wk_shm_span lost = acquire("r", page, page);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    *(volatile char *)lost.data = 'x';
    assert_int_equal(ftruncate(file, (off_t)(PAGES * page)), 0);
    assert_error(wk_shm_verify(&lost), WK_UNAVAILABLE, "lost its memory");
    assert_ok(wk_shm_verify(&kept));

    wk_shm_span fresh = acquire("r", page, page);
    assert_int_equal(pwrite(file, "y", 1, (off_t)page), 1);
    assert_int_equal(fresh.data[0], 'y');
    assert_ok(wk_shm_verify(&fresh));
    wk_shm_release(&kept);
    wk_shm_release(&lost);
    wk_shm_release(&fresh);
}

/* From the back, so that every page faults by itself. */
static void *read_backwards(void *data)
{
    for (size_t i = PAGES; i-- > 0;)
        if (((volatile char *)data)[i * page])
            return data;
    return NULL;
}

static void threads_fault_at_once_and_read_zeros(void **state)
{
    (void)state;
    wk_shm_catch_faults();
    wk_shm_span span = acquire("r", 0, PAGES * page);
    memset(span.data, 1, span.size);
    assert_int_equal(ftruncate(file, 0), 0);
    pthread_t threads[4];
    for (size_t i = 0; i < WK_COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_backwards, span.data), 0);
    for (size_t i = 0; i < WK_COUNT_OF(threads); i++) {
        void *found;
        pthread_join(threads[i], &found);
        assert_null(found);
    }
    assert_error(wk_shm_verify(&span), WK_INVALID_ARG, "has shrunk");
    wk_shm_release(&span);
}

static void assert_ends_the_process(bool by_a_fault)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGBUS, SIG_DFL);
        wk_shm_catch_faults();
        volatile char *other = mmap(NULL, page, PROT_READ, MAP_SHARED, file, (off_t)(PAGES * page));
        _exit(by_a_fault ? *other : raise(SIGBUS));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGBUS);
}

static void any_other_bus_error_ends_the_process(void **state)
{
    (void)state;
    assert_ends_the_process(true);
    assert_ends_the_process(false);
}

static void overlap_is_judged_in_the_object(void **state)
{
    (void)state;
    assert_ok(wk_shm_register(shm, WK_STR("tail"), wk_str_of(key), 100, 100));
    wk_shm_span tail = acquire("tail", 10, 10);
    static const struct {
        size_t offset, size;
        bool overlaps;
    } cases[] = {{0, 110, false}, {0, 111, true}, {119, 5, true}, {120, 5, false}, {115, 0, false}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_shm_span span = acquire("r", cases[i].offset, cases[i].size);
        assert_int_equal(wk_shm_overlap(&span, &tail), cases[i].overlaps);
        wk_shm_release(&span);
    }
    wk_shm_release(&tail);
}

static void memory_outlasts_its_region(void **state)
{
    (void)state;
    wk_shm_span span = acquire("r", 0, 1);
    wk_shm_unregister(shm, WK_SHM_SYSTEM, WK_STR("r"));
    wk_shm_finish(&span);
    wk_buf status = {0};
    assert_error(wk_shm_status(shm, WK_SHM_SYSTEM, WK_STR("r"), &status), WK_NOT_FOUND, "'r'");
    wk_buf_fini(&status);
    *span.data = 'z';
    char written;
    assert_int_equal(pread(file, &written, 1, 0), 1);
    assert_int_equal(written, 'z');
    wk_shm_release(&span);
}

static void registering_without_memory_leaves_nothing(void **state)
{
    (void)state;
    for (size_t index = 0;; index++) {
        fail_allocation(index);
        wk_error *err = wk_shm_register(shm, WK_STR("more"), wk_str_of(key), 0, page);
        if (!allocation_failed()) {
            assert_ok(err);
            break;
        }
        assert_error(err, WK_UNAVAILABLE, "memory");
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_fault_is_remembered_though_the_object_grows_again),
        TEST(threads_fault_at_once_and_read_zeros),
        TEST(any_other_bus_error_ends_the_process),
        TEST(overlap_is_judged_in_the_object),
        TEST(memory_outlasts_its_region),
        TEST(registering_without_memory_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
