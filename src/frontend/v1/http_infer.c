/* http_infer.c: one inference of Triton 1's API over HTTP. The call keeps the exchange, and so the
 * body that its inputs lie in. The reply keeps the result until its outputs are written. */
#include "frontend/http_infer.h"

#include "frontend/http_coding.h"
#include "frontend/v1/http.h"
#include "frontend/v1/infer.h"

/* In the exchange's arena. */
typedef struct {
    wk_v1_exchange base;
    wk_query query;
    wk_http_arrival arrival;
    wk_v1_header header;
    wk_v1_echo echo;
    wk_call *call;     /* while a result is awaited */
    wk_result *result; /* while its outputs are written */
} inference;

static wk_error *check_coding(const wk_exchange *exchange)
{
    wk_str name = wk_exchange_header(exchange, WK_STR("Content-Encoding"));
    wk_http_coding coding;
    if (!name.len || (wk_http_coding_sent(name, &coding) && !coding.name))
        return NULL;
    return wk_errorf(WK_UNSUPPORTED,
                     "the v1 API takes no compressed body, but Content-Encoding is '%.*s'",
                     WK_STR_ARG(name));
}

wk_error *wk_v1_http_infer_head(const wk_v1_exchange *base, const wk_query *query)
{
    wk_exchange *exchange = base->exchange;
    wk_str text = wk_exchange_header(exchange, WK_STR("NV-InferRequest"));
    if (!text.ptr)
        return wk_errorf(WK_INVALID_ARG,
                         "the request has no header NV-InferRequest, such as batch_size: 1 input { "
                         "name: \"INPUT0\" } output { name: \"OUTPUT0\" }");
    inference *self = wk_arena_alloc(&exchange->arena, sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (inference){
        .base = *base, .query = *query, .arrival = wk_http_arrive(base->frontend, exchange)};
    WK_TRY(wk_v1_header_from_text(text, &exchange->arena, &self->header));
    WK_TRY(check_coding(exchange));
    exchange->user = self;
    return NULL;
}

static void reply_written(wk_exchange *exchange)
{
    const inference *self = exchange->user;
    wk_mark_now(self->result->sample, "HTTP_SEND_END");
    wk_result_free(self->result);
}

static wk_error *write_response(const inference *self, wk_v1_form form, wk_str *out)
{
    wk_v1_writer w = {.arena = &self->result->arena, .form = form};
    wk_v1_put_response(&w, self->result, &self->echo);
    return wk_v1_written(&w, out);
}

/* The body is the outputs, where they are, and then their description. Takes the result on
 * success. */
static wk_error *send_result(inference *self)
{
    wk_exchange *exchange = self->base.exchange;
    wk_result *result = self->result;
    size_t output_count = wk_v1_output_count(result, &self->echo);
    wk_str *pieces = wk_arena_alloc(&result->arena, (output_count + 1) * sizeof *pieces);
    if (!pieces)
        return wk_error_no_memory();
    size_t count = 0;
    for (size_t i = 0; i < output_count; i++)
        if (result->outputs[i].data.len)
            pieces[count++] = result->outputs[i].data;

    wk_header headers[3] = {[1].name = WK_STR("NV-InferResponse"),
                            [2] = {WK_STR("Content-Type"), WK_STR("application/octet-stream")}};
    bool is_binary = wk_str_eq(wk_v1_format(exchange), WK_STR("binary"));
    WK_TRY(write_response(self, is_binary ? WK_V1_BINARY : WK_V1_TEXT, &pieces[count++]));
    WK_TRY(write_response(self, WK_V1_LINE, &headers[1].value));
    WK_TRY(wk_v1_status_header(&self->base, NULL, &headers[0]));
    wk_result_unpin(result);
    wk_mark_now(result->sample, "HTTP_SEND_START");
    wk_exchange_reply(exchange, &(wk_reply){.status = 200,
                                            .headers = headers,
                                            .header_count = WK_COUNT_OF(headers),
                                            .pieces = pieces,
                                            .piece_count = count,
                                            .done = reply_written});
    return NULL;
}

/* Takes err, and replies with it if there is one. This may free the exchange and self. */
static void conclude(inference *self, wk_error *err)
{
    wk_call *call = self->call;
    self->call = NULL;
    if (err) {
        wk_sample *sample = call ? wk_call_sample(call) : NULL;
        wk_mark_now(sample, "HTTP_SEND_START");
        /* Only a want of memory, or of room in the budget, is a static error. */
        wk_v1_http_fail(&self->base, err->is_static ? 503 : 400, err, self->header.id);
        wk_mark_now(sample, "HTTP_SEND_END");
    }
    wk_call_close(call);
}

static void on_result(void *owner, wk_result *result)
{
    inference *self = owner;
    self->result = result;
    wk_error *err = result->error ? result->error : send_result(self);
    if (err) {
        result->error = NULL;
        wk_result_free(result);
    }
    conclude(self, err);
}

static wk_error *submit(inference *self)
{
    const wk_frontend *frontend = self->base.frontend;
    wk_exchange *exchange = self->base.exchange;
    WK_TRY(wk_v1_open_error(
        wk_http_open_call(frontend, exchange, &self->query, self->arrival, &self->call),
        self->query.model));
    WK_TRY(
        wk_v1_apply(self->call, &self->header, (wk_v1_data){.rest = exchange->body}, &self->echo));
    return wk_http_submit(frontend, exchange, self->call, on_result, self);
}

static void resume(void *owner, wk_str message)
{
    (void)message;
    wk_v1_http_infer_start(owner);
}

void wk_v1_http_infer_start(wk_v1_exchange *base)
{
    inference *self = WK_CONTAINER_OF(base, inference, base);
    wk_error *err = submit(self);
    if (err && !wk_call_awaits_model(self->call, &err, resume, base, WK_STR("")))
        conclude(self, err);
}

void wk_v1_http_infer_abandon(wk_v1_exchange *base)
{
    conclude(WK_CONTAINER_OF(base, inference, base),
             wk_errorf(WK_CANCELLED, "the connection has closed"));
}
