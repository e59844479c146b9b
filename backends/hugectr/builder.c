/* builder.c: the tensors and weights of layers.h. */
#include "hugectr/layers.h"

#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>

int64_t wk_ctr_elements(const wk_ctr_flow *flow)
{
    int64_t elements = 1;
    for (size_t i = 0; i < flow->rank; i++)
        elements *= flow->dims[i];
    return elements;
}

wk_ctr_shape_string wk_ctr_shape_text(const wk_ctr_flow *flow)
{
    wk_ctr_shape_string shape;
    char *end = shape.text;
    *end++ = '[';
    if (flow->dims[0] != 1)
        end = wk_print_i64(end, flow->dims[0]);
    *end++ = 'N';
    for (size_t i = 1; i < flow->rank; i++) {
        *end++ = ',';
        end = wk_print_i64(end, flow->dims[i]);
    }
    memcpy(end, "]", sizeof "]");
    return shape;
}

size_t wk_ctr_bottom_count(const wk_ctr_builder *builder)
{
    return wk_ctr_json_count(json_object_get(builder->layer, "bottom"));
}

wk_error *wk_ctr_bottom_or_empty(const wk_ctr_builder *builder, size_t index, wk_ctr_flow *out)
{
    const json_t *bottoms = json_object_get(builder->layer, "bottom");
    const char *name = NULL;
    *out = (wk_ctr_flow){.name = "", .dims = {1, 1}, .rank = 2};
    if (index && index >= wk_ctr_json_count(bottoms))
        return wk_errorf(WK_INVALID_ARG, "expected %zu names in 'bottom'", index + 1);
    WK_TRY(wk_ctr_json_text(wk_ctr_json_at(bottoms, index), "bottom", &name));
    for (size_t i = builder->flow_count; i-- > 0;) {
        if (strcmp(builder->flows[i].name, name) == 0) {
            *out = builder->flows[i];
            return NULL;
        }
    }
    return wk_errorf(WK_INVALID_ARG, "its bottom '%s' is the top of no layer before it", name);
}

wk_error *wk_ctr_bottom(const wk_ctr_builder *builder, size_t index, wk_ctr_flow *out)
{
    WK_TRY(wk_ctr_bottom_or_empty(builder, index, out));
    if (out->value)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "its bottom '%s' is empty, since dense_dim is 0", out->name);
}

wk_error *wk_ctr_bottom_of_rank(const wk_ctr_builder *builder, size_t index, size_t rank,
                                wk_ctr_flow *out)
{
    WK_TRY(wk_ctr_bottom(builder, index, out));
    if (out->rank == rank)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "its bottom '%s' is %s; expected %zu dimensions", out->name,
                     wk_ctr_shape_text(out).text, rank);
}

static wk_error *check_size(const wk_ctr_flow *flow)
{
    uint64_t elements = 0;
    if (wk_shape_elements(flow->dims, flow->rank, &elements) && elements <= INT32_MAX)
        return NULL;
    return wk_errorf(WK_UNSUPPORTED, "a tensor of %s is too large", wk_ctr_shape_text(flow).text);
}

wk_error *wk_ctr_top(wk_ctr_builder *builder, size_t index, wk_ctr_flow flow)
{
    const json_t *tops = json_object_get(builder->layer, "top");
    WK_TRY(wk_ctr_json_text(wk_ctr_json_at(tops, index), "top", &flow.name));
    WK_TRY(check_size(&flow));
    wk_ctr_flow *flows = wk_arena_make_room(&builder->arena, builder->flows, sizeof flow,
                                            builder->flow_count, &builder->flow_capacity);
    if (!flows)
        return wk_error_no_memory();
    builder->flows = flows;
    flows[builder->flow_count++] = flow;
    return NULL;
}

wk_error *wk_ctr_reshape(wk_ctr_builder *builder, wk_ctr_flow *flow, const int64_t *inner,
                         size_t count)
{
    wk_ctr_flow shaped = {.name = flow->name, .dims = {-1}, .rank = count + 1};
    uint64_t row = 0;
    WK_TRY(check_size(flow));
    uint64_t elements = (uint64_t)wk_ctr_elements(flow);
    if (!wk_shape_elements(inner, count, &row) || !row || elements % row)
        return wk_errorf(
            WK_INVALID_ARG, "'%s' is %s, and a sample's %" PRIu64 " numbers do not fill rows of %s",
            flow->name, wk_ctr_shape_text(flow).text, elements, wk_shape_text(inner, count).text);
    if (flow->rank == shaped.rank && memcmp(flow->dims + 1, inner, count * sizeof *inner) == 0)
        return NULL;
    memcpy(shaped.dims + 1, inner, count * sizeof *inner);
    wk_onnx_value shape = wk_onnx_integers(&builder->writer, shaped.dims, shaped.rank);
    shaped.value = WK_ONNX(&builder->writer, "Reshape", (flow->value, shape), {0});
    shaped.dims[0] = (int64_t)(elements / row);
    *flow = shaped;
    return NULL;
}

wk_error *wk_ctr_predict(wk_ctr_builder *builder, wk_ctr_flow flow)
{
    wk_ctr_flow *all = &builder->prediction;
    WK_TRY(wk_ctr_reshape(builder, &flow, &(int64_t){wk_ctr_elements(&flow)}, 1));
    if (all->value) {
        flow.value = WK_ONNX(&builder->writer, "Concat", (all->value, flow.value),
                             {.name = "axis", .integer = 1});
        flow.dims[1] += all->dims[1];
    }
    *all = flow;
    return check_size(all);
}

const float *wk_ctr_take(wk_ctr_builder *builder, int64_t count)
{
    uint64_t first = builder->floats_taken;
    builder->floats_taken = WK_MIN(first + (uint64_t)count, UINT64_MAX / sizeof(float));
    if (builder->floats_taken > builder->weights.len / sizeof(float))
        return NULL;
    return (const float *)(const void *)builder->weights.ptr + first;
}

wk_onnx_value wk_ctr_vector(wk_ctr_builder *builder, int64_t size)
{
    const float *floats = wk_ctr_take(builder, size);
    return floats ? wk_onnx_floats(&builder->writer, floats, &size, 1) : 0;
}

wk_onnx_value wk_ctr_matrix(wk_ctr_builder *builder, int64_t rows, int64_t columns)
{
    const float *floats = wk_ctr_take(builder, rows * columns);
    return floats ? wk_onnx_floats(&builder->writer, floats, (int64_t[]){rows, columns}, 2) : 0;
}
