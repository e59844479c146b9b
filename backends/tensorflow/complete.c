/* complete.c: follows Triton's TensorFlow backend, which unlike its others also completes a config
 * that has both inputs and outputs. */
#include "tensorflow/complete.h"

static bool comes_from_server(const json_t *config, const char *input)
{
    const json_t *made = json_object_get(config, "batch_input");
    for (size_t i = 0; i < json_array_size(made); i++) {
        const json_t *names = json_object_get(json_array_get(made, i), "target_name");
        for (size_t j = 0; j < json_array_size(names); j++)
            if (strcmp(json_string_value(json_array_get(names, j)), input) == 0)
                return true;
    }
    return wk_complete_is_sequence_input(config, input);
}

/* What the signature and the config's dims say of batching. */
typedef struct {
    bool speaks_for;
    bool speaks_against;
} evidence;

static void weigh(const wk_graph_side *side, const json_t *entries, evidence *out)
{
    for (size_t i = 0; i < side->count; i++) {
        const wk_graph_tensor *tensor = &side->tensors[i];
        const json_t *entry = wk_json_find(entries, "name", tensor->name);
        const json_t *reshape = json_object_get(entry, "reshape");
        bool has_dims = reshape || json_array_size(json_object_get(entry, "dims"));
        size_t rank = json_array_size(reshape ? json_object_get(reshape, "shape")
                                              : json_object_get(entry, "dims"));
        if (tensor->type == WK_TYPE_INVALID || (tensor->rank == 0 && has_dims))
            continue;
        bool is_ragged = json_is_true(json_object_get(entry, "allow_ragged_batch"));
        if (tensor->rank > 0 && tensor->dims[0] == -1 &&
            (is_ragged || !has_dims || rank + 1 == tensor->rank))
            out->speaks_for = true;
        else if (!tensor->any_rank)
            out->speaks_against = true;
    }
}

/* A max_batch_size that the signature cannot serve is for the check that follows to explain. */
static wk_error *complete_batching(const wk_graph *graph, wk_hosted_model *model, int default_size)
{
    json_t *config = model->config;
    evidence found = {0};
    weigh(&graph->inputs, json_object_get(config, "input"), &found);
    weigh(&graph->outputs, json_object_get(config, "output"), &found);
    return wk_complete_batching(model,
                                found.speaks_for && !found.speaks_against ? default_size : 0);
}

static wk_error *fill_in(json_t *entry, const wk_graph_tensor *tensor, bool batches)
{
    const char *type = wk_json_text(entry, "data_type");
    int failed = 0;
    if (!*type || strcmp(type, "TYPE_INVALID") == 0)
        failed |= json_object_set_new(entry, "data_type",
                                      json_pack("s+", "TYPE_", wk_type_config_name(tensor->type)));
    if (json_array_size(json_object_get(entry, "dims")))
        return failed ? wk_error_no_memory() : NULL;
    if (tensor->any_rank)
        return wk_errorf(WK_INVALID_ARG,
                         "the signature gives no shape for tensor '%s'; give its dims in "
                         "config.pbtxt",
                         tensor->name);
    return failed ? wk_error_no_memory() : wk_complete_dims(entry, tensor, batches);
}

/* Every input is added, and outputs only if the config lists none. */
static wk_error *complete_side(const wk_graph_side *side, wk_hosted_model *model, bool is_input)
{
    const char *role = is_input ? "input" : "output";
    json_t *config = model->config;
    if (!json_object_get(config, role) && json_object_set_new(config, role, json_array()))
        return wk_error_no_memory();
    json_t *entries = json_object_get(config, role);
    bool adds = is_input || json_array_size(entries) == 0;
    for (size_t i = 0; i < side->count; i++) {
        const wk_graph_tensor *tensor = &side->tensors[i];
        json_t *entry = wk_json_find(entries, "name", tensor->name);
        if (!entry && (!adds || (is_input && comes_from_server(config, tensor->name))))
            continue;
        if (tensor->type == WK_TYPE_INVALID) {
            if (entry || (is_input && !tensor->optional))
                return wk_errorf(WK_UNSUPPORTED, "%s '%s' is %s, which cannot be served", role,
                                 tensor->name, tensor->foreign);
            WK_HOST_LOG(WARN, "model '%s': %s '%s' is %s, which cannot be served, and is left out",
                        model->name, role, tensor->name, tensor->foreign);
            continue;
        }
        if (!entry) {
            entry = json_pack("{s:s, s:b}", "name", tensor->name, "optional", tensor->optional);
            if (!tensor->optional)
                json_object_del(entry, "optional");
            if (json_array_append_new(entries, entry))
                return wk_error_no_memory();
        }
        WK_TRY(fill_in(entry, tensor, wk_json_number(config, "max_batch_size") > 0));
    }
    if (!is_input && json_array_size(entries) == 0)
        return wk_errorf(WK_UNSUPPORTED, "none of its outputs is a tensor that can be served");
    return NULL;
}

wk_error *wk_tf_complete(const wk_graph *graph, wk_hosted_model *model, int default_max_batch_size)
{
    bool wanted = false;
    WK_TRY_HOST(TRITONBACKEND_ModelAutoCompleteConfig(model->handle, &wanted));
    if (!wanted)
        return NULL;
    wk_error *err = complete_batching(graph, model, default_max_batch_size);
    if (!err)
        err = complete_side(&graph->inputs, model, true);
    if (!err)
        err = complete_side(&graph->outputs, model, false);
    WK_TRY(wk_error_wrap(err, "unable to autofill for '%s'", model->name));
    return wk_hosted_model_set_config(model);
}
