/* providers.c: see providers.h. A provider's options are pairs of strings. Triton has names of its
 * own for a few; the rest are the engine's, which refuses any that it does not know. */
#include "onnxruntime/providers.h"

#include "base/arena.h"

#define MAX_OPTIONS 64

typedef struct {
    wk_arena arena;
    const char *keys[MAX_OPTIONS];
    const char *values[MAX_OPTIONS];
    size_t count;
} option_list;

typedef struct {
    const char *tritons;
    const char *engines;
} synonym;

static const synonym tensorrt_names[] = {
    {"max_workspace_size_bytes", "trt_max_workspace_size"},
    {"int8_calibration_table_name", "trt_int8_calibration_table_name"},
    {"int8_use_native_calibration_table", "trt_int8_use_native_calibration_table"},
};

/* FP32 is what the engine does unasked. */
static const synonym precisions[] = {
    {"FP16", "trt_fp16_enable"}, {"BF16", "trt_bf16_enable"}, {"INT8", "trt_int8_enable"}};

/* The model's parameters that are options of CUDA, and the engine's words for 0, 1 and 2. */
static const struct {
    const char *key;
    const char *words[3];
} cuda_parameters[] = {
    {"cudnn_conv_algo_search", {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"}},
    {"arena_extend_strategy", {"kNextPowerOfTwo", "kSameAsRequested"}},
    {"do_copy_in_default_stream", {0}},
    {"gpu_mem_limit", {0}},
};

bool wk_ort_is_cuda_parameter(const char *key, const char *value)
{
    (void)value;
    for (size_t i = 0; i < WK_COUNT_OF(cuda_parameters); i++)
        if (strcmp(cuda_parameters[i].key, key) == 0)
            return true;
    return false;
}

/* A later value replaces an earlier one. The engine reads a switch as 0 or 1, in every release. */
static wk_error *put(option_list *list, const char *key, const char *value)
{
    if (!value)
        return wk_error_no_memory();
    size_t at = 0;
    while (at < list->count && strcmp(list->keys[at], key) != 0)
        at++;
    if (at == MAX_OPTIONS)
        return wk_errorf(WK_INVALID_ARG, "an accelerator may have up to %d parameters",
                         MAX_OPTIONS - 1);
    list->count = WK_MAX(list->count, at + 1);
    list->keys[at] = key;
    list->values[at] = wk_str_eq_nocase(wk_str_of(value), WK_STR("true"))    ? "1"
                       : wk_str_eq_nocase(wk_str_of(value), WK_STR("false")) ? "0"
                                                                             : value;
    return NULL;
}

static const json_t *accelerators_of(const wk_hosted_model *model, const char *kind)
{
    const json_t *optimization = json_object_get(model->config, "optimization");
    return json_object_get(json_object_get(optimization, "execution_accelerators"), kind);
}

static const json_t *find_accelerator(const wk_hosted_model *model, const char *name)
{
    return wk_json_find(accelerators_of(model, "gpu_execution_accelerator"), "name", name);
}

const json_t *wk_ort_find_openvino(const wk_hosted_model *model)
{
    if (strcmp(wk_json_text(model->config, "backend"), "onnxruntime") != 0)
        return NULL;
    return wk_json_find(accelerators_of(model, "cpu_execution_accelerator"), "name", "openvino");
}

static const char *translate(const synonym *table, size_t count, const char *word)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(table[i].tritons, word) == 0)
            return table[i].engines;
    return NULL;
}

static wk_error *put_for_tensorrt(option_list *list, const char *key, const char *value)
{
    if (strcmp(key, "precision_mode") != 0) {
        const char *renamed = translate(tensorrt_names, WK_COUNT_OF(tensorrt_names), key);
        return put(list, renamed ? renamed : key, value);
    }
    const char *enabler = translate(precisions, WK_COUNT_OF(precisions), value);
    if (enabler || strcmp(value, "FP32") == 0)
        return enabler ? put(list, enabler, "1") : NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "unsupported precision mode '%s' is requested; expected FP32, FP16, BF16 or "
                     "INT8",
                     value);
}

static wk_error *put_for_cuda(option_list *list, const char *key, const char *value)
{
    for (size_t i = 0; i < WK_COUNT_OF(cuda_parameters); i++) {
        bool is_digit = *value >= '0' && *value <= '2' && !value[1];
        if (is_digit && strcmp(cuda_parameters[i].key, key) == 0 &&
            cuda_parameters[i].words[*value - '0'])
            return put(list, key, cuda_parameters[i].words[*value - '0']);
    }
    return put(list, key, value);
}

/* A captured graph keeps the addresses and shapes of one run, and would ignore later requests. */
static bool captures_graph(const char *key)
{
    return strcmp(key, "enable_cuda_graph") == 0 || strcmp(key, "trt_cuda_graph_enable") == 0;
}

/* The instance group chooses the GPU, whatever the parameters say. */
static wk_error *read_accelerator(const json_t *accelerator, int gpu,
                                  wk_error *(*put_one)(option_list *, const char *, const char *),
                                  option_list *list)
{
    json_t *parameters = json_object_get(accelerator, "parameters");
    const char *key;
    json_t *value;
    json_object_foreach (parameters, key, value) {
        if (strcmp(key, "device_id") == 0 || strstr(key, "user_compute_stream"))
            return wk_errorf(WK_INVALID_ARG,
                             "an accelerator cannot set '%s': the instance group chooses the GPU, "
                             "and the engine its stream",
                             key);
        if (!captures_graph(key))
            WK_TRY(put_one(list, key, json_is_string(value) ? json_string_value(value) : ""));
    }
    return put(list, "device_id", wk_arena_textf(&list->arena, "%d", gpu));
}

static wk_error *append_tensorrt(const wk_ort_engine *engine, const option_list *list,
                                 OrtSessionOptions *options)
{
    OrtTensorRTProviderOptionsV2 *own = NULL;
    WK_TRY(WK_ORT(engine, CreateTensorRTProviderOptions(&own)));
    wk_error *err =
        WK_ORT(engine, UpdateTensorRTProviderOptions(own, list->keys, list->values, list->count));
    if (!err)
        err = WK_ORT(engine, SessionOptionsAppendExecutionProvider_TensorRT_V2(options, own));
    engine->api.ReleaseTensorRTProviderOptions(own);
    return err;
}

static wk_error *append_cuda(const wk_ort_engine *engine, const option_list *list,
                             OrtSessionOptions *options)
{
    OrtCUDAProviderOptionsV2 *own = NULL;
    WK_TRY(WK_ORT(engine, CreateCUDAProviderOptions(&own)));
    wk_error *err =
        WK_ORT(engine, UpdateCUDAProviderOptions(own, list->keys, list->values, list->count));
    if (!err)
        err = WK_ORT(engine, SessionOptionsAppendExecutionProvider_CUDA_V2(options, own));
    engine->api.ReleaseCUDAProviderOptions(own);
    return err;
}

/* With no model, it has the engine's defaults. */
static wk_error *add_cuda(const wk_ort_engine *engine, const wk_hosted_model *model, int gpu,
                          OrtSessionOptions *options)
{
    option_list list = {0};
    wk_error *err =
        read_accelerator(model ? find_accelerator(model, "cuda") : NULL, gpu, put_for_cuda, &list);
    const json_t *parameters = model ? json_object_get(model->config, "parameters") : NULL;
    for (size_t i = 0; i < WK_COUNT_OF(cuda_parameters) && !err; i++) {
        const json_t *given = json_object_get(parameters, cuda_parameters[i].key);
        if (given)
            err = put_for_cuda(&list, cuda_parameters[i].key, wk_json_text(given, "string_value"));
    }
    if (!err)
        err = append_cuda(engine, &list, options);
    wk_arena_fini(&list.arena);
    return err;
}

wk_error *wk_ort_check_cuda(const wk_ort_engine *engine, int gpu)
{
    OrtSessionOptions *options = NULL;
    WK_TRY(WK_ORT(engine, CreateSessionOptions(&options)));
    wk_error *err = add_cuda(engine, NULL, gpu, options);
    engine->api.ReleaseSessionOptions(options);
    return wk_error_wrap(err,
                         "%s cannot use CUDA. Install onnxruntime-gpu with its CUDA and cuDNN, and "
                         "name its library in --backend-config=onnxruntime,library=PATH. It says",
                         engine->name);
}

wk_error *wk_ort_add_providers(const wk_ort_engine *engine, const wk_hosted_model *model, int gpu,
                               OrtSessionOptions *options)
{
    const json_t *tensorrt = find_accelerator(model, "tensorrt");
    if (tensorrt) {
        option_list list = {0};
        wk_error *err = read_accelerator(tensorrt, gpu, put_for_tensorrt, &list);
        if (!err)
            err = append_tensorrt(engine, &list, options);
        wk_arena_fini(&list.arena);
        WK_TRY(wk_error_wrap(err, "the accelerator 'tensorrt'"));
    }
    return wk_error_wrap(add_cuda(engine, model, gpu, options), "the CUDA provider");
}

static void warn_of_graphs(const wk_hosted_model *model, const json_t *accelerator)
{
    json_t *parameters = json_object_get(accelerator, "parameters");
    const char *key;
    json_t *value;
    json_object_foreach (parameters, key, value) {
        bool is_on = true;
        if (captures_graph(key) && json_is_string(value) &&
            (!wk_str_to_bool(wk_str_of(json_string_value(value)), &is_on) || is_on))
            WK_HOST_LOG(WARN,
                        "model '%s': '%s' has no effect; a CUDA graph needs every run's tensors at "
                        "the same addresses",
                        model->name, key);
    }
}

static void warn_of_each(const wk_hosted_model *model, const char *kind, bool has_providers)
{
    const json_t *list = accelerators_of(model, kind);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = wk_json_text(json_array_get(list, i), "name");
        if (json_array_get(list, i) == wk_ort_find_openvino(model))
            continue;
        if (!has_providers || (strcmp(name, "tensorrt") != 0 && strcmp(name, "cuda") != 0))
            WK_HOST_LOG(WARN, "model '%s': %s '%s' has no effect; %s", model->name, kind, name,
                        has_providers ? "expected tensorrt or cuda"
                                      : "ONNX Runtime's CPU kernels are used");
        else
            warn_of_graphs(model, json_array_get(list, i));
    }
}

void wk_ort_warn_of_accelerators(const wk_hosted_model *model, bool uses_gpus)
{
    warn_of_each(model, "cpu_execution_accelerator", false);
    warn_of_each(model, "gpu_execution_accelerator", uses_gpus);
    const json_t *parameters = json_object_get(model->config, "parameters");
    for (size_t i = 0; i < WK_COUNT_OF(cuda_parameters) && !uses_gpus; i++)
        if (json_object_get(parameters, cuda_parameters[i].key))
            WK_HOST_LOG(WARN,
                        "model '%s': parameter '%s' has no effect; it needs an instance on a GPU",
                        model->name, cuda_parameters[i].key);
}
