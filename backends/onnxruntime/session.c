/* session.c: turns a model's config into the engine's options, and loads its file. */
#include "onnxruntime/session.h"

#include "base/file.h"
#include "base/stub_file.h"
#include "kit/settings.h"
#include "onnxruntime/control_flow.h"
#include "onnxruntime/external_data.h"
#include "onnxruntime/providers.h"

#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include <inttypes.h>
#include <malloc.h>

#define SHRINKAGE_KEY "memory.enable_memory_arena_shrinkage"
#define INITIALIZERS_KEY "session.use_device_allocator_for_initializers"
#define MODEL_MAX_BYTES ((size_t)INT32_MAX) /* protobuf's limit */

typedef struct {
    int intra_op_threads; /* 0 or less if the model leaves it open */
    int inter_op_threads;
    int execution_mode;
    int memory_arena;
    int memory_pattern;
    int initializers_outside_arena;
    const char *arenas_to_shrink;
    int maps_external_data;
} parameters;

static const parameters usual_wish = {
    .memory_arena = true, .memory_pattern = true, .arenas_to_shrink = ""};

#define FILE_PARAMETERS 1 /* the first rows, which mean nothing to a graph in memory */
static const wk_setting parameter_table[] = {
    {.name = "map_external_data",
     .kind = WK_SETTING_SWITCH,
     .offset = offsetof(parameters, maps_external_data)},
    {.name = "intra_op_thread_count",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(parameters, intra_op_threads),
     .min = -1,
     .max = WK_ORT_MAX_THREADS},
    {.name = "inter_op_thread_count",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(parameters, inter_op_threads),
     .min = -1,
     .max = WK_ORT_MAX_THREADS},
    {.name = "execution_mode",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(parameters, execution_mode),
     .min = WK_ORT_SEQUENTIAL,
     .max = WK_ORT_PARALLEL},
    {.name = "enable_mem_arena",
     .kind = WK_SETTING_SWITCH,
     .offset = offsetof(parameters, memory_arena)},
    {.name = "enable_mem_pattern",
     .kind = WK_SETTING_SWITCH,
     .offset = offsetof(parameters, memory_pattern)},
    {.name = INITIALIZERS_KEY,
     .kind = WK_SETTING_SWITCH,
     .offset = offsetof(parameters, initializers_outside_arena)},
    {.name = SHRINKAGE_KEY,
     .kind = WK_SETTING_TEXT,
     .offset = offsetof(parameters, arenas_to_shrink)},
    {.is_own = wk_ort_is_cuda_parameter},
};

static const struct {
    int64_t level;
    wk_ort_enum optimization;
} graph_levels[] = {
    {-1, WK_ORT_OPTIMIZE_BASIC},
    {0, WK_ORT_OPTIMIZE_ALL},
    {1, WK_ORT_OPTIMIZE_EXTENDED},
    {2, WK_ORT_OPTIMIZE_NONE},
};

static wk_ort_enum optimization_of(const wk_hosted_model *model)
{
    const json_t *optimization = json_object_get(model->config, "optimization");
    int64_t level = wk_json_number(json_object_get(optimization, "graph"), "level");
    for (size_t i = 0; i < WK_COUNT_OF(graph_levels); i++)
        if (graph_levels[i].level == level)
            return graph_levels[i].optimization;
    WK_HOST_LOG(WARN,
                "model '%s': optimization.graph.level %" PRId64 " has no effect; expected -1 to 2",
                model->name, level);
    return WK_ORT_OPTIMIZE_ALL;
}

static wk_error *set_threads(wk_ort_session *session, const wk_hosted_model *model,
                             const parameters *wish, OrtSessionOptions *options)
{
    const wk_ort_engine *engine = session->engine;
    bool parallel = wish->execution_mode == WK_ORT_PARALLEL;
    if (engine->sharing == WK_ORT_SHARE_ALWAYS) {
        if (wish->intra_op_threads > 0 || wish->inter_op_threads > 0)
            WK_HOST_LOG(WARN,
                        "model '%s': intra_op_thread_count and inter_op_thread_count have no "
                        "effect with enable-global-threadpool",
                        model->name);
        return WK_ORT(engine, DisablePerSessionThreads(options));
    }
    if (wish->inter_op_threads > 1 && !parallel)
        WK_HOST_LOG(WARN,
                    "model '%s': inter_op_thread_count has no effect unless execution_mode is 1",
                    model->name);
    if (engine->sharing == WK_ORT_SHARE_BY_DEFAULT && wish->intra_op_threads <= 0 && !parallel)
        return WK_ORT(engine, DisablePerSessionThreads(options));

    int intra = wish->intra_op_threads > 0 ? wish->intra_op_threads : engine->cpu_budget;
    int inter = wish->inter_op_threads > 0 ? wish->inter_op_threads : engine->cpu_budget;
    int most = parallel ? WK_MAX(intra, inter) : intra;
    session->has_own_threads = most > 1;
    if (most > engine->cpu_budget)
        WK_HOST_LOG(WARN, "model '%s' asks for %d threads, but the process may use only %d CPUs",
                    model->name, most, engine->cpu_budget);
    WK_TRY(WK_ORT(engine, SetIntraOpNumThreads(options, intra)));
    WK_TRY(WK_ORT(engine, SetInterOpNumThreads(options, inter)));
    WK_TRY(WK_ORT(engine, AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0")));
    return WK_ORT(engine, AddSessionConfigEntry(options, "session.inter_op.allow_spinning", "0"));
}

/* A relative name is looked for in the model's folder first, and then by the system's loader. */
static wk_error *add_custom_operators(const wk_ort_engine *engine, const wk_hosted_model *model,
                                      OrtSessionOptions *options)
{
    const json_t *files =
        json_object_get(json_object_get(model->config, "model_operations"), "op_library_filename");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = json_string_value(json_array_get(files, i));
        char *own = wk_strf("%s/%s", model->folder, name);
        if (!own)
            return wk_error_no_memory();
        const char *path = *name != '/' && wk_path_exists(own) ? own : name;
        wk_error *err = WK_ORT(engine, RegisterCustomOpsLibrary_V2(options, path));
        free(own);
        WK_TRY(wk_error_append(err, " (op_library_filename '%s')", name));
    }
    return NULL;
}

static wk_error *set_options(wk_ort_session *session, const wk_hosted_model *model,
                             const parameters *wish, OrtSessionOptions *options)
{
    const wk_ort_engine *engine = session->engine;
    if (session->is_on_gpu) {
        WK_TRY(wk_ort_add_providers(engine, model, session->gpu, options));
        WK_TRY(WK_ORT(engine,
                      CreateMemoryInfo(WK_ORT_GPU_MEMORY, WK_ORT_DEVICE_ALLOCATOR, session->gpu,
                                       WK_ORT_DEFAULT_MEMORY, &session->gpu_memory)));
    }
    WK_TRY(WK_ORT(engine, SetSessionLogId(options, model->name)));
    WK_TRY(WK_ORT(engine, SetSessionGraphOptimizationLevel(options, optimization_of(model))));
    WK_TRY(WK_ORT(engine, SetSessionExecutionMode(options, (wk_ort_enum)wish->execution_mode)));
    if (!wish->memory_arena)
        WK_TRY(WK_ORT(engine, DisableCpuMemArena(options)));
    if (!wish->memory_pattern)
        WK_TRY(WK_ORT(engine, DisableMemPattern(options)));
    if (wish->initializers_outside_arena)
        WK_TRY(WK_ORT(engine, AddSessionConfigEntry(options, INITIALIZERS_KEY, "1")));
    WK_TRY(set_threads(session, model, wish, options));
    return add_custom_operators(engine, model, options);
}

/* The engine would fail every run over an arena that the session lacks. A GPU's is left to the
 * session on that GPU. */
static wk_error *shrink_arenas(const wk_ort_session *session, const wk_hosted_model *model,
                               const parameters *wish)
{
    bool on_cpu = false;
    bool on_gpu = false;
    for (wk_str rest = wk_str_of(wish->arenas_to_shrink); rest.len;) {
        wk_str arena = wk_str_trim(wk_str_cut(&rest, ';'));
        wk_str number = arena;
        wk_str kind = wk_str_cut(&number, ':');
        uint64_t id = 0;
        bool is_valid = !number.len || (wk_str_to_u64(number, &id) && id < 64);
        if (is_valid && wish->memory_arena && wk_str_eq(kind, WK_STR("cpu")) && id == 0)
            on_cpu = true;
        else if (is_valid && wk_str_eq(kind, WK_STR("gpu")) &&
                 (wk_hosted_model_gpus(model) >> id & 1))
            on_gpu |= session->is_on_gpu && id == (uint64_t)session->gpu;
        else
            WK_HOST_LOG(WARN,
                        "model '%s': '%.*s' in " SHRINKAGE_KEY
                        " has no effect; there is no such arena",
                        model->name, WK_STR_ARG(arena));
    }
    char arenas[32] = "cpu:0";
    if (on_gpu)
        (void)snprintf(arenas, sizeof arenas, "%sgpu:%d", on_cpu ? "cpu:0;" : "", session->gpu);
    if (!on_cpu && !on_gpu)
        return NULL;
    return WK_ORT(session->engine, AddRunConfigEntry(session->run_options, SHRINKAGE_KEY, arenas));
}

static wk_error *create_run_options(wk_ort_session *session, const wk_hosted_model *model,
                                    const parameters *wish)
{
    const wk_ort_engine *engine = session->engine;
    WK_TRY(WK_ORT(engine, CreateRunOptions(&session->run_options)));
    /* A run's error goes to its caller. Logged as well, it would let any caller flood the log. */
    if (!TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE))
        WK_TRY(WK_ORT(engine,
                      RunOptionsSetRunLogSeverityLevel(session->run_options, WK_ORT_LOG_FATAL)));
    return shrink_arenas(session, model, wish);
}

/* Takes err. */
static wk_error *explain_failed_load(wk_error *err, const char *path)
{
    if (!strstr(err->message, path))
        err = wk_error_append(err, " (in '%s')", path);
    wk_stub_kind stub = wk_stub_kind_of(path);
    if (stub == WK_STUB_EMPTY)
        err = wk_error_append(err, " The file is empty.");
    else if (stub == WK_STUB_LFS_POINTER)
        err = wk_error_append(err, " The file is a Git LFS pointer: run `git lfs pull`.");
    return err;
}

/* A twin of a session with threads of its own would have as many again. */
static void prepare_twins(wk_ort_session *session, wk_str onnx)
{
    if (!session->is_on_gpu && !session->has_own_threads)
        wk_ort_twins_keep_graph(&session->twins, session->engine, onnx);
}

/* Read, not mapped, since the file may be cut short meanwhile. Why one cannot be read is for the
 * engine to say. */
static wk_error *survey(wk_ort_session *session, const char *path, const parameters *wish,
                        wk_onnx_external_data *data, OrtSessionOptions *options)
{
    wk_buf content = {0};
    wk_error *unread = wk_file_read(path, MODEL_MAX_BYTES, &content);
    wk_error *err = NULL;
    session->runs_straight = !unread && wk_onnx_runs_straight(wk_buf_str(&content));
    if (session->runs_straight)
        prepare_twins(session, wk_buf_str(&content));
    if (!unread && !wish->maps_external_data)
        err = wk_onnx_external_data_supply(data, session->engine, wk_buf_str(&content), path,
                                           options);
    wk_error_free(unread);
    wk_buf_fini(&content);
    return err;
}

static wk_error *load(wk_ort_session *session, const wk_hosted_model *model, const parameters *wish,
                      OrtSessionOptions *options)
{
    const wk_ort_engine *engine = session->engine;
    char *path = NULL;
    WK_TRY(wk_hosted_model_file(model, "model.onnx", &path));
    wk_onnx_external_data data = {0};
    wk_error *err = survey(session, path, wish, &data, options);
    if (!err)
        err = WK_ORT(engine, CreateSession(engine->env, path, options, &session->handle));
    if (err)
        err = explain_failed_load(err, path);
    wk_onnx_external_data_fini(&data);
    free(path);
    malloc_trim(0); /* loading frees several copies of the weights, which malloc would keep */
    return err;
}

wk_error *wk_ort_session_init(wk_ort_session *session, const wk_ort_engine *engine,
                              const wk_hosted_model *model)
{
    session->engine = engine;
    parameters wish = usual_wish;
    wish.maps_external_data = !WHELK_ModelMayBeReloaded || !WHELK_ModelMayBeReloaded(model->handle);
    WK_TRY(wk_settings_of_model(model, parameter_table, &wish));
    WK_TRY(create_run_options(session, model, &wish));

    OrtSessionOptions *options = NULL;
    WK_TRY(WK_ORT(engine, CreateSessionOptions(&options)));
    wk_error *err = set_options(session, model, &wish, options);
    if (!err)
        err = load(session, model, &wish, options);
    wk_ort_twins_take_options(&session->twins, engine, options);
    return err;
}

static wk_error *load_from(wk_ort_session *session, const wk_ort_engine *engine,
                           const wk_hosted_model *model, const parameters *wish, wk_str onnx)
{
    session->engine = engine;
    WK_TRY(create_run_options(session, model, wish));

    OrtSessionOptions *options = NULL;
    WK_TRY(WK_ORT(engine, CreateSessionOptions(&options)));
    wk_error *err = set_options(session, model, wish, options);
    prepare_twins(session, onnx);
    if (!err)
        err = WK_ORT(engine, CreateSessionFromArray(engine->env, onnx.ptr, onnx.len, options,
                                                    &session->handle));
    wk_ort_twins_take_options(&session->twins, engine, options);
    return err;
}

wk_error *wk_ort_session_init_translated(wk_ort_session *session, const wk_ort_engine *engine,
                                         const wk_hosted_model *model, wk_str onnx)
{
    parameters wish = usual_wish;
    WK_TRY(wk_settings_of_model(model, parameter_table + FILE_PARAMETERS, &wish));
    return load_from(session, engine, model, &wish, onnx);
}

wk_error *wk_ort_session_init_from(wk_ort_session *session, const wk_ort_engine *engine,
                                   const wk_hosted_model *model, wk_str onnx, bool is_light)
{
    parameters wish = usual_wish;
    if (is_light && engine->sharing != WK_ORT_SHARE_ALWAYS)
        wish.intra_op_threads = 1;
    return load_from(session, engine, model, &wish, onnx);
}

void wk_ort_session_fini(wk_ort_session *session)
{
    wk_ort_twins_fini(&session->twins, session->engine);
    if (session->run_options)
        session->engine->api.ReleaseRunOptions(session->run_options);
    if (session->handle)
        session->engine->api.ReleaseSession(session->handle);
    if (session->gpu_memory)
        session->engine->api.ReleaseMemoryInfo(session->gpu_memory);
}
