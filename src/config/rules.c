/* rules.c: wk_config_validate, and its rules on batching, the cache, warm-up and metrics. */
#include "base/problems.h"
#include "base/tensor.h"
#include "config/internal.h"

#include <inttypes.h>

wk_error *wk_config_check_preferred_sizes(const wk_config *config, const void *owner,
                                          const int32_t *sizes, size_t count, const char *what)
{
    const Inference__ModelConfig *model = config->model;
    for (size_t i = 0; i < count; i++) {
        if (sizes[i] <= 0)
            return wk_config_fault(config, owner, "preferred_batch_size",
                                   "%s must be positive for %s; found %d", what, model->name,
                                   sizes[i]);
        if (sizes[i] > model->max_batch_size)
            return wk_config_fault(config, owner, "preferred_batch_size",
                                   "%s must be <= max batch size for %s; found %d, and "
                                   "'max_batch_size' is %d",
                                   what, model->name, sizes[i], model->max_batch_size);
    }
    return NULL;
}

static wk_error *check_priorities(const wk_config *config,
                                  const Inference__ModelDynamicBatching *batching)
{
    uint64_t levels = batching->priority_levels;
    if (!levels)
        return NULL;
    if (batching->default_priority_level < 1 || batching->default_priority_level > levels)
        WK_CHECK(wk_config_fault(config, batching, "default_priority_level",
                                 "default priority level must be in range [1, %" PRIu64
                                 "] for %s; 'default_priority_level' is %" PRIu64,
                                 levels, config->model->name, batching->default_priority_level));
    for (size_t i = 0; i < batching->n_priority_queue_policy; i++) {
        uint64_t level = batching->priority_queue_policy[i]->key;
        if (level < 1 || level > levels)
            WK_CHECK(wk_config_fault(config, batching->priority_queue_policy[i], "key",
                                     "priority queue policy must have priority level in range [1, "
                                     "%" PRIu64 "] for %s; found %" PRIu64,
                                     levels, config->model->name, level));
    }
    return NULL;
}

static wk_error *check_keeps_order(const wk_config *config,
                                   const Inference__ModelQueuePolicy *policy)
{
    if (!policy || !policy->default_timeout_microseconds ||
        policy->timeout_action != INFERENCE__MODEL_QUEUE_POLICY__TIMEOUT_ACTION__DELAY)
        return NULL;
    return wk_config_fault(
        config, policy, "timeout_action",
        "Queue policy can not have DELAY as timeout action when "
        "'preserve_ordering' is true for %s; use REJECT, or leave 'preserve_ordering' out",
        config->model->name);
}

static wk_error *check_dynamic_batching(const wk_config *config)
{
    const Inference__ModelDynamicBatching *batching = config->model->dynamic_batching;
    WK_CHECK(wk_config_check_preferred_sizes(config, batching, batching->preferred_batch_size,
                                             batching->n_preferred_batch_size,
                                             "dynamic batching preferred size"));
    WK_CHECK(check_priorities(config, batching));
    if (!batching->preserve_ordering)
        return NULL;
    if (batching->priority_levels > 1)
        WK_CHECK(wk_config_fault(config, batching, "preserve_ordering",
                                 "Only one priority level is allowed when 'preserve_ordering' is "
                                 "true for %s; leave out one of the two",
                                 config->model->name));
    WK_CHECK(check_keeps_order(config, batching->default_queue_policy));
    for (size_t i = 0; i < batching->n_priority_queue_policy; i++)
        WK_CHECK(check_keeps_order(config, batching->priority_queue_policy[i]->value));
    return NULL;
}

static wk_error *check_scheduler(const wk_config *config, wk_arena *scratch)
{
    const Inference__ModelConfig *model = config->model;
    Inference__ModelConfig__SchedulingChoiceCase choice = model->scheduling_choice_case;
    if (choice == INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        return wk_config_check_ensemble(config, scratch);
    if (strcmp(model->platform, WK_ENSEMBLE_PLATFORM) == 0)
        return wk_config_fault(config, model, "platform",
                               "ensemble scheduling must be set for ensemble %s whose platform is "
                               "ensemble; add ensemble_scheduling { step { ... } }",
                               model->name);
    if (choice == INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        return wk_config_check_sequences(config, scratch);
    if (choice == INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING)
        return check_dynamic_batching(config);
    return NULL;
}

static wk_error *check_cache(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    if (!model->response_cache || !model->response_cache->enable)
        return NULL;
    const char *obstacle = NULL;
    if (model->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        obstacle = "sequence batching scheduler";
    else if (model->model_transaction_policy && model->model_transaction_policy->decoupled)
        obstacle = "'decoupled' transaction policy";
    else
        return NULL;
    return wk_config_fault(config, model->response_cache, "enable",
                           "Response Cache does not currently support model %s with %s. Please "
                           "disable the response cache.",
                           model->name, obstacle);
}

static wk_error *check_warmup_input(const wk_config *config,
                                    const Inference__ModelWarmup__InputsEntry *entry)
{
    const Inference__ModelWarmup__Input *input = entry->value;
    uint64_t elements;
    if (input->data_type == INFERENCE__DATA_TYPE__TYPE_INVALID)
        return wk_config_fault(config, entry, "value",
                               "warmup setting expects input '%s' to have data_type set",
                               entry->key);
    if (!wk_shape_elements(input->dims, input->n_dims, &elements))
        return wk_config_fault(config, input, "dims",
                               "warmup setting expects all variable-size dimensions are specified "
                               "for input '%s'; %s is not the shape of a tensor",
                               entry->key, wk_shape_text(input->dims, input->n_dims).text);
    if (input->input_data_type_case == INFERENCE__MODEL_WARMUP__INPUT__INPUT_DATA_TYPE__NOT_SET)
        return wk_config_fault(config, entry, "value",
                               "warmup setting expects input '%s' to have input_data_type set; "
                               "give zero_data, random_data or input_data_file",
                               entry->key);
    return NULL;
}

static wk_error *check_warmup(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    for (size_t i = 0; i < model->n_model_warmup; i++) {
        const Inference__ModelWarmup *sample = model->model_warmup[i];
        /* A sample of size 0 is never run. */
        for (size_t j = 0; sample->batch_size && j < sample->n_inputs; j++)
            WK_CHECK(check_warmup_input(config, sample->inputs[j]));
    }
    return NULL;
}

static wk_error *check_metric(const wk_config *config,
                              const Inference__ModelMetrics__MetricControl *control)
{
    if (!control->metric_identifier)
        return wk_config_fault(config, control, NULL,
                               "metric control must specify 'metric_identifier'");
    if (!*control->metric_identifier->family)
        return wk_config_fault(config, control->metric_identifier, "family",
                               "metric identifier must specify non-empty 'family'");
    if (!control->metric_options_case)
        return wk_config_fault(config, control, NULL,
                               "metric control must specify 'histogram_options'");
    if (!control->histogram_options->n_buckets)
        return wk_config_fault(config, control->histogram_options, "buckets",
                               "histogram options must specify non-empty 'buckets'");
    return NULL;
}

wk_error *wk_config_validate(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    if (!*model->name)
        return wk_config_fault(config, model, "name", "model configuration must specify 'name'");
    WK_CHECK(wk_config_check_backend(config));
    if (model->max_batch_size < 0)
        WK_CHECK(wk_config_fault(config, model, "max_batch_size",
                                 "'max_batch_size' must be non-negative value for %s; 0 turns "
                                 "batching off",
                                 model->name));
    if (!model->version_policy)
        return wk_config_fault(config, model, NULL, "must specify 'version policy' for %s",
                               model->name);
    WK_CHECK(check_cache(config));

    wk_arena scratch = {0};
    wk_error *err = check_scheduler(config, &scratch);
    wk_arena_fini(&scratch);
    WK_CHECK(err);

    for (size_t i = 0; model->model_metrics && i < model->model_metrics->n_metric_control; i++)
        WK_CHECK(check_metric(config, model->model_metrics->metric_control[i]));
    return check_warmup(config);
}
