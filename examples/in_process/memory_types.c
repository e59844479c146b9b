/* memory_types.c: one inference on Triton's API alone, which prints each callback.
 *
 *   memory_types [-m CPU|CPU_PINNED|GPU] [-b BACKENDS] [-v] REPOSITORY
 *
 * The inputs are in the memory that -m names, and the query callback asks for the same for the
 * outputs. The allocator does what is proposed. The repository needs an FP32 model add_sub. */
#include "memory.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WIDTH 16
#define NAME_OF TRITONSERVER_MemoryTypeString

static TRITONSERVER_MemoryType preferred = TRITONSERVER_MEMORY_CPU;
static TRITONSERVER_InferenceResponse *response;
static sem_t done; /* posted for the final response and for the release, in either order */

static void check(TRITONSERVER_Error *error)
{
    if (!error)
        return;
    fprintf(stderr, "error: %s\n", TRITONSERVER_ErrorMessage(error));
    _Exit(EXIT_FAILURE);
}

static TRITONSERVER_Error *query(TRITONSERVER_ResponseAllocator *allocator, void *user,
                                 const char *name, size_t *size, TRITONSERVER_MemoryType *type,
                                 int64_t *type_id)
{
    (void)allocator, (void)user, (void)size;
    printf("query %s: it lies in %s, and we prefer %s\n", name ? name : "(all)", NAME_OF(*type),
           NAME_OF(preferred));
    *type = preferred;
    *type_id = 0;
    return NULL;
}

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                    size_t size, TRITONSERVER_MemoryType proposed,
                                    int64_t proposed_id, void *user, void **buffer,
                                    void **buffer_user, TRITONSERVER_MemoryType *type,
                                    int64_t *type_id)
{
    (void)allocator, (void)proposed_id, (void)user;
    printf("allocate %s: %zu bytes, proposed %s\n", name, size, NAME_OF(proposed));
    *buffer = size ? memory_new(proposed, size) : NULL;
    *buffer_user = NULL;
    *type = proposed; /* any other type would do too: the server copies */
    *type_id = 0;
    return NULL;
}

static TRITONSERVER_Error *release_buffer(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                          void *buffer_user, size_t size,
                                          TRITONSERVER_MemoryType type, int64_t type_id)
{
    (void)allocator, (void)buffer_user, (void)type_id;
    printf("release a buffer: %zu bytes of %s\n", size, NAME_OF(type));
    memory_free(type, buffer);
    return NULL;
}

static void on_response(TRITONSERVER_InferenceResponse *given, uint32_t flags, void *user)
{
    (void)user;
    printf("response: flags %u\n", flags);
    response = given ? given : response;
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        sem_post(&done);
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *user)
{
    (void)flags, (void)user;
    printf("release the request\n");
    check(TRITONSERVER_InferenceRequestDelete(request));
    sem_post(&done);
}

static void *add_input(TRITONSERVER_InferenceRequest *request, const char *name, float step)
{
    const int64_t shape[] = {1, WIDTH};
    float values[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        values[i] = step * (float)(i + 1);
    void *data = memory_new(preferred, sizeof values);
    memory_copy(preferred, data, values, sizeof values);
    check(TRITONSERVER_InferenceRequestAddInput(request, name, TRITONSERVER_TYPE_FP32, shape, 2));
    check(TRITONSERVER_InferenceRequestAppendInputData(request, name, data, sizeof values,
                                                       preferred, 0));
    return data;
}

static void print_output(uint32_t index)
{
    const char *name;
    TRITONSERVER_DataType datatype;
    const int64_t *shape;
    uint64_t rank;
    const void *data;
    size_t size;
    TRITONSERVER_MemoryType type;
    int64_t type_id;
    void *buffer_user;
    check(TRITONSERVER_InferenceResponseOutput(response, index, &name, &datatype, &shape, &rank,
                                               &data, &size, &type, &type_id, &buffer_user));
    float values[3] = {0};
    if (size >= sizeof values)
        memory_copy(type, values, data, sizeof values);
    printf("%s is in %s: %g %g %g ...\n", name, NAME_OF(type), values[0], values[1], values[2]);
}

static void infer(TRITONSERVER_Server *server)
{
    TRITONSERVER_ResponseAllocator *allocator;
    check(TRITONSERVER_ResponseAllocatorNew(&allocator, allocate, release_buffer, NULL));
    check(TRITONSERVER_ResponseAllocatorSetQueryFunction(allocator, query));

    TRITONSERVER_InferenceRequest *request;
    check(TRITONSERVER_InferenceRequestNew(&request, server, "add_sub", -1));
    void *inputs[] = {add_input(request, "INPUT0", 10), add_input(request, "INPUT1", 1)};
    check(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, NULL));
    check(TRITONSERVER_InferenceRequestSetResponseCallback(request, allocator, NULL, on_response,
                                                           NULL));
    sem_init(&done, 0, 0);
    check(TRITONSERVER_ServerInferAsync(server, request, NULL));
    sem_wait(&done);
    sem_wait(&done);

    uint32_t count;
    check(TRITONSERVER_InferenceResponseError(response));
    check(TRITONSERVER_InferenceResponseOutputCount(response, &count));
    for (uint32_t i = 0; i < count; i++)
        print_output(i);
    check(TRITONSERVER_InferenceResponseDelete(response));
    check(TRITONSERVER_ResponseAllocatorDelete(allocator));
    memory_free(preferred, inputs[0]);
    memory_free(preferred, inputs[1]);
}

static bool read_type(const char *name)
{
    for (preferred = TRITONSERVER_MEMORY_CPU; preferred <= TRITONSERVER_MEMORY_GPU; preferred++)
        if (strcmp(name, NAME_OF(preferred)) == 0)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    TRITONSERVER_ServerOptions *options;
    check(TRITONSERVER_ServerOptionsNew(&options));
    bool is_valid = true;
    for (int option; (option = getopt(argc, argv, "m:b:v")) != -1;) {
        if (option == 'v')
            check(TRITONSERVER_ServerOptionsSetLogVerbose(options, 1));
        else if (option == 'b')
            check(TRITONSERVER_ServerOptionsSetBackendDirectory(options, optarg));
        else
            is_valid &= option == 'm' && read_type(optarg);
    }
    if (!is_valid || optind != argc - 1) {
        fprintf(stderr,
                "usage: memory_types [-m CPU|CPU_PINNED|GPU] [-b BACKENDS] [-v] REPOSITORY\n");
        check(TRITONSERVER_ServerOptionsDelete(options));
        return EXIT_FAILURE;
    }
    TRITONSERVER_Server *server;
    check(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, argv[optind]));
    check(TRITONSERVER_ServerOptionsSetStrictModelConfig(options, false));
    check(TRITONSERVER_ServerNew(&server, options));
    check(TRITONSERVER_ServerOptionsDelete(options));
    infer(server);
    check(TRITONSERVER_ServerDelete(server));
    return EXIT_SUCCESS;
}
