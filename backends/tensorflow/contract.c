/* contract.c: a SavedModel's tensors are those of one signature, by their keys. A GraphDef declares
 * none, so any placeholder may be an input, and any node an output. */
#include "tensorflow/contract.h"

#include "tensorflow/complete.h"
#include "tensorflow/message.h"

enum {
    INFO_TYPE = 2,
    INFO_SHAPE = 3
};
enum {
    SHAPE_DIMS = 2,
    SHAPE_UNKNOWN_RANK = 3,
    DIM_SIZE = 1
};

#define USUAL_SIGNATURE "serving_default"

typedef struct {
    const wk_tf_session *session;
    wk_str signature_def; /* empty for a GraphDef */
    wk_graph graph;
} describer;

static wk_error *choose_signature(const wk_tf_options *options, wk_str meta, wk_str *out)
{
    const char *wanted = *options->signature ? options->signature : USUAL_SIGNATURE;
    *out = wk_tf_look_up(meta, WK_TF_SAVED_SIGNATURES, wanted);
    if (out->len)
        return NULL;
    wk_buf names = {0};
    wk_str first = {0}; /* by name, since a map has no order */
    for (wk_str entry; wk_proto_take_bytes(&meta, WK_TF_SAVED_SIGNATURES, &entry);) {
        wk_str key = wk_tf_field(entry, WK_TF_MAP_KEY);
        if (wk_str_eq(key, WK_STR(WK_TF_INIT_SIGNATURE)) ||
            wk_str_eq(key, WK_STR("__saved_model_train_op")))
            continue;
        wk_buf_addf(&names, "%s'%.*s'", names.len ? ", " : "", WK_STR_ARG(key));
        int order = first.ptr ? memcmp(key.ptr, first.ptr, WK_MIN(key.len, first.len)) : -1;
        if (order < 0 || (order == 0 && key.len < first.len)) {
            first = key;
            *out = wk_tf_field(entry, WK_TF_MAP_VALUE);
        }
    }
    wk_error *err = NULL;
    if (*options->signature || !first.ptr)
        err = wk_errorf(
            WK_INVALID_ARG, "unable to load model '%s', expected '%s' signature; it has %s",
            options->model, wanted,
            first.ptr ? wk_buf_text(&names) : "none. Pass `signatures` to tf.saved_model.save");
    else
        WK_HOST_LOG(WARN,
                    "model '%s' has no signature '" USUAL_SIGNATURE "', so '%.*s' is used; "
                    "TF_SIGNATURE_DEF chooses among %s",
                    options->model, WK_STR_ARG(first), wk_buf_text(&names));
    wk_buf_fini(&names);
    return err;
}

static void set_type(wk_graph_tensor *tensor, uint64_t type)
{
    tensor->type = wk_tf_wire_type(type);
    tensor->foreign = "of a type that the protocol lacks, such as a complex or quantized one";
}

static bool is_op(TF_Operation *node, const char *op)
{
    return node && strcmp(wk_tf.OperationOpType(node), op) == 0;
}

static wk_error *describe_entry(describer *self, wk_str entry, wk_graph_tensor *tensor)
{
    wk_str info = wk_tf_field(entry, WK_TF_MAP_VALUE);
    wk_str shape = wk_tf_field(info, INFO_SHAPE);
    tensor->name = wk_arena_text(&self->graph.arena, wk_tf_field(entry, WK_TF_MAP_KEY));
    tensor->any_rank = !wk_tf_count(info, INFO_SHAPE) || wk_tf_number(shape, SHAPE_UNKNOWN_RANK);
    tensor->dims =
        wk_arena_array(&self->graph.arena, wk_tf_count(shape, SHAPE_DIMS), sizeof *tensor->dims);
    if (!tensor->name || !tensor->dims)
        return wk_error_no_memory();
    for (wk_str dim; !tensor->any_rank && wk_proto_take_bytes(&shape, SHAPE_DIMS, &dim);)
        tensor->dims[tensor->rank++] = WK_MAX((int64_t)wk_tf_number(dim, DIM_SIZE), (int64_t)-1);
    set_type(tensor, wk_tf_number(info, INFO_TYPE));
    if (!wk_tf_field(info, WK_TF_INFO_NAME).len) {
        tensor->type = WK_TYPE_INVALID;
        tensor->foreign = "a sparse or ragged tensor";
    }
    return NULL;
}

static wk_error *describe_side(describer *self, uint32_t number, wk_graph_side *side)
{
    wk_str rest = self->signature_def;
    side->tensors =
        wk_arena_array(&self->graph.arena, wk_tf_count(rest, number), sizeof *side->tensors);
    if (!side->tensors)
        return wk_error_no_memory();
    for (wk_str entry; wk_proto_take_bytes(&rest, number, &entry);) {
        wk_graph_tensor *tensor = &side->tensors[side->count++];
        WK_TRY(describe_entry(self, entry, tensor));
        wk_str name = wk_tf_field(wk_tf_field(entry, WK_TF_MAP_VALUE), WK_TF_INFO_NAME);
        tensor->optional = number == WK_TF_SIGNATURE_INPUTS &&
                           is_op(wk_tf_session_node(self->session, name), "PlaceholderWithDefault");
    }
    wk_graph_sort(side);
    return NULL;
}

static void add_node(wk_graph_side *side, const char *name, wk_tf_output result, bool optional)
{
    wk_graph_tensor *tensor = &side->tensors[side->count++];
    *tensor = (wk_graph_tensor){.name = name, .any_rank = true, .optional = optional};
    set_type(tensor, wk_tf.OperationOutputType(result));
}

/* The outputs are those of the config, and for an error to offer, the nodes that feed no other.
 * No placeholder is required, since the outputs may not depend on it. */
static wk_error *describe_nodes(describer *self, const wk_signature *signature)
{
    TF_Graph *nodes = self->session->graph;
    wk_graph *graph = &self->graph;
    size_t most = signature->output_count;
    for (size_t at = 0; wk_tf.GraphNextOperation(nodes, &at);)
        most++;
    graph->inputs.tensors = wk_arena_array(&graph->arena, most, sizeof(wk_graph_tensor));
    graph->outputs.tensors = wk_arena_array(&graph->arena, most, sizeof(wk_graph_tensor));
    if (!graph->inputs.tensors || !graph->outputs.tensors)
        return wk_error_no_memory();

    wk_tf_output result = {0};
    for (size_t at = 0; (result.oper = wk_tf.GraphNextOperation(nodes, &at));) {
        const char *name = wk_tf.OperationName(result.oper);
        if (is_op(result.oper, "Placeholder") || is_op(result.oper, "PlaceholderWithDefault"))
            add_node(&graph->inputs, name, result, true);
        else if (wk_tf.OperationNumInputs(result.oper) && wk_tf.OperationNumOutputs(result.oper) &&
                 !wk_tf.OperationOutputNumConsumers(result) &&
                 wk_port_find(signature->outputs, signature->output_count, name) ==
                     signature->output_count)
            add_node(&graph->outputs, name, result, false);
    }
    for (size_t i = 0; i < signature->output_count; i++)
        if (wk_tf_session_tensor(self->session, wk_str_of(signature->outputs[i].name), &result))
            add_node(&graph->outputs, signature->outputs[i].name, result, false);
    wk_graph_sort(&graph->inputs);
    wk_graph_sort(&graph->outputs);
    return NULL;
}

/* Triton takes a scalar for a tensor of unknown shape, and so lets the config rule. Only where the
 * config has one value is it passed as a scalar. */
static void loosen_scalars(const wk_graph_side *side, const wk_port *ports, size_t count,
                           bool batches)
{
    for (size_t i = 0; i < side->count; i++) {
        wk_graph_tensor *tensor = &side->tensors[i];
        size_t at = wk_port_find(ports, count, tensor->name);
        if (tensor->rank > 0 || at == count)
            continue;
        tensor->any_rank = tensor->any_rank || batches;
        for (size_t j = 0; j < ports[at].rank; j++)
            tensor->any_rank = tensor->any_rank || ports[at].dims[j] != 1;
    }
}

static wk_error *name_tensors(wk_tf_contract *contract, const describer *self)
{
    wk_signature *signature = &contract->signature;
    size_t count = signature->input_count + signature->output_count;
    contract->tensors = wk_arena_array(&signature->arena, count, sizeof *contract->tensors);
    for (size_t i = 0; contract->tensors && i < count; i++) {
        bool is_input = i < signature->input_count;
        wk_port *port =
            is_input ? &signature->inputs[i] : &signature->outputs[i - signature->input_count];
        port->foreseen = false; /* the engine writes only to memory of its own */
        wk_str info =
            wk_tf_look_up(self->signature_def,
                          is_input ? WK_TF_SIGNATURE_INPUTS : WK_TF_SIGNATURE_OUTPUTS, port->name);
        contract->tensors[i] =
            info.len ? wk_arena_text(&signature->arena, wk_tf_field(info, WK_TF_INFO_NAME))
                     : port->name;
        if (!contract->tensors[i])
            return wk_error_no_memory();
    }
    return contract->tensors ? NULL : wk_error_no_memory();
}

static wk_error *agree(wk_tf_contract *contract, describer *self, wk_hosted_model *model,
                       const wk_tf_options *options, wk_str source)
{
    wk_signature *signature = &contract->signature;
    wk_graph *graph = &self->graph;
    if (!options->is_graphdef) {
        WK_TRY(choose_signature(options, source, &self->signature_def));
        WK_TRY(describe_side(self, WK_TF_SIGNATURE_INPUTS, &graph->inputs));
        WK_TRY(describe_side(self, WK_TF_SIGNATURE_OUTPUTS, &graph->outputs));
        WK_TRY(wk_tf_complete(graph, model, options->settings->default_max_batch_size));
        source = wk_tf_field(source, WK_TF_SAVED_GRAPH);
    } else if (!json_array_size(json_object_get(model->config, "output"))) {
        return wk_errorf(WK_INVALID_ARG,
                         "unable to autofill for '%s': a GraphDef does not declare its inputs and "
                         "outputs; list them in config.pbtxt, by the names of their nodes",
                         model->name);
    }
    WK_TRY(wk_signature_init(signature, model->name, model->config));
    if (options->is_graphdef)
        WK_TRY(describe_nodes(self, signature));
    bool batches = signature->max_batch_size > 0;
    loosen_scalars(&graph->inputs, signature->inputs, signature->input_count, batches);
    loosen_scalars(&graph->outputs, signature->outputs, signature->output_count, batches);
    WK_TRY(wk_graph_check(graph, signature));
    WK_TRY(name_tensors(contract, self));
    return wk_tf_survey(self->session, source, contract->tensors + signature->input_count,
                        signature->output_count, &contract->habits);
}

wk_error *wk_tf_contract_init(wk_tf_contract *contract, wk_hosted_model *model,
                              const wk_tf_options *options, const wk_tf_session *session,
                              wk_str source)
{
    describer self = {.session = session};
    wk_error *err = agree(contract, &self, model, options, source);
    wk_arena_fini(&self.graph.arena);
    return err;
}

void wk_tf_contract_fini(wk_tf_contract *contract)
{
    wk_signature_fini(&contract->signature);
}
