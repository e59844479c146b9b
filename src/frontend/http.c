/* http.c: routes and admits each request, and answers all but inference; see http.h.
 * A request is refused as soon as its head is in, so a body that has no use is not kept. */
#include "frontend/http.h"

#include "base/percent.h"
#include "console/console.h"
#include "frontend/access.h"
#include "frontend/errand.h"
#include "frontend/http_arguments.h"
#include "frontend/http_body.h"
#include "frontend/http_generate.h"
#include "frontend/http_infer.h"
#include "frontend/http_route.h"
#include "frontend/request_log.h"
#include "frontend/status.h"
#include "frontend/v1/http.h"

/* The state of an exchange until its reply, in its arena. */
typedef struct {
    wk_route route;
    wk_http_infer *infer; /* each is NULL for any other operation */
    wk_http_generate *generate;
} request;

static void reply(wk_exchange *exchange, int status, wk_str content_type, wk_str body)
{
    wk_header header = {WK_STR("Content-Type"), content_type};
    wk_exchange_reply(exchange, &(wk_reply){.status = status,
                                            .headers = &header,
                                            .header_count = 1,
                                            .pieces = &body,
                                            .piece_count = 1});
}

static void reply_to_check(wk_exchange *exchange, wk_operation operation, wk_str denial)
{
    if (denial.len && operation == WK_OP_MODEL_READY)
        wk_http_fail(exchange, wk_errorf(WK_INVALID_ARG, "%.*s", WK_STR_ARG(denial)));
    else
        reply(exchange, denial.len ? 400 : 200, WK_STR("text/plain"), WK_STR(""));
}

/* ---- Operations other than inference ---- */

/* In the exchange's arena. The reply that is owed keeps the exchange, also if the caller goes. */
typedef struct {
    wk_errand errand;
    wk_exchange *exchange;
    wk_str content_type;
} http_errand;

static wk_error *read_arguments(wk_errand *errand)
{
    wk_exchange *exchange = WK_CONTAINER_OF(errand, http_errand, errand)->exchange;
    if (wk_method_from_name(exchange->method) != WK_METHOD_POST)
        return NULL;
    return wk_http_read_arguments(errand->operation, exchange->body, &exchange->arena,
                                  &errand->arguments);
}

static void on_done(wk_errand *errand, wk_error *err, wk_str answer)
{
    const http_errand *self = WK_CONTAINER_OF(errand, http_errand, errand);
    if (err)
        wk_http_fail(self->exchange, err);
    else if (wk_operation_is_check(errand->operation))
        reply_to_check(self->exchange, errand->operation, answer);
    else
        reply(self->exchange, 200, self->content_type, answer);
}

static void answer(const wk_frontend *frontend, wk_exchange *exchange, wk_operation operation,
                   const wk_query *query, wk_str content_type)
{
    http_errand *self = wk_arena_alloc(&exchange->arena, sizeof *self);
    if (!self) {
        wk_http_fail(exchange, wk_error_no_memory());
        return;
    }
    *self = (http_errand){.errand = {.frontend = frontend,
                                     .operation = operation,
                                     .claim = wk_http_claim(frontend, exchange),
                                     .arguments.query = *query,
                                     .read = read_arguments,
                                     .done = on_done},
                          .exchange = exchange,
                          .content_type = content_type};
    self->errand.claim.changes = wk_http_changes_settings(exchange, operation);
    /* These two can take minutes, and callers who gave up would use up the connections. */
    if (operation != WK_OP_MODEL_LOAD && operation != WK_OP_MODEL_UNLOAD)
        wk_exchange_insist(exchange);
    wk_errand_start(&self->errand, exchange->loop);
}

/* ---- The events of an exchange ---- */

wk_error *wk_http_check_secret(const wk_frontend *frontend, const wk_exchange *exchange,
                               wk_operation operation)
{
    const wk_restriction *restriction =
        wk_operation_restriction(frontend->http_restrictions, operation);
    if (!restriction ||
        wk_restriction_accepts(restriction, wk_exchange_header(exchange, restriction->key)))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "This API is restricted, expecting header '%.*s'",
                     WK_STR_ARG(restriction->key));
}

/* Replies, unless the request has the key and the secret that its operation needs. Decodes the
 * model's name first. */
static bool is_allowed(const wk_frontend *frontend, wk_exchange *exchange, wk_route *route)
{
    wk_error *err = wk_percent_decode(&exchange->arena, &route->query.model)
                        ? wk_http_permit(frontend, exchange, route->operation, route->query.model)
                        : wk_error_no_memory();
    wk_note_query(exchange->visit, &route->query);
    if (err) {
        wk_http_fail(exchange, err);
        return false;
    }
    err = wk_http_check_secret(frontend, exchange, route->operation);
    if (!err)
        return true;
    wk_exchange_reply_error(exchange, 403, wk_str_of(err->message));
    wk_error_free(err);
    return false;
}

static wk_error *admit(const wk_frontend *frontend, wk_exchange *exchange, wk_route *route)
{
    WK_TRY(wk_operation_admit(frontend, route->operation));
    if (route->operation == WK_OP_CONSOLE && !frontend->has_console)
        return wk_errorf(WK_NOT_FOUND, "the console is turned off (--allow-console)");
    request *state = wk_arena_alloc(&exchange->arena, sizeof *state);
    if (!state)
        return wk_error_no_memory();
    *state = (request){.route = *route};
    exchange->user = state;
    if (route->operation == WK_OP_INFER) {
        wk_http_infer_head(frontend, exchange, &route->query, &state->infer);
        return NULL;
    }
    if (!wk_percent_decode(&exchange->arena, &state->route.query.place))
        return wk_error_no_memory();
    exchange->max_body_size = WK_MIN(exchange->max_body_size, frontend->http_max_input_size);
    WK_TRY(wk_http_check_size(false, exchange->content_length, frontend->http_max_input_size));
    bool streams = route->operation == WK_OP_GENERATE_STREAM;
    if (streams || route->operation == WK_OP_GENERATE)
        return wk_http_generate_head(frontend, exchange, &route->query, streams, &state->generate);
    return NULL;
}

static void on_head(void *frontend, wk_exchange *exchange)
{
    wk_log_request("HTTP", exchange->method, exchange->path);
    wk_http_note_key(frontend, exchange);
    if (wk_v1_has_path(exchange)) {
        wk_v1_http_head(frontend, exchange);
        return;
    }
    wk_route route;
    if (!wk_route_find(exchange->path, &route)) {
        wk_exchange_reply_error(exchange, 404, WK_STR("Not Found"));
        return;
    }
    if (!is_allowed(frontend, exchange, &route))
        return;
    if (!(wk_method_from_name(exchange->method) & route.methods)) {
        wk_exchange_reply_error(exchange, 405, WK_STR("Method Not Allowed"));
        return;
    }
    wk_error *err = admit(frontend, exchange, &route);
    if (err)
        wk_http_fail(exchange, err);
}

static void on_request(void *frontend, wk_exchange *exchange)
{
    if (wk_v1_has_path(exchange)) {
        wk_v1_http_request(exchange);
        return;
    }
    request *state = exchange->user;
    wk_route *route = &state->route;
    switch (route->operation) {
    case WK_OP_INFER:
        wk_http_infer_start(state->infer);
        break;
    case WK_OP_GENERATE:
    case WK_OP_GENERATE_STREAM:
        wk_http_generate_start(state->generate);
        break;
    case WK_OP_CONSOLE:
        wk_console_reply(exchange);
        break;
    default:
        answer(frontend, exchange, route->operation, &route->query, WK_STR("application/json"));
    }
}

static void on_gone(void *frontend, wk_exchange *exchange)
{
    (void)frontend;
    const request *state = exchange->user;
    if (wk_v1_has_path(exchange))
        wk_v1_http_gone(exchange);
    else if (state->infer)
        wk_http_infer_abandon(state->infer);
    else if (state->generate)
        wk_http_generate_abandon(state->generate);
}

const wk_http1_handler wk_http_handler = {.head = on_head, .request = on_request, .gone = on_gone};

static void on_health_head(void *frontend, wk_exchange *exchange)
{
    if (wk_str_starts(exchange->path, WK_STR("/api/health/")) ||
        wk_str_starts(exchange->path, WK_STR("/v2/health/")))
        on_head(frontend, exchange);
    else
        wk_exchange_reply_error(exchange, 400, WK_STR("This port has only the health checks"));
}

const wk_http1_handler wk_health_handler = {
    .head = on_health_head, .request = on_request, .gone = on_gone};

static void on_metrics_head(void *frontend, wk_exchange *exchange)
{
    wk_http_note_key(frontend, exchange);
    wk_error *err = wk_http_permit(frontend, exchange, WK_OP_METRICS, WK_STR(""));
    if (err)
        wk_http_fail(exchange, err);
    else if (wk_method_from_name(exchange->method) != WK_METHOD_GET)
        wk_exchange_reply_error(exchange, 405, WK_STR("Method Not Allowed"));
    else
        exchange->max_body_size = 0;
}

static void on_metrics_request(void *frontend, wk_exchange *exchange)
{
    wk_str content_type = WK_STR("text/plain; charset=utf-8");
    if (wk_str_eq(exchange->path, WK_STR("/metrics")) ||
        wk_str_eq(exchange->path, WK_STR("/metrics/")))
        answer(frontend, exchange, WK_OP_METRICS, &(wk_query){0}, content_type);
    else
        reply(exchange, 200, content_type, WK_STR(""));
}

const wk_http1_handler wk_metrics_handler = {.head = on_metrics_head,
                                             .request = on_metrics_request};
