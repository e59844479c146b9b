/* model.c: FIL's parameters, and the choice of the model's file. */
#include "fil/model.h"

#include "base/buf.h"
#include "fil/reading.h"
#include "fil/shap.h"
#include "kit/settings.h"

#define NOT_GIVEN (-1)

typedef struct {
    const char *model_type;
    const char *threshold;
    int is_classifier;
    int output_class;
    int predict_proba;
    int allows_unknown;
} parameters;

static const char *const tuning_keys[] = {
    "algo",
    "blocks_per_sm",
    "chunk_size",
    "cpu_nthread",
    "layout",
    "storage_type",
    "threads_per_tree",
    "transfer_threshold",
    "use_experimental_optimizations",
};

static bool is_tuning(const char *key, const char *value)
{
    (void)value;
    for (size_t i = 0; i < WK_COUNT_OF(tuning_keys); i++)
        if (strcmp(key, tuning_keys[i]) == 0)
            return true;
    return false;
}

#define PARAMETER(key, type, member)                                                               \
    {                                                                                              \
        .name = (key), .kind = WK_SETTING_##type, .offset = offsetof(parameters, member)           \
    }
static const wk_setting parameter_table[] = {
    PARAMETER("model_type", TEXT, model_type),
    PARAMETER("threshold", TEXT, threshold),
    PARAMETER("is_classifier", SWITCH, is_classifier),
    PARAMETER("output_class", SWITCH, output_class),
    PARAMETER("predict_proba", SWITCH, predict_proba),
    PARAMETER("xgboost_allow_unknown_field", SWITCH, allows_unknown),
    {.is_own = is_tuning},
};

/* JSON's numbers do not depend on the locale. They lack only the forms ".5" and "5.". */
static bool parse_threshold(const char *text, float *out)
{
    wk_str word = wk_str_trim(wk_str_of(text));
    bool is_negative = wk_str_starts(word, WK_STR("-"));
    if (is_negative)
        word = (wk_str){word.ptr + 1, word.len - 1};
    if (!word.len || wk_str_eq(word, WK_STR(".")))
        return false;
    char *number = wk_strf("%s%s%.*s%s", is_negative ? "-" : "", *word.ptr == '.' ? "0" : "",
                           (int)word.len, word.ptr, word.ptr[word.len - 1] == '.' ? "0" : "");
    json_t *value = number ? json_loads(number, JSON_DECODE_ANY, NULL) : NULL;
    bool is_number = json_is_number(value);
    *out = (float)json_number_value(value);
    json_decref(value);
    free(number);
    return is_number;
}

static wk_error *read_parameters(wk_fil_model *model, const wk_hosted_model *hosted,
                                 parameters *given)
{
    *given = (parameters){.model_type = "", .is_classifier = NOT_GIVEN, .output_class = NOT_GIVEN};
    WK_TRY(wk_settings_of_model(hosted, parameter_table, given));
    if (*given->model_type && wk_forest_format_named(given->model_type) == WK_FORMAT_COUNT)
        return wk_errorf(WK_UNSUPPORTED,
                         "model '%s', parameter 'model_type': %s not recognized as a valid "
                         "serialization format; expected xgboost, xgboost_json, xgboost_ubj, "
                         "lightgbm or treelite_checkpoint",
                         hosted->name, given->model_type);
    model->threshold = 0.5F;
    if (given->threshold && !parse_threshold(given->threshold, &model->threshold))
        return wk_errorf(WK_INVALID_ARG,
                         "model '%s', parameter 'threshold': expected a number, got '%s'",
                         hosted->name, given->threshold);
    if (given->output_class == NOT_GIVEN)
        return NULL;
    if (given->is_classifier == !given->output_class)
        WK_HOST_LOG(WARN,
                    "model '%s': parameter 'is_classifier' has no effect, since its older name "
                    "'output_class' says the opposite",
                    hosted->name);
    given->is_classifier = given->output_class;
    return NULL;
}

/* Nearly every config for FIL has some of these, so they get one line that is no warning. */
static void report_unused(const wk_fil_model *model, const wk_hosted_model *hosted,
                          const parameters *given)
{
    const json_t *all = json_object_get(hosted->config, "parameters");
    wk_buf names = {0};
    for (size_t i = 0; i < WK_COUNT_OF(tuning_keys); i++)
        if (json_object_get(all, tuning_keys[i]))
            wk_buf_addf(&names, "%s'%s'", names.len ? ", " : "", tuning_keys[i]);
    bool uses_threshold = false;
    for (size_t i = 0; model->answer == WK_GIVES_CLASS && i < model->forest.head.target_count; i++)
        uses_threshold = uses_threshold || model->forest.classes[i] == 1;
    if (given->threshold && !uses_threshold)
        wk_buf_addf(&names, "%s'threshold'", names.len ? ", " : "");
    if (names.len)
        WK_HOST_LOG(INFO, "model '%s': these parameters have no effect: %s", hosted->name,
                    wk_buf_text(&names));
    wk_buf_fini(&names);
}

/* The file of model_type, or else any that has one of the usual names. */
static wk_error *find_file(const wk_hosted_model *hosted, const char *model_type, char **path)
{
    wk_forest_format named = wk_forest_format_named(model_type);
    wk_error *err = NULL;
    if (named < WK_FORMAT_COUNT) {
        err = wk_hosted_model_file(hosted, wk_forest_formats[named].file, path);
        if (!err)
            return NULL;
    }
    for (size_t i = 0; i < WK_FORMAT_COUNT; i++) {
        wk_error *missing = wk_hosted_model_file(hosted, wk_forest_formats[i].file, path);
        wk_error_free(missing && err ? missing : err);
        if (!missing)
            return NULL;
        err = err ? err : missing;
    }
    if (*model_type || *wk_json_text(hosted->config, "default_model_filename"))
        return err;
    return wk_error_append(err, ". The other usual names are xgboost.json, xgboost.ubj, model.txt "
                                "and checkpoint.tl");
}

static wk_error *read_forest(wk_fil_model *model, const wk_fil_settings *settings,
                             const wk_hosted_model *hosted, const parameters *given)
{
    char *path = NULL;
    WK_TRY(find_file(hosted, given->model_type, &path));
    const char *arguments[WK_READER_ARGUMENT_COUNT + 1] = {
        [WK_READER_FILE] = path,
        [WK_READER_MODEL_TYPE] = given->model_type,
        [WK_READER_ALLOWS_UNKNOWN] = given->allows_unknown ? "allow-unknown" : "",
        [WK_READER_WANTS_SHARES] = model->explains ? "shares" : "",
        [WK_READER_LIBRARY] = settings->library ? settings->library : "",
        [WK_READER_FOLDER] = settings->folder,
    };
    wk_error *err = wk_forest_read(&model->forest, hosted->name, arguments);
    free(path);
    if (err || !model->explains || model->forest.head.max_depth <= WK_SHAP_MAX_DEPTH)
        return err;
    return wk_errorf(WK_UNSUPPORTED,
                     "model '%s' has a tree of depth %u; output '" WK_FIL_SHAP_OUTPUT
                     "' allows at most %d",
                     hosted->name, model->forest.head.max_depth, WK_SHAP_MAX_DEPTH);
}

wk_error *wk_fil_model_init(wk_fil_model *model, const wk_fil_settings *settings,
                            wk_hosted_model *hosted)
{
    parameters given;
    WK_TRY(read_parameters(model, hosted, &given));
    model->explains =
        wk_json_find(json_object_get(hosted->config, "output"), "name", WK_FIL_SHAP_OUTPUT) != NULL;
    WK_TRY(read_forest(model, settings, hosted, &given));

    wk_forest_head *head = &model->forest.head;
    if (!given.predict_proba)
        model->answer = given.is_classifier == true ? WK_GIVES_CLASS : WK_GIVES_SCORES;
    else if (head->max_classes == 1)
        model->answer = WK_GIVES_BOTH_CHANCES;
    else if (head->has_tree_per_class && (head->postprocessor == WK_POST_IDENTITY ||
                                          head->postprocessor == WK_POST_IDENTITY_MULTICLASS))
        head->postprocessor = WK_POST_SOFTMAX; /* as FIL does: margins are not probabilities */
    report_unused(model, hosted, &given);
    return wk_fil_settle_tensors(model, hosted, settings->default_max_batch_size);
}

void wk_fil_model_fini(wk_fil_model *model)
{
    wk_signature_fini(&model->signature);
    free(model->forest.memory);
}
