/* workers_test.c: jobs that wait to be let go. Workers and the loop only signal; the test's own
 * thread asserts. */
#include "support.h"

#include "net/workers.h"

#include <semaphore.h>

typedef struct {
    wk_job job;
    sem_t started;
    sem_t may_end;
    sem_t done;
    bool ran_on_loop;
    bool done_on_loop;
} held_job;

static void run(wk_job *job)
{
    held_job *self = WK_CONTAINER_OF(job, held_job, job);
    self->ran_on_loop = wk_loop_current() != NULL;
    sem_post(&self->started);
    sem_wait(&self->may_end);
}

static void done(wk_task *task)
{
    held_job *self = WK_CONTAINER_OF(task, held_job, job.done);
    self->done_on_loop = wk_loop_current() == self->job.loop;
    sem_post(&self->done);
}

/* A job is long if its key starts with a capital. */
static void prepare(void **state, held_job *self, const char *key)
{
    *self = (held_job){
        .job = {
            .run = run, .loop = wk_loops_at(*state, 0), .done.run = done, .key = wk_str_of(key)}};
    self->job.is_long = *key >= 'A' && *key <= 'Z';
    sem_init(&self->started, 0, 0);
    sem_init(&self->may_end, 0, 0);
    sem_init(&self->done, 0, 0);
}

static wk_error *submit(void **state, wk_workers *workers, held_job *self, const char *key)
{
    prepare(state, self, key);
    return wk_workers_submit(workers, &self->job);
}

static void finish(held_job *self)
{
    sem_post(&self->may_end);
    sem_wait(&self->done);
    assert_false(self->ran_on_loop);
    assert_true(self->done_on_loop);
}

static bool has_started(held_job *self)
{
    return sem_trywait(&self->started) == 0;
}

static void jobs_of_one_key_take_turns_and_one_thread(void **state)
{
    wk_workers *workers;
    assert_ok(wk_workers_new("test", (wk_workers_limits){.threads = 2, .long_jobs = 1, .jobs = 16},
                             &workers));
    held_job same[4];
    held_job other;
    for (size_t i = 0; i < WK_COUNT_OF(same); i++)
        assert_ok(submit(state, workers, &same[i], "same"));
    assert_ok(submit(state, workers, &other, "other"));
    finish(&other);
    for (size_t i = 0; i < WK_COUNT_OF(same); i++) {
        sem_wait(&same[i].started);
        for (size_t later = i + 1; later < WK_COUNT_OF(same); later++)
            assert_false(has_started(&same[later]));
        finish(&same[i]);
    }
    wk_workers_free(workers);
}

static void threads_and_jobs_are_bounded(void **state)
{
    wk_workers *workers;
    assert_ok(wk_workers_new("test", (wk_workers_limits){.threads = 2, .long_jobs = 1, .jobs = 3},
                             &workers));
    held_job jobs[4];
    for (size_t i = 0; i < 3; i++)
        assert_ok(submit(state, workers, &jobs[i], ""));
    assert_error(submit(state, workers, &jobs[3], ""), WK_UNAVAILABLE, "3 requests");
    sem_wait(&jobs[0].started);
    sem_wait(&jobs[1].started);
    assert_false(has_started(&jobs[2]));
    finish(&jobs[1]);
    assert_ok(submit(state, workers, &jobs[3], ""));
    finish(&jobs[2]);
    finish(&jobs[3]);
    finish(&jobs[0]);
    wk_workers_free(workers);
}

static void long_jobs_leave_a_thread_for_brief_ones(void **state)
{
    wk_workers *workers;
    assert_ok(wk_workers_new("test", (wk_workers_limits){.threads = 2, .long_jobs = 1, .jobs = 8},
                             &workers));
    held_job first, second, follower, brief;
    assert_ok(submit(state, workers, &first, "A"));
    assert_ok(submit(state, workers, &second, "B"));
    assert_ok(submit(state, workers, &brief, ""));
    finish(&brief);
    assert_false(has_started(&second));

    prepare(state, &follower, "A");
    follower.job.is_long = false;
    assert_ok(wk_workers_submit(workers, &follower.job));
    finish(&first);
    finish(&follower);
    finish(&second);
    wk_workers_free(workers);
}

static void stopping_runs_what_was_taken(void **state)
{
    wk_workers *workers;
    assert_ok(wk_workers_new("test", (wk_workers_limits){.threads = 2, .long_jobs = 1, .jobs = 64},
                             &workers));
    held_job jobs[64];
    for (size_t i = 0; i < WK_COUNT_OF(jobs); i++)
        assert_ok(submit(state, workers, &jobs[i], (const char *[]){"", "key", "A", "B"}[i % 4]));
    for (size_t i = 0; i < WK_COUNT_OF(jobs); i++)
        sem_post(&jobs[i].may_end);
    wk_workers_stop(workers);
    for (size_t i = 0; i < WK_COUNT_OF(jobs); i++) {
        assert_true(has_started(&jobs[i]));
        sem_wait(&jobs[i].done);
    }
    held_job late;
    assert_error(submit(state, workers, &late, ""), WK_UNAVAILABLE, "shutting down");
    wk_workers_free(workers);
}

static int start_loop(void **state)
{
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    *state = loops;
    return 0;
}

static int stop_loop(void **state)
{
    wk_loops_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_of_one_key_take_turns_and_one_thread),
        cmocka_unit_test(threads_and_jobs_are_bounded),
        cmocka_unit_test(long_jobs_leave_a_thread_for_brief_ones),
        cmocka_unit_test(stopping_runs_what_was_taken),
    };
    return cmocka_run_group_tests(tests, start_loop, stop_loop);
}
