/* knobs.c: see knobs.h. */
#include "tune/knobs.h"

#define LARGEST_BATCH 256U
#define FIRST_BATCH 8U /* in requests, for a model that joins none so far */

bool wk_knobs_equal(const wk_knobs *a, const wk_knobs *b)
{
    return a->openvino == b->openvino && a->instances == b->instances && a->threads == b->threads &&
           a->batch == b->batch && a->delay_us == b->delay_us;
}

bool wk_knobs_repeat(const wk_knobs *knobs, const wk_knobs *from, const wk_knobs *to)
{
    return (from->openvino == to->openvino || knobs->openvino == to->openvino) &&
           (from->instances == to->instances || knobs->instances == to->instances) &&
           (from->threads == to->threads || knobs->threads == to->threads) &&
           (from->batch == to->batch || knobs->batch == to->batch) &&
           (from->delay_us == to->delay_us || knobs->delay_us == to->delay_us);
}

uint32_t wk_knobs_capacity(const wk_tune_space *space, const wk_knobs *knobs)
{
    uint64_t count = (uint64_t)knobs->instances * space->devices * (knobs->batch / space->rows);
    return (uint32_t)WK_MIN(count, UINT32_MAX);
}

static uint32_t threads_of(const wk_tune_space *space, const wk_knobs *knobs)
{
    return knobs->threads ? knobs->threads : space->cpus;
}

static void set_instances(const wk_tune_space *space, wk_knobs *knobs, uint32_t count)
{
    if (space->varies_instances && count >= 1 && count <= WK_MAX(2 * space->cpus, 4U))
        knobs->instances = count;
}

/* All the CPUs are what a backend takes by default, and then the config need not say so. */
static void set_threads(const wk_tune_space *space, wk_knobs *knobs, uint32_t count)
{
    if (space->varies_threads && count >= 1 && count <= space->cpus)
        knobs->threads = count == space->cpus && !space->present.threads ? 0 : count;
}

/* For a move that divides the CPUs among the instances. */
static void set_threads_of_each(const wk_tune_space *space, wk_knobs *knobs, uint32_t count)
{
    if (!space->shares_threads)
        set_threads(space, knobs, WK_MIN(count, space->cpus));
}

static void set_batch(const wk_tune_space *space, wk_knobs *knobs, uint64_t rows)
{
    rows -= rows % space->rows;
    uint64_t most =
        WK_MAX(WK_MAX(LARGEST_BATCH, (uint64_t)FIRST_BATCH * space->rows), space->present.batch);
    if (!space->varies_batches || !rows || rows > most)
        return;
    knobs->batch = (uint32_t)rows;
    if (rows == space->rows)
        knobs->delay_us = 0;
}

static void other_engine(const wk_tune_space *space, wk_knobs *knobs)
{
    knobs->openvino ^= space->varies_engine;
}

static void instance_for_each_cpu(const wk_tune_space *space, wk_knobs *knobs)
{
    set_instances(space, knobs, space->varies_threads ? space->cpus : WK_MIN(space->cpus, 4U));
    set_threads_of_each(space, knobs, 1);
}

static void one_instance(const wk_tune_space *space, wk_knobs *knobs)
{
    set_instances(space, knobs, 1);
    set_threads_of_each(space, knobs, space->cpus);
}

/* Under a tight goal few requests are in flight. They form batches only if one instance gets them
 * all, so neither change gains by itself. */
static void one_instance_that_batches(const wk_tune_space *space, wk_knobs *knobs)
{
    one_instance(space, knobs);
    set_batch(space, knobs, WK_MAX(knobs->batch, (uint64_t)FIRST_BATCH * space->rows));
}

static void square(const wk_tune_space *space, wk_knobs *knobs)
{
    uint32_t threads = 1;
    while (4 * threads * threads <= space->cpus)
        threads *= 2;
    if (!space->varies_threads)
        return;
    set_instances(space, knobs, space->cpus / threads);
    set_threads_of_each(space, knobs, threads);
}

static void much_larger_batch(const wk_tune_space *space, wk_knobs *knobs)
{
    set_batch(space, knobs,
              (uint64_t)knobs->batch * (knobs->batch > space->rows ? 4 : FIRST_BATCH));
}

static void no_batch(const wk_tune_space *space, wk_knobs *knobs)
{
    set_batch(space, knobs, space->rows);
}

static void larger_batch(const wk_tune_space *space, wk_knobs *knobs)
{
    set_batch(space, knobs, (uint64_t)knobs->batch * 2);
}

static void smaller_batch(const wk_tune_space *space, wk_knobs *knobs)
{
    set_batch(space, knobs, knobs->batch / 2);
}

static void more_instances(const wk_tune_space *space, wk_knobs *knobs)
{
    set_instances(space, knobs, knobs->instances * 2);
}

static void fewer_instances(const wk_tune_space *space, wk_knobs *knobs)
{
    set_instances(space, knobs, knobs->instances / 2);
}

static void more_threads(const wk_tune_space *space, wk_knobs *knobs)
{
    set_threads(space, knobs, WK_MIN(threads_of(space, knobs) * 2, space->cpus));
}

static void fewer_threads(const wk_tune_space *space, wk_knobs *knobs)
{
    set_threads(space, knobs, threads_of(space, knobs) / 2);
}

static void split_instances(const wk_tune_space *space, wk_knobs *knobs)
{
    more_instances(space, knobs);
    set_threads_of_each(space, knobs, threads_of(space, knobs) / 2);
}

static void join_instances(const wk_tune_space *space, wk_knobs *knobs)
{
    fewer_instances(space, knobs);
    set_threads_of_each(space, knobs, threads_of(space, knobs) * 2);
}

static void other_delay(const wk_tune_space *space, wk_knobs *knobs)
{
    if (space->varies_batches && knobs->batch > space->rows)
        knobs->delay_us = knobs->delay_us ? 0 : space->delay_us;
}

static void (*const moves[])(const wk_tune_space *space, wk_knobs *knobs) = {
    other_engine,
    instance_for_each_cpu,
    much_larger_batch,
    one_instance_that_batches,
    no_batch,
    one_instance,
    square,
    split_instances,
    join_instances,
    larger_batch,
    smaller_batch,
    more_instances,
    fewer_instances,
    more_threads,
    fewer_threads,
    other_delay,
};

size_t wk_knobs_move_count(void)
{
    return WK_COUNT_OF(moves);
}

wk_knobs wk_knobs_move(const wk_tune_space *space, const wk_knobs *from, size_t move)
{
    wk_knobs to = *from;
    moves[move](space, &to);
    return to;
}
