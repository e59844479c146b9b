/* ledger.c: see ledger.h. */
#include "model/ledger.h"

#include <string.h>

#define WIDTH(type) (sizeof(type) / sizeof(uint64_t))

void wk_ledger_fini(wk_ledger *ledger)
{
    wk_arena_fini(&ledger->arena);
}

static WK_COLD uint64_t *insert_row(wk_arena *arena, wk_by_size *table, size_t width, size_t place,
                                    uint64_t size)
{
    size_t row_bytes = width * sizeof(uint64_t);
    uint64_t *rows =
        wk_arena_make_room(arena, table->rows, row_bytes, table->count, &table->capacity);
    if (!rows)
        return NULL;
    table->rows = rows;
    uint64_t *row = rows + place * width;
    memmove(row + width, row, (table->count++ - place) * row_bytes);
    memset(row, 0, row_bytes);
    *row = size;
    return row;
}

static uint64_t *row_of(wk_arena *arena, wk_by_size *table, size_t width, uint64_t size)
{
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        uint64_t *row = (uint64_t *)table->rows + middle * width;
        if (*row == size)
            return row;
        if (*row < size)
            low = middle + 1;
        else
            high = middle;
    }
    return insert_row(arena, table, width, low, size);
}

wk_batch_totals *wk_ledger_batch(wk_ledger *ledger, uint64_t batch_size)
{
    return (void *)row_of(&ledger->arena, &ledger->batches, WIDTH(wk_batch_totals), batch_size);
}

wk_request_totals *wk_ledger_request(wk_ledger *ledger, uint64_t batch_size)
{
    return (void *)row_of(&ledger->arena, &ledger->requests, WIDTH(wk_request_totals),
                          WK_MAX(batch_size, 1));
}

static void add_counts(uint64_t *sum, const uint64_t *term, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += term[i];
}

void wk_totals_add(wk_totals *sum, const wk_totals *term)
{
    uint64_t last_ns = WK_MAX(sum->last_inference_ns, term->last_inference_ns);
    add_counts((void *)sum, (const void *)term, WIDTH(wk_totals));
    sum->last_inference_ns = last_ns;
}

static bool add_rows(wk_arena *arena, wk_by_size *sum, const wk_by_size *term, size_t width)
{
    for (size_t i = 0; i < term->count; i++) {
        const uint64_t *from = (const uint64_t *)term->rows + i * width;
        uint64_t *to = row_of(arena, sum, width, *from);
        if (!to)
            return false;
        add_counts(to + 1, from + 1, width - 1);
    }
    return true;
}

bool wk_ledger_add(wk_ledger *sum, const wk_ledger *term)
{
    wk_totals_add(&sum->totals, &term->totals);
    return add_rows(&sum->arena, &sum->batches, &term->batches, WIDTH(wk_batch_totals)) &&
           add_rows(&sum->arena, &sum->requests, &term->requests, WIDTH(wk_request_totals));
}
