/* http.c: KServe v2 over HTTP. Tensors travel as binary data after a JSON header, both ways. */
#include "base/percent.h"
#include "client/dialect.h"
#include "client/inference_json.h"
#include "config/message_json.h"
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

static void add_path(wk_buf *out, wk_model_name model, const char *suffix)
{
    wk_buf_add_text(out, "/v2/models/");
    wk_percent_encode(out, wk_str_of(model.name), false);
    if (wk_has_text(model.version)) {
        wk_buf_add_text(out, "/versions/");
        wk_percent_encode(out, wk_str_of(model.version), false);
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
    wk_percent_encode(text, wk_str_of(region->name), false);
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

/* The envelope holds the JSON header, its size in digits, and the path. */
static wk_error *write_inference(wk_inference *inference)
{
    wk_buf *envelope = &inference->envelope;
    wk_client_json_write(envelope, inference);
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

    return wk_client_json_read(inference, (wk_str){body.ptr, header_size},
                               (wk_str){body.ptr + header_size, body.len - header_size});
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
