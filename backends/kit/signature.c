/* signature.c: the server validates a config only after the backend has seen it, so whatever
 * gathering and scattering rely on is checked here. */
#include "kit/signature.h"

static const char *const origin_names[] = {
    [WK_FROM_ELEMENT_COUNT] = "BATCH_ELEMENT_COUNT",
    [WK_FROM_ACCUMULATED_COUNT] = "BATCH_ACCUMULATED_ELEMENT_COUNT",
    [WK_FROM_ACCUMULATED_COUNT_WITH_ZERO] = "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO",
    [WK_FROM_MAX_COUNT_AS_SHAPE] = "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE",
    [WK_FROM_ITEM_SHAPE] = "BATCH_ITEM_SHAPE",
    [WK_FROM_ITEM_SHAPE_FLATTEN] = "BATCH_ITEM_SHAPE_FLATTEN",
};

static const struct {
    const char *key;
    wk_type type;
} control_types[] = {
    {"int32_false_true", WK_TYPE_INT32},
    {"fp32_false_true", WK_TYPE_FP32},
    {"bool_false_true", WK_TYPE_BOOL},
};

const char *wk_type_config_name(wk_type type)
{
    if (type == WK_TYPE_INVALID)
        return "INVALID";
    return type == WK_TYPE_BYTES ? "STRING" : wk_type_name(type);
}

size_t wk_port_find(const wk_port *ports, size_t count, const char *name)
{
    size_t i = 0;
    while (i < count && strcmp(ports[i].name, name) != 0)
        i++;
    return i;
}

static wk_type type_of(const json_t *entry)
{
    wk_str rest = wk_str_of(wk_json_text(entry, "data_type"));
    wk_str_cut(&rest, '_');
    return wk_str_eq(rest, WK_STR("STRING")) ? WK_TYPE_BYTES : wk_type_from_name(rest);
}

static const char *text_at(const json_t *array, size_t index)
{
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

/* Leaves room for `rank` dims after the batch dimension, if the model has one. */
static wk_error *init_port(wk_signature *signature, wk_port *port, const char *name, wk_type type,
                           size_t rank)
{
    port->name = wk_arena_text(&signature->arena, wk_str_of(name));
    port->type = type;
    port->element_size = wk_type_size(type);
    port->rank = rank + (signature->max_batch_size > 0);
    port->dims = wk_arena_array(&signature->arena, port->rank + 1, sizeof *port->dims);
    if (!port->name || !port->dims)
        return wk_error_no_memory();
    port->dims[0] = -1;
    return NULL;
}

static wk_error *init_shaped_port(wk_signature *signature, wk_port *port, const char *name,
                                  wk_type type, const json_t *dims)
{
    size_t rank = json_array_size(dims);
    WK_TRY(init_port(signature, port, name, type, rank));
    for (size_t i = 0; i < rank; i++)
        port->dims[port->rank - rank + i] = json_integer_value(json_array_get(dims, i));
    return NULL;
}

static wk_error *read_port(wk_signature *signature, wk_port *port, const json_t *entry)
{
    const json_t *reshape = json_object_get(entry, "reshape");
    const json_t *dims =
        reshape ? json_object_get(reshape, "shape") : json_object_get(entry, "dims");
    WK_TRY(init_shaped_port(signature, port, wk_json_text(entry, "name"), type_of(entry), dims));
    port->reshaped = reshape != NULL;
    port->optional = json_is_true(json_object_get(entry, "optional"));
    port->ragged = json_is_true(json_object_get(entry, "allow_ragged_batch"));
    return NULL;
}

static wk_error *read_control(wk_signature *signature, wk_port *port, const json_t *entry)
{
    const json_t *control = json_array_get(json_object_get(entry, "control"), 0);
    wk_type type = type_of(control);
    for (size_t i = 0; i < WK_COUNT_OF(control_types); i++)
        if (json_array_size(json_object_get(control, control_types[i].key)))
            type = control_types[i].type;
    WK_TRY(init_port(signature, port, wk_json_text(entry, "name"), type, 1));
    port->dims[port->rank - 1] = 1;
    port->control = true;
    return NULL;
}

static const json_t *states_of(const json_t *config)
{
    return json_object_get(json_object_get(config, "sequence_batching"), "state");
}

static wk_error *read_state(wk_signature *signature, wk_port *port, const json_t *entry,
                            const char *name_key)
{
    port->state = true;
    return init_shaped_port(signature, port, wk_json_text(entry, name_key), type_of(entry),
                            json_object_get(entry, "dims"));
}

static wk_error *read_state_output(wk_signature *signature, const json_t *entry)
{
    const char *name = wk_json_text(entry, "output_name");
    size_t index = wk_port_find(signature->outputs, signature->public_output_count, name);
    signature->state_count++;
    if (index == signature->public_output_count)
        return read_state(signature, &signature->outputs[signature->output_count++], entry,
                          "output_name");
    wk_port *port = &signature->outputs[index];
    port->state = true;
    if (port->type == type_of(entry))
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "'%s' is TYPE_%s as an output but TYPE_%s as a state", name,
                     wk_type_config_name(port->type), wk_type_config_name(type_of(entry)));
}

static wk_error *find_source(const wk_signature *signature, const json_t *entry, wk_port *port)
{
    const char *name = text_at(json_object_get(entry, "source_input"), 0);
    port->source = wk_port_find(signature->inputs, signature->request_input_count, name);
    if (port->source == signature->request_input_count)
        return wk_errorf(WK_INVALID_ARG, "unknown source input name '%s' for '%s'", name,
                         port->name);
    if (signature->inputs[port->source].optional)
        return wk_errorf(WK_INVALID_ARG, "source input '%s' of '%s' cannot be optional", name,
                         port->name);
    return NULL;
}

static wk_error *read_batch_input(wk_signature *signature, const json_t *entry, const char *name)
{
    wk_port *port = &signature->inputs[signature->input_count++];
    WK_TRY(init_port(signature, port, name, type_of(entry), 0));
    if (port->type != WK_TYPE_INT32 && port->type != WK_TYPE_FP32)
        return wk_errorf(WK_INVALID_ARG,
                         "batch input data type must be TYPE_INT32 or TYPE_FP32; '%s' has TYPE_%s",
                         name, wk_type_config_name(port->type));
    const char *kind = wk_json_text(entry, "kind");
    for (size_t i = WK_FROM_ELEMENT_COUNT; i < WK_COUNT_OF(origin_names); i++)
        if (strcmp(kind, origin_names[i]) == 0)
            port->origin = (wk_origin)i;
    if (port->origin == WK_FROM_REQUESTS)
        return wk_errorf(WK_INVALID_ARG, "unexpected batch input kind '%s' for '%s'", kind, name);
    WK_TRY(find_source(signature, entry, port));
    bool by_item = port->origin == WK_FROM_ITEM_SHAPE || port->origin == WK_FROM_ITEM_SHAPE_FLATTEN;
    if (by_item && signature->max_batch_size <= 0)
        return wk_errorf(WK_INVALID_ARG, "batch input '%s' is %s, which needs a max_batch_size",
                         name, kind);
    return NULL;
}

static wk_error *read_batch_output(wk_signature *signature, const json_t *entry, const char *name)
{
    size_t index = wk_port_find(signature->outputs, signature->output_count, name);
    if (index == signature->output_count)
        return wk_errorf(WK_INVALID_ARG, "unknown target output name '%s'", name);
    wk_port *port = &signature->outputs[index];
    port->ragged = true;
    WK_TRY(find_source(signature, entry, port));
    const wk_port *source = &signature->inputs[port->source];
    for (size_t i = source->rank; i < port->rank; i++)
        if (port->dims[i] < 0)
            return wk_errorf(WK_INVALID_ARG,
                             "batch output '%s' has shape %s, but its source input '%s' has only "
                             "%s to take the variable dimensions from",
                             name, wk_shape_text(port->dims, port->rank).text, source->name,
                             wk_shape_text(source->dims, source->rank).text);
    return NULL;
}

static wk_error *read_targets(wk_signature *signature, const json_t *entries,
                              wk_error *(*read)(wk_signature *, const json_t *, const char *))
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *targets = json_object_get(entry, "target_name");
        for (size_t j = 0; j < json_array_size(targets); j++)
            WK_TRY(read(signature, entry, text_at(targets, j)));
    }
    return NULL;
}

static wk_error *read_inputs(wk_signature *signature, const json_t *config)
{
    const json_t *inputs = json_object_get(config, "input");
    const json_t *batch_inputs = json_object_get(config, "batch_input");
    const json_t *sequences = json_object_get(config, "sequence_batching");
    const json_t *controls = json_object_get(sequences, "control_input");
    const json_t *states = states_of(config);
    size_t count = json_array_size(inputs) + json_array_size(controls) + json_array_size(states);
    for (size_t i = 0; i < json_array_size(batch_inputs); i++)
        count += json_array_size(json_object_get(json_array_get(batch_inputs, i), "target_name"));
    signature->inputs = wk_arena_array(&signature->arena, count, sizeof *signature->inputs);
    if (!signature->inputs)
        return wk_error_no_memory();

    for (size_t i = 0; i < json_array_size(inputs); i++)
        WK_TRY(read_port(signature, &signature->inputs[signature->input_count++],
                         json_array_get(inputs, i)));
    for (size_t i = 0; i < json_array_size(controls); i++)
        WK_TRY(read_control(signature, &signature->inputs[signature->input_count++],
                            json_array_get(controls, i)));
    for (size_t i = 0; i < json_array_size(states); i++)
        WK_TRY(read_state(signature, &signature->inputs[signature->input_count++],
                          json_array_get(states, i), "input_name"));
    signature->request_input_count = signature->input_count;
    return read_targets(signature, batch_inputs, read_batch_input);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const wk_port *)a)->name, ((const wk_port *)b)->name);
}

static wk_error *read_outputs(wk_signature *signature, const json_t *config)
{
    const json_t *outputs = json_object_get(config, "output");
    const json_t *states = states_of(config);
    size_t count = json_array_size(outputs);
    signature->outputs = wk_arena_array(&signature->arena, count + json_array_size(states),
                                        sizeof *signature->outputs);
    if (!signature->outputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++)
        WK_TRY(read_port(signature, &signature->outputs[i], json_array_get(outputs, i)));
    signature->output_count = signature->public_output_count = count;
    qsort(signature->outputs, count, sizeof *signature->outputs, by_name);
    for (size_t i = 0; i < json_array_size(states); i++)
        WK_TRY(read_state_output(signature, json_array_get(states, i)));
    return read_targets(signature, json_object_get(config, "batch_output"), read_batch_output);
}

static wk_error *check_unique(const wk_port *ports, size_t count, const char *role)
{
    for (size_t i = 0; i < count; i++)
        if (wk_port_find(ports, i, ports[i].name) < i)
            return wk_errorf(WK_INVALID_ARG, "%s '%s' is named twice", role, ports[i].name);
    return NULL;
}

wk_error *wk_signature_init(wk_signature *signature, const char *model, const json_t *config)
{
    signature->max_batch_size = wk_json_number(config, "max_batch_size");
    signature->model = wk_arena_text(&signature->arena, wk_str_of(model));
    wk_error *err = signature->model ? read_inputs(signature, config) : wk_error_no_memory();
    if (!err)
        err = read_outputs(signature, config);
    if (!err)
        err = check_unique(signature->inputs, signature->input_count, "input");
    if (!err)
        err = check_unique(signature->outputs, signature->output_count, "output");
    return wk_error_wrap(err, "unable to load model '%s'", model);
}

void wk_signature_fini(wk_signature *signature)
{
    wk_arena_fini(&signature->arena);
}
