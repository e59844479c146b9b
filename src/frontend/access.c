/* access.c: see access.h. */
#include "frontend/access.h"

#include "frontend/grpc_methods.h"
#include "frontend/http_route.h"

wk_claim wk_http_claim(const wk_frontend *frontend, const wk_exchange *exchange)
{
    if (!frontend->keys)
        return (wk_claim){0};
    return (wk_claim){.authorization = wk_exchange_header(exchange, WK_STR("Authorization"))};
}

wk_claim wk_grpc_claim(const wk_grpc_call *rpc)
{
    if (wk_grpc_frontend_of(rpc)->keys)
        for (const wk_grpc_metadata *item = rpc->metadata; item; item = item->next)
            if (wk_str_eq(item->name, WK_STR("authorization")))
                return (wk_claim){.authorization = item->value};
    return (wk_claim){0};
}

void wk_note_key(wk_visit *visit, const wk_frontend *frontend, wk_claim claim)
{
    const wk_grant *grant = NULL;
    if (frontend->keys)
        wk_error_free(wk_keys_find(frontend->keys, claim.authorization, &grant));
    if (grant)
        wk_visit_note(visit, WK_VISIT_KEY, grant->name);
}

bool wk_http_changes_settings(const wk_exchange *exchange, wk_operation operation)
{
    return (operation == WK_OP_TRACE_SETTINGS || operation == WK_OP_LOG_SETTINGS) &&
           wk_method_from_name(exchange->method) == WK_METHOD_POST;
}

wk_error *wk_http_permit(const wk_frontend *frontend, wk_exchange *exchange, wk_operation operation,
                         wk_str model)
{
    if (!frontend->keys)
        return NULL;
    if (wk_operation_is_open(operation))
        exchange->max_body_size = WK_MIN(exchange->max_body_size, WK_OPEN_BODY_SIZE);
    wk_claim claim = wk_http_claim(frontend, exchange);
    claim.model = &model;
    claim.changes = wk_http_changes_settings(exchange, operation);
    return wk_operation_permit(frontend, operation, claim, NULL);
}

wk_error *wk_grpc_permit(const wk_grpc_call *rpc, wk_operation operation, const wk_str *model)
{
    const wk_frontend *frontend = wk_grpc_frontend_of(rpc);
    if (!frontend->keys)
        return NULL;
    wk_claim claim = wk_grpc_claim(rpc);
    claim.model = model;
    return wk_operation_permit(frontend, operation, claim, NULL);
}

wk_error *wk_grpc_permit_head(wk_grpc_call *rpc, wk_operation operation)
{
    if (wk_grpc_frontend_of(rpc)->keys && wk_operation_is_open(operation))
        rpc->max_message_size = WK_MIN(rpc->max_message_size, WK_OPEN_BODY_SIZE);
    return wk_grpc_permit(rpc, operation, NULL);
}

void wk_http_deny(wk_exchange *exchange, wk_error *err)
{
    wk_visit_note(exchange->visit, WK_VISIT_ERROR, wk_str_of(err->message));
    wk_buf json = {0};
    wk_buf_add_text(&json, "{\"error\":");
    wk_buf_add_json_string(&json, wk_str_of(err->message));
    wk_buf_add_char(&json, '}');
    wk_str body = json.failed ? WK_STR("{\"error\":\"access is denied\"}") : wk_buf_str(&json);
    wk_header headers[] = {{WK_STR("Content-Type"), WK_STR("application/json")}, WK_HTTP_CHALLENGE};
    wk_exchange_reply(exchange, &(wk_reply){.status = wk_denial_http_status(err),
                                            .headers = headers,
                                            .header_count = err->code == WK_UNAUTHENTICATED ? 2 : 1,
                                            .pieces = &body,
                                            .piece_count = 1});
    wk_buf_fini(&json);
    wk_error_free(err);
}
