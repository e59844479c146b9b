/* fit.c: changes a model to suit its config, before it is compiled. What cannot be made to suit is
 * left as it is, for wk_graph_check to explain. */
#include "openvino/network.h"

#include <inttypes.h>

static const wk_port *find_port(const wk_port *ports, size_t count, const char *name)
{
    size_t index = wk_port_find(ports, count, name);
    return index < count ? &ports[index] : NULL;
}

/* The others are flat, whatever their config's dims say. Accepts NULL, for one that is not listed.
 */
static bool follows_dims(const wk_port *port)
{
    return !port || (!port->ragged && port->origin == WK_FROM_REQUESTS);
}

/* ---- Types ---- */

static wk_error *set_input_type(const ov_preprocess_prepostprocessor_t *steps, const wk_port *port)
{
    ov_preprocess_input_info_t *input = NULL;
    ov_preprocess_input_tensor_info_t *tensor = NULL;
    WK_TRY(WK_OV(preprocess_prepostprocessor_get_input_info_by_name(steps, port->name, &input)));
    wk_error *err = WK_OV(preprocess_input_info_get_tensor_info(input, &tensor));
    if (!err)
        err = WK_OV(preprocess_input_tensor_info_set_element_type(tensor, wk_ov_type(port->type)));
    wk_ov.preprocess_input_tensor_info_free(tensor);
    wk_ov.preprocess_input_info_free(input);
    return err;
}

static wk_error *set_output_type(const ov_preprocess_prepostprocessor_t *steps, const wk_port *port)
{
    ov_preprocess_output_info_t *output = NULL;
    ov_preprocess_output_tensor_info_t *tensor = NULL;
    WK_TRY(WK_OV(preprocess_prepostprocessor_get_output_info_by_name(steps, port->name, &output)));
    wk_error *err = WK_OV(preprocess_output_info_get_tensor_info(output, &tensor));
    if (!err)
        err = WK_OV(preprocess_output_set_element_type(tensor, wk_ov_type(port->type)));
    wk_ov.preprocess_output_tensor_info_free(tensor);
    wk_ov.preprocess_output_info_free(output);
    return err;
}

static wk_error *convert_side(const ov_preprocess_prepostprocessor_t *steps,
                              const wk_signature *wish, const wk_graph_side *side, bool is_input,
                              bool *converts)
{
    const wk_port *ports = is_input ? wish->inputs : wish->outputs;
    for (size_t i = 0; i < (is_input ? wish->input_count : wish->output_count); i++) {
        const wk_port *port = &ports[i];
        const wk_graph_tensor *tensor = wk_graph_find(side, port->name);
        if (!tensor || tensor->type == port->type || !port->element_size ||
            port->type == WK_TYPE_FP64)
            continue;
        WK_HOST_LOG(INFO, "model '%s': %s '%s' is converted, since the file does not have it as %s",
                    wish->model, is_input ? "input" : "output", port->name,
                    wk_type_name(port->type));
        WK_TRY(is_input ? set_input_type(steps, port) : set_output_type(steps, port));
        *converts = true;
    }
    return NULL;
}

static wk_error *convert_types(wk_ov_network *network, const wk_signature *wish,
                               const wk_graph *graph)
{
    ov_preprocess_prepostprocessor_t *steps = NULL;
    ov_model_t *converted = NULL;
    bool converts = false;
    WK_TRY(WK_OV(preprocess_prepostprocessor_create(network->source, &steps)));
    wk_error *err = convert_side(steps, wish, &graph->inputs, true, &converts);
    if (!err)
        err = convert_side(steps, wish, &graph->outputs, false, &converts);
    if (!err && converts)
        err = WK_OV(preprocess_prepostprocessor_build(steps, &converted));
    wk_ov.preprocess_prepostprocessor_free(steps);
    if (converted) {
        wk_ov.model_free(network->source);
        network->source = converted;
    }
    return wk_error_wrap(err, "cannot convert the tensors of model '%s' to its config's types",
                         wish->model);
}

/* ---- Shapes ---- */

static wk_ov_range range_of(int64_t dim)
{
    return dim < 0 ? (wk_ov_range){0, -1} : (wk_ov_range){dim, dim};
}

/* The file's own, which unlike the graph's may have bounds, such as 1 to 512. */
static wk_error *read_ranges(const ov_model_t *model, const wk_graph_tensor *tensor,
                             wk_ov_range *dims)
{
    ov_output_const_port_t *port = NULL;
    wk_ov_partial_shape shape = {0};
    WK_TRY(WK_OV(model_const_input_by_name(model, tensor->name, &port)));
    wk_error *err = WK_OV(port_get_partial_shape(port, &shape));
    if (!err)
        memcpy(dims, shape.dims, tensor->rank * sizeof *dims);
    wk_ov.partial_shape_free(&shape);
    wk_ov.output_const_port_free(port);
    return err;
}

/* `rows` is the inputs' first dimension: -1 for any, or 0 if the model does not batch. */
static wk_error *reshape(const wk_ov_network *network, const wk_ov_options *options,
                         const wk_signature *wish, int64_t rows, wk_graph *graph)
{
    wk_arena *arena = &graph->arena;
    const char **names = (const char **)wk_arena_array(arena, graph->inputs.count, sizeof *names);
    wk_ov_partial_shape *shapes = wk_arena_array(arena, graph->inputs.count, sizeof *shapes);
    if (!names || !shapes)
        return wk_error_no_memory();
    size_t count = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const wk_graph_tensor *tensor = &graph->inputs.tensors[i];
        const wk_port *port = find_port(wish->inputs, wish->input_count, tensor->name);
        bool is_given = port && (tensor->any_rank || tensor->rank == port->rank);
        bool replaces = is_given && (options->reshapes || tensor->any_rank);
        size_t rank = replaces ? port->rank : tensor->rank;
        if (!follows_dims(port) || rank == 0 || (port && !is_given))
            continue;
        wk_ov_range *dims = wk_arena_array(arena, rank, sizeof *dims);
        if (!dims)
            return wk_error_no_memory();
        for (size_t j = 0; replaces && j < rank; j++)
            dims[j] = range_of(port->dims[j]);
        if (!replaces)
            WK_TRY(read_ranges(network->source, tensor, dims));
        if (rows)
            dims[0] = range_of(rows);
        names[count] = tensor->name;
        shapes[count++] = (wk_ov_partial_shape){range_of((int64_t)rank), dims};
    }
    if (count)
        WK_TRY(wk_ov_check(wk_ov.model_reshape(network->source, names, shapes, count),
                           WK_INVALID_ARG));
    return wk_ov_network_describe(network, wish, graph);
}

/* A graph that has the number of rows among its constants keeps it in its outputs. */
static bool takes_any_rows(const wk_signature *wish, const wk_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const wk_graph_tensor *tensor = &graph->outputs.tensors[i];
        const wk_port *port = find_port(wish->outputs, wish->output_count, tensor->name);
        if ((port || !wish->output_count) && follows_dims(port) && tensor->rank &&
            tensor->dims[0] != -1)
            return false;
    }
    return true;
}

/* To its callers, a model whose batches are padded takes any number of rows. */
static void hide_rows(wk_graph_side *side, int64_t rows)
{
    for (size_t i = 0; i < side->count; i++)
        if (side->tensors[i].rank && side->tensors[i].dims[0] == rows)
            side->tensors[i].dims[0] = -1;
}

static wk_error *fit_rows(wk_ov_network *network, const wk_ov_options *options,
                          const wk_signature *wish, wk_graph *graph)
{
    int64_t rows = wish->max_batch_size;
    if (rows > 1 && !options->fixes_batch) {
        wk_error *err = reshape(network, options, wish, -1, graph);
        bool suits = !err && takes_any_rows(wish, graph);
        wk_error_free(err);
        if (suits)
            return NULL;
        WK_HOST_LOG(INFO,
                    "model '%s' cannot vary its batch size, so batches are padded to %" PRId64,
                    wish->model, rows);
    }
    wk_error *err = reshape(network, options, wish, rows, graph);
    WK_TRY(wk_error_wrap(err,
                         "model '%s' cannot take batches of %" PRId64 "; give the file's whole "
                         "shapes in dims, with a max_batch_size of 0",
                         wish->model, rows));
    network->fixed_rows = rows;
    hide_rows(&graph->inputs, rows);
    hide_rows(&graph->outputs, rows);
    return NULL;
}

/* In a model that batches, Triton lets an input's dims say -1 where the file has a size. */
static void allow_looser_dims(const wk_signature *wish, wk_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        wk_graph_tensor *tensor = &graph->inputs.tensors[i];
        const wk_port *port = find_port(wish->inputs, wish->input_count, tensor->name);
        for (size_t j = 1; port && port->rank == tensor->rank && j < port->rank; j++)
            if (port->dims[j] == -1)
                tensor->dims[j] = -1;
    }
}

wk_error *wk_ov_network_fit(wk_ov_network *network, const wk_ov_options *options,
                            const wk_signature *wish, wk_graph *graph)
{
    WK_TRY(wk_ov_network_describe(network, wish, graph));
    WK_TRY(convert_types(network, wish, graph));
    if (wish->max_batch_size > 0) {
        WK_TRY(fit_rows(network, options, wish, graph));
        allow_looser_dims(wish, graph);
        return NULL;
    }
    if (options->fixes_batch)
        WK_HOST_LOG(WARN,
                    "model '%s': ENABLE_BATCH_PADDING and SKIP_OV_DYNAMIC_BATCHSIZE have no effect "
                    "without a max_batch_size",
                    wish->model);
    if (!options->reshapes)
        return wk_ov_network_describe(network, wish, graph);
    return wk_error_wrap(reshape(network, options, wish, 0, graph),
                         "model '%s' cannot take its config's dims, as RESHAPE_IO_LAYERS asks",
                         wish->model);
}
