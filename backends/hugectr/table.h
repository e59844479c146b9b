/* table.h: one embedding table, from a sparse file of either layout. Constant once open, and read
 * by any thread. Only the index must fit in memory: the vectors may be mapped. */
#pragma once

#include "hugectr/index.h"
#include "hugectr/network.h"

#include <sys/stat.h>

typedef struct {
    const wk_ctr_embedding *form;
    wk_ctr_index index;
    uint64_t rows;
    uint64_t repeats; /* rows whose key an earlier one has */
    char *path;       /* of the file with the vectors */
    int file;         /* the same, while it is mapped; or -1 */
    struct stat status;
    char *memory; /* its content */
    size_t first_vector;
    size_t stride;
    float *missing; /* the vector of a key that the table lacks */
} wk_ctr_table;

/* Borrows the form. Vectors of up to *room bytes are copied into memory, which lessens *room, and
 * larger ones are mapped. Call wk_ctr_table_fini also after a failure. */
WK_NODISCARD wk_error *wk_ctr_table_init(wk_ctr_table *table, const wk_ctr_embedding *form,
                                         const char *path, bool has_long_keys, size_t *room);
void wk_ctr_table_fini(wk_ctr_table *table);

static inline bool wk_ctr_table_is_mapped(const wk_ctr_table *table)
{
    return table->file >= 0;
}

/* Fails if a mapped file has been written to, as its rows would not be those of the index. */
WK_NODISCARD wk_error *wk_ctr_table_check(const wk_ctr_table *table);

typedef struct {
    const wk_ctr_table *table;
    uint64_t *keys; /* overwritten */
    size_t key_count;
    const uint32_t *counts; /* the keys of each slot */
    size_t slots;
    float *vectors; /* gets one for each slot */
} wk_ctr_query;

/* Only a mapped table can fail. */
WK_NODISCARD wk_error *wk_ctr_look_up(wk_ctr_query *query);
