/* loop_test.c: the mailbox, the turn's hooks and the timers. Loops only record; the test's own
 * thread asserts. */
#include "support.h"

#include "base/clock.h"
#include "base/thread.h"
#include "net/loop.h"

#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#define POSTERS 3
#define POSTS 20000

typedef struct {
    wk_task task;
    unsigned number;
    unsigned *expected;
} numbered_task;

typedef struct {
    wk_loop *loop;
    pthread_t thread;
    unsigned expected;
    numbered_task tasks[POSTS];
} poster;

static void count_if_in_order(wk_task *task)
{
    numbered_task *self = WK_CONTAINER_OF(task, numbered_task, task);
    *self->expected += self->number == *self->expected;
}

static void *post_all(void *argument)
{
    poster *self = argument;
    for (unsigned i = 0; i < POSTS; i++) {
        self->tasks[i] = (numbered_task){{.run = count_if_in_order}, i, &self->expected};
        wk_loop_post(self->loop, &self->tasks[i].task);
    }
    return NULL;
}

static void each_threads_tasks_run_once_and_in_order(void **state)
{
    (void)state;
    static poster posters[POSTERS];
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    for (int i = 0; i < POSTERS; i++) {
        posters[i].loop = wk_loops_at(loops, 0);
        assert_ok(wk_thread_start(&posters[i].thread, "poster", post_all, &posters[i]));
    }
    for (int i = 0; i < POSTERS; i++)
        pthread_join(posters[i].thread, NULL);
    wk_loops_free(loops);
    for (int i = 0; i < POSTERS; i++)
        assert_int_equal(posters[i].expected, POSTS);
}

static void note_index(void *argument)
{
    *(unsigned *)argument = wk_loop_index(wk_loop_current());
}

static void no_wake_up_is_lost(void **state)
{
    (void)state;
    wk_loops *loops;
    assert_ok(wk_loops_new(2, NULL, &loops));
    assert_null(wk_loop_current());
    for (unsigned i = 0; i < 2000; i++) {
        unsigned index = 9;
        wk_loop_call(wk_loops_at(loops, i % 2), note_index, &index);
        assert_int_equal(index, i % 2);
    }
    wk_loops_free(loops);
}

/* A timer stands for a connection that submits a request, and the end hook for a cheap model. */
static struct {
    char events[64];
    int submitted;
    int left;
    wk_timer timer;
    wk_task completion;
    sem_t done;
} turn;

static void note(char event)
{
    size_t len = strlen(turn.events);
    if (len + 1 < sizeof turn.events)
        turn.events[len] = event;
}

static void begin_turn(void)
{
    note('[');
}

static void end_turn(void)
{
    if (turn.submitted)
        wk_loop_post(wk_loop_current(), &turn.completion);
    turn.submitted = 0;
    note(']');
}

static void submit(wk_timer *timer)
{
    (void)timer;
    note('r');
    turn.submitted++;
}

static void complete(wk_task *task)
{
    (void)task;
    note('c');
    if (turn.left--)
        submit(NULL);
    else
        sem_post(&turn.done);
}

static void start_submit_timer(void *argument)
{
    (void)argument;
    wk_timer_start(wk_loop_current(), &turn.timer, 0);
}

static void work_runs_between_the_hooks_and_none_is_left_over(void **state)
{
    (void)state;
    turn.left = 1;
    turn.timer.fire = submit;
    turn.completion.run = complete;
    sem_init(&turn.done, 0, 0);
    wk_loops *loops;
    assert_ok(wk_loops_new(1, &(wk_turn_hooks){.begin = begin_turn, .end = end_turn}, &loops));
    wk_loop_call(wk_loops_at(loops, 0), start_submit_timer, NULL);
    sem_wait(&turn.done);
    wk_loops_free(loops);
    assert_non_null(strstr(turn.events, "[][r][cr][c]"));
}

static void (*owed_work)(void);
static sem_t task_has_run;
static bool never_put_off;

static bool put_off(void (*work)(void))
{
    owed_work = work;
    return !never_put_off;
}

static void signal_run(wk_task *task)
{
    (void)task;
    sem_post(&task_has_run);
}

static void a_wake_up_that_is_put_off_still_comes(void **state)
{
    (void)state;
    wk_loops *loops;
    wk_task task = {.run = signal_run};
    sem_init(&task_has_run, 0, 0);
    assert_ok(wk_loops_new(1, &(wk_turn_hooks){.put_off = put_off}, &loops));
    for (int times_put_off = 0; times_put_off < 100;) { /* a loop that is awake needs none */
        owed_work = NULL;
        wk_loop_post(wk_loops_at(loops, 0), &task);
        if (owed_work) {
            times_put_off++;
            owed_work();
        }
        sem_wait(&task_has_run);
    }
    never_put_off = true;
    wk_loops_free(loops);
}

typedef struct {
    wk_timer timer;
    uint64_t deadline_ns;
    uint64_t fired_ns;
    int place;
} alarm_clock;

static alarm_clock alarms[5];
static int alarms_fired;
static sem_t last_alarm;

static void ring(wk_timer *timer)
{
    alarm_clock *self = WK_CONTAINER_OF(timer, alarm_clock, timer);
    self->fired_ns = wk_now_ns();
    self->place = ++alarms_fired;
    if (self == alarms)
        sem_post(&last_alarm);
}

static void set_alarms(void *argument)
{
    (void)argument;
    wk_loop *loop = wk_loop_current();
    static const uint64_t delays_us[] = {9000, 300, 2500, 100, 200};
    uint64_t now_ns = wk_now_ns();
    for (size_t i = 0; i < WK_COUNT_OF(alarms); i++) {
        alarms[i] = (alarm_clock){.timer.fire = ring, .deadline_ns = now_ns + delays_us[i] * WK_US};
        wk_timer_start(loop, &alarms[i].timer, now_ns + 3600 * WK_SECOND);
        wk_timer_start(loop, &alarms[i].timer, alarms[i].deadline_ns);
    }
    wk_timer_stop(loop, &alarms[3].timer);
    wk_timer_start(loop, &alarms[4].timer, WK_NEVER);
}

static void timers_fire_in_order_and_never_early(void **state)
{
    (void)state;
    sem_init(&last_alarm, 0, 0);
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    wk_loop_call(wk_loops_at(loops, 0), set_alarms, NULL);
    sem_wait(&last_alarm);
    wk_loops_free(loops);
    static const int places[] = {3, 1, 2, 0, 0};
    for (size_t i = 0; i < WK_COUNT_OF(alarms); i++) {
        assert_int_equal(alarms[i].place, places[i]);
        assert_true(!places[i] || alarms[i].fired_ns >= alarms[i].deadline_ns);
    }
}

/* Loops may start all the same, when the failure was one that watch.c keeps a reserve for. */
static void fail_each_allocation(void)
{
    for (size_t i = 0, has_failed = true; has_failed; i++) {
        wk_loops *loops;
        fail_allocation(i);
        wk_error *err = wk_loops_new(2, NULL, &loops);
        has_failed = allocation_failed();
        if (err && has_failed) {
            assert_error(err, WK_UNAVAILABLE, "memory");
            assert_null(loops);
            continue;
        }
        assert_ok(err);
        wk_loops_await_callbacks(loops);
        wk_loops_free(loops);
    }
}

/* Which call has to enlarge libuv's table of descriptors depends on their numbers. */
static void survives_each_failed_allocation(void **state)
{
    (void)state;
    int spacers[16];
    for (size_t i = 0; i < WK_COUNT_OF(spacers); i++) {
        fail_each_allocation();
        spacers[i] = dup(STDERR_FILENO);
    }
    for (size_t i = 0; i < WK_COUNT_OF(spacers); i++)
        close(spacers[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_threads_tasks_run_once_and_in_order),
        cmocka_unit_test(no_wake_up_is_lost),
        cmocka_unit_test(work_runs_between_the_hooks_and_none_is_left_over),
        cmocka_unit_test(a_wake_up_that_is_put_off_still_comes),
        cmocka_unit_test(timers_fire_in_order_and_never_early),
        cmocka_unit_test(survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
