/* http.c: admits each request under /api/, and answers all but inference; see http.h. */
#include "frontend/v1/http.h"

#include "base/clock.h"
#include "base/percent.h"
#include "frontend/access.h"
#include "frontend/http_infer.h"
#include "frontend/http_route.h"
#include "frontend/request_log.h"

/* In the exchange's arena. The reply that is owed keeps the exchange, also if the caller goes. */
typedef struct {
    wk_v1_exchange base;
    wk_v1_control control;
    uint64_t start_ns;
} control_exchange;

wk_error *wk_v1_status_header(const wk_v1_exchange *self, const wk_error *err, wk_header *out)
{
    wk_v1_writer w = {.arena = &self->exchange->arena, .form = WK_V1_LINE};
    wk_v1_put_status(&w, self->frontend->v1, err);
    out->name = WK_STR("NV-Status");
    return wk_v1_written(&w, &out->value);
}

void wk_v1_http_fail(const wk_v1_exchange *self, int status, wk_error *err, uint64_t id)
{
    wk_header headers[3] = {[1] = {WK_STR("NV-InferResponse"), WK_STR("")}};
    size_t count = self->action == WK_V1_INFER ? 2 : 1;
    wk_visit_note(self->exchange->visit, WK_VISIT_ERROR, wk_str_of(err->message));
    if (wk_error_is_denial(err))
        status = wk_denial_http_status(err);
    wk_error *unwritten = wk_v1_status_header(self, err, &headers[0]);
    if (unwritten)
        headers[0].value = WK_STR("code: UNAVAILABLE msg: \"out of memory\"");
    wk_error_free(unwritten);
    wk_error_free(err);

    char text[sizeof "id: " + WK_DECIMAL_MAX] = "id: ";
    if (id)
        headers[1].value = (wk_str){text, (size_t)(wk_print_u64(text + strlen(text), id) - text)};
    if (status == 401)
        headers[count++] = WK_HTTP_CHALLENGE;
    wk_exchange_reply(self->exchange,
                      &(wk_reply){.status = status, .headers = headers, .header_count = count});
}

static void on_done(wk_errand *errand, wk_error *err, wk_str answer)
{
    static const char *const types[] = {[WK_V1_ANSWER_TEXT] = "text/plain",
                                        [WK_V1_ANSWER_BINARY] = "application/octet-stream",
                                        [WK_V1_ANSWER_JSON] = "application/json"};
    const control_exchange *self = WK_CONTAINER_OF(errand, control_exchange, control.errand);
    wk_header headers[2] = {[1] = {WK_STR("Content-Type"), wk_str_of(types[self->control.form])}};
    if (!err)
        err = wk_v1_status_header(&self->base, NULL, &headers[0]);
    if (err) {
        wk_v1_http_fail(&self->base, 400, err, 0);
        return;
    }
    wk_v1_control_count(&self->control, self->start_ns);
    bool is_check = wk_operation_is_check(errand->operation);
    wk_exchange_reply(self->base.exchange, &(wk_reply){.status = is_check && answer.len ? 400 : 200,
                                                       .headers = headers,
                                                       .header_count = WK_COUNT_OF(headers),
                                                       .pieces = &answer,
                                                       .piece_count = !is_check});
}

static wk_v1_answer_form answer_form(const wk_exchange *exchange, wk_v1_action action)
{
    wk_str format = wk_v1_format(exchange);
    if (!format.ptr) {
        wk_str accepted = wk_exchange_header(exchange, WK_STR("Accept"));
        format = wk_str_eq(accepted, WK_STR("application/json")) ? WK_STR("json") : WK_STR("text");
    }
    if (wk_str_eq(format, WK_STR("json")) && action == WK_V1_STATUS)
        return WK_V1_ANSWER_JSON;
    return wk_str_eq(format, WK_STR("binary")) ? WK_V1_ANSWER_BINARY : WK_V1_ANSWER_TEXT;
}

static wk_error *check_secret(const wk_frontend *frontend, const void *exchange,
                              wk_operation operation)
{
    return wk_http_check_secret(frontend, exchange, operation);
}

/* Sets *status if the failure has one of its own. */
static wk_error *admit_control(const wk_v1_exchange *base, const wk_arguments *arguments,
                               int *status)
{
    wk_exchange *exchange = base->exchange;
    control_exchange *self = wk_arena_alloc(&exchange->arena, sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self =
        (control_exchange){.base = *base,
                           .control = {.errand = {.frontend = base->frontend,
                                                  .claim = wk_http_claim(base->frontend, exchange),
                                                  .arguments = *arguments,
                                                  .done = on_done},
                                       .action = base->action,
                                       .form = answer_form(exchange, base->action)},
                           .start_ns = wk_now_ns()};
    wk_arguments *own = &self->control.errand.arguments;
    if (!wk_percent_decode(&exchange->arena, &own->query.place) ||
        !wk_percent_decode(&exchange->arena, &own->key))
        return wk_error_no_memory();
    wk_error *err = wk_v1_control_admit(&self->control, (wk_v1_gate){check_secret, exchange});
    if (err)
        *status = 403;
    exchange->max_body_size = WK_MIN(exchange->max_body_size, base->frontend->http_max_input_size);
    exchange->user = self;
    return err;
}

static wk_error *admit(wk_v1_exchange *self, int *status)
{
    wk_exchange *exchange = self->exchange;
    wk_arguments arguments;
    unsigned method;
    if (!wk_v1_route_find(exchange->path, &self->action, &method, &arguments))
        return wk_errorf(WK_INVALID_ARG, "the v1 API has no route '%.*s'",
                         WK_STR_ARG(exchange->path));
    wk_operation operation = wk_v1_operation(self->action);
    if (!wk_percent_decode(&exchange->arena, &arguments.query.model))
        return wk_error_no_memory();
    wk_note_query(exchange->visit, &arguments.query);
    WK_TRY(wk_http_permit(self->frontend, exchange, operation, arguments.query.model));
    wk_error *err = check_secret(self->frontend, exchange, operation);
    if (err) {
        *status = 403;
        return err;
    }
    if (wk_method_from_name(exchange->method) != method) {
        *status = 405;
        return wk_errorf(WK_INVALID_ARG, "this route takes %s, not %.*s",
                         method == WK_METHOD_GET ? "GET" : "POST", WK_STR_ARG(exchange->method));
    }
    WK_TRY(wk_operation_admit(self->frontend, operation));
    return self->action == WK_V1_INFER ? wk_v1_http_infer_head(self, &arguments.query)
                                       : admit_control(self, &arguments, status);
}

void wk_v1_http_head(const wk_frontend *frontend, wk_exchange *exchange)
{
    wk_v1_exchange self = {.frontend = frontend, .exchange = exchange, .action = WK_V1_STATUS};
    int status = 400;
    wk_error *err = admit(&self, &status);
    if (err)
        wk_v1_http_fail(&self, status, err, 0);
}

void wk_v1_http_request(wk_exchange *exchange)
{
    wk_v1_exchange *base = exchange->user;
    if (base->action == WK_V1_INFER) {
        wk_v1_http_infer_start(base);
        return;
    }
    wk_v1_control *control = &WK_CONTAINER_OF(base, control_exchange, base)->control;
    if (base->action == WK_V1_CUDA_REGISTER)
        control->errand.arguments.raw_handle = exchange->body;
    /* These two can take minutes, and callers who gave up would use up the connections. */
    if (base->action != WK_V1_LOAD && base->action != WK_V1_UNLOAD)
        wk_exchange_insist(exchange);
    wk_v1_control_start(control, exchange->loop);
}

void wk_v1_http_gone(wk_exchange *exchange)
{
    wk_v1_exchange *base = exchange->user;
    if (base->action == WK_V1_INFER)
        wk_v1_http_infer_abandon(base);
}
