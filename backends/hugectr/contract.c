/* contract.c: HugeCTR sized its buffers by the parameters. Here the network's file says all that
 * they do, and it is believed. */
#include "hugectr/contract.h"

#include "base/buf.h"
#include "kit/settings.h"

#include <inttypes.h>

static const char *const without_effect[] = {
    "max_nnz",         "cat_feature_num",  "gpucache",      "gpucacheper",   "hit_rate_threshold",
    "mixed_precision", "refresh_interval", "refresh_delay", "freeze_sparse", "scaler",
};

enum {
    FIGURE_COUNT = 5
};

static const char *const figure_names[FIGURE_COUNT] = {
    "slots", "des_feature_num", "embedding_vector_size", "label_dim", "embeddingkey_long_type",
};

static bool is_among(const char *key, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(key, names[i]) == 0)
            return true;
    return false;
}

static bool is_reviewed(const char *key, const char *value)
{
    (void)value;
    return is_among(key, without_effect, WK_COUNT_OF(without_effect)) ||
           is_among(key, figure_names, FIGURE_COUNT);
}

static const wk_setting parameter_table[] = {
    {.name = "config", .kind = WK_SETTING_TEXT, .offset = offsetof(wk_ctr_named, network_file)},
    {.name = "dense_file", .kind = WK_SETTING_TEXT, .offset = offsetof(wk_ctr_named, dense_file)},
    {.name = "sparse_files",
     .kind = WK_SETTING_TEXT,
     .offset = offsetof(wk_ctr_named, sparse_files)},
    {.is_own = is_reviewed},
};

static const char *type_of_input(const json_t *inputs, const char *name)
{
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (strcmp(wk_json_text(json_array_get(inputs, i), "name"), name) == 0)
            return wk_json_text(json_array_get(inputs, i), "data_type");
    return "missing";
}

static wk_error *check_type(const char *name, const char *found, const char *expected)
{
    if (strcmp(found, expected) == 0)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "in its config '%s' is %s; expected %s", name, found,
                     expected);
}

static wk_error *read_inputs(const json_t *inputs, wk_ctr_contract *contract)
{
    const char *keys = type_of_input(inputs, WK_CTR_KEYS);
    WK_TRY(check_type(WK_CTR_DENSE, type_of_input(inputs, WK_CTR_DENSE), "TYPE_FP32"));
    WK_TRY(check_type(WK_CTR_OFFSETS, type_of_input(inputs, WK_CTR_OFFSETS), "TYPE_INT32"));
    contract->has_long_keys = strcmp(keys, "TYPE_UINT32") != 0;
    if (contract->has_long_keys)
        WK_TRY(wk_error_append(check_type(WK_CTR_KEYS, keys, "TYPE_INT64"), " or TYPE_UINT32"));
    if (json_array_size(inputs) == 3)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "its config has %zu inputs; expected " WK_CTR_DENSE ", " WK_CTR_KEYS
                     " and " WK_CTR_OFFSETS,
                     json_array_size(inputs));
}

wk_error *wk_ctr_contract_read(const wk_hosted_model *model, wk_ctr_contract *contract,
                               wk_ctr_named *named)
{
    const json_t *outputs = json_object_get(model->config, "output");
    const char *name = wk_json_text(json_array_get(outputs, 0), "name");
    WK_TRY(read_inputs(json_object_get(model->config, "input"), contract));
    if (json_array_size(outputs) != 1)
        return wk_errorf(WK_INVALID_ARG, "its config has %zu outputs; expected 1",
                         json_array_size(outputs));
    WK_TRY(check_type(name, wk_json_text(json_array_get(outputs, 0), "data_type"), "TYPE_FP32"));
    contract->max_samples = wk_json_number(model->config, "max_batch_size");
    contract->output = strdup(name);
    if (!contract->output)
        return wk_error_no_memory();
    return wk_settings_of_model(model, parameter_table, named);
}

static bool says(const char *text, int64_t value)
{
    int64_t number = 0;
    bool is_on = false;
    if (wk_str_to_i64(wk_str_of(text), &number))
        return number == value;
    return wk_str_to_bool(wk_str_of(text), &is_on) && is_on == value;
}

void wk_ctr_contract_review(const wk_hosted_model *model, const wk_ctr_contract *contract,
                            const wk_ctr_network *network, int64_t labels)
{
    const json_t *parameters = json_object_get(model->config, "parameters");
    int64_t widest = 0;
    for (size_t i = 0; i < network->table_count; i++)
        widest = WK_MAX(widest, network->embeddings[i].width);
    const int64_t figures[FIGURE_COUNT] = {network->slots, network->dense_width, widest, labels,
                                           contract->has_long_keys};
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        const char *text =
            wk_json_text(json_object_get(parameters, figure_names[i]), "string_value");
        if (*text && !says(text, figures[i]))
            WK_HOST_LOG(WARN,
                        "model '%s': parameter '%s' is %s, which has no effect; by its network and "
                        "its inputs it is %" PRId64,
                        model->name, figure_names[i], text, figures[i]);
    }
    wk_buf unused = {0};
    for (size_t i = 0; i < WK_COUNT_OF(without_effect); i++)
        if (json_object_get(parameters, without_effect[i]))
            wk_buf_addf(&unused, "%s%s", unused.len ? ", " : "", without_effect[i]);
    if (unused.len)
        WK_HOST_LOG(INFO, "model '%s': these parameters have no effect on a CPU: %s", model->name,
                    wk_buf_text(&unused));
    wk_buf_fini(&unused);
}

wk_error *wk_ctr_contract_complete(wk_hosted_model *model)
{
    json_t *config = model->config;
    bool completes = false;
    WK_TRY_HOST(TRITONBACKEND_ModelAutoCompleteConfig(model->handle, &completes));
    if (!completes || wk_json_number(config, "max_batch_size") <= 1 ||
        json_object_get(config, "dynamic_batching") || json_object_get(config, "sequence_batching"))
        return NULL;
    json_t *inputs = json_object_get(config, "input");
    int failed = json_object_set_new(config, "dynamic_batching", json_object());
    for (size_t i = 0; i < json_array_size(inputs); i++)
        failed |= json_object_set_new(json_array_get(inputs, i), "allow_ragged_batch", json_true());
    return failed ? wk_error_no_memory() : wk_hosted_model_set_config(model);
}
