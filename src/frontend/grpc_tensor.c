/* grpc_tensor.c: see grpc_tensor.h. */
#include "frontend/grpc_tensor.h"

#include "base/proto_wire.h"
#include "frontend/grpc_parameter.h"

#include <inttypes.h>

static wk_error *expect(const wk_grpc_tensor *tensor, wk_str key, unsigned choice, unsigned allowed)
{
    return wk_error_append(wk_grpc_parameter_expect(key, choice, allowed),
                           " It belongs to %s '%.*s'.", tensor->is_output ? "output" : "input",
                           WK_STR_ARG(tensor->name));
}

static wk_error *read_byte_count(const wk_grpc_tensor *tensor, const wk_parameter *parameter,
                                 unsigned choice, uint64_t *out)
{
    WK_TRY(expect(tensor, parameter->name, choice, WK_GRPC_CHOICE(WK_PARAMETER_INT)));
    *out = parameter->as_uint;
    if (parameter->as_int >= 0)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "invalid value for '%.*s' parameter for tensor '%.*s', expected >= 0. Found "
                     "%" PRId64 ".",
                     WK_STR_ARG(parameter->name), WK_STR_ARG(tensor->name), parameter->as_int);
}

static wk_error *read_tensor_parameter(wk_grpc_tensor *tensor, wk_str entry)
{
    wk_parameter parameter;
    unsigned choice;
    WK_TRY(wk_grpc_parameter_read(entry, &parameter, &choice));
    wk_str key = parameter.name;
    if (wk_str_eq(key, WK_STR("shared_memory_region"))) {
        WK_TRY(expect(tensor, key, choice, WK_GRPC_CHOICE(WK_PARAMETER_STRING)));
        tensor->shared.region = parameter.as_string;
    } else if (wk_str_eq(key, WK_STR("shared_memory_offset"))) {
        WK_TRY(read_byte_count(tensor, &parameter, choice, &tensor->shared.offset));
        tensor->has_offset = true;
    } else if (wk_str_eq(key, WK_STR("shared_memory_byte_size"))) {
        WK_TRY(read_byte_count(tensor, &parameter, choice, &tensor->shared.byte_size));
        tensor->has_size = true;
    } else if (tensor->is_output && wk_str_eq(key, WK_STR("classification"))) {
        WK_TRY(expect(tensor, key, choice, WK_GRPC_CHOICE(WK_PARAMETER_INT)));
        if (parameter.as_int <= 0)
            return wk_errorf(WK_INVALID_ARG,
                             "invalid value for 'classification' parameter, expected >= 0 and not "
                             "0: output '%.*s' asks for %" PRId64 " classes",
                             WK_STR_ARG(tensor->name), parameter.as_int);
        tensor->classes = parameter.as_uint;
    }
    return NULL;
}

wk_error *wk_grpc_tensor_read(wk_str message, uint32_t number, wk_grpc_tensor *tensor)
{
    wk_proto_reader reader = {.rest = message};
    wk_proto_field field;
    while (wk_proto_next(&reader, &field))
        if (field.tag == WK_PROTO_BYTES(number))
            WK_TRY(read_tensor_parameter(tensor, field.bytes));

    bool has_region = tensor->shared.region.ptr != NULL;
    if (!has_region && (tensor->has_offset || tensor->has_size))
        return wk_errorf(WK_INVALID_ARG,
                         "'shared_memory_%s' can not be specified without 'shared_memory_region' "
                         "parameter for tensor '%.*s'",
                         tensor->has_offset ? "offset" : "byte_size", WK_STR_ARG(tensor->name));
    if (has_region && !tensor->has_size)
        return wk_errorf(WK_INVALID_ARG,
                         "'shared_memory_byte_size' must be specified along with "
                         "'shared_memory_region' parameter for tensor '%.*s'",
                         WK_STR_ARG(tensor->name));
    if (has_region && tensor->classes)
        return wk_errorf(WK_INVALID_ARG,
                         "output can't set both 'shared_memory_region' and 'classification': ask "
                         "for '%.*s' with only one of them",
                         WK_STR_ARG(tensor->name));
    return NULL;
}
