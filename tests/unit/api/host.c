/* host.c: a program that embeds the library, and checks that its process is left as it was.
 *
 *   api_host REPOSITORY SIGCHLD [MODEL [INPUT TYPE ROWS COLUMNS FILE]... --]...
 *
 * Twice over, it starts two servers and sends each request to both. SIGCHLD is "default" or
 * "ignored". A model's first output is added to the file MODEL.out, and an error to MODEL.err. */
#include "triton/core/tritonserver.h"

#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 2
#define MAX_INPUTS 4
#define MAX_BYTES 4096

typedef struct {
    void (*handlers[NSIG])(int);
    bool is_blocked[NSIG];
    bool is_pending[NSIG];
} signals;

static sem_t events;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "api_host: %s\n", complaint);
    exit(EXIT_FAILURE);
}

static void must(TRITONSERVER_Error *err)
{
    require(!err, err ? TRITONSERVER_ErrorMessage(err) : "");
}

static signals signals_now(void)
{
    signals now = {0};
    sigset_t blocked, pending;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        now.handlers[number] = action.sa_handler;
        now.is_blocked[number] = sigismember(&blocked, number) == 1;
        now.is_pending[number] = sigismember(&pending, number) == 1;
    }
    return now;
}

static void require_same(const signals *before)
{
    signals now = signals_now();
    for (int number = 1; number < NSIG; number++)
        require(now.handlers[number] == before->handlers[number] &&
                    now.is_blocked[number] == before->is_blocked[number] && !now.is_pending[number],
                strsignal(number));
}

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                    size_t size, TRITONSERVER_MemoryType type, int64_t type_id,
                                    void *data, void **buffer, void **buffer_data,
                                    TRITONSERVER_MemoryType *actual_type, int64_t *actual_type_id)
{
    (void)allocator, (void)name, (void)type, (void)type_id, (void)data;
    *buffer = *buffer_data = malloc(size + 1);
    *actual_type = TRITONSERVER_MEMORY_CPU;
    *actual_type_id = 0;
    return NULL;
}

static TRITONSERVER_Error *free_buffer(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                       void *buffer_data, size_t size, TRITONSERVER_MemoryType type,
                                       int64_t type_id)
{
    (void)allocator, (void)buffer_data, (void)size, (void)type, (void)type_id;
    free(buffer);
    return NULL;
}

static void append(const char *model, const char *ending, const void *bytes, size_t size)
{
    char path[256];
    snprintf(path, sizeof path, "%s.%s", model, ending);
    FILE *file = fopen(path, "ae");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, path);
}

static void on_response(TRITONSERVER_InferenceResponse *response, uint32_t flags, void *model)
{
    require(flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL, "a response that is not final");
    TRITONSERVER_Error *err = TRITONSERVER_InferenceResponseError(response);
    if (err) {
        const char *message = TRITONSERVER_ErrorMessage(err);
        append(model, "err", message, strlen(message));
        TRITONSERVER_ErrorDelete(err);
    } else {
        const void *bytes;
        size_t size;
        must(TRITONSERVER_InferenceResponseOutput(
            response, 0, &(const char *){NULL}, &(TRITONSERVER_DataType){0},
            &(const int64_t *){NULL}, &(uint64_t){0}, &bytes, &size, &(TRITONSERVER_MemoryType){0},
            &(int64_t){0}, &(void *){NULL}));
        append(model, "out", bytes, size);
    }
    must(TRITONSERVER_InferenceResponseDelete(response));
    sem_post(&events);
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *data)
{
    (void)flags, (void)data;
    must(TRITONSERVER_InferenceRequestDelete(request));
    sem_post(&events);
}

static void add_input(TRITONSERVER_InferenceRequest *request, char **words, char *bytes)
{
    int64_t shape[] = {strtoll(words[2], NULL, 10), strtoll(words[3], NULL, 10)};
    FILE *file = fopen(words[4], "re");
    require(file, words[4]);
    size_t size = fread(bytes, 1, MAX_BYTES, file);
    fclose(file);
    must(TRITONSERVER_InferenceRequestAddInput(request, words[0],
                                               TRITONSERVER_StringToDataType(words[1]), shape, 2));
    must(TRITONSERVER_InferenceRequestAppendInputData(request, words[0], bytes, size,
                                                      TRITONSERVER_MEMORY_CPU, 0));
}

/* Returns the words of the next request. */
static char **infer(TRITONSERVER_Server *server, TRITONSERVER_ResponseAllocator *allocator,
                    char **words)
{
    static char inputs[MAX_INPUTS][MAX_BYTES];
    char *model = *words++;
    TRITONSERVER_InferenceRequest *request;
    must(TRITONSERVER_InferenceRequestNew(&request, server, model, -1));
    for (int i = 0; *words && strcmp(*words, "--") != 0; i++, words += 5)
        add_input(request, words, inputs[i]);
    must(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, NULL));
    must(TRITONSERVER_InferenceRequestSetResponseCallback(request, allocator, NULL, on_response,
                                                          model));
    must(TRITONSERVER_ServerInferAsync(server, request, NULL));
    sem_wait(&events);
    sem_wait(&events);
    return *words ? words + 1 : words;
}

int main(int argc, char **argv)
{
    require(argc > 2, "too few arguments");
    signal(SIGPIPE, SIG_DFL);
    signal(SIGCHLD, strcmp(argv[2], "ignored") == 0 ? SIG_IGN : SIG_DFL);
    const signals before = signals_now();
    sem_init(&events, 0, 0);
    TRITONSERVER_ServerOptions *options;
    TRITONSERVER_ResponseAllocator *allocator;
    must(TRITONSERVER_ServerOptionsNew(&options));
    must(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, argv[1]));
    must(TRITONSERVER_ServerOptionsSetLogVerbose(options, 1));
    must(TRITONSERVER_ResponseAllocatorNew(&allocator, allocate, free_buffer, NULL));
    for (int round = 0; round < ROUNDS; round++) {
        TRITONSERVER_Server *servers[2];
        for (int i = 0; i < 2; i++)
            must(TRITONSERVER_ServerNew(&servers[i], options));
        /* The second serves after the first has gone. */
        for (int i = 0; i < 2; i++) {
            for (char **words = argv + 3; *words;)
                words = infer(servers[i], allocator, words);
            require_same(&before);
            must(TRITONSERVER_ServerDelete(servers[i]));
        }
    }
    must(TRITONSERVER_ResponseAllocatorDelete(allocator));
    must(TRITONSERVER_ServerOptionsDelete(options));
    require_same(&before);
    return EXIT_SUCCESS;
}
