/* shap.h: how much each feature adds to a row's scores before they are postprocessed. */
#pragma once

#include "fil/forest.h"

/* Beyond this depth, rounding spoils the values. */
#define WK_SHAP_MAX_DEPTH 64

/* For each score, a value for each feature and then the bias. */
static inline size_t wk_shap_count(const wk_forest *forest)
{
    return wk_forest_scores(forest) * (forest->head.feature_count + (size_t)1);
}

size_t wk_shap_scratch_size(const wk_forest *forest);

/* Writes wk_shap_count() values for one row. The forest must have its shares. */
void wk_shap_explain(const wk_forest *forest, const float *row, void *scratch, float *values);
