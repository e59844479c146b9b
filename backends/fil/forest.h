/* forest.h: a forest as it is laid out for prediction. The reader writes it, and from then on it is
 * only read, by any thread.
 *
 * A row is first turned into keys, one for each column. Keys are unsigned, are ordered as their
 * values are, and are 0 for a missing value. Every numerical test then takes one form: go to the
 * second child if the key exceeds a limit. Where missing values are to go with the high ones, the
 * node has its children exchanged and looks at a negated column. A leaf is its own first child and
 * has a limit that nothing exceeds, so a walk may take more steps than its path has. */
#pragma once

#include "base/defs.h"

#include <string.h>

#define WK_KEY_MISSING 0U
#define WK_KEY_ZERO 0x80000000U
#define WK_INFINITY_BITS 0x7f800000U
/* FP32 has every whole number up to here. */
#define WK_MAX_CATEGORY (1U << 24)

static inline uint32_t wk_key_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t size = bits & ~WK_KEY_ZERO;
    uint32_t sign = 0U - (bits >> 31);
    return (WK_KEY_ZERO + ((size ^ sign) - sign)) & (0U - (size <= WK_INFINITY_BITS));
}

/* The bits of a column's kind. */
enum {
    WK_COLUMN_NEGATED = 1,
    WK_COLUMN_ZERO_IS_MISSING = 2,
    WK_COLUMN_CATEGORY = 4, /* alone. The key is the category + 1, or UINT32_MAX if there is none */
    WK_COLUMN_CATEGORY_TOWARD_ZERO = 5, /* the same, but category 0 begins just above -1 */
    WK_COLUMN_KINDS = 6,
};

typedef struct {
    uint32_t feature;
    uint32_t kind;
} wk_column;

/* A node is named by the index of its first word. Siblings have their words in turn, so that they
 * share half a cache line and the second one is the first + 1. */
enum {
    WK_NODE_LIMIT = 0,
    WK_NODE_COLUMN = 2, /* the column's index, times the size of a key */
    WK_NODE_CHILD = 4,
    WK_NODE_VALUE = 6, /* a leaf's FP32, or where its vector is; or where a node's set is */
    WK_PAIR_WORDS = 8,
};

/* Limits above any number's key. */
#define WK_LIMIT_OF_LEAF UINT32_MAX
#define WK_LIMIT_OF_SET (UINT32_MAX - 1)

/* A set of keys is these words, a bitmap of its small keys, and a sorted list of the others. */
enum {
    WK_SET_MEMBERS_GO_SECOND,
    WK_SET_BITMAP_WORDS,
    WK_SET_LISTED,
    WK_SET_BITMAP,
};

typedef struct {
    uint32_t root;
    uint32_t depth; /* the steps to its deepest leaf */
    uint32_t has_sets;
    /* A leaf has `count` values, for the scores first, first + stride, and so on. */
    uint32_t first;
    uint32_t stride;
    uint32_t count;
} wk_tree;

#define WK_POSTPROCESSORS(ROW)                                                                     \
    ROW(IDENTITY, identity)                                                                        \
    ROW(SIGNED_SQUARE, signed_square)                                                              \
    ROW(HINGE, hinge)                                                                              \
    ROW(SIGMOID, sigmoid)                                                                          \
    ROW(EXPONENTIAL, exponential)                                                                  \
    ROW(STANDARD_RATIO, exponential_standard_ratio)                                                \
    ROW(SOFTPLUS, logarithm_one_plus_exp)                                                          \
    ROW(IDENTITY_MULTICLASS, identity_multiclass)                                                  \
    ROW(SOFTMAX, softmax)                                                                          \
    ROW(ONE_VERSUS_ALL, multiclass_ova)

#define WK_POSTPROCESSOR_CONSTANT(ours, theirs) WK_POST_##ours,
typedef enum {
    WK_POSTPROCESSORS(WK_POSTPROCESSOR_CONSTANT)
} wk_postprocessor;

/* The arrays of a forest. Each starts at a multiple of WK_PART_ALIGNMENT after the one before. */
typedef enum {
    WK_PART_NODES,
    WK_PART_TREES,
    WK_PART_COLUMNS,
    WK_PART_SETS,
    WK_PART_VECTORS,
    WK_PART_CLASSES,
    WK_PART_BASE_SCORES,
    WK_PART_DIVISORS,
    WK_PART_SHARES,
    WK_PART_COUNT,
} wk_forest_part;

#define WK_PART_ALIGNMENT 64
#define WK_FOREST_VERSION 1

/* What the reader writes first. A row has target_count * max_classes scores. */
typedef struct {
    uint32_t version;
    uint32_t feature_count;
    uint32_t target_count;
    uint32_t max_classes;
    uint32_t max_depth;
    uint32_t postprocessor;
    uint32_t has_tree_per_class; /* a multi-class classifier whose leaves are single values */
    float sigmoid_alpha;
    float ratio_c;
    char engine[44];
    uint64_t sizes[WK_PART_COUNT]; /* in bytes */
} wk_forest_head;

typedef struct {
    wk_forest_head head;
    void *memory; /* has all the arrays */
    const uint32_t *nodes;
    const wk_tree *trees;
    size_t tree_count;
    const wk_column *columns;
    size_t column_count;
    const uint32_t *sets;
    const float *vectors;
    const uint32_t *classes;   /* for each target */
    const double *base_scores; /* for each score */
    const float *divisors;     /* for each score: the trees that are averaged, or 1 */
    const float *shares;       /* by wk_node_number: how much of its parent's data reached it */
} wk_forest;

static inline size_t wk_forest_scores(const wk_forest *forest)
{
    return (size_t)forest->head.target_count * forest->head.max_classes;
}

static inline size_t wk_node_number(size_t node)
{
    return node / WK_PAIR_WORDS * 2 + node % 2;
}

static inline float wk_leaf_value(const uint32_t *nodes, size_t leaf)
{
    float value;
    memcpy(&value, &nodes[leaf + WK_NODE_VALUE], sizeof value);
    return value;
}

static inline bool wk_set_sends_second(const uint32_t *set, uint32_t key)
{
    uint32_t words = set[WK_SET_BITMAP_WORDS];
    uint32_t is_member = 0;
    if (key / 32 < words) {
        is_member = set[WK_SET_BITMAP + key / 32] >> key % 32 & 1;
    } else if (set[WK_SET_LISTED]) {
        const uint32_t *list = set + WK_SET_BITMAP + words;
        for (uint32_t left = set[WK_SET_LISTED]; left > 1; left -= left / 2)
            list += list[left / 2] <= key ? left / 2 : 0;
        is_member = *list == key;
    }
    return (key != WK_KEY_MISSING) & (is_member == set[WK_SET_MEMBERS_GO_SECOND]);
}

/* The node that follows, given the key of this one's column. */
static inline uint32_t wk_forest_step(const wk_forest *forest, size_t node, uint32_t key)
{
    const uint32_t *words = forest->nodes + node;
    if (words[WK_NODE_LIMIT] == WK_LIMIT_OF_SET)
        return words[WK_NODE_CHILD] + wk_set_sends_second(forest->sets + words[WK_NODE_VALUE], key);
    return words[WK_NODE_CHILD] + (key > words[WK_NODE_LIMIT]);
}
