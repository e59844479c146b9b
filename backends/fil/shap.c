/* shap.c: TreeSHAP (Lundberg, Erion and Lee, 2018). One descent of a tree carries the features on
 * the path so far, and for each size of subset the weight of those that lead here. */
#include "fil/shap.h"

#include "fil/predict.h"

#define NO_FEATURE UINT32_MAX

typedef struct {
    uint32_t feature;
    bool followed; /* the row passes this feature's tests on the path */
    double share;  /* of the training data that does */
    double weight; /* of the subsets whose size is this element's index */
} element;

typedef struct {
    const wk_forest *forest;
    const wk_tree *tree;
    const uint32_t *keys;
    double *totals;
} descent;

/* The path has `length` elements before. */
static void extend(element *path, size_t length, element added)
{
    double size = (double)length + 1;
    path[length] = added;
    path[length].weight = length == 0;
    for (size_t i = length; i-- > 0;) {
        if (added.followed)
            path[i + 1].weight += path[i].weight * (double)(i + 1) / size;
        path[i].weight *= added.share * (double)(length - i) / size;
    }
}

/* The sum of the weights that the path would have without this element. If `stores`, it gets them.
 */
static double unwind(element *path, size_t length, element removed, bool stores)
{
    double size = (double)length;
    double carried = path[length - 1].weight;
    double total = 0;
    for (size_t i = length - 1; i-- > 0;) {
        double factor = removed.share * (double)(length - 1 - i) / size;
        double weight =
            removed.followed ? carried * size / (double)(i + 1) : path[i].weight / factor;
        carried = path[i].weight - weight * factor;
        total += weight;
        if (stores)
            path[i].weight = weight;
    }
    return total;
}

/* The bias counts as the feature after the last. */
static void credit(const descent *state, size_t leaf, size_t feature, double part)
{
    const wk_forest *forest = state->forest;
    const wk_tree *tree = state->tree;
    float single = wk_leaf_value(forest->nodes, leaf);
    const float *values =
        tree->count == 1 ? &single : forest->vectors + forest->nodes[leaf + WK_NODE_VALUE];
    size_t width = forest->head.feature_count + (size_t)1;
    for (size_t i = 0; i < tree->count; i++)
        state->totals[(tree->first + i * tree->stride) * width + feature] += part * values[i];
}

static void credit_path(const descent *state, size_t leaf, element *path, size_t length)
{
    double reach = 1;
    for (size_t i = 1; i < length; i++) {
        double weight = unwind(path, length, path[i], false);
        credit(state, leaf, path[i].feature, weight * (path[i].followed - path[i].share));
        reach *= path[i].share;
    }
    credit(state, leaf, state->forest->head.feature_count, reach);
}

/* A feature that is tested again is taken out of the path, and returned to be joined with that. */
static element take_feature(element *path, size_t *length, uint32_t feature)
{
    size_t index = 0;
    while (index < *length && path[index].feature != feature)
        index++;
    if (index == *length)
        return (element){.feature = feature, .followed = true, .share = 1};
    element found = path[index];
    unwind(path, *length, found, true);
    for (--*length; index < *length; index++) {
        double weight = path[index].weight;
        path[index] = path[index + 1];
        path[index].weight = weight;
    }
    return found;
}

/* Each level keeps its own copy of the path, after its parent's. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than WK_SHAP_MAX_DEPTH */
static void descend(const descent *state, size_t node, element *above, size_t length, element added)
{
    const wk_forest *forest = state->forest;
    const uint32_t *words = forest->nodes + node;
    element *path = above + length;
    memcpy(path, above, length * sizeof *path);
    extend(path, length++, added);
    if (words[WK_NODE_LIMIT] == WK_LIMIT_OF_LEAF) {
        credit_path(state, node, path, length);
        return;
    }
    size_t column = words[WK_NODE_COLUMN] / sizeof *state->keys;
    size_t taken = wk_forest_step(forest, node, state->keys[column]);
    element before = take_feature(path, &length, forest->columns[column].feature);
    for (size_t child = words[WK_NODE_CHILD]; child <= words[WK_NODE_CHILD] + 1; child++) {
        element next = before;
        next.followed = before.followed && child == taken;
        next.share *= forest->shares[wk_node_number(child)];
        if (next.followed || next.share > 0)
            descend(state, child, path, length, next);
    }
}

static size_t path_room(const wk_forest *forest)
{
    size_t levels = forest->head.max_depth + (size_t)1;
    return levels * (levels + 1) / 2;
}

size_t wk_shap_scratch_size(const wk_forest *forest)
{
    return wk_shap_count(forest) * sizeof(double) + path_room(forest) * sizeof(element) +
           forest->column_count * sizeof(uint32_t);
}

void wk_shap_explain(const wk_forest *forest, const float *row, void *scratch, float *values)
{
    size_t count = wk_shap_count(forest);
    size_t width = forest->head.feature_count + (size_t)1;
    double *totals = memset(scratch, 0, count * sizeof *totals);
    element *paths = (element *)(totals + count);
    uint32_t *keys = (uint32_t *)(paths + path_room(forest));
    wk_forest_keys(forest, row, keys);
    for (size_t i = 0; i < forest->tree_count; i++) {
        descent state = {forest, &forest->trees[i], keys, totals};
        descend(&state, state.tree->root, paths, 0, (element){NO_FEATURE, true, 1, 0});
    }
    for (size_t score = 0; score < wk_forest_scores(forest); score++)
        for (size_t i = 0; i < width; i++)
            *values++ = (float)(*totals++ / forest->divisors[score] +
                                (i + 1 == width ? forest->base_scores[score] : 0));
}
