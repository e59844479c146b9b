/* grpc_control.c: the methods other than inference. Each is a shared operation, whose JSON becomes
 * the reply. */
#include "base/clock.h"
#include "frontend/access.h"
#include "frontend/errand.h"
#include "frontend/grpc_arguments.h"
#include "frontend/grpc_methods.h"
#include "frontend/request_log.h"
#include "net/body.h"

/* From a call's message until its answer. */
typedef struct {
    wk_errand errand;
    const wk_grpc_method *method;
    wk_grpc_call *rpc; /* NULL once it is cancelled */
    void *body;
    wk_arena arena;
} control_call;

/* Takes err, and empties reply. */
static void send_reply(wk_grpc_call *rpc, wk_error *err, wk_buf *reply)
{
    if (!err && reply->failed)
        err = wk_error_no_memory();
    if (err) {
        wk_grpc_fail(rpc, err);
    } else {
        wk_str bytes = wk_buf_str(reply);
        wk_grpc_send(rpc, &(wk_grpc_reply){.pieces = &bytes, .piece_count = 1});
        wk_grpc_finish(rpc, WK_GRPC_OK, WK_STR(""));
    }
    wk_buf_fini(reply);
}

typedef struct {
    wk_timer timer;
    wk_grpc_call *rpc;
    wk_error *error;
    wk_buf reply;
} delayed_reply;

static void send_delayed(wk_timer *timer)
{
    delayed_reply *delayed = WK_CONTAINER_OF(timer, delayed_reply, timer);
    send_reply(delayed->rpc, delayed->error, &delayed->reply);
    free(delayed);
}

static void drop_delayed(wk_grpc_call *rpc)
{
    delayed_reply *delayed = rpc->user;
    wk_timer_stop(rpc->loop, &delayed->timer);
    wk_error_free(delayed->error);
    wk_buf_fini(&delayed->reply);
    free(delayed);
}

/* send_reply, after the delay that a test has asked for. */
static void conclude(wk_grpc_call *rpc, wk_error *err, wk_buf *reply)
{
    static const wk_grpc_events events = {.cancel = drop_delayed};
    uint64_t delay_ns = ((const wk_grpc_frontend *)rpc->context)->control_delay_ns;
    delayed_reply *delayed = delay_ns ? malloc(sizeof *delayed) : NULL;
    if (!delayed) {
        send_reply(rpc, err, reply);
        return;
    }
    *delayed =
        (delayed_reply){.timer.fire = send_delayed, .rpc = rpc, .error = err, .reply = *reply};
    *reply = (wk_buf){0};
    rpc->events = &events;
    rpc->user = delayed;
    wk_timer_start(rpc->loop, &delayed->timer, wk_time_after(wk_now_ns(), delay_ns, 1));
}

static void ignore_cancel(wk_grpc_call *rpc)
{
    (void)rpc;
}

static void on_done(wk_errand *errand, wk_error *err, wk_str answer)
{
    control_call *call = WK_CONTAINER_OF(errand, control_call, errand);
    const wk_grpc_reply_form *form = &call->method->reply;
    wk_buf reply = {0};
    if (call->rpc && !err && form->write)
        err = form->write(form, answer, &reply);
    if (call->rpc)
        conclude(call->rpc, err, &reply);
    else
        wk_error_free(err);
    wk_body_free(call->body);
    wk_arena_fini(&call->arena);
    free(call);
}

static void on_cancel(wk_grpc_call *rpc)
{
    ((control_call *)rpc->user)->rpc = NULL;
}

static void start_errand(wk_grpc_call *rpc, wk_grpc_message message)
{
    static const wk_grpc_events events = {.cancel = on_cancel};
    const wk_grpc_method *method = rpc->user;
    control_call *call = malloc(sizeof *call);
    if (!call) {
        wk_body_free(message.body);
        wk_grpc_fail(rpc, wk_error_no_memory());
        return;
    }
    *call = (control_call){.errand = {.frontend = wk_grpc_frontend_of(rpc),
                                      .operation = method->operation,
                                      .claim = wk_grpc_claim(rpc),
                                      .done = on_done},
                           .method = method,
                           .rpc = rpc,
                           .body = message.body};
    rpc->events = &events;
    rpc->user = call;
    wk_arguments *arguments = &call->errand.arguments;
    wk_error *err =
        wk_grpc_read_arguments(method->operation, message.data, &call->arena, arguments);
    call->errand.claim.changes = arguments->trace_changes.len || arguments->log_change_count;
    wk_note_query(rpc->visit, &arguments->query);
    if (err)
        on_done(&call->errand, err, WK_STR(""));
    else
        wk_errand_start(&call->errand, rpc->loop);
}

void wk_grpc_control_open(wk_grpc_call *rpc, const wk_grpc_method *method)
{
    static const wk_grpc_events events = {.message = start_errand, .cancel = ignore_cancel};
    rpc->events = &events;
    rpc->user = (void *)method;
}
