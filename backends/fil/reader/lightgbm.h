/* lightgbm.h: what Treelite overlooks in LightGBM's files: that one is cut short between two trees,
 * and that a test may take zero for a missing value (zero_as_missing). */
#pragma once

#include "base/buf.h"
#include "base/error.h"

WK_NODISCARD wk_error *wk_lgb_check_end(wk_str text);

/* Each has an int64_t for each test, in LightGBM's order, where the root is first. */
typedef struct {
    wk_buf decisions;
    wk_buf children[2];
} wk_lgb_tree;

/* Takes the next tree off the front of the text. *tree starts zeroed, and may be used again. */
WK_NODISCARD wk_error *wk_lgb_next_tree(wk_str *text, wk_lgb_tree *tree);
void wk_lgb_tree_fini(wk_lgb_tree *tree);

/* These accept any number as `test`. A child that is no test is negative. */
int64_t wk_lgb_child(const wk_lgb_tree *tree, int64_t test, bool right);

/* If it does, *goes_left is set to where zero and NaN go. */
bool wk_lgb_takes_zero_for_missing(const wk_lgb_tree *tree, int64_t test, bool *goes_left);
