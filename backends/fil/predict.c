/* predict.c: a step down a tree is two dependent loads and no branch, so eight walks are taken side
 * by side to keep the processor busy: eight rows in one tree, or else one row in eight trees. */
#include "fil/predict.h"

#include <math.h>

#define LANES 8
#define INLINE static inline __attribute__((always_inline))
#define EACH_LANE _Pragma("GCC unroll 8") for (size_t lane = 0; lane < LANES; lane++)

/* Most paths of a deep tree are far shorter than its longest. After the first steps, the walks
 * are looked at every few steps, and end once all have arrived. */
#define BLIND_STEPS 8
#define STEPS_BETWEEN_LOOKS 2

/* What LightGBM takes for zero. */
#define NEAR_ZERO 1e-35F

typedef uint32_t key_vector __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t signed_vector __attribute__((vector_size(16)));

INLINE uint32_t key_in(wk_column column, float value)
{
    if (column.kind >= WK_COLUMN_CATEGORY) {
        bool is_high_enough = column.kind == WK_COLUMN_CATEGORY ? value >= 0 : value > -1;
        if (is_high_enough && value <= (float)WK_MAX_CATEGORY)
            return (uint32_t)value + 1;
        return isnan(value) ? WK_KEY_MISSING : UINT32_MAX;
    }
    if (column.kind & WK_COLUMN_ZERO_IS_MISSING && fabsf(value) <= NEAR_ZERO)
        return WK_KEY_MISSING;
    uint32_t negate = 0U - (column.kind & WK_COLUMN_NEGATED);
    return (wk_key_of(value) ^ negate) - negate;
}

void wk_forest_keys(const wk_forest *forest, const float *row, uint32_t *keys)
{
    for (size_t i = 0; i < forest->column_count; i++)
        keys[i] = key_in(forest->columns[i], row[forest->columns[i].feature]);
}

/* wk_key_of for four rows, negated if `negate` is all ones. */
INLINE key_vector four_keys(const float *values, size_t stride, uint32_t negate)
{
    typedef float float_vector __attribute__((vector_size(16)));
    key_vector bits = (key_vector)(float_vector){values[0], values[stride], values[2 * stride],
                                                 values[3 * stride]};
    key_vector size = bits & ~WK_KEY_ZERO;
    key_vector sign = (key_vector)((signed_vector)bits >> 31) ^ negate;
    key_vector is_nan = (key_vector)((signed_vector)size > (int32_t)WK_INFINITY_BITS);
    return (WK_KEY_ZERO + ((size ^ sign) - sign)) & ~is_nan;
}

/* The keys of LANES rows, column by column. */
static void keys_of_group(const wk_forest *forest, const float *rows, uint32_t *keys)
{
    size_t stride = forest->head.feature_count;
    for (size_t i = 0; i < forest->column_count; i++, keys += LANES) {
        wk_column column = forest->columns[i];
        const float *values = rows + column.feature;
        if (column.kind <= WK_COLUMN_NEGATED)
            for (size_t lane = 0; lane < LANES; lane += 4)
                *(key_vector *)&keys[lane] =
                    four_keys(values + lane * stride, stride, 0U - column.kind);
        else
            for (size_t lane = 0; lane < LANES; lane++)
                keys[lane] = key_in(column, values[lane * stride]);
    }
}

/* Both are constants wherever a walk is inlined. */
typedef struct {
    bool is_group; /* each lane has its own row; otherwise all have the same */
    bool has_sets;
} walk_kind;

INLINE void step(const wk_forest *forest, const uint32_t *keys, size_t *at, walk_kind kind)
{
    const uint32_t *nodes = forest->nodes;
    EACH_LANE
    {
        size_t offset = nodes[at[lane] + WK_NODE_COLUMN];
        const char *column = (const char *)keys + (kind.is_group ? offset * LANES : offset);
        uint32_t key = ((const uint32_t *)column)[kind.is_group ? lane : 0];
        if (kind.has_sets)
            at[lane] = wk_forest_step(forest, at[lane], key);
        else
            at[lane] = (size_t)nodes[at[lane] + WK_NODE_CHILD] + (key > nodes[at[lane]]);
    }
}

INLINE bool have_arrived(const uint32_t *nodes, const size_t *at)
{
    uint32_t limits = WK_LIMIT_OF_LEAF;
    EACH_LANE
    {
        limits &= nodes[at[lane] + WK_NODE_LIMIT];
    }
    return limits == WK_LIMIT_OF_LEAF;
}

/* Moves each of `at` from a root to a leaf. */
INLINE void walk(const wk_forest *forest, const uint32_t *keys, uint32_t depth, size_t *at,
                 walk_kind kind)
{
    if (!depth)
        return;
    step(forest, keys, at, kind); /* apart, since a group's rows then share their node */
    uint32_t steps = WK_MIN(depth, BLIND_STEPS) - 1;
    do {
        for (; steps; steps--)
            step(forest, keys, at, kind);
        steps = STEPS_BETWEEN_LOOKS;
    } while (depth > BLIND_STEPS && !have_arrived(forest->nodes, at));
}

/* `stride` is the distance from one of a row's sums to the next. */
INLINE void add_leaf(const wk_forest *forest, const wk_tree *tree, size_t leaf, float *sums,
                     size_t stride)
{
    sums += tree->first * stride;
    if (tree->count == 1) {
        *sums += wk_leaf_value(forest->nodes, leaf);
        return;
    }
    const float *vector = forest->vectors + forest->nodes[leaf + WK_NODE_VALUE];
    for (size_t i = 0; i < tree->count; i++)
        sums[i * tree->stride * stride] += vector[i];
}

INLINE void add_tree_as(const wk_forest *forest, wk_tree tree, const uint32_t *keys, size_t rows,
                        float *sums, bool has_sets)
{
    for (const float *end = sums + rows; sums < end; sums += LANES) {
        size_t at[LANES];
        EACH_LANE
        {
            at[lane] = tree.root;
        }
        walk(forest, keys, tree.depth, at, (walk_kind){.is_group = true, .has_sets = has_sets});
        EACH_LANE
        {
            add_leaf(forest, &tree, at[lane], sums + lane, WK_BLOCK_ROWS);
        }
        keys += forest->column_count * LANES;
    }
}

/* `rows` is a multiple of LANES. The sums lie score by score. */
static void add_tree(const wk_forest *forest, wk_tree tree, const uint32_t *keys, size_t rows,
                     float *sums)
{
    if (tree.has_sets)
        add_tree_as(forest, tree, keys, rows, sums, true);
    else if (tree.count == 1) /* the same, but the compiler drops the vectors' code */
        add_tree_as(forest, (wk_tree){tree.root, tree.depth, 0, tree.first, 1, 1}, keys, rows, sums,
                    false);
    else
        add_tree_as(forest, tree, keys, rows, sums, false);
}

static void sum_groups(const wk_forest *forest, const float *rows, size_t count, uint32_t *keys,
                       float *scores)
{
    size_t width = wk_forest_scores(forest);
    float *sums = (float *)(keys + forest->column_count * WK_BLOCK_ROWS);
    memset(sums, 0, width * WK_BLOCK_ROWS * sizeof *sums);
    for (size_t row = 0; row < count; row += LANES)
        keys_of_group(forest, rows + row * forest->head.feature_count,
                      keys + row * forest->column_count);
    for (size_t i = 0; i < forest->tree_count; i++)
        add_tree(forest, forest->trees[i], keys, count, sums);
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; i < width; i++)
            scores[row * width + i] = sums[i * WK_BLOCK_ROWS + row];
}

static void sum_row(const wk_forest *forest, const float *row, uint32_t *keys, float *sums)
{
    wk_forest_keys(forest, row, keys);
    memset(sums, 0, wk_forest_scores(forest) * sizeof *sums);
    for (size_t first = 0; first < forest->tree_count; first += LANES) {
        const wk_tree *trees = forest->trees + first;
        size_t count = WK_MIN(forest->tree_count - first, (size_t)LANES);
        size_t at[LANES];
        uint32_t depth = 0;
        uint32_t has_sets = 0;
        EACH_LANE
        {
            const wk_tree *tree = &trees[lane < count ? lane : 0];
            at[lane] = tree->root;
            depth = WK_MAX(depth, tree->depth);
            has_sets |= tree->has_sets;
        }
        if (has_sets)
            walk(forest, keys, depth, at, (walk_kind){.has_sets = true});
        else
            walk(forest, keys, depth, at, (walk_kind){0});
        EACH_LANE
        {
            if (lane < count)
                add_leaf(forest, &trees[lane], at[lane], sums, 1);
        }
    }
}

size_t wk_forest_scratch_size(const wk_forest *forest)
{
    return WK_BLOCK_ROWS *
           (forest->column_count * sizeof(uint32_t) + wk_forest_scores(forest) * sizeof(float));
}

void wk_forest_predict(const wk_forest *forest, const float *rows, size_t count, void *scratch,
                       float *scores)
{
    size_t width = wk_forest_scores(forest);
    size_t grouped = count - count % LANES;
    if (grouped)
        sum_groups(forest, rows, grouped, scratch, scores);
    for (size_t row = grouped; row < count; row++)
        sum_row(forest, rows + row * forest->head.feature_count, scratch, scores + row * width);
    for (size_t row = 0; row < count; row++)
        wk_forest_postprocess(forest, scores + row * width);
}
