/* grpc_head.c: reads the headers of a call, and refuses one that cannot be served. */
#include "net/budget.h"
#include "net/grpc_call.h"
#include "net/limits.h"

/* About what a call holds beside its headers, here and in nghttp2. */
#define CALL_OVERHEAD ((size_t)2 << 10)
#define LARGEST_PLAIN_HEAD ((size_t)4 << 10)
#define HEADER_OVERHEAD 64

static wk_str keep(wk_grpc_state *state, wk_str text)
{
    const char *copy = wk_arena_copy(&state->arena, text.ptr, text.len);
    if (copy)
        return (wk_str){copy, text.len};
    state->head.out_of_memory = true;
    return WK_STR("");
}

static void add_metadata(wk_grpc_state *state, wk_str name, wk_str value)
{
    wk_grpc_head *head = &state->head;
    if (!nghttp2_check_header_name((const uint8_t *)name.ptr, name.len) ||
        !nghttp2_check_header_value((const uint8_t *)value.ptr, value.len)) {
        head->invalid = keep(state, name);
        return;
    }
    wk_grpc_metadata *entry = wk_arena_alloc(&state->arena, sizeof *entry);
    if (!entry) {
        head->out_of_memory = true;
        return;
    }
    *entry = (wk_grpc_metadata){.name = keep(state, name), .value = keep(state, value)};
    *(head->last_metadata ? &head->last_metadata->next : &state->call.metadata) = entry;
    head->last_metadata = entry;
}

void wk_grpc_head_add(wk_grpc_state *state, wk_str name, wk_str value)
{
    wk_grpc_head *head = &state->head;
    head->size += name.len + value.len + HEADER_OVERHEAD;
    if (wk_str_eq(name, WK_STR(":path")))
        state->call.path = keep(state, value);
    else if (wk_str_eq(name, WK_STR(":method")))
        head->is_post = wk_str_eq(value, WK_STR("POST"));
    else if (wk_str_eq(name, WK_STR("content-type")))
        head->is_grpc = wk_grpc_is_content_type(value);
    else if (wk_str_eq(name, WK_STR("grpc-timeout")))
        head->timeout = keep(state, value);
    else if (wk_str_eq(name, WK_STR("grpc-encoding")))
        head->encoding = keep(state, value);
    else if (wk_str_eq(name, WK_STR("grpc-accept-encoding")))
        head->accepted = keep(state, value);
    else if (!wk_str_starts(name, WK_STR(":")) && !wk_str_eq(name, WK_STR("te")) &&
             !wk_str_eq(name, WK_STR("content-length")))
        add_metadata(state, name, value);
}

static WK_COLD bool refuse(wk_grpc_state *state, const char *http_status, wk_grpc_status status,
                           wk_error *err)
{
    wk_grpc_send_status(state, http_status, status, wk_str_of(err->message));
    wk_error_free(err);
    return false;
}

/* A plain call may be a health check. It is refused only if the budget was exceeded before it came,
 * and never if it is alone on its connection. */
static wk_error *count(wk_grpc_state *state)
{
    wk_grpc_head *head = &state->head;
    bool is_plain = head->size <= LARGEST_PLAIN_HEAD;
    if (is_plain && !wk_http2_is_alone(&state->stream))
        WK_TRY(wk_budget_check_small());
    wk_budget_recount(&head->counted, CALL_OVERHEAD + head->size);
    return is_plain ? NULL : wk_budget_check_small();
}

bool wk_grpc_head_count_incomplete(wk_grpc_state *state)
{
    wk_grpc_head *head = &state->head;
    wk_budget_recount(&head->counted, CALL_OVERHEAD + head->size);
    wk_error *err = head->size > LARGEST_PLAIN_HEAD ? wk_budget_check_small() : NULL;
    bool has_room = !err;
    wk_error_free(err);
    return has_room;
}

static WK_COLD void begin_visit(wk_grpc_state *state)
{
    wk_grpc_call *call = &state->call;
    const wk_grpc_metadata *id = call->metadata;
    while (id && !wk_str_eq(id->name, WK_STR(WK_REQUEST_ID_HEADER)))
        id = id->next;
    call->visit =
        wk_visit_begin(wk_http2_conn(&state->stream), WK_STR("grpc"), id ? id->value : WK_STR(""));
    wk_visit_note(call->visit, WK_VISIT_PATH, call->path);
}

bool wk_grpc_head_apply(wk_grpc_state *state, bool too_large, uint64_t *timeout_ns)
{
    if (wk_access_log_in_use)
        begin_visit(state);
    wk_grpc_head *head = &state->head;
    if (head->out_of_memory)
        return refuse(state, "200", WK_GRPC_UNAVAILABLE, wk_error_no_memory());
    if (too_large)
        return refuse(state, "200", WK_GRPC_RESOURCE_EXHAUSTED,
                      wk_errorf(WK_INVALID_ARG,
                                "the call's metadata exceeds the limit of %zu bytes",
                                wk_limits.grpc_metadata_size));
    wk_error *err = count(state);
    if (err)
        return refuse(state, "200", WK_GRPC_UNAVAILABLE, err);
    if (!head->is_grpc || !head->is_post)
        return refuse(state, head->is_grpc ? "405" : "415", WK_GRPC_INTERNAL,
                      wk_errorf(WK_INVALID_ARG, "this port speaks gRPC: expected a POST with "
                                                "content-type application/grpc"));
    if (head->invalid.ptr)
        return refuse(state, "200", WK_GRPC_INTERNAL,
                      wk_errorf(WK_INVALID_ARG,
                                "metadata '%.*s' is not valid: expected a token in lower case, and "
                                "a value without control characters",
                                WK_STR_ARG(head->invalid)));

    *timeout_ns = WK_NEVER;
    if (head->timeout.ptr && !wk_grpc_timeout_parse(head->timeout, timeout_ns))
        return refuse(state, "200", WK_GRPC_INTERNAL,
                      wk_errorf(WK_INVALID_ARG,
                                "grpc-timeout is '%.*s', expected digits and one of the units H, "
                                "M, S, m, u and n",
                                WK_STR_ARG(head->timeout)));

    wk_grpc_inbox *inbox = &state->inbox;
    inbox->has_coding = head->encoding.ptr && !wk_str_eq(head->encoding, WK_STR("identity"));
    if (inbox->has_coding && !wk_grpc_coding_parse(head->encoding, &state->request_coding))
        return refuse(state, "200", WK_GRPC_UNIMPLEMENTED,
                      wk_errorf(WK_UNSUPPORTED,
                                "grpc-encoding is '%.*s', expected identity, deflate or gzip",
                                WK_STR_ARG(head->encoding)));
    return true;
}
