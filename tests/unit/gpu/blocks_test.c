/* blocks_test.c: the pools of pinned and GPU memory, on the driver's double. */
#include "support.h"

#include "double.h"
#include "model/blocks.h"

#define KB ((size_t)1024)

static wk_memory on_gpu(int64_t id, size_t size)
{
    return (wk_memory){.size = size, .type = TRITONSERVER_MEMORY_GPU, .type_id = id};
}

static int hold(void **state)
{
    (void)state;
    wk_options *options;
    assert_ok(wk_options_new(&options));
    options->pinned_pool_bytes = 200 * KB;
    options->gpus[0].pool_bytes = 100 * KB;
    wk_blocks_hold(options);
    wk_options_free(options);
    return 0;
}

static int release(void **state)
{
    (void)state;
    wk_blocks_release();
    assert_int_equal(double_count().live, 0);
    return 0;
}

static void blocks_are_used_again(void **state)
{
    (void)state;
    long before = double_count().allocations;
    for (size_t size = 9 * KB; size < 10 * KB; size += 100) {
        wk_block *block;
        assert_ok(wk_block_take(on_gpu(0, size), &block));
        assert_int_equal(block->memory.size, size);
        assert_non_null(double_reach(0, block->data, size));
        assert_ptr_equal(wk_block_find(block->data, TRITONSERVER_MEMORY_GPU, 0), block);
        assert_null(wk_block_find(block->data, TRITONSERVER_MEMORY_GPU, 1));
        wk_block_give_back(block);
    }
    assert_int_equal(double_count().allocations - before, 1);
}

static void a_pool_never_holds_more_than_its_size(void **state)
{
    (void)state;
    for (size_t size = 1; size <= 100 * KB; size += 3 * KB + 7) {
        wk_block *block;
        assert_ok(wk_block_take(on_gpu(0, size), &block));
        size_t used, total;
        assert_ok(wk_gpu_memory_use(0, &used, &total));
        assert_in_range(used, size, 100 * KB);
        wk_block_give_back(block);
    }
}

static void a_full_pool_refuses_or_gives_way_to_the_next(void **state)
{
    (void)state;
    static const TRITONSERVER_MemoryType order[] = {
        TRITONSERVER_MEMORY_GPU, TRITONSERVER_MEMORY_CPU_PINNED, TRITONSERVER_MEMORY_CPU_PINNED,
        TRITONSERVER_MEMORY_CPU};
    wk_block *blocks[WK_COUNT_OF(order)];
    for (size_t i = 0; i < WK_COUNT_OF(order); i++) {
        blocks[i] = wk_block_take_near(on_gpu(0, 80 * KB));
        assert_int_equal(blocks[i]->memory.type, order[i]);
    }
    uint64_t total, used;
    wk_blocks_measure_pinned(&total, &used);
    assert_int_equal(total, 200 * KB);
    assert_int_equal(used, 160 * KB);
    wk_block *refused;
    assert_error(wk_block_take(on_gpu(0, 80 * KB), &refused), WK_UNAVAILABLE,
                 "raise --cuda-memory-pool-byte-size");
    assert_error(wk_block_take(on_gpu(0, SIZE_MAX), &refused), WK_UNAVAILABLE, "has no room");
    assert_error(wk_block_take(on_gpu(2, 1), &refused), WK_INVALID_ARG, "there is no GPU 2");
    for (size_t i = 0; i < WK_COUNT_OF(order); i++)
        wk_block_give_back(blocks[i]);
}

static void the_drivers_refusal_leaves_the_pool_whole(void **state)
{
    (void)state;
    wk_block *block;
    for (int i = 0; i < 40; i++)
        assert_error(wk_block_take(on_gpu(1, 2048 * KB), &block), WK_UNAVAILABLE,
                     "cannot allocate memory on GPU 1: out of memory");
}

int main(void)
{
    setenv("WHELK_CUDA_LIBRARY", GPU_DOUBLE, 1);
    setenv("DOUBLE_GPUS", "2", 1);
    setenv("DOUBLE_BYTES", "1000000", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(blocks_are_used_again, hold, release),
        cmocka_unit_test_setup_teardown(a_pool_never_holds_more_than_its_size, hold, release),
        cmocka_unit_test_setup_teardown(a_full_pool_refuses_or_gives_way_to_the_next, hold,
                                        release),
        cmocka_unit_test_setup_teardown(the_drivers_refusal_leaves_the_pool_whole, hold, release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
