/* grpc_parameter.c: see grpc_parameter.h. */
#include "frontend/grpc_parameter.h"

#include "base/proto_wire.h"

enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE
};

/* In the order in which errors list them. */
static const struct {
    wk_parameter_type type;
    uint32_t tag;
    const char *name;
} choices[] = {
    {WK_PARAMETER_INT, WK_PROTO_VARINT(2), "int64_param"},
    {WK_PARAMETER_UINT, WK_PROTO_VARINT(5), "uint64_param"},
    {WK_PARAMETER_BOOL, WK_PROTO_VARINT(1), "bool_param"},
    {WK_PARAMETER_STRING, WK_PROTO_BYTES(3), "string_param"},
    {WK_PARAMETER_DOUBLE, WK_PROTO_TAG(4, WK_WIRE_FIXED64), "double_param"},
};

static bool read_value(wk_str value, wk_parameter *out, unsigned *choice)
{
    wk_proto_reader reader = {.rest = value};
    wk_proto_field field;
    while (wk_proto_next(&reader, &field)) {
        for (size_t i = 0; i < WK_COUNT_OF(choices); i++) {
            if (choices[i].tag != field.tag)
                continue;
            out->type = choices[i].type;
            *choice = WK_GRPC_CHOICE(out->type);
            if (out->type == WK_PARAMETER_STRING)
                out->as_string = field.bytes;
            else if (out->type == WK_PARAMETER_BOOL)
                out->as_bool = field.value != 0;
            else
                out->as_uint = field.value; /* the other two are the same bits */
        }
    }
    return !reader.malformed;
}

wk_error *wk_grpc_parameter_read(wk_str entry, wk_parameter *out, unsigned *choice)
{
    *out = (wk_parameter){.name = WK_STR("")};
    *choice = 0;
    wk_proto_reader reader = {.rest = entry};
    wk_proto_field field;
    bool valid = true;
    while (valid && wk_proto_next(&reader, &field)) {
        if (field.tag == WK_PROTO_BYTES(ENTRY_KEY))
            out->name = field.bytes;
        else if (field.tag == WK_PROTO_BYTES(ENTRY_VALUE))
            valid = read_value(field.bytes, out, choice);
    }
    if (valid && !reader.malformed)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "parameter '%.*s' is not valid protobuf",
                     WK_STR_ARG(out->name));
}

wk_error *wk_grpc_parameter_expect(wk_str name, unsigned choice, unsigned allowed)
{
    if (choice & allowed)
        return NULL;
    wk_error *err = wk_errorf(WK_INVALID_ARG, "invalid value type for '%.*s' parameter, expected ",
                              WK_STR_ARG(name));
    const char *found = "no value";
    for (size_t i = 0; i < WK_COUNT_OF(choices); i++) {
        unsigned one = WK_GRPC_CHOICE(choices[i].type);
        if (one == choice)
            found = choices[i].name;
        if (!(allowed & one))
            continue;
        allowed &= ~one;
        const char *then = allowed == 0 ? "." : __builtin_popcount(allowed) == 1 ? " or " : ", ";
        err = wk_error_append(err, "%s%s", choices[i].name, then);
    }
    return wk_error_append(err, " Found %s.", found);
}

static uint64_t varint_of(const wk_parameter *parameter)
{
    return parameter->type == WK_PARAMETER_BOOL ? parameter->as_bool : parameter->as_uint;
}

static size_t value_size(const wk_parameter *parameter)
{
    if (parameter->type == WK_PARAMETER_STRING)
        return 1 + wk_proto_varint_size(parameter->as_string.len) + parameter->as_string.len;
    if (parameter->type == WK_PARAMETER_DOUBLE)
        return 1 + sizeof(double);
    return 1 + wk_proto_varint_size(varint_of(parameter));
}

static size_t entry_size(const wk_parameter *parameter)
{
    return wk_proto_bytes_size(ENTRY_KEY, parameter->name.len) +
           wk_proto_bytes_size(ENTRY_VALUE, value_size(parameter));
}

size_t wk_grpc_parameter_size(uint32_t number, const wk_parameter *parameter)
{
    return wk_proto_bytes_size(number, entry_size(parameter));
}

char *wk_grpc_parameter_put(char *out, uint32_t number, const wk_parameter *parameter)
{
    out = wk_proto_put_length(out, number, entry_size(parameter));
    out = wk_proto_put_bytes(out, ENTRY_KEY, parameter->name);
    out = wk_proto_put_length(out, ENTRY_VALUE, value_size(parameter));
    uint32_t tag = 0;
    for (size_t i = 0; i < WK_COUNT_OF(choices); i++)
        tag = choices[i].type == parameter->type ? choices[i].tag : tag;
    if (parameter->type == WK_PARAMETER_STRING)
        return wk_proto_put_bytes(out, tag >> 3, parameter->as_string);
    out = wk_proto_put_varint(out, tag);
    if (parameter->type == WK_PARAMETER_DOUBLE)
        return mempcpy(out, &parameter->as_double, sizeof(double));
    return wk_proto_put_varint(out, varint_of(parameter));
}
