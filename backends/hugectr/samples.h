/* samples.h: the samples of one or more requests, checked and laid out table by table.
 *
 * In a request, DES and CATCOLUMN go sample by sample. ROWINDEX has for each table in turn the
 * offsets of its slots among that table's own keys. Only their sizes count, not their shapes. */
#pragma once

#include "hugectr/model.h"

typedef struct {
    wk_buf keys;    /* uint64_t */
    wk_buf counts;  /* uint32_t: the keys of each slot */
    size_t offsets; /* where the request at hand has this table's, in ROWINDEX */
} wk_ctr_column;

typedef struct {
    const wk_ctr_model *model;
    size_t count;
    wk_buf dense;           /* float */
    wk_ctr_column *columns; /* one for each table */
    wk_buf offsets;         /* of the request at hand: a copy, which its client cannot change */
    wk_buf joined;          /* its keys, if they came in pieces */
} wk_ctr_samples;

/* Borrows the model. Call wk_ctr_samples_fini also after a failure. */
WK_NODISCARD wk_error *wk_ctr_samples_init(wk_ctr_samples *samples, const wk_ctr_model *model);
void wk_ctr_samples_fini(wk_ctr_samples *samples);

/* Adds the request's samples, or none of them. */
WK_NODISCARD wk_error *wk_ctr_samples_add(wk_ctr_samples *samples, TRITONBACKEND_Request *request);

void wk_ctr_samples_clear(wk_ctr_samples *samples);

/* Empties a buffer, and frees it if it has grown large. */
void wk_ctr_scratch_clear(wk_buf *buf);
