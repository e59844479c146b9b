/* rules_tensors.c: wk_config_validate_tensors: inputs, outputs and their batch forms. */
#include "base/file.h"
#include "base/problems.h"
#include "base/suggest.h"
#include "base/tensor.h"
#include "config/internal.h"
#include "config/name_set.h"

/* What an input and an output have in common. */
typedef struct {
    const void *message;
    const char *role;
    const char *name;
    Inference__DataType data_type;
    const int64_t *dims;
    size_t rank;
    const Inference__ModelTensorReshape *reshape;
    bool is_shape_tensor;
    bool is_non_linear;
    bool may_lack; /* its type and dims, which a backend is yet to complete */
} tensor;

#define TENSOR_OF(io, role_name, is_draft)                                                         \
    ((tensor){.message = (io),                                                                     \
              .role = (role_name),                                                                 \
              .name = (io)->name,                                                                  \
              .data_type = (io)->data_type,                                                        \
              .dims = (io)->dims,                                                                  \
              .rank = (io)->n_dims,                                                                \
              .reshape = (io)->reshape,                                                            \
              .is_shape_tensor = (io)->is_shape_tensor,                                            \
              .is_non_linear = (io)->is_non_linear_format_io,                                      \
              .may_lack = (is_draft)})

static wk_error *fault(const wk_config *config, const tensor *t, const char *field,
                       const char *problem, const char *advice)
{
    return wk_config_fault(config, t->message, field, "model %s '%s' %s for %s%s", t->role, t->name,
                           problem, config->model->name, advice);
}

static wk_error *check_dims(const wk_config *config, const tensor *t, const char *field,
                            const int64_t *dims, size_t rank)
{
    const char *noun = dims == t->dims ? "dimension" : "reshape dimensions";
    int64_t product = 1;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 1 && dims[i] != -1)
            return wk_config_fault(config, t->message, field,
                                   "model %s '%s' %s must be integer >= 1, or -1 to indicate a "
                                   "variable-size dimension for %s; found %s",
                                   t->role, t->name, noun, config->model->name,
                                   wk_shape_text(dims, rank).text);
        if (dims[i] > 0 && __builtin_mul_overflow(product, dims[i], &product))
            return fault(config, t, field, "has more elements than 64 bits can count", "");
    }
    return NULL;
}

static size_t count_variable(const int64_t *dims, size_t rank)
{
    size_t count = 0;
    for (size_t i = 0; i < rank; i++)
        count += dims[i] == -1;
    return count;
}

/* The product of the dimensions from *at to the next -1. Leaves *at after that -1. */
static int64_t next_run(const int64_t *dims, size_t rank, size_t *at)
{
    int64_t product = 1;
    for (; *at < rank && dims[*at] != -1; ++*at)
        product *= dims[*at];
    ++*at;
    return product;
}

/* Each run of fixed dimensions keeps its size: [2,4,-1,6] may become [8,-1,1,6]. */
static wk_error *check_reshape(const wk_config *config, const tensor *t)
{
    const int64_t *shape = t->reshape->shape;
    size_t rank = t->reshape->n_shape;
    if (!rank && !config->model->max_batch_size)
        return fault(config, t, "reshape",
                     "cannot have empty reshape for non-batching model as scalar tensors are not "
                     "supported",
                     "");
    WK_TRY(check_dims(config, t, "reshape", shape, rank));

    size_t variable = count_variable(t->dims, t->rank);
    size_t variable_after = count_variable(shape, rank);
    bool fits = variable == variable_after;
    for (size_t run = 0, at = 0, at_after = 0; fits && run <= variable; run++)
        fits = next_run(t->dims, t->rank, &at) == next_run(shape, rank, &at_after);
    if (fits)
        return NULL;
    bool by_number = variable && variable_after && variable != variable_after;
    return wk_config_fault(
        config, t->message, "reshape",
        "model %s '%s' has different %s for dims and reshape for %s; %s cannot "
        "become %s",
        t->role, t->name, by_number ? "number of variable-size dimensions" : "size",
        config->model->name, wk_shape_text(t->dims, t->rank).text, wk_shape_text(shape, rank).text);
}

static wk_error *check_tensorrt_fields(const wk_config *config, const tensor *t)
{
    const char *model = config->model->name;
    bool tensorrt = strcmp(config->model->platform, WK_TENSORRT_PLATFORM) == 0;
    if (t->is_shape_tensor && !tensorrt)
        return wk_config_fault(config, t->message, "is_shape_tensor",
                               "shape tensors are only supported for TensorRT platform for %s; "
                               "leave 'is_shape_tensor' out",
                               model);
    if (t->is_non_linear && !tensorrt)
        return wk_config_fault(config, t->message, "is_non_linear_format_io",
                               "Non-linear IO format is only supported for the TensorRT platform "
                               "for %s; leave 'is_non_linear_format_io' out",
                               model);
    if (t->is_non_linear && t->rank != 3 && (t->rank || !t->may_lack))
        return wk_config_fault(config, t->message, "dims",
                               "Non-linear IO format %s requires 3 dims for %s", t->role, model);
    return NULL;
}

static wk_error *check_shape(const wk_config *config, const tensor *t)
{
    if (!t->rank && t->may_lack)
        return NULL;
    if (!t->rank)
        return fault(config, t, "dims", "must specify 'dims'",
                     config->model->max_batch_size
                         ? "; for one value a row, write dims: [1] and reshape { shape: [] }"
                         : "; for a single value, write dims: [1]");
    WK_TRY(check_dims(config, t, "dims", t->dims, t->rank));
    return t->reshape ? check_reshape(config, t) : NULL;
}

/* Adds the tensor to names. */
static wk_error *check_tensor(const wk_config *config, const tensor *t, wk_name_set *names)
{
    if (!*t->name)
        WK_CHECK(wk_config_fault(config, t->message, "name", "model %s must specify 'name' for %s",
                                 t->role, config->model->name));
    else if (!wk_name_set_add(names, t->name))
        WK_CHECK(fault(config, t, "name", "is specified more than once", "; keep one"));
    if (t->data_type == INFERENCE__DATA_TYPE__TYPE_INVALID && !t->may_lack)
        WK_CHECK(fault(config, t, "data_type", "must specify 'data_type'", ", such as TYPE_FP32"));
    WK_CHECK(check_shape(config, t));
    return check_tensorrt_fields(config, t);
}

static wk_error *check_input(const wk_config *config, const Inference__ModelInput *input,
                             bool is_draft, wk_name_set *names)
{
    WK_CHECK(check_tensor(config, &TENSOR_OF(input, "input", is_draft), names));
    if (input->format == INFERENCE__MODEL_INPUT__FORMAT__FORMAT_NONE || input->n_dims == 3 ||
        (is_draft && !input->n_dims))
        return NULL;
    return wk_config_fault(
        config, input, "format", "model input NHWC/NCHW require 3 dims for %s; '%s' has %s",
        config->model->name, input->name, wk_shape_text(input->dims, input->n_dims).text);
}

static wk_error *check_output(const wk_config *config, const Inference__ModelOutput *output,
                              bool is_draft, wk_name_set *names)
{
    WK_CHECK(check_tensor(config, &TENSOR_OF(output, "output", is_draft), names));
    if (!wk_path_climbs_out(output->label_filename))
        return NULL;
    return wk_config_fault(config, output, "label_filename",
                           "label file path '%s' for output '%s' in model '%s' is outside model "
                           "directory; copy or link the file into it",
                           output->label_filename, output->name, config->model->name);
}

static wk_error *check_known(const wk_config *config, const void *message, const char *field,
                             const char *what, const char *name, const wk_name_set *known)
{
    if (wk_name_set_find(known, name) != WK_NAME_ABSENT)
        return NULL;
    wk_suggestion suggestion = {.wrong = wk_str_of(name)};
    for (size_t i = 0; i < known->count; i++)
        wk_suggestion_offer(&suggestion, known->names[i]);
    const char *meant = wk_suggestion_likely(&suggestion);
    return wk_config_fault(config, message, field, "unknown %s name '%s' for %s%s%s%s", what, name,
                           config->model->name, meant ? "; did you mean '" : "", meant ? meant : "",
                           meant ? "'?" : "");
}

static wk_error *check_source(const wk_config *config, const void *message, const char *role,
                              const char *kind, char **sources, size_t count,
                              const wk_name_set *inputs)
{
    if (count != 1)
        return wk_config_fault(config, message, "source_input",
                               "batch %s kind '%s' expects 1 source input, got %zu for %s", role,
                               kind, count, config->model->name);
    return check_known(config, message, "source_input", "source input", sources[0], inputs);
}

static wk_error *check_batch_input(const wk_config *config, const Inference__BatchInput *batch,
                                   const wk_name_set *inputs)
{
    const char *kind = wk_enum_name(&inference__batch_input__kind__descriptor, batch->kind);
    WK_CHECK(check_source(config, batch, "input", kind, batch->source_input, batch->n_source_input,
                          inputs));
    if (batch->data_type == INFERENCE__DATA_TYPE__TYPE_INT32 ||
        batch->data_type == INFERENCE__DATA_TYPE__TYPE_FP32)
        return NULL;
    return wk_config_fault(config, batch, "data_type",
                           "batch input data type must be TYPE_INT32 or TYPE_FP32 for %s",
                           config->model->name);
}

static wk_error *check_batch_output(const wk_config *config, const Inference__BatchOutput *batch,
                                    const wk_name_set *inputs, const wk_name_set *outputs,
                                    wk_arena *scratch)
{
    const char *kind = wk_enum_name(&inference__batch_output__kind__descriptor, batch->kind);
    WK_CHECK(check_source(config, batch, "output", kind, batch->source_input, batch->n_source_input,
                          inputs));
    wk_name_set targets;
    if (!wk_name_set_init(&targets, scratch, batch->n_target_name))
        return wk_error_no_memory();
    for (size_t i = 0; i < batch->n_target_name; i++) {
        const char *target = batch->target_name[i];
        WK_CHECK(check_known(config, batch, "target_name", "target output", target, outputs));
        if (!wk_name_set_add(&targets, target))
            return wk_config_fault(config, batch, "target_name",
                                   "target output name '%s' can only be specified once for %s",
                                   target, config->model->name);
    }
    return NULL;
}

static wk_error *check_all(const wk_config *config, bool is_draft, wk_arena *scratch)
{
    const Inference__ModelConfig *model = config->model;
    wk_name_set inputs;
    wk_name_set outputs;
    if (!wk_name_set_init(&inputs, scratch, model->n_input) ||
        !wk_name_set_init(&outputs, scratch, model->n_output))
        return wk_error_no_memory();
    for (size_t i = 0; i < model->n_input; i++)
        WK_CHECK(check_input(config, model->input[i], is_draft, &inputs));
    for (size_t i = 0; i < model->n_output; i++)
        WK_CHECK(check_output(config, model->output[i], is_draft, &outputs));
    if (is_draft && (!model->n_input || !model->n_output))
        return NULL;
    for (size_t i = 0; i < model->n_batch_input; i++)
        WK_CHECK(check_batch_input(config, model->batch_input[i], &inputs));
    for (size_t i = 0; i < model->n_batch_output; i++)
        WK_CHECK(check_batch_output(config, model->batch_output[i], &inputs, &outputs, scratch));
    return NULL;
}

static wk_error *validate(const wk_config *config, bool is_draft)
{
    wk_arena scratch = {0};
    wk_error *err = check_all(config, is_draft, &scratch);
    wk_arena_fini(&scratch);
    return err;
}

wk_error *wk_config_validate_tensors(const wk_config *config)
{
    return validate(config, false);
}

wk_error *wk_config_validate_draft_tensors(const wk_config *config)
{
    return validate(config, true);
}
