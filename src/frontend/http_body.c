/* http_body.c: see http_body.h. */
#include "frontend/http_body.h"

#include "frontend/json_request.h"

#include <inttypes.h>

wk_error *wk_http_check_size(bool raw, uint64_t size, size_t max_input_size)
{
    if (size <= max_input_size)
        return NULL;
    wk_error *err =
        raw ? wk_errorf(WK_INVALID_ARG,
                        "Raw input has a byte_size (%" PRIu64 " bytes) that exceeds the maximum "
                        "allowed value",
                        size)
            : wk_errorf(WK_INVALID_ARG,
                        "request JSON size of %" PRIu64 " bytes exceeds the maximum allowed input "
                        "size",
                        size);
    return wk_error_append(err, " of %zu bytes. Use --http-max-input-size to increase the limit.",
                           max_input_size);
}

/* ---- JSON, and the binary tensors after it ---- */

static wk_error *take_binary(const wk_call *call, wk_json_tensor *input, wk_str *rest)
{
    size_t size = input->data.len;
    if (size > rest->len)
        return wk_errorf(WK_INVALID_ARG,
                         "unexpected size for input '%.*s', expecting %zu additional bytes for "
                         "model '%s': its binary_data_size is %zu, and %zu are left of what "
                         "follows the JSON, whose size Inference-Header-Content-Length must give",
                         WK_STR_ARG(input->name), size - rest->len, wk_call_model(call)->name, size,
                         rest->len);
    input->data.ptr = rest->ptr;
    *rest = (wk_str){rest->ptr + size, rest->len - size};
    return NULL;
}

static wk_shm_range range_of(const wk_json_tensor *tensor)
{
    return (wk_shm_range){tensor->region, tensor->region_offset, tensor->region_size};
}

static wk_error *add_inputs(wk_call *call, wk_json_tensor *inputs, wk_str binary)
{
    for (wk_json_tensor *input = inputs; input; input = input->next) {
        if (input->region.ptr) {
            WK_TRY(wk_call_add_shared_input(call, input->name, input->type, input->shape,
                                            input->rank, range_of(input)));
            continue;
        }
        if (input->is_binary)
            WK_TRY(take_binary(call, input, &binary));
        WK_TRY(wk_call_add_input(call, input->name, input->type, input->shape, input->rank,
                                 input->data));
    }
    if (binary.len)
        return wk_errorf(WK_INVALID_ARG,
                         "unexpected additional input data for model '%s': %zu bytes after the "
                         "JSON are in no input's binary_data_size",
                         wk_call_model(call)->name, binary.len);
    return NULL;
}

static wk_error *allocate_tensor(void *call, size_t size, char **out)
{
    return wk_call_alloc(call, size, out);
}

wk_error *wk_http_read_body(wk_call *call, wk_str body, size_t json_size, size_t max_input_size)
{
    WK_TRY(wk_http_check_size(false, json_size, max_input_size));
    wk_json_memory memory = {.arena = wk_call_arena(call),
                             .alloc = allocate_tensor,
                             .context = call,
                             .max_tensor_size = max_input_size};
    wk_json_request request;
    WK_TRY(wk_json_read_request((wk_str){body.ptr, json_size}, &memory, &request));

    if (request.id.len)
        WK_TRY(wk_call_set_id(call, request.id));
    for (const wk_json_parameter *item = request.parameters; item; item = item->next)
        WK_TRY(wk_call_set_parameter(call, &item->parameter));
    wk_call_set_binary_default(call, request.binary_output);
    WK_TRY(add_inputs(call, request.inputs, (wk_str){body.ptr + json_size, body.len - json_size}));
    for (const wk_json_tensor *output = request.outputs; output; output = output->next) {
        WK_TRY(output->region.ptr ? wk_call_add_shared_output(call, output->name, range_of(output))
                                  : wk_call_add_output(call, output->name, output->options));
    }
    return NULL;
}

/* ---- Raw bodies ---- */

/* How Triton opens an error about a request that has no id, as a raw one never does. */
#define NO_ID "[request id: <id_unknown>] "

/* The batch is one item. */
static wk_error *deduce_shape(const WHELK_ModelInfo *model, size_t size, int64_t *shape)
{
    const WHELK_TensorInfo *input = &model->inputs[0];
    int64_t *variable = NULL;
    for (uint32_t i = 0; i < input->rank; i++) {
        bool is_batch = i == 0 && model->max_batch_size > 0;
        shape[i] = input->shape[i] < 0 ? 1 : input->shape[i];
        if (input->shape[i] >= 0 || is_batch)
            continue;
        if (variable)
            return wk_errorf(WK_INVALID_ARG,
                             NO_ID
                             "The shape of the raw input '%s' can not be deduced because there are "
                             "more than one variable-sized dimension in %s",
                             input->name, wk_shape_text(input->shape, input->rank).text);
        variable = &shape[i];
    }

    uint64_t fixed = 0;
    bool countable = wk_shape_elements(shape, input->rank, &fixed) && fixed > 0;
    if (input->datatype == TRITONSERVER_TYPE_BYTES && (variable || fixed != 1))
        return wk_errorf(WK_INVALID_ARG,
                         NO_ID
                         "For BYTE datatype raw input '%s', the model must have input shape [1], "
                         "not %s",
                         input->name, wk_shape_text(input->shape, input->rank).text);
    uint64_t step = fixed * wk_type_size((wk_type)input->datatype);
    if (!countable || step == 0)
        return NULL; /* BYTES, or a shape that the server will judge */
    uint64_t steps = variable ? size / step : 1;
    if (variable)
        *variable = (int64_t)steps;
    if (steps * step == size)
        return NULL;
    return wk_errorf(
        WK_INVALID_ARG,
        NO_ID "input byte size mismatch for input 'raw_input' for model '%s'. Expected %" PRIu64
              ", got %zu: a raw body is the data of input '%s', %s %s",
        model->name, steps * step, size, input->name, wk_type_name((wk_type)input->datatype),
        wk_shape_text(input->shape, input->rank).text);
}

static wk_error *add_length_prefix(wk_call *call, wk_str *data)
{
    uint32_t prefix = (uint32_t)data->len; /* a body is shorter than 4 GiB */
    char *element;
    WK_TRY(wk_call_alloc(call, sizeof prefix + data->len, &element));
    memcpy(mempcpy(element, &prefix, sizeof prefix), data->ptr, data->len);
    *data = (wk_str){element, sizeof prefix + data->len};
    return NULL;
}

wk_error *wk_http_read_raw_body(wk_call *call, wk_str body, size_t max_input_size)
{
    WK_TRY(wk_http_check_size(true, body.len, WK_MIN(max_input_size, UINT32_MAX)));
    const WHELK_ModelInfo *model = wk_call_model(call);
    if (model->input_count != 1)
        return wk_errorf(WK_INVALID_ARG,
                         NO_ID
                         "Raw request must only have 1 input (found 1) to be deduced but got "
                         "%" PRIu32 " inputs in '%s' model configuration. A request is raw if its "
                         "body is empty or its Inference-Header-Content-Length is 0; send JSON "
                         "that names the inputs",
                         model->input_count, model->name);

    const WHELK_TensorInfo *input = &model->inputs[0];
    int64_t *shape = wk_arena_array(wk_call_arena(call), input->rank, sizeof *shape);
    if (!shape)
        return wk_error_no_memory();
    WK_TRY(deduce_shape(model, body.len, shape));
    if (input->datatype == TRITONSERVER_TYPE_BYTES)
        WK_TRY(add_length_prefix(call, &body));
    wk_call_set_binary_default(call, true);
    return wk_call_add_input(call, wk_str_of(input->name), (wk_type)input->datatype, shape,
                             input->rank, body);
}
