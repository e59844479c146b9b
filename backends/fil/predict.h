/* predict.h: a forest's answers. Rows are FP32 and lie one after another, at any alignment of 4. */
#pragma once

#include "fil/forest.h"

/* The rows that pass through the trees together, and the most that one call takes. */
#define WK_BLOCK_ROWS 64

/* The bytes of scratch memory that wk_forest_predict needs. */
size_t wk_forest_scratch_size(const wk_forest *forest);

/* Writes wk_forest_scores() values for each row: the sums of its leaves, added in FP32 and in the
 * order of the trees as Treelite adds them, then averaged, offset and postprocessed. */
void wk_forest_predict(const wk_forest *forest, const float *rows, size_t count, void *scratch,
                       float *scores);

/* Writes one key for each column. */
void wk_forest_keys(const wk_forest *forest, const float *row, uint32_t *keys);

/* Turns one row's sums into its scores. */
void wk_forest_postprocess(const wk_forest *forest, float *scores);
