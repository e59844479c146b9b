/* translate.c: the dense file has no header, only each layer's floats in turn. So its size is all
 * that tells whether it belongs to the network. */
#include "hugectr/translate.h"

#include "base/file.h"
#include "hugectr/layers.h"

#include <inttypes.h>

#define MAX_DENSE_BYTES ((size_t)INT32_MAX)

static const wk_ctr_layer *const all_layers[] = {
    wk_ctr_weighted_layers,
    wk_ctr_plain_layers,
    wk_ctr_shaping_layers,
};

static wk_error *translate_layer(wk_ctr_builder *builder)
{
    const char *type = NULL;
    WK_TRY(wk_ctr_json_text(json_object_get(builder->layer, "type"), "type", &type));
    for (size_t i = 0; i < WK_COUNT_OF(all_layers); i++)
        for (const wk_ctr_layer *layer = all_layers[i]; layer->type; layer++)
            if (strcmp(layer->type, type) == 0)
                return layer->translate(builder, layer->variant);
    wk_error *err = wk_errorf(WK_UNSUPPORTED, "whelk has no dense layer of this type");
    for (size_t i = 0; i < WK_COUNT_OF(all_layers); i++)
        for (const wk_ctr_layer *layer = all_layers[i]; layer->type; layer++)
            err = wk_error_append(err, "%s%s", layer == all_layers[0] ? ". It has " : ", ",
                                  layer->type);
    return err;
}

static wk_error *describe(wk_signature *ports, wk_port *port, const wk_ctr_flow *flow)
{
    wk_onnx_name name = wk_onnx_name_of(flow->value);
    *port = (wk_port){.type = WK_TYPE_FP32, .element_size = sizeof(float), .rank = flow->rank};
    port->name = wk_arena_text(&ports->arena, wk_str_of(name.text));
    port->dims = wk_arena_copy(&ports->arena, flow->dims, sizeof flow->dims);
    if (!port->name || !port->dims)
        return wk_error_no_memory();
    port->dims[0] = -1;
    return NULL;
}

static wk_error *add_input(wk_ctr_builder *builder, wk_signature *ports, wk_ctr_flow flow)
{
    if (wk_ctr_elements(&flow)) {
        flow.dims[0] = -1;
        flow.value = wk_onnx_input(&builder->writer, flow.dims, flow.rank);
        flow.dims[0] = 1;
        WK_TRY(describe(ports, &ports->inputs[ports->input_count++], &flow));
    }
    builder->flows[builder->flow_count++] = flow;
    return NULL;
}

static wk_error *add_inputs(wk_ctr_builder *builder, const wk_ctr_network *network,
                            wk_signature *ports)
{
    builder->flow_capacity = (uint32_t)network->table_count + 1;
    builder->flows = wk_arena_array(&builder->arena, builder->flow_capacity, sizeof(wk_ctr_flow));
    ports->inputs = wk_arena_array(&ports->arena, builder->flow_capacity, sizeof(wk_port));
    if (!builder->flows || !ports->inputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < network->table_count; i++) {
        const wk_ctr_embedding *table = &network->embeddings[i];
        WK_TRY(add_input(builder, ports,
                         (wk_ctr_flow){table->name, 0, {1, table->slots, table->width}, 3}));
    }
    return add_input(builder, ports,
                     (wk_ctr_flow){network->dense_name, 0, {1, network->dense_width}, 2});
}

/* A network that was written for inference has no loss, and ends with what it predicts. */
static wk_error *predict_last_top(wk_ctr_builder *builder, const wk_ctr_network *network)
{
    if (!builder->layer)
        return wk_errorf(WK_INVALID_ARG, "'%s' has no layer after its tables", network->path);
    wk_ctr_flow last = builder->flows[builder->flow_count - 1];
    last.value = WK_ONNX(&builder->writer, "Identity", (last.value), {0}); /* it may be an input */
    return wk_ctr_predict(builder, last);
}

static wk_error *add_output(wk_ctr_builder *builder, const wk_ctr_network *network,
                            wk_signature *ports)
{
    if (!builder->prediction.value)
        WK_TRY(predict_last_top(builder, network));
    ports->outputs = wk_arena_alloc(&ports->arena, sizeof *ports->outputs);
    if (!ports->outputs)
        return wk_error_no_memory();
    ports->output_count = 1;
    WK_TRY(describe(ports, ports->outputs, &builder->prediction));
    wk_onnx_output(&builder->writer, builder->prediction.value, ports->outputs->dims, 2);
    return NULL;
}

static wk_error *read_files(wk_ctr_builder *builder)
{
    WK_TRY(wk_file_read(builder->dense_file, MAX_DENSE_BYTES, &builder->weights));
    builder->statistics_file = wk_arena_textf(&builder->arena, "%s.ntp.json", builder->dense_file);
    if (!builder->statistics_file)
        return wk_error_no_memory();
    if (wk_path_is_absent(builder->statistics_file))
        return NULL;
    return wk_ctr_json_load(builder->statistics_file, &builder->statistics);
}

static wk_error *check_all_taken(const wk_ctr_builder *builder, const wk_ctr_network *network)
{
    size_t entries = json_array_size(json_object_get(builder->statistics, "layers"));
    if (builder->floats_taken * sizeof(float) != builder->weights.len)
        return wk_errorf(
            WK_INVALID_ARG,
            "'%s' has %zu bytes; expected %" PRIu64 ", for the %" PRIu64 " weights of '%s'",
            builder->dense_file, builder->weights.len, builder->floats_taken * sizeof(float),
            builder->floats_taken, network->path);
    if (entries > builder->statistics_taken)
        return wk_errorf(WK_INVALID_ARG, "'%s' has %zu layers, but '%s' has %zu of BatchNorm",
                         builder->statistics_file, entries, network->path,
                         builder->statistics_taken);
    return NULL;
}

static wk_error *build(wk_ctr_builder *builder, const wk_ctr_network *network, wk_signature *ports)
{
    WK_TRY(read_files(builder));
    WK_TRY(add_inputs(builder, network, ports));
    for (size_t i = network->first_dense_layer; i < json_array_size(network->layers); i++) {
        builder->layer = json_array_get(network->layers, i);
        WK_TRY(wk_ctr_network_blame(network, i, translate_layer(builder)));
    }
    WK_TRY(check_all_taken(builder, network));
    return add_output(builder, network, ports);
}

wk_error *wk_ctr_translate(const wk_ctr_network *network, const char *model, const char *dense_file,
                           wk_signature *ports, wk_buf *onnx)
{
    wk_ctr_builder builder = {.model = model, .dense_file = dense_file};
    ports->model = model;
    wk_error *err = build(&builder, network, ports);
    wk_buf_fini(&builder.weights);
    if (!err)
        err = wk_error_wrap(wk_onnx_finish(&builder.writer, onnx), "'%s'", network->path);
    wk_onnx_writer_fini(&builder.writer);
    json_decref(builder.statistics);
    wk_arena_fini(&builder.arena);
    return err;
}
