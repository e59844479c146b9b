/* options.c: see options.h. The field numbers are those of TensorFlow's config.proto. */
#include "tensorflow/options.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/proto_wire.h"
#include "config/json_tree.h"
#include "config/number.h"
#include "kit/settings.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>

#define MAX_THREADS 1024
#define ON_CALLING_THREAD (-1)
#define INIT_OPS_MAX_BYTES ((size_t)16 << 20)

enum {
    CONFIG_DEVICE_COUNT = 1,
    CONFIG_INTRA_THREADS = 2,
    CONFIG_INTER_THREADS = 5,
    CONFIG_GPU = 6,
    CONFIG_SOFT_PLACEMENT = 7,
    CONFIG_OWN_THREADS = 9,
    CONFIG_GRAPH = 10,
    CONFIG_POOL = 12,
};
enum {
    GPU_MEMORY_FRACTION = 1,
    GPU_ALLOW_GROWTH = 4
};
enum {
    POOL_THREADS = 1,
    POOL_NAME = 2
};
enum {
    GRAPH_OPTIMIZER = 3,
    OPTIMIZER_JIT_LEVEL = 5
};
enum {
    GRAPH_REWRITER = 10,
    REWRITER_MIXED_PRECISION = 23,
    REWRITER_ON = 1
};

#define SETTING(member) .offset = offsetof(wk_tf_settings, member)
static const wk_setting setting_table[] = {
    {.name = "library", .kind = WK_SETTING_TEXT, SETTING(library)},
    {.name = "allow-soft-placement", .kind = WK_SETTING_SWITCH, SETTING(soft_placement)},
    {.name = "gpu-memory-fraction", .kind = WK_SETTING_TEXT, SETTING(memory_fraction_text)},
    {.name = "version", .kind = WK_SETTING_NUMBER, SETTING(version), .min = 1, .max = 2},
    {.name = "default-max-batch-size",
     .kind = WK_SETTING_NUMBER,
     SETTING(default_max_batch_size),
     .min = -1,
     .max = INT_MAX},
    {0},
};

#define PARAMETER(member) .offset = offsetof(wk_tf_options, member)
static const wk_setting parameter_table[] = {
    {.name = "TF_GRAPH_TAG", .kind = WK_SETTING_TEXT, PARAMETER(tags)},
    {.name = "TF_SIGNATURE_DEF", .kind = WK_SETTING_TEXT, PARAMETER(signature)},
    {.name = "TF_INIT_OPS_FILE", .kind = WK_SETTING_TEXT, PARAMETER(init_ops_file)},
    {.name = "TF_USE_PER_SESSION_THREADS", .kind = WK_SETTING_SWITCH, PARAMETER(own_threads)},
    {.name = "TF_NUM_INTRA_THREADS",
     .kind = WK_SETTING_NUMBER,
     PARAMETER(intra_threads),
     .max = MAX_THREADS},
    {.name = "TF_NUM_INTER_THREADS",
     .kind = WK_SETTING_NUMBER,
     PARAMETER(inter_threads),
     .max = MAX_THREADS},
    {.name = "MAX_SESSION_SHARE_COUNT",
     .kind = WK_SETTING_NUMBER,
     PARAMETER(share_count),
     .min = 1,
     .max = INT_MAX},
    {0},
};

static wk_error *read_fraction(const char *text, double *out)
{
    if (wk_number_read_real(text, out) && isfinite(*out) && *out >= 0)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "backend 'tensorflow', setting 'gpu-memory-fraction': expected a fraction "
                     "such as 0.5, got '%s'",
                     text);
}

wk_error *wk_tf_settings_init(wk_tf_settings *settings, TRITONBACKEND_Backend *backend)
{
    *settings = (wk_tf_settings){.soft_placement = true, .memory_fraction_text = "0"};
    WK_TRY(wk_settings_of_backend(backend, setting_table, settings, &settings->json));
    if (settings->version == 1)
        WK_HOST_LOG(WARN, "backend 'tensorflow': setting 'version' has no effect; TensorFlow 2 "
                          "runs the models of TensorFlow 1 too");
    return read_fraction(settings->memory_fraction_text, &settings->memory_fraction);
}

void wk_tf_settings_fini(wk_tf_settings *settings)
{
    json_decref(settings->json);
}

static wk_error *find_model(wk_tf_options *options, const wk_hosted_model *model)
{
    if (options->is_graphdef) {
        char *path = NULL;
        WK_TRY(wk_hosted_model_file(model, "model.graphdef", &path));
        options->path = wk_arena_text(&options->arena, wk_str_of(path));
        free(path);
        return options->path ? NULL : wk_error_no_memory();
    }
    const char *name = wk_json_text(model->config, "default_model_filename");
    options->path = wk_arena_textf(&options->arena, "%s/%s", model->version_folder,
                                   *name ? name : "model.savedmodel");
    if (!options->path)
        return wk_error_no_memory();
    if (wk_path_is_folder(options->path))
        return wk_path_check_readable(options->path);
    return wk_errorf(WK_UNAVAILABLE,
                     "unable to find the folder '%s' for model '%s'; put saved_model.pb and "
                     "variables/ there, or name their folder in default_model_filename",
                     options->path, model->name);
}

static wk_error *parse_init_ops(wk_tf_options *options, wk_str text)
{
    json_t *root = NULL;
    WK_TRY(wk_json_parse(text, &root));
    options->init_ops = json_incref(json_object_get(root, "init_ops"));
    json_decref(root);
    bool is_list = json_is_array(options->init_ops);
    for (size_t i = 0; i < json_array_size(options->init_ops); i++)
        is_list = is_list && json_is_string(json_array_get(options->init_ops, i));
    return is_list ? NULL : wk_errorf(WK_INVALID_ARG, "expected {\"init_ops\": [\"NAME\", ...]}");
}

static wk_error *read_init_ops(wk_tf_options *options, const wk_hosted_model *model)
{
    const char *name = options->init_ops_file;
    const char *path = wk_arena_textf(&options->arena, "%s/%s", model->version_folder, name);
    if (path && wk_path_is_absent(path))
        path = wk_arena_textf(&options->arena, "%s/%s", model->folder, name);
    if (!path)
        return wk_error_no_memory();
    wk_buf text = {0};
    wk_error *err = wk_file_read(path, INIT_OPS_MAX_BYTES, &text);
    if (!err)
        err = parse_init_ops(options, wk_buf_str(&text));
    wk_buf_fini(&text);
    return wk_error_wrap(err, "TF_INIT_OPS_FILE '%s'", name);
}

static void read_accelerator(wk_tf_options *options, const json_t *accelerator)
{
    const char *name = wk_json_text(accelerator, "name");
    const char *why = "TensorFlow has no such accelerator";
    if (strcmp(name, "auto_mixed_precision") == 0) {
        options->mixed_precision = true;
        if (json_object_size(json_object_get(accelerator, "parameters")))
            WK_HOST_LOG(WARN, "model '%s': the parameters of '%s' have no effect", options->model,
                        name);
        return;
    }
    if (strcmp(name, "gpu_io") == 0)
        why = "TensorFlow's C API takes and gives tensors in host memory only";
    else if (strcmp(name, "tensorrt") == 0)
        why = "the graph runs on TensorFlow's own kernels";
    WK_HOST_LOG(WARN, "model '%s': gpu_execution_accelerator '%s' has no effect: %s",
                options->model, name, why);
}

static void read_optimization(wk_tf_options *options, const json_t *optimization)
{
    int64_t level = wk_json_number(json_object_get(optimization, "graph"), "level");
    if (level < -1)
        WK_HOST_LOG(WARN,
                    "model '%s': optimization.graph.level %" PRId64
                    " has no effect; expected -1 to 2",
                    options->model, level);
    else
        options->jit_level = (int)WK_MIN(level, (int64_t)2);

    const json_t *accelerators = json_object_get(optimization, "execution_accelerators");
    const json_t *list = json_object_get(accelerators, "gpu_execution_accelerator");
    for (size_t i = 0; i < json_array_size(list); i++)
        read_accelerator(options, json_array_get(list, i));
    list = json_object_get(accelerators, "cpu_execution_accelerator");
    for (size_t i = 0; i < json_array_size(list); i++)
        WK_HOST_LOG(WARN,
                    "model '%s': cpu_execution_accelerator '%s' has no effect: TensorFlow has none",
                    options->model, wk_json_text(json_array_get(list, i), "name"));
}

wk_error *wk_tf_options_init(wk_tf_options *options, const wk_tf_settings *settings,
                             const wk_hosted_model *model)
{
    options->settings = settings;
    options->model = model->name;
    options->is_graphdef =
        strcmp(wk_json_text(model->config, "platform"), "tensorflow_graphdef") == 0;
    options->tags = options->signature = options->init_ops_file = "";
    WK_TRY(wk_settings_of_model(model, parameter_table, options));
    if (options->is_graphdef && (*options->tags || *options->signature))
        WK_HOST_LOG(WARN,
                    "model '%s': TF_GRAPH_TAG and TF_SIGNATURE_DEF have no effect on a GraphDef",
                    model->name);
    const char **texts[] = {&options->tags, &options->signature, &options->init_ops_file};
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++) {
        *texts[i] = wk_arena_text(&options->arena, wk_str_of(*texts[i]));
        if (!*texts[i])
            return wk_error_no_memory();
    }
    read_optimization(options, json_object_get(model->config, "optimization"));
    WK_TRY(find_model(options, model));
    return *options->init_ops_file ? read_init_ops(options, model) : NULL;
}

void wk_tf_options_fini(wk_tf_options *options)
{
    json_decref(options->init_ops);
    wk_arena_fini(&options->arena);
}

void wk_tf_options_note_cpu(const wk_tf_options *options)
{
    const char *flags = getenv("TF_XLA_FLAGS");
    if (options->jit_level > 0 && !(flags && strstr(flags, "--tf_xla_cpu_global_jit")))
        WK_HOST_LOG(WARN,
                    "model '%s': optimization.graph.level has no effect on the CPU without "
                    "TF_XLA_FLAGS=--tf_xla_cpu_global_jit",
                    options->model);
    if (options->mixed_precision)
        WK_HOST_LOG(WARN, "model '%s': auto_mixed_precision has no effect on the CPU",
                    options->model);
}

/* Unless the model wants threads for it, a graph is walked by the thread that calls. */
static void encode_threads(const wk_tf_options *options, wk_buf *out)
{
    wk_proto_add_varint(out, CONFIG_INTRA_THREADS, (uint64_t)options->intra_threads);
    if (options->own_threads) {
        wk_proto_add_varint(out, CONFIG_INTER_THREADS,
                            options->inter_threads ? (unsigned)options->inter_threads
                                                   : wk_cpu_budget());
        wk_proto_add_varint(out, CONFIG_OWN_THREADS, true);
    } else if (options->inter_threads) {
        char name[32]; /* the pool with no name keeps the size that it was first given */
        snprintf(name, sizeof name, "whelk_%d", options->inter_threads);
        size_t pool = wk_proto_open(out, CONFIG_POOL);
        wk_proto_add_varint(out, POOL_THREADS, (uint64_t)options->inter_threads);
        wk_proto_add_bytes(out, POOL_NAME, wk_str_of(name));
        wk_proto_close(out, pool);
    } else {
        int threads = options->spare_threads ? options->spare_threads : ON_CALLING_THREAD;
        wk_proto_add_varint(out, CONFIG_INTER_THREADS, (uint64_t)threads);
    }
}

/* A GPU must have the same number in every session of a process, so visible_device_list cannot
 * single one out. Those after it are hidden, and the graph's nodes are sent to it. */
static void encode_devices(const wk_tf_settings *settings, int device, wk_buf *out)
{
    if (device != WK_TF_ANY_DEVICE) {
        size_t entry = wk_proto_open(out, CONFIG_DEVICE_COUNT);
        wk_proto_add_bytes(out, 1, WK_STR("GPU"));
        wk_proto_add_varint(out, 2, device == WK_TF_CPU ? 0 : (uint64_t)device + 1);
        wk_proto_close(out, entry);
    }
    size_t gpu = wk_proto_open(out, CONFIG_GPU);
    if (settings->memory_fraction > 0)
        wk_proto_add_double(out, GPU_MEMORY_FRACTION, settings->memory_fraction);
    else
        wk_proto_add_varint(out, GPU_ALLOW_GROWTH, true);
    wk_proto_close(out, gpu);
    wk_proto_add_varint(out, CONFIG_SOFT_PLACEMENT, (uint64_t)settings->soft_placement);
}

static void encode_graph_option(uint32_t part, uint32_t number, int value, wk_buf *out)
{
    size_t graph = wk_proto_open(out, CONFIG_GRAPH); /* several are merged into one */
    size_t inner = wk_proto_open(out, part);
    wk_proto_add_varint(out, number, (uint64_t)value);
    wk_proto_close(out, inner);
    wk_proto_close(out, graph);
}

void wk_tf_options_encode(const wk_tf_options *options, int device, wk_buf *out)
{
    encode_devices(options->settings, device, out);
    encode_threads(options, out);
    if (options->jit_level)
        encode_graph_option(GRAPH_OPTIMIZER, OPTIMIZER_JIT_LEVEL, options->jit_level, out);
    if (options->mixed_precision && device != WK_TF_CPU)
        encode_graph_option(GRAPH_REWRITER, REWRITER_MIXED_PRECISION, REWRITER_ON, out);
}
