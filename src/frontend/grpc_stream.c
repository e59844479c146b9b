/* grpc_stream.c: ModelStreamInfer. Each message starts an inference. Those of decoupled models are
 * answered as their results come; all others in the order of the requests, failures included.
 * Triton 1's StreamInfer is the same with other messages, and without decoupled models.
 *
 * A function that returns an error here means that the whole stream must end with it. */
#include "base/list.h"
#include "frontend/access.h"
#include "frontend/grpc_methods.h"
#include "frontend/v1/grpc.h"
#include "net/body.h"
#include "net/budget.h"
#include "net/limits.h"

/* With this many requests unanswered, or this many bytes of them, no further one is read. Requests
 * of sequences count only by their memory: those that wait for a slot must not keep out the ones
 * that would free it. */
#define MAX_REQUESTS ((size_t)1024)
#define MAX_REQUEST_BYTES ((size_t)256 << 20)

/* About what a waiting request holds beside its message: its call, its request and its result. */
#define REQUEST_OVERHEAD ((size_t)8 << 10)

typedef struct {
    wk_grpc_call *rpc;
    wk_list ordered;
    wk_list decoupled;
    wk_throttle *throttle; /* from its first decoupled request on */
    size_t request_count;
    size_t sequence_request_count;
    size_t request_bytes;
    bool is_v1;
    bool errors_end_it; /* the metadata triton_grpc_error */
    bool ended;         /* the client sends no more */
    bool draining;
    bool awaits_model; /* its last request does, and none may overtake that */
} stream;

/* One request. It lives in the arena of its call, which also holds its message. */
typedef struct {
    wk_list link;
    stream *stream;
    wk_call *call;
    wk_visit *visit; /* NULL without an access log, and once it is answered */
    union {
        wk_grpc_request request;
        wk_v1_echo echo;
    };
    size_t size;
    bool decoupled;
    bool in_sequence;

    /* The answer of an ordered one, until its turn. */
    wk_result *result;
    wk_error *refusal;
} entry;

static void retire(entry *e)
{
    wk_visit_end(&e->visit, WK_GRPC_CANCELLED);
    e->stream->request_count--;
    e->stream->sequence_request_count -= e->in_sequence;
    e->stream->request_bytes -= e->size;
    wk_list_remove(&e->link);
    wk_result_free(e->result);
    wk_error_free(e->refusal);
    wk_call_close(e->call);
}

static void free_stream(stream *s)
{
    wk_list_splice(&s->ordered, &s->decoupled);
    for (wk_list *link; (link = wk_list_pop(&s->ordered));)
        retire(WK_CONTAINER_OF(link, entry, link));
    wk_throttle_close(s->throttle);
    free(s);
}

/* ---- Answers ---- */

/* What the stream has sent so far, if that is logged. */
static uint64_t sent_on(const stream *s)
{
    return s->rpc->visit ? wk_visit_sent(s->rpc->visit) : 0;
}

/* For the request's visit: the stream has sent more than `before`, perhaps the last of its answer.
 */
static void note_sent(entry *e, uint64_t before, bool is_last)
{
    if (!e->visit)
        return;
    wk_visit_count(e->visit, 0, sent_on(e->stream) - before);
    if (is_last)
        wk_visit_end(&e->visit, WK_GRPC_OK);
}

static wk_error *send_notice(const entry *e, const wk_grpc_notice *notice)
{
    _Alignas(WK_ARENA_ALIGNMENT) char storage[1024];
    wk_arena arena;
    wk_arena_init(&arena, storage, sizeof storage);
    wk_grpc_pieces message;
    wk_error *err = wk_grpc_notice_write(notice, &arena, &message);
    if (!err) {
        wk_mark_now(wk_call_sample(e->call), "GRPC_SEND_START");
        wk_grpc_send(e->stream->rpc,
                     &(wk_grpc_reply){.pieces = message.pieces, .piece_count = message.count});
        wk_mark_now(wk_call_sample(e->call), "GRPC_SEND_END");
    }
    wk_arena_fini(&arena);
    return err;
}

static wk_error *send_refusal(const entry *e)
{
    return send_notice(e, &(wk_grpc_notice){.error = e->refusal, .id = e->request.id});
}

/* Takes result. */
static wk_error *send_result(const entry *e, wk_result *result)
{
    const stream *s = e->stream;
    const wk_grpc_request *request = &e->request;
    wk_error *failure = NULL;
    if (result->error) {
        failure = wk_error_copy(result->error);
    } else if (!result->empty) {
        failure = wk_grpc_send_result(s->rpc, result, WK_GRPC_STREAM);
        if (!failure)
            return NULL;
    }
    wk_grpc_notice notice = {failure, request->id, request->model, request->version, result->final};
    wk_result_free(result);
    if (failure)
        wk_grpc_note_failure(e->visit, failure);
    if (failure && s->errors_end_it)
        return failure;
    wk_error *err = failure || request->wants_empty_final ? send_notice(e, &notice) : NULL;
    wk_error_free(failure);
    return err;
}

/* Takes result, which is NULL for a refusal. */
static void send_v1(const entry *e, wk_result *result)
{
    if (result) {
        if (result->error)
            wk_grpc_note_failure(e->visit, result->error);
        wk_v1_grpc_send_result(e->stream->rpc, result, &e->echo);
        return;
    }
    wk_mark_now(wk_call_sample(e->call), "GRPC_SEND_START");
    wk_v1_grpc_send_failure(e->stream->rpc, wk_error_copy(e->refusal), &e->echo);
    wk_mark_now(wk_call_sample(e->call), "GRPC_SEND_END");
}

static wk_error *send_in_order(stream *s)
{
    wk_list_each (link, &s->ordered) {
        entry *e = WK_CONTAINER_OF(link, entry, link);
        wk_result *result = e->result;
        if (!result && !e->refusal)
            break;
        e->result = NULL;
        uint64_t before = sent_on(s);
        if (s->is_v1)
            send_v1(e, result);
        else
            WK_TRY(result ? send_result(e, result) : send_refusal(e));
        note_sent(e, before, true);
        retire(e);
    }
    return NULL;
}

static bool is_full(const stream *s)
{
    return s->request_count - s->sequence_request_count >= MAX_REQUESTS ||
           s->request_bytes + s->sequence_request_count * REQUEST_OVERHEAD >= MAX_REQUEST_BYTES;
}

/* The last step of every event, which may free the stream. Takes err. */
static void settle(stream *s, wk_error *err)
{
    wk_grpc_call *rpc = s->rpc;
    bool ended = s->ended;
    if (!err && (s->request_count || !(ended || s->draining))) {
        wk_grpc_pause(rpc, s->awaits_model || is_full(s));
        return;
    }
    free_stream(s);
    if (err)
        wk_grpc_fail(rpc, err);
    else if (ended)
        wk_grpc_finish(rpc, WK_GRPC_OK, WK_STR(""));
    else
        wk_grpc_finish(
            rpc, WK_GRPC_UNAVAILABLE,
            WK_STR("GRPC server is shutting down and has stopped accepting new "
                   "requests. Every request that it took from this stream is answered."));
}

/* Takes cause. What is unread goes too, or a reader that has stopped would keep the memory. */
static WK_COLD void give_up(stream *s, wk_grpc_status status, wk_error *cause)
{
    wk_grpc_call *rpc = s->rpc;
    wk_error *err = wk_error_wrap(cause,
                                  "the stream is cancelled, since its caller has left %zu bytes of "
                                  "responses unread",
                                  wk_grpc_backlog(rpc));
    free_stream(s);
    wk_grpc_cut_short(rpc, status, wk_str_of(err->message));
    wk_error_free(err);
}

/* Frees the stream if its reader has fallen too far behind. */
static bool keeps_up(stream *s)
{
    size_t unread = wk_grpc_backlog(s->rpc);
    if (unread > wk_limits.stream_backlog) {
        give_up(
            s, WK_GRPC_RESOURCE_EXHAUSTED,
            wk_errorf(WK_UNAVAILABLE,
                      "the limit is %zu; read them as they come, or send fewer requests at once",
                      wk_limits.stream_backlog));
        return false;
    }
    wk_error *err = unread >= WK_GRPC_HIGH_WATER ? wk_budget_check() : NULL;
    if (err)
        give_up(s, WK_GRPC_UNAVAILABLE, err);
    return !err;
}

static void on_result(void *owner, wk_result *result)
{
    entry *e = owner;
    stream *s = e->stream;
    wk_error *denial = e->decoupled ? wk_grpc_permit(s->rpc, WK_OP_INFER, &e->request.model) : NULL;
    if (denial) {
        wk_result_free(result);
        settle(s, denial);
    } else if (!e->decoupled) {
        e->result = result;
        settle(s, send_in_order(s));
    } else if (!result->empty && !keeps_up(s)) {
        wk_result_free(result);
    } else {
        bool final = result->final;
        uint64_t before = sent_on(s);
        wk_error *err = send_result(e, result);
        note_sent(e, before, final);
        if (final)
            retire(e);
        settle(s, err);
    }
}

/* ---- Requests ---- */

static wk_backlog backlog(void *rpc)
{
    return (wk_backlog){.unread = wk_grpc_backlog(rpc), .unpacked = wk_grpc_unpacked(rpc)};
}

static wk_error *throttle(const entry *e)
{
    stream *s = e->stream;
    if (!s->throttle)
        s->throttle = wk_throttle_new(s->rpc->loop, backlog, s->rpc);
    if (!s->throttle)
        return wk_error_no_memory();
    wk_call_set_throttle(e->call, s->throttle);
    return NULL;
}

/* The error is the request's own. */
static wk_error *start(entry *e, wk_str message)
{
    const wk_grpc_call *rpc = e->stream->rpc;
    WK_TRY(wk_grpc_request_scan(message, &e->request));
    wk_visit_note(e->visit, WK_VISIT_ID, e->request.id);
    WK_TRY(wk_operation_admit(wk_grpc_frontend_of(rpc), WK_OP_INFER));
    WK_TRY(wk_call_permit(e->call, wk_grpc_claim(rpc), e->request.model));
    WK_TRY(wk_call_open(e->call, e->request.model, e->request.version));
    wk_call_set_late(e->call, wk_frontend_is_draining(wk_grpc_frontend_of(rpc)));
    e->decoupled = wk_call_model(e->call)->decoupled;
    if (e->decoupled)
        WK_TRY(throttle(e));
    return wk_grpc_submit(rpc, &e->request, e->call, on_result, e);
}

static wk_error *start_v1(entry *e, wk_str message)
{
    const wk_grpc_call *rpc = e->stream->rpc;
    e->echo = (wk_v1_echo){0};
    wk_call_set_late(e->call, wk_frontend_is_draining(wk_grpc_frontend_of(rpc)));
    return wk_v1_grpc_submit(rpc, message, e->call, &e->echo, on_result, e);
}

static void resume(void *owner, wk_str message);

static wk_error *begin(entry *e, wk_str message)
{
    stream *s = e->stream;
    e->refusal = s->is_v1 ? start_v1(e, message) : start(e, message);
    s->awaits_model = wk_call_awaits_model(e->call, &e->refusal, resume, e, message);
    if (e->refusal)
        wk_grpc_note_failure(e->visit, e->refusal);
    e->in_sequence = wk_call_has_sequence(e->call);
    s->sequence_request_count += e->in_sequence;
    wk_list_append(e->decoupled ? &s->decoupled : &s->ordered, &e->link);
    if (!e->refusal || !e->decoupled)
        return send_in_order(s);
    uint64_t before = sent_on(s);
    wk_error *err = send_refusal(e);
    note_sent(e, before, true);
    retire(e);
    return err;
}

static void resume(void *owner, wk_str message)
{
    entry *e = owner;
    stream *s = e->stream;
    wk_list_remove(&e->link);
    settle(s, begin(e, message));
}

/* Takes message. */
static wk_error *add_request(stream *s, wk_grpc_message message)
{
    wk_call *call = wk_call_new(wk_grpc_frontend_of(s->rpc), s->rpc->loop);
    entry *e = call ? wk_arena_alloc(wk_call_arena(call), sizeof *e) : NULL;
    if (!e) {
        wk_body_free(message.body);
        wk_call_close(call);
        return wk_error_no_memory();
    }
    wk_error *err = wk_call_hold(call, wk_body_free, message.body);
    *e = (entry){.stream = s, .call = call, .size = message.data.len};
    if (!err)
        err = wk_grpc_permit(s->rpc, WK_OP_INFER, NULL); /* its key may have been revoked */
    if (!err)
        err = wk_budget_check_small();
    if (err) {
        wk_call_close(call);
        return err;
    }
    if (s->rpc->visit) {
        e->visit = wk_visit_begin_message(s->rpc->visit, e->size);
        wk_call_set_visit(call, e->visit);
    }
    s->request_count++;
    s->request_bytes += e->size;
    return begin(e, message.data);
}

static void on_message(wk_grpc_call *rpc, wk_grpc_message message)
{
    settle(rpc->user, add_request(rpc->user, message));
}

static void on_end(wk_grpc_call *rpc)
{
    stream *s = rpc->user;
    s->ended = true;
    settle(s, NULL);
}

static void on_drain(wk_grpc_call *rpc)
{
    stream *s = rpc->user;
    s->draining = true;
    settle(s, NULL);
}

static void on_cancel(wk_grpc_call *rpc)
{
    free_stream(rpc->user);
}

static void open_stream(wk_grpc_call *rpc, bool is_v1)
{
    static const wk_grpc_events events = {
        .message = on_message, .cancel = on_cancel, .end = on_end, .drain = on_drain};
    stream *s = malloc(sizeof *s);
    if (!s) {
        wk_grpc_fail(rpc, wk_error_no_memory());
        return;
    }
    *s = (stream){.rpc = rpc, .is_v1 = is_v1};
    wk_list_init(&s->ordered);
    wk_list_init(&s->decoupled);
    for (const wk_grpc_metadata *item = rpc->metadata; item; item = item->next)
        s->errors_end_it |= wk_str_eq(item->name, WK_STR("triton_grpc_error")) &&
                            wk_str_eq(item->value, WK_STR("true"));
    rpc->events = &events;
    rpc->user = s;
}

void wk_grpc_stream_open(wk_grpc_call *rpc, const wk_grpc_method *method)
{
    (void)method;
    open_stream(rpc, false);
}

void wk_grpc_stream_open_v1(wk_grpc_call *rpc)
{
    open_stream(rpc, true);
}
