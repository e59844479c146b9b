/* backend_choice.c: how a backend, a platform and a model's file name imply each other. */
#include "base/file.h"
#include "base/problems.h"
#include "base/suggest.h"
#include "config/internal.h"

#define MAX_FILES_NAMED 5
#define FOREST_BACKEND "fil"

/* Triton 1 loaded a model of this platform from a library of the model's own. */
#define OPENVINO_BACKEND "openvino"
#define CUSTOM_PLATFORM "custom"
#define PREPROCESS_LIBRARY "libimagepreprocess.so"

typedef enum {
    FILE_OR_FOLDER,
    FILE_ONLY,
    FOLDER_ONLY,
} entry_kind;

typedef struct {
    const char *backend;
    const char *platform; /* "" if the backend has none */
    const char *file;
    entry_kind kind;
    bool needs_evidence; /* the backend's name alone does not choose this row */
} model_format;

/* In the order in which a version folder is searched. */
static const model_format formats[] = {
    {"tensorflow", "tensorflow_graphdef", "model.graphdef", FILE_ONLY, true},
    {"tensorflow", "tensorflow_savedmodel", "model.savedmodel", FOLDER_ONLY, true},
    {"tensorrt", WK_TENSORRT_PLATFORM, "model.plan", FILE_ONLY, false},
    {"onnxruntime", "onnxruntime_onnx", "model.onnx", FILE_OR_FOLDER, false},
    {OPENVINO_BACKEND, "", "model.xml", FILE_OR_FOLDER, false},
    {"pytorch", "pytorch_libtorch", "model.pt", FILE_ONLY, false},
    {"pytorch", "libtorch", "model.pt", FILE_ONLY, true},
    {"pytorch", "torch_aoti", "model.pt2", FILE_ONLY, true},
    {"caffe2", "caffe2_netdef", "model.netdef", FILE_ONLY, false},
    {WK_PYTHON_BACKEND, "", WK_PYTHON_FILE, FILE_OR_FOLDER, false},
    {FOREST_BACKEND, "", "xgboost.json", FILE_ONLY, true},
    {FOREST_BACKEND, "", "xgboost.ubj", FILE_ONLY, true},
    {FOREST_BACKEND, "", "xgboost.model", FILE_ONLY, true},
    {FOREST_BACKEND, "", "model.txt", FILE_ONLY, true},
    {FOREST_BACKEND, "", "checkpoint.tl", FILE_ONLY, true},
    {OPENVINO_BACKEND, "", "model.onnx", FILE_ONLY, true},
    {OPENVINO_BACKEND, "", "model.pdmodel", FILE_ONLY, true},
    {OPENVINO_BACKEND, "", "model.tflite", FILE_ONLY, true},
    {OPENVINO_BACKEND, "", "model.saved_model", FOLDER_ONLY, true},
    {OPENVINO_BACKEND, "", "model.savedmodel", FOLDER_ONLY, true},
};

static bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* If it has no platform, the ensemble's rules ask for one. */
static bool has_steps(const Inference__ModelConfig *model)
{
    return model->scheduling_choice_case ==
           INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING;
}

/* Of a model named NAME.BACKEND; otherwise NULL. */
static const char *backend_in_name(const Inference__ModelConfig *model)
{
    const char *dot = strchr(model->name, '.');
    return dot && dot[1] ? dot + 1 : NULL;
}

static wk_error *folder_holds(const char *folder, const model_format *format, bool *out)
{
    char *path = wk_strf("%s/%s", folder, format->file);
    if (!path)
        return wk_error_no_memory();
    bool exists = wk_path_exists(path);
    *out = exists && format->kind != (wk_path_is_folder(path) ? FILE_ONLY : FOLDER_ONLY);
    wk_error *err = NULL;
    if (!exists && !wk_path_is_absent(path)) {
        err = wk_path_check_readable(folder);
        err = err ? err : wk_path_check_readable(path);
    }
    free(path);
    return err;
}

static bool has_extension_of(const char *file, const model_format *format)
{
    const char *extension = strrchr(file, '.');
    return extension &&
           wk_str_eq_nocase(wk_str_of(extension), wk_str_of(strchr(format->file, '.')));
}

/* Whether the platform, else the file name, else the folder points to the format. */
static wk_error *has_evidence(const Inference__ModelConfig *model, const char *folder,
                              const model_format *format, bool *out)
{
    const char *file = model->default_model_filename;
    *out = *model->platform ? same(model->platform, format->platform) || same(file, format->file)
                            : has_extension_of(file, format);
    if (*model->platform || *file || !folder)
        return NULL;
    return folder_holds(folder, format, out);
}

/* Other models keep files such as model.txt too, so these count only if nothing else is said. */
static bool may_be_forest(const Inference__ModelConfig *model)
{
    if (*model->backend)
        return same(model->backend, FOREST_BACKEND);
    const char *named = backend_in_name(model);
    return !*model->platform && !has_steps(model) &&
           (*model->default_model_filename || !named || same(named, FOREST_BACKEND));
}

static wk_error *find_format(const Inference__ModelConfig *model, const char *folder,
                             const model_format **out)
{
    *out = NULL;
    for (size_t i = 0; i < WK_COUNT_OF(formats); i++) {
        const model_format *format = &formats[i];
        if (*model->backend && !same(model->backend, format->backend))
            continue;
        if (same(format->backend, FOREST_BACKEND) && !may_be_forest(model))
            continue;
        /* OpenVINO reads the files of other frameworks too, but only for a model that names it. */
        if (same(format->backend, OPENVINO_BACKEND) && format->needs_evidence && !*model->backend)
            continue;
        bool evident = false;
        WK_TRY(has_evidence(model, folder, format, &evident));
        if (evident || (*model->backend && !format->needs_evidence))
            *out = format;
        if (evident)
            break;
    }
    return NULL;
}

static wk_error *add_folder_contents(const char *folder, wk_buf *out)
{
    wk_listing listing;
    WK_TRY(wk_folder_list(folder, &listing));
    wk_buf_addf(out, " %s holds %s", folder, listing.count ? "" : "nothing");
    for (size_t i = 0; i < WK_MIN(listing.count, (size_t)MAX_FILES_NAMED); i++)
        wk_buf_addf(out, "%s'%s'", i ? ", " : "", listing.names[i]);
    wk_buf_add_text(out, listing.count > MAX_FILES_NAMED ? " and more." : ".");
    wk_listing_fini(&listing);
    return NULL;
}

static wk_error *no_backend(const wk_config *config, const char *folder)
{
    wk_buf found = {0};
    if (folder) /* if it cannot be listed, the message does without */
        wk_error_free(add_folder_contents(folder, &found));
    else
        wk_buf_add_text(&found, " The model has no version folder, such as '1'.");
    const char *contents = wk_buf_text(&found);
    if (found.failed) {
        wk_buf_fini(&found);
        return wk_error_no_memory();
    }
    wk_error *err = wk_config_fault(
        config, config->model, NULL,
        "Invalid model name: Could not determine backend for model '%s' with no backend in model "
        "configuration. Expected model name of the form 'model.<backend_name>'.%s Give the model's "
        "file its standard name, such as 1/model.onnx, or set 'backend' and "
        "'default_model_filename' in config.pbtxt.",
        config->model->name, contents);
    wk_buf_fini(&found);
    return err;
}

static wk_error *choose_by_name(wk_config *config, const char *folder)
{
    Inference__ModelConfig *model = config->model;
    const char *backend = backend_in_name(model);
    if (!backend)
        /* Without a version, the model's file may yet tell. A check reports only that lack. */
        return !folder && wk_problems_are_collected() ? NULL
                                                      : wk_problem(no_backend(config, folder));
    WK_TRY(wk_config_put_text(config, model, "backend", backend));
    char *file = wk_strf("model.%s", backend);
    wk_error *err = file ? wk_config_set_model_file(config, file) : wk_error_no_memory();
    free(file);
    return err;
}

/* A PyTorch model that is Python code needs the backend's runtime in Python. */
static wk_error *choose_runtime(wk_config *config, const model_format *format, const char *folder)
{
    static const model_format code = {.file = WK_PYTHON_FILE, .kind = FILE_ONLY};
    const Inference__ModelConfig *model = config->model;
    if (*model->runtime || !same(format->backend, "pytorch"))
        return NULL;
    bool has_code = has_extension_of(model->default_model_filename, &code);
    bool has_archive = false;
    if (!*model->default_model_filename && folder) {
        WK_TRY(folder_holds(folder, &code, &has_code));
        WK_TRY(folder_holds(folder, format, &has_archive));
    }
    return has_code && !has_archive ? wk_config_set_runtime(config, WK_PYTHON_FILE) : NULL;
}

wk_error *wk_config_choose_backend(wk_config *config, const char *model_name,
                                   const char *version_folder)
{
    Inference__ModelConfig *model = config->model;
    if (!*model->name)
        WK_TRY(wk_config_put_text(config, model, "name", model_name));
    if (!same(model->name, model_name))
        WK_CHECK(
            wk_config_fault(config, model, "name",
                            "unexpected directory name '%s' for model '%s', directory name must "
                            "equal model name; rename one, or leave 'name' out",
                            model_name, model->name));

    if (!*model->backend && same(model->platform, CUSTOM_PLATFORM) &&
        same(model->default_model_filename, PREPROCESS_LIBRARY))
        return wk_config_put_text(config, model, "backend", "image_preprocess");

    const model_format *format;
    WK_TRY(find_format(model, version_folder, &format));
    if (!format) {
        bool silent = !*model->backend && !*model->platform && !*model->default_model_filename;
        return silent && !has_steps(model) ? choose_by_name(config, version_folder) : NULL;
    }
    WK_TRY(wk_config_put_text(config, model, "backend", format->backend));
    if (!*model->platform)
        WK_TRY(wk_config_put_text(config, model, "platform", format->platform));
    WK_TRY(choose_runtime(config, format, version_folder));
    /* A backend in Python chooses among the model's files itself, and so does fil. */
    bool is_left_open =
        same(format->backend, FOREST_BACKEND) ||
        (same(model->runtime, WK_PYTHON_FILE) && !same(format->backend, WK_PYTHON_BACKEND));
    if (*model->default_model_filename || is_left_open)
        return NULL;
    return wk_config_set_model_file(config, format->file);
}

bool wk_config_needs_model_file(const wk_config *config)
{
    for (size_t i = 0; i < WK_COUNT_OF(formats); i++)
        if (same(formats[i].backend, config->model->backend))
            return *config->model->default_model_filename;
    return false;
}

static wk_error *unknown_platform(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    if (same(model->platform, CUSTOM_PLATFORM))
        return wk_config_fault(
            config, model, "platform",
            "unexpected platform type 'custom' for %s: whelk does not load '%s', a library for "
            "Triton 1's custom API. Port it to the backend API (see docs/backends.md) or to a "
            "model.py, and name that backend in place of the platform. Only " PREPROCESS_LIBRARY
            " has a stand-in, backend: \"image_preprocess\"",
            model->name,
            *model->default_model_filename ? model->default_model_filename : "libcustom.so");
    wk_suggestion suggestion = {.wrong = wk_str_of(model->platform)};
    wk_suggestion_offer(&suggestion, WK_ENSEMBLE_PLATFORM);
    const char *meant = NULL;
    for (size_t i = 0; i < WK_COUNT_OF(formats); i++) {
        if (*formats[i].platform)
            wk_suggestion_offer(&suggestion, formats[i].platform);
        if (*model->platform && strstr(formats[i].platform, model->platform))
            meant = formats[i].platform;
    }
    if (!meant)
        meant = wk_suggestion_likely(&suggestion);
    const char *field = *model->platform ? "platform" : "default_model_filename";
    if (meant)
        return wk_config_fault(config, model, field,
                               "unexpected platform type '%s' for %s; did you mean '%s'?",
                               model->platform, model->name, meant);
    return wk_config_fault(config, model, field,
                           "unexpected platform type '%s' for %s; name the model's backend, as in "
                           "backend: \"onnxruntime\"",
                           model->platform, model->name);
}

/* A backend that has platforms takes only those. Any other takes any. */
static wk_error *check_pair(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    const char *fitting = NULL;
    for (size_t i = 0; i < WK_COUNT_OF(formats); i++) {
        if (!*formats[i].platform || !same(formats[i].backend, model->backend))
            continue;
        if (same(formats[i].platform, model->platform))
            return NULL;
        if (!fitting || same(model->backend, "tensorflow"))
            fitting = formats[i].platform;
    }
    if (!fitting)
        return NULL;
    return wk_config_fault(config, model, *model->platform ? "platform" : "backend",
                           "unexpected 'platform' and 'backend' pair, got:%s, %s; that backend "
                           "takes a platform such as '%s'",
                           model->platform, model->backend, fitting);
}

wk_error *wk_config_check_backend(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    bool ensemble = same(model->platform, WK_ENSEMBLE_PLATFORM);
    if (!*model->backend && !*model->platform && !*model->default_model_filename &&
        wk_problems_are_collected())
        return NULL; /* wk_config_choose_backend has said so */
    if (!*model->backend)
        return ensemble || (has_steps(model) && !*model->platform) ? NULL
                                                                   : unknown_platform(config);
    if (ensemble)
        return wk_config_fault(config, model, "backend",
                               "Ensemble model '%s' must have platform type '%s' and empty backend "
                               "type; leave 'backend' out",
                               model->name, model->platform);
    if (strchr(model->backend, '/') || same(model->backend, ".."))
        return wk_config_fault(config, model, "backend",
                               "backend '%s' of model %s must be a name, not a path",
                               model->backend, model->name);
    return check_pair(config);
}
