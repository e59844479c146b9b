/* memory_test.c: arenas and pools. */
#include "base/arena.h"
#include "base/pool.h"
#include "base/thread.h"
#include "support.h"

#include <stdalign.h>

#define BLOCKS 1000
#define BLOCK_BYTES 100

static void arena_objects_are_aligned_and_apart(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 15,     16,   17,   200,  2048, 2049,
                                   0, 3, 100000, 2000, 2000, 2000, 2000};
    alignas(WK_ARENA_ALIGNMENT) char storage[250];
    char *objects[WK_COUNT_OF(sizes)];
    wk_arena arena;
    wk_arena_init(&arena, storage, sizeof storage);
    for (size_t i = 0; i < WK_COUNT_OF(sizes); i++) {
        objects[i] = wk_arena_alloc(&arena, sizes[i]);
        assert_true(objects[i] && (uintptr_t)objects[i] % WK_ARENA_ALIGNMENT == 0);
        memset(objects[i], (int)i, sizes[i]);
    }
    for (size_t i = 0; i < WK_COUNT_OF(sizes); i++)
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(objects[i][at], i);
    wk_arena_reset(&arena);
    assert_ptr_equal(wk_arena_alloc(&arena, 1), storage);
    wk_arena_fini(&arena);
}

static void an_arena_refuses_what_cannot_fit(void **state)
{
    (void)state;
    wk_arena arena = {0};
    assert_null(wk_arena_alloc(&arena, SIZE_MAX));
    assert_null(wk_arena_array(&arena, SIZE_MAX / 2 + 2, 2));
    uint32_t capacity = UINT32_MAX / 2 + 1;
    assert_null(wk_arena_make_room(&arena, NULL, 1, capacity, &capacity));
    fail_allocation(0);
    assert_null(wk_arena_text(&arena, WK_STR("x")));
    assert_string_equal(wk_arena_textf(&arena, "%s%d", "x", 1), "x1");
    wk_arena_fini(&arena);
}

static void a_growing_array_keeps_its_items(void **state)
{
    (void)state;
    wk_arena arena = {0};
    uint32_t *items = NULL;
    uint32_t capacity = 0;
    for (uint32_t count = 0; count < 5000; count++) {
        items = wk_arena_make_room(&arena, items, sizeof *items, count, &capacity);
        assert_true(capacity > count);
        items[count] = count;
    }
    for (uint32_t i = 0; i < 5000; i++)
        assert_int_equal(items[i], i);
    wk_arena_fini(&arena);
}

static wk_pool pool = WK_POOL_INIT(BLOCK_BYTES);

static void *give_back(void *blocks)
{
    for (size_t i = 0; i < BLOCKS; i++)
        wk_pool_put(&pool, ((void **)blocks)[i]);
    return NULL;
}

/* One thread takes a set of blocks while another returns the set before it. */
static void pooled_blocks_flow_between_threads(void **state)
{
    (void)state;
    static size_t *sets[2][BLOCKS];
    pthread_t returner;
    size_t before = allocation_count();
    for (size_t round = 0; round < 20; round++) {
        size_t **blocks = sets[round % 2];
        for (size_t i = 0; i < BLOCKS; i++) {
            blocks[i] = wk_pool_get(&pool);
            assert_int_equal((uintptr_t)blocks[i] % WK_POOL_ALIGNMENT, 0);
            *(size_t *)memset(blocks[i], 0xff, BLOCK_BYTES) = i;
        }
        if (round)
            pthread_join(returner, NULL);
        for (size_t i = 0; i < BLOCKS; i++)
            assert_int_equal(*blocks[i], i);
        assert_ok(wk_thread_start(&returner, "returner", give_back, (void *)blocks));
    }
    pthread_join(returner, NULL);
    if (POOLS_RECYCLE)
        assert_true(allocation_count() - before < 4 * BLOCKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_objects_are_aligned_and_apart),
        cmocka_unit_test(an_arena_refuses_what_cannot_fit),
        cmocka_unit_test(a_growing_array_keeps_its_items),
        cmocka_unit_test(pooled_blocks_flow_between_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
