/* control.c: see control.h. */
#include "frontend/v1/control.h"

#include "base/clock.h"
#include "frontend/v1/message.h"

#define GRPC_ANSWER_FIELD 2

static wk_error *unregister(wk_errand *errand);
static wk_error *describe(wk_errand *errand);

static const struct {
    wk_operation operation;
    wk_v1_counter counter;
    wk_error *(*run)(wk_errand *errand); /* NULL if the operation does it all */
    wk_error *(*make)(const wk_v1_control *control, wk_arena *arena, wk_message **out);
} actions[] = {
    [WK_V1_INFER] = {.operation = WK_OP_INFER},
    [WK_V1_STATUS] = {WK_OP_V1_STATUS, WK_V1_COUNT_STATUS, describe, wk_v1_server_status},
    [WK_V1_LIVE] = {WK_OP_SERVER_LIVE, .counter = WK_V1_COUNT_HEALTH},
    [WK_V1_READY] = {WK_OP_SERVER_READY, .counter = WK_V1_COUNT_HEALTH},
    [WK_V1_LOAD] = {WK_OP_MODEL_LOAD, .counter = WK_V1_COUNT_MODEL_CONTROL},
    [WK_V1_UNLOAD] = {WK_OP_MODEL_UNLOAD, .counter = WK_V1_COUNT_MODEL_CONTROL},
    [WK_V1_INDEX] = {WK_OP_REPOSITORY_INDEX, WK_V1_COUNT_REPOSITORY, describe,
                     wk_v1_repository_index},
    [WK_V1_REGIONS] = {WK_OP_SHARED_MEMORY_STATUS, WK_V1_COUNT_SHARED_MEMORY, describe,
                       wk_v1_regions},
    [WK_V1_REGISTER] = {WK_OP_SHARED_MEMORY_REGISTER, .counter = WK_V1_COUNT_SHARED_MEMORY},
    [WK_V1_CUDA_REGISTER] = {WK_OP_CUDA_MEMORY_REGISTER, .counter = WK_V1_COUNT_SHARED_MEMORY},
    [WK_V1_UNREGISTER] = {WK_OP_SHARED_MEMORY_UNREGISTER, WK_V1_COUNT_SHARED_MEMORY,
                          .run = unregister},
    [WK_V1_UNREGISTER_ALL] = {WK_OP_SHARED_MEMORY_UNREGISTER, WK_V1_COUNT_SHARED_MEMORY,
                              .run = unregister},
};

/* This API does not say which kind of region it means. */
static wk_error *unregister(wk_errand *errand)
{
    bool is_named = WK_CONTAINER_OF(errand, wk_v1_control, errand)->action == WK_V1_UNREGISTER;
    if (is_named && !errand->arguments.query.place.len)
        return wk_errorf(WK_INVALID_ARG,
                         "unregister needs the name of a region; unregister_all takes them all");
    WK_TRY(wk_operation_run(errand->frontend, WK_OP_SHARED_MEMORY_UNREGISTER, &errand->arguments,
                            &errand->answer));
    return wk_operation_run(errand->frontend, WK_OP_CUDA_MEMORY_UNREGISTER, &errand->arguments,
                            &errand->answer);
}

static wk_error *add_answer(const wk_message *message, wk_v1_answer_form form, wk_arena *arena,
                            wk_buf *out)
{
    if (form == WK_V1_ANSWER_JSON) {
        wk_v1_add_json(out, message);
        return NULL;
    }
    wk_v1_writer w = {.arena = arena,
                      .form = form == WK_V1_ANSWER_TEXT ? WK_V1_TEXT : WK_V1_BINARY};
    size_t mark = form == WK_V1_ANSWER_GRPC ? wk_v1_open(&w, WK_V1_KEY("", GRPC_ANSWER_FIELD)) : 0;
    wk_v1_put_fields(&w, message);
    if (form == WK_V1_ANSWER_GRPC)
        wk_v1_close(&w, mark);
    wk_str bytes;
    WK_TRY(wk_v1_written(&w, &bytes));
    wk_buf_add_str(out, bytes);
    return NULL;
}

static wk_error *describe(wk_errand *errand)
{
    const wk_v1_control *control = WK_CONTAINER_OF(errand, wk_v1_control, errand);
    wk_arena arena = {0};
    wk_message *message = NULL;
    wk_error *err = actions[control->action].make(control, &arena, &message);
    if (!err)
        err = add_answer(message, control->form, &arena, &errand->answer);
    wk_arena_fini(&arena);
    return !err && errand->answer.failed ? wk_error_no_memory() : err;
}

wk_operation wk_v1_operation(wk_v1_action action)
{
    return actions[action].operation;
}

static wk_error *check(const wk_v1_control *control, wk_v1_gate gate, wk_operation operation)
{
    const wk_frontend *frontend = control->errand.frontend;
    WK_TRY(wk_operation_permit(frontend, operation, control->errand.claim, NULL));
    return gate.check(frontend, gate.caller, operation);
}

static bool allows(const wk_v1_control *control, wk_v1_gate gate, wk_operation operation)
{
    wk_error *err = check(control, gate, operation);
    bool is_allowed = !err;
    wk_error_free(err);
    return is_allowed;
}

/* A status holds what four of today's APIs tell. Clients need that of one model before they can
 * call it, so it leaves out the two parts that they can do without, rather than refuse them. */
wk_error *wk_v1_control_admit(wk_v1_control *control, wk_v1_gate gate)
{
    WK_TRY(check(control, gate, wk_v1_operation(control->action)));
    if (control->action != WK_V1_STATUS)
        return NULL;
    WK_TRY(check(control, gate, WK_OP_SERVER_METADATA));
    if (!control->errand.arguments.query.model.len)
        WK_TRY(check(control, gate, WK_OP_REPOSITORY_INDEX));
    control->shows_statistics = allows(control, gate, WK_OP_REQUEST_STATISTICS);
    control->shows_repository = allows(control, gate, WK_OP_REPOSITORY_INDEX);
    return NULL;
}

void wk_v1_control_start(wk_v1_control *control, wk_loop *loop)
{
    control->errand.operation = wk_v1_operation(control->action);
    control->errand.run = actions[control->action].run;
    wk_errand_start(&control->errand, loop);
}

void wk_v1_control_count(const wk_v1_control *control, uint64_t start_ns)
{
    wk_v1_service *service = control->errand.frontend->v1;
    wk_v1_counter counter = actions[control->action].counter;
    atomic_fetch_add_explicit(&service->counters[counter].count, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&service->counters[counter].ns, wk_now_ns() - start_ns,
                              memory_order_relaxed);
}
