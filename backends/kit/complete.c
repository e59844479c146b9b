/* complete.c: completes a config from its graph, to the same result as Triton's ONNX backend.
 * Where that backend gives up, over an output that the protocol cannot carry, the output is left
 * out instead. */
#include "kit/graph.h"

#include <inttypes.h>

static size_t count_of(const json_t *config, const char *key)
{
    return json_array_size(json_object_get(config, key));
}

static bool is_exposed(const wk_graph_tensor *tensor)
{
    return tensor->type != WK_TYPE_INVALID && !tensor->has_default;
}

bool wk_complete_is_sequence_input(const json_t *config, const char *input)
{
    const json_t *sequences = json_object_get(config, "sequence_batching");
    return wk_json_find(json_object_get(sequences, "control_input"), "name", input) ||
           wk_json_find(json_object_get(sequences, "state"), "input_name", input);
}

static const wk_graph_tensor *find_unbatched(const wk_graph_side *side, int64_t max_batch_size)
{
    for (size_t i = 0; i < side->count; i++) {
        const wk_graph_tensor *tensor = &side->tensors[i];
        if (is_exposed(tensor) && !wk_graph_tensor_batches(tensor, max_batch_size))
            return tensor;
    }
    return NULL;
}

wk_error *wk_complete_batching(wk_hosted_model *model, int default_size)
{
    json_t *config = model->config;
    int64_t size = wk_json_number(config, "max_batch_size");
    if (size == 0 && default_size > 0) {
        size = default_size;
        WK_HOST_LOG(INFO,
                    "model '%s' takes batches of up to %" PRId64 "; set max_batch_size in its "
                    "config, or --backend-config=default-max-batch-size=N, for larger ones",
                    model->name, size);
        if (json_object_set_new(config, "max_batch_size", json_integer(size)))
            return wk_error_no_memory();
    }
    if (size > 1 && !json_object_get(config, "sequence_batching") &&
        !json_object_get(config, "dynamic_batching") &&
        json_object_set_new(config, "dynamic_batching", json_object()))
        return wk_error_no_memory();
    return NULL;
}

static wk_error *complete_batching(const wk_graph *graph, wk_hosted_model *model, int default_size)
{
    int64_t size = wk_json_number(model->config, "max_batch_size");
    const wk_graph_tensor *unbatched = find_unbatched(&graph->inputs, size);
    if (!unbatched)
        unbatched = find_unbatched(&graph->outputs, size);
    if (unbatched && size != 0)
        return wk_errorf(WK_INVALID_ARG,
                         "model does not support batching while non-zero max_batch_size is "
                         "specified: tensor '%s' has shape %s, which does not start with -1",
                         unbatched->name, wk_shape_text(unbatched->dims, unbatched->rank).text);
    return unbatched ? NULL : wk_complete_batching(model, default_size);
}

/* dims cannot be empty: one value per row is [1] with an empty reshape, and a scalar is [1]. */
wk_error *wk_complete_dims(json_t *entry, const wk_graph_tensor *tensor, bool batches)
{
    json_t *dims = json_array();
    int failed = 0;
    for (size_t i = batches; i < tensor->rank; i++)
        failed |= json_array_append_new(dims, json_integer(tensor->dims[i]));
    if (tensor->rank <= batches) {
        failed |= json_array_append_new(dims, json_integer(1));
        if (batches)
            failed |= json_object_set_new(entry, "reshape", json_pack("{s:[]}", "shape"));
    }
    failed |= json_object_set_new(entry, "dims", dims);
    return failed ? wk_error_no_memory() : NULL;
}

static wk_error *describe(json_t *entries, const wk_graph_tensor *tensor, bool batches,
                          bool is_input)
{
    json_t *entry = json_pack("{s:s, s:s+}", "name", tensor->name, "data_type", "TYPE_",
                              wk_type_config_name(tensor->type));
    if (json_array_append_new(entries, entry) ||
        (is_input && tensor->optional && json_object_set_new(entry, "optional", json_true())))
        return wk_error_no_memory();
    return wk_complete_dims(entry, tensor, batches);
}

static wk_error *complete_side(const wk_graph_side *side, wk_hosted_model *model, bool is_input)
{
    const char *role = is_input ? "input" : "output";
    bool batches = wk_json_number(model->config, "max_batch_size") > 0;
    json_t *entries = json_array();
    if (json_object_set_new(model->config, role, entries))
        return wk_error_no_memory();

    for (size_t i = 0; i < side->count; i++) {
        const wk_graph_tensor *tensor = &side->tensors[i];
        if (tensor->has_default ||
            (is_input && wk_complete_is_sequence_input(model->config, tensor->name)))
            continue;
        if (tensor->type == WK_TYPE_INVALID) {
            if (is_input && !tensor->optional)
                return wk_errorf(WK_UNSUPPORTED, "input '%s' is %s, which cannot be served",
                                 tensor->name, tensor->foreign);
            WK_HOST_LOG(WARN, "model '%s': %s '%s' is %s, which cannot be served, and is left out",
                        model->name, role, tensor->name, tensor->foreign);
            continue;
        }
        if (tensor->any_rank)
            WK_HOST_LOG(WARN,
                        "model '%s': the file gives no shape for %s '%s', so it is listed as [1]; "
                        "give its dims in config.pbtxt",
                        model->name, role, tensor->name);
        if (!wk_utf8_valid(wk_str_of(tensor->name)))
            return wk_errorf(WK_INVALID_ARG, "the name of %s '%s' is not UTF-8", role,
                             tensor->name);
        WK_TRY(describe(entries, tensor, batches, is_input));
    }
    if (!is_input && json_array_size(entries) == 0)
        return wk_errorf(WK_UNSUPPORTED, "none of its outputs is a tensor that can be served");
    return NULL;
}

wk_error *wk_graph_complete(const wk_graph *graph, wk_hosted_model *model,
                            int default_max_batch_size)
{
    bool wanted = false;
    WK_TRY_HOST(TRITONBACKEND_ModelAutoCompleteConfig(model->handle, &wanted));
    bool has_inputs = count_of(model->config, "input") || count_of(model->config, "batch_input");
    bool has_outputs = count_of(model->config, "output");
    if (!wanted || (has_inputs && has_outputs))
        return NULL;

    wk_error *err = complete_batching(graph, model, default_max_batch_size);
    if (!err && !has_inputs)
        err = complete_side(&graph->inputs, model, true);
    if (!err && !has_outputs)
        err = complete_side(&graph->outputs, model, false);
    WK_TRY(wk_error_wrap(err, "autofill failed for model '%s'", model->name));
    return wk_hosted_model_set_config(model);
}
