/* grpc.c: KServe v2 over gRPC. Inference messages are written and read field by field, so that
 * tensors stay where they are. */
#include "base/proto_wire.h"
#include "client/dialect.h"
#include "frontend/grpc_parameter.h"

#define SERVICE "/inference.GRPCInferenceService/"

/* Field numbers, from proto/grpc_service.proto. */
enum {
    MODEL_NAME = 1, /* in every request */
    MODEL_VERSION = 2,
    REQUEST_ID = 3, /* these two also in a response */
    PARAMETERS = 4,
    REQUEST_INPUTS = 5,
    REQUEST_OUTPUTS = 6,
    REQUEST_RAW_INPUTS = 7,
    TENSOR_NAME = 1,
    TENSOR_TYPE = 2,
    TENSOR_SHAPE = 3,
    INPUT_PARAMETERS = 4,
    WANTED_PARAMETERS = 2,
    RESPONSE_OUTPUTS = 5,
    RESPONSE_RAW_OUTPUTS = 6,
    STREAM_ERROR = 1,
    STREAM_RESPONSE = 2,
    REGION_NAME = 1,
    REGION_KEY = 2,
    REGION_CUDA_HANDLE = 2,
    REGION_SIZE = 4,
};

static const struct {
    const char *path;
    const ProtobufCMessageDescriptor *reply;
} queries[] = {
    [WK_QUERY_METADATA] = {SERVICE "ModelMetadata",
                           &inference__model_metadata_response__descriptor},
    [WK_QUERY_CONFIG] = {SERVICE "ModelConfig", &inference__model_config_response__descriptor},
    [WK_QUERY_STATISTICS] = {SERVICE "ModelStatistics",
                             &inference__model_statistics_response__descriptor},
};

static wk_error *malformed(void)
{
    return wk_bad_reply("it is not the expected protobuf message");
}

static void add_text(wk_buf *out, uint32_t number, const char *text)
{
    if (wk_has_text(text))
        wk_proto_add_bytes(out, number, wk_str_of(text));
}

static void add_model(wk_buf *out, wk_model_name model)
{
    add_text(out, MODEL_NAME, model.name);
    add_text(out, MODEL_VERSION, model.version);
}

static wk_error *set_message(const char *path, const wk_buf *text, wk_arena *arena,
                             wk_transfer *transfer)
{
    wk_str message = wk_buf_str(text);
    transfer->path = wk_str_of(path);
    transfer->pieces = wk_arena_copy(arena, &message, sizeof message);
    transfer->piece_count = 1;
    return text->failed || !transfer->pieces ? wk_error_no_memory() : NULL;
}

static wk_error *write_query(wk_query query, wk_model_name model, wk_buf *text, wk_arena *arena,
                             wk_transfer *transfer)
{
    add_model(text, model);
    return set_message(queries[query].path, text, arena, transfer);
}

static wk_error *write_region(const wk_client_region *region, bool registers, wk_buf *text,
                              wk_arena *arena, wk_transfer *transfer)
{
    static const char *const paths[2][2] = {
        {SERVICE "CudaSharedMemoryUnregister", SERVICE "CudaSharedMemoryRegister"},
        {SERVICE "SystemSharedMemoryUnregister", SERVICE "SystemSharedMemoryRegister"},
    };
    add_text(text, REGION_NAME, region->name);
    if (registers) {
        if (region->key)
            add_text(text, REGION_KEY, region->key);
        else
            wk_proto_add_bytes(text, REGION_CUDA_HANDLE, region->cuda_handle);
        wk_proto_add_varint(text, REGION_SIZE, region->size);
    }
    return set_message(paths[region->key != NULL][registers], text, arena, transfer);
}

static void *allocate(void *arena, size_t size)
{
    return wk_arena_alloc(arena, size);
}

static void leave_to_arena(void *arena, void *object)
{
    (void)arena;
    (void)object;
}

static wk_error *read_query(wk_query query, const wk_transfer *transfer, wk_arena *arena,
                            ProtobufCMessage **out)
{
    ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
    wk_str bytes = wk_buf_str(&transfer->reply);
    *out = protobuf_c_message_unpack(queries[query].reply, &allocator, bytes.len,
                                     (const uint8_t *)bytes.ptr);
    if (*out && query == WK_QUERY_CONFIG)
        *out = (ProtobufCMessage *)((Inference__ModelConfigResponse *)*out)->config;
    return *out ? NULL : malformed();
}

static void add_entry(wk_buf *out, uint32_t number, wk_parameter parameter)
{
    char *end = wk_buf_reserve(out, wk_grpc_parameter_size(number, &parameter));
    if (end)
        out->len += (size_t)(wk_grpc_parameter_put(end, number, &parameter) - end);
}

static void add_count(wk_buf *out, uint32_t number, wk_str name, uint64_t count)
{
    add_entry(out, number, (wk_parameter){name, WK_PARAMETER_INT, .as_int = (int64_t)count});
}

static void add_span(wk_buf *out, uint32_t number, const wk_client_span *span)
{
    if (!span)
        return;
    add_entry(out, number,
              (wk_parameter){WK_STR("shared_memory_region"), WK_PARAMETER_STRING,
                             .as_string = wk_str_of(span->region)});
    add_count(out, number, WK_STR("shared_memory_offset"), span->offset);
    add_count(out, number, WK_STR("shared_memory_byte_size"), span->size);
}

static void add_input(wk_buf *out, const wk_client_tensor *input, const wk_client_span *span)
{
    size_t tensor = wk_proto_open(out, REQUEST_INPUTS);
    add_text(out, TENSOR_NAME, input->name);
    add_text(out, TENSOR_TYPE, wk_type_name(input->type));
    wk_proto_add_packed(out, TENSOR_SHAPE, input->dims, input->rank);
    add_span(out, INPUT_PARAMETERS, span);
    wk_proto_close(out, tensor);
}

static void add_wanted(wk_buf *out, const wk_client_output *wanted, const wk_client_span *span)
{
    size_t tensor = wk_proto_open(out, REQUEST_OUTPUTS);
    add_text(out, TENSOR_NAME, wanted->name);
    if (wanted->classes)
        add_count(out, WANTED_PARAMETERS, WK_STR("classification"), wanted->classes);
    add_span(out, WANTED_PARAMETERS, span);
    wk_proto_close(out, tensor);
}

static void add_parameter(wk_buf *out, wk_parameter parameter)
{
    /* Servers take a sequence's id, which is unsigned, only as the bits of an int64. */
    if (parameter.type == WK_PARAMETER_UINT && wk_str_eq(parameter.name, WK_STR("sequence_id")))
        parameter.type = WK_PARAMETER_INT;
    add_entry(out, PARAMETERS, parameter);
}

/* The pieces are the envelope, and then each tensor after its tag and length. */
static wk_error *write_inference(wk_inference *inference)
{
    wk_buf *envelope = &inference->envelope;
    add_model(envelope, inference->model);
    add_text(envelope, REQUEST_ID, inference->id);
    for (size_t i = 0; i < inference->parameter_count; i++)
        add_parameter(envelope, inference->parameters[i]);
    for (size_t i = 0; i < inference->input_count; i++)
        add_input(envelope, &inference->inputs[i], wk_span_at(inference->input_spans, i));
    for (size_t i = 0; i < inference->wanted_count; i++)
        add_wanted(envelope, &inference->wanted[i], wk_span_at(inference->wanted_spans, i));

    wk_str *pieces =
        wk_arena_array(&inference->arena, 1 + 2 * inference->input_count, sizeof *pieces);
    char *lengths = wk_arena_array(&inference->arena, inference->input_count, 1 + WK_VARINT_MAX);
    if (!pieces || !lengths || envelope->failed)
        return wk_error_no_memory();
    size_t count = 0;
    pieces[count++] = wk_buf_str(envelope);
    for (size_t i = 0; i < inference->input_count; i++) {
        if (wk_span_at(inference->input_spans, i))
            continue;
        char *end = wk_proto_put_length(lengths, REQUEST_RAW_INPUTS, inference->inputs[i].data.len);
        pieces[count++] = (wk_str){lengths, (size_t)(end - lengths)};
        pieces[count++] = inference->inputs[i].data;
        lengths = end;
    }
    wk_transfer *transfer = &inference->transfer;
    transfer->path =
        transfer->streamed ? WK_STR(SERVICE "ModelStreamInfer") : WK_STR(SERVICE "ModelInfer");
    transfer->pieces = pieces;
    transfer->piece_count = count;
    return NULL;
}

/* Counts the dimensions in *rank, and stores them too unless dims is NULL. */
static bool read_shape(wk_str tensor, int64_t *dims, size_t *rank)
{
    *rank = 0;
    wk_proto_reader reader = {.rest = tensor};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        bool single = field.tag == WK_PROTO_VARINT(TENSOR_SHAPE);
        if (!single && field.tag != WK_PROTO_BYTES(TENSOR_SHAPE))
            continue;
        for (; single || field.bytes.len; single = false, ++*rank) {
            if (!single && !wk_proto_take_varint(&field.bytes, &field.value))
                return false;
            if (dims)
                dims[*rank] = (int64_t)field.value;
        }
    }
    return !reader.malformed;
}

/* The last field of this number, or empty. */
static wk_str field_of(wk_str message, uint32_t number)
{
    wk_str found = WK_STR("");
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        if (field.tag == WK_PROTO_BYTES(number))
            found = field.bytes;
    }
    return found;
}

/* Leaves out->data alone. */
static wk_error *read_output(wk_str tensor, wk_arena *arena, wk_client_tensor *out)
{
    if (!read_shape(tensor, NULL, &out->rank))
        return malformed();
    int64_t *dims = wk_arena_array(arena, out->rank, sizeof *dims);
    out->name = wk_arena_text(arena, field_of(tensor, TENSOR_NAME));
    if (!dims || !out->name)
        return wk_error_no_memory();
    read_shape(tensor, dims, &out->rank);
    out->dims = dims;
    out->type = wk_type_from_name(field_of(tensor, TENSOR_TYPE));
    return NULL;
}

static wk_error *read_envelope(wk_inference *inference, wk_str message, size_t parameter_count)
{
    inference->reply.id = field_of(message, REQUEST_ID);
    inference->reply.model_version = field_of(message, MODEL_VERSION);
    wk_parameter *items = wk_arena_array(&inference->arena, parameter_count, sizeof *items);
    if (!items)
        return wk_error_no_memory();
    inference->reply.parameters = items;
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        unsigned choice = 0;
        if (field.tag == WK_PROTO_BYTES(PARAMETERS))
            WK_TRY(wk_grpc_parameter_read(field.bytes, &items[inference->reply.parameter_count],
                                          &choice));
        inference->reply.parameter_count += choice != 0;
    }
    return NULL;
}

static wk_error *read_response(wk_inference *inference, wk_str message)
{
    size_t count = 0;
    size_t raw_count = 0;
    size_t parameter_count = 0;
    wk_proto_field field;
    wk_proto_reader reader = {.rest = message};
    while (wk_proto_next(&reader, &field)) {
        count += field.tag == WK_PROTO_BYTES(RESPONSE_OUTPUTS);
        raw_count += field.tag == WK_PROTO_BYTES(RESPONSE_RAW_OUTPUTS);
        parameter_count += field.tag == WK_PROTO_BYTES(PARAMETERS);
    }
    if (reader.malformed)
        return malformed();
    if (raw_count != count)
        return wk_bad_reply("it does not have raw_output_contents for each output");
    inference->outputs = wk_arena_array(&inference->arena, count, sizeof *inference->outputs);
    if (!inference->outputs)
        return wk_error_no_memory();
    inference->output_count = count;

    wk_client_tensor *described = inference->outputs;
    wk_client_tensor *filled = inference->outputs;
    for (reader.rest = message; wk_proto_next(&reader, &field);) {
        if (field.tag == WK_PROTO_BYTES(RESPONSE_OUTPUTS))
            WK_TRY(read_output(field.bytes, &inference->arena, described++));
        else if (field.tag == WK_PROTO_BYTES(RESPONSE_RAW_OUTPUTS))
            filled++->data = field.bytes;
    }
    return read_envelope(inference, message, parameter_count);
}

static wk_error *check_reply(const wk_transfer *transfer)
{
    if (!transfer->streamed)
        return NULL;
    wk_str problem = field_of(wk_buf_str(&transfer->reply), STREAM_ERROR);
    if (!problem.len)
        return NULL;
    return *problem.ptr ? wk_errorf(WK_UNKNOWN, "%.*s", (int)problem.len, problem.ptr)
                        : wk_bad_reply("its error message starts with a NUL");
}

static wk_error *read_inference(wk_inference *inference)
{
    wk_str message = wk_buf_str(&inference->transfer.reply);
    if (!inference->transfer.streamed)
        return read_response(inference, message);
    WK_TRY(check_reply(&inference->transfer));
    wk_str response = field_of(message, STREAM_RESPONSE);
    return response.len ? read_response(inference, response) : malformed();
}

const wk_dialect wk_grpc_dialect = {
    .channel = &wk_grpc_channel,
    .default_port = 8001,
    .write_query = write_query,
    .read_query = read_query,
    .write_region = write_region,
    .check_reply = check_reply,
    .write_inference = write_inference,
    .read_inference = read_inference,
};
