/* index_test.c: both forms of the index, at each size around the distance that they look ahead. */
#include "hugectr/index.h"
#include "support.h"

#define MOST_KEYS 200

static void check_keys(size_t count, int64_t least, uint64_t step)
{
    uint64_t keys[MOST_KEYS];
    uint64_t asked[2 * MOST_KEYS + 1];
    for (size_t i = 0; i < count; i++) {
        keys[i] = asked[2 * i] = (uint64_t)least + (count - 1 - i) * step;
        asked[2 * i + 1] = keys[i] + 1;
    }
    asked[2 * count] = (uint64_t)least - 1;

    wk_ctr_index index;
    uint64_t repeats = 0;
    size_t half = count / 2;
    assert_ok(wk_ctr_index_init(&index, 2 * count, least, (int64_t)keys[0]));
    assert_true(wk_ctr_index_add(&index, keys, half, 0, &repeats));
    assert_true(wk_ctr_index_add(&index, keys + half, count - half, (uint32_t)half, &repeats));
    assert_int_equal(repeats, 0);
    assert_true(wk_ctr_index_add(&index, keys, count, (uint32_t)count, &repeats));
    assert_int_equal(repeats, count);

    wk_ctr_index_find(&index, asked, 2 * count + 1);
    for (size_t i = 0; i <= 2 * count; i++)
        assert_int_equal(asked[i], i % 2 || i == 2 * count ? 0 : i / 2 + 1);
    wk_ctr_index_fini(&index);
}

static void a_key_has_its_first_row_and_its_neighbour_none(void **state)
{
    (void)state;
    for (size_t count = 1; count <= MOST_KEYS; count++) {
        check_keys(count, 0, 2);
        check_keys(count, -50, 3);
        check_keys(count, INT64_MAX - 2 * ((int64_t)count - 1), 2);
        check_keys(count, 0, (uint64_t)1 << 32);
        check_keys(count, INT64_MIN, (uint64_t)1 << 56);
    }
}

static void a_full_hash_table_still_tells_what_it_lacks(void **state)
{
    (void)state;
    for (uint64_t first = 0; first < 100; first++) {
        uint64_t keys[] = {first, first + 1000, first + 1};
        uint64_t repeats = 0;
        wk_ctr_index index;
        assert_ok(wk_ctr_index_init(&index, 2, (int64_t)keys[0], (int64_t)keys[1]));
        assert_non_null(index.buckets);
        assert_true(wk_ctr_index_add(&index, keys, 2, 0, &repeats));
        wk_ctr_index_find(&index, keys, 3);
        assert_memory_equal(keys, ((uint64_t[]){1, 2, 0}), sizeof keys);
        wk_ctr_index_fini(&index);
    }
}

static void an_array_refuses_a_key_outside_its_range(void **state)
{
    (void)state;
    uint64_t repeats = 0;
    wk_ctr_index index;
    assert_ok(wk_ctr_index_init(&index, 3, 10, 12));
    assert_false(wk_ctr_index_add(&index, &(uint64_t){9}, 1, 0, &repeats));
    assert_false(wk_ctr_index_add(&index, &(uint64_t){13}, 1, 0, &repeats));
    wk_ctr_index_fini(&index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_has_its_first_row_and_its_neighbour_none),
        cmocka_unit_test(a_full_hash_table_still_tells_what_it_lacks),
        cmocka_unit_test(an_array_refuses_a_key_outside_its_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
