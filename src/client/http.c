/* http.c: KServe v2 over HTTP. Tensors travel as binary data after a JSON header, both ways. */
#include "client/dialect.h"
#include "config/message_json.h"
#include "frontend/number_print.h"
#include "net/client_reply.h"

#include <inttypes.h>
#include <jansson.h>

#define HEADER_LENGTH WK_STR("Inference-Header-Content-Length")

static const struct {
    const char *suffix;
    const ProtobufCMessageDescriptor *reply;
} queries[] = {
    [WK_QUERY_METADATA] = {"", &inference__model_metadata_response__descriptor},
    [WK_QUERY_CONFIG] = {"/config", &inference__model_config__descriptor},
    [WK_QUERY_STATISTICS] = {"/stats", &inference__model_statistics_response__descriptor},
};

static void add_segment(wk_buf *out, const char *text)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
    while (*text) {
        size_t size = strspn(text, plain);
        wk_buf_add(out, text, size);
        text += size;
        if (*text)
            wk_buf_addf(out, "%%%02X", (unsigned char)*text++);
    }
}

static void add_path(wk_buf *out, wk_model_name model, const char *suffix)
{
    wk_buf_add_text(out, "/v2/models/");
    add_segment(out, model.name);
    if (wk_has_text(model.version)) {
        wk_buf_add_text(out, "/versions/");
        add_segment(out, model.version);
    }
    wk_buf_add_text(out, suffix);
}

static wk_code code_of(int status)
{
    switch (status) {
    case 400:
        return WK_INVALID_ARG;
    case 404:
        return WK_NOT_FOUND;
    case 500:
        return WK_INTERNAL;
    case 501:
        return WK_UNSUPPORTED;
    case 503:
        return WK_UNAVAILABLE;
    default:
        return WK_UNKNOWN;
    }
}

wk_error *wk_http_check_status(const wk_transfer *transfer)
{
    if (transfer->status == 200)
        return NULL;
    wk_str body = wk_str_trim(wk_buf_str(&transfer->reply));
    json_t *root = json_loadb(body.ptr, body.len, 0, NULL);
    const char *message = json_string_value(json_object_get(root, "error"));
    wk_code code = code_of(transfer->status);
    wk_error *err = wk_has_text(message)
                        ? wk_errorf(code, "%s", message)
                        : wk_errorf(code, "the server answered with HTTP status %d%s%.*s",
                                    transfer->status, body.len ? ": " : "", WK_STR_ARG(body));
    json_decref(root);
    return err;
}

static wk_error *write_query(wk_query query, wk_model_name model, wk_buf *text, wk_arena *arena,
                             wk_transfer *transfer)
{
    (void)arena;
    add_path(text, model, queries[query].suffix);
    transfer->path = wk_buf_str(text);
    return text->failed ? wk_error_no_memory() : NULL;
}

static wk_error *read_query(wk_query query, const wk_transfer *transfer, wk_arena *arena,
                            ProtobufCMessage **out)
{
    WK_TRY(wk_http_check_status(transfer));
    if (transfer->reply.len == 0)
        return wk_bad_reply("it is empty, as from a metrics port");
    wk_error *err = wk_message_from_json(queries[query].reply, wk_buf_str(&transfer->reply),
                                         WK_UNKNOWN_KEYS_SKIP, arena, out);
    return wk_error_wrap(err, "the server's reply is not valid");
}

static void add_base64(wk_buf *out, wk_str bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.len; at += 3) {
        uint32_t bits = 0;
        for (size_t i = at; i < at + 3; i++)
            bits = bits << 8 | (i < bytes.len ? (uint8_t)bytes.ptr[i] : 0U);
        char group[] = "====";
        for (size_t i = 0; i < 4 && at + i <= bytes.len; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        wk_buf_add_text(out, group);
    }
}

static void add_region(wk_buf *out, const wk_client_region *region)
{
    if (region->key) {
        wk_buf_add_text(out, "{\"key\":");
        wk_buf_add_json_string(out, wk_str_of(region->key));
        wk_buf_add_text(out, ",\"offset\":0");
    } else {
        wk_buf_add_text(out, "{\"raw_handle\":{\"b64\":\"");
        add_base64(out, region->cuda_handle);
        wk_buf_add_text(out, "\"},\"device_id\":0");
    }
    wk_buf_addf(out, ",\"byte_size\":%" PRIu64 "}", region->size);
}

static wk_error *write_region(const wk_client_region *region, bool registers, wk_buf *text,
                              wk_arena *arena, wk_transfer *transfer)
{
    wk_buf_addf(text, "/v2/%ssharedmemory/region/", region->key ? "system" : "cuda");
    add_segment(text, region->name);
    wk_buf_add_text(text, registers ? "/register" : "/unregister");
    size_t path_end = text->len;
    if (registers)
        add_region(text, region);
    if (text->failed)
        return wk_error_no_memory();
    wk_str body = {text->ptr + path_end, text->len - path_end};
    transfer->path = (wk_str){text->ptr, path_end};
    transfer->pieces = wk_arena_copy(arena, &body, sizeof body);
    transfer->piece_count = 1;
    return transfer->pieces ? NULL : wk_error_no_memory();
}

static void add_span(wk_buf *out, const wk_client_span *span)
{
    wk_buf_add_text(out, "\"shared_memory_region\":");
    wk_buf_add_json_string(out, wk_str_of(span->region));
    wk_buf_addf(out, ",\"shared_memory_offset\":%" PRIu64 ",\"shared_memory_byte_size\":%" PRIu64,
                span->offset, span->size);
}

static void add_input(wk_buf *out, const wk_client_tensor *input, const wk_client_span *span)
{
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(input->name));
    wk_buf_addf(out, ",\"datatype\":\"%s\",\"shape\":[", wk_type_name(input->type));
    for (size_t i = 0; i < input->rank; i++) {
        wk_buf_add_text(out, i ? "," : "");
        wk_buf_add_i64(out, input->dims[i]);
    }
    wk_buf_add_text(out, "],\"parameters\":{");
    if (span) {
        add_span(out, span);
    } else {
        wk_buf_add_text(out, "\"binary_data_size\":");
        wk_buf_add_u64(out, input->data.len);
    }
    wk_buf_add_text(out, "}}");
}

static void add_wanted(wk_buf *out, const wk_client_output *wanted, const wk_client_span *span)
{
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(wanted->name));
    wk_buf_add_text(out, ",\"parameters\":{");
    if (span)
        add_span(out, span);
    else
        wk_buf_add_text(out, "\"binary_data\":true");
    if (wanted->classes)
        wk_buf_addf(out, ",\"classification\":%" PRIu32, wanted->classes);
    wk_buf_add_text(out, "}}");
}

static void add_parameter(wk_buf *out, const wk_parameter *parameter)
{
    char text[WK_PRINT_ROOM];
    wk_buf_add_json_string(out, parameter->name);
    wk_buf_add_char(out, ':');
    if (parameter->type == WK_PARAMETER_BOOL)
        wk_buf_add_text(out, parameter->as_bool ? "true" : "false");
    else if (parameter->type == WK_PARAMETER_INT)
        wk_buf_add_i64(out, parameter->as_int);
    else if (parameter->type == WK_PARAMETER_UINT)
        wk_buf_add_u64(out, parameter->as_uint);
    else if (parameter->type == WK_PARAMETER_DOUBLE)
        wk_buf_add(out, text, (size_t)(wk_put_real(text, parameter->as_double) - text));
    else
        wk_buf_add_json_string(out, parameter->as_string);
}

static void add_parameters(wk_buf *out, const wk_inference *inference)
{
    bool wants_all = inference->wanted_count == 0;
    if (!wants_all && inference->parameter_count == 0)
        return;
    wk_buf_addf(out, ",\"parameters\":{%s", wants_all ? "\"binary_data_output\":true" : "");
    for (size_t i = 0; i < inference->parameter_count; i++) {
        wk_buf_add_text(out, i || wants_all ? "," : "");
        add_parameter(out, &inference->parameters[i]);
    }
    wk_buf_add_char(out, '}');
}

static void add_header(wk_buf *out, const wk_inference *inference)
{
    wk_buf_add_char(out, '{');
    if (wk_has_text(inference->id)) {
        wk_buf_add_text(out, "\"id\":");
        wk_buf_add_json_string(out, wk_str_of(inference->id));
        wk_buf_add_char(out, ',');
    }
    wk_buf_add_text(out, "\"inputs\":[");
    for (size_t i = 0; i < inference->input_count; i++) {
        wk_buf_add_text(out, i ? "," : "");
        add_input(out, &inference->inputs[i], wk_span_at(inference->input_spans, i));
    }
    for (size_t i = 0; i < inference->wanted_count; i++) {
        wk_buf_add_text(out, i ? "," : "],\"outputs\":[");
        add_wanted(out, &inference->wanted[i], wk_span_at(inference->wanted_spans, i));
    }
    wk_buf_add_char(out, ']');
    add_parameters(out, inference);
    wk_buf_add_char(out, '}');
}

/* The envelope holds the JSON header, its size in digits, and the path. */
static wk_error *write_inference(wk_inference *inference)
{
    wk_buf *envelope = &inference->envelope;
    add_header(envelope, inference);
    size_t header_end = envelope->len;
    wk_buf_add_u64(envelope, header_end);
    size_t digits_end = envelope->len;
    add_path(envelope, inference->model, "/infer");
    wk_str *pieces = wk_arena_array(&inference->arena, inference->input_count + 1, sizeof *pieces);
    if (!pieces || envelope->failed)
        return wk_error_no_memory();

    pieces[0] = (wk_str){envelope->ptr, header_end};
    for (size_t i = 0; i < inference->input_count; i++)
        pieces[i + 1] =
            wk_span_at(inference->input_spans, i) ? WK_STR("") : inference->inputs[i].data;
    wk_transfer *transfer = &inference->transfer;
    transfer->pieces = pieces;
    transfer->piece_count = inference->input_count + 1;
    transfer->header.name = HEADER_LENGTH;
    transfer->header.value = (wk_str){envelope->ptr + header_end, digits_end - header_end};
    transfer->path = (wk_str){envelope->ptr + digits_end, envelope->len - digits_end};
    return NULL;
}

static wk_error *read_output(const json_t *item, wk_str *binary, wk_arena *arena,
                             wk_client_tensor *out)
{
    const char *name = json_string_value(json_object_get(item, "name"));
    const char *type = json_string_value(json_object_get(item, "datatype"));
    const json_t *shape = json_object_get(item, "shape");
    if (!name || !type || !json_is_array(shape))
        return wk_bad_reply("an output lacks its name, datatype or shape");
    if (json_array_size(json_object_get(item, "data")))
        return wk_bad_reply("an output came as JSON, though binary data was asked for");
    json_int_t size = json_integer_value(
        json_object_get(json_object_get(item, "parameters"), "binary_data_size"));
    if (size < 0 || (uint64_t)size > binary->len)
        return wk_bad_reply("an output's binary_data_size goes beyond the body");

    out->rank = json_array_size(shape);
    int64_t *dims = wk_arena_array(arena, out->rank, sizeof *dims);
    out->name = wk_arena_text(arena, wk_str_of(name));
    if (!dims || !out->name)
        return wk_error_no_memory();
    for (size_t i = 0; i < out->rank; i++) {
        const json_t *dim = json_array_get(shape, i);
        dims[i] = json_is_integer(dim) ? json_integer_value(dim) : -1;
    }
    out->dims = dims;
    out->type = wk_type_from_name(wk_str_of(type));
    out->data = (wk_str){binary->ptr, (size_t)size};
    *binary = (wk_str){binary->ptr + size, binary->len - (size_t)size};
    return NULL;
}

static wk_error *read_outputs(wk_inference *inference, const json_t *items, wk_str binary)
{
    inference->output_count = json_array_size(items);
    inference->outputs =
        wk_arena_array(&inference->arena, inference->output_count, sizeof *inference->outputs);
    if (!inference->outputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < inference->output_count; i++)
        WK_TRY(read_output(json_array_get(items, i), &binary, &inference->arena,
                           &inference->outputs[i]));
    return binary.len ? wk_bad_reply("bytes follow the last output") : NULL;
}

/* Empty for what is no string. Its ptr is NULL without memory. */
static wk_str copy_string(const json_t *value, wk_arena *arena)
{
    wk_str text = json_is_string(value) ? wk_str_of(json_string_value(value)) : WK_STR("");
    return (wk_str){wk_arena_text(arena, text), text.len};
}

static wk_error *read_parameter(const char *name, const json_t *value, wk_arena *arena,
                                wk_parameter *out)
{
    if (json_is_boolean(value))
        *out = (wk_parameter){.type = WK_PARAMETER_BOOL, .as_bool = json_is_true(value)};
    else if (json_is_integer(value))
        *out = (wk_parameter){.type = WK_PARAMETER_INT, .as_int = json_integer_value(value)};
    else if (json_is_real(value))
        *out = (wk_parameter){.type = WK_PARAMETER_DOUBLE, .as_double = json_real_value(value)};
    else if (json_is_string(value))
        *out = (wk_parameter){.type = WK_PARAMETER_STRING, .as_string = copy_string(value, arena)};
    else
        return wk_bad_reply("a parameter is not a number, a boolean or a string");
    out->name = (wk_str){wk_arena_text(arena, wk_str_of(name)), strlen(name)};
    bool is_whole = out->name.ptr && (out->type != WK_PARAMETER_STRING || out->as_string.ptr);
    return is_whole ? NULL : wk_error_no_memory();
}

static wk_error *read_envelope(wk_inference *inference, json_t *root)
{
    wk_arena *arena = &inference->arena;
    json_t *parameters = json_object_get(root, "parameters");
    inference->reply.id = copy_string(json_object_get(root, "id"), arena);
    inference->reply.model_version = copy_string(json_object_get(root, "model_version"), arena);
    wk_parameter *items = wk_arena_array(arena, json_object_size(parameters), sizeof *items);
    if (!items || !inference->reply.id.ptr || !inference->reply.model_version.ptr)
        return wk_error_no_memory();
    inference->reply.parameters = items;
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at))
        WK_TRY(read_parameter(json_object_iter_key(at), json_object_iter_value(at), arena,
                              &items[inference->reply.parameter_count++]));
    return NULL;
}

static wk_error *read_inference(wk_inference *inference)
{
    wk_error *refusal = wk_http_check_status(&inference->transfer);
    if (inference->transfer.status == 405)
        return wk_error_append(refusal, "; if that is the server's metrics port, use its HTTP port "
                                        "(8000 by default)");
    WK_TRY(refusal);
    wk_str body = wk_buf_str(&inference->transfer.reply);
    wk_str digits = wk_reply_header(&inference->transfer, HEADER_LENGTH);
    uint64_t header_size = body.len;
    if (digits.ptr && (!wk_str_to_u64(digits, &header_size) || header_size > body.len))
        return wk_bad_reply("Inference-Header-Content-Length goes beyond the body");

    json_error_t problem;
    json_t *root = json_loadb(body.ptr, header_size, 0, &problem);
    if (!root)
        return wk_bad_reply(problem.text);
    wk_error *err = read_outputs(inference, json_object_get(root, "outputs"),
                                 (wk_str){body.ptr + header_size, body.len - header_size});
    if (!err)
        err = read_envelope(inference, root);
    json_decref(root);
    return err;
}

const wk_dialect wk_http_dialect = {
    .channel = &wk_http1_channel,
    .default_port = 8000,
    .write_query = write_query,
    .read_query = read_query,
    .write_region = write_region,
    .check_reply = wk_http_check_status,
    .write_inference = write_inference,
    .read_inference = read_inference,
};
