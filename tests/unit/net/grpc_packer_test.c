/* grpc_packer_test.c: messages come out in order, and the loop works meanwhile. The loop only
 * records; the test's own thread asserts. */
#include "support.h"

#include "net/grpc_packer.h"

#include <string.h>

static char zeros[4 << 20];

/* A letter for each event: Z a compressed message, a plain one's first byte, t another task. */
static struct {
    wk_grpc_packer packer;
    wk_task task;
    char events[16];
    size_t backlog;
    int released;
    bool is_refused;
} trial;

static void note(char event)
{
    trial.events[strlen(trial.events)] = event;
}

static void on_packed(void *owner, const wk_grpc_reply *message, size_t size, bool is_compressed)
{
    (void)owner, (void)size;
    note(*(is_compressed ? "Z" : message->pieces[0].ptr));
    message->release(message->object);
}

static void count_release(void *object)
{
    (void)object;
    trial.released++;
}

static void other_task(wk_task *task)
{
    (void)task;
    note('t');
}

/* The array and the small piece are gone before the large message has been compressed. */
static void add_three(void *argument)
{
    (void)argument;
    char small[] = "small";
    const wk_str pieces[] = {{zeros, sizeof zeros}, {small, strlen(small)}, {zeros, 5000}};
    wk_grpc_packer_init(&trial.packer, WK_CODING_GZIP, 1, on_packed, NULL);
    for (size_t i = 0; i < WK_COUNT_OF(pieces); i++) {
        wk_grpc_reply message = {&pieces[i], 1, count_release, NULL};
        trial.is_refused |= !wk_grpc_packer_add(&trial.packer, &message, pieces[i].len);
    }
    memset(small, '?', sizeof small);
    trial.backlog = trial.packer.backlog;
    trial.task.run = other_task;
    wk_loop_post(wk_loop_current(), &trial.task);
}

static void add_three_and_clear(void *argument)
{
    add_three(argument);
    wk_grpc_packer_clear(&trial.packer);
}

static void run(void (*work)(void *argument), const char *events)
{
    memset(&trial, 0, sizeof trial);
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    wk_loop_call(wk_loops_at(loops, 0), work, NULL);
    wk_loops_free(loops);
    assert_false(trial.is_refused);
    assert_string_equal(trial.events, events);
    assert_int_equal(trial.backlog, sizeof zeros + strlen("small") + 5000);
    assert_int_equal(trial.released, 3);
    assert_int_equal(trial.packer.backlog, 0);
    assert_true(wk_grpc_packer_is_idle(&trial.packer));
}

static void a_large_message_holds_up_its_successors_but_not_the_loop(void **state)
{
    (void)state;
    run(add_three, "tZsZ");
}

static void clearing_releases_what_waits(void **state)
{
    (void)state;
    run(add_three_and_clear, "t");
}

static struct {
    wk_grpc_packer packers[40];
    size_t placed;
    size_t finished;
} crowd;

static void count_finished(void *owner, const wk_grpc_reply *message, size_t size,
                           bool is_compressed)
{
    (void)owner, (void)size;
    crowd.finished += is_compressed;
    message->release(message->object);
}

/* The last is small. One that is under way leaves, and one that is parked. */
static void add_to_each(void *argument)
{
    (void)argument;
    for (size_t i = 0; i < WK_COUNT_OF(crowd.packers); i++) {
        wk_str piece = {zeros, i + 1 < WK_COUNT_OF(crowd.packers) ? 500000 : 5000};
        wk_grpc_reply message = {&piece, 1, count_release, NULL};
        wk_grpc_packer_init(&crowd.packers[i], WK_CODING_GZIP, 1, count_finished, NULL);
        trial.is_refused |= !wk_grpc_packer_add(&crowd.packers[i], &message, piece.len);
    }
    wk_grpc_packer_clear(&crowd.packers[0]);
    wk_grpc_packer_clear(&crowd.packers[30]);
    for (size_t i = 0; i < WK_COUNT_OF(crowd.packers); i++)
        crowd.placed += crowd.packers[i].job.has_place;
}

static void only_a_few_large_messages_are_compressed_at_once(void **state)
{
    (void)state;
    memset(&trial, 0, sizeof trial);
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    wk_loop_call(wk_loops_at(loops, 0), add_to_each, NULL);
    wk_loops_free(loops);
    assert_false(trial.is_refused);
    assert_int_equal(crowd.placed, 16);
    assert_int_equal(crowd.finished, WK_COUNT_OF(crowd.packers) - 2);
    assert_int_equal(trial.released, WK_COUNT_OF(crowd.packers));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_message_holds_up_its_successors_but_not_the_loop),
        cmocka_unit_test(clearing_releases_what_waits),
        cmocka_unit_test(only_a_few_large_messages_are_compressed_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
