/* grpc_request.c: see grpc_request.h. */
#include "frontend/grpc_request.h"

#include "base/proto_wire.h"
#include "frontend/grpc_contents.h"
#include "frontend/grpc_parameter.h"
#include "frontend/grpc_tensor.h"
#include "net/limits.h"

#include <inttypes.h>

enum {
    MODEL_NAME = 1,
    MODEL_VERSION,
    ID,
    PARAMETERS,
    INPUTS,
    OUTPUTS,
    RAW_INPUT_CONTENTS
};
enum {
    INPUT_NAME = 1,
    INPUT_DATATYPE,
    INPUT_SHAPE,
    INPUT_PARAMETERS
};
enum {
    OUTPUT_NAME = 1,
    OUTPUT_PARAMETERS
};

#define BOOL_PARAM WK_GRPC_CHOICE(WK_PARAMETER_BOOL)
#define INT_PARAM WK_GRPC_CHOICE(WK_PARAMETER_INT)
#define UINT_PARAM WK_GRPC_CHOICE(WK_PARAMETER_UINT)
#define DOUBLE_PARAM WK_GRPC_CHOICE(WK_PARAMETER_DOUBLE)
#define STRING_PARAM WK_GRPC_CHOICE(WK_PARAMETER_STRING)

#define EMPTY_FINAL "triton_enable_empty_final_response"

static WK_COLD wk_error *malformed(const char *what)
{
    return wk_errorf(WK_INVALID_ARG,
                     "Unable to parse request: %s is not valid protobuf; a field is cut short or "
                     "has no such wire type",
                     what);
}

wk_error *wk_grpc_request_scan(wk_str message, wk_grpc_request *out)
{
    *out = (wk_grpc_request){.model = WK_STR(""), .version = WK_STR(""), .id = WK_STR("")};
    wk_proto_reader reader = {.rest = message};
    wk_proto_field field;
    for (wk_str from = message; wk_proto_next(&reader, &field); from = reader.rest) {
        switch (field.tag) {
        case WK_PROTO_BYTES(MODEL_NAME):
            out->model = field.bytes;
            break;
        case WK_PROTO_BYTES(MODEL_VERSION):
            out->version = field.bytes;
            break;
        case WK_PROTO_BYTES(ID):
            out->id = field.bytes;
            break;
        case WK_PROTO_BYTES(PARAMETERS):
        case WK_PROTO_BYTES(INPUTS):
        case WK_PROTO_BYTES(OUTPUTS):
            if (!out->details.ptr)
                out->details.ptr = from.ptr;
            out->details.len = (size_t)(reader.rest.ptr - out->details.ptr);
            break;
        case WK_PROTO_BYTES(RAW_INPUT_CONTENTS):
            if (out->raw_count++ == 0)
                out->raw = from;
            break;
        default:
            break;
        }
    }
    if (reader.malformed)
        return malformed("the ModelInferRequest");
    if (out->id.len && !wk_utf8_valid(out->id))
        return wk_errorf(WK_INVALID_ARG, "the request's id '%.*s' is not UTF-8",
                         WK_STR_ARG(out->id));
    return NULL;
}

/* ---- Parameters ---- */

static unsigned allowed_choices(wk_str name)
{
    static const struct {
        const char *name;
        unsigned allowed;
    } known[] = {
        {"sequence_id", INT_PARAM | STRING_PARAM},
        {"sequence_start", BOOL_PARAM},
        {"sequence_end", BOOL_PARAM},
        {"priority", INT_PARAM | UINT_PARAM},
        {"timeout", INT_PARAM},
        {EMPTY_FINAL, BOOL_PARAM},
    };
    for (size_t i = 0; i < WK_COUNT_OF(known); i++) {
        if (wk_str_eq(name, wk_str_of(known[i].name)))
            return known[i].allowed;
    }
    return INT_PARAM | BOOL_PARAM | STRING_PARAM | DOUBLE_PARAM;
}

static wk_error *add_parameter(wk_grpc_request *request, wk_call *call, wk_str entry)
{
    wk_parameter parameter;
    unsigned choice;
    WK_TRY(wk_grpc_parameter_read(entry, &parameter, &choice));
    wk_str name = parameter.name;
    WK_TRY(wk_grpc_parameter_expect(name, choice, allowed_choices(name)));
    if (wk_str_eq(name, WK_STR(EMPTY_FINAL))) {
        request->wants_empty_final = parameter.as_bool;
        return NULL;
    }
    if (wk_str_starts(name, WK_STR("triton_")))
        return wk_errorf(WK_INVALID_ARG,
                         "parameter keys starting with 'triton_' are reserved for Triton usage. "
                         "Only the following keys starting with 'triton_' are allowed: " EMPTY_FINAL
                         ". Rename '%.*s'.",
                         WK_STR_ARG(name));
    if (choice == INT_PARAM && parameter.as_int < 0 && wk_str_eq(name, WK_STR("priority")))
        return wk_errorf(WK_INVALID_ARG,
                         "invalid value for 'priority', expected value >= 0. Found %" PRId64 ".",
                         parameter.as_int);
    /* A sequence's id is unsigned, so clients send one of 2^63 or more as a negative int64. */
    if (choice == INT_PARAM && wk_str_eq(name, WK_STR("sequence_id")))
        parameter.type = WK_PARAMETER_UINT;
    return wk_call_set_parameter(call, &parameter);
}

/* ---- Tensors ---- */

typedef struct {
    wk_str message;
    wk_str name;
    wk_str datatype;
    wk_type type;
    bool has_parameters;
    bool has_contents;
    size_t rank; /* may exceed what shape holds; the call refuses that */
    int64_t *shape;
} input;

static void add_dimension(input *in, uint64_t size)
{
    if (in->rank < WK_MOST_DIMENSIONS)
        in->shape[in->rank] = (int64_t)size;
    in->rank++;
}

static bool scan_input(input *in)
{
    wk_proto_reader reader = {.rest = in->message};
    wk_proto_field field;
    while (wk_proto_next(&reader, &field)) {
        switch (field.tag) {
        case WK_PROTO_BYTES(INPUT_NAME):
            in->name = field.bytes;
            break;
        case WK_PROTO_BYTES(INPUT_DATATYPE):
            in->datatype = field.bytes;
            break;
        case WK_PROTO_VARINT(INPUT_SHAPE):
            add_dimension(in, field.value);
            break;
        case WK_PROTO_BYTES(INPUT_SHAPE):
            while (field.bytes.len) {
                if (!wk_proto_take_varint(&field.bytes, &field.value))
                    return false;
                add_dimension(in, field.value);
            }
            break;
        default:
            in->has_parameters |= field.tag == WK_PROTO_BYTES(INPUT_PARAMETERS);
            in->has_contents |= field.tag == WK_PROTO_BYTES(WK_GRPC_INPUT_CONTENTS);
        }
    }
    return !reader.malformed;
}

static WK_COLD wk_error *unknown_type(const input *in)
{
    wk_error *err =
        wk_errorf(WK_INVALID_ARG, "invalid datatype for input %.*s: found '%.*s', expected one of ",
                  WK_STR_ARG(in->name), WK_STR_ARG(in->datatype));
    for (wk_type type = WK_TYPE_BOOL; type < WK_TYPE_COUNT; type++)
        err = wk_error_append(err, "%s%s", type == WK_TYPE_BOOL ? "" : ", ", wk_type_name(type));
    return err;
}

static wk_error *read_contents(const wk_grpc_request *request, wk_call *call, const input *in,
                               wk_str *data)
{
    if (request->raw_count)
        return wk_errorf(WK_INVALID_ARG,
                         "contents field must not be specified when using raw_input_contents for "
                         "'%.*s' for model '%.*s'",
                         WK_STR_ARG(in->name), WK_STR_ARG(request->model));
    wk_grpc_contents contents = {in->message, in->name, request->model, in->type};
    WK_TRY(wk_grpc_contents_measure(&contents, data));
    if (data->ptr)
        return NULL;
    char *copy;
    WK_TRY(wk_call_alloc(call, data->len, &copy));
    wk_grpc_contents_copy(&contents, copy);
    data->ptr = copy;
    return NULL;
}

static bool next_raw(wk_proto_reader *raw, wk_str *data)
{
    wk_proto_field field;
    while (wk_proto_next(raw, &field)) {
        if (field.tag == WK_PROTO_BYTES(RAW_INPUT_CONTENTS)) {
            *data = field.bytes;
            return true;
        }
    }
    return false;
}

/* Such a tensor may come with no data at all: protobuf has no way to send an empty list. */
static bool is_empty(const input *in)
{
    uint64_t count;
    return in->rank <= WK_MOST_DIMENSIONS && wk_shape_elements(in->shape, in->rank, &count) &&
           !count;
}

static wk_error *add_shared_input(wk_grpc_request *request, wk_call *call, const input *in,
                                  wk_shm_range range)
{
    if (in->has_contents)
        return wk_errorf(WK_INVALID_ARG,
                         "unexpected 'content' provided when using shared memory for input tensor "
                         "'%.*s' for model '%.*s'",
                         WK_STR_ARG(in->name), WK_STR_ARG(request->model));
    request->shared_input_count++;
    return wk_call_add_shared_input(call, in->name, in->type, in->shape, in->rank, range);
}

static wk_error *add_input(wk_grpc_request *request, wk_call *call, wk_str message,
                           wk_proto_reader *raw)
{
    int64_t shape[WK_MOST_DIMENSIONS];
    input in = {.message = message, .name = WK_STR(""), .datatype = WK_STR(""), .shape = shape};
    if (!scan_input(&in))
        return malformed("an entry of inputs");
    in.type = wk_type_from_name(in.datatype);
    if (in.type == WK_TYPE_INVALID)
        return unknown_type(&in);
    if (in.has_parameters) {
        wk_grpc_tensor tensor = {.name = in.name};
        WK_TRY(wk_grpc_tensor_read(message, INPUT_PARAMETERS, &tensor));
        if (tensor.shared.region.ptr)
            return add_shared_input(request, call, &in, tensor.shared);
    }

    wk_str data = WK_STR("");
    if (in.has_contents)
        WK_TRY(read_contents(request, call, &in, &data));
    else if (!next_raw(raw, &data) && !is_empty(&in))
        return wk_errorf(WK_INVALID_ARG,
                         "unable to find data for input tensor '%.*s' for model '%.*s' in request. "
                         "It has no contents, and raw_input_contents ends after %zu entries.",
                         WK_STR_ARG(in.name), WK_STR_ARG(request->model), request->raw_count);
    return wk_call_add_input(call, in.name, in.type, shape, in.rank, data);
}

static wk_error *add_output(wk_call *call, wk_str message)
{
    wk_str name = WK_STR("");
    bool has_parameters = false;
    wk_proto_reader reader = {.rest = message};
    wk_proto_field field;
    while (wk_proto_next(&reader, &field)) {
        if (field.tag == WK_PROTO_BYTES(OUTPUT_NAME))
            name = field.bytes;
        has_parameters |= field.tag == WK_PROTO_BYTES(OUTPUT_PARAMETERS);
    }
    if (reader.malformed)
        return malformed("an entry of outputs");
    wk_grpc_tensor tensor = {.name = name, .is_output = true};
    if (has_parameters)
        WK_TRY(wk_grpc_tensor_read(message, OUTPUT_PARAMETERS, &tensor));
    return tensor.shared.region.ptr
               ? wk_call_add_shared_output(call, name, tensor.shared)
               : wk_call_add_output(call, name, (wk_output_options){.classes = tensor.classes});
}

wk_error *wk_grpc_request_apply(wk_grpc_request *request, wk_call *call)
{
    if (request->id.len)
        WK_TRY(wk_call_set_id(call, request->id));
    wk_proto_reader reader = {.rest = request->details};
    wk_proto_reader raw = {.rest = request->raw};
    wk_proto_field field;
    size_t input_count = 0;
    while (wk_proto_next(&reader, &field)) {
        if (field.tag == WK_PROTO_BYTES(INPUTS)) {
            WK_TRY(add_input(request, call, field.bytes, &raw));
            input_count++;
        } else if (field.tag == WK_PROTO_BYTES(OUTPUTS)) {
            WK_TRY(add_output(call, field.bytes));
        } else if (field.tag == WK_PROTO_BYTES(PARAMETERS)) {
            WK_TRY(add_parameter(request, call, field.bytes));
        }
    }
    /* An empty entry may be left over for each input in shared memory. */
    wk_str extra = {0};
    while (request->shared_input_count && !extra.len && next_raw(&raw, &extra))
        continue;
    if (request->raw_count > input_count || extra.len)
        return wk_errorf(WK_INVALID_ARG,
                         "raw_input_contents has %zu entries, expected one for each of the %zu "
                         "inputs in the request for model '%.*s'%s",
                         request->raw_count, input_count - request->shared_input_count,
                         WK_STR_ARG(request->model),
                         request->shared_input_count ? " that are not in shared memory" : "");
    return NULL;
}
