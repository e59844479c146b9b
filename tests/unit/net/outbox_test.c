/* outbox_test.c: any mix of copies, loans and partial writes keeps the bytes in order. */
#include "support.h"

#include "net/outbox.h"

#include <string.h>

static char source[4 << 20];

static size_t random_below(size_t bound)
{
    static uint32_t seed = 1;
    seed = seed * 1664525 + 1013904223;
    return (seed >> 8) % bound;
}

/* Checks the front against source, as a write would see it, and drops part of it. */
static size_t write_some(wk_outbox *outbox, size_t position)
{
    struct iovec pieces[4];
    size_t size;
    size_t count = wk_outbox_peek(outbox, pieces, WK_COUNT_OF(pieces), &size);
    size_t at = position;
    for (size_t i = 0; i < count; at += pieces[i++].iov_len)
        assert_memory_equal(pieces[i].iov_base, source + at, pieces[i].iov_len);
    assert_int_equal(at - position, size);
    size_t taken = random_below(2) ? size : random_below(size + 1);
    wk_outbox_drop(outbox, taken);
    return position + taken;
}

static void bytes_leave_in_the_order_they_came(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)random_below(256);
    wk_outbox outbox = {0};
    size_t queued = 0;
    size_t written = 0;
    while (queued < sizeof source - 50000) {
        size_t size = random_below(random_below(50) ? 300 : 50000);
        assert_true(random_below(4) ? wk_outbox_copy(&outbox, source + queued, size)
                                    : wk_outbox_borrow(&outbox, source + queued, size));
        queued += size;
        if (!random_below(5))
            written = write_some(&outbox, written);
        assert_int_equal(outbox.size, queued - written);
    }
    while (outbox.size)
        written = write_some(&outbox, written);
    assert_int_equal(written, queued);
    assert_null(outbox.first);
}

static void copies_in_a_row_are_one_piece_and_loans_are_not_copied(void **state)
{
    (void)state;
    wk_outbox outbox = {0};
    assert_true(wk_outbox_copy(&outbox, "ab", 2) && wk_outbox_copy(&outbox, "cd", 2) &&
                wk_outbox_borrow(&outbox, source, 100));
    struct iovec pieces[4];
    size_t size;
    assert_int_equal(wk_outbox_peek(&outbox, pieces, WK_COUNT_OF(pieces), &size), 2);
    assert_memory_equal(pieces[0].iov_base, "abcd", 4);
    assert_ptr_equal(pieces[1].iov_base, source);
    wk_outbox_drop(&outbox, size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_leave_in_the_order_they_came),
        cmocka_unit_test(copies_in_a_row_are_one_piece_and_loans_are_not_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
