/* tensors.c: the tensors that a config may declare. As in FIL, only the count of a row's values
 * matters, and a reply lacks the dims that are 1. */
#include "fil/model.h"

#include "fil/shap.h"
#include "kit/graph.h"

static wk_error *complete(const wk_fil_model *model, wk_hosted_model *hosted, int max_batch_size)
{
    int64_t input_dims[] = {-1, model->forest.head.feature_count};
    int64_t output_dims[] = {-1, (int64_t)wk_fil_answer_width(model)};
    wk_graph_tensor input = {WK_FIL_INPUT, WK_TYPE_FP32, .dims = input_dims, .rank = 2};
    wk_graph_tensor output = {WK_FIL_OUTPUT, WK_TYPE_FP32, .dims = output_dims, .rank = 2};
    wk_graph graph = {.inputs = {&input, 1}, .outputs = {&output, 1}};
    return wk_graph_complete(&graph, hosted, max_batch_size);
}

static wk_error *check_names_and_types(wk_signature *signature)
{
    wk_graph_tensor input = {WK_FIL_INPUT, WK_TYPE_FP32, .any_rank = true};
    wk_graph_tensor outputs[] = {
        {WK_FIL_OUTPUT, WK_TYPE_FP32, .any_rank = true},
        {WK_FIL_SHAP_OUTPUT, WK_TYPE_FP32, .any_rank = true},
    };
    wk_graph graph = {.inputs = {&input, 1}, .outputs = {outputs, WK_COUNT_OF(outputs)}};
    WK_TRY(wk_graph_check(&graph, signature));
    bool is_ragged = signature->inputs->ragged || signature->inputs->origin != WK_FROM_REQUESTS;
    for (size_t i = 0; i < signature->output_count; i++)
        is_ragged = is_ragged || signature->outputs[i].ragged;
    if (is_ragged || signature->state_count || signature->inputs->control)
        return wk_errorf(WK_UNSUPPORTED,
                         "model '%s': a forest takes plain rows, so it can have no ragged batches, "
                         "batch inputs or outputs, controls or states",
                         signature->model);
    return NULL;
}

/* Whether the dims from `first` on can hold this many values. If so, a -1 among them is settled. */
static bool fit(wk_port *port, size_t first, size_t values)
{
    int64_t *open = NULL;
    for (size_t i = first; i < port->rank; i++) {
        if (port->dims[i] < 0 && !open)
            open = &port->dims[i];
        else if (port->dims[i] > 0 && values % (size_t)port->dims[i] == 0)
            values /= (size_t)port->dims[i];
        else
            return false;
    }
    if (open)
        *open = (int64_t)values;
    return open || values == 1;
}

static wk_error *settle_input(wk_fil_model *model)
{
    const wk_signature *signature = &model->signature;
    const wk_port *port = signature->inputs;
    uint32_t features = model->forest.head.feature_count;
    size_t first = model->has_row_dimension = signature->max_batch_size > 0 || port->rank > 1;
    uint64_t values = 0;
    for (size_t i = first; i < port->rank; i++)
        if (port->dims[i] < 0)
            return NULL; /* each run checks it */
    if (wk_shape_elements(port->dims + first, port->rank - first, &values) && values == features)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "model '%s': the forest takes %u features, but the configuration gives a row "
                     "of '" WK_FIL_INPUT "' the dims %s",
                     signature->model, features,
                     wk_shape_text(port->dims + first, port->rank - first).text);
}

/* Without batching, FIL puts the rows first whether or not the config has a place for them. A port
 * has room for one more dimension. */
static void put_rows_first(const wk_fil_model *model, wk_port *port)
{
    int64_t rows = model->signature.inputs->dims[0];
    if (port->rank && (port->dims[0] < 0 || (port->rank > 1 && port->dims[0] == rows))) {
        port->dims[0] = -1;
        return;
    }
    memmove(port->dims + 1, port->dims, port->rank++ * sizeof *port->dims);
    port->dims[0] = -1;
}

static const char *describe_answer(const wk_fil_model *model)
{
    if (model->answer == WK_GIVES_CLASS)
        return "its class; set predict_proba to true for probabilities";
    if (model->forest.head.max_classes > 1)
        return "one for each class; for the class alone, set is_classifier and not predict_proba";
    return "one score for each target; set predict_proba to true for 1 - p and p";
}

static wk_error *settle_output(wk_fil_model *model, wk_port *port)
{
    size_t first = model->has_row_dimension;
    if (first)
        put_rows_first(model, port);
    bool is_shap = strcmp(port->name, WK_FIL_SHAP_OUTPUT) == 0;
    size_t values = is_shap ? wk_shap_count(&model->forest) : wk_fil_answer_width(model);
    bool fits = fit(port, first, values);
    bool has_both = !is_shap && model->answer == WK_GIVES_BOTH_CHANCES;
    if (!fits && has_both) {
        model->answer = WK_GIVES_SCORES;
        fits = fit(port, first, values / 2);
    }
    if (!fits)
        return wk_errorf(
            WK_INVALID_ARG,
            "model '%s': the configuration gives a row of '%s' the dims %s, but it has "
            "%zu value%s: %s",
            model->signature.model, port->name,
            wk_shape_text(port->dims + first, port->rank - first).text, values,
            values == 1 ? "" : "s",
            is_shap    ? "for each score, one for each feature and the bias"
            : has_both ? "1 - p and p, or else p alone"
                       : describe_answer(model));
    if (port->reshaped || !first)
        return NULL;
    size_t kept = 1;
    for (size_t i = 1; i < port->rank; i++)
        if (port->dims[i] != 1)
            port->dims[kept++] = port->dims[i];
    port->rank = kept;
    return NULL;
}

wk_error *wk_fil_settle_tensors(wk_fil_model *model, wk_hosted_model *hosted,
                                int default_max_batch_size)
{
    WK_TRY(complete(model, hosted, default_max_batch_size));
    WK_TRY(wk_signature_init(&model->signature, hosted->name, hosted->config));
    WK_TRY(check_names_and_types(&model->signature));
    WK_TRY(settle_input(model));
    for (size_t i = 0; i < model->signature.output_count; i++)
        WK_TRY(settle_output(model, &model->signature.outputs[i]));
    return NULL;
}
