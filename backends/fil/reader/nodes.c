/* nodes.c: lays out one tree, level by level. Nodes that the root does not lead to are left out. */
#include "fil/reader/builder.h"

#include "fil/reader/treelite_api.h"

#include <math.h>

/* A set's bitmap has at most this many words, plus one for each member. */
#define FREE_BITMAP_WORDS 8

typedef struct {
    wk_tl_array node_type, cleft, cright, split_index, default_left, leaf_value, threshold, cmp;
    wk_tl_array leaf_vector, leaf_vector_begin, leaf_vector_end;
    wk_tl_array category_list, category_list_begin, category_list_end, category_list_right_child;
    wk_tl_array data_count, data_count_present, sum_hess, sum_hess_present;
} source_tree;

#define FIELD(name, item_size, extent)                                                             \
    {                                                                                              \
#name, offsetof(source_tree, name), item_size, WK_TL_##extent                              \
    }
static const wk_tl_field tree_fields[] = {
    FIELD(node_type, 1, EACH),
    FIELD(cleft, 4, EACH),
    FIELD(cright, 4, EACH),
    FIELD(split_index, 4, EACH),
    FIELD(default_left, 1, EACH),
    FIELD(leaf_value, WK_TL_REAL, EACH),
    FIELD(threshold, WK_TL_REAL, EACH),
    FIELD(cmp, 1, EACH),
    FIELD(leaf_vector, WK_TL_REAL, ANY),
    FIELD(leaf_vector_begin, 8, EACH),
    FIELD(leaf_vector_end, 8, EACH),
    FIELD(category_list, 4, ANY),
    FIELD(category_list_begin, 8, ANY),
    FIELD(category_list_end, 8, ANY),
    FIELD(category_list_right_child, 1, EACH),
    FIELD(data_count, 8, ANY),
    FIELD(data_count_present, 1, ANY),
    FIELD(sum_hess, 8, ANY),
    FIELD(sum_hess_present, 1, ANY),
};

typedef struct {
    size_t id;    /* Treelite's */
    int64_t twin; /* LightGBM's */
    size_t node;  /* ours */
    uint32_t depth;
} visit;

typedef struct {
    wk_builder *builder;
    wk_tree *tree;
    source_tree source;
    visit *queue; /* has room for every node, since none is queued twice */
    size_t queued;
    bool *seen;
} layout;

/* A node's words, but for its child. */
typedef struct {
    uint32_t limit;
    uint32_t kind; /* of its column */
    uint32_t value;
    bool missing_goes_left; /* so the left child is the first */
} test;

static wk_error *add_pair(wk_builder *builder, size_t *first)
{
    static const uint32_t words[WK_PAIR_WORDS];
    wk_buf *nodes = &builder->parts[WK_PART_NODES];
    *first = nodes->len / sizeof *words;
    wk_buf_add(nodes, words, sizeof words);
    return nodes->failed ? wk_error_no_memory() : NULL;
}

static uint32_t *words_of(const layout *state, size_t node)
{
    return (uint32_t *)state->builder->parts[WK_PART_NODES].ptr + node;
}

static wk_error *add_leaf(const layout *state, visit at)
{
    const source_tree *source = &state->source;
    const wk_tree *tree = state->tree;
    uint64_t begin = WK_TL_AT(uint64_t, source->leaf_vector_begin, at.id);
    uint64_t end = WK_TL_AT(uint64_t, source->leaf_vector_end, at.id);
    if (begin != end && (begin > end || end > source->leaf_vector.count))
        return wk_errorf(WK_INVALID_ARG, "its values lie outside the tree's");
    size_t count = begin == end ? 1 : end - begin;
    if (count != tree->count)
        return wk_errorf(WK_INVALID_ARG, "it has %zu values; expected %u", count, tree->count);

    wk_buf *vectors = &state->builder->parts[WK_PART_VECTORS];
    uint32_t *words = words_of(state, at.node);
    words[WK_NODE_LIMIT] = WK_LIMIT_OF_LEAF;
    words[WK_NODE_CHILD] = (uint32_t)at.node;
    words[WK_NODE_VALUE] = (uint32_t)(vectors->len / sizeof(float));
    for (size_t i = 0; i < count; i++) {
        float value = (float)(begin == end ? wk_tl_real(source->leaf_value, at.id)
                                           : wk_tl_real(source->leaf_vector, begin + i));
        if (!wk_builder_has_score(state->builder, tree->first + i * tree->stride))
            value = 0;
        if (count == 1)
            memcpy(&words[WK_NODE_VALUE], &value, sizeof value);
        else
            wk_buf_add(vectors, &value, sizeof value);
    }
    return NULL;
}

/* The keys are sorted. */
static wk_error *add_set(const layout *state, const uint32_t *keys, size_t count,
                         bool members_go_left, test *out)
{
    size_t small = 0;
    while (small < count && keys[small] / 32 < FREE_BITMAP_WORDS + count)
        small++;
    size_t words = small ? keys[small - 1] / 32 + 1 : 0;
    size_t size = (WK_SET_BITMAP + words + count - small) * sizeof *keys;
    wk_buf *sets = &state->builder->parts[WK_PART_SETS];
    uint32_t *set = (uint32_t *)wk_buf_reserve(sets, size);
    if (!set)
        return wk_error_no_memory();
    memset(set, 0, size);
    set[WK_SET_MEMBERS_GO_SECOND] = members_go_left != out->missing_goes_left;
    set[WK_SET_BITMAP_WORDS] = (uint32_t)words;
    set[WK_SET_LISTED] = (uint32_t)(count - small);
    for (size_t i = 0; i < small; i++)
        set[WK_SET_BITMAP + keys[i] / 32] |= 1U << keys[i] % 32;
    memcpy(set + WK_SET_BITMAP + words, keys + small, (count - small) * sizeof *keys);
    out->limit = WK_LIMIT_OF_SET;
    out->value = (uint32_t)(sets->len / sizeof *set);
    sets->len += size;
    state->tree->has_sets = true;
    return NULL;
}

static int by_key(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static wk_error *read_categories(const layout *state, size_t id, test *out)
{
    const source_tree *source = &state->source;
    if (id >= source->category_list_begin.count || id >= source->category_list_end.count)
        return wk_errorf(WK_INVALID_ARG, "it has no list of categories");
    uint64_t begin = WK_TL_AT(uint64_t, source->category_list_begin, id);
    uint64_t end = WK_TL_AT(uint64_t, source->category_list_end, id);
    if (begin > end || end > source->category_list.count)
        return wk_errorf(WK_INVALID_ARG, "its categories lie outside the tree's");
    uint32_t *keys = calloc(end - begin + 1, sizeof *keys);
    if (!keys)
        return wk_error_no_memory();
    size_t count = 0;
    for (size_t i = begin; i < end; i++)
        if (WK_TL_AT(uint32_t, source->category_list, i) <= WK_MAX_CATEGORY)
            keys[count++] = WK_TL_AT(uint32_t, source->category_list, i) + 1;
    qsort(keys, count, sizeof *keys, by_key);
    out->kind = state->builder->is_lightgbm ? WK_COLUMN_CATEGORY_TOWARD_ZERO : WK_COLUMN_CATEGORY;
    wk_error *err =
        add_set(state, keys, count, !WK_TL_AT(uint8_t, source->category_list_right_child, id), out);
    free(keys);
    return err;
}

/* Rows are FP32, so even an FP64 threshold only parts two neighbouring keys. */
static wk_error *read_comparison(const layout *state, visit at, test *out)
{
    int comparison = WK_TL_AT(uint8_t, state->source.cmp, at.id);
    double threshold = wk_tl_real(state->source.threshold, at.id);
    float nearest = (float)threshold;
    uint32_t key = wk_key_of(nearest);
    if (comparison < WK_TL_EQ || comparison > WK_TL_GE)
        return wk_errorf(WK_INVALID_ARG, "its comparison %d is unknown", comparison);
    if (wk_lgb_takes_zero_for_missing(&state->builder->lightgbm_tree, at.twin,
                                      &out->missing_goes_left))
        out->kind = WK_COLUMN_ZERO_IS_MISSING;
    if (comparison == WK_TL_EQ || isnan(threshold))
        return add_set(state, &key, nearest == threshold, true, out);

    bool equal_is_high = comparison == WK_TL_LT || comparison == WK_TL_GE;
    bool low_goes_left = comparison == WK_TL_LT || comparison == WK_TL_LE;
    uint32_t lowest_high = key + (equal_is_high ? nearest < threshold : nearest <= threshold);
    if (low_goes_left == out->missing_goes_left) {
        out->limit = lowest_high - 1;
    } else {
        out->limit = 0U - lowest_high;
        out->kind |= WK_COLUMN_NEGATED;
    }
    return NULL;
}

static uint32_t column_of(wk_builder *builder, wk_column column)
{
    wk_buf *columns = &builder->parts[WK_PART_COLUMNS];
    uint32_t *number =
        &builder->column_numbers[(size_t)column.feature * WK_COLUMN_KINDS + column.kind];
    if (!*number) {
        wk_buf_add(columns, &column, sizeof column);
        *number = (uint32_t)(columns->len / sizeof column);
    }
    return *number - 1;
}

static bool is_present(wk_tl_array values, wk_tl_array flags, size_t id)
{
    return id < values.count && id < flags.count && WK_TL_AT(uint8_t, flags, id);
}

static wk_error *add_share(const layout *state, size_t parent, visit child)
{
    const source_tree *source = &state->source;
    double part = NAN;
    double whole = NAN;
    if (is_present(source->sum_hess, source->sum_hess_present, parent) &&
        is_present(source->sum_hess, source->sum_hess_present, child.id)) {
        part = WK_TL_AT(double, source->sum_hess, child.id);
        whole = WK_TL_AT(double, source->sum_hess, parent);
    } else if (is_present(source->data_count, source->data_count_present, parent) &&
               is_present(source->data_count, source->data_count_present, child.id)) {
        part = (double)WK_TL_AT(uint64_t, source->data_count, child.id);
        whole = (double)WK_TL_AT(uint64_t, source->data_count, parent);
    }
    float share = (float)(part / whole);
    if (!isfinite(share) || share < 0)
        return wk_errorf(WK_UNSUPPORTED, "it lacks the statistics of training (sum_hess or "
                                         "data_count) that treeshap_output needs");
    wk_buf *shares = &state->builder->parts[WK_PART_SHARES];
    while (shares->len < wk_node_number(child.node) * sizeof share && !shares->failed)
        wk_buf_add(shares, &(float){1}, sizeof share); /* for a root, and the room beside it */
    wk_buf_add(shares, &share, sizeof share);
    return NULL;
}

static wk_error *queue_child(layout *state, visit parent, bool right, size_t node)
{
    const source_tree *source = &state->source;
    int32_t id = WK_TL_AT(int32_t, right ? source->cright : source->cleft, parent.id);
    if (id < 0 || (size_t)id >= source->node_type.count)
        return wk_errorf(WK_INVALID_ARG, "its child is node %d, but the tree has %zu nodes", id,
                         source->node_type.count);
    if (state->seen[id])
        return wk_errorf(WK_INVALID_ARG, "its child, node %d, is reached twice or in a cycle", id);
    state->seen[id] = true;
    visit child = {(size_t)id, wk_lgb_child(&state->builder->lightgbm_tree, parent.twin, right),
                   node, parent.depth + 1};
    state->queue[state->queued++] = child;
    state->tree->depth = child.depth;
    return state->builder->wants_shares ? add_share(state, parent.id, child) : NULL;
}

static wk_error *add_node(layout *state, visit at)
{
    const source_tree *source = &state->source;
    int type = WK_TL_AT(uint8_t, source->node_type, at.id);
    bool has_child = WK_TL_AT(int32_t, source->cleft, at.id) != -1;
    if (type > WK_TL_CATEGORICAL || has_child != (type != WK_TL_LEAF))
        return wk_errorf(WK_INVALID_ARG, "its type %d is unknown, or does not suit its children",
                         type);
    if (!has_child)
        return add_leaf(state, at);

    int32_t feature = WK_TL_AT(int32_t, source->split_index, at.id);
    if (feature < 0 || (uint32_t)feature >= state->builder->head.feature_count)
        return wk_errorf(WK_INVALID_ARG, "it tests feature %d, but the forest has %u features",
                         feature, state->builder->head.feature_count);
    test found = {.missing_goes_left = WK_TL_AT(uint8_t, source->default_left, at.id)};
    WK_TRY(type == WK_TL_CATEGORICAL ? read_categories(state, at.id, &found)
                                     : read_comparison(state, at, &found));
    size_t child = 0;
    WK_TRY(add_pair(state->builder, &child));
    uint32_t column = column_of(state->builder, (wk_column){(uint32_t)feature, found.kind});
    uint32_t *words = words_of(state, at.node);
    words[WK_NODE_LIMIT] = found.limit;
    words[WK_NODE_COLUMN] = column * (uint32_t)sizeof(uint32_t);
    words[WK_NODE_CHILD] = (uint32_t)child;
    words[WK_NODE_VALUE] = found.value;
    WK_TRY(queue_child(state, at, !found.missing_goes_left, child));
    return queue_child(state, at, found.missing_goes_left, child + 1);
}

static wk_error *add_all(layout *state)
{
    size_t root = 0;
    WK_TRY(add_pair(state->builder, &root));
    state->tree->root = (uint32_t)root;
    state->seen[0] = true;
    state->queue[state->queued++] = (visit){.node = root};
    for (size_t i = 0; i < state->queued; i++)
        WK_TRY(wk_error_wrap(add_node(state, state->queue[i]), "node %zu", state->queue[i].id));
    return NULL;
}

wk_error *wk_builder_add_nodes(wk_builder *builder, size_t index, wk_tree *tree)
{
    layout state = {.builder = builder, .tree = tree};
    WK_TRY(wk_tl_get(builder->model, index, tree_fields, WK_COUNT_OF(tree_fields), &state.source));
    size_t count = state.source.node_type.count;
    if (!count)
        return wk_errorf(WK_INVALID_ARG, "it has no nodes");
    state.queue = calloc(count, sizeof *state.queue);
    state.seen = calloc(count, sizeof *state.seen);
    wk_error *err = state.queue && state.seen ? add_all(&state) : wk_error_no_memory();
    free(state.queue);
    free(state.seen);
    return err;
}
