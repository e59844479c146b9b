/* check.c: compares a config with its graph. Messages start with Triton's words. Whatever Triton
 * accepts is accepted, and so is a config that it refuses although every request would work. */
#include "kit/graph.h"

#include "base/suggest.h"

static int by_name(const void *a, const void *b)
{
    return strcmp(((const wk_graph_tensor *)a)->name, ((const wk_graph_tensor *)b)->name);
}

void wk_graph_sort(wk_graph_side *side)
{
    qsort(side->tensors, side->count, sizeof *side->tensors, by_name);
}

const wk_graph_tensor *wk_graph_find(const wk_graph_side *side, const char *name)
{
    wk_graph_tensor key = {.name = name};
    return bsearch(&key, side->tensors, side->count, sizeof key, by_name);
}

bool wk_graph_tensor_batches(const wk_graph_tensor *tensor, int64_t max_batch_size)
{
    return tensor->rank > 0 &&
           (tensor->dims[0] == -1 || (tensor->dims[0] == 1 && max_batch_size == 1));
}

static wk_error *unknown_name(const wk_graph_side *side, const char *role, const char *name)
{
    wk_suggestion suggestion = {.wrong = wk_str_of(name)};
    wk_buf names = {0};
    for (size_t i = 0; i < side->count; i++) {
        wk_suggestion_offer(&suggestion, side->tensors[i].name);
        if (!side->tensors[i].has_default)
            wk_buf_addf(&names, "%s%s", names.len ? ", " : "", side->tensors[i].name);
    }
    wk_error *err = wk_errorf(WK_INVALID_ARG, "unexpected inference %s '%s', allowed %ss are: %s",
                              role, name, role, wk_buf_text(&names));
    wk_buf_fini(&names);
    const char *likely = wk_suggestion_likely(&suggestion);
    return likely ? wk_error_append(err, "; did you mean '%s'?", likely) : err;
}

static wk_error *for_state(const wk_port *port, wk_error *err)
{
    return port->state ? wk_error_append(err, " (it is named in sequence_batching.state)") : err;
}

static wk_error *check_type(const wk_signature *signature, const wk_port *port, const char *role,
                            const wk_graph_tensor *tensor)
{
    if (tensor->type == WK_TYPE_INVALID)
        return wk_errorf(WK_UNSUPPORTED,
                         "unable to load model '%s', %s '%s' is %s, which cannot be served",
                         signature->model, role, port->name, tensor->foreign);
    if (tensor->type == port->type)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "unable to load model '%s', configuration expects datatype TYPE_%s for %s "
                     "'%s', model provides TYPE_%s",
                     signature->model, wk_type_config_name(port->type), role, port->name,
                     wk_type_config_name(tensor->type));
}

static wk_error *check_scalar(const wk_signature *signature, wk_port *port)
{
    size_t first = signature->max_batch_size > 0;
    for (size_t i = first; i < port->rank; i++)
        if (port->dims[i] != 1)
            return wk_errorf(WK_INVALID_ARG,
                             "unable to load model '%s', scalar tensor '%s', should only provide 1 "
                             "in the model configuration when the model doesn't support batching. "
                             "Model configuration provided: %s.",
                             signature->model, port->name,
                             wk_shape_text(port->dims + first, port->rank - first).text);
    port->scalar = true;
    return NULL;
}

/* An input's dims may be stricter than the graph's. An output's may also be looser. */
static wk_error *check_shape(const wk_signature *signature, wk_port *port,
                             const wk_graph_tensor *tensor, bool is_output)
{
    if (tensor->any_rank)
        return NULL;
    if (tensor->rank == 0)
        return check_scalar(signature, port);

    bool batches = signature->max_batch_size > 0;
    if (batches && !wk_graph_tensor_batches(tensor, signature->max_batch_size))
        return wk_errorf(WK_INVALID_ARG,
                         "model '%s', tensor '%s': for the model to support batching the shape "
                         "should have at least 1 dimension and the first dimension must be -1; but "
                         "shape expected by the model is %s; set max_batch_size to 0 and give the "
                         "whole shape in dims",
                         signature->model, port->name,
                         wk_shape_text(tensor->dims, tensor->rank).text);

    bool fits = tensor->rank == port->rank;
    for (size_t i = batches; fits && i < port->rank; i++)
        fits = tensor->dims[i] == port->dims[i] || tensor->dims[i] == -1 ||
               (is_output && port->dims[i] == -1);
    if (fits)
        return NULL;
    const char *cure = "";
    if (batches && port->rank == tensor->rank + 1)
        cure = "; leave the batch dimension out of dims, or set max_batch_size to 0";
    else if (!batches && port->rank + 1 == tensor->rank && tensor->dims[0] == -1)
        cure = "; set max_batch_size above 0, or begin dims with -1";
    return wk_errorf(WK_INVALID_ARG,
                     "model '%s', tensor '%s': the model expects %zu dimensions (shape %s) but the "
                     "model configuration specifies %zu dimensions (%sshape %s)%s",
                     signature->model, port->name, tensor->rank,
                     wk_shape_text(tensor->dims, tensor->rank).text, port->rank,
                     batches ? "an initial batch dimension because max_batch_size > 0 followed by "
                               "the explicit tensor shape, making complete "
                             : "",
                     wk_shape_text(port->dims, port->rank).text, cure);
}

static wk_error *check_input(const wk_graph *graph, const wk_signature *signature, wk_port *port)
{
    const wk_graph_tensor *tensor = wk_graph_find(&graph->inputs, port->name);
    if (!tensor && port->control)
        return wk_errorf(WK_INVALID_ARG,
                         "configuration specified sequence control '%s', but model does not "
                         "provide that input",
                         port->name);
    if (!tensor)
        return for_state(port, unknown_name(&graph->inputs, "input", port->name));
    WK_TRY(check_type(signature, port, "input", tensor));
    if (port->optional && !tensor->optional)
        return wk_errorf(WK_INVALID_ARG,
                         "unable to load model '%s', input '%s' is optional in the configuration, "
                         "but the model requires it and has no default for it",
                         signature->model, port->name);
    if (port->origin != WK_FROM_REQUESTS)
        return NULL;
    if (!port->ragged)
        return check_shape(signature, port, tensor, false);
    if (tensor->any_rank || (tensor->rank == 1 && tensor->dims[0] == -1))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "unable to load model '%s', configuration expects model provides input with "
                     "shape [-1] for ragged input '%s', model provides %s",
                     signature->model, port->name, wk_shape_text(tensor->dims, tensor->rank).text);
}

static wk_error *check_output(const wk_graph *graph, const wk_signature *signature, wk_port *port)
{
    const wk_graph_tensor *tensor = wk_graph_find(&graph->outputs, port->name);
    if (!tensor)
        return for_state(port, unknown_name(&graph->outputs, "output", port->name));
    WK_TRY(check_type(signature, port, "output", tensor));
    port->optional = tensor->optional;
    if (port->ragged)
        return NULL;
    WK_TRY(check_shape(signature, port, tensor, true));

    /* No operator writes an output that is also an input, so it would never reach a buffer. */
    port->foreseen = tensor->rank > 0 && port->element_size > 0 && !tensor->optional &&
                     !wk_graph_find(&graph->inputs, port->name);
    for (size_t i = signature->max_batch_size > 0; i < tensor->rank; i++) {
        port->dims[i] = WK_MAX(port->dims[i], tensor->dims[i]);
        port->foreseen = port->foreseen && port->dims[i] > 0;
    }
    return NULL;
}

static wk_error *check_nothing_missing(const wk_graph *graph, const wk_signature *signature)
{
    size_t required = 0;
    wk_buf missing = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const wk_graph_tensor *tensor = &graph->inputs.tensors[i];
        if (tensor->optional)
            continue;
        required++;
        if (wk_port_find(signature->inputs, signature->input_count, tensor->name) ==
            signature->input_count)
            wk_buf_addf(&missing, "%s'%s'", missing.len ? ", " : "", tensor->name);
    }
    wk_error *err = NULL;
    if (missing.len || missing.failed)
        err = wk_errorf(WK_INVALID_ARG,
                        "unable to load model '%s', configuration expects %zu inputs, model "
                        "provides %zu; the configuration lacks %s",
                        signature->model, signature->input_count, required, wk_buf_text(&missing));
    wk_buf_fini(&missing);
    return err;
}

/* Takes both. Either may be NULL. */
static wk_error *add_line(wk_error *all, wk_error *err)
{
    if (!all || !err)
        return all ? all : err;
    all = wk_error_append(all, "\n%s", err->message);
    wk_error_free(err);
    return all;
}

wk_error *wk_graph_check(const wk_graph *graph, wk_signature *signature)
{
    wk_error *all = NULL;
    bool knows_inputs = true;
    for (size_t i = 0; i < signature->input_count; i++) {
        all = add_line(all, check_input(graph, signature, &signature->inputs[i]));
        knows_inputs = knows_inputs && wk_graph_find(&graph->inputs, signature->inputs[i].name);
    }
    /* A misspelt input would be reported a second time, as missing. */
    if (knows_inputs)
        all = add_line(all, check_nothing_missing(graph, signature));
    for (size_t i = 0; i < signature->output_count; i++)
        all = add_line(all, check_output(graph, signature, &signature->outputs[i]));
    return all;
}
