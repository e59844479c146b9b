/* engine.c: ONNX Runtime alone, on the calling thread, with every value made once beforehand.
 * Threads share one session, or each has its own. */
#include "caller.h"

#include "onnxruntime/ort_api.h"

#include <dlfcn.h>
#include <string.h>

#define INT32_ELEMENTS 6

static wk_ort_api api;
static OrtEnv *env;
static const char *model_file;
static OrtSession *shared;

typedef struct {
    OrtSession *session;
    OrtValue *values[4];
} state;

static void must(OrtStatus *status)
{
    if (status)
        fail(api.GetErrorMessage(status));
}

static void run(caller *self)
{
    state *own = (void *)self->state;
    must(api.Run(own->session, NULL, names, (const OrtValue *const *)own->values, 2, names + 2, 2,
                 own->values + 2));
}

static void open_engine(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "OrtGetApiBase") : NULL;
    if (!symbol)
        fail(dlerror());
    const wk_ort_base *(*get_base)(void);
    memcpy((void *)&get_base, (void *)&symbol, sizeof symbol);
    void *const *table = (void *const *)get_base()->GetApi(WK_ORT_OLDEST_API);
#define TAKE(slot, result, name, parameters)                                                       \
    memcpy((void *)&api.name, (const void *)&table[slot], sizeof *table);
    WK_ORT_CALLS(TAKE)
}

static OrtSession *new_session(void)
{
    OrtSessionOptions *options;
    OrtSession *session;
    must(api.CreateSessionOptions(&options));
    must(api.DisablePerSessionThreads(options));
    must(api.CreateSession(env, model_file, options, &session));
    return session;
}

static void start(const char *file, const char *library)
{
    OrtThreadingOptions *threads;
    model_file = file;
    open_engine(library);
    must(api.CreateThreadingOptions(&threads));
    must(api.SetGlobalIntraOpNumThreads(threads, 1));
    must(api.SetGlobalInterOpNumThreads(threads, 1));
    must(api.CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, WK_ORT_LOG_FATAL, "bench",
                                                           threads, &env));
    must(api.DisableTelemetryEvents(env));
}

static void start_shared(const char *file, const char *library)
{
    start(file, library);
    shared = new_session();
}

static void prepare(caller *self)
{
    state *own = (void *)self->state;
    OrtMemoryInfo *memory;
    own->session = shared ? shared : new_session();
    must(api.CreateCpuMemoryInfo(WK_ORT_DEVICE_ALLOCATOR, WK_ORT_DEFAULT_MEMORY, &memory));
    for (int i = 0; i < 4; i++)
        must(api.CreateTensorWithDataAsOrtValue(memory, self->tensors[i], sizeof self->tensors[i],
                                                shape, 2, INT32_ELEMENTS, &own->values[i]));
}

const way through_one_session = {"engine", start_shared, prepare, run};
const way through_own_sessions = {"engine-sessions", start, prepare, run};
