/* caching_form.c: a response as the bytes of a cache entry. Only this server reads them.
 * A field is a 64-bit number, or a size and that many bytes, padded so that the next is aligned. */
#include "model/caching.h"

#include "model/model.h"
#include "model/transit.h"

static void add_number(wk_buf *out, uint64_t number)
{
    wk_buf_add(out, &number, sizeof number);
}

static void add_bytes(wk_buf *out, const void *bytes, size_t size)
{
    static const char padding[sizeof(uint64_t)];
    add_number(out, size);
    wk_buf_add(out, bytes, size);
    wk_buf_add(out, padding, wk_align_up(size, sizeof padding) - size);
}

static uint64_t take_number(const char **at)
{
    uint64_t number;
    memcpy(&number, *at, sizeof number);
    *at += sizeof number;
    return number;
}

static wk_str take_bytes(const char **at)
{
    size_t size = take_number(at);
    wk_str bytes = {*at, size};
    *at += wk_align_up(size, sizeof(uint64_t));
    return bytes;
}

static bool is_whole(const wk_output *output, size_t size)
{
    uint64_t elements;
    if (!wk_shape_elements(output->dims, output->rank, &elements))
        return false;
    if (output->type != WK_TYPE_BYTES)
        return elements * wk_type_size(output->type) == size;
    wk_str rest = {output->data, size}, element;
    while (elements && wk_bytes_next(&rest, &element))
        elements--;
    return !elements && !rest.len;
}

bool wk_caching_pack(const wk_response *response, wk_buf *out)
{
    bool is_fit = true;
    add_number(out, response->output_count);
    for (uint32_t i = 0; i < response->output_count; i++) {
        const wk_output *output = response->outputs[i];
        size_t size = output->data ? output->memory.size : 0;
        add_number(out, (uint64_t)(output->port - response->factory->model->outputs.items));
        add_number(out, output->type);
        add_bytes(out, output->dims, output->rank * sizeof *output->dims);
        add_bytes(out, output->data, size);
        is_fit &= is_whole(output, size);
    }
    add_number(out, response->parameters.count);
    for (uint32_t i = 0; i < response->parameters.count; i++) {
        const wk_parameter *parameter = &response->parameters.items[i];
        add_number(out, parameter->type);
        add_bytes(out, parameter->name, strlen(parameter->name) + 1);
        add_bytes(out, parameter->value, wk_parameter_size(parameter->type, parameter->value));
    }
    return is_fit;
}

static wk_error *unpack_output(const char **at, wk_response *response)
{
    const wk_port *port = &response->factory->model->outputs.items[take_number(at)];
    wk_type type = (wk_type)take_number(at);
    wk_str dims = take_bytes(at);
    wk_str data = take_bytes(at);
    wk_output *output;
    WK_TRY(wk_response_add_finished_output(response, port, type, (const void *)dims.ptr,
                                           (uint32_t)(dims.len / sizeof(int64_t)), &output));
    return wk_output_fill(output, &(wk_input_buffer){.data = data.ptr, .memory.size = data.len}, 1);
}

wk_error *wk_caching_unpack(wk_str bytes, wk_response *response)
{
    const char *at = bytes.ptr;
    for (uint64_t left = take_number(&at); left; left--)
        WK_TRY(unpack_output(&at, response));
    for (uint64_t left = take_number(&at); left; left--) {
        TRITONSERVER_ParameterType type = (TRITONSERVER_ParameterType)take_number(&at);
        const char *name = take_bytes(&at).ptr;
        WK_TRY(wk_parameters_add(&response->parameters, &response->arena, name, type,
                                 take_bytes(&at).ptr));
    }
    return NULL;
}
