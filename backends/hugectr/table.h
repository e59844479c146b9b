/* table.h: one embedding table, from a sparse file of either layout. Constant once open, and read
 * by any thread. Only the index must fit in memory: the vectors are mapped. */
#pragma once

#include "hugectr/index.h"
#include "hugectr/network.h"

#include <sys/stat.h>

/* Up to this size the vectors are brought into memory at load, and a look-up waits for no disk. */
#define WK_CTR_SMALL_BYTES ((size_t)256 << 20)

typedef struct {
    const wk_ctr_embedding *form;
    wk_ctr_index index;
    uint64_t rows;
    uint64_t repeats; /* rows whose key an earlier one has */
    char *path;       /* of the file with the vectors */
    int file;         /* the same, while it is mapped; or -1 */
    struct stat status;
    char *memory; /* its content; NULL if it is empty */
    size_t first_vector;
    size_t stride;
    float *missing; /* the vector of a key that the table lacks */
} wk_ctr_table;

/* Borrows the form. With may_be_overwritten, a small table is copied rather than mapped. Call
 * wk_ctr_table_fini also after a failure. */
WK_NODISCARD wk_error *wk_ctr_table_init(wk_ctr_table *table, const wk_ctr_embedding *form,
                                         const char *path, bool has_long_keys,
                                         bool may_be_overwritten);
void wk_ctr_table_fini(wk_ctr_table *table);

static inline bool wk_ctr_table_is_small(const wk_ctr_table *table)
{
    return (size_t)table->status.st_size <= WK_CTR_SMALL_BYTES;
}

/* Fails if a mapped file has been written to. Its rows would not be those of the index, and a read
 * beyond its end would kill the process. */
WK_NODISCARD wk_error *wk_ctr_table_check(const wk_ctr_table *table);

/* Writes a vector for each slot, of that slot's count of the keys. Overwrites the keys. */
void wk_ctr_table_look_up(const wk_ctr_table *table, uint64_t *keys, size_t key_count,
                          const uint32_t *counts, size_t slots, float *vectors);
