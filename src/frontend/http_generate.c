/* http_generate.c: see http_generate.h. Each response is turned into text as it comes, so one
 * that is unread holds no model's memory. This state lives in the exchange, which
 * the reply that is owed and the call each keep: whichever is let go of last may free it. */
#include "frontend/http_generate.h"

#include "frontend/access.h"
#include "frontend/generate_request.h"
#include "frontend/generate_response.h"
#include "frontend/http_coding.h"
#include "frontend/http_infer.h"
#include "frontend/load_report.h"
#include "frontend/throttle.h"
#include "net/budget.h"
#include "net/limits.h"

/* What a stream may leave unread also while the budget is used up. */
#define FREE_BACKLOG WK_CONN_HIGH_WATER

struct wk_http_generate {
    const wk_frontend *frontend;
    wk_exchange *exchange;
    wk_query query;
    wk_http_arrival arrival;
    wk_call *call;
    wk_buf text; /* the only response, or the event that is being made */

    bool streams;
    bool has_begun; /* the stream's head is sent */
    wk_throttle *throttle;
};

wk_error *wk_http_generate_head(const wk_frontend *frontend, wk_exchange *exchange,
                                const wk_query *query, bool streams, wk_http_generate **out)
{
    wk_http_coding coding;
    if (!wk_http_coding_sent(wk_exchange_header(exchange, WK_STR("Content-Encoding")), &coding) ||
        coding.name)
        return wk_errorf(WK_INVALID_ARG,
                         "Unsupported content-encoding, only 'identity' is supported.");
    *out = wk_arena_alloc(&exchange->arena, sizeof **out);
    if (!*out)
        return wk_error_no_memory();
    **out = (wk_http_generate){.frontend = frontend,
                               .exchange = exchange,
                               .query = *query,
                               .arrival = wk_http_arrive(frontend, exchange),
                               .streams = streams};
    return NULL;
}

/* ---- Both kinds of reply ---- */

/* The value lasts as long as the exchange. It is empty unless the caller asked for a report and
 * there is one to give. */
static wk_header load_report(const wk_http_generate *self)
{
    wk_header header = {WK_STR(WK_LOAD_REPORT_HEADER), WK_STR("")};
    wk_str format = wk_exchange_header(self->exchange, WK_STR(WK_LOAD_FORMAT_HEADER));
    if (!format.ptr)
        return header;
    wk_buf metrics = {0};
    wk_buf report = {0};
    wk_error_free(wk_operation_run(self->frontend, WK_OP_METRICS, &(wk_arguments){0}, &metrics));
    wk_load_report_write(format, wk_buf_str(&metrics), &report);
    const char *copy = wk_arena_text(&self->exchange->arena, wk_buf_str(&report));
    if (copy && !report.failed)
        header.value = wk_str_of(copy);
    wk_buf_fini(&report);
    wk_buf_fini(&metrics);
    return header;
}

static void mark(const wk_http_generate *self, const char *event)
{
    if (self->call)
        wk_mark_now(wk_call_sample(self->call), event);
}

/* A request that still runs is cancelled. */
static void stop(wk_http_generate *self)
{
    wk_throttle_close(self->throttle);
    wk_buf_fini(&self->text);
    wk_call_close(self->call);
}

/* Takes err. For a reply that has not begun. */
static void refuse(wk_http_generate *self, wk_error *err)
{
    wk_exchange *exchange = self->exchange;
    wk_exchange_ref(exchange); /* there may be no call to keep it */
    mark(self, "HTTP_SEND_START");
    wk_http_fail(exchange, err);
    mark(self, "HTTP_SEND_END");
    stop(self);
    wk_exchange_unref(exchange);
}

/* Adds the response to the text, or returns its error or what is wrong with it. */
static wk_error *add_response(wk_http_generate *self, const wk_result *result)
{
    if (result->error)
        return wk_error_copy(result->error);
    WK_TRY(wk_generate_write_response(result, &self->text));
    return self->text.failed ? wk_error_no_memory() : NULL;
}

/* ---- generate ---- */

static wk_error *wrong_count(const wk_result *result, const char *count)
{
    return wk_errorf(WK_INTERNAL,
                     "generate expects model to produce exactly 1 response, and '%.*s' gave %s; "
                     "use generate_stream",
                     WK_STR_ARG(result->model_name), count);
}

static wk_error *keep_only(wk_http_generate *self, const wk_result *result)
{
    bool has_one = self->text.len > 0;
    if (result->empty)
        return has_one ? NULL : wrong_count(result, "none");
    return has_one && !result->error ? wrong_count(result, "more") : add_response(self, result);
}

static void on_only_result(void *owner, wk_result *result)
{
    wk_http_generate *self = owner;
    wk_error *err = keep_only(self, result);
    bool final = result->final;
    wk_result_free(result);
    if (err) {
        refuse(self, err);
    } else if (final) {
        wk_exchange *exchange = self->exchange;
        wk_header headers[] = {{WK_STR("Content-Type"), WK_STR("application/json")},
                               load_report(self)};
        wk_str body = wk_buf_str(&self->text);
        mark(self, "HTTP_SEND_START");
        wk_exchange_reply(exchange, &(wk_reply){.status = 200,
                                                .headers = headers,
                                                .header_count = headers[1].value.len ? 2 : 1,
                                                .pieces = &body,
                                                .piece_count = 1});
        mark(self, "HTTP_SEND_END");
        stop(self);
    }
}

/* ---- generate_stream ---- */

static wk_backlog backlog(void *owner)
{
    return (wk_backlog){.unread = wk_exchange_backlog(((wk_http_generate *)owner)->exchange)};
}

/* Fails if the reader has fallen too far behind. */
static wk_error *check_backlog(wk_http_generate *self)
{
    size_t unread = backlog(self).unread;
    wk_error *err = unread > wk_limits.stream_backlog
                        ? wk_errorf(WK_UNAVAILABLE, "the limit is %zu", wk_limits.stream_backlog)
                    : unread > FREE_BACKLOG ? wk_budget_check()
                                            : NULL;
    return wk_error_wrap(err,
                         "the request is cancelled, since its caller has left %zu bytes of "
                         "events unread",
                         unread);
}

/* The first event sets the status. */
static void begin_stream(wk_http_generate *self, const wk_error *err)
{
    if (self->has_begun)
        return;
    self->has_begun = true;
    wk_header headers[] = {{WK_STR("Content-Type"), WK_STR("text/event-stream; charset=utf-8")},
                           load_report(self)};
    wk_exchange_begin(self->exchange,
                      &(wk_reply){.status = err ? wk_code_http_status(err->code) : 200,
                                  .headers = headers,
                                  .header_count = headers[1].value.len ? 2 : 1});
}

static void end_stream(wk_http_generate *self)
{
    begin_stream(self, NULL);
    stop(self);
    wk_exchange_end(self->exchange);
}

static void send_text(wk_http_generate *self, const wk_error *err)
{
    wk_buf_add_text(&self->text, "\n\n");
    begin_stream(self, err);
    mark(self, "HTTP_SEND_START");
    wk_exchange_send(self->exchange, self->text.failed
                                         ? WK_STR("data: {\"error\":\"out of memory\"}\n\n")
                                         : wk_buf_str(&self->text));
    mark(self, "HTTP_SEND_END");
}

static void open_event(wk_http_generate *self)
{
    if (self->text.failed)
        wk_buf_fini(&self->text);
    self->text.len = 0;
    wk_buf_add_text(&self->text, "data: ");
}

/* Takes err. */
static void send_error(wk_http_generate *self, wk_error *err)
{
    wk_visit_note(self->exchange->visit, WK_VISIT_ERROR, wk_str_of(err->message));
    open_event(self);
    wk_buf_add_text(&self->text, "{\"error\":");
    wk_buf_add_json_string(&self->text, wk_str_of(err->message));
    wk_buf_add_char(&self->text, '}');
    send_text(self, err);
    wk_error_free(err);
}

static void send_result(wk_http_generate *self, const wk_result *result)
{
    open_event(self);
    wk_error *err = add_response(self, result);
    if (err)
        send_error(self, err);
    else
        send_text(self, NULL);
}

static void on_stream_result(void *owner, wk_result *result)
{
    wk_http_generate *self = owner;
    wk_error *err = wk_http_permit(self->frontend, self->exchange, WK_OP_INFER, self->query.model);
    if (err && !self->has_begun) {
        wk_result_free(result);
        refuse(self, err);
        return;
    }
    if (!err && !result->final)
        err = check_backlog(self);
    bool ends = result->final || err;
    if (err)
        send_error(self, err);
    else if (!result->empty)
        send_result(self, result);
    wk_result_free(result);
    if (ends)
        end_stream(self);
}

/* ---- The request ---- */

static wk_error *submit(wk_http_generate *self)
{
    wk_exchange *exchange = self->exchange;
    WK_TRY(wk_http_open_call(self->frontend, exchange, &self->query, self->arrival, &self->call));
    wk_call *call = self->call;
    WK_TRY(wk_generate_read_request(call, exchange->body, self->frontend->http_max_input_size));
    if (self->streams && wk_call_model(call)->decoupled) {
        self->throttle = wk_throttle_new(exchange->loop, backlog, self);
        if (!self->throttle)
            return wk_error_no_memory();
        wk_call_set_throttle(call, self->throttle);
    }
    /* Not wk_http_submit: Triton forwards no header here, and a language model may take every
     * parameter for a sampling option. */
    return wk_call_submit(call, self->streams ? on_stream_result : on_only_result, self);
}

static void resume(void *owner, wk_str message)
{
    (void)message;
    wk_http_generate_start(owner);
}

void wk_http_generate_start(wk_http_generate *generate)
{
    wk_error *err = submit(generate);
    if (err && !wk_call_awaits_model(generate->call, &err, resume, generate, WK_STR("")))
        refuse(generate, err);
}

void wk_http_generate_abandon(wk_http_generate *generate)
{
    if (generate->has_begun)
        end_stream(generate);
    else
        refuse(generate, wk_errorf(WK_CANCELLED, "the connection has closed"));
}
