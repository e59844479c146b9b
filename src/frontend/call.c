/* call.c: the life of a call; see call.h. The server's callbacks only queue what they are given,
 * and everything else happens on the loop. In the usual order of events, FINAL and then the release
 * in quick succession, one task carries both. */
#include "frontend/call_state.h"

#include "base/pool.h"
#include "frontend/access.h"
#include "net/body.h"
#include "net/budget.h"

struct wk_call_held {
    wk_call_held *next;
    void (*release)(void *object);
    void *object;
};

/* About what a call holds beside its tensors: itself, its request, its result and its exchange. */
#define CALL_OVERHEAD ((ptrdiff_t)8 << 10)

static wk_pool calls = WK_POOL_INIT(sizeof(wk_call));

wk_call *wk_call_new(const wk_frontend *frontend, wk_loop *loop)
{
    wk_call *call = wk_pool_get(&calls);
    if (!call)
        return NULL;
    wk_budget_add_small(CALL_OVERHEAD);
    call->state = (wk_call_state){.frontend = frontend, .loop = loop};
    wk_arena_init(&call->arena, call->storage, sizeof call->storage);
    return call;
}

void wk_call_set_visit(wk_call *call, wk_visit *visit)
{
    if (visit && call)
        call->state.visit = wk_visit_ref(visit);
}

static void destroy(wk_call *call)
{
    wk_visit_unref(call->state.visit);
    if (call->state.request)
        wk_api_ignore(TRITONSERVER_InferenceRequestDelete(call->state.request));
    for (wk_call_held *held = call->state.held; held; held = held->next)
        held->release(held->object);
    if (call->state.sample)
        wk_sample_unref(call->state.sample);
    if (call->state.has_joined)
        wk_throttle_part(call->state.throttle);
    wk_arena_fini(&call->arena);
    wk_budget_add_small(-CALL_OVERHEAD);
    wk_pool_put(&calls, call);
}

void wk_call_close(wk_call *call)
{
    if (!call)
        return;
    call->state.closed = true;
    if (!call->state.running)
        destroy(call);
    else if (!call->state.answered)
        wk_api_ignore(TRITONSERVER_InferenceRequestCancel(call->state.request));
}

wk_error *wk_call_permit(wk_call *call, wk_claim claim, wk_str model)
{
    wk_visit_note(call->state.visit, WK_VISIT_MODEL, model);
    if (!call->state.frontend->keys)
        return NULL;
    wk_scope scope;
    claim.model = &model;
    WK_TRY(wk_operation_permit(call->state.frontend, WK_OP_INFER, claim, &scope));
    call->state.is_limited = wk_scope_is_limited(scope);
    return NULL;
}

wk_arena *wk_call_arena(wk_call *call)
{
    return &call->arena;
}

wk_error *wk_call_hold(wk_call *call, void (*release)(void *object), void *object)
{
    wk_call_held *held = wk_arena_alloc(&call->arena, sizeof *held);
    if (!held) {
        release(object);
        return wk_error_no_memory();
    }
    *held = (wk_call_held){.next = call->state.held, .release = release, .object = object};
    call->state.held = held;
    return NULL;
}

wk_error *wk_call_alloc(wk_call *call, size_t size, char **out)
{
    /* Half of the arena's room stays for names and lists, which would otherwise need malloc. */
    bool is_small = size <= call->arena.room / 2;
    *out = is_small ? wk_arena_alloc(&call->arena, size) : wk_body_new(size);
    if (!*out)
        return wk_error_no_memory();
    if (is_small)
        return NULL;
    WK_TRY(wk_call_hold(call, wk_body_free, *out));
    return wk_body_charge(*out, size);
}

wk_sample *wk_call_trace(wk_call *call, wk_str traceparent, wk_str tracestate)
{
    wk_call_state *state = &call->state;
    state->sample =
        wk_tracer_sample(state->frontend->tracer, state->model->name, traceparent, tracestate);
    return state->sample;
}

wk_sample *wk_call_sample(const wk_call *call)
{
    return call->state.sample;
}

void wk_call_set_throttle(wk_call *call, wk_throttle *throttle)
{
    if (call->state.model->decoupled)
        call->state.throttle = throttle;
}

void wk_call_set_late(wk_call *call, bool is_late)
{
    call->state.is_late = is_late;
}

/* ---- On the loop, once the request runs ---- */

static void end_run(wk_call *call)
{
    call->state.running = false;
    if (call->state.closed)
        destroy(call);
}

static void finish(wk_task *task)
{
    end_run(WK_CONTAINER_OF(task, wk_call, mailbox.finish));
}

static bool copy_text(wk_arena *arena, wk_str text, wk_str *out)
{
    const char *copy = wk_arena_text(arena, text);
    *out = copy ? (wk_str){copy, text.len} : WK_STR("");
    return copy != NULL;
}

/* Takes result, and err, which replaces its contents. */
static void hand_over(wk_call *call, wk_result *result, wk_error *err)
{
    const wk_call_state *state = &call->state;
    result->error = err;
    if (state->closed) {
        if (result->final)
            wk_call_finish_spans(call);
        wk_result_free(result);
        return;
    }
    bool named = copy_text(&result->arena, state->id, &result->id);
    named &= copy_text(&result->arena, wk_str_of(state->model->name), &result->model_name);
    result->model_version = state->model->version;
    if (!result->error && !named)
        result->error = wk_error_no_memory();
    if (!result->error && result->response)
        result->error = state->spans ? wk_call_read_shared(call, result)
                                     : wk_result_read(result, &state->wanted);
    if (!result->error)
        result->error = wk_result_charge(result, !state->throttle);
    if (state->spans && result->final)
        wk_call_finish_spans(call);
    if (state->sample)
        result->sample = wk_sample_ref(state->sample);
    result->empty = !result->error && !result->response;
    result->next = NULL;
    state->on_result(state->owner, result);
}

static void receive_final(wk_call *call, wk_result *result)
{
    wk_call_state *state = &call->state;
    state->answered = true;
    if (state->only && !result->response) {
        result->response = state->only->response;
        state->only->response = NULL;
    }
    wk_result_free(state->only);

    wk_error *err = NULL;
    if (atomic_load_explicit(&call->mailbox.lost_response, memory_order_relaxed))
        err = wk_error_no_memory();
    else if (!state->model->decoupled && state->response_count != 1)
        err = wk_errorf(WK_INTERNAL, "expected a single response, got %zu from model '%s'",
                        state->response_count, state->model->name);
    hand_over(call, result, err);

    if (atomic_exchange_explicit(&call->mailbox.half_done, true, memory_order_acq_rel))
        end_run(call);
}

static void receive_part(wk_call *call, wk_result *result)
{
    size_t weight = result->weight;
    hand_over(call, result, NULL);
    if (call->state.throttle)
        wk_throttle_leave(call->state.throttle, weight);
}

static void receive(wk_call *call, wk_result *result)
{
    wk_call_state *state = &call->state;
    state->response_count += result->response != NULL;
    if (result->final)
        receive_final(call, result);
    else if (state->model->decoupled)
        receive_part(call, result);
    else if (!state->only)
        state->only = result;
    else
        wk_result_free(result);
}

static void deliver(wk_task *task)
{
    wk_call *call = WK_CONTAINER_OF(task, wk_call, mailbox.deliver);
    wk_result *newest =
        atomic_exchange_explicit(&call->mailbox.arrived, NULL, memory_order_acq_rel);
    wk_result *oldest = NULL;
    while (newest) {
        wk_result *result = newest;
        newest = result->next;
        result->next = oldest;
        oldest = result;
    }
    while (oldest) {
        wk_result *result = oldest;
        oldest = result->next;
        receive(call, result);
    }
}

/* ---- The server's callbacks, on any thread ---- */

static void on_response(TRITONSERVER_InferenceResponse *response, uint32_t flags, void *context)
{
    wk_call *call = context;
    wk_call_mailbox *mailbox = &call->mailbox;
    bool final = flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    if (!final && !response)
        return;
    wk_result *result = final ? mailbox->final : wk_result_new();
    if (!result) {
        wk_api_ignore(TRITONSERVER_InferenceResponseDelete(response));
        atomic_store_explicit(&mailbox->lost_response, true, memory_order_relaxed);
        wk_api_ignore(TRITONSERVER_InferenceRequestCancel(call->state.request));
        return;
    }
    result->response = response;
    result->final = final;
    if (call->state.sample && response)
        wk_mark_now(call->state.sample, "INFER_RESPONSE_COMPLETE");
    if (call->state.throttle && !final) {
        result->weight = wk_result_weigh(result);
        wk_throttle_enter(call->state.throttle, result->weight);
    }

    wk_result *before = atomic_load_explicit(&mailbox->arrived, memory_order_relaxed);
    do {
        result->next = before;
    } while (!atomic_compare_exchange_weak_explicit(&mailbox->arrived, &before, result,
                                                    memory_order_acq_rel, memory_order_relaxed));
    if (!before)
        wk_loop_post(call->state.loop, &mailbox->deliver);
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *context)
{
    (void)request;
    wk_call *call = context;
    if ((flags & TRITONSERVER_REQUEST_RELEASE_ALL) &&
        atomic_exchange_explicit(&call->mailbox.half_done, true, memory_order_acq_rel))
        wk_loop_post(call->state.loop, &call->mailbox.finish);
}

static WK_COLD wk_error *admit_late(const wk_call_state *state)
{
    if (state->model->may_have_sequences && state->has_sequence_id &&
        !(state->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START) &&
        WHELK_ServerLiveSequences(state->frontend->server))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "Server not ready: it is shutting down and takes no new "
                                     "inference, except for sequences that have begun");
}

wk_error *wk_call_submit(wk_call *call, wk_result_callback *on_result, void *owner)
{
    wk_call_state *state = &call->state;
    TRITONSERVER_InferenceRequest *request = state->request;
    if (state->is_late)
        WK_TRY(admit_late(state));
    WK_TRY(wk_budget_check_small());
    if (state->spans)
        wk_call_place_outputs(call);
    if (state->flags)
        WK_TRY(wk_api(TRITONSERVER_InferenceRequestSetFlags(request, state->flags)));
    WK_TRY(wk_api(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, call)));
    WK_TRY(wk_api(TRITONSERVER_InferenceRequestSetResponseCallback(
        request, state->frontend->allocator, state->spans ? &state->wanted : NULL, on_response,
        call)));

    wk_result *final = wk_result_new();
    if (!final)
        return wk_error_no_memory();
    call->mailbox = (wk_call_mailbox){.deliver.run = deliver, .final = final, .finish.run = finish};
    state->has_joined = state->model->decoupled;
    if (state->has_joined)
        wk_throttle_join(state->throttle);
    state->on_result = on_result;
    state->owner = owner;

    TRITONSERVER_Server *server = state->frontend->server;
    wk_error *err = wk_api(state->sample ? wk_sample_submit(state->sample, server, request)
                                         : TRITONSERVER_ServerInferAsync(server, request, NULL));
    state->running = !err;
    if (err)
        wk_result_free(final);
    return err;
}
