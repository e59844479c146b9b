/* index.h: from a table's keys to the rows that hold their vectors. Constant once filled.
 *
 * Keys that Categorify made lie close together, and get an array with a place for each number
 * between them. Others get a hash table. Either way the size is linear in the number of keys. */
#pragma once

#include "base/error.h"

#define WK_CTR_MAX_ROWS (UINT32_MAX - 1)

/* A row is stored as its number plus one, so that zeroed memory is empty. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t key;
    uint32_t row;
} wk_ctr_bucket;

typedef struct {
    uint32_t *rows;         /* of the keys from `least` on; or NULL */
    wk_ctr_bucket *buckets; /* otherwise */
    uint64_t least;
    uint64_t size; /* of either */
} wk_ctr_index;

/* For `count` keys, whose least and greatest are given. Call wk_ctr_index_fini also on failure. */
WK_NODISCARD wk_error *wk_ctr_index_init(wk_ctr_index *index, uint64_t count, int64_t least,
                                         int64_t greatest);
void wk_ctr_index_fini(wk_ctr_index *index);

/* Gives the keys the rows from first_row on. Of equal keys the first keeps its row; *repeats counts
 * the others. False if a key is outside the range that was given. */
WK_NODISCARD bool wk_ctr_index_add(wk_ctr_index *index, const uint64_t *keys, size_t count,
                                   uint32_t first_row, uint64_t *repeats);

/* Replaces each key with its row plus one, or with 0. */
void wk_ctr_index_find(const wk_ctr_index *index, uint64_t *keys, size_t count);
