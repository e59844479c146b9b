/* save_counters.c: gcov saves its counters in exit(), which a server that gives up does not call.
 * The linker turns its _exit() into quick_exit(), which saves those of every module. */
#include <stdlib.h>

/* NOLINTBEGIN: gcov and the linker choose these names. */
void __gcov_dump(void);
__attribute__((visibility("hidden"))) _Noreturn void __wrap__exit(int status);

void __wrap__exit(int status)
{
    quick_exit(status);
}

__attribute__((constructor)) static void save_at_quick_exit(void)
{
    at_quick_exit(__gcov_dump);
}
/* NOLINTEND */
