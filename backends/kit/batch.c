/* batch.c: the course of one execution. Every response is created before anything else is done,
 * so that from then on each request can be answered whatever goes wrong. */
#include "kit/batch_internal.h"

#include "base/clock.h"

#define SCRATCH_ALIGNMENT ((size_t)64)

typedef struct {
    uint64_t start_ns;
    uint64_t compute_start_ns;
    uint64_t compute_end_ns;
    uint64_t end_ns;
} timing;

static wk_store *new_stores(wk_arena *arena, const wk_port *ports, size_t count)
{
    wk_store *stores = wk_arena_array(arena, count, sizeof *stores);
    for (size_t i = 0; stores && i < count; i++) {
        stores[i].shape = wk_arena_array(arena, wk_port_max_rank(&ports[i]), sizeof(int64_t));
        if (!stores[i].shape)
            return NULL;
    }
    return stores;
}

wk_error *wk_batch_new(TRITONBACKEND_ModelInstance *instance, const wk_signature *signature,
                       const wk_engine_calls *calls, void *engine, wk_batch **out)
{
    wk_batch *batch = malloc(sizeof *batch);
    if (!batch)
        return wk_error_no_memory();
    *batch = (wk_batch){.instance = instance,
                        .signature = signature,
                        .calls = calls,
                        .engine = engine,
                        .foresees = true};
    wk_arena *arena = &batch->arena;
    batch->inputs = wk_arena_array(arena, signature->input_count, sizeof *batch->inputs);
    batch->outputs = wk_arena_array(arena, signature->output_count, sizeof *batch->outputs);
    batch->input_stores = new_stores(arena, signature->inputs, signature->input_count);
    batch->output_stores = new_stores(arena, signature->outputs, signature->output_count);
    batch->input_order = wk_arena_array(arena, signature->input_count, sizeof *batch->input_order);
    if (!batch->inputs || !batch->outputs || !batch->input_stores || !batch->output_stores ||
        !batch->input_order) {
        wk_arena_fini(arena);
        free(batch);
        return wk_error_no_memory();
    }
    *out = batch;
    return NULL;
}

wk_error *wk_batch_find_manager(wk_batch *batch)
{
    TRITONBACKEND_Model *model = NULL;
    TRITONBACKEND_Backend *backend = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(batch->instance, &model));
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(model, &backend));
    return wk_from_host(TRITONBACKEND_BackendMemoryManager(backend, &batch->manager));
}

static wk_error *borrow(wk_batch *batch, size_t size, void **out)
{
    if (!batch->manager)
        WK_TRY(wk_batch_find_manager(batch));
    return wk_from_host(
        TRITONBACKEND_MemoryManagerAllocate(batch->manager, out, TRITONSERVER_MEMORY_CPU, 0, size));
}

static void empty_store(const wk_batch *batch, wk_store *store)
{
    if (store->loan)
        wk_host_log_failure(TRITONBACKEND_MemoryManagerFree(batch->manager, store->loan,
                                                            TRITONSERVER_MEMORY_CPU, 0),
                            "give back a batch's memory");
    else
        free(store->scratch);
    store->scratch = store->loan = NULL;
    store->capacity = 0;
}

static void trim_stores(const wk_batch *batch, wk_store *stores, size_t count, size_t limit)
{
    for (size_t i = 0; i < count; i++)
        if (stores[i].capacity > limit)
            empty_store(batch, &stores[i]);
}

static void trim_scratch(wk_batch *batch, size_t limit)
{
    trim_stores(batch, batch->input_stores, batch->signature->input_count, limit);
    trim_stores(batch, batch->output_stores, batch->signature->output_count, limit);
    if (batch->joined.capacity > limit)
        wk_buf_fini(&batch->joined);
    batch->holds_excess = false;
}

void wk_batch_free(wk_batch *batch)
{
    if (!batch)
        return;
    trim_scratch(batch, 0);
    wk_arena_fini(&batch->member_arena);
    wk_arena_fini(&batch->arena);
    free(batch);
}

void *wk_store_grow(wk_batch *batch, wk_store *store, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t doubled = WK_MIN(store->capacity * 2, WK_SCRATCH_KEPT_BYTES);
    size_t capacity = wk_align_up(WK_MAX(size + 1, doubled), SCRATCH_ALIGNMENT);
    empty_store(batch, store);
    if (capacity <= WK_SCRATCH_KEPT_BYTES) {
        store->scratch = aligned_alloc(SCRATCH_ALIGNMENT, capacity);
    } else {
        void *loan = NULL;
        wk_error *err = borrow(batch, capacity + SCRATCH_ALIGNMENT, &loan);
        store->loan = err ? NULL : loan;
        if (store->loan)
            store->scratch = (char *)loan + -(uintptr_t)loan % SCRATCH_ALIGNMENT;
        wk_error_free(err);
    }
    store->capacity = store->scratch ? capacity : 0;
    batch->holds_excess |= capacity > WK_SCRATCH_KEPT_BYTES;
    return store->scratch;
}

static wk_error *grow_members(wk_batch *batch, size_t count)
{
    const wk_signature *signature = batch->signature;
    wk_arena *arena = &batch->member_arena;
    size_t capacity = WK_MAX(count, batch->member_capacity * 2);
    batch->member_capacity = 0;
    wk_arena_reset(arena);
    batch->members = wk_arena_array(arena, capacity, sizeof *batch->members);
    if (!batch->members)
        return wk_error_no_memory();
    for (size_t i = 0; i < capacity; i++) {
        wk_member *member = &batch->members[i];
        member->pieces = wk_arena_array(arena, signature->request_input_count, sizeof(wk_piece));
        member->wanted = wk_arena_array(arena, signature->output_count, sizeof(bool));
        member->states = (TRITONBACKEND_State **)wk_arena_array(
            arena, signature->state_count ? signature->output_count : 0, sizeof(void *));
        if (!member->pieces || !member->wanted || !member->states)
            return wk_error_no_memory();
    }
    batch->member_capacity = capacity;
    return NULL;
}

static void delete_response(TRITONBACKEND_Response *response)
{
    wk_host_log_failure(TRITONBACKEND_ResponseDelete(response), "delete a response");
}

static wk_error *open_responses(wk_batch *batch, TRITONBACKEND_Request **requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        wk_error *err =
            wk_from_host(TRITONBACKEND_ResponseNew(&batch->members[i].response, requests[i]));
        if (err) {
            while (i > 0)
                delete_response(batch->members[--i].response);
            return err;
        }
    }
    return NULL;
}

/* The statistics come first, so that a client that asks after its reply finds it counted. */
static void answer(const wk_batch *batch, wk_member *member, const timing *times)
{
    TRITONSERVER_Error *failure = TRITONBACKEND_ModelInstanceReportStatistics(
        batch->instance, member->request, !member->err, times->start_ns, times->compute_start_ns,
        times->compute_end_ns, times->end_ns);
    if (failure)
        wk_host_log_failure(failure, "report a request's statistics");

    TRITONSERVER_Error *error = member->err ? wk_to_host(member->err) : NULL;
    failure =
        TRITONBACKEND_ResponseSend(member->response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, error);
    if (failure)
        wk_host_log_failure(failure, "send a response");
    if (error)
        TRITONSERVER_ErrorDelete(error);

    failure = TRITONBACKEND_RequestRelease(member->request, TRITONSERVER_REQUEST_RELEASE_ALL);
    if (failure)
        wk_host_log_failure(failure, "release a request");
}

/* Takes err. */
static void refuse(const wk_batch *batch, wk_member *member, wk_error *err, uint64_t start_ns)
{
    uint64_t now_ns = wk_now_ns();
    member->err = err;
    answer(batch, member, &(timing){start_ns, now_ns, now_ns, now_ns});
}

static void answer_run(const wk_batch *batch, const wk_run *run, const timing *times)
{
    size_t failed = 0;
    while (failed < run->count && run->members[failed].err)
        failed++;
    if (failed < run->count)
        wk_host_log_failure(TRITONBACKEND_ModelInstanceReportBatchStatistics(
                                batch->instance, (uint64_t)run->rows, times->start_ns,
                                times->compute_start_ns, times->compute_end_ns, times->end_ns),
                            "report a batch's statistics");
    for (size_t i = 0; i < run->count; i++)
        answer(batch, &run->members[i], times);
}

static bool wants_output(const wk_batch *batch)
{
    for (size_t i = 0; i < batch->signature->output_count; i++)
        if (batch->outputs[i].present)
            return true;
    return false;
}

/* Runs the engine on the gathered inputs and planned outputs. Answers everyone, or nobody. */
static wk_error *compute(wk_batch *batch, const wk_run *run, uint64_t start_ns)
{
    bool runs = wants_output(batch); /* a sequence batcher's filler requests want none */
    timing times = {.start_ns = start_ns, .compute_start_ns = wk_now_ns()};
    wk_error *err = runs ? batch->calls->run(batch->engine, batch->inputs, batch->outputs) : NULL;
    times.compute_end_ns = wk_now_ns();
    if (!err)
        err = wk_check_outputs(batch, run);
    if (!err) {
        wk_scatter(batch, run);
        times.end_ns = wk_now_ns();
        answer_run(batch, run, &times);
    }
    if (runs)
        batch->calls->finish(batch->engine);
    return err;
}

static bool placed_output(const wk_batch *batch)
{
    for (size_t i = 0; i < batch->signature->output_count; i++)
        if (batch->outputs[i].placed)
            return true;
    return false;
}

/* A lone request has failed with placed outputs. The cause may be that the model does not keep to
 * its declared shapes, which Triton tolerates; only a run without them can tell. */
static wk_error *compute_unplaced(wk_batch *batch, const wk_run *run, uint64_t start_ns)
{
    wk_member *member = run->members;
    TRITONBACKEND_Response *fresh = NULL;
    WK_TRY_HOST(TRITONBACKEND_ResponseNew(&fresh, member->request));
    delete_response(member->response);
    member->response = fresh;
    WK_TRY(wk_plan_outputs(batch, run, false));
    WK_TRY(compute(batch, run, start_ns));
    batch->foresees = false;
    WK_HOST_LOG(WARN, "model '%s' gave an output whose shape is not the declared one",
                batch->signature->model);
    return NULL;
}

static wk_error *try_run(wk_batch *batch, const wk_run *run, uint64_t start_ns)
{
    WK_TRY(wk_gather(batch, run));
    WK_TRY(wk_plan_outputs(batch, run, batch->foresees));
    wk_error *err = compute(batch, run, start_ns);
    if (!err || run->count > 1 || !placed_output(batch))
        return err;
    wk_error_free(err);
    return compute_unplaced(batch, run, start_ns);
}

static void execute_run(wk_batch *batch, const wk_run *run, uint64_t start_ns)
{
    wk_error *err = try_run(batch, run, start_ns);
    if (wk_is_gpu(batch->home))
        wk_batch_return_gpu(batch);
    if (!err)
        return;
    if (run->count == 1 || batch->calls->remembers_rows) {
        for (size_t i = 1; i < run->count; i++)
            refuse(batch, &run->members[i], wk_error_copy(err), start_ns);
        refuse(batch, run->members, err, start_ns);
        return;
    }
    WK_HOST_LOG(VERBOSE, "model '%s': a batch of %zu requests failed, so each runs alone: %s",
                batch->signature->model, run->count, err->message);
    wk_error_free(err);
    for (size_t i = 0; i < run->count; i++)
        execute_run(batch, &(wk_run){&run->members[i], 1, run->members[i].rows}, wk_now_ns());
}

/* The longest run from the first member on. A scheduler's batch is always a single run. */
static wk_run next_run(const wk_signature *signature, wk_member *members, size_t count)
{
    wk_run run = {members, 1, members->rows};
    while (run.count < count && members[run.count].rows <= signature->max_batch_size - run.rows &&
           wk_members_match(signature, members, &members[run.count]))
        run.rows += members[run.count++].rows;
    return run;
}

wk_error *wk_batch_execute(wk_batch *batch, TRITONBACKEND_Request **requests, size_t count)
{
    uint64_t start_ns = wk_now_ns();
    if (count > batch->member_capacity)
        WK_TRY(grow_members(batch, count));
    WK_TRY(open_responses(batch, requests, count));

    size_t accepted = 0;
    for (size_t i = 0; i < count; i++) {
        wk_member *member = &batch->members[accepted];
        member->request = requests[i];
        member->response = batch->members[i].response;
        member->err = NULL;
        wk_error *err = wk_member_read(batch, member);
        if (err)
            refuse(batch, member, err, start_ns);
        else
            accepted++;
    }
    for (size_t done = 0; done < accepted;) {
        wk_run run = next_run(batch->signature, batch->members + done, accepted - done);
        execute_run(batch, &run, done ? wk_now_ns() : start_ns);
        done += run.count;
    }
    if (batch->holds_excess)
        trim_scratch(batch, WK_SCRATCH_KEPT_BYTES);
    return NULL;
}
