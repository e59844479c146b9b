/* plain_layers.c: the layers that compute without weights. */
#include "hugectr/layers.h"

#include <inttypes.h>

#define MAX_INTERACTING 4096

/* With no operator, the layer does nothing outside training. */
static wk_error *each_element(wk_ctr_builder *builder, const char *operator_name)
{
    wk_ctr_flow flow;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    if (wk_ctr_bottom_count(builder) > 1)
        return wk_errorf(WK_UNSUPPORTED, "it has %zu bottoms; expected 1",
                         wk_ctr_bottom_count(builder));
    if (operator_name)
        flow.value = WK_ONNX(&builder->writer, operator_name, (flow.value), {0});
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *elu(wk_ctr_builder *builder, const char *operator_name)
{
    const json_t *parameters = json_object_get(builder->layer, "elu_param");
    wk_ctr_flow flow;
    double alpha = 0;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    WK_TRY(wk_ctr_json_real(json_object_get(parameters, "alpha"), "alpha", &alpha));
    flow.value = WK_ONNX(&builder->writer, operator_name, (flow.value),
                         {.name = "alpha", .real = &(float){(float)alpha}});
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *combine(wk_ctr_builder *builder, const char *operator_name)
{
    wk_ctr_flow flow;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    for (size_t i = 1; i == 1 || i < wk_ctr_bottom_count(builder); i++) {
        wk_ctr_flow other;
        WK_TRY(wk_ctr_bottom(builder, i, &other));
        if (other.rank != flow.rank ||
            memcmp(other.dims, flow.dims, flow.rank * sizeof(int64_t)) != 0)
            return wk_errorf(WK_INVALID_ARG, "'%s' is %s, but '%s' is %s", flow.name,
                             wk_ctr_shape_text(&flow).text, other.name,
                             wk_ctr_shape_text(&other).text);
        flow.value = WK_ONNX(&builder->writer, operator_name, (flow.value, other.value), {0});
    }
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *subtract(wk_ctr_builder *builder, const char *operator_name)
{
    if (wk_ctr_bottom_count(builder) == 2)
        return combine(builder, operator_name);
    return wk_errorf(WK_INVALID_ARG, "it has %zu bottoms; expected 2",
                     wk_ctr_bottom_count(builder));
}

/* In this opset ReduceSum takes its axes as an input, and the others as an attribute. */
static wk_onnx_value along(wk_onnx_writer *writer, const char *operator_name, wk_onnx_value value,
                           int64_t axis, bool keeps_axis)
{
    wk_onnx_attribute keeping = {.name = "keepdims", .integer = keeps_axis};
    if (strcmp(operator_name, "ReduceSum") != 0)
        return WK_ONNX(writer, operator_name, (value), keeping,
                       {.name = "axes", .integers = &axis, .count = 1});
    wk_onnx_value axes = wk_onnx_integers(writer, &axis, 1);
    return WK_ONNX(writer, operator_name, (value, axes), keeping);
}

static wk_error *reduce(wk_ctr_builder *builder, const char *operator_name)
{
    wk_ctr_flow flow;
    int64_t axis = 0;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    WK_TRY(wk_ctr_json_size(builder->layer, "axis", 0, &axis));
    if (axis == 0)
        return wk_errorf(WK_UNSUPPORTED, "'axis' is 0, which would mix the samples of a batch");
    if ((size_t)axis >= flow.rank)
        return wk_errorf(WK_INVALID_ARG, "'axis' is %" PRId64 ", but '%s' is %s", axis, flow.name,
                         wk_ctr_shape_text(&flow).text);
    flow.value = along(&builder->writer, operator_name, flow.value, axis, true);
    flow.dims[axis] = 1;
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *second_order(wk_ctr_builder *builder, const char *unused)
{
    (void)unused;
    wk_onnx_writer *writer = &builder->writer;
    wk_ctr_flow flow;
    int64_t width = 0;
    WK_TRY(wk_ctr_bottom_of_rank(builder, 0, 2, &flow));
    WK_TRY(wk_ctr_json_size(builder->layer, "out_dim", 1, &width));
    if (flow.dims[1] % width)
        return wk_errorf(WK_INVALID_ARG, "'%s' is %s, which 'out_dim' %" PRId64 " does not divide",
                         flow.name, wk_ctr_shape_text(&flow).text, width);
    WK_TRY(wk_ctr_reshape(builder, &flow, (int64_t[]){flow.dims[1] / width, width}, 2));
    wk_onnx_value sum = along(writer, "ReduceSum", flow.value, 1, false);
    wk_onnx_value squares = along(writer, "ReduceSumSquare", flow.value, 1, false);
    wk_onnx_value square = WK_ONNX(writer, "Mul", (sum, sum), {0});
    wk_onnx_value twice = WK_ONNX(writer, "Sub", (square, squares), {0});
    wk_onnx_value half = wk_onnx_floats(writer, &(float){0.5F}, NULL, 0);
    flow.value = WK_ONNX(writer, "Mul", (twice, half), {0});
    flow.dims[1] = width;
    flow.rank = 2;
    return wk_ctr_top(builder, 0, flow);
}

/* The places below the diagonal of a square, row by row; 0 without memory. */
static wk_onnx_value lower_triangle(wk_ctr_builder *builder, int64_t side)
{
    int64_t *places = wk_arena_array(&builder->arena, (size_t)(side * side / 2), sizeof *places);
    size_t count = 0;
    for (int64_t row = 1; places && row < side; row++)
        for (int64_t column = 0; column < row; column++)
            places[count++] = row * side + column;
    return places ? wk_onnx_integers(&builder->writer, places, count) : 0;
}

/* The dense vector, the dot product of each two of it and the table's, and a zero. */
static wk_error *interaction(wk_ctr_builder *builder, const char *unused)
{
    (void)unused;
    wk_onnx_writer *writer = &builder->writer;
    const wk_onnx_attribute second_axis = {.name = "axis", .integer = 1};
    wk_ctr_flow dense;
    wk_ctr_flow table;
    WK_TRY(wk_ctr_bottom_of_rank(builder, 0, 2, &dense));
    WK_TRY(wk_ctr_bottom_of_rank(builder, 1, 3, &table));
    if (dense.dims[0] != table.dims[0] || dense.dims[1] != table.dims[2])
        return wk_errorf(WK_INVALID_ARG, "'%s' is %s and '%s' is %s; expected equal vectors",
                         dense.name, wk_ctr_shape_text(&dense).text, table.name,
                         wk_ctr_shape_text(&table).text);
    int64_t side = table.dims[1] + 1;
    if (side > MAX_INTERACTING)
        return wk_errorf(WK_UNSUPPORTED, "it has %" PRId64 " vectors; the most is %d", side,
                         MAX_INTERACTING);
    wk_ctr_flow row = dense;
    WK_TRY(wk_ctr_reshape(builder, &row, (int64_t[]){1, dense.dims[1]}, 2));
    wk_onnx_value rows = WK_ONNX(writer, "Concat", (row.value, table.value), second_axis);
    wk_onnx_value columns = WK_ONNX(writer, "Transpose", (rows),
                                    {.name = "perm", .integers = (int64_t[]){0, 2, 1}, .count = 3});
    wk_ctr_flow dots = {.name = table.name, .dims = {dense.dims[0], side, side}, .rank = 3};
    dots.value = WK_ONNX(writer, "MatMul", (rows, columns), {0});
    WK_TRY(wk_ctr_reshape(builder, &dots, &(int64_t){side * side}, 1));
    wk_onnx_value places = lower_triangle(builder, side);
    if (!places)
        return wk_error_no_memory();
    wk_onnx_value pairs = WK_ONNX(writer, "Gather", (dots.value, places), second_axis);
    wk_onnx_value joined = WK_ONNX(writer, "Concat", (dense.value, pairs), second_axis);
    wk_onnx_value padding = wk_onnx_integers(writer, (int64_t[]){0, 0, 0, 1}, 4);
    dense.value = WK_ONNX(writer, "Pad", (joined, padding), {0});
    dense.dims[1] += side * (side - 1) / 2 + 1;
    return wk_ctr_top(builder, 0, dense);
}

/* Its second bottom is the label. A network with several tasks has a loss for each. */
static wk_error *loss(wk_ctr_builder *builder, const char *operator_name)
{
    wk_ctr_flow flow;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    flow.value = WK_ONNX(&builder->writer, operator_name, (flow.value), {0});
    return wk_ctr_predict(builder, flow);
}

const wk_ctr_layer wk_ctr_plain_layers[] = {
    {"ReLU", each_element, "Relu"},
    {"Sigmoid", each_element, "Sigmoid"},
    {"Softmax", each_element, "Softmax"},
    {"Dropout", each_element, NULL},
    {"Cast", each_element, NULL},
    {"ELU", elu, "Elu"},
    {"Add", combine, "Add"},
    {"Sub", subtract, "Sub"},
    {"ElementwiseMultiply", combine, "Mul"},
    {"DotProduct", combine, "Mul"}, /* despite its name, it sums nothing */
    {"ReduceSum", reduce, "ReduceSum"},
    {"ReduceMean", reduce, "ReduceMean"},
    {"FmOrder2", second_order, NULL},
    {"Interaction", interaction, NULL},
    {"BinaryCrossEntropyLoss", loss, "Sigmoid"},
    {"MultiCrossEntropyLoss", loss, "Sigmoid"},
    {"CrossEntropyLoss", loss, "Softmax"},
    {0},
};
