/* engine.c: ONNX Runtime alone, on one thread, with every value made once beforehand. */
#include "caller.h"

#include "onnxruntime/ort_api.h"

#include <dlfcn.h>
#include <string.h>

#define INT32_ELEMENTS 6

static wk_ort_api api;
static OrtSession *session;
static OrtValue *values[4];

static void must(OrtStatus *status)
{
    if (status)
        fail(api.GetErrorMessage(status));
}

static void run(void)
{
    must(api.Run(session, NULL, names, (const OrtValue *const *)values, 2, names + 2, 2,
                 values + 2));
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

call_once *through_the_engine(const char *model_file, const char *library)
{
    OrtThreadingOptions *threads;
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtMemoryInfo *memory;
    open_engine(library);
    must(api.CreateThreadingOptions(&threads));
    must(api.SetGlobalIntraOpNumThreads(threads, 1));
    must(api.SetGlobalInterOpNumThreads(threads, 1));
    must(api.CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, WK_ORT_LOG_FATAL, "bench",
                                                           threads, &env));
    must(api.DisableTelemetryEvents(env));
    must(api.CreateSessionOptions(&options));
    must(api.DisablePerSessionThreads(options));
    must(api.CreateSession(env, model_file, options, &session));
    must(api.CreateCpuMemoryInfo(WK_ORT_DEVICE_ALLOCATOR, WK_ORT_DEFAULT_MEMORY, &memory));
    for (int i = 0; i < 4; i++)
        must(api.CreateTensorWithDataAsOrtValue(memory, tensors[i], sizeof tensors[i], shape, 2,
                                                INT32_ELEMENTS, &values[i]));
    return run;
}
