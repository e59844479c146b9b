/* main.c: calls add_sub in a loop, and checks every answer.
 *
 *   caller api|blocking|turns      MEASURE AMOUNT REPOSITORY BACKENDS
 *   caller engine|engine-sessions  MEASURE AMOUNT MODEL_FILE LIBRARY
 *
 *   time MILLISECONDS      prints the nanoseconds for a call
 *   scaling MILLISECONDS   prints the calls a second of one thread, and of two together
 *   count CALLS            makes three lots of calls: three times as many, so many, and twice
 *
 * With `api`, the same binary runs on Triton's library, if LD_LIBRARY_PATH leads there. */
#include "caller.h"

#include "base/clock.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* One thread and two take turns this often, so that a drift of the machine hits both alike. */
#define SLICE_NS (20 * WK_MS)

const char *const names[4] = {"INPUT0", "INPUT1", "OUTPUT0", "OUTPUT1"};
const int64_t shape[2] = {1, WIDTH};

typedef struct {
    double calls, ns;
} effort;

typedef struct {
    caller caller;
    size_t index, cpu;
    uint64_t cycles;
    effort alone, together;
} worker;

static const way *chosen;
static pthread_barrier_t barrier;

void fail(const char *message)
{
    (void)fprintf(stderr, "%s\n", message);
    _exit(EXIT_FAILURE);
}

static void make_calls(caller *self, int32_t first, int32_t count)
{
    for (int32_t number = first; number < first + count; number++) {
        for (int32_t i = 0; i < WIDTH; i++) {
            self->tensors[0][i] = number + i;
            self->tensors[1][i] = 3 * i;
        }
        chosen->call(self);
        for (int32_t i = 0; i < WIDTH; i++)
            if (self->tensors[2][i] != number + 4 * i || self->tensors[3][i] != number - 2 * i)
                fail("wrong answer");
    }
}

/* Threads with different `first` numbers would notice each other's answers. */
static void time_calls(caller *self, int32_t first, uint64_t duration_ns, effort *sum)
{
    enum {
        BETWEEN_CLOCKS = 32
    };
    uint64_t start_ns = wk_now_ns();
    int32_t count = 0;
    for (; !count || wk_now_ns() - start_ns < duration_ns; count += BETWEEN_CLOCKS)
        make_calls(self, first + count, BETWEEN_CLOCKS);
    sum->calls += count;
    sum->ns += (double)(wk_now_ns() - start_ns);
}

static void measure_time(uint64_t milliseconds)
{
    static caller self;
    effort warmup = {0};
    effort sum = {0};
    chosen->prepare(&self);
    time_calls(&self, 1, milliseconds * WK_MS / 4, &warmup);
    time_calls(&self, 1, milliseconds * WK_MS, &sum);
    printf("%.1f\n", sum.ns / sum.calls);
}

/* A cycle has four slices: the first thread, both, the second, both. The first cycle warms up. */
static void *work(void *argument)
{
    worker *self = argument;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(self->cpu, &own);
    if (sched_setaffinity(0, sizeof own, &own))
        fail("a thread cannot have its CPU");
    chosen->prepare(&self->caller);
    int32_t first = 1 + (int32_t)self->index * (1 << 28);
    for (uint64_t slice = 0; slice < 4 * (1 + self->cycles); slice++) {
        if (slice == 4)
            self->alone = self->together = (effort){0};
        pthread_barrier_wait(&barrier);
        if (slice % 2)
            time_calls(&self->caller, first, SLICE_NS, &self->together);
        else if (slice / 2 % 2 == self->index)
            time_calls(&self->caller, first, SLICE_NS, &self->alone);
    }
    return NULL;
}

static void measure_scaling(uint64_t milliseconds)
{
    static worker workers[2];
    pthread_t threads[2];
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        fail("the CPUs are not known");
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0, cpu = 0; i < 2; i++, cpu++) {
        while (cpu < CPU_SETSIZE && !CPU_ISSET(cpu, &allowed))
            cpu++;
        if (cpu == CPU_SETSIZE)
            fail("two threads need two CPUs");
        workers[i].index = i;
        workers[i].cpu = cpu;
        workers[i].cycles = WK_MAX(milliseconds * WK_MS / (4 * SLICE_NS), 1);
        if (pthread_create(&threads[i], NULL, work, &workers[i]))
            fail("a thread cannot start");
    }
    double alone = 0;
    double together = 0;
    for (size_t i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        alone += 1e9 * workers[i].alone.calls / workers[i].alone.ns / 2;
        together += 1e9 * workers[i].together.calls / workers[i].together.ns;
    }
    printf("%.0f %.0f\n", alone, together);
}

static void measure_count(uint64_t calls)
{
    static caller self;
    static const int32_t multiples[] = {3, 1, 2}; /* the first warms up */
    chosen->prepare(&self);
    for (size_t i = 0; i < WK_COUNT_OF(multiples); i++) {
        make_calls(&self, 1, multiples[i] * (int32_t)calls);
        if (i == 0)
            sleep(2); /* for the thread that makes this one's own instance */
        mark_end_of_lot();
    }
}

int main(int argc, char **argv)
{
    static const way *const ways[] = {&through_tritons_api, &through_whelk_infer, &through_turns,
                                      &through_one_session, &through_own_sessions};
    static const struct {
        const char *name;
        void (*run)(uint64_t amount);
    } measures[] = {{"time", measure_time}, {"scaling", measure_scaling}, {"count", measure_count}};
    void (*run)(uint64_t) = NULL;
    for (size_t i = 0; argc == 6 && i < WK_COUNT_OF(ways); i++)
        if (strcmp(argv[1], ways[i]->name) == 0)
            chosen = ways[i];
    for (size_t i = 0; argc == 6 && i < WK_COUNT_OF(measures); i++)
        if (strcmp(argv[2], measures[i].name) == 0)
            run = measures[i].run;
    if (!chosen || !run)
        fail("expected a way to call, a measure, its amount and two paths");
    chosen->start(argv[4], argv[5]);
    run(strtoull(argv[3], NULL, 10));
    (void)fflush(stdout);
    _exit(EXIT_SUCCESS); /* the server's threads are still there */
}
