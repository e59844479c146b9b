/* server.c: through libtritonserver.so. With Triton's API, as cheaply as that allows: one request
 * is used again and again, and the outputs go straight to their arrays. In turns, as the
 * program's loops call: each call makes a request, and ends the turn that submits it. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "caller.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>

static TRITONSERVER_Server *server;

typedef struct {
    TRITONSERVER_ResponseAllocator *allocator;
    TRITONSERVER_InferenceRequest *request;
    TRITONSERVER_InferenceResponse *response;
    atomic_int awaited;
    sem_t done;
    WHELK_Input inputs[2];
    WHELK_Output outputs[2];
} state;

_Static_assert(sizeof(state) <= sizeof((caller *)0)->state, "a caller has room for it");

static state *state_of(void *self)
{
    return (void *)((caller *)self)->state;
}

static void must(TRITONSERVER_Error *err)
{
    if (err)
        fail(TRITONSERVER_ErrorMessage(err));
}

static void start(const char *repository, const char *backends)
{
    TRITONSERVER_ServerOptions *options;
    must(TRITONSERVER_ServerOptionsNew(&options));
    must(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, repository));
    must(TRITONSERVER_ServerOptionsSetBackendDirectory(options, backends));
    must(TRITONSERVER_ServerOptionsSetModelControlMode(options, TRITONSERVER_MODEL_CONTROL_NONE));
    must(TRITONSERVER_ServerOptionsSetModelLoadRetryCount(options, 0));
    must(TRITONSERVER_ServerOptionsSetLogInfo(options, false));
    must(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));
}

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                    size_t size, TRITONSERVER_MemoryType proposed,
                                    int64_t proposed_id, void *data, void **buffer,
                                    void **buffer_data, TRITONSERVER_MemoryType *type, int64_t *id)
{
    (void)allocator, (void)proposed, (void)proposed_id;
    caller *self = data;
    if (size != sizeof self->tensors[0])
        fail("an output has the wrong size");
    *buffer = self->tensors[strcmp(name, names[2]) == 0 ? 2 : 3];
    *buffer_data = NULL;
    *type = TRITONSERVER_MEMORY_CPU;
    *id = 0;
    return NULL;
}

static TRITONSERVER_Error *release(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                   void *buffer_data, size_t size, TRITONSERVER_MemoryType type,
                                   int64_t id)
{
    (void)allocator, (void)buffer, (void)buffer_data, (void)size, (void)type, (void)id;
    return NULL;
}

static void on_release(TRITONSERVER_InferenceRequest *released, uint32_t flags, void *data)
{
    (void)released, (void)flags;
    if (--state_of(data)->awaited == 0)
        sem_post(&state_of(data)->done);
}

static void on_response(TRITONSERVER_InferenceResponse *given, uint32_t flags, void *data)
{
    if (given)
        state_of(data)->response = given;
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        on_release(NULL, 0, data);
}

static void prepare_callbacks(caller *self)
{
    sem_init(&state_of(self)->done, 0, 0);
    must(TRITONSERVER_ResponseAllocatorNew(&state_of(self)->allocator, allocate, release, NULL));
}

static void make_request(caller *self)
{
    TRITONSERVER_InferenceRequest *request;
    must(TRITONSERVER_InferenceRequestNew(&request, server, "add_sub", -1));
    for (int i = 0; i < 2; i++) {
        must(TRITONSERVER_InferenceRequestAddInput(request, names[i], TRITONSERVER_TYPE_INT32,
                                                   shape, 2));
        must(TRITONSERVER_InferenceRequestAppendInputData(request, names[i], self->tensors[i],
                                                          sizeof self->tensors[i],
                                                          TRITONSERVER_MEMORY_CPU, 0));
    }
    must(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, self));
    must(TRITONSERVER_InferenceRequestSetResponseCallback(request, state_of(self)->allocator, self,
                                                          on_response, self));
    state_of(self)->request = request;
}

static void submit(state *own)
{
    own->awaited = 2;
    must(TRITONSERVER_ServerInferAsync(server, own->request, NULL));
}

static void await(state *own)
{
    sem_wait(&own->done);
    must(TRITONSERVER_InferenceResponseError(own->response));
    must(TRITONSERVER_InferenceResponseDelete(own->response));
}

static void prepare_one_request(caller *self)
{
    prepare_callbacks(self);
    make_request(self);
}

static void submit_and_wait(caller *self)
{
    submit(state_of(self));
    await(state_of(self));
}

static void take_a_turn(caller *self)
{
    WHELK_TurnBegin();
    make_request(self);
    submit(state_of(self));
    WHELK_TurnEnd();
    await(state_of(self));
    must(TRITONSERVER_InferenceRequestDelete(state_of(self)->request));
}

static void prepare_tensors(caller *self)
{
    for (int i = 0; i < 2; i++) {
        state_of(self)->inputs[i] = (WHELK_Input){.name = names[i],
                                                  .datatype = TRITONSERVER_TYPE_INT32,
                                                  .shape = shape,
                                                  .rank = 2,
                                                  .data = self->tensors[i],
                                                  .byte_size = sizeof self->tensors[i]};
        state_of(self)->outputs[i] = (WHELK_Output){.name = names[2 + i],
                                                    .data = self->tensors[2 + i],
                                                    .capacity = sizeof self->tensors[i]};
    }
}

static void infer(caller *self)
{
    must(WHELK_Infer(server, "add_sub", -1, state_of(self)->inputs, 2, state_of(self)->outputs, 2));
}

void mark_end_of_lot(void)
{
    TRITONSERVER_Message *metadata;
    if (!server)
        fail("only a server's calls are counted");
    must(TRITONSERVER_ServerMetadata(server, &metadata));
    must(TRITONSERVER_MessageDelete(metadata));
}

const way through_tritons_api = {"api", start, prepare_one_request, submit_and_wait};
const way through_turns = {"turns", start, prepare_callbacks, take_a_turn};
const way through_whelk_infer = {"blocking", start, prepare_tensors, infer};
