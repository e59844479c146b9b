/* defaults.c: what a config gets without asking: Triton's defaults, and a backend's completions. */
#include "config/internal.h"
#include "config/message_json.h"
#include "config/name_set.h"

#define DEFAULT_SEQUENCE_IDLE_US 1000000

static wk_error *default_version_policy(wk_config *config)
{
    wk_message *policy;
    wk_message *latest;
    if (config->model->version_policy)
        return NULL;
    WK_TRY(wk_config_put_message(config, config->model, "version_policy", &policy));
    WK_TRY(wk_config_put_message(config, policy, "latest", &latest));
    return wk_config_put(config, latest, "num_versions", (wk_value){.natural = 1});
}

static wk_error *default_preferred_size(wk_config *config, void *batcher, size_t sizes_given)
{
    wk_value size = {.integer = config->model->max_batch_size};
    if (sizes_given || size.integer <= 0)
        return NULL;
    return wk_config_put(config, batcher, "preferred_batch_size", size);
}

wk_error *wk_config_prefer_v1_sizes(wk_config *config)
{
    Inference__ModelConfig *model = config->model;
    if (model->scheduling_choice_case !=
            INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING ||
        model->dynamic_batching->n_preferred_batch_size)
        return NULL;
    for (int32_t size = 4; size <= WK_MIN(model->max_batch_size, 8); size *= 2)
        WK_TRY(wk_config_put(config, model->dynamic_batching, "preferred_batch_size",
                             (wk_value){.integer = size}));
    return NULL;
}

static wk_error *default_sequences(wk_config *config, Inference__ModelSequenceBatching *batching)
{
    if (!batching->max_sequence_idle_microseconds)
        batching->max_sequence_idle_microseconds = DEFAULT_SEQUENCE_IDLE_US;
    if (batching->strategy_choice_case !=
        INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_OLDEST)
        return NULL;
    return default_preferred_size(config, batching->oldest,
                                  batching->oldest->n_preferred_batch_size);
}

static wk_error *enable_pinned_memory(wk_config *config, const char *field)
{
    wk_message *buffer;
    WK_TRY(wk_config_put_message(config, config->model->optimization, field, &buffer));
    return wk_config_put(config, buffer, "enable", (wk_value){.integer = true});
}

static wk_error *default_optimization(wk_config *config)
{
    Inference__ModelConfig *model = config->model;
    if (!model->optimization)
        WK_TRY(wk_config_put_message(config, model, "optimization", NULL));
    const Inference__ModelOptimizationPolicy *optimization = model->optimization;
    if (!optimization->input_pinned_memory)
        WK_TRY(enable_pinned_memory(config, "input_pinned_memory"));
    if (!optimization->output_pinned_memory)
        WK_TRY(enable_pinned_memory(config, "output_pinned_memory"));
    return NULL;
}

wk_error *wk_config_apply_defaults(wk_config *config)
{
    Inference__ModelConfig *model = config->model;
    WK_TRY(default_version_policy(config));
    switch (model->scheduling_choice_case) {
    case INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING:
        return NULL;
    case INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING:
        WK_TRY(default_preferred_size(config, model->dynamic_batching,
                                      model->dynamic_batching->n_preferred_batch_size));
        break;
    case INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING:
        WK_TRY(default_sequences(config, model->sequence_batching));
        break;
    default:
        break;
    }
    return default_optimization(config);
}

static const char *tensor_name(const wk_message *tensor)
{
    return wk_field_get(tensor, wk_field_named(tensor->descriptor, WK_STR("name")), 0).text;
}

/* A backend hands back every tensor. Those that the text declared keep their places in it. */
static bool inherit_places(wk_config *config, wk_message *update, wk_str list_name)
{
    const wk_message *model = &config->model->base;
    const wk_field *list = wk_field_named(model->descriptor, list_name);
    size_t count = wk_field_count(update, list);
    wk_name_set names;
    wk_message **named = wk_arena_array(&config->arena, count, sizeof *named);
    if (!named || !wk_name_set_init(&names, &config->arena, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        wk_message *tensor = wk_field_get(update, list, i).message;
        wk_name_set_add(&names, tensor_name(tensor));
        named[wk_name_set_find(&names, tensor_name(tensor))] = tensor;
    }
    for (size_t i = 0; i < wk_field_count(model, list); i++) {
        const wk_message *tensor = wk_field_get(model, list, i).message;
        size_t index = wk_name_set_find(&names, tensor_name(tensor));
        if (index != WK_NAME_ABSENT)
            wk_message_copy_places(named[index], tensor);
    }
    return true;
}

static const wk_field *scheduler_of(const Inference__ModelConfig *model)
{
    return protobuf_c_message_descriptor_get_field(model->base.descriptor,
                                                   model->scheduling_choice_case);
}

static wk_error *merge_scheduler(wk_config *config, const Inference__ModelConfig *update)
{
    const wk_field *chosen = scheduler_of(config->model);
    const wk_field *offered = scheduler_of(update);
    if (chosen == offered)
        return NULL;
    if (chosen)
        return wk_errorf(WK_INTERNAL,
                         "Cannot update scheduling choice from %s to %s when auto-completing.",
                         chosen->name, offered ? offered->name : "none");
    return wk_config_put(config, config->model, offered->name,
                         wk_field_get(&update->base, offered, 0));
}

wk_error *wk_config_merge(wk_config *config, wk_str json)
{
    Inference__ModelConfig *model = config->model;
    wk_message *message;
    WK_TRY(wk_message_from_json(model->base.descriptor, json, WK_UNKNOWN_KEYS_FAIL, &config->arena,
                                &message));
    const Inference__ModelConfig *update = (const Inference__ModelConfig *)message;
    if (!inherit_places(config, message, WK_STR("input")) ||
        !inherit_places(config, message, WK_STR("output")))
        return wk_error_no_memory();
    WK_TRY(merge_scheduler(config, update));

    model->max_batch_size = update->max_batch_size;
    model->n_input = update->n_input;
    model->input = update->input;
    model->n_output = update->n_output;
    model->output = update->output;
    if (update->model_transaction_policy)
        model->model_transaction_policy = update->model_transaction_policy;
    return wk_config_apply_defaults(config);
}
