/* lightgbm.c: the file is lines of KEY=VALUE, and each tree begins with the key "Tree". */
#include "fil/reader/lightgbm.h"

/* The bits of a decision_type. */
#define DEFAULT_LEFT 2
#define KIND_BITS 13
#define NUMERICAL_WITH_MISSING_ZERO 4

static bool has(wk_str text, wk_str part)
{
    return memmem(text.ptr, text.len, part.ptr, part.len) != NULL;
}

wk_error *wk_lgb_check_end(wk_str text)
{
    /* The releases that write the first also write the second. */
    if (has(text, WK_STR("\ntree_sizes=")) && !has(text, WK_STR("\nend of trees")))
        return wk_errorf(WK_INVALID_ARG, "it ends too early: there is no line 'end of trees'");
    return NULL;
}

static wk_error *read_numbers(wk_str line, wk_buf *numbers)
{
    for (int64_t number = 0; line.len;) {
        if (!wk_str_to_i64(wk_str_cut(&line, ' '), &number))
            return wk_errorf(WK_INVALID_ARG, "a list of whole numbers has something else in it");
        wk_buf_add(numbers, &number, sizeof number);
    }
    return numbers->failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_lgb_next_tree(wk_str *text, wk_lgb_tree *tree)
{
    tree->decisions.len = tree->children[0].len = tree->children[1].len = 0;
    while (text->len && !wk_str_starts(wk_str_cut(text, '\n'), WK_STR("Tree=")))
        continue;
    while (text->len && !wk_str_starts(*text, WK_STR("Tree="))) {
        wk_str line = wk_str_cut(text, '\n');
        while (line.len && (line.ptr[line.len - 1] == '\r' || line.ptr[line.len - 1] == ' '))
            line.len--;
        wk_str key = wk_str_cut(&line, '=');
        if (wk_str_eq(key, WK_STR("decision_type")))
            WK_TRY(read_numbers(line, &tree->decisions));
        else if (wk_str_eq(key, WK_STR("left_child")))
            WK_TRY(read_numbers(line, &tree->children[0]));
        else if (wk_str_eq(key, WK_STR("right_child")))
            WK_TRY(read_numbers(line, &tree->children[1]));
    }
    return NULL;
}

void wk_lgb_tree_fini(wk_lgb_tree *tree)
{
    wk_buf_fini(&tree->decisions);
    wk_buf_fini(&tree->children[0]);
    wk_buf_fini(&tree->children[1]);
}

static int64_t number_at(const wk_buf *numbers, int64_t index)
{
    int64_t number = -1;
    if ((uint64_t)index < numbers->len / sizeof number)
        memcpy(&number, numbers->ptr + (size_t)index * sizeof number, sizeof number);
    return number;
}

int64_t wk_lgb_child(const wk_lgb_tree *tree, int64_t test, bool right)
{
    return number_at(&tree->children[right], test);
}

bool wk_lgb_takes_zero_for_missing(const wk_lgb_tree *tree, int64_t test, bool *goes_left)
{
    int64_t decision = number_at(&tree->decisions, test);
    if ((decision & KIND_BITS) != NUMERICAL_WITH_MISSING_ZERO)
        return false;
    *goes_left = decision & DEFAULT_LEFT;
    return true;
}
