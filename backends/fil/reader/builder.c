/* builder.c: a forest's header, and the scores that each tree adds to. */
#include "fil/reader/builder.h"

#include "fil/reader/treelite_api.h"

#include <inttypes.h>

/* Far beyond any real forest, and low enough that no size or index overflows. */
#define MAX_FEATURES (1 << 26)
#define MAX_SCORES (1 << 20)

typedef struct {
    wk_tl_array num_tree, num_feature, task_type, average_tree_output, num_target, num_class;
    wk_tl_array target_id, class_id, postprocessor, sigmoid_alpha, ratio_c, base_scores;
} header;

#define FIELD(name, item_size, extent)                                                             \
    {                                                                                              \
#name, offsetof(header, name), item_size, WK_TL_##extent                                   \
    }
static const wk_tl_field header_fields[] = {
    FIELD(num_tree, 8, ONE),      FIELD(num_feature, 4, ONE),
    FIELD(task_type, 1, ONE),     FIELD(average_tree_output, 1, ONE),
    FIELD(num_target, 4, ONE),    FIELD(num_class, 4, ANY),
    FIELD(target_id, 4, EACH),    FIELD(class_id, 4, EACH),
    FIELD(postprocessor, 1, ANY), FIELD(sigmoid_alpha, 4, ONE),
    FIELD(ratio_c, 4, ONE),       FIELD(base_scores, 8, ANY),
};

static wk_error *check_range(const char *what, int64_t value, int64_t low, int64_t high)
{
    if (value >= low && value <= high)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "%s is %" PRId64 "; expected %" PRId64 " to %" PRId64, what,
                     value, low, high);
}

static wk_error *read_postprocessor(wk_forest_head *head, const header *source)
{
#define NAME(ours, theirs) #theirs,
    static const char *const names[] = {WK_POSTPROCESSORS(NAME)};
    wk_str name = {source->postprocessor.items, source->postprocessor.count};
    head->sigmoid_alpha = WK_TL_AT(float, source->sigmoid_alpha, 0);
    head->ratio_c = WK_TL_AT(float, source->ratio_c, 0);
    for (; head->postprocessor < WK_COUNT_OF(names); head->postprocessor++)
        if (wk_str_eq(name, wk_str_of(names[head->postprocessor])))
            return NULL;
    return wk_errorf(WK_UNSUPPORTED, "its postprocessor '%.*s' is unknown",
                     (int)WK_MIN(name.len, (size_t)64), name.ptr);
}

static wk_error *read_counts(wk_builder *builder, const header *source)
{
    wk_forest_head *head = &builder->head;
    int32_t features = WK_TL_AT(int32_t, source->num_feature, 0);
    int32_t targets = WK_TL_AT(int32_t, source->num_target, 0);
    WK_TRY(check_range("the number of features", features, 1, MAX_FEATURES));
    WK_TRY(check_range("the number of targets", targets, 1, MAX_SCORES));
    head->feature_count = (uint32_t)features;
    head->target_count = (uint32_t)targets;
    if (source->num_class.count != head->target_count)
        return wk_errorf(WK_INVALID_ARG, "it has %d targets, but classes for %zu", targets,
                         source->num_class.count);
    for (size_t i = 0; i < head->target_count; i++) {
        int32_t classes = WK_TL_AT(int32_t, source->num_class, i);
        WK_TRY(check_range("the number of classes", classes, 1, MAX_SCORES / targets));
        head->max_classes = WK_MAX(head->max_classes, (uint32_t)classes);
        wk_buf_add(&builder->parts[WK_PART_CLASSES], &classes, sizeof classes);
    }
    uint64_t trees = WK_TL_AT(uint64_t, source->num_tree, 0);
    if (source->target_id.count != trees)
        return wk_errorf(WK_INVALID_ARG, "it has %" PRIu64 " trees, but targets for %zu", trees,
                         source->target_id.count);
    builder->column_numbers = calloc(head->feature_count, WK_COLUMN_KINDS * sizeof(uint32_t));
    return builder->column_numbers && !builder->parts[WK_PART_CLASSES].failed
               ? NULL
               : wk_error_no_memory();
}

/* A tree's target or class is -1 if its leaves have a value for each. */
static wk_error *add_tree(wk_builder *builder, const header *source, size_t index)
{
    wk_forest_head *head = &builder->head;
    int32_t target = WK_TL_AT(int32_t, source->target_id, index);
    int32_t class = WK_TL_AT(int32_t, source->class_id, index);
    WK_TRY(check_range("its target", target, -1, head->target_count - 1));
    WK_TRY(check_range("its class", class, -1, head->max_classes - 1));
    wk_tree tree = {
        .first = (uint32_t)WK_MAX(target, 0) * head->max_classes + (uint32_t)WK_MAX(class, 0),
        .stride = class < 0 ? 1 : head->max_classes,
        .count = (target < 0 ? head->target_count : 1) * (class < 0 ? head->max_classes : 1),
    };
    if (builder->is_lightgbm)
        WK_TRY(wk_lgb_next_tree(&builder->lightgbm_text, &builder->lightgbm_tree));
    WK_TRY(wk_builder_add_nodes(builder, index, &tree));
    head->max_depth = WK_MAX(head->max_depth, tree.depth);
    head->has_tree_per_class &= class >= 0;
    wk_buf_add(&builder->parts[WK_PART_TREES], &tree, sizeof tree);
    return builder->parts[WK_PART_TREES].failed ? wk_error_no_memory() : NULL;
}

static wk_error *add_scores(wk_builder *builder, const header *source)
{
    size_t count = (size_t)builder->head.target_count * builder->head.max_classes;
    size_t given = source->base_scores.count; /* Treelite 3.9 had one for all */
    if (given != count && given != 1)
        return wk_errorf(WK_INVALID_ARG, "it has %zu base scores; expected %zu", given, count);
    uint32_t *trees_of = calloc(count, sizeof *trees_of);
    if (!trees_of)
        return wk_error_no_memory();
    const wk_tree *trees = (const wk_tree *)builder->parts[WK_PART_TREES].ptr;
    for (size_t i = 0; i < source->target_id.count; i++)
        for (size_t j = 0; j < trees[i].count; j++)
            trees_of[trees[i].first + j * trees[i].stride]++;
    bool averages = WK_TL_AT(uint8_t, source->average_tree_output, 0);
    for (size_t i = 0; i < count; i++) {
        bool is_real = wk_builder_has_score(builder, i);
        float divisor = averages && is_real ? (float)trees_of[i] : 1;
        double base = is_real ? WK_TL_AT(double, source->base_scores, given == 1 ? 0 : i) : 0;
        wk_buf_add(&builder->parts[WK_PART_DIVISORS], &divisor, sizeof divisor);
        wk_buf_add(&builder->parts[WK_PART_BASE_SCORES], &base, sizeof base);
    }
    free(trees_of);
    return NULL;
}

wk_error *wk_builder_build(wk_builder *builder)
{
    header source;
    wk_forest_head *head = &builder->head;
    WK_TRY(wk_tl_get(builder->model, WK_TL_HEADER, header_fields, WK_COUNT_OF(header_fields),
                     &source));
    WK_TRY(read_postprocessor(head, &source));
    WK_TRY(read_counts(builder, &source));
    head->has_tree_per_class = WK_TL_AT(uint8_t, source.task_type, 0) == WK_TL_MULTI_CLASS_TASK;
    for (size_t i = 0; i < source.target_id.count; i++)
        WK_TRY(wk_error_wrap(add_tree(builder, &source, i), "tree %zu", i));
    WK_TRY(add_scores(builder, &source));
    head->version = WK_FOREST_VERSION;
    for (size_t i = 0; i < WK_PART_COUNT; i++) {
        head->sizes[i] = builder->parts[i].len;
        if (builder->parts[i].failed)
            return wk_error_no_memory();
        if (head->sizes[i] / sizeof(uint32_t) > UINT32_MAX)
            return wk_errorf(WK_UNSUPPORTED, "its nodes or leaves take more than 16 GiB");
    }
    return NULL;
}

void wk_builder_fini(wk_builder *builder)
{
    wk_tl_free(builder->model);
    for (size_t i = 0; i < WK_PART_COUNT; i++)
        wk_buf_fini(&builder->parts[i]);
    free(builder->column_numbers);
    wk_lgb_tree_fini(&builder->lightgbm_tree);
}
