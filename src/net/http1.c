/* http1.c: see http1.h. Input is parsed straight from the loop's scratch buffer, and a large body
 * is read straight into its place. Only what cannot be parsed yet, a partial head or a pipelined
 * request, is kept in the session's stash. The timer runs only while a request is incomplete. */
#include "net/http1_session.h"

#include "base/clock.h"
#include "base/pool.h"
#include "net/body.h"
#include "net/budget.h"
#include "net/http1_reply.h"
#include "net/limits.h"

#include <assert.h>
#include <inttypes.h>

#define EXCHANGE_BLOCK_SIZE ((size_t)8 << 10)
#define LARGEST_BODY_IN_ARENA ((size_t)2 << 10)
#define HEAD_READ_SIZE ((size_t)16 << 10) /* what it brings of a body must be copied */
#define BODY_READ_SIZE ((size_t)1 << 20)  /* more would hold up the loop's other connections */
#define HEAD_READ_SLACK ((size_t)256)
#define LARGEST_UNCOUNTED_HEAD ((size_t)4 << 10)
#define LARGEST_SKIPPED_BODY ((size_t)1 << 20)
#define DRAIN_READ_TIMEOUT_NS (5 * WK_SECOND)

static wk_pool exchange_pool = WK_POOL_INIT(EXCHANGE_BLOCK_SIZE);

/* ---- Exchanges ---- */

static http_exchange *new_exchange(http_session *session)
{
    http_exchange *exchange = wk_pool_get(&exchange_pool);
    if (!exchange)
        return NULL;
    *exchange = (http_exchange){
        .shown = {.loop = session->loop, .max_body_size = session->server->limits.max_body_size},
        .references = 1,
        .session = session};
    wk_arena_init(&exchange->shown.arena, exchange->arena_storage,
                  EXCHANGE_BLOCK_SIZE - offsetof(http_exchange, arena_storage));
    return exchange;
}

void wk_exchange_ref(wk_exchange *exchange)
{
    atomic_fetch_add_explicit(&wk_http1_whole(exchange)->references, 1, memory_order_relaxed);
}

void wk_exchange_unref(wk_exchange *exchange)
{
    http_exchange *self = wk_http1_whole(exchange);
    if (atomic_fetch_sub_explicit(&self->references, 1, memory_order_acq_rel) != 1)
        return;
    if (exchange->dispose)
        exchange->dispose(exchange);
    wk_budget_recount(&self->counted, 0);
    wk_body_free(self->large_body);
    wk_arena_fini(&exchange->arena);
    wk_pool_put(&exchange_pool, self);
}

wk_str wk_exchange_header(const wk_exchange *exchange, wk_str name)
{
    for (size_t i = 0; i < exchange->header_count; i++) {
        const wk_header *header = &exchange->headers[i];
        if (header->name.len == name.len && wk_str_eq_nocase(header->name, name))
            return header->value;
    }
    return (wk_str){0};
}

void wk_exchange_insist(wk_exchange *exchange)
{
    wk_conn_keep_open(wk_http1_whole(exchange)->session->conn, true);
}

bool wk_exchange_gone(const wk_exchange *exchange)
{
    return wk_http1_whole(exchange)->gone;
}

/* ---- Visits ---- */

/* As much of the head as was understood. */
static WK_COLD void begin_visit(http_session *session)
{
    wk_exchange *shown = session->exchange ? &session->exchange->shown : NULL;
    wk_str id = shown ? wk_exchange_header(shown, WK_STR(WK_REQUEST_ID_HEADER)) : WK_STR("");
    wk_visit *visit = session->visit = wk_visit_begin(session->conn, WK_STR("http"), id);
    if (!visit)
        return;
    wk_visit_note(visit, WK_VISIT_METHOD, session->head.method);
    wk_visit_note(visit, WK_VISIT_PATH, session->head.path);
    session->head.request_id = wk_visit_request_id(visit);
    if (shown)
        shown->visit = visit;
}

void wk_http1_end_visit(http_session *session, int status)
{
    if (!session->visit)
        return;
    if (session->exchange) {
        wk_visit_count(session->visit, session->exchange->shown.body.len, 0);
        session->exchange->shown.visit = NULL;
    }
    wk_visit_end(&session->visit, status);
}

static WK_COLD void log_reply(http_session *session, const wk_reply *reply)
{
    if (!wk_str_eq(session->head.method, WK_STR("HEAD")))
        for (size_t i = 0; i < reply->piece_count; i++)
            wk_visit_count(session->visit, 0, reply->pieces[i].len);
    wk_http1_end_visit(session, reply->status);
}

/* ---- Replies ---- */

void wk_http1_on_written(wk_write_mark *mark)
{
    http_exchange *exchange = WK_CONTAINER_OF(mark, http_exchange, written);
    if (exchange->conn)
        wk_timer_stop(exchange->shown.loop, &exchange->unread);
    if (exchange->done)
        exchange->done(&exchange->shown);
    wk_exchange_unref(&exchange->shown);
}

static void on_unread(wk_timer *timer)
{
    wk_conn_abort(WK_CONTAINER_OF(timer, http_exchange, unread)->conn);
}

/* A small reply goes in a few segments, so the connection's limit on a pause bounds it too. */
static bool has_large_backlog(const wk_conn *conn)
{
    return wk_conn_backlog(conn) > WK_BODY_LARGEST_BLOCK;
}

void wk_http1_await_written(http_exchange *exchange, wk_conn *conn)
{
    wk_loop *loop = exchange->shown.loop;
    if (has_large_backlog(conn)) {
        exchange->conn = conn;
        exchange->unread.fire = on_unread;
        wk_timer_start(loop, &exchange->unread,
                       wk_limit_deadline(wk_loop_now_ns(loop), wk_limits.reply_secs));
    }
    wk_conn_after_write(conn, &exchange->written);
}

void wk_http1_move_on(http_session *session, bool unread)
{
    wk_conn_keep_open(session->conn, false);
    if (!session->head.keep_alive && unread)
        wk_conn_linger(session->conn);
    else if (!session->head.keep_alive)
        wk_conn_close(session->conn);
    else if (!session->parsing && session->stash.len)
        wk_conn_want_fill(session->conn);

    wk_timer_stop(session->loop, &session->timer);
    session->state = unread ? SKIPPING_BODY : READING_HEAD;
    session->head = (wk_http1_head){0};
    if (session->exchange)
        session->exchange->session = NULL;
    session->exchange = NULL;
}

/* Answers the request in progress, and moves on. Returns whether pieces were borrowed. */
static bool answer(http_session *session, const wk_reply *reply)
{
    bool unread = session->body_left || (session->head.chunked && !session->chunks.complete);
    bool skippable = !session->head.chunked && !session->head.expects_continue &&
                     session->body_left <= LARGEST_SKIPPED_BODY;
    if (session->draining || (unread && !skippable))
        session->head.keep_alive = false;
    bool borrowed = wk_http1_write_reply(session->conn, &session->head, reply);
    if (session->visit)
        log_reply(session, reply);
    wk_http1_move_on(session, unread);
    return borrowed;
}

void wk_exchange_reply(wk_exchange *exchange, const wk_reply *reply)
{
    assert(exchange->loop == wk_loop_current());
    http_exchange *self = wk_http1_whole(exchange);
    http_session *session = self->session;
    self->done = reply->done;
    self->written.done = wk_http1_on_written;
    if (session && (answer(session, reply) || has_large_backlog(session->conn)))
        wk_http1_await_written(self, session->conn);
    else
        wk_http1_on_written(&self->written);
}

/* Through the exchange if there is one. */
static void reply_error(http_session *session, http_exchange *exchange, int status, wk_str message)
{
    wk_visit_note(session ? session->visit : exchange->shown.visit, WK_VISIT_ERROR, message);
    wk_buf json = {0};
    wk_buf_add_text(&json, "{\"error\":");
    wk_buf_add_json_string(&json, message);
    wk_buf_add_char(&json, '}');
    wk_str body = json.failed ? WK_STR("{\"error\":\"out of memory\"}") : wk_buf_str(&json);
    wk_header type = {WK_STR("Content-Type"), WK_STR("application/json")};
    wk_reply reply = {
        .status = status, .headers = &type, .header_count = 1, .pieces = &body, .piece_count = 1};
    if (session && !exchange)
        answer(session, &reply);
    else
        wk_exchange_reply(&exchange->shown, &reply);
    wk_buf_fini(&json);
}

void wk_exchange_reply_error(wk_exchange *exchange, int status, wk_str message)
{
    reply_error(NULL, wk_http1_whole(exchange), status, message);
}

/* Ends the connection, since the next request's start cannot be found. */
static WK_COLD void refuse(http_session *session, const wk_http1_refusal *refusal)
{
    session->head.keep_alive = false;
    if (wk_access_log_in_use && !session->visit)
        begin_visit(session);
    reply_error(session, session->exchange, refusal->status, wk_str_of(refusal->message));
    wk_conn_linger(session->conn);
}

/* ---- Requests. A function that returns false has filled in the refusal. ---- */

static bool lack_memory(wk_http1_refusal *refusal)
{
    return wk_http1_refuse(refusal, 503, "the server has no memory for the request");
}

/* Takes what the budget has said. */
static bool is_affordable(wk_error *err, wk_http1_refusal *refusal)
{
    if (!err)
        return true;
    wk_http1_refuse(refusal, 503, "%s", err->message);
    wk_error_free(err);
    return false;
}

static void skip(wk_str *input, size_t size)
{
    *input = (wk_str){input->ptr + size, input->len - size};
}

static void deliver(http_session *session)
{
    wk_timer_stop(session->loop, &session->timer);
    session->state = AWAITING_REPLY;
    session->server->handler->request(session->server->context, &session->exchange->shown);
}

static char *body_end(const http_exchange *exchange)
{
    return (char *)exchange->shown.body.ptr + exchange->shown.body.len;
}

static size_t body_room(const http_session *session)
{
    const http_exchange *exchange = session->exchange;
    const char *start = exchange->large_body;
    return start ? (size_t)(start + wk_body_capacity(start) - body_end(exchange))
                 : (size_t)session->body_left;
}

static bool place_in_arena(wk_exchange *shown)
{
    char *start =
        wk_arena_alloc(&shown->arena, WK_BODY_ALIGNMENT + shown->content_length + WK_BODY_PADDING);
    if (start)
        shown->body.ptr = start + -((uintptr_t)start + shown->aligned_offset) % WK_BODY_ALIGNMENT;
    return start;
}

/* Makes room for at least `more` bytes after those that have come. */
static bool reserve_body(http_exchange *exchange, size_t more)
{
    wk_exchange *shown = &exchange->shown;
    if (!shown->chunked && shown->content_length <= LARGEST_BODY_IN_ARENA)
        return shown->body.ptr || place_in_arena(shown);
    size_t lead = -shown->aligned_offset % WK_BODY_ALIGNMENT;
    size_t used = lead + shown->body.len;
    char *start = shown->chunked ? wk_body_grow(exchange->large_body, used, used + more)
                                 : wk_body_grow_towards(exchange->large_body, used, used + more,
                                                        lead + shown->content_length);
    if (!start)
        return false;
    exchange->large_body = start;
    shown->body.ptr = start + lead;
    return true;
}

/* size more bytes are in place. */
static bool extend_body(http_session *session, size_t size, wk_http1_refusal *refusal)
{
    http_exchange *exchange = session->exchange;
    exchange->shown.body.len += size;
    return !exchange->large_body ||
           is_affordable(wk_body_charge(exchange->large_body, exchange->shown.body.len), refusal);
}

static bool body_arrived(http_session *session, size_t size, wk_http1_refusal *refusal)
{
    session->body_left -= size;
    if (!extend_body(session, size, refusal))
        return false;
    if (!session->body_left)
        deliver(session);
    return true;
}

static bool take_body(http_session *session, wk_str *input, wk_http1_refusal *refusal)
{
    size_t size = (size_t)WK_MIN(session->body_left, input->len);
    if (!reserve_body(session->exchange, size))
        return lack_memory(refusal);
    memcpy(body_end(session->exchange), input->ptr, size);
    skip(input, size);
    return body_arrived(session, size, refusal);
}

static bool take_chunk(http_session *session, wk_str *input, wk_http1_refusal *refusal)
{
    http_exchange *exchange = session->exchange;
    wk_str data;
    if (!wk_http1_next_chunk(&session->chunks, input, &data, refusal))
        return false;
    if (session->chunks.left + data.len > exchange->shown.max_body_size - exchange->shown.body.len)
        return wk_http1_refuse(refusal, 413,
                               "the request's body exceeds the limit of %" PRIu64 " bytes",
                               exchange->shown.max_body_size);
    if (!reserve_body(exchange, data.len))
        return lack_memory(refusal);
    memcpy(body_end(exchange), data.ptr, data.len);
    if (!extend_body(session, data.len, refusal))
        return false;
    if (session->chunks.complete)
        deliver(session);
    return true;
}

static bool skip_body(http_session *session, wk_str *input)
{
    size_t size = (size_t)WK_MIN(session->body_left, input->len);
    skip(input, size);
    session->body_left -= size;
    if (!session->body_left) {
        wk_timer_stop(session->loop, &session->timer);
        session->state = READING_HEAD;
    }
    return true;
}

static bool open_exchange(http_session *session, wk_str text, wk_http1_refusal *refusal)
{
    session->exchange = new_exchange(session);
    if (!session->exchange)
        return lack_memory(refusal);
    wk_exchange *shown = &session->exchange->shown;
    wk_header *headers = wk_arena_alloc(&shown->arena, session->scan.line_count * sizeof *headers);
    char *copy = wk_arena_copy(&shown->arena, text.ptr, text.len);
    if (!headers || !copy)
        return lack_memory(refusal);
    if (text.len > LARGEST_UNCOUNTED_HEAD)
        wk_budget_recount(&session->exchange->counted, text.len);
    const wk_http1_head *head = &session->head;
    if (!wk_http1_parse_head(&session->scan, copy, headers, &session->head, refusal))
        return false;
    shown->method = head->method;
    shown->path = head->path;
    shown->query = head->query;
    shown->headers = headers;
    shown->header_count = head->header_count;
    shown->chunked = head->chunked;
    shown->content_length = head->content_length;
    return true;
}

static bool start_body(http_session *session, bool has_begun, wk_http1_refusal *refusal)
{
    const wk_exchange *shown = &session->exchange->shown;
    if (shown->content_length > shown->max_body_size)
        return wk_http1_refuse(refusal, 413,
                               "the request's body of %" PRIu64
                               " bytes exceeds the limit of %" PRIu64 " bytes",
                               shown->content_length, shown->max_body_size);
    if (!is_affordable(wk_budget_check_claim(shown->content_length), refusal))
        return false;
    if (!reserve_body(session->exchange, 0))
        return lack_memory(refusal);
    if (!shown->chunked && !shown->content_length) {
        deliver(session);
        return true;
    }
    session->state = shown->chunked ? READING_CHUNKS : READING_BODY;
    if (session->head.expects_continue && !has_begun) {
        wk_str go_on = WK_STR("HTTP/1.1 100 Continue\r\n\r\n");
        wk_conn_write(session->conn, go_on.ptr, go_on.len);
    }
    return true;
}

/* A caller that sends one large body will likely send another, after a head of about the same size.
 * A read that ends near there leaves next to nothing of that body to be copied. */
static void expect_another(http_session *session)
{
    session->head_read_size = session->head.content_length > WK_BODY_LARGEST_BLOCK
                                  ? WK_MIN(session->scan.size + HEAD_READ_SLACK, HEAD_READ_SIZE)
                                  : HEAD_READ_SIZE;
}

/* Leaves an incomplete head in *input. */
static bool take_head(http_session *session, wk_str *input, wk_http1_refusal *refusal)
{
    while (input->len && (*input->ptr == '\r' || *input->ptr == '\n'))
        skip(input, 1);
    const wk_http1_server *server = session->server;
    if (!wk_http1_scan_head(&session->scan, *input, server->limits.max_header_size, refusal))
        return false;
    if (session->scan.size > LARGEST_UNCOUNTED_HEAD &&
        !is_affordable(wk_budget_check_small(), refusal))
        return false;
    if (!session->scan.complete)
        return true;
    if (!open_exchange(session, (wk_str){input->ptr, session->scan.size}, refusal))
        return false;
    skip(input, session->scan.size);
    expect_another(session);
    session->scan = (wk_http1_scan){0};
    session->chunks = (wk_http1_chunks){0};
    session->body_left = session->head.content_length;
    session->body_due_ns = 0;

    if (wk_access_log_in_use)
        begin_visit(session);
    if (server->handler->head)
        server->handler->head(server->context, &session->exchange->shown);
    return !session->exchange || start_body(session, input->len > 0, refusal);
}

/* ---- The connection ---- */

/* Whether input has to wait for us, rather than we for input. */
static bool is_held_up(const http_session *session)
{
    return session->state == AWAITING_REPLY || wk_conn_closing(session->conn) ||
           (session->state == READING_HEAD && wk_conn_congested(session->conn));
}

static bool take(http_session *session, wk_str *input, wk_http1_refusal *refusal)
{
    switch (session->state) {
    case READING_HEAD:
        return take_head(session, input, refusal);
    case READING_BODY:
        return take_body(session, input, refusal);
    case READING_CHUNKS:
        return take_chunk(session, input, refusal);
    default:
        return skip_body(session, input);
    }
}

/* Leaves in *input what cannot be used yet. */
static void parse(http_session *session, wk_str *input)
{
    session->parsing = true;
    while (input->len && !is_held_up(session)) {
        wk_http1_refusal refusal;
        if (!take(session, input, &refusal))
            refuse(session, &refusal);
        if (session->scan.size)
            break;
    }
    session->parsing = false;
}

static uint64_t read_timeout_ns(const http_session *session)
{
    uint64_t timeout_ns = session->server->limits.read_timeout_ns;
    if (!timeout_ns)
        timeout_ns = WK_NEVER;
    return session->draining ? WK_MIN(timeout_ns, DRAIN_READ_TIMEOUT_NS) : timeout_ns;
}

/* Sets the timer and the back-pressure for the wait that now begins. */
static void settle(http_session *session)
{
    if (session->stash.failed)
        wk_conn_abort(session->conn);
    size_t stashed = session->stash.len - session->stash_start;
    wk_budget_recount(&session->counted, session->stash.len);
    bool held_up = is_held_up(session);
    wk_conn_pause(session->conn, held_up && stashed >= HEAD_READ_SIZE);
    if (held_up)
        return;
    bool awaits_head = session->state == READING_HEAD;
    if (awaits_head && (!stashed || wk_timer_running(session->loop, &session->timer)))
        return;
    uint64_t now_ns = wk_loop_now_ns(session->loop);
    uint64_t due_ns = wk_time_after(now_ns, 1, read_timeout_ns(session));
    if (!awaits_head && !session->body_due_ns)
        session->body_due_ns = wk_limit_deadline(now_ns, wk_limits.request_secs);
    wk_timer_start(session->loop, &session->timer,
                   awaits_head ? due_ns : WK_MIN(due_ns, session->body_due_ns));
}

static void parse_stash(void *owner)
{
    http_session *session = owner;
    if (!session->stash.len)
        return;
    wk_str input = wk_buf_str(&session->stash);
    skip(&input, session->stash_start);
    parse(session, &input);
    session->stash_start = session->stash.len - input.len;
    if (!input.len && !session->stash.failed) {
        wk_buf_fini(&session->stash);
        session->stash_start = 0;
    }
    settle(session);
}

static void add_to_stash(http_session *session, wk_str input)
{
    wk_buf *stash = &session->stash;
    if (session->stash_start) {
        stash->len -= session->stash_start;
        memmove(stash->ptr, stash->ptr + session->stash_start, stash->len);
        session->stash_start = 0;
    }
    wk_buf_add_str(stash, input);
}

static bool read_body(http_session *session, wk_http1_refusal *refusal)
{
    if (!reserve_body(session->exchange, 1))
        return lack_memory(refusal);
    size_t wanted = (size_t)WK_MIN(session->body_left, BODY_READ_SIZE);
    size_t room = body_room(session);
    size_t size = wk_conn_read(session->conn, body_end(session->exchange), WK_MIN(wanted, room));
    return body_arrived(session, size, refusal);
}

static void read_body_in_place(http_session *session)
{
    wk_http1_refusal refusal;
    if (!read_body(session, &refusal))
        refuse(session, &refusal);
    settle(session);
}

static void on_readable(void *owner)
{
    http_session *session = owner;
    if (session->state == READING_BODY) {
        read_body_in_place(session);
        return;
    }
    char *scratch = wk_loop_scratch(session->loop);
    size_t wanted = session->state == READING_CHUNKS ? WK_LOOP_SCRATCH_SIZE
                    : session->state == READING_HEAD && !session->stash.len
                        ? session->head_read_size
                        : HEAD_READ_SIZE;
    size_t size = wk_conn_read(session->conn, scratch, wanted);
    wk_str input = {scratch, size};
    if (session->stash.len) {
        add_to_stash(session, input);
        parse_stash(session);
        return;
    }
    parse(session, &input);
    add_to_stash(session, input);
    if (session->state == READING_BODY && size == wanted)
        read_body_in_place(session);
    else
        settle(session);
}

static void on_timeout(wk_timer *timer)
{
    http_session *session = WK_CONTAINER_OF(timer, http_session, timer);
    if (session->state == SKIPPING_BODY || wk_conn_closing(session->conn)) {
        wk_conn_close(session->conn);
        return;
    }
    wk_http1_refusal refusal;
    if (session->state != READING_HEAD && wk_loop_now_ns(session->loop) >= session->body_due_ns)
        wk_http1_refuse(&refusal, 408, "the request's body took longer than the limit of %zu s",
                        wk_limits.request_secs);
    else
        wk_http1_refuse(&refusal, 408, "%s the limit of %g s",
                        session->state == READING_HEAD
                            ? "the request's headers took longer than"
                            : "the request's body paused for longer than",
                        (double)read_timeout_ns(session) / (double)WK_SECOND);
    refuse(session, &refusal);
}

static void on_closed(void *owner)
{
    http_session *session = owner;
    const wk_http1_server *server = session->server;
    http_exchange *exchange = session->exchange;
    bool reply_owed = session->state == AWAITING_REPLY;
    wk_timer_stop(session->loop, &session->timer);
    wk_budget_recount(&session->counted, 0);
    wk_buf_fini(&session->stash);
    wk_visit_set_status(session->visit, WK_HTTP1_CALLER_LEFT);
    wk_http1_end_visit(session, WK_HTTP1_CALLER_LEFT);
    free(session);
    if (!exchange)
        return;
    exchange->session = NULL;
    exchange->gone = true;
    if (!reply_owed)
        wk_exchange_unref(&exchange->shown);
    else if (server->handler->gone)
        server->handler->gone(server->context, &exchange->shown);
}

static void *accept_session(void *context, wk_conn *conn)
{
    static const wk_conn_events events = {
        .readable = on_readable, .fill = parse_stash, .writable = parse_stash, .closed = on_closed};
    http_session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = (http_session){.server = context,
                              .conn = conn,
                              .loop = wk_conn_loop(conn),
                              .head_read_size = HEAD_READ_SIZE,
                              .timer.fire = on_timeout};
    wk_conn_start(conn, &events, session);
    return session;
}

static bool is_busy(void *owner)
{
    const http_session *session = owner;
    return session->exchange;
}

static void drain(void *owner)
{
    http_session *session = owner;
    session->draining = true;
    if (session->exchange)
        settle(session);
    else
        wk_conn_close(session->conn);
}

const wk_protocol wk_http1_protocol = {.accept = accept_session, .busy = is_busy, .drain = drain};
