/* http_infer.c: see http_infer.h. The call keeps the exchange, and so the body that its inputs lie
 * in, until the request is released. The reply keeps the result until its outputs are written. */
#include "frontend/http_infer.h"

#include "frontend/access.h"
#include "frontend/http_body.h"
#include "frontend/http_coding.h"
#include "frontend/json_response.h"
#include "net/body.h"
#include "net/coding_job.h"

#define JSON_SIZE_HEADER "Inference-Header-Content-Length"

/* Compression takes the loop's time, so it is the fastest there is. */
#define COMPRESSION_LEVEL 1

/* What a reply borrows from. */
typedef struct {
    wk_result *result;
    void *body;
    wk_sample *sample; /* a reference, or NULL */
} reply_memory;

/* Lives in the exchange's arena. */
struct wk_http_infer {
    const wk_frontend *frontend;
    wk_exchange *exchange;
    wk_query query;
    wk_http_coding request_coding;
    wk_http_coding reply_coding;
    bool has_json_size;
    size_t json_size;
    wk_http_arrival arrival;
    wk_call *call; /* while a result is awaited */

    wk_coding_job coding; /* of the request, and then of the reply */
    reply_memory memory;
    size_t reply_json_size;
    bool reply_has_binary;
};

void wk_http_fail(wk_exchange *exchange, wk_error *err)
{
    if (wk_error_is_denial(err)) {
        wk_http_deny(exchange, err);
        return;
    }
    wk_exchange_reply_error(exchange, wk_code_http_status(err->code), wk_str_of(err->message));
    wk_error_free(err);
}

/* ---- The head ---- */

static void refuse_coding(wk_exchange *exchange)
{
    wk_header headers[] = {{WK_STR("Accept-Encoding"), WK_STR("gzip, deflate")},
                           {WK_STR("Content-Type"), WK_STR("application/json")}};
    wk_str body = WK_STR("{\"error\":\"Unsupported compression type: Content-Encoding must be "
                         "gzip, deflate or identity\"}");
    wk_exchange_reply(exchange, &(wk_reply){.status = wk_code_http_status(WK_UNSUPPORTED),
                                            .headers = headers,
                                            .header_count = WK_COUNT_OF(headers),
                                            .pieces = &body,
                                            .piece_count = 1});
}

static wk_error *read_json_size(wk_http_infer *infer)
{
    wk_str text = wk_exchange_header(infer->exchange, WK_STR(JSON_SIZE_HEADER));
    if (!text.ptr)
        return NULL;
    int64_t size;
    if (!wk_str_to_i64(text, &size))
        return wk_errorf(WK_INVALID_ARG,
                         "Unable to parse " JSON_SIZE_HEADER ", got: %.*s; expected the size of "
                         "the JSON in bytes",
                         WK_STR_ARG(text));
    infer->has_json_size = true;
    infer->json_size = (size_t)size; /* a negative one exceeds every body */
    return NULL;
}

/* Only binary tensors may exceed the input limit. Without them, no more than it is ever read. */
static wk_error *limit_body(const wk_http_infer *infer)
{
    wk_exchange *exchange = infer->exchange;
    size_t limit = infer->frontend->http_max_input_size;
    if (infer->request_coding.name)
        return NULL;
    exchange->aligned_offset = infer->json_size % WK_BODY_ALIGNMENT;
    if (infer->json_size > 0)
        return NULL;
    exchange->max_body_size = WK_MIN(exchange->max_body_size, limit);
    return wk_http_check_size(infer->has_json_size, exchange->content_length, limit);
}

void wk_http_infer_head(const wk_frontend *frontend, wk_exchange *exchange, const wk_query *query,
                        wk_http_infer **out)
{
    wk_http_infer *infer = wk_arena_alloc(&exchange->arena, sizeof *infer);
    if (!infer) {
        wk_http_fail(exchange, wk_error_no_memory());
        return;
    }
    *infer = (wk_http_infer){.frontend = frontend, .exchange = exchange, .query = *query};
    infer->arrival = wk_http_arrive(frontend, exchange);
    *out = infer;
    infer->reply_coding =
        wk_http_coding_accepted(wk_exchange_header(exchange, WK_STR("Accept-Encoding")));
    if (!wk_http_coding_sent(wk_exchange_header(exchange, WK_STR("Content-Encoding")),
                             &infer->request_coding)) {
        refuse_coding(exchange);
        return;
    }
    wk_error *err = read_json_size(infer);
    if (!err)
        err = limit_body(infer);
    if (err)
        wk_http_fail(exchange, err);
}

/* ---- The reply ---- */

static void release_reply_memory(reply_memory *memory)
{
    wk_result_free(memory->result);
    wk_body_free(memory->body);
    if (memory->sample)
        wk_sample_unref(memory->sample);
    *memory = (reply_memory){0};
}

static void reply_written(wk_exchange *exchange)
{
    reply_memory *memory = exchange->user;
    wk_mark_now(memory->sample, "HTTP_SEND_END");
    release_reply_memory(memory);
}

/* The first piece is the JSON, and the others are the binary outputs, where they are. */
static wk_error *make_pieces(reply_memory *memory, wk_str *pieces, size_t *count)
{
    const wk_result *result = memory->result;
    *count = 1;
    for (size_t i = 0; i < result->output_count; i++)
        if (result->outputs[i].binary && result->outputs[i].data.len)
            pieces[(*count)++] = result->outputs[i].data;
    memory->body = wk_body_new(wk_json_response_room(result));
    if (!memory->body)
        return wk_error_no_memory();
    WK_TRY(wk_json_write_response(result, memory->body, &pieces[0]));
    wk_body_count(memory->body, pieces[0].len);
    return NULL;
}

/* Ends the call, and replies with err, which it takes. This may free the exchange and infer. */
static void conclude(wk_http_infer *infer, wk_error *err)
{
    wk_call *call = infer->call;
    infer->call = NULL;
    wk_coding_job_cancel(&infer->coding);
    release_reply_memory(&infer->memory);
    wk_sample *sample = call ? wk_call_sample(call) : NULL;
    wk_mark_now(sample, "HTTP_SEND_START");
    wk_http_fail(infer->exchange, err);
    wk_mark_now(sample, "HTTP_SEND_END");
    wk_call_close(call);
}

/* Ends the call too. This may free the exchange and infer. */
static void send_pieces(wk_http_infer *infer, const wk_str *pieces, size_t count)
{
    wk_header headers[3] = {{WK_STR("Content-Type"), WK_STR("application/json")}};
    size_t header_count = 1;
    char digits[WK_DECIMAL_MAX];
    if (infer->reply_has_binary) {
        wk_str size = {digits, (size_t)(wk_print_u64(digits, infer->reply_json_size) - digits)};
        headers[0].value = WK_STR("application/octet-stream");
        headers[header_count++] = (wk_header){WK_STR(JSON_SIZE_HEADER), size};
    }
    if (infer->reply_coding.name)
        headers[header_count++] =
            (wk_header){WK_STR("Content-Encoding"), wk_str_of(infer->reply_coding.name)};
    reply_memory *memory = &infer->memory;
    if (count > 1) {
        wk_result_unpin(memory->result);
    } else {
        wk_result_free(memory->result);
        memory->result = NULL;
    }
    wk_call *call = infer->call;
    infer->call = NULL;
    wk_mark_now(memory->sample, "HTTP_SEND_START");
    infer->exchange->user = memory;
    wk_exchange_reply(infer->exchange, &(wk_reply){.status = 200,
                                                   .headers = headers,
                                                   .header_count = header_count,
                                                   .pieces = pieces,
                                                   .piece_count = count,
                                                   .done = reply_written});
    wk_call_close(call);
}

static void on_compressed(wk_coding_job *job)
{
    wk_http_infer *infer = WK_CONTAINER_OF(job, wk_http_infer, coding);
    wk_coded coded;
    wk_error *err = wk_coding_job_finish(job, &coded, NULL);
    if (err) {
        conclude(infer, err);
        return;
    }
    wk_body_free(infer->memory.body);
    infer->memory.body = coded.body;
    send_pieces(infer, &coded.data, 1);
}

/* Unless it fails, the reply follows, now or in a later turn. */
static wk_error *send_result(wk_http_infer *infer)
{
    size_t count = 1 + infer->memory.result->output_count;
    wk_str *pieces = wk_arena_alloc(&infer->exchange->arena, count * sizeof *pieces);
    if (!pieces)
        return wk_error_no_memory();
    WK_TRY(make_pieces(&infer->memory, pieces, &count));
    infer->reply_json_size = pieces[0].len;
    infer->reply_has_binary = count > 1;
    if (!infer->reply_coding.name) {
        send_pieces(infer, pieces, count);
        return NULL;
    }
    wk_coder *coder =
        wk_compressor_new(infer->reply_coding.coding, COMPRESSION_LEVEL, pieces, count);
    if (!coder)
        return wk_error_no_memory();
    if (wk_coding_job_start(&infer->coding, coder, on_compressed))
        on_compressed(&infer->coding);
    return NULL;
}

static void on_result(void *owner, wk_result *result)
{
    wk_http_infer *infer = owner;
    wk_error *err = result->error;
    result->error = NULL;
    infer->memory = (reply_memory){.result = result,
                                   .sample = result->sample ? wk_sample_ref(result->sample) : NULL};
    if (!err)
        err = send_result(infer);
    if (err)
        conclude(infer, err);
}

void wk_http_infer_abandon(wk_http_infer *infer)
{
    conclude(infer, wk_errorf(WK_CANCELLED, "the connection has closed"));
}

/* ---- The request ---- */

static void release_exchange(void *exchange)
{
    wk_exchange_unref(exchange);
}

static wk_error *take_decompressed(wk_http_infer *infer, wk_str *body)
{
    wk_coded coded;
    wk_excess excess;
    wk_error *err = wk_coding_job_finish(&infer->coding, &coded, &excess);
    if (excess == WK_BEYOND_SIZE) {
        wk_error_free(err);
        return wk_errorf(WK_INVALID_ARG,
                         "Decompressed data size exceeds the maximum allowed value of %zu bytes. "
                         "Use --http-max-input-size to increase the limit.",
                         infer->frontend->http_max_input_size);
    }
    WK_TRY(err);
    *body = coded.data;
    return wk_call_hold(infer->call, wk_body_free, coded.body);
}

static wk_error *read_body(wk_http_infer *infer)
{
    wk_str body = infer->exchange->body;
    if (infer->request_coding.name)
        WK_TRY(take_decompressed(infer, &body));
    size_t json_size = infer->has_json_size ? infer->json_size : body.len;
    if (json_size > body.len)
        return wk_errorf(WK_INVALID_ARG,
                         "inference header size should be in range (0, %zu), got: %zd", body.len,
                         (ssize_t)json_size);
    size_t limit = infer->frontend->http_max_input_size;
    return json_size ? wk_http_read_body(infer->call, body, json_size, limit)
                     : wk_http_read_raw_body(infer->call, body, limit);
}

static WK_COLD void trace(wk_call *call, const wk_exchange *exchange, uint64_t head_ns)
{
    wk_sample *sample = wk_call_trace(call, wk_exchange_header(exchange, WK_STR("traceparent")),
                                      wk_exchange_header(exchange, WK_STR("tracestate")));
    if (sample)
        wk_sample_mark(sample, "HTTP_RECV_START", head_ns);
    wk_mark_now(sample, "HTTP_RECV_END");
}

wk_error *wk_http_open_call(const wk_frontend *frontend, wk_exchange *exchange,
                            const wk_query *query, wk_http_arrival arrival, wk_call **out)
{
    if (!*out) {
        if (!(*out = wk_call_new(frontend, exchange->loop)))
            return wk_error_no_memory();
        wk_call_set_visit(*out, exchange->visit);
        wk_exchange_ref(exchange);
        WK_TRY(wk_call_hold(*out, release_exchange, exchange));
    }
    wk_call *call = *out;
    WK_TRY(wk_call_permit(call, wk_http_claim(frontend, exchange), query->model));
    WK_TRY(wk_call_open(call, query->model, query->version));
    wk_call_set_late(call, arrival.is_late);
    if (wk_call_may_trace(frontend))
        trace(call, exchange, arrival.head_ns);
    return NULL;
}

wk_error *wk_http_submit(const wk_frontend *frontend, const wk_exchange *exchange, wk_call *call,
                         wk_result_callback *callback, void *owner)
{
    const wk_forward *forward = frontend->http_forward;
    for (size_t i = 0; forward && i < exchange->header_count; i++)
        WK_TRY(wk_call_forward_header(call, forward, exchange->headers[i].name,
                                      exchange->headers[i].value));
    return wk_call_submit(call, callback, owner);
}

static wk_error *read_and_submit(wk_http_infer *infer)
{
    WK_TRY(read_body(infer));
    return wk_http_submit(infer->frontend, infer->exchange, infer->call, on_result, infer);
}

static void on_decompressed(wk_coding_job *job)
{
    wk_http_infer *infer = WK_CONTAINER_OF(job, wk_http_infer, coding);
    wk_error *err = read_and_submit(infer);
    if (err)
        conclude(infer, err);
}

static wk_error *submit(wk_http_infer *infer)
{
    WK_TRY(wk_http_open_call(infer->frontend, infer->exchange, &infer->query, infer->arrival,
                             &infer->call));
    wk_call *call = infer->call;
    if (wk_call_model(call)->decoupled)
        return wk_errorf(WK_UNSUPPORTED,
                         "HTTP end point doesn't support models with decoupled transaction policy: "
                         "call '%s' on a gRPC stream, or by generate_stream",
                         wk_call_model(call)->name);
    if (infer->request_coding.name) {
        wk_coder *coder = wk_decompressor_new(infer->request_coding.coding, infer->exchange->body,
                                              infer->frontend->http_max_input_size,
                                              infer->json_size % WK_BODY_ALIGNMENT);
        if (!coder)
            return wk_error_no_memory();
        if (!wk_coding_job_start(&infer->coding, coder, on_decompressed))
            return NULL;
    }
    return read_and_submit(infer);
}

static void resume(void *owner, wk_str message)
{
    (void)message;
    wk_http_infer_start(owner);
}

void wk_http_infer_start(wk_http_infer *infer)
{
    wk_error *err = submit(infer);
    if (err && !wk_call_awaits_model(infer->call, &err, resume, infer, WK_STR("")))
        conclude(infer, err);
}
