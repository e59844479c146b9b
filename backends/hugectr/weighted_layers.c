/* weighted_layers.c: the layers that take weights from the dense file, each in the file's order.
 * Every take is a statement of its own, since C does not order a call's arguments. */
#include "hugectr/layers.h"

#include "kit/host.h"

#include <inttypes.h>
#include <math.h>

#define MAX_CROSSES 1024

static wk_onnx_value product(wk_ctr_builder *builder, const wk_ctr_flow *flow, wk_onnx_value matrix,
                             wk_onnx_value bias)
{
    wk_onnx_writer *writer = &builder->writer;
    if (bias && flow->rank == 2)
        return WK_ONNX(writer, "Gemm", (flow->value, matrix, bias), {0});
    wk_onnx_value bare = WK_ONNX(writer, "MatMul", (flow->value, matrix), {0});
    return bias ? WK_ONNX(writer, "Add", (bare, bias), {0}) : bare;
}

/* The file has the bias also where it is not used. */
static void connect(wk_ctr_builder *builder, wk_ctr_flow *flow, int64_t width, bool has_bias)
{
    wk_onnx_value matrix = wk_ctr_matrix(builder, wk_ctr_width(flow), width);
    wk_onnx_value bias = 0;
    if (has_bias)
        bias = wk_ctr_vector(builder, width);
    else
        wk_ctr_take(builder, width);
    flow->value = product(builder, flow, matrix, bias);
    flow->dims[flow->rank - 1] = width;
}

static wk_error *activate(wk_ctr_builder *builder, wk_ctr_flow *flow, const json_t *given,
                          const char *usual)
{
    const char *name = usual;
    if (given)
        WK_TRY(wk_ctr_json_text(given, "activation", &name));
    if (strcmp(name, "Relu") == 0)
        flow->value = WK_ONNX(&builder->writer, "Relu", (flow->value), {0});
    else if (strcmp(name, "None") != 0)
        return wk_errorf(WK_UNSUPPORTED, "its activation is '%s'; expected Relu or None", name);
    return NULL;
}

/* A fused one may have more bottoms and tops, which only training uses. */
static wk_error *inner_product(wk_ctr_builder *builder, const char *activation)
{
    wk_ctr_flow flow;
    int64_t width = 0;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    WK_TRY(wk_ctr_json_size(json_object_get(builder->layer, "fc_param"), "num_output", 1, &width));
    connect(builder, &flow, width, true);
    if (activation)
        WK_TRY(activate(builder, &flow, json_object_get(builder->layer, "activation"), activation));
    return wk_ctr_top(builder, 0, flow);
}

/* A stage's own entry of a list, if there is one; else what is given for all, or NULL. */
static wk_error *for_stage(const json_t *parameters, const char *each, const char *all,
                           size_t stage, const json_t **out)
{
    const json_t *list = json_object_get(parameters, each);
    size_t stages = json_array_size(json_object_get(parameters, "num_outputs"));
    size_t count = json_array_size(list);
    *out = count ? json_array_get(list, stage) : json_object_get(parameters, all);
    if (!count || count == stages)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "'%s' has %zu entries, and 'num_outputs' %zu", each, count,
                     stages);
}

static wk_error *perceptron(wk_ctr_builder *builder, const char *activation)
{
    const json_t *parameters = json_object_get(builder->layer, "mlp_param");
    const json_t *widths = json_object_get(parameters, "num_outputs");
    wk_ctr_flow flow;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    for (size_t i = 0; i == 0 || i < json_array_size(widths); i++) {
        const json_t *given = NULL;
        int64_t width = 0;
        bool has_bias = true;
        WK_TRY(wk_ctr_json_whole(json_array_get(widths, i), "num_outputs", 1, &width));
        WK_TRY(for_stage(parameters, "biases", "use_bias", i, &given));
        if (given)
            WK_TRY(wk_ctr_json_switch(given, "use_bias", &has_bias));
        connect(builder, &flow, width, has_bias);
        WK_TRY(for_stage(parameters, "activations", "activation", i, &given));
        WK_TRY(activate(builder, &flow, given, activation));
    }
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *cross(wk_ctr_builder *builder, const char *unused)
{
    (void)unused;
    wk_onnx_writer *writer = &builder->writer;
    const json_t *parameters = json_object_get(builder->layer, "mc_param");
    wk_ctr_flow flow;
    int64_t count = 0;
    int64_t projection = 0;
    WK_TRY(wk_ctr_bottom_of_rank(builder, 0, 2, &flow));
    WK_TRY(wk_ctr_json_size(parameters, "num_layers", 1, &count));
    if (count > MAX_CROSSES)
        return wk_errorf(WK_UNSUPPORTED, "'num_layers' is %" PRId64 "; the most is %d", count,
                         MAX_CROSSES);
    if (json_object_get(parameters, "projection_dim"))
        WK_TRY(wk_ctr_json_size(parameters, "projection_dim", 0, &projection));
    wk_onnx_value first = flow.value;
    int64_t width = wk_ctr_width(&flow);
    for (int64_t i = 0; i < count; i++) {
        wk_ctr_flow factor = flow;
        factor.value =
            product(builder, &flow, wk_ctr_matrix(builder, width, WK_MAX(projection, 1)), 0);
        factor.dims[1] = projection;
        if (projection)
            connect(builder, &factor, width, true);
        wk_onnx_value crossed = WK_ONNX(writer, "Mul", (first, factor.value), {0});
        if (!projection) {
            wk_onnx_value bias = wk_ctr_vector(builder, width);
            crossed = WK_ONNX(writer, "Add", (crossed, bias), {0});
        }
        flow.value = WK_ONNX(writer, "Add", (crossed, flow.value), {0});
    }
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *weight_multiply(wk_ctr_builder *builder, const char *operator_name)
{
    const json_t *dims = json_object_get(builder->layer, "weight_dims");
    wk_ctr_flow flow;
    int64_t slots = 0;
    int64_t width = 0;
    WK_TRY(wk_ctr_bottom_of_rank(builder, 0, 2, &flow));
    WK_TRY(wk_ctr_json_whole(json_array_get(dims, 0), "weight_dims", 1, &slots));
    WK_TRY(wk_ctr_json_whole(json_array_get(dims, 1), "weight_dims", 1, &width));
    if (slots != wk_ctr_width(&flow))
        return wk_errorf(WK_INVALID_ARG, "'weight_dims' starts with %" PRId64 ", but '%s' is %s",
                         slots, flow.name, wk_ctr_shape_text(&flow).text);
    WK_TRY(wk_ctr_reshape(builder, &flow, (int64_t[]){slots, 1}, 2));
    wk_onnx_value matrix = wk_ctr_matrix(builder, slots, width);
    flow.value = WK_ONNX(&builder->writer, operator_name, (flow.value, matrix), {0});
    flow.dims[2] = width;
    WK_TRY(wk_ctr_reshape(builder, &flow, &(int64_t){slots * width}, 1));
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *read_epsilon(const wk_ctr_builder *builder, const char *key, double *out)
{
    return wk_ctr_json_real(json_object_get(json_object_get(builder->layer, key), "eps"), "eps",
                            out);
}

/* *out is NULL if there is no file of statistics. */
static wk_error *next_statistics(wk_ctr_builder *builder, size_t width, const json_t **out)
{
    size_t index = builder->statistics_taken++;
    *out = json_array_get(json_object_get(builder->statistics, "layers"), index);
    if (!builder->statistics && index == 0)
        WK_HOST_LOG(WARN,
                    "model '%s': there is no '%s', so its BatchNorm layers use mean 0 and variance "
                    "1, and its scores will differ from those of training. Copy that file there",
                    builder->model, builder->statistics_file);
    size_t means = json_array_size(json_object_get(*out, "mean"));
    size_t variances = json_array_size(json_object_get(*out, "var"));
    if (!builder->statistics || (means == width && variances == width))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "entry %zu of 'layers' in '%s' has %zu means and %zu variances; expected %zu",
                     index, builder->statistics_file, means, variances, width);
}

/* To a scale and a shift for each column, in place of gamma and beta. */
static wk_error *fold(const json_t *statistics, double epsilon, size_t width, float *weights)
{
    for (size_t i = 0; i < width; i++) {
        double mean = 0;
        double variance = 1;
        if (statistics) {
            WK_TRY(wk_ctr_json_real(json_array_get(json_object_get(statistics, "mean"), i), "mean",
                                    &mean));
            WK_TRY(wk_ctr_json_real(json_array_get(json_object_get(statistics, "var"), i), "var",
                                    &variance));
        }
        if (variance + epsilon <= 0)
            return wk_errorf(WK_INVALID_ARG, "variance %zu is %g", i, variance);
        double scale = weights[i] / sqrt(variance + epsilon);
        weights[i] = (float)scale;
        weights[width + i] = (float)(weights[width + i] - mean * scale);
    }
    return NULL;
}

static wk_error *batch_norm(wk_ctr_builder *builder, const char *key)
{
    wk_onnx_writer *writer = &builder->writer;
    const json_t *statistics = NULL;
    wk_ctr_flow flow;
    double epsilon = 0;
    WK_TRY(wk_ctr_bottom_of_rank(builder, 0, 2, &flow));
    WK_TRY(read_epsilon(builder, key, &epsilon));
    int64_t width = wk_ctr_width(&flow);
    WK_TRY(next_statistics(builder, (size_t)width, &statistics));
    const float *given = wk_ctr_take(builder, 2 * width);
    if (!given)
        return wk_ctr_top(builder, 0, flow);
    float *weights = wk_arena_copy(&builder->arena, given, 2 * (size_t)width * sizeof *given);
    if (!weights)
        return wk_error_no_memory();
    WK_TRY(wk_error_wrap(fold(statistics, epsilon, (size_t)width, weights), "'%s'",
                         builder->statistics_file));
    wk_onnx_value scale = wk_onnx_floats(writer, weights, &width, 1);
    wk_onnx_value shift = wk_onnx_floats(writer, weights + width, &width, 1);
    flow.value = WK_ONNX(writer, "Mul", (flow.value, scale), {0});
    flow.value = WK_ONNX(writer, "Add", (flow.value, shift), {0});
    return wk_ctr_top(builder, 0, flow);
}

static wk_error *layer_norm(wk_ctr_builder *builder, const char *key)
{
    wk_ctr_flow flow;
    double epsilon = 0;
    WK_TRY(wk_ctr_bottom(builder, 0, &flow));
    WK_TRY(read_epsilon(builder, key, &epsilon));
    wk_onnx_value gamma = wk_ctr_vector(builder, wk_ctr_width(&flow));
    wk_onnx_value beta = wk_ctr_vector(builder, wk_ctr_width(&flow));
    flow.value = WK_ONNX(&builder->writer, "LayerNormalization", (flow.value, gamma, beta),
                         {.name = "epsilon", .real = &(float){(float)epsilon}});
    return wk_ctr_top(builder, 0, flow);
}

const wk_ctr_layer wk_ctr_weighted_layers[] = {
    {"InnerProduct", inner_product, NULL},
    {"FusedInnerProduct", inner_product, "Relu"},
    {"MLP", perceptron, "Relu"},
    {"MultiCross", cross, NULL},
    {"WeightMultiply", weight_multiply, "Mul"},
    {"BatchNorm", batch_norm, "bn_param"},
    {"LayerNorm", layer_norm, "ln_param"},
    {0},
};
