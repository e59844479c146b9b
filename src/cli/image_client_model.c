/* image_client_model.c: reads a classifier's needs from its metadata and config. */
#include "cli/image_client.h"

#include <inttypes.h>

typedef Inference__ModelMetadataResponse__TensorMetadata tensor_metadata;

static const char *shape_of(const tensor_metadata *tensor, wk_shape_string *room)
{
    *room = wk_shape_text(tensor->shape, tensor->n_shape);
    return room->text;
}

static wk_error *check_output(const tensor_metadata *output, bool batches)
{
    size_t long_dims = 0;
    for (size_t i = batches; i < output->n_shape; i++)
        long_dims += output->shape[i] > 1;
    wk_shape_string room;
    if (long_dims > 1)
        return wk_errorf(WK_INVALID_ARG,
                         "expecting model output to be a vector of scores, but '%s' has shape %s",
                         output->name, shape_of(output, &room));
    return NULL;
}

static wk_error *check_batch(const wk_image_options *options, int32_t max_batch_size)
{
    if (max_batch_size <= 0 && options->batch_size > 1)
        return wk_errorf(WK_INVALID_ARG, "it does not support batching (its max_batch_size is 0); "
                                         "leave out -b");
    if (max_batch_size > 0 && options->batch_size > (uint32_t)max_batch_size)
        return wk_errorf(WK_INVALID_ARG,
                         "expecting batch size <= %" PRId32 ", its max_batch_size; got -b %" PRIu32,
                         max_batch_size, options->batch_size);
    return NULL;
}

/* False if neither the config nor the place of a 3 or a 1 says where the channels are. */
static bool find_layout(const Inference__ModelConfig *config, const int64_t dims[3],
                        wk_image_layout *out)
{
    Inference__ModelInput__Format format =
        config->n_input ? config->input[0]->format : INFERENCE__MODEL_INPUT__FORMAT__FORMAT_NONE;
    bool first = dims[0] == 3 || (dims[0] == 1 && dims[2] != 3);
    bool last = dims[2] == 3 || dims[2] == 1;
    if (format != INFERENCE__MODEL_INPUT__FORMAT__FORMAT_NONE) {
        first = format == INFERENCE__MODEL_INPUT__FORMAT__FORMAT_NCHW;
        last = !first;
    }
    *out = first ? WK_IMAGE_NCHW : WK_IMAGE_NHWC;
    return first || last;
}

/* Settles a dimension that the model, or else --size, gives. */
static wk_error *settle_side(const char *side, int64_t *dim, uint32_t asked, uint32_t *out)
{
    if (*dim < 0 && !asked)
        return wk_errorf(WK_INVALID_ARG, "it takes any %s; choose one, as with --size 224x224",
                         side);
    if (*dim < 0)
        *dim = asked;
    if (asked && asked != *dim)
        return wk_errorf(WK_INVALID_ARG, "its %s is %" PRId64 ", but --size gives %" PRIu32, side,
                         *dim, asked);
    *out = (uint32_t)WK_MIN(*dim, UINT32_MAX);
    return NULL;
}

static wk_error *read_input(wk_image_model *model, const wk_image_options *options,
                            const tensor_metadata *input, const Inference__ModelConfig *config)
{
    /* A model that does not batch may still have a leading dimension for one image. */
    bool batches = config->max_batch_size > 0;
    bool leading = input->n_shape == 4 && (input->shape[0] == 1 || input->shape[0] == -1);
    if (!leading && (batches || input->n_shape != 3))
        return wk_errorf(WK_INVALID_ARG,
                         "expecting an image, with 3 dimensions after the batch dimension");
    model->rank = input->n_shape;
    memcpy(model->dims, input->shape, model->rank * sizeof *model->dims);
    if (leading)
        model->dims[0] = options->batch_size;

    int64_t *dims = model->dims + leading;
    wk_image_spec spec = {.type = wk_type_from_name(wk_str_of(input->datatype)),
                          .scaling = options->scaling};
    if (!find_layout(config, dims, &spec.layout))
        return wk_errorf(WK_INVALID_ARG, "expecting 1 or 3 channels, first or last; or set "
                                         "'format' to FORMAT_NCHW or FORMAT_NHWC in the config");
    bool planar = spec.layout == WK_IMAGE_NCHW;
    int64_t *channels = &dims[planar ? 0 : 2];
    if (*channels < 0)
        *channels = 3;
    spec.channels = (uint32_t)WK_MIN(*channels, UINT32_MAX);
    WK_TRY(settle_side("width", &dims[planar + 1], options->width, &spec.width));
    WK_TRY(settle_side("height", &dims[planar], options->height, &spec.height));
    return wk_image_recipe_init(&model->recipe, &spec);
}

wk_error *wk_image_model_init(wk_image_model *model, const wk_image_options *options,
                              const Inference__ModelMetadataResponse *metadata,
                              const Inference__ModelConfig *config)
{
    if (metadata->n_inputs != 1)
        return wk_errorf(WK_INVALID_ARG, "expecting 1 input, got %zu", metadata->n_inputs);
    if (metadata->n_outputs != 1)
        return wk_errorf(WK_INVALID_ARG, "expecting 1 output, got %zu", metadata->n_outputs);
    const tensor_metadata *input = metadata->inputs[0];
    model->input = input->name;
    model->output = metadata->outputs[0]->name;
    WK_TRY(check_batch(options, config->max_batch_size));
    wk_shape_string room;
    WK_TRY(wk_error_wrap(read_input(model, options, input, config), "input '%s' is %s %s",
                         input->name, input->datatype, shape_of(input, &room)));
    return check_output(metadata->outputs[0], config->max_batch_size > 0);
}
