/* simple_call.c: see simple_call.h. It is an ordinary request, whose allocator hands out the
 * caller's own buffers, submitted in a turn that runs it whatever it costs. */
#include "repository/simple_call.h"

#include "model/instance.h"
#include "model/request.h"
#include "sched/turn.h"

#include <errno.h>
#include <semaphore.h>

typedef struct {
    WHELK_Output *outputs;
    size_t output_count;
    wk_response *response;
    atomic_uint awaited; /* the final response and the release */
    sem_t done;
} call;

static WHELK_Output *find_output(const call *self, const char *name)
{
    for (size_t i = 0; i < self->output_count; i++)
        if (strcmp(self->outputs[i].name, name) == 0)
            return &self->outputs[i];
    return NULL;
}

static TRITONSERVER_Error *query(wk_allocator *allocator, void *data, const char *name,
                                 size_t *size, TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)size;
    const WHELK_Output *output = name ? find_output(data, name) : NULL;
    *type = output && output->data ? output->memory_type : TRITONSERVER_MEMORY_CPU;
    *type_id = output && output->data ? output->memory_type_id : 0;
    return NULL;
}

/* *owned is set for memory from the heap, which goes with the response unless the caller takes it.
 */
static TRITONSERVER_Error *allocate(wk_allocator *allocator, const char *name, size_t size,
                                    TRITONSERVER_MemoryType proposed, int64_t proposed_id,
                                    void *data, void **buffer, void **owned,
                                    TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    WHELK_Output *output = find_output(data, name);
    if (!output || !output->data) {
        TRITONSERVER_Error *err = wk_heap_allocator.allocate(
            allocator, name, size, proposed, proposed_id, data, buffer, owned, type, type_id);
        *owned = *buffer;
        return err;
    }
    if (size > output->capacity) {
        output->byte_size = size;
        return wk_error_out(wk_errorf(WK_INVALID_ARG,
                                      "output '%s' has %zu bytes, but its capacity is %zu", name,
                                      size, output->capacity));
    }
    *buffer = output->data;
    *owned = NULL;
    *type = output->memory_type;
    *type_id = output->memory_type_id;
    return NULL;
}

static TRITONSERVER_Error *release(wk_allocator *allocator, void *buffer, void *owned, size_t size,
                                   TRITONSERVER_MemoryType type, int64_t type_id)
{
    (void)allocator, (void)buffer, (void)size, (void)type, (void)type_id;
    free(owned);
    return NULL;
}

static wk_allocator own_buffers = {.allocate = allocate, .release = release, .query = query};

static void count_down(call *self)
{
    if (atomic_fetch_sub(&self->awaited, 1) == 1)
        sem_post(&self->done);
}

static void on_response(wk_response *response, uint32_t flags, void *data)
{
    call *self = data;
    if (response && self->response)
        wk_response_free(response); /* a backend that breaks its word */
    else if (response)
        self->response = response;
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        count_down(self);
}

static void on_release(wk_request *request, uint32_t flags, void *data)
{
    (void)request, (void)flags;
    count_down(data);
}

static wk_error *add_input(wk_request *request, const WHELK_Input *input)
{
    if (!input->name || (input->rank && !input->shape))
        return wk_errorf(WK_INVALID_ARG, "an input needs a name, and a shape if it has a rank");
    WK_TRY(wk_request_add_input(request, input->name, (wk_type)input->datatype, input->shape,
                                input->rank));
    return wk_input_append(request->inputs[request->input_count - 1], input->data,
                           (wk_memory){.size = input->byte_size,
                                       .type = input->memory_type,
                                       .type_id = input->memory_type_id});
}

static wk_error *describe(wk_request *request, const WHELK_Input *inputs, size_t input_count,
                          call *self)
{
    if (request->model->info.decoupled)
        return wk_errorf(WK_UNSUPPORTED,
                         "model '%s' is decoupled, so it may answer many times or never: use "
                         "TRITONSERVER_ServerInferAsync",
                         request->model->info.name);
    for (size_t i = 0; i < input_count; i++)
        WK_TRY(add_input(request, &inputs[i]));
    for (WHELK_Output *at = self->outputs; at < self->outputs + self->output_count; at++) {
        if (!at->name)
            return wk_errorf(WK_INVALID_ARG, "an output needs a name");
        if (find_output(self, at->name) != at)
            return wk_errorf(WK_INVALID_ARG, "output '%s' is listed twice", at->name);
        if (!at->data && at->memory_type != TRITONSERVER_MEMORY_CPU)
            return wk_errorf(WK_INVALID_ARG, "output '%s' needs a buffer of yours to be in %s",
                             at->name, wk_memory_type_name(at->memory_type));
        at->byte_size = 0;
        WK_TRY(wk_request_add_output(request, at->name));
    }
    request->receiver = (wk_receiver){.allocator = &own_buffers,
                                      .allocator_data = self,
                                      .complete = on_response,
                                      .complete_data = self};
    request->release = on_release;
    request->release_data = self;
    return NULL;
}

static wk_error *run(wk_server *server, wk_request *request, call *self)
{
    if (wk_turn_is_open() || (wk_thread_belongs_to(request->model) && !wk_acting_model(server)))
        return wk_errorf(WK_UNSUPPORTED,
                         "WHELK_Infer would wait for ever here: it cannot be called from a "
                         "request's callback, or between WHELK_TurnBegin and WHELK_TurnEnd");
    wk_turn_begin_waiting(&self->awaited);
    wk_error *err = wk_acting_model(server) ? wk_inner_call_submit(request, NULL)
                                            : wk_request_submit(request, NULL);
    wk_turn_end();
    while (!err && sem_wait(&self->done) != 0 && errno == EINTR)
        continue;
    return err;
}

static wk_output *find_answer(const wk_response *response, const char *name)
{
    for (uint32_t i = 0; response && i < response->output_count; i++)
        if (strcmp(response->outputs[i]->port->name, name) == 0)
            return response->outputs[i];
    return NULL;
}

/* All is checked first, so that the caller owns no new memory after a failure. */
static wk_error *hand_over(const call *self)
{
    if (self->response && self->response->error)
        return wk_error_copy(self->response->error);
    WHELK_Output *end = self->outputs + self->output_count;
    for (const WHELK_Output *at = self->outputs; at < end; at++) {
        const wk_output *answer = find_answer(self->response, at->name);
        if (!answer)
            return wk_errorf(WK_NOT_FOUND, "the model gave no value for output '%s'", at->name);
        if (answer->rank > WHELK_MAX_RANK)
            return wk_errorf(WK_UNSUPPORTED, "output '%s' has %u dimensions, and the limit is %d",
                             at->name, answer->rank, WHELK_MAX_RANK);
    }
    for (WHELK_Output *at = self->outputs; at < end; at++) {
        wk_output *answer = find_answer(self->response, at->name);
        at->datatype = (TRITONSERVER_DataType)answer->type;
        at->rank = answer->rank;
        for (uint32_t i = 0; i < answer->rank; i++)
            at->shape[i] = answer->dims[i];
        at->byte_size = answer->memory.size;
        if (!at->data) {
            at->data = answer->data;
            at->capacity = answer->memory.size;
            answer->allocator_data = NULL;
        }
    }
    return NULL;
}

wk_error *wk_simple_call(wk_server *server, const char *model_name, int64_t version,
                         const WHELK_Input *inputs, size_t input_count, WHELK_Output *outputs,
                         size_t output_count)
{
    wk_model *model;
    wk_request *request;
    WK_TRY(wk_server_acquire(server, model_name, version, &model));
    WK_TRY(wk_request_new(model, &request));
    call self = {.outputs = outputs, .output_count = output_count, .awaited = 2};
    sem_init(&self.done, 0, 0);
    wk_error *err = describe(request, inputs, input_count, &self);
    if (!err)
        err = run(server, request, &self);
    if (!err)
        err = hand_over(&self);
    if (self.response)
        wk_response_free(self.response);
    wk_request_free(request);
    sem_destroy(&self.done);
    return err;
}
