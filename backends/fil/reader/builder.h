/* builder.h: turns what Treelite has loaded into a forest of ours, and trusts none of it. */
#pragma once

#include "fil/reader/lightgbm.h"
#include "fil/reader/treelite.h"

/* Zeroed, but for the first four members. */
typedef struct {
    void *model;
    bool is_lightgbm;
    wk_str lightgbm_text; /* the trees that are yet to come */
    bool wants_shares;

    wk_forest_head head;
    wk_buf parts[WK_PART_COUNT];
    uint32_t *column_numbers; /* by feature and kind: the column's index + 1, or 0 */
    wk_lgb_tree lightgbm_tree;
} wk_builder;

/* Fills in the head and the parts. Call wk_builder_fini also after a failure. */
WK_NODISCARD wk_error *wk_builder_build(wk_builder *builder);
void wk_builder_fini(wk_builder *builder);

/* Adds a tree's nodes. *tree comes with its first, stride and count, and gets the rest. */
WK_NODISCARD wk_error *wk_builder_add_nodes(wk_builder *builder, size_t index, wk_tree *tree);

/* Whether a score is one of its target's classes, and not just room for another target's. */
static inline bool wk_builder_has_score(const wk_builder *builder, size_t score)
{
    const uint32_t *classes = (const uint32_t *)builder->parts[WK_PART_CLASSES].ptr;
    return score % builder->head.max_classes < classes[score / builder->head.max_classes];
}
