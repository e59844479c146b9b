/* embedder.c: a program on Triton's API, as a robot would have it, for tests/e2e/test_gpu_*.py.
 *
 *   embedder REPOSITORY [CUDA_POOL_BYTES]
 *
 * Each line of its input is a trial: MODEL INPUTS QUERY CHOICE CALLERS. INPUTS is the memory type
 * of the inputs. QUERY is the query callback's answer, "none" or "fail". CHOICE is the allocator's,
 * or "same" for what is proposed. Each caller has one request, with INPUT0 and INPUT1 as FP32
 * [1,16]. It names no output, and submits the request again from its release callback. The trial's
 * callbacks and outputs are then printed as a line of JSON. */
#include "double.h"
#include "gpu/gpu.h"
#include "triton/core/tritonserver.h"

#include <dlfcn.h>
#include <jansson.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#define WIDTH 16
#define BYTES (WIDTH * sizeof(float))
#define ROUNDS 3
#define MAX_CALLERS 8

typedef struct {
    TRITONSERVER_MemoryType type;
    int64_t id;
} place;

typedef struct {
    void *inputs[2];
    json_t *report;
} round_state;

typedef struct {
    TRITONSERVER_InferenceRequest *request;
    int next_round;
    round_state rounds[ROUNDS];
} caller;

static TRITONSERVER_Server *server;
static TRITONSERVER_ResponseAllocator *allocator;
static char model[64], inputs[16], answer[16], choice[16];
static sem_t finished; /* each final response, and each caller's last release */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void must(TRITONSERVER_Error *err)
{
    if (!err)
        return;
    (void)fprintf(stderr, "embedder: %s\n", TRITONSERVER_ErrorMessage(err));
    abort();
}

static void must_gpu(wk_error *err)
{
    must(err ? TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, err->message) : NULL);
}

static place place_named(const char *name)
{
    if (strncmp(name, "GPU", 3) == 0)
        return (place){TRITONSERVER_MEMORY_GPU, strtol(name + 3, NULL, 10)};
    return (place){strcmp(name, "CPU") ? TRITONSERVER_MEMORY_CPU_PINNED : TRITONSERVER_MEMORY_CPU,
                   0};
}

static json_t *name_of(TRITONSERVER_MemoryType type, int64_t id)
{
    return type == TRITONSERVER_MEMORY_GPU ? json_sprintf("GPU%d", (int)id)
                                           : json_string(TRITONSERVER_MemoryTypeString(type));
}

static void *acquire(place at, size_t size)
{
    void *data = NULL;
    if (at.type == TRITONSERVER_MEMORY_CPU)
        return malloc(size);
    must_gpu(at.type == TRITONSERVER_MEMORY_GPU ? wk_gpu_allocate(at.id, size, &data)
                                                : wk_gpu_allocate_pinned(0, size, &data));
    return data;
}

static void dispose(place at, void *data)
{
    if (at.type == TRITONSERVER_MEMORY_GPU)
        wk_gpu_free(at.id, data);
    else if (at.type == TRITONSERVER_MEMORY_CPU_PINNED)
        wk_gpu_free_pinned(0, data);
    else
        free(data);
}

/* The program's own copies, which the double counts too. */
static _Atomic long own_copies;

static void transfer(place at, void *to, const void *from)
{
    own_copies += at.type == TRITONSERVER_MEMORY_GPU;
    if (at.type == TRITONSERVER_MEMORY_GPU)
        must_gpu(wk_gpu_copy(at.id, to, from, BYTES));
    else
        memcpy(to, from, BYTES);
}

/* Takes value. */
static void record(round_state *round, const char *output, const char *key, json_t *value)
{
    pthread_mutex_lock(&lock);
    if (!json_object_get(round->report, output))
        json_object_set_new(round->report, output, json_object());
    json_object_set_new(json_object_get(round->report, output), key, value);
    pthread_mutex_unlock(&lock);
}

static TRITONSERVER_Error *query(TRITONSERVER_ResponseAllocator *self, void *round,
                                 const char *name, size_t *size, TRITONSERVER_MemoryType *type,
                                 int64_t *id)
{
    (void)self;
    record(round, name, "asked", name_of(*type, *id));
    record(round, name, "bytes", size ? json_integer((json_int_t)*size) : json_null());
    *type = place_named(answer).type;
    *id = place_named(answer).id;
    return strcmp(answer, "fail")
               ? NULL
               : TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, "no idea");
}

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *self, const char *name,
                                    size_t size, TRITONSERVER_MemoryType proposed,
                                    int64_t proposed_id, void *round, void **buffer,
                                    void **buffer_data, TRITONSERVER_MemoryType *type, int64_t *id)
{
    (void)self;
    record(round, name, "proposed", name_of(proposed, proposed_id));
    place at = strcmp(choice, "same") ? place_named(choice) : (place){proposed, proposed_id};
    *buffer = acquire(at, size);
    *buffer_data = NULL;
    *type = at.type;
    *id = at.id;
    return NULL;
}

static TRITONSERVER_Error *release(TRITONSERVER_ResponseAllocator *self, void *buffer,
                                   void *buffer_data, size_t size, TRITONSERVER_MemoryType type,
                                   int64_t id)
{
    (void)self, (void)buffer_data, (void)size;
    dispose((place){type, id}, buffer);
    return NULL;
}

static void read_output(TRITONSERVER_InferenceResponse *response, uint32_t index, void *round)
{
    const char *name;
    TRITONSERVER_DataType datatype;
    const int64_t *shape;
    uint64_t rank;
    const void *data;
    size_t size;
    place at;
    void *buffer_data;
    must(TRITONSERVER_InferenceResponseOutput(response, index, &name, &datatype, &shape, &rank,
                                              &data, &size, &at.type, &at.id, &buffer_data));
    float values[WIDTH];
    json_t *list = json_array();
    if (size == BYTES)
        transfer(at, values, data);
    for (size_t i = 0; size == BYTES && i < WIDTH; i++)
        json_array_append_new(list, json_real(values[i]));
    record(round, name, "values", list);
    record(round, name, "lies", name_of(at.type, at.id));
}

static void on_response(TRITONSERVER_InferenceResponse *response, uint32_t flags, void *round)
{
    uint32_t count = 0;
    TRITONSERVER_Error *err = response ? TRITONSERVER_InferenceResponseError(response) : NULL;
    if (err)
        record(round, "error", "message", json_string(TRITONSERVER_ErrorMessage(err)));
    else if (response)
        must(TRITONSERVER_InferenceResponseOutputCount(response, &count));
    for (uint32_t i = 0; i < count; i++)
        read_output(response, i, round);
    if (err)
        TRITONSERVER_ErrorDelete(err);
    must(TRITONSERVER_InferenceResponseDelete(response));
    if (flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        sem_post(&finished);
}

static void submit(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *data)
{
    caller *self = data;
    (void)flags;
    if (self->next_round == ROUNDS) {
        sem_post(&finished);
        return;
    }
    round_state *round = &self->rounds[self->next_round++];
    must(TRITONSERVER_InferenceRequestRemoveAllInputs(request));
    must(TRITONSERVER_InferenceRequestRemoveAllRequestedOutputs(request));
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "INPUT1" : "INPUT0";
        must(TRITONSERVER_InferenceRequestAddInput(request, name, TRITONSERVER_TYPE_FP32,
                                                   (int64_t[]){1, WIDTH}, 2));
        must(TRITONSERVER_InferenceRequestAppendInputData(request, name, round->inputs[i], BYTES,
                                                          place_named(inputs).type,
                                                          place_named(inputs).id));
    }
    must(TRITONSERVER_InferenceRequestSetResponseCallback(request, allocator, round, on_response,
                                                          round));
    must(TRITONSERVER_ServerInferAsync(server, request, NULL));
}

/* Round N of a trial, counted through all callers, has 100 N + i in INPUT0 and 2 i in INPUT1. */
static void prepare(caller *self, int number, json_t *reports)
{
    *self = (caller){0};
    for (int r = 0; r < ROUNDS; r++) {
        self->rounds[r].report = json_object();
        json_array_append_new(reports, self->rounds[r].report);
        for (int input = 0; input < 2; input++) {
            float values[WIDTH];
            for (int i = 0; i < WIDTH; i++)
                values[i] = (float)(input ? 2 * i : 100 * (number * ROUNDS + r) + i);
            self->rounds[r].inputs[input] = acquire(place_named(inputs), BYTES);
            transfer(place_named(inputs), self->rounds[r].inputs[input], values);
        }
    }
    must(TRITONSERVER_InferenceRequestNew(&self->request, server, model, -1));
    must(TRITONSERVER_InferenceRequestSetReleaseCallback(self->request, submit, self));
}

/* 0 with a real driver. */
static long copies_by_whelk(void)
{
    const char *path = getenv("WHELK_CUDA_LIBRARY");
    void *symbol = path ? dlsym(dlopen(path, RTLD_NOW), "double_count") : NULL;
    double_counts (*count)(void);
    memcpy((void *)&count, (void *)&symbol, sizeof symbol);
    return symbol ? count().copies - own_copies : 0;
}

static void run_trial(int caller_count)
{
    must(TRITONSERVER_ResponseAllocatorNew(&allocator, allocate, release, NULL));
    if (strcmp(answer, "none") != 0)
        must(TRITONSERVER_ResponseAllocatorSetQueryFunction(allocator, query));
    caller callers[MAX_CALLERS];
    json_t *reports = json_array();
    for (int i = 0; i < caller_count; i++)
        prepare(&callers[i], i, reports);
    long before = copies_by_whelk();
    for (int i = 0; i < caller_count; i++)
        submit(callers[i].request, 0, &callers[i]);
    for (int i = 0; i < caller_count * (ROUNDS + 1); i++)
        sem_wait(&finished);

    json_t *trial =
        json_pack("{so si}", "rounds", reports, "copies", (int)(copies_by_whelk() - before));
    json_dumpf(trial, stdout, JSON_COMPACT);
    (void)putchar('\n');
    (void)fflush(stdout);
    json_decref(trial);
    for (int i = 0; i < caller_count; i++) {
        must(TRITONSERVER_InferenceRequestDelete(callers[i].request));
        for (int j = 0; j < 2 * ROUNDS; j++)
            dispose(place_named(inputs), callers[i].rounds[j / 2].inputs[j % 2]);
    }
    must(TRITONSERVER_ResponseAllocatorDelete(allocator));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    TRITONSERVER_ServerOptions *options;
    must(TRITONSERVER_ServerOptionsNew(&options));
    must(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, argv[1]));
    must(TRITONSERVER_ServerOptionsSetStrictModelConfig(options, false));
    must(TRITONSERVER_ServerOptionsSetLogVerbose(options, 1));
    must(TRITONSERVER_ServerOptionsSetCacheConfig(options, "local", "{\"size\": 1000000}"));
    if (argc > 2)
        must(TRITONSERVER_ServerOptionsSetCudaMemoryPoolByteSize(options, 0,
                                                                 strtoull(argv[2], NULL, 10)));
    must(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));
    sem_init(&finished, 0, 0);
    for (char count[2];
         scanf("%63s %15s %15s %15s %1s", model, inputs, answer, choice, count) == 5;)
        run_trial(WK_MIN(*count - '0', MAX_CALLERS));
    must(TRITONSERVER_ServerDelete(server));
    return EXIT_SUCCESS;
}
