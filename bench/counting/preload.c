/* preload.c: what a program gets while its instructions are counted. bench/callgrind.py compiles
 * it, since it needs valgrind's header. */
#include "base/clock.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#define STEP_NS 100
#define HEAD_START_S 86400

static _Atomic uint64_t now_ns;

__attribute__((constructor)) static void set_clock(void)
{
    struct timespec real = {0};
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &real);
    now_ns = ((uint64_t)real.tv_sec + HEAD_START_S) * WK_SECOND;
}

/* The monotonic clock moves a fixed step each time it is read, so that no choice of the server
 * depends on how slow the machine is. It starts a day ahead, so that a wait for one of its times
 * does not end at once. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
        return (int)syscall(SYS_clock_gettime, clock, time);
    uint64_t read_ns = now_ns += STEP_NS;
    *time = (struct timespec){(time_t)(read_ns / WK_SECOND), (long)(read_ns % WK_SECOND)};
    return 0;
}

/* No inference calls this, so it marks the end of a lot of requests. The first mark starts the
 * counting: the engine's start would take several times as long with it. */
void *TRITONSERVER_ServerMetadata(void *server, void *message)
{
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_DUMP_STATS;
    void *(*real)(void *, void *) = dlsym(RTLD_NEXT, __func__);
    return real(server, message);
}
