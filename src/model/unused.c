/* unused.c: the settings of a config that whelk does not act on. None is dropped in silence. */
#include "model/model.h"

#include "telemetry/log.h"

typedef struct {
    bool is_set;
    const char *setting;
    const char *reason;
} unused_setting;

static void report(const wk_model *model, const unused_setting *settings, size_t count)
{
    for (const unused_setting *at = settings; at < settings + count; at++)
        if (at->is_set)
            WK_LOG_WARNING("model '%s': %s has no effect: %s", model->info.name, at->setting,
                           at->reason);
}

static void check_features(const wk_model *model, const Inference__ModelConfig *config)
{
    const unused_setting settings[] = {
        {config->response_cache && config->response_cache->enable && !model->runtime->cache,
         "response_cache", "it needs --cache-config=local,size=BYTES"},
        {config->model_metrics && config->model_metrics->n_metric_control &&
             !model->runtime->stats_settings.histograms,
         "model_metrics", "it needs --metrics-config=histogram_latencies=true"},
    };
    report(model, settings, WK_COUNT_OF(settings));
}

static void check_queue_policy(const wk_model *model, const Inference__ModelQueuePolicy *policy)
{
    if (!policy || policy->default_timeout_microseconds)
        return;
    const unused_setting settings[] = {
        {policy->allow_timeout_override != 0, "allow_timeout_override",
         "as in Triton, a request can only shorten default_timeout_microseconds, which is not set"},
        {policy->timeout_action == INFERENCE__MODEL_QUEUE_POLICY__TIMEOUT_ACTION__DELAY,
         "timeout_action", "it needs default_timeout_microseconds"},
    };
    report(model, settings, WK_COUNT_OF(settings));
}

static void check_batching(const wk_model *model, const Inference__ModelDynamicBatching *batching)
{
    const unused_setting settings[] = {
        {batching->n_priority_queue_policy && !batching->priority_levels, "priority_queue_policy",
         "it needs priority_levels"},
        {batching->default_priority_level && !batching->priority_levels, "default_priority_level",
         "it needs priority_levels"},
    };
    report(model, settings, WK_COUNT_OF(settings));
    check_queue_policy(model, batching->default_queue_policy);
    for (size_t i = 0; i < batching->n_priority_queue_policy && batching->priority_levels; i++)
        check_queue_policy(model, batching->priority_queue_policy[i]->value);
}

static void check_optimization(const wk_model *model,
                               const Inference__ModelOptimizationPolicy *policy)
{
    const unused_setting settings[] = {
        {policy->eager_batching != 0, "optimization.eager_batching",
         "an instance always takes its next batch the moment it is free"},
    };
    report(model, settings, WK_COUNT_OF(settings));
}

void wk_model_check_groups(const wk_model *model, const Inference__ModelConfig *config)
{
    for (size_t i = 0; i < config->n_instance_group; i++) {
        const Inference__ModelInstanceGroup *group = config->instance_group[i];
        const unused_setting settings[] = {
            {group->rate_limiter && !model->runtime->options->limits_rate,
             "instance_group.rate_limiter", "it needs --rate-limit=execution_count"},
            {group->rate_limiter && group->passive, "instance_group.rate_limiter",
             "the group is passive, so it never runs"},
            {group->count < 0, "instance_group.count",
             "it is below 0, so the default number of instances runs"},
        };
        report(model, settings, WK_COUNT_OF(settings));
    }
}

wk_error *wk_model_check_unused(const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    check_features(model, config);
    if (config->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        wk_model_check_gpu_settings(model);
    if (config->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING)
        check_batching(model, config->dynamic_batching);
    if (config->optimization)
        check_optimization(model, config->optimization);
    wk_model_check_groups(model, config);
    for (size_t i = 0; i < config->n_model_warmup; i++)
        if (config->model_warmup[i]->batch_size == 0)
            WK_LOG_WARNING("model '%s': the model_warmup sample '%s' has no effect: it needs a "
                           "batch_size of 1 or more",
                           model->info.name, config->model_warmup[i]->name);
    for (size_t i = 0; i < config->n_parameters; i++) {
        const char *key = config->parameters[i]->key;
        if (wk_str_starts(wk_str_of(key), WK_STR("whelk.")) &&
            strcmp(key, WK_INLINE_PARAMETER) != 0 && strcmp(key, WK_GOAL_PARAMETER) != 0 &&
            strcmp(key, WK_PINNED_PARAMETER) != 0)
            WK_LOG_WARNING(
                "model '%s': the parameter %s has no effect: whelk knows only %s, %s and %s",
                model->info.name, key, WK_INLINE_PARAMETER, WK_GOAL_PARAMETER, WK_PINNED_PARAMETER);
    }
    if (config->scheduling_choice_case ==
            INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING &&
        wk_model_parameter(model, WK_STRATEGY_PARAMETER))
        return wk_errorf(WK_INVALID_ARG,
                         "%s cannot be specified with sequence batcher; take that parameter out of "
                         "the config of model '%s'",
                         WK_STRATEGY_PARAMETER, model->info.name);
    return NULL;
}

/* Another maker's backend reads these itself, on a GPU. */
void wk_model_check_gpu_settings(const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    bool uses_gpu = wk_config_uses_gpu(config);
    if (uses_gpu && !model->moves_tensors)
        return;
    const char *reason = uses_gpu ? "its backend does not use it" : "it needs an instance on a GPU";
    const Inference__ModelOptimizationPolicy *policy = config->optimization;
    bool has_secondary = false;
    for (size_t i = 0; i < config->n_instance_group; i++)
        has_secondary |= config->instance_group[i]->n_secondary_devices > 0;
    const unused_setting settings[] = {
        {config->n_cc_model_filenames > 0, "cc_model_filenames", reason},
        {policy && policy->cuda, "optimization.cuda", reason},
        {policy && policy->gather_kernel_buffer_threshold,
         "optimization.gather_kernel_buffer_threshold", reason},
        {has_secondary, "instance_group.secondary_devices", reason},
    };
    report(model, settings, WK_COUNT_OF(settings));
}

void wk_model_check_completed(const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    wk_model_check_gpu_settings(model);
    bool is_dynamic = config->scheduling_choice_case ==
                      INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING;
    bool batches = is_dynamic && config->max_batch_size > 1;
    const unused_setting settings[] = {
        {is_dynamic && !batches && config->dynamic_batching->max_queue_delay_microseconds,
         "max_queue_delay_microseconds", "it needs a max_batch_size above 1"},
        {!batches && wk_model_parameter(model, WK_STRATEGY_PARAMETER), WK_STRATEGY_PARAMETER,
         "it needs dynamic_batching and a max_batch_size above 1"},
    };
    report(model, settings, WK_COUNT_OF(settings));
}
