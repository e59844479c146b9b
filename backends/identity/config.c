/* config.c: what the backend needs of a model's config. The server has checked it by its own rules,
 * and gives it as JSON with every default filled in. */
#include "identity.h"

#include <stddef.h>
#include <string.h>

#define INVALID(...) identity_error(TRITONSERVER_ERROR_INVALID_ARG, __VA_ARGS__)
#define MAX_PARAMETER 86400000

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* A backend sees a tensor in the shape of its `reshape`, if it has one. */
static const json_t *shape_of(const json_t *tensor)
{
    const json_t *reshape = json_object_get(tensor, "reshape");
    return reshape ? json_object_get(reshape, "shape") : json_object_get(tensor, "dims");
}

static const json_t *input_for(const json_t *inputs, const char *output)
{
    if (strncmp(output, "OUTPUT", strlen("OUTPUT")) != 0)
        return NULL;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *name = text_of(json_array_get(inputs, i), "name");
        if (strncmp(name, "INPUT", strlen("INPUT")) == 0 &&
            strcmp(name + strlen("INPUT"), output + strlen("OUTPUT")) == 0)
            return json_array_get(inputs, i);
    }
    return NULL;
}

static TRITONSERVER_Error *read_pair(const json_t *inputs, const json_t *output,
                                     identity_pair *pair)
{
    pair->output = text_of(output, "name");
    const json_t *input = input_for(inputs, pair->output);
    if (!input)
        return INVALID("output '%s' has no input to copy: the identity backend pairs INPUT0 with "
                       "OUTPUT0, INPUT1 with OUTPUT1, and so on",
                       pair->output);
    pair->input = text_of(input, "name");
    const char *type = text_of(input, "data_type");
    if (strcmp(type, text_of(output, "data_type")) != 0)
        return INVALID("'%s' is %s, but its copy '%s' is %s: give both the same data_type",
                       pair->input, type, pair->output, text_of(output, "data_type"));
    const json_t *shape = shape_of(input);
    if (!json_equal(shape, shape_of(output)))
        return INVALID("'%s' and its copy '%s' differ in shape: give both the same dims or reshape",
                       pair->input, pair->output);
    if (json_array_size(shape) > MAX_RANK)
        return INVALID("'%s' has %zu dimensions, but the identity backend takes up to %d",
                       pair->input, json_array_size(shape), MAX_RANK);

    pair->type = strcmp(type, "TYPE_STRING") == 0
                     ? TRITONSERVER_TYPE_BYTES
                     : TRITONSERVER_StringToDataType(type + strlen("TYPE_"));
    for (; pair->rank < json_array_size(shape); pair->rank++) {
        int64_t size = json_integer_value(json_array_get(shape, pair->rank));
        pair->dims[pair->rank] = size < 0 ? 1 : size;
    }
    return NULL;
}

static TRITONSERVER_Error *read_parameter(identity_model *model, const char *key, const char *text)
{
    const struct {
        const char *key;
        long *value;
        long min;
    } known[] = {
        {"execute_delay_ms", &model->execute_delay_ms, 0},
        {"instance_wise_delay_multiplier", &model->delay_multiplier, 0},
        {"creation_delay_sec", &model->creation_delay_s, 0},
        {"nested_span_count", &model->nested_spans, 0},
        {"single_activity_frequency", &model->spans_per_event, 1},
    };
    if (strcmp(key, "enable_custom_tracing") == 0) {
        model->traces = strcmp(text, "true") == 0;
        if (model->traces || strcmp(text, "false") == 0)
            return NULL;
        return INVALID("parameter %s: expected true or false, got '%s'", key, text);
    }
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(key, known[i].key) != 0)
            continue;
        char *end;
        long value = *known[i].value = strtol(text, &end, 10);
        if (end > text && !*end && value >= known[i].min && value <= MAX_PARAMETER)
            return NULL;
        return INVALID("parameter %s: expected %ld to %d, got '%s'", key, known[i].min,
                       MAX_PARAMETER, text);
    }
    /* The server reads these itself. */
    if (strncmp(key, "whelk.", strlen("whelk.")) != 0 &&
        strcmp(key, "TRITON_BATCH_STRATEGY_PATH") != 0)
        identity_warn(INVALID("model '%s': parameter '%s' has no effect on the identity backend",
                              text_of(model->config, "name"), key));
    return NULL;
}

TRITONSERVER_Error *identity_read_config(identity_model *model)
{
    model->batches = json_integer_value(json_object_get(model->config, "max_batch_size")) > 0;
    const json_t *inputs = json_object_get(model->config, "input");
    const json_t *outputs = json_object_get(model->config, "output");
    model->pair_count = json_array_size(outputs);
    if (json_array_size(inputs) != model->pair_count)
        return INVALID("the identity backend needs an output for each input, but the config has "
                       "%zu inputs and %zu outputs",
                       json_array_size(inputs), model->pair_count);
    model->pairs = calloc(model->pair_count + 1, sizeof *model->pairs);
    if (!model->pairs)
        return identity_error(TRITONSERVER_ERROR_UNAVAILABLE, "out of memory");
    for (size_t i = 0; i < model->pair_count; i++)
        TRY(read_pair(inputs, json_array_get(outputs, i), &model->pairs[i]));

    model->spans_per_event = 1;
    json_t *parameters = json_object_get(model->config, "parameters");
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at))
        TRY(read_parameter(model, json_object_iter_key(at),
                           text_of(json_object_iter_value(at), "string_value")));
    return NULL;
}
