/* containers_test.c: the list and the heap. */
#include "base/heap.h"
#include "base/list.h"
#include "support.h"

#define NODES 200

static void a_list_keeps_its_order(void **state)
{
    (void)state;
    wk_list links[5];
    wk_list first;
    wk_list second;
    wk_list_init(&first);
    wk_list_init(&second);
    wk_list_splice(&first, &second);
    assert_null(wk_list_pop(&first));
    wk_list_append(&first, &links[1]);
    wk_list_prepend(&first, &links[0]);
    for (size_t i = 2; i < WK_COUNT_OF(links); i++)
        wk_list_append(&second, &links[i]);
    wk_list_splice(&first, &second);
    assert_true(wk_list_empty(&second));

    wk_list_each (link, &first)
        if ((link - links) % 2)
            wk_list_remove(link);
    wk_list_remove(&links[1]);
    for (size_t i = 0; i < WK_COUNT_OF(links); i += 2)
        assert_ptr_equal(wk_list_pop(&first), &links[i]);
    assert_true(wk_list_empty(&first) && wk_list_empty(&links[0]));
}

static int by_value(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void a_heap_agrees_with_a_sorted_array(void **state)
{
    (void)state;
    static wk_heap_node nodes[NODES];
    wk_heap heap = {0};
    unsigned seed = 1;
    for (int round = 0; round < 100; round++) {
        bool is_in[NODES] = {0};
        for (int step = 0; step < 3 * NODES; step++) {
            size_t at = step % 7 == 0 && heap.min ? (size_t)(heap.min - nodes)
                                                  : (size_t)rand_r(&seed) % NODES;
            assert_int_equal(wk_heap_has(&heap, &nodes[at]), is_in[at]);
            wk_heap_remove(&heap, &nodes[at]);
            is_in[at] = !is_in[at];
            if (is_in[at])
                wk_heap_insert(&heap, &nodes[at], (uint64_t)rand_r(&seed) % 100);
        }
        int keys[NODES];
        size_t count = 0;
        for (size_t at = 0; at < NODES; at++)
            if (is_in[at])
                keys[count++] = (int)nodes[at].key;
        qsort(keys, count, sizeof *keys, by_value);
        size_t popped = 0;
        for (; heap.min && popped < count; wk_heap_remove(&heap, heap.min))
            assert_int_equal(heap.min->key, keys[popped++]);
        assert_int_equal(popped, count);
        assert_null(heap.min);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_keeps_its_order),
        cmocka_unit_test(a_heap_agrees_with_a_sorted_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
