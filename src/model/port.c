/* port.c: see port.h. Everything here lives in the model's arena or its config. */
#include "model/port.h"

#include "base/problems.h"
#include "base/suggest.h"
#include "model/model.h"
#include "telemetry/log.h"

#define MAX_NAMES_LISTED 16U

static bool make_shape(wk_model *model, const int64_t *dims, size_t count, wk_shape *out)
{
    size_t batch = model->info.max_batch_size > 0;
    int64_t *full = wk_arena_array(&model->arena, count + 1, sizeof *full);
    if (!full)
        return false;
    full[0] = -1;
    for (size_t i = 0; i < count; i++)
        full[batch + i] = dims[i];
    *out = (wk_shape){.dims = full, .rank = (uint32_t)(batch + count)};
    return true;
}

static wk_error *set_shapes(wk_model *model, wk_port *port, const int64_t *dims, size_t count,
                            const Inference__ModelTensorReshape *reshape)
{
    if (!make_shape(model, dims, count, &port->outer))
        return wk_error_no_memory();
    port->inner = port->outer;
    port->reshapes = reshape != NULL;
    if (reshape && !make_shape(model, reshape->shape, reshape->n_shape, &port->inner))
        return wk_error_no_memory();
    return NULL;
}

static wk_error *build_input(wk_model *model, const Inference__ModelInput *input, wk_port *port)
{
    *port = (wk_port){.name = input->name,
                      .type = (wk_type)input->data_type,
                      .is_optional = input->optional,
                      .is_ragged = input->allow_ragged_batch};
    model->required_input_count += !input->optional;
    return set_shapes(model, port, input->dims, input->n_dims, input->reshape);
}

/* A heading, or a line for a background class, would shift every name by one. */
static void compare_labels(const wk_model *model, const Inference__ModelOutput *output,
                           const wk_labels *labels)
{
    size_t count = labels->count;
    while (count && !*labels->names[count - 1])
        count--;
    int64_t classes = output->n_dims == 1 ? output->dims[0] : -1;
    if (classes > 0 && (uint64_t)classes != count)
        WK_LOG_WARNING("model '%s': output '%s' has %lld classes, but '%s' names %zu; its first "
                       "line names class 0, and each line one class",
                       wk_model_config(model)->name, output->name, (long long)classes,
                       output->label_filename, count);
}

static wk_error *build_output(wk_model *model, const Inference__ModelOutput *output, wk_port *port)
{
    *port = (wk_port){.name = output->name, .type = (wk_type)output->data_type};
    WK_TRY(set_shapes(model, port, output->dims, output->n_dims, output->reshape));
    if (!*output->label_filename)
        return NULL;
    char *path = wk_strf("%s/%s", model->folder, output->label_filename);
    wk_error *err =
        path ? wk_labels_read(path, &model->arena, &port->labels) : wk_error_no_memory();
    free(path);
    if (!err)
        compare_labels(model, output, &port->labels);
    return wk_problem(wk_error_wrap(err, "label_filename of output '%s'", output->name));
}

static const WHELK_TensorInfo *describe(wk_arena *arena, const wk_ports *ports)
{
    WHELK_TensorInfo *tensors = wk_arena_array(arena, ports->count, sizeof *tensors);
    for (uint32_t i = 0; tensors && i < ports->count; i++) {
        const wk_port *port = &ports->items[i];
        tensors[i] = (WHELK_TensorInfo){.name = port->name,
                                        .datatype = (TRITONSERVER_DataType)port->type,
                                        .shape = port->outer.dims,
                                        .rank = port->outer.rank};
    }
    return tensors;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

wk_error *wk_ports_build(wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    wk_arena *arena = &model->arena;
    WHELK_ModelInfo *info = &model->info;
    info->max_batch_size = config->max_batch_size;
    info->decoupled =
        config->model_transaction_policy && config->model_transaction_policy->decoupled;
    info->may_have_sequences = config->scheduling_choice_case ==
                                   INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING ||
                               config->scheduling_choice_case ==
                                   INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING;
    info->input_count = model->inputs.count = (uint32_t)config->n_input;
    info->output_count = model->outputs.count = (uint32_t)config->n_output;

    model->inputs.items = wk_arena_array(arena, config->n_input, sizeof(wk_port));
    model->outputs.items = wk_arena_array(arena, config->n_output, sizeof(wk_port));
    model->output_names = (const char **)wk_arena_array(arena, config->n_output, sizeof(char *));
    if (!model->inputs.items || !model->outputs.items || !model->output_names)
        return wk_error_no_memory();
    for (size_t i = 0; i < config->n_input; i++)
        WK_TRY(build_input(model, config->input[i], &model->inputs.items[i]));
    for (size_t i = 0; i < config->n_output; i++) {
        WK_TRY(build_output(model, config->output[i], &model->outputs.items[i]));
        model->output_names[i] = config->output[i]->name;
    }
    qsort((void *)model->output_names, config->n_output, sizeof(char *), by_name);

    info->inputs = describe(arena, &model->inputs);
    info->outputs = describe(arena, &model->outputs);
    return info->inputs && info->outputs ? NULL : wk_error_no_memory();
}

const wk_port *wk_ports_find(const wk_ports *ports, const char *name, uint32_t hint)
{
    uint32_t at = hint;
    for (uint32_t tried = 0; tried < ports->count; tried++, at++) {
        if (at >= ports->count)
            at = 0;
        if (strcmp(ports->items[at].name, name) == 0)
            return &ports->items[at];
    }
    return NULL;
}

wk_error *wk_ports_unknown(const wk_model *model, const wk_ports *ports, const char *wrong)
{
    const char *kind = ports == &model->inputs ? "input" : "output";
    wk_suggestion suggestion = {.wrong = wk_str_of(wrong)};
    wk_buf names = {0};
    for (uint32_t i = 0; i < ports->count; i++) {
        wk_suggestion_offer(&suggestion, ports->items[i].name);
        if (i < MAX_NAMES_LISTED)
            wk_buf_addf(&names, "%s'%s'", i ? ", " : "", ports->items[i].name);
    }
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "unexpected inference %s '%.*s' for model '%s'. Its %ss are [%s%s]",
                              kind, WK_STR_ARG(suggestion.wrong), model->info.name, kind,
                              wk_buf_text(&names), ports->count > MAX_NAMES_LISTED ? ", ..." : "");
    wk_buf_fini(&names);
    if (wk_suggestion_likely(&suggestion))
        err = wk_error_append(err, "; did you mean '%s'?", suggestion.nearest);
    return err;
}

bool wk_shape_allows(wk_shape pattern, const int64_t *dims, size_t rank)
{
    if (rank != pattern.rank)
        return false;
    for (size_t i = 0; i < rank; i++)
        if (dims[i] < 0 || (pattern.dims[i] != -1 && pattern.dims[i] != dims[i]))
            return false;
    return true;
}

void wk_shape_convert(wk_shape from, const int64_t *dims, wk_shape to, int64_t *out)
{
    /* The config's rules give both forms the same number of variable sizes. */
    uint32_t source = 0;
    for (uint32_t i = 0; i < to.rank; i++) {
        out[i] = to.dims[i];
        while (out[i] == -1 && source < from.rank) {
            if (from.dims[source] == -1)
                out[i] = dims[source];
            source++;
        }
    }
}
