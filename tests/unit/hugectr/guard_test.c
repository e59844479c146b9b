/* guard_test.c: reads of a file that has shrunk. Each case runs in a child, since the guard's
 * handler stays, and cmocka has one of its own. */
#include "hugectr/guard.h"
#include "support.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RETURNED = 10,
    WRONG,
    PASSED_ON
};

static void touch(void *address)
{
    (void)*(volatile char *)address;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    _exit(info->si_code == BUS_ADRERR ? PASSED_ON : WRONG);
}

/* Of three pages only the first is still the file's, and the first two are guarded. */
static int status_after(const struct sigaction *earlier, size_t last_page)
{
    pid_t child = fork();
    if (child == 0) {
        size_t page = (size_t)sysconf(_SC_PAGESIZE);
        int file = memfd_create("table", 0);
        char *memory = mmap(NULL, 3 * page, PROT_READ, MAP_SHARED, file, 0);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        sigaction(SIGBUS, earlier, NULL);
        bool is_right = ftruncate(file, (off_t)page) == 0;
        for (int i = 0; i < 2; i++)
            is_right = is_right && wk_ctr_guard(memory, 2 * page, touch, memory) &&
                       !wk_ctr_guard(memory, 2 * page, touch, memory + page);
        is_right = is_right && wk_ctr_guard(memory, 2 * page, touch, memory + last_page * page);
        _exit(is_right ? RETURNED : WRONG);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void only_a_fault_in_the_guarded_memory_is_caught(void **state)
{
    (void)state;
    const struct sigaction none = {.sa_handler = SIG_DFL};
    const struct sigaction handler = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    assert_int_equal(status_after(&none, 0), RETURNED);
    assert_int_equal(status_after(&handler, 0), RETURNED);
    assert_int_equal(status_after(&none, 2), -SIGBUS);
    assert_int_equal(status_after(&handler, 2), PASSED_ON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_fault_in_the_guarded_memory_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
