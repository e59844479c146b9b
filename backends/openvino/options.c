/* options.c: see options.h. As in Triton, words are taken in any case, and an empty value is none.
 */
#include "openvino/options.h"

#include "base/file.h"
#include "kit/settings.h"

#include <stdio.h>

typedef struct {
    const char *device, *extension, *skips_dynamic_batch, *pads, *reshapes;
    const char *hint, *streams, *threads, *compilation_threads, *bf16;
} parameters;

#define TEXT(key, member)                                                                          \
    {                                                                                              \
        .name = (key), .kind = WK_SETTING_TEXT, .offset = offsetof(parameters, member)             \
    }
#define BACKEND_PARAMETERS 5 /* the first rows, which an accelerator cannot set */
static const wk_setting parameter_table[] = {
    TEXT("TARGET_DEVICE", device),
    TEXT("CPU_EXTENSION_PATH", extension),
    TEXT("SKIP_OV_DYNAMIC_BATCHSIZE", skips_dynamic_batch),
    TEXT("ENABLE_BATCH_PADDING", pads),
    TEXT("RESHAPE_IO_LAYERS", reshapes),
    TEXT("PERFORMANCE_HINT", hint),
    TEXT("NUM_STREAMS", streams),
    TEXT("INFERENCE_NUM_THREADS", threads),
    TEXT("COMPILATION_NUM_THREADS", compilation_threads),
    TEXT("HINT_BF16", bf16),
    {0},
};

static const char *const hints[] = {"LATENCY", "THROUGHPUT", "CUMULATIVE_THROUGHPUT"};

static wk_str word_of(const char *text)
{
    return wk_str_trim(wk_str_of(text ? text : ""));
}

static bool is_word(const char *text, const char *word)
{
    return wk_str_eq_nocase(word_of(text), wk_str_of(word));
}

static wk_error *refuse(const char *key, const char *expected, const char *text)
{
    return wk_errorf(WK_INVALID_ARG, "expected the parameter '%s' to be %s, got '%s'", key,
                     expected, text);
}

/* Triton takes any other word for NO, so such a model must load. */
static bool is_yes(const char *model, const char *key, const char *text)
{
    if (word_of(text).len && !is_word(text, "YES") && !is_word(text, "NO"))
        WK_HOST_LOG(WARN, "model '%s': parameter '%s' has no effect; expected YES or NO, got '%s'",
                    model, key, text);
    return is_word(text, "YES");
}

static bool to_count(const char *text, int *out)
{
    uint64_t count = 0;
    if (word_of(text).len && (!wk_str_to_u64(word_of(text), &count) || count > WK_OV_MAX_THREADS))
        return false;
    *out = (int)count;
    return true;
}

static bool copy_in_capitals(char *to, size_t size, wk_str word)
{
    if (word.len >= size)
        return false;
    for (size_t i = 0; i < word.len; i++)
        to[i] = (char)(word.ptr[i] >= 'a' && word.ptr[i] <= 'z' ? word.ptr[i] - 'a' + 'A'
                                                                : word.ptr[i]);
    to[word.len] = '\0';
    return true;
}

static wk_error *read_tuning(wk_ov_options *options, const parameters *given)
{
    static const char *const count = "a non-negative number up to 1024";
    if (!to_count(given->threads, &options->threads))
        return refuse("INFERENCE_NUM_THREADS", count, given->threads);
    if (!to_count(given->compilation_threads, &options->compilation_threads))
        return refuse("COMPILATION_NUM_THREADS", count, given->compilation_threads);

    int streams = 0;
    if (!(is_word(given->streams, "AUTO") || is_word(given->streams, "NUMA") ||
          to_count(given->streams, &streams)) ||
        !copy_in_capitals(options->streams, sizeof options->streams, word_of(given->streams)))
        return refuse("NUM_STREAMS", "either AUTO/NUMA/<int_value>", given->streams);

    for (size_t i = 0; i < WK_COUNT_OF(hints); i++)
        if (is_word(given->hint, hints[i]))
            options->hint = hints[i];
    if (word_of(given->hint).len && !options->hint)
        return refuse("PERFORMANCE_HINT", "LATENCY/THROUGHPUT/CUMULATIVE_THROUGHPUT", given->hint);

    options->wants_bf16 = is_word(given->bf16, "YES");
    if (word_of(given->bf16).len && !options->wants_bf16 && !is_word(given->bf16, "NO"))
        return refuse("HINT_BF16", "YES or NO", given->bf16);
    return NULL;
}

/* A relative name is looked for in the model's folder first, and then by the system's loader. */
static char *find_extension(const wk_hosted_model *model, const char *name)
{
    char *own = wk_strf("%s/%s", model->folder, name);
    if (!own || (*name != '/' && wk_path_exists(own)))
        return own;
    free(own);
    return strdup(name);
}

wk_error *wk_ov_options_init(wk_ov_options *options, const wk_hosted_model *model)
{
    *options = (wk_ov_options){.device = "CPU"};
    parameters given = {0};
    WK_TRY(wk_settings_of_model(model, parameter_table, &given));
    WK_TRY(read_tuning(options, &given));
    if (word_of(given.device).len &&
        !copy_in_capitals(options->device, sizeof options->device, word_of(given.device)))
        return refuse("TARGET_DEVICE", "a device, such as CPU or GPU", given.device);
    options->reshapes = is_yes(model->name, "RESHAPE_IO_LAYERS", given.reshapes);
    options->fixes_batch = is_yes(model->name, "ENABLE_BATCH_PADDING", given.pads);
    options->fixes_batch |=
        is_yes(model->name, "SKIP_OV_DYNAMIC_BATCHSIZE", given.skips_dynamic_batch);
    if (!word_of(given.extension).len)
        return NULL;
    options->extension = find_extension(model, given.extension);
    return options->extension ? NULL : wk_error_no_memory();
}

wk_error *wk_ov_options_init_tuning(wk_ov_options *options, const char *model, json_t *values)
{
    *options = (wk_ov_options){.device = "CPU"};
    parameters given = {0};
    wk_hosted_model view = {.name = model, .config = json_pack("{s:O*}", "parameters", values)};
    wk_error *err = view.config
                        ? wk_settings_of_model(&view, parameter_table + BACKEND_PARAMETERS, &given)
                        : wk_error_no_memory();
    json_decref(view.config);
    return err ? err : read_tuning(options, &given);
}

void wk_ov_options_fini(wk_ov_options *options)
{
    free(options->extension);
}

int wk_ov_instance_count(const wk_hosted_model *model)
{
    int64_t count = 0;
    const json_t *groups = json_object_get(model->config, "instance_group");
    for (size_t i = 0; i < json_array_size(groups); i++)
        if (!json_is_true(json_object_get(json_array_get(groups, i), "passive")))
            count += WK_MAX(wk_json_number(json_array_get(groups, i), "count"), 1);
    return (int)WK_MAX(WK_MIN(count, WK_OV_MAX_THREADS), 1);
}
