/* describe.c: reads the names, types and shapes of a model's inputs and outputs. */
#include "openvino/network.h"

/* The engine has the same calls for both sides. */
typedef struct {
    const char *role;
    wk_ov_status (*count)(const ov_model_t *, size_t *);
    wk_ov_status (*by_index)(const ov_model_t *, size_t, ov_output_const_port_t **);
    wk_ov_status (*by_name)(const ov_model_t *, const char *, ov_output_const_port_t **);
    const wk_port *wished;
    size_t wished_count;
} tensor_list;

static void set_type(wk_graph_tensor *tensor, wk_type type)
{
    tensor->type = type == WK_TYPE_FP64 || type == WK_TYPE_BYTES ? WK_TYPE_INVALID : type;
    tensor->foreign = type == WK_TYPE_FP64
                          ? "FP64 (OpenVINO computes it as FP32; ask for TYPE_FP32)"
                      : type == WK_TYPE_BYTES ? "a string tensor"
                                              : "of an element type that the protocol lacks";
}

static wk_error *read_tensor(const ov_output_const_port_t *port, const char *name, wk_arena *arena,
                             wk_graph_tensor *tensor)
{
    wk_ov_enum type = 0;
    wk_ov_partial_shape shape = {0};
    WK_TRY(WK_OV(port_get_element_type(port, &type)));
    WK_TRY(WK_OV(port_get_partial_shape(port, &shape)));
    set_type(tensor, wk_ov_wire_type(type));
    tensor->name = wk_arena_text(arena, wk_str_of(name));
    tensor->any_rank = shape.rank.min != shape.rank.max;
    tensor->rank = tensor->any_rank ? 0 : (size_t)shape.rank.max;
    tensor->dims = wk_arena_array(arena, tensor->rank, sizeof *tensor->dims);
    for (size_t i = 0; tensor->dims && i < tensor->rank; i++) {
        wk_ov_range dim = shape.dims[i];
        tensor->dims[i] = dim.min == dim.max && dim.max > 0 ? dim.max : -1;
    }
    wk_ov.partial_shape_free(&shape);
    return tensor->name && tensor->dims ? NULL : wk_error_no_memory();
}

static bool has_first_name(const ov_output_const_port_t *port, const char *name)
{
    char *first = NULL;
    bool is_it = wk_ov.port_get_any_name(port, &first) == 0 && strcmp(first, name) == 0;
    wk_ov.free(first);
    return is_it;
}

/* Whether `alias` is a name of the tensor whose first name is `name`. */
static bool is_alias(const ov_model_t *model, const tensor_list *list, const char *alias,
                     const char *name)
{
    ov_output_const_port_t *port = NULL;
    bool is_it = list->by_name(model, alias, &port) == 0 && has_first_name(port, name);
    wk_ov.output_const_port_free(port);
    return is_it;
}

static bool has_name(const wk_graph_side *side, const char *name)
{
    for (size_t i = 0; i < side->count; i++)
        if (strcmp(side->tensors[i].name, name) == 0)
            return true;
    return false;
}

/* Adds the tensor under each of its names that the config uses, or else under its first. */
static wk_error *add_tensor(const ov_model_t *model, const tensor_list *list,
                            const ov_output_const_port_t *port, const char *name, wk_arena *arena,
                            wk_graph_side *side)
{
    bool is_named = false;
    for (size_t i = 0; i < list->wished_count; i++) {
        const char *alias = list->wished[i].name;
        if (!is_alias(model, list, alias, name))
            continue;
        is_named = true;
        if (!has_name(side, alias))
            WK_TRY(read_tensor(port, alias, arena, &side->tensors[side->count++]));
    }
    return is_named || has_name(side, name)
               ? NULL
               : read_tensor(port, name, arena, &side->tensors[side->count++]);
}

static wk_error *read_list(const ov_model_t *model, const tensor_list *list, wk_arena *arena,
                           wk_graph_side *side)
{
    size_t count = 0;
    WK_TRY(wk_ov_check(list->count(model, &count), WK_INTERNAL));
    side->count = 0;
    side->tensors = wk_arena_array(arena, count + list->wished_count, sizeof *side->tensors);
    if (!side->tensors)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        ov_output_const_port_t *port = NULL;
        char *name = NULL;
        WK_TRY(wk_ov_check(list->by_index(model, i, &port), WK_INTERNAL));
        wk_error *err = wk_ov.port_get_any_name(port, &name) == 0
                            ? add_tensor(model, list, port, name, arena, side)
                            : wk_errorf(WK_INVALID_ARG,
                                        "%s %zu of the model has no name; give its tensor one with "
                                        "set_names, and save the model again",
                                        list->role, i);
        wk_ov.free(name);
        wk_ov.output_const_port_free(port);
        WK_TRY(err);
    }
    wk_graph_sort(side);
    return NULL;
}

wk_error *wk_ov_network_describe(const wk_ov_network *network, const wk_signature *wish,
                                 wk_graph *graph)
{
    tensor_list inputs = {.role = "input",
                          .count = wk_ov.model_inputs_size,
                          .by_index = wk_ov.model_const_input_by_index,
                          .by_name = wk_ov.model_const_input_by_name,
                          .wished = wish->inputs,
                          .wished_count = wish->input_count};
    tensor_list outputs = {.role = "output",
                           .count = wk_ov.model_outputs_size,
                           .by_index = wk_ov.model_const_output_by_index,
                           .by_name = wk_ov.model_const_output_by_name,
                           .wished = wish->outputs,
                           .wished_count = wish->output_count};
    WK_TRY(read_list(network->source, &inputs, &graph->arena, &graph->inputs));
    return read_list(network->source, &outputs, &graph->arena, &graph->outputs);
}

static bool has_fixed_shape(const ov_output_const_port_t *handle, const wk_port *port, bool batches)
{
    wk_ov_partial_shape shape = {0};
    bool is_fixed = wk_ov.port_get_partial_shape(handle, &shape) == 0 &&
                    shape.rank.min == shape.rank.max && shape.rank.max == (int64_t)port->rank;
    for (size_t i = 0; is_fixed && i < port->rank; i++) {
        int64_t dim = i == 0 && batches ? 1 : port->dims[i];
        is_fixed = shape.dims[i].min == dim && shape.dims[i].max == dim;
    }
    wk_ov.partial_shape_free(&shape);
    return is_fixed;
}

/* A tensor that the config lists under several names has one place for all of them. */
static bool is_listed_again(const wk_ov_network *network, const wk_signature *signature,
                            const ov_output_const_port_t *handle)
{
    char *name = NULL;
    size_t count = 0;
    if (wk_ov.port_get_any_name(handle, &name) != 0)
        return true;
    for (size_t i = 0; i < signature->output_count; i++) {
        ov_output_const_port_t *other = NULL;
        if (wk_ov.compiled_model_output_by_name(network->compiled, signature->outputs[i].name,
                                                &other) == 0)
            count += has_first_name(other, name);
        wk_ov.output_const_port_free(other);
    }
    wk_ov.free(name);
    return count != 1;
}

void wk_ov_network_settle_outputs(const wk_ov_network *network, wk_signature *signature)
{
    for (size_t i = 0; i < signature->output_count; i++) {
        wk_port *port = &signature->outputs[i];
        ov_output_const_port_t *handle = NULL;
        port->foreseen =
            port->foreseen && signature->max_batch_size <= 1 &&
            wk_ov.compiled_model_output_by_name(network->compiled, port->name, &handle) == 0 &&
            has_fixed_shape(handle, port, signature->max_batch_size > 0) &&
            !is_listed_again(network, signature, handle);
        wk_ov.output_const_port_free(handle);
    }
}
