/* lookup.c: the look-up of table.h. All keys become rows first, so each vector's address is known
 * well before it is needed. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "hugectr/guard.h"
#include "hugectr/table.h"

#include <errno.h>
#include <unistd.h>

#define AHEAD 8
#define PREFETCHED_BYTES 256 /* of a vector; the processor sees where a longer one is going */

static inline const float *vector_at(const wk_ctr_table *table, uint64_t row_plus_one)
{
    if (!row_plus_one)
        return table->missing;
    return (const void *)(table->memory + table->first_vector + (row_plus_one - 1) * table->stride);
}

static inline void prefetch(const float *vector, size_t size)
{
    for (size_t at = 0; at < size && at < PREFETCHED_BYTES; at += WK_CACHE_LINE)
        __builtin_prefetch((const char *)vector + at);
}

static void pool(void *argument)
{
    const wk_ctr_query *query = argument;
    const wk_ctr_table *table = query->table;
    uint64_t *keys = query->keys;
    size_t key_count = query->key_count;
    size_t width = (size_t)table->form->width;
    size_t size = width * sizeof(float);
    wk_ctr_index_find(&table->index, keys, key_count);
    for (size_t i = 0; i < AHEAD && i < key_count; i++)
        prefetch(vector_at(table, keys[i]), size);

    size_t next = 0;
    for (size_t slot = 0; slot < query->slots; slot++) {
        float *restrict sum = query->vectors + slot * width;
        uint32_t count = query->counts[slot];
        if (!count)
            memset(sum, 0, size);
        for (uint32_t i = 0; i < count; i++, next++) {
            const float *restrict vector = vector_at(table, keys[next]);
            if (next + AHEAD < key_count)
                prefetch(vector_at(table, keys[next + AHEAD]), size);
            if (i == 0)
                memcpy(sum, vector, size);
            else
                for (size_t k = 0; k < width; k++)
                    sum[k] += vector[k];
        }
        if (count > 1 && table->form->averages)
            for (size_t k = 0; k < width; k++)
                sum[k] /= (float)count;
    }
}

static bool read_vector(const wk_ctr_table *table, uint64_t row_plus_one, float *out, size_t size)
{
    if (!row_plus_one) {
        memcpy(out, table->missing, size);
        return true;
    }
    off_t place = (off_t)(table->first_vector + (row_plus_one - 1) * table->stride);
    return TEMP_FAILURE_RETRY(pread(table->file, out, size, place)) == (ssize_t)size;
}

/* The sums of pool, without touching the mapping: a read fails where that would raise SIGBUS. */
static bool pool_from_file(const wk_ctr_query *query, float *vector)
{
    const wk_ctr_table *table = query->table;
    size_t width = (size_t)table->form->width;
    const uint64_t *key = query->keys;
    wk_ctr_index_find(&table->index, query->keys, query->key_count);
    for (size_t slot = 0; slot < query->slots; slot++) {
        float *sum = query->vectors + slot * width;
        uint32_t count = query->counts[slot];
        memset(sum, 0, width * sizeof *sum);
        for (uint32_t i = 0; i < count; i++) {
            if (!read_vector(table, *key++, i ? vector : sum, width * sizeof *sum))
                return false;
            for (size_t k = 0; i && k < width; k++)
                sum[k] += vector[k];
        }
        for (size_t k = 0; count > 1 && table->form->averages && k < width; k++)
            sum[k] /= (float)count;
    }
    return true;
}

/* Triton's own library cannot be asked, and makes no promise about handlers. */
static bool may_guard(void)
{
    return !WHELK_SignalHandlersAreAllowed || WHELK_SignalHandlersAreAllowed();
}

/* The check comes last, so that it also sees a write that began during the look-up. */
wk_error *wk_ctr_look_up(wk_ctr_query *query)
{
    const wk_ctr_table *table = query->table;
    if (!wk_ctr_table_is_mapped(table)) {
        pool(query);
        return NULL;
    }
    bool is_read;
    if (may_guard()) {
        is_read = wk_ctr_guard(table->memory, (size_t)table->status.st_size, pool, query);
    } else {
        float *vector = malloc((size_t)table->form->width * sizeof *vector);
        if (!vector)
            return wk_error_no_memory();
        is_read = pool_from_file(query, vector);
        free(vector);
    }
    WK_TRY(wk_ctr_table_check(table));
    return is_read ? NULL : wk_errorf(WK_UNAVAILABLE, "cannot read '%s'", table->path);
}
