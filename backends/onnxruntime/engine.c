/* engine.c: opens ONNX Runtime and binds the calls of ort_api.h. */
#include "onnxruntime/engine.h"

#include "base/cpu.h"
#include "kit/library.h"
#include "onnxruntime/helper.h"

#include <dlfcn.h>
#include <stdio.h>

#define TELEMETRY_VARIABLE "ORT_DISABLE_TELEMETRY"

static const wk_library_spec library_spec = {
    .title = "ONNX Runtime",
    .backend = "onnxruntime",
    .file = "libonnxruntime.so",
    .soname = "libonnxruntime.so.1",
    .variable = "WHELK_ONNXRUNTIME_LIBRARY",
    .in_wheel = "onnxruntime/capi",
    .installer = "pip install --upgrade onnxruntime",
};

#define ELEMENT_TYPE_ROW(ours, theirs, value) [WK_TYPE_##ours] = (value),
static const wk_ort_enum element_types[WK_TYPE_COUNT] = {WK_ORT_ELEMENT_TYPES(ELEMENT_TYPE_ROW)};

wk_ort_enum wk_ort_element_type(wk_type type)
{
    return element_types[type];
}

wk_type wk_ort_wire_type(wk_ort_enum element_type)
{
    for (size_t type = 0; type < WK_TYPE_COUNT; type++)
        if (element_types[type] == element_type)
            return (wk_type)type;
    return WK_TYPE_INVALID;
}

wk_error *wk_ort_status_take(const wk_ort_engine *engine, OrtStatus *status)
{
    wk_ort_enum code = engine->api.GetErrorCode(status);
    wk_str message = wk_str_trim(wk_str_of(engine->api.GetErrorMessage(status)));
    wk_error *err = wk_errorf(code == WK_ORT_INVALID_ARGUMENT ? WK_INVALID_ARG : WK_INTERNAL,
                              "onnx runtime error %u: %.*s", code, (int)message.len, message.ptr);
    engine->api.ReleaseStatus(status);
    return err;
}

/* The newest API of ours that a release such as "1.17.3" has, or 0. Asking the engine for one that
 * it lacks would make it print to standard error. */
static uint32_t api_of_release(const char *release)
{
    wk_str rest = wk_str_of(release);
    uint64_t major = 0;
    uint64_t minor = 0;
    if (!wk_str_to_u64(wk_str_cut(&rest, '.'), &major) ||
        !wk_str_to_u64(wk_str_cut(&rest, '.'), &minor) || major == 0)
        return 0;
    if (major > 1 || minor >= WK_ORT_NEWEST_API)
        return WK_ORT_NEWEST_API;
    return minor >= WK_ORT_OLDEST_API ? WK_ORT_OLDEST_API : 0;
}

static void bind_calls(wk_ort_api *api, void *const *slots, uint32_t version)
{
#define BIND(slot, result, name, parameters) memcpy(&api->name, &slots[slot], sizeof api->name);
    WK_ORT_CALLS(BIND)
    if (version == WK_ORT_NEWEST_API) {
        WK_ORT_NEWER_CALLS(BIND)
    }
}

static void forward_log(void *param, wk_ort_enum severity, const char *category, const char *log_id,
                        const char *location, const char *message)
{
    (void)param;
    (void)category;
    (void)location;
    TRITONSERVER_LogLevel level = severity > WK_ORT_LOG_WARNING    ? TRITONSERVER_LOG_ERROR
                                  : severity == WK_ORT_LOG_WARNING ? TRITONSERVER_LOG_WARN
                                                                   : TRITONSERVER_LOG_VERBOSE;
    wk_host_log(level, __FILE__, __LINE__, "ONNX Runtime%s%s: %s", *log_id ? ", " : "", log_id,
                message);
}

/* A pool of N has N - 1 threads, since the caller works too. A caller takes back the work that a
 * busy thread has not begun, so one model never waits in the pool for another. */
static wk_error *create_env(wk_ort_engine *engine, const wk_ort_engine_config *config,
                            OrtThreadingOptions *threading)
{
    int intra = config->intra_op_threads > 0 ? config->intra_op_threads : engine->cpu_budget;
    int inter = WK_MAX(config->inter_op_threads, 1);
    if (config->sharing == WK_ORT_SHARE_NEVER) {
        if (config->intra_op_threads > 0 || config->inter_op_threads > 0)
            WK_HOST_LOG(WARN,
                        "backend 'onnxruntime': the settings intra_op_thread_count and "
                        "inter_op_thread_count have no effect without the global thread pool");
        intra = inter = 1;
    }
    WK_TRY(WK_ORT(engine, SetGlobalIntraOpNumThreads(threading, intra)));
    WK_TRY(WK_ORT(engine, SetGlobalInterOpNumThreads(threading, inter)));
    WK_TRY(WK_ORT(engine, SetGlobalSpinControl(threading, 0)));

    wk_ort_enum severity =
        TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE) ? WK_ORT_LOG_INFO : WK_ORT_LOG_WARNING;
    WK_TRY(WK_ORT(engine, CreateEnvWithCustomLoggerAndGlobalThreadPools(
                              forward_log, NULL, severity, "", threading, &engine->env)));
    WK_TRY(WK_ORT(engine, DisableTelemetryEvents(engine->env)));
    bool has_lone_helper = intra == 2 && engine->cpu_budget == 2 && engine->api.RunAsync;
    return has_lone_helper ? wk_ort_helper_new(engine, &engine->helper) : NULL;
}

static wk_error *start(wk_ort_engine *engine, const wk_ort_engine_config *config)
{
    OrtThreadingOptions *threading = NULL;
    WK_TRY(WK_ORT(engine, CreateThreadingOptions(&threading)));
    wk_error *err = create_env(engine, config, threading);
    engine->api.ReleaseThreadingOptions(threading);
    WK_TRY(err);
    WK_TRY(WK_ORT(engine, GetAllocatorWithDefaultOptions(&engine->allocator)));
    return WK_ORT(engine, CreateCpuMemoryInfo(WK_ORT_DEVICE_ALLOCATOR, WK_ORT_DEFAULT_MEMORY,
                                              &engine->host_memory));
}

static wk_error *bind_and_start(wk_ort_engine *engine, const wk_ort_engine_config *config,
                                const wk_library *library)
{
    const wk_ort_base *(*get_base)(void) =
        (const wk_ort_base *(*)(void))dlsym(library->handle, "OrtGetApiBase");
    if (!get_base)
        return wk_errorf(WK_UNAVAILABLE, "'%s' is not ONNX Runtime: it has no OrtGetApiBase",
                         library->path);
    const char *release = get_base()->GetVersionString();
    uint32_t version = api_of_release(release);
    void *const *slots = version ? get_base()->GetApi(version) : NULL;
    if (!slots)
        return wk_errorf(WK_UNAVAILABLE,
                         "'%s' is ONNX Runtime %s; expected 1.%d or later. Install it with `%s`",
                         library->path, release, WK_ORT_OLDEST_API, library_spec.installer);
    WK_HOST_LOG(INFO, "using ONNX Runtime %s from %s", release, library->path);
    snprintf(engine->name, sizeof engine->name, "ONNX Runtime %s", release);
    bind_calls(&engine->api, slots, version);
    return start(engine, config);
}

wk_error *wk_ort_engine_open(const wk_ort_engine_config *config, const char *backend_folder,
                             wk_ort_engine **out)
{
    /* Recent engines start their uploader with the environment, before any call could stop it. */
    const char *disabled = getenv(TELEMETRY_VARIABLE);
    if ((!disabled || strcmp(disabled, "1") != 0) && setenv(TELEMETRY_VARIABLE, "1", 1) != 0)
        return wk_error_no_memory();
    wk_ort_engine *engine = wk_zalloc(sizeof *engine);
    if (!engine)
        return wk_error_no_memory();
    engine->sharing = config->sharing;
    engine->cpu_budget = (int)wk_cpu_budget();

    wk_library library = {0};
    wk_error *err = wk_library_open(&library_spec, config->library, backend_folder, &library);
    if (!err)
        err = bind_and_start(engine, config, &library);
    free(library.path);
    if (err) {
        wk_ort_engine_close(engine);
        return err;
    }
    *out = engine;
    return NULL;
}

void wk_ort_engine_close(wk_ort_engine *engine)
{
    if (!engine)
        return;
    wk_ort_helper_free(engine->helper);
    if (engine->host_memory)
        engine->api.ReleaseMemoryInfo(engine->host_memory);
    if (engine->env)
        engine->api.ReleaseEnv(engine->env);
    free(engine);
}
