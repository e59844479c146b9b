/* server.c: through libtritonserver.so. With Triton's API, as cheaply as that allows: one request
 * is used again and again, and the outputs go straight to their arrays. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "caller.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>

static TRITONSERVER_Server *server;
static TRITONSERVER_InferenceRequest *request;
static TRITONSERVER_InferenceResponse *response;
static atomic_int awaited;
static sem_t done;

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
    (void)allocator, (void)proposed, (void)proposed_id, (void)data;
    if (size != sizeof tensors[0])
        fail("an output has the wrong size");
    *buffer = tensors[strcmp(name, names[2]) == 0 ? 2 : 3];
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
    (void)released, (void)flags, (void)data;
    if (--awaited == 0)
        sem_post(&done);
}

static void on_response(TRITONSERVER_InferenceResponse *given, uint32_t flags, void *data)
{
    response = given ? given : response;
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        on_release(NULL, 0, data);
}

static void submit_and_wait(void)
{
    awaited = 2;
    must(TRITONSERVER_ServerInferAsync(server, request, NULL));
    sem_wait(&done);
    must(TRITONSERVER_InferenceResponseError(response));
    must(TRITONSERVER_InferenceResponseDelete(response));
}

call_once *through_tritons_api(const char *repository, const char *backends)
{
    TRITONSERVER_ResponseAllocator *allocator;
    start(repository, backends);
    sem_init(&done, 0, 0);
    must(TRITONSERVER_ResponseAllocatorNew(&allocator, allocate, release, NULL));
    must(TRITONSERVER_InferenceRequestNew(&request, server, "add_sub", -1));
    for (int i = 0; i < 2; i++) {
        must(TRITONSERVER_InferenceRequestAddInput(request, names[i], TRITONSERVER_TYPE_INT32,
                                                   shape, 2));
        must(TRITONSERVER_InferenceRequestAppendInputData(
            request, names[i], tensors[i], sizeof tensors[i], TRITONSERVER_MEMORY_CPU, 0));
    }
    must(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, NULL));
    must(TRITONSERVER_InferenceRequestSetResponseCallback(request, allocator, NULL, on_response,
                                                          NULL));
    return submit_and_wait;
}

static WHELK_Input inputs[2];
static WHELK_Output outputs[2];

static void infer(void)
{
    must(WHELK_Infer(server, "add_sub", -1, inputs, 2, outputs, 2));
}

call_once *through_whelk_infer(const char *repository, const char *backends)
{
    start(repository, backends);
    for (int i = 0; i < 2; i++) {
        inputs[i] = (WHELK_Input){.name = names[i],
                                  .datatype = TRITONSERVER_TYPE_INT32,
                                  .shape = shape,
                                  .rank = 2,
                                  .data = tensors[i],
                                  .byte_size = sizeof tensors[i]};
        outputs[i] = (WHELK_Output){
            .name = names[2 + i], .data = tensors[2 + i], .capacity = sizeof tensors[i]};
    }
    return infer;
}
