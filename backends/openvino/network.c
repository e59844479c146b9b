/* network.c: reads a model's file, and compiles it as its options ask. */
#include "openvino/network.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/stub_file.h"

#include <malloc.h>
#include <stdio.h>

#define MAX_PROPERTIES 6

static const ov_core_t *core_of(const wk_ov_network *network)
{
    return network->own_core ? network->own_core : wk_ov_shared_core();
}

/* Takes err. */
static wk_error *explain_file(wk_error *err, const char *path)
{
    if (wk_path_is_absent(path))
        return wk_error_append(err, " There is no '%s'.", path);
    wk_stub_kind stub = wk_stub_kind_of(path);
    if (stub == WK_STUB_EMPTY)
        return wk_error_append(err, " '%s' is empty.", path);
    if (stub == WK_STUB_LFS_POINTER)
        return wk_error_append(err, " '%s' is a Git LFS pointer: run `git lfs pull`.", path);
    return err;
}

/* Takes err. */
static wk_error *explain_failed_read(wk_error *err, const char *path)
{
    err = explain_file(wk_error_wrap(err, "cannot read '%s'", path), path);
    if (!wk_str_ends(wk_str_of(path), WK_STR(".xml")))
        return err;
    char *weights = wk_strf("%.*sbin", (int)(strlen(path) - strlen("xml")), path);
    if (weights)
        err = explain_file(err, weights);
    free(weights);
    return err;
}

wk_error *wk_ov_network_read(wk_ov_network *network, const wk_ov_options *options, const char *path)
{
    if (options->extension) {
        WK_TRY(wk_ov_core_new(&network->own_core));
        WK_TRY(wk_error_wrap(WK_OV(core_add_extension(network->own_core, options->extension)),
                             "cannot load CPU_EXTENSION_PATH '%s'", options->extension));
    }
    wk_error *err = wk_ov_check(
        wk_ov.core_read_model(core_of(network), path, NULL, &network->source), WK_INVALID_ARG);
    return err ? explain_failed_read(err, path) : NULL;
}

typedef struct {
    const char *words[2 * MAX_PROPERTIES]; /* each key, and then its value */
    size_t count;
    char numbers[MAX_PROPERTIES][16];
} property_list;

static void put(property_list *list, const char *key, const char *value)
{
    list->words[list->count++] = key;
    list->words[list->count++] = value;
}

static void put_number(property_list *list, const char *key, int value)
{
    char *text = list->numbers[list->count / 2];
    (void)snprintf(text, sizeof list->numbers[0], "%d", value);
    put(list, key, text);
}

static void list_properties(const wk_ov_options *options, const char *model, int streams,
                            property_list *list)
{
    /* Otherwise the engine computes in BF16 or FP16 where the device can, and quantizes the
     * activations of a model that has compressed weights. */
    put(list, "EXECUTION_MODE_HINT", "ACCURACY");
    if (options->wants_bf16)
        put(list, "INFERENCE_PRECISION_HINT", "bf16");
    if (options->hint)
        put(list, "PERFORMANCE_HINT", options->hint);

    int budget = (int)wk_cpu_budget();
    if (options->threads > budget)
        WK_HOST_LOG(WARN, "model '%s' asks for %d threads, but the process may use only %d CPUs",
                    model, options->threads, budget);
    if (options->threads)
        put_number(list, "INFERENCE_NUM_THREADS", options->threads);
    if (*options->streams)
        put(list, "NUM_STREAMS", options->streams);
    else if (!options->hint && wk_ov_is_on_cpu(options))
        put_number(list, "NUM_STREAMS",
                   WK_MIN(streams, options->threads ? options->threads : budget));

    if (options->compilation_threads && wk_ov_is_on_cpu(options))
        WK_HOST_LOG(WARN,
                    "model '%s': parameter 'COMPILATION_NUM_THREADS' has no effect on the CPU",
                    model);
    else if (options->compilation_threads)
        put_number(list, "COMPILATION_NUM_THREADS", options->compilation_threads);
}

typedef struct {
    char text[32];
} property_value;

/* "?" if the device does not say. */
static property_value property_of(const wk_ov_network *network, const char *key)
{
    property_value value = {"?"};
    char *text = NULL;
    if (wk_ov.compiled_model_get_property(network->compiled, key, &text) == 0)
        (void)snprintf(value.text, sizeof value.text, "%s", text);
    wk_ov.free(text);
    return value;
}

/* The engine adjusts what it is asked for without a word. */
static void report(const wk_ov_network *network, const wk_ov_options *options,
                   const wk_hosted_model *model)
{
    property_value precision = property_of(network, "INFERENCE_PRECISION_HINT");
    property_value streams = property_of(network, "NUM_STREAMS");
    WK_HOST_LOG(INFO, "model '%s' runs on %s: device %s, precision %s, streams %s, threads %s",
                model->name, wk_ov_name(), options->device,
                strcmp(precision.text, "dynamic") == 0 ? "as in its file" : precision.text,
                streams.text, property_of(network, "INFERENCE_NUM_THREADS").text);
    if (options->wants_bf16 && wk_ov_is_on_cpu(options) && strcmp(precision.text, "bf16") != 0)
        WK_HOST_LOG(WARN, "model '%s': parameter 'HINT_BF16' has no effect; this CPU lacks BF16",
                    model->name);
    int64_t count = 0;
    if (wk_str_to_i64(wk_str_of(streams.text), &count) && count > wk_ov_instance_count(model))
        WK_HOST_LOG(WARN,
                    "model '%s' has more streams than instances, and each instance uses one; set "
                    "its instance_group's count to %s",
                    model->name, streams.text);
}

wk_error *wk_ov_network_compile(wk_ov_network *network, const wk_ov_options *options,
                                const wk_hosted_model *model, int streams)
{
    property_list list = {0};
    list_properties(options, model->name, streams, &list);
    const char **w = list.words;
    wk_error *err = WK_OV(core_compile_model(core_of(network), network->source, options->device,
                                             list.count, &network->compiled, w[0], w[1], w[2], w[3],
                                             w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]));
    WK_TRY(wk_error_wrap(err, "cannot compile model '%s' for the device '%s'", model->name,
                         options->device));
    wk_ov.model_free(network->source);
    network->source = NULL;
    malloc_trim(0); /* compiling frees copies of the weights, which malloc would keep */
    report(network, options, model);
    return NULL;
}

void wk_ov_network_fini(wk_ov_network *network)
{
    if (network->compiled)
        wk_ov.compiled_model_free(network->compiled);
    if (network->source)
        wk_ov.model_free(network->source);
    if (network->own_core)
        wk_ov.core_free(network->own_core);
    *network = (wk_ov_network){0};
}

bool wk_ov_waits_briefly(const wk_hosted_model *model, const wk_signature *signature)
{
    bool is_bounded = true;
    for (size_t i = 0; i < signature->request_input_count; i++)
        for (size_t j = signature->max_batch_size > 0; j < signature->inputs[i].rank; j++)
            is_bounded = is_bounded && signature->inputs[i].dims[j] >= 0;
    return is_bounded || wk_ov_instance_count(model) == 1;
}
