/* http.c: routes and admits each request, and answers all but inference; see http.h.
 * A request is refused as soon as its head is in, so a body that has no use is not kept. */
#include "frontend/http.h"

#include "frontend/http_infer.h"
#include "frontend/http_route.h"
#include "frontend/json_scan.h"
#include "frontend/status.h"

/* The state of an exchange until its reply, in its arena. */
typedef struct {
    wk_route route;
    wk_http_infer *infer; /* NULL for any other operation */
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

static void answer_check(const wk_frontend *frontend, wk_exchange *exchange, const wk_route *route)
{
    bool holds;
    wk_error *err = wk_operation_check(frontend, route->operation, &route->query, &holds);
    if (!err && !holds && route->operation == WK_OP_MODEL_READY)
        err = wk_errorf(WK_INVALID_ARG, "Model version not ready");
    if (err)
        wk_http_fail(exchange, err);
    else
        reply(exchange, holds ? 200 : 400, WK_STR("text/plain"), WK_STR(""));
}

static void answer(const wk_frontend *frontend, wk_exchange *exchange, wk_operation operation,
                   const wk_query *query, wk_str content_type)
{
    wk_buf body = {0};
    wk_error *err = wk_operation_run(frontend, operation, query, &body);
    if (err)
        wk_http_fail(exchange, err);
    else
        reply(exchange, 200, content_type, wk_buf_str(&body));
    wk_buf_fini(&body);
}

static wk_error *read_index_options(wk_exchange *exchange, wk_query *query)
{
    if (exchange->body.len == 0)
        return NULL;
    wk_json json = wk_json_start(exchange->body, &exchange->arena);
    if (!wk_json_take(&json, '{'))
        wk_json_fail_value(&json, "an object", "Unable to parse the index request");
    wk_str key;
    for (size_t i = 0; wk_json_next(&json, i, '}') && wk_json_key(&json, &key); i++) {
        if (!wk_str_eq(key, WK_STR("ready")))
            wk_json_skip(&json);
        else if (!wk_json_bool(&json, &query->ready_only))
            wk_json_fail_value(&json, "a boolean", "Invalid value for 'ready'");
    }
    return wk_json_finish(&json);
}

static wk_error *admit(const wk_frontend *frontend, wk_exchange *exchange, wk_route *route)
{
    WK_TRY(wk_operation_admit(frontend, route->operation));
    request *state = wk_arena_alloc(&exchange->arena, sizeof *state);
    if (!state || !wk_percent_decode(&exchange->arena, &route->query.model))
        return wk_error_no_memory();
    *state = (request){.route = *route};
    exchange->user = state;
    if (route->operation == WK_OP_INFER)
        wk_http_infer_head(frontend, exchange, &route->query, &state->infer);
    else
        exchange->max_body_size = WK_MIN(exchange->max_body_size, frontend->http_max_input_size);
    return NULL;
}

static void on_head(void *frontend, wk_exchange *exchange)
{
    wk_route route;
    wk_error *err = NULL;
    if (!wk_route_find(exchange->path, &route))
        wk_exchange_reply_error(exchange, 404, WK_STR("Not Found"));
    else if (!(wk_method_from_name(exchange->method) & route.methods))
        wk_exchange_reply_error(exchange, 405, WK_STR("Method Not Allowed"));
    else
        err = admit(frontend, exchange, &route);
    if (err)
        wk_http_fail(exchange, err);
}

static void on_request(void *frontend, wk_exchange *exchange)
{
    request *state = exchange->user;
    wk_route *route = &state->route;
    wk_error *err = NULL;
    switch (route->operation) {
    case WK_OP_INFER:
        wk_http_infer_start(state->infer);
        return;
    case WK_OP_SERVER_LIVE:
    case WK_OP_SERVER_READY:
    case WK_OP_MODEL_READY:
        answer_check(frontend, exchange, route);
        return;
    case WK_OP_REPOSITORY_INDEX:
        err = read_index_options(exchange, &route->query);
        break;
    default:
        break;
    }
    if (err)
        wk_http_fail(exchange, err);
    else
        answer(frontend, exchange, route->operation, &route->query, WK_STR("application/json"));
}

/* Only an inference is ever answered in a later turn. */
static void on_gone(void *frontend, wk_exchange *exchange)
{
    (void)frontend;
    wk_http_infer_abandon(((request *)exchange->user)->infer);
}

const wk_http1_handler wk_http_handler = {.head = on_head, .request = on_request, .gone = on_gone};

static void on_metrics_head(void *frontend, wk_exchange *exchange)
{
    (void)frontend;
    if (wk_method_from_name(exchange->method) != WK_METHOD_GET)
        wk_exchange_reply_error(exchange, 405, WK_STR("Method Not Allowed"));
    else
        exchange->max_body_size = 0;
}

static void on_metrics_request(void *frontend, wk_exchange *exchange)
{
    wk_str content_type = WK_STR("text/plain; charset=utf-8");
    wk_error *err = wk_operation_admit(frontend, WK_OP_METRICS);
    if (err)
        wk_http_fail(exchange, err);
    else if (wk_str_eq(exchange->path, WK_STR("/metrics")) ||
             wk_str_eq(exchange->path, WK_STR("/metrics/")))
        answer(frontend, exchange, WK_OP_METRICS, &(wk_query){0}, content_type);
    else
        reply(exchange, 200, content_type, WK_STR(""));
}

const wk_http1_handler wk_metrics_handler = {.head = on_metrics_head,
                                             .request = on_metrics_request};
