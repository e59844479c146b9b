/* validate.c: nothing reaches a backend whose names, types, shapes and bytes disagree with the
 * model's config or with each other. Clients match on these messages' opening words. */
#include "model/request.h"

#include "model/model.h"
#include "model/transit.h"

#define MAX_NAMES_LISTED 32U
#define REFUSE(request, ...) wk_request_errorf(request, WK_INVALID_ARG, __VA_ARGS__)

typedef unsigned long long ull;

static wk_error *deduce_raw_input(const wk_request *request, wk_input *input)
{
    const wk_model *model = request->model;
    const wk_port *port = input->port;
    if (!port || request->input_count != 1)
        return REFUSE(request,
                      "Raw request must only have 1 input (found %u) to be deduced but got %u "
                      "inputs in '%s' model configuration",
                      request->input_count, model->inputs.count, model->info.name);

    int64_t *variable = NULL;
    for (uint32_t i = 0; i < input->rank; i++) {
        bool is_batch = i == 0 && model->info.max_batch_size > 0;
        input->dims[i] = port->outer.dims[i] == -1 ? 1 : port->outer.dims[i];
        if (port->outer.dims[i] != -1 || is_batch)
            continue;
        if (variable)
            return REFUSE(request,
                          "The shape of the raw input '%s' can not be deduced because there are "
                          "more than one variable-sized dimension",
                          port->name);
        variable = &input->dims[i];
    }
    uint64_t fixed;
    if (!wk_shape_elements(input->dims, input->rank, &fixed) || fixed == 0)
        return NULL; /* the check of its size says why */
    if (port->type != WK_TYPE_BYTES) {
        if (variable)
            *variable = (int64_t)(input->byte_size / fixed / wk_type_size(port->type));
        return NULL;
    }
    if (variable || fixed != 1)
        return REFUSE(request,
                      "For BYTE datatype raw input '%s', the model must have input shape [1]",
                      port->name);
    input->raw_length = (uint32_t)(input->byte_size - sizeof input->raw_length);
    return NULL;
}

static wk_error *check_outputs(const wk_request *request)
{
    const wk_model *model = request->model;
    for (uint32_t i = 0; request->unknown_output_count && i < request->output_count; i++)
        if (!wk_ports_find(&model->outputs, request->output_names[i], 0))
            return wk_ports_unknown(model, &model->outputs, request->output_names[i]);
    return NULL;
}

static bool has_input(const wk_request *request, const wk_port *port)
{
    for (uint32_t i = 0; i < request->input_count; i++)
        if (request->inputs[i]->port == port)
            return true;
    return false;
}

static void list_name(wk_buf *list, uint32_t *listed, const char *name)
{
    if (*listed < MAX_NAMES_LISTED)
        wk_buf_addf(list, "%s'%.*s'", *listed ? "," : "", WK_STR_ARG(wk_str_of(name)));
    else if (*listed == MAX_NAMES_LISTED)
        wk_buf_add_text(list, ",...");
    ++*listed;
}

static wk_error *wrong_inputs(const wk_request *request)
{
    const wk_model *model = request->model;
    wk_buf text = {0};
    if (model->required_input_count == model->inputs.count)
        wk_buf_addf(&text, "expected %u inputs", model->inputs.count);
    else
        wk_buf_addf(&text, "expected number of inputs between %u and %u",
                    model->required_input_count, model->inputs.count);
    wk_buf_addf(&text, " but got %u inputs for model '%s'. Got input(s) [", request->input_count,
                model->info.name);
    uint32_t listed = 0;
    for (uint32_t i = request->input_count; i-- > 0;)
        list_name(&text, &listed, request->inputs[i]->name);
    wk_buf_add_text(&text, "], but missing required input(s) [");
    listed = 0;
    for (const wk_port *port = model->inputs.items;
         port < model->inputs.items + model->inputs.count; port++)
        if (!port->is_optional && !has_input(request, port))
            list_name(&text, &listed, port->name);
    wk_buf_add_text(&text, "]. Please provide all required input(s).");
    wk_error *err = text.failed ? wk_error_no_memory() : REFUSE(request, "%s", wk_buf_text(&text));
    wk_buf_fini(&text);

    for (uint32_t i = 0; i < request->input_count; i++)
        if (!request->inputs[i]->port)
            return wk_error_append(err, " The model has no input '%.*s'.",
                                   WK_STR_ARG(wk_str_of(request->inputs[i]->name)));
    return err;
}

static wk_error *check_input_names(const wk_request *request)
{
    const wk_model *model = request->model;
    if (request->input_count < model->required_input_count ||
        request->input_count > model->inputs.count)
        return wrong_inputs(request);
    uint32_t required = 0;
    for (uint32_t i = 0; i < request->input_count; i++) {
        const wk_input *input = request->inputs[i];
        if (!input->port)
            return wk_ports_unknown(model, &model->inputs, input->name);
        required += !input->port->is_optional;
    }
    return required == model->required_input_count ? NULL : wrong_inputs(request);
}

static wk_error *find_batch_size(wk_request *request)
{
    const WHELK_ModelInfo *model = &request->model->info;
    request->batch_size = 0;
    if (model->max_batch_size == 0 || request->input_count == 0)
        return NULL;
    const wk_input *first = request->inputs[0];
    for (uint32_t i = 0; i < request->input_count; i++) {
        const wk_input *input = request->inputs[i];
        if (input->rank == 0)
            return REFUSE(request,
                          "input '%s' has no shape but model requires batch dimension for '%s'",
                          input->port->name, model->name);
        if (input->dims[0] != first->dims[0])
            return REFUSE(request,
                          "input '%s' batch size does not match other inputs for '%s': its first "
                          "dimension is %lld, and that of '%s' is %lld",
                          input->port->name, model->name, (long long)input->dims[0],
                          first->port->name, (long long)first->dims[0]);
    }
    if (first->dims[0] > model->max_batch_size)
        return REFUSE(request,
                      "inference request batch-size must be <= %d for '%s', but input '%s' has "
                      "shape %s, whose first dimension is the batch. Send fewer rows, or raise "
                      "max_batch_size in the config; for a model without one, use "
                      "--backend-config=default-max-batch-size=N",
                      model->max_batch_size, model->name, first->port->name,
                      wk_shape_text(first->dims, first->rank).text);
    request->batch_size = (uint32_t)WK_MAX(first->dims[0], 0);
    return NULL;
}

static wk_error *wrong_shape(const wk_request *request, const wk_input *input)
{
    const WHELK_ModelInfo *model = &request->model->info;
    const wk_port *port = input->port;
    wk_shape_string got = wk_shape_text(input->dims, input->rank);
    wk_shape_string expected = wk_shape_text(port->outer.dims, port->outer.rank);
    for (uint32_t i = 0; i < input->rank; i++)
        if (input->dims[i] < 0)
            return REFUSE(request,
                          "All input dimensions should be specified for input '%s' for model '%s', "
                          "got %s. Expected %s with a size of 0 or more for each -1",
                          port->name, model->name, got.text, expected.text);
    return REFUSE(request,
                  "unexpected shape for input '%s' for model '%s'. Expected %s, got %s. %s",
                  port->name, model->name, expected.text, got.text,
                  model->max_batch_size > 0
                      ? "The first dimension is the batch, because the model sets max_batch_size."
                      : "");
}

/* Walks the length prefixes, which like the elements may straddle buffers. */
static wk_error *check_strings(const wk_request *request, const wk_input *input, uint64_t expected)
{
    static const char layout[] = "each element is a 4-byte little-endian length, then the bytes";
    const char *name = input->port->name;
    const char *model = request->model->info.name;
    const wk_input_buffer *buffer = input->buffers;
    uint64_t offset = 0; /* from the start of *buffer, perhaps beyond its end */
    uint64_t count = 0;
    for (uint64_t left = input->byte_size; left > 0; count++) {
        uint32_t length = 0;
        if (left < sizeof length)
            return REFUSE(request,
                          "incomplete string length indicator for inference input '%s' for model "
                          "'%s', expecting 4 bytes but only %llu bytes available: %s",
                          name, model, (ull)left, layout);
        if (count == expected)
            return REFUSE(request,
                          "unexpected number of string elements %llu for inference input '%s' for "
                          "model '%s', expecting %llu",
                          (ull)count + 1, name, model, (ull)expected);
        for (unsigned byte = 0; byte < sizeof length; byte++, offset++) {
            /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): the buffers add up to byte_size */
            while (offset >= buffer->memory.size)
                offset -= buffer++->memory.size;
            length |= (uint32_t)((const uint8_t *)buffer->data)[offset] << 8 * byte;
        }
        left -= sizeof length;
        if (length > left)
            return REFUSE(request,
                          "expected %llu string elements for inference input '%s' for model '%s', "
                          "got %llu: the length prefix of the next says %u bytes, but only %llu "
                          "follow; %s",
                          (ull)expected, name, model, (ull)count, length, (ull)left, layout);
        left -= length;
        offset += length;
    }
    if (count == expected)
        return NULL;
    return REFUSE(request,
                  "expected %llu string elements for inference input '%s' for model '%s', got %llu",
                  (ull)expected, name, model, (ull)count);
}

static wk_error *check_gpu_strings(const wk_request *request, const wk_input *input,
                                   uint64_t expected)
{
    void *copy = malloc(input->byte_size);
    if (!copy)
        return wk_error_no_memory();
    wk_input_buffer whole = {.data = copy, .memory.size = input->byte_size};
    wk_input view = *input;
    view.buffers = &whole;
    wk_error *err = wk_memory_join(copy, whole.memory, input->buffers, input->buffer_count);
    err = err ? wk_error_wrap(err, "input '%s'", input->port->name)
              : check_strings(request, &view, expected);
    free(copy);
    return err;
}

static wk_error *check_bytes(const wk_request *request, const wk_input *input)
{
    const char *model = request->model->info.name;
    uint64_t elements;
    int64_t size;
    if (!wk_shape_elements(input->dims, input->rank, &elements) ||
        __builtin_mul_overflow(elements, wk_type_size(input->type), &size))
        return REFUSE(request,
                      "byte size for input '%s' for model '%s' exceeds maximum size of %lld: its "
                      "shape is %s",
                      input->port->name, model, (long long)INT64_MAX,
                      wk_shape_text(input->dims, input->rank).text);
    if (input->type == WK_TYPE_BYTES)
        return wk_input_is_on_gpu(input) ? check_gpu_strings(request, input, elements)
                                         : check_strings(request, input, elements);
    if (input->byte_size == (uint64_t)size)
        return NULL;
    return REFUSE(request,
                  "input byte size mismatch for input '%s' for model '%s'. Expected %lld, got %llu "
                  "(shape %s of %s)",
                  input->port->name, model, (long long)size, (ull)input->byte_size,
                  wk_shape_text(input->dims, input->rank).text, wk_type_name(input->type));
}

static wk_error *check_policies(const wk_request *request, const wk_input *input)
{
    for (const wk_input *policy = input->next_policy; policy; policy = policy->next_policy) {
        wk_input view = *input;
        view.buffers = policy->buffers;
        view.buffer_count = policy->buffer_count;
        view.byte_size = policy->byte_size;
        wk_error *err = check_bytes(request, &view);
        if (err)
            return wk_error_wrap(err, "host policy '%s'", policy->name);
    }
    return NULL;
}

static wk_error *check_input(const wk_request *request, wk_input *input)
{
    const wk_port *port = input->port;
    if (input->type != port->type)
        return REFUSE(request,
                      "inference input '%s' data-type is '%s', but model '%s' expects '%s'",
                      port->name, wk_type_name(input->type), request->model->info.name,
                      wk_type_name(port->type));
    if (!wk_shape_allows(port->outer, input->dims, input->rank))
        return wrong_shape(request, input);
    if (port->reshapes)
        wk_shape_convert(port->outer, input->dims, port->inner, input->inner_dims);
    WK_TRY(check_bytes(request, input));
    return input->next_policy ? check_policies(request, input) : NULL;
}

wk_error *wk_request_validate(wk_request *request)
{
    for (uint32_t i = 0; i < request->input_count; i++)
        if (request->inputs[i]->is_raw)
            WK_TRY(deduce_raw_input(request, request->inputs[i]));
    WK_TRY(check_outputs(request));
    WK_TRY(check_input_names(request));
    WK_TRY(find_batch_size(request));
    request->byte_size = 0;
    for (uint32_t i = 0; i < request->input_count; i++) {
        WK_TRY(check_input(request, request->inputs[i]));
        request->byte_size += request->inputs[i]->byte_size;
    }
    return NULL;
}
