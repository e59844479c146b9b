/* shaping_layers.c: the layers that only move numbers. */
#include "hugectr/layers.h"

#include <inttypes.h>

static wk_error *select_slots(wk_ctr_builder *builder, const json_t *selected,
                              const char *operator_name)
{
    size_t count = json_array_size(selected);
    wk_ctr_flow flow;
    WK_TRY(wk_ctr_bottom_of_rank(builder, 0, 3, &flow));
    int64_t *slots = wk_arena_array(&builder->arena, count, sizeof *slots);
    if (!slots)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        WK_TRY(wk_ctr_json_whole(json_array_get(selected, i), "selected", 0, &slots[i]));
        if (slots[i] >= flow.dims[1])
            return wk_errorf(WK_INVALID_ARG, "'selected' has slot %" PRId64 ", but '%s' is %s",
                             slots[i], flow.name, wk_ctr_shape_text(&flow).text);
    }
    wk_onnx_value places = wk_onnx_integers(&builder->writer, slots, count);
    flow.value = WK_ONNX(&builder->writer, operator_name, (flow.value, places),
                         {.name = "axis", .integer = 1});
    flow.dims[1] = (int64_t)count;
    WK_TRY(wk_ctr_reshape(builder, &flow, &(int64_t){flow.dims[1] * flow.dims[2]}, 1));
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *reshape(wk_ctr_builder *builder, const char *selector)
{
    const json_t *selected = json_object_get(builder->layer, "selected");
    if (json_array_size(selected))
        return select_slots(builder, selected, selector);
    wk_ctr_flow flow;
    int64_t inner[2] = {0};
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    WK_TRY(wk_ctr_json_size(builder->layer, "leading_dim", 1, &inner[1]));
    if (json_object_get(builder->layer, "time_step"))
        WK_TRY(wk_ctr_json_size(builder->layer, "time_step", 0, &inner[0]));
    WK_TRY(wk_ctr_reshape(builder, &flow, inner + !inner[0], inner[0] ? 2 : 1));
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *join(wk_ctr_flow *whole, const wk_ctr_flow *part, size_t axis)
{
    bool fits = part->rank == whole->rank;
    for (size_t i = 0; fits && i < part->rank; i++)
        fits = i == axis || part->dims[i] == whole->dims[i];
    if (!fits)
        return wk_errorf(WK_INVALID_ARG, "'%s' is %s, which cannot join %s on axis %zu", part->name,
                         wk_ctr_shape_text(part).text, wk_ctr_shape_text(whole).text, axis);
    whole->dims[axis] += part->dims[axis];
    return NULL;
}

static wk_error *read_axis(const wk_ctr_builder *builder, const wk_ctr_flow *first, int64_t *axis)
{
    *axis = (int64_t)first->rank - 1;
    if (json_object_get(builder->layer, "axis"))
        WK_TRY(wk_ctr_json_size(builder->layer, "axis", 1, axis));
    if ((size_t)*axis < first->rank)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "'axis' is %" PRId64 ", but '%s' is %s", *axis, first->name,
                     wk_ctr_shape_text(first).text);
}

static wk_error *concatenate(wk_ctr_builder *builder, const char *operator_name)
{
    size_t count = WK_MAX(wk_ctr_bottom_count(builder), 1);
    wk_onnx_value *parts = wk_arena_array(&builder->arena, count, sizeof *parts);
    wk_onnx_node node = {operator_name, parts, 0, {{.name = "axis"}}};
    int64_t *axis = &node.attributes[0].integer;
    wk_ctr_flow whole = {0};
    if (!parts)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        wk_ctr_flow part;
        WK_TRY(wk_ctr_bottom_or_empty(builder, i, &part));
        if (!part.value)
            continue;
        WK_TRY(whole.value ? join(&whole, &part, (size_t)*axis) : read_axis(builder, &part, axis));
        whole = whole.value ? whole : part;
        parts[node.input_count++] = part.value;
    }
    if (!whole.value)
        return wk_errorf(WK_INVALID_ARG, "its bottoms are empty, since dense_dim is 0");
    if (node.input_count > 1)
        whole.value = wk_onnx_add(&builder->writer, &node);
    return wk_ctr_top(builder, 0, whole);
}

/* Ranges may overlap, and whole ones are how a tensor feeds several layers. */
static wk_error *slice(wk_ctr_builder *builder, const char *operator_name)
{
    wk_onnx_writer *writer = &builder->writer;
    const json_t *ranges = json_object_get(builder->layer, "ranges");
    size_t tops = wk_ctr_json_count(json_object_get(builder->layer, "top"));
    wk_ctr_flow whole;
    WK_TRY(wk_ctr_bottom(builder, 0, &whole));
    if (json_array_size(ranges) != tops || !tops)
        return wk_errorf(WK_INVALID_ARG, "it has %zu 'ranges' for %zu tops",
                         json_array_size(ranges), tops);
    for (size_t i = 0; i < tops; i++) {
        const json_t *range = json_array_get(ranges, i);
        wk_ctr_flow part = whole;
        int64_t start = 0;
        int64_t end = 0;
        WK_TRY(wk_ctr_json_whole(json_array_get(range, 0), "ranges", 0, &start));
        WK_TRY(wk_ctr_json_whole(json_array_get(range, 1), "ranges", 0, &end));
        if (start >= end || end > wk_ctr_width(&whole))
            return wk_errorf(WK_INVALID_ARG,
                             "it has the range [%" PRId64 ",%" PRId64 "], and '%s' is %s", start,
                             end, whole.name, wk_ctr_shape_text(&whole).text);
        if (end - start < wk_ctr_width(&whole)) {
            wk_onnx_value starts = wk_onnx_integers(writer, &start, 1);
            wk_onnx_value ends = wk_onnx_integers(writer, &end, 1);
            wk_onnx_value axes = wk_onnx_integers(writer, &(int64_t){-1}, 1);
            part.value = WK_ONNX(writer, operator_name, (whole.value, starts, ends, axes), {0});
            part.dims[part.rank - 1] = end - start;
        }
        WK_TRY(wk_ctr_top(builder, i, part));
    }
    return NULL;
}

const wk_ctr_layer wk_ctr_shaping_layers[] = {
    {"Reshape", reshape, "Gather"},
    {"Concat", concatenate, "Concat"},
    {"Slice", slice, "Slice"},
    {0},
};
