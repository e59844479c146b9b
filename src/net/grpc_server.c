/* grpc_server.c: the life of a call, and the messages that come in. A call lasts exactly as long as
 * its HTTP/2 stream, so it outlives the handler's part until its status has been written. */
#include "base/pool.h"
#include "net/body.h"
#include "net/budget.h"
#include "net/grpc_call.h"
#include "net/limits.h"

/* A call's block; what its state leaves over starts its arena. */
#define BLOCK_SIZE ((size_t)1536)

/* A request that has stopped coming must not hold up a shutdown. */
#define DRAIN_READ_TIMEOUT_NS (5 * WK_SECOND)

static wk_pool blocks = WK_POOL_INIT(BLOCK_SIZE);

static wk_grpc_state *state_of(wk_http2_stream *stream)
{
    return WK_CONTAINER_OF(stream, wk_grpc_state, stream);
}

static bool is_unary(const wk_grpc_state *state)
{
    return !state->call.events->end;
}

/* Takes the call away from its handler, if it has one. */
static void cancel(wk_grpc_state *state)
{
    bool has_handler = !state->over && state->call.events;
    state->over = true;
    if (has_handler)
        state->call.events->cancel(&state->call);
}

/* Takes err. */
static WK_COLD void fail(wk_grpc_state *state, wk_grpc_status status, wk_error *err)
{
    cancel(state);
    wk_grpc_finish(&state->call, status, wk_str_of(err->message));
    wk_error_free(err);
}

static size_t unsent(const wk_grpc_state *state)
{
    return wk_grpc_backlog(&state->call) + wk_grpc_unpacked(&state->call);
}

static void reset(wk_grpc_state *state)
{
    wk_grpc_packer_clear(state->packer);
    wk_http2_reset(&state->stream);
}

static void on_deadline(wk_timer *timer)
{
    wk_grpc_state *state = WK_CONTAINER_OF(timer, wk_grpc_state, deadline);
    bool was_over = state->over;
    wk_visit_set_status(state->call.visit, WK_GRPC_DEADLINE_EXCEEDED);
    cancel(state);
    /* A status would have to wait behind output that the peer has not had. */
    if (unsent(state))
        reset(state);
    else if (!was_over)
        wk_grpc_finish(&state->call, WK_GRPC_DEADLINE_EXCEEDED, WK_STR("Deadline Exceeded"));
}

/* ---- Messages ---- */

static WK_COLD void fail_unary(wk_grpc_state *state, const char *found)
{
    fail(state, WK_GRPC_UNIMPLEMENTED,
         wk_errorf(WK_INVALID_ARG, "%.*s takes one message, but got %s",
                   WK_STR_ARG(state->call.path), found));
}

/* If not, arranges for on_wake once that may have changed. */
static bool can_take_message(wk_grpc_state *state)
{
    if (unsent(state) < WK_GRPC_HIGH_WATER)
        return !state->paused;
    state->stream.wake_below = WK_GRPC_HIGH_WATER / 2;
    return false;
}

static void deliver(wk_grpc_state *state, wk_grpc_message message)
{
    wk_visit_count(state->call.visit, message.data.len, 0);
    if (!is_unary(state)) {
        state->request_due_ns = 0;
        state->call.events->message(&state->call, message);
    } else if (!state->only_message.body) {
        state->only_message = message;
    } else {
        wk_body_free(message.body);
        fail_unary(state, "more");
    }
}

static void deliver_decoded(wk_grpc_state *state)
{
    wk_coded plain;
    wk_excess excess;
    wk_error *err = wk_coding_job_finish(&state->decoding, &plain, &excess);
    wk_body_free(state->compressed);
    state->compressed = NULL;
    if (!err)
        deliver(state, (wk_grpc_message){.body = plain.body, .data = plain.data});
    else if (err->code == WK_INVALID_ARG)
        fail(state, excess ? WK_GRPC_RESOURCE_EXHAUSTED : WK_GRPC_INTERNAL, err);
    else
        fail(state, WK_GRPC_UNAVAILABLE, err);
}

static void on_decoded(wk_coding_job *job)
{
    wk_http2_wake(&WK_CONTAINER_OF(job, wk_grpc_state, decoding)->stream);
}

static void decode(wk_grpc_state *state, wk_grpc_message message)
{
    state->compressed = message.body;
    wk_coder *coder =
        wk_decompressor_new(state->request_coding, message.data, state->inbox.max_size, 0);
    if (!coder)
        fail(state, WK_GRPC_UNAVAILABLE, wk_error_no_memory());
    else if (wk_coding_job_start(&state->decoding, coder, on_decoded))
        deliver_decoded(state);
}

/* Returns the bytes that have to wait. Those of a call that is over are dropped. */
static wk_str read_messages(wk_grpc_state *state, wk_str bytes)
{
    size_t size = bytes.len;
    while (bytes.len && !state->over && !state->compressed && can_take_message(state)) {
        wk_grpc_message message;
        wk_grpc_status status;
        wk_error *err = wk_grpc_inbox_read(&state->inbox, &bytes, &message, &status);
        if (err)
            fail(state, status, err);
        else if (message.body && message.is_compressed)
            decode(state, message);
        else if (message.body)
            deliver(state, message);
    }
    if (state->over)
        bytes.len = 0;
    wk_http2_consume(&state->stream, size - bytes.len);
    return bytes;
}

static wk_error *hold(wk_grpc_held *held, wk_str bytes)
{
    if (held->start > held->end - held->start) {
        memmove(held->body, held->body + held->start, held->end - held->start);
        *held = (wk_grpc_held){.body = held->body, .end = held->end - held->start};
    }
    size_t end = held->end + bytes.len;
    if (!held->body || end > wk_body_capacity(held->body)) {
        char *grown = wk_body_grow(held->body, held->end, end);
        if (!grown)
            return wk_error_no_memory();
        held->body = grown;
    }
    WK_TRY(wk_body_charge(held->body, end));
    memcpy(held->body + held->end, bytes.ptr, bytes.len);
    held->end = end;
    return NULL;
}

static void deliver_end(wk_grpc_state *state)
{
    if (!state->end_due || state->over || state->paused || state->held.body || state->compressed)
        return;
    state->end_due = false;
    wk_grpc_message message = state->only_message;
    wk_error *err = wk_grpc_inbox_end(&state->inbox);
    if (err) {
        fail(state, WK_GRPC_INTERNAL, err);
    } else if (!is_unary(state)) {
        state->call.events->end(&state->call);
    } else if (!message.body) {
        fail_unary(state, "none");
    } else {
        state->only_message.body = NULL;
        state->call.events->message(&state->call, message);
    }
}

/* ---- A peer that is too slow to send or to read, and would keep memory for good ---- */

static uint64_t read_timeout_ns(const wk_grpc_state *state)
{
    uint64_t timeout_ns =
        state->server->read_timeout_ns ? state->server->read_timeout_ns : WK_NEVER;
    return state->draining ? WK_MIN(timeout_ns, DRAIN_READ_TIMEOUT_NS) : timeout_ns;
}

/* A stream may be silent between messages, and while it is being held back. */
static bool awaits_peer(const wk_grpc_state *state)
{
    if (state->over || state->peer_done || state->held.body)
        return false;
    return is_unary(state) || state->inbox.prefix_size;
}

static void watch_until(wk_grpc_state *state, uint64_t due_ns)
{
    wk_loop *loop = state->call.loop;
    if (!wk_timer_running(loop, &state->watch) || due_ns < state->watch.node.key)
        wk_timer_start(loop, &state->watch, due_ns);
}

static void watch_for_stall(wk_grpc_state *state)
{
    if (!awaits_peer(state)) {
        state->request_due_ns = 0;
        return;
    }
    uint64_t now_ns = wk_loop_now_ns(state->call.loop);
    if (!state->request_due_ns)
        state->request_due_ns = wk_limit_deadline(now_ns, wk_limits.request_secs);
    state->pause_due_ns = wk_time_after(now_ns, 1, read_timeout_ns(state));
    watch_until(state, WK_MIN(state->pause_due_ns, state->request_due_ns));
}

/* The time is for what was queued when it began. What has been added since gets the next. */
void wk_grpc_watch_reply(wk_grpc_state *state)
{
    const wk_http2_outbox *outbox = &state->stream.outbox;
    if (outbox->moved >= state->reply_mark) {
        state->reply_mark = outbox->moved + outbox->size;
        state->reply_due_ns =
            wk_limit_deadline(wk_loop_now_ns(state->call.loop), wk_limits.reply_secs);
    }
    watch_until(state, state->reply_due_ns);
}

static void check_request(wk_grpc_state *state, uint64_t now_ns)
{
    if (now_ns >= state->request_due_ns)
        fail(state, WK_GRPC_UNAVAILABLE,
             wk_errorf(WK_UNAVAILABLE, "the request's message took longer than the limit of %zu s",
                       wk_limits.request_secs));
    else if (now_ns >= state->pause_due_ns)
        fail(state, WK_GRPC_UNAVAILABLE,
             wk_errorf(WK_UNAVAILABLE, "%sthe request has paused for %g s, which is the limit",
                       state->draining ? "the server is shutting down, and " : "",
                       (double)read_timeout_ns(state) / (double)WK_SECOND));
    else
        watch_until(state, WK_MIN(state->pause_due_ns, state->request_due_ns));
}

static void on_watch(wk_timer *timer)
{
    wk_grpc_state *state = WK_CONTAINER_OF(timer, wk_grpc_state, watch);
    uint64_t now_ns = wk_loop_now_ns(state->call.loop);
    if (state->head.is_incomplete)
        wk_http2_abort(&state->stream);
    if (state->request_due_ns && awaits_peer(state))
        check_request(state, now_ns);
    const wk_http2_outbox *outbox = &state->stream.outbox;
    if (!outbox->size)
        return;
    if (outbox->moved >= state->reply_mark || now_ns < state->reply_due_ns) {
        wk_grpc_watch_reply(state);
        return;
    }
    cancel(state);
    reset(state);
}

void wk_grpc_pause(wk_grpc_call *call, bool paused)
{
    wk_grpc_state *state = WK_CONTAINER_OF(call, wk_grpc_state, call);
    if (state->paused && !paused)
        wk_http2_wake(&state->stream);
    state->paused = paused;
}

/* ---- The stream's events ---- */

static wk_http2_stream *on_begin(void *context, wk_loop *loop)
{
    const wk_grpc_server *server = context;
    wk_grpc_state *state = wk_pool_get(&blocks);
    if (!state)
        return NULL;
    *state = (wk_grpc_state){.call = {.loop = loop, .context = server->context, .path = WK_STR("")},
                             .server = server,
                             .watch.fire = on_watch};
    size_t taken = wk_align_up(sizeof *state, WK_ARENA_ALIGNMENT);
    wk_arena_init(&state->arena, (char *)state + taken, BLOCK_SIZE - taken);
    return &state->stream;
}

static void on_header(wk_http2_stream *stream, wk_str name, wk_str value)
{
    wk_grpc_head_add(state_of(stream), name, value);
}

static void watch_head(wk_grpc_state *state)
{
    uint64_t now_ns = wk_loop_now_ns(state->call.loop);
    watch_until(state, wk_time_after(now_ns, 1, read_timeout_ns(state)));
}

/* No status can end a call whose headers are incomplete, so it is the connection that ends. */
static void on_head_waits(wk_http2_stream *stream)
{
    wk_grpc_state *state = state_of(stream);
    state->head.is_incomplete = true;
    if (wk_grpc_head_count_incomplete(state))
        watch_head(state);
    else
        wk_http2_abort(stream);
}

static void on_head(wk_http2_stream *stream, bool too_large)
{
    wk_grpc_state *state = state_of(stream);
    state->head.is_incomplete = false;
    uint64_t timeout_ns;
    if (!wk_grpc_head_apply(state, too_large, &timeout_ns))
        return;
    if (timeout_ns != WK_NEVER) {
        state->deadline.fire = on_deadline;
        state->call.deadline_ns = wk_time_after(wk_now_ns(), timeout_ns, 1);
        wk_timer_start(state->call.loop, &state->deadline, state->call.deadline_ns);
    }
    state->call.max_message_size = wk_limits.grpc_message_size;
    state->server->open(&state->call);
    state->inbox.max_size = WK_MIN(state->call.max_message_size, wk_limits.grpc_message_size);
    watch_for_stall(state);
}

static void on_data(wk_http2_stream *stream, wk_str bytes)
{
    wk_grpc_state *state = state_of(stream);
    if (!state->held.body || state->over)
        bytes = read_messages(state, bytes);
    wk_error *err = bytes.len ? hold(&state->held, bytes) : NULL;
    if (err)
        fail(state, WK_GRPC_UNAVAILABLE, err);
    watch_for_stall(state);
}

static void on_end(wk_http2_stream *stream)
{
    wk_grpc_state *state = state_of(stream);
    state->peer_done = state->end_due = true;
    deliver_end(state);
}

static void drop_input(wk_grpc_state *state)
{
    wk_grpc_inbox_clear(&state->inbox);
    wk_coding_job_cancel(&state->decoding);
    wk_body_free(state->compressed);
    wk_body_free(state->held.body);
    wk_body_free(state->only_message.body);
    state->compressed = state->held.body = state->only_message.body = NULL;
}

static void on_wake(wk_http2_stream *stream)
{
    wk_grpc_state *state = state_of(stream);
    if (state->over)
        drop_input(state);
    if (state->decoding.is_ready && can_take_message(state))
        deliver_decoded(state);
    wk_grpc_held *held = &state->held;
    if (held->body) {
        wk_str bytes = {held->body + held->start, held->end - held->start};
        held->start = held->end - read_messages(state, bytes).len;
        if (held->start == held->end) {
            wk_body_free(held->body);
            *held = (wk_grpc_held){0};
            watch_for_stall(state);
        }
    }
    deliver_end(state);
}

static void on_drain(wk_http2_stream *stream)
{
    wk_grpc_state *state = state_of(stream);
    state->draining = true;
    if (state->head.is_incomplete)
        watch_head(state);
    if (state->over || !state->call.events)
        return;
    if (is_unary(state))
        watch_for_stall(state);
    else
        state->call.events->drain(&state->call);
}

static void on_closed(wk_http2_stream *stream)
{
    wk_grpc_state *state = state_of(stream);
    cancel(state);
    wk_visit_end(&state->call.visit, WK_GRPC_CANCELLED);
    if (state->deadline.fire)
        wk_timer_stop(state->call.loop, &state->deadline);
    wk_timer_stop(state->call.loop, &state->watch);
    drop_input(state);
    wk_grpc_packer_clear(state->packer);
    wk_budget_recount(&state->head.counted, 0);
    wk_arena_fini(&state->arena);
    wk_pool_put(&blocks, state);
}

static void *accept_connection(void *context, wk_conn *conn)
{
    static const wk_http2_events events = {.begin = on_begin,
                                           .header = on_header,
                                           .head_waits = on_head_waits,
                                           .head = on_head,
                                           .data = on_data,
                                           .end = on_end,
                                           .wake = on_wake,
                                           .drain = on_drain,
                                           .closed = on_closed};
    wk_grpc_server *server = context;
    return wk_http2_accept(conn, &events, &server->keepalive, server);
}

const wk_protocol wk_grpc_protocol = {
    .accept = accept_connection, .busy = wk_http2_busy, .drain = wk_http2_drain};
