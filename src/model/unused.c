/* unused.c: the settings of a config that whelk does not act on. None is dropped in silence. */
#include "model/model.h"

#include "telemetry/log.h"

#define NO_GPU "whelk does not use GPUs"

typedef struct {
    bool is_set;
    bool is_fatal; /* the model would give wrong answers, or be less safe, without it */
    const char *setting;
    const char *reason;
} unused_setting;

static wk_error *report(const wk_model *model, const unused_setting *settings, size_t count)
{
    for (const unused_setting *at = settings; at < settings + count; at++) {
        if (at->is_set && at->is_fatal)
            return wk_errorf(WK_UNSUPPORTED, "model '%s' sets %s, but %s", model->info.name,
                             at->setting, at->reason);
        if (at->is_set)
            WK_LOG_WARNING("model '%s': %s has no effect: %s", model->info.name, at->setting,
                           at->reason);
    }
    return NULL;
}

static wk_error *check_features(const wk_model *model, const Inference__ModelConfig *config)
{
    const unused_setting settings[] = {
        {config->response_cache && config->response_cache->enable && !model->runtime->cache, false,
         "response_cache", "it needs --cache-config=local,size=BYTES"},
        {config->n_cc_model_filenames > 0, false, "cc_model_filenames", NO_GPU},
        {config->model_metrics && config->model_metrics->n_metric_control &&
             !model->runtime->stats_settings.histograms,
         false, "model_metrics", "it needs --metrics-config=histogram_latencies=true"},
    };
    return report(model, settings, WK_COUNT_OF(settings));
}

static wk_error *check_batching(const wk_model *model,
                                const Inference__ModelDynamicBatching *batching)
{
    const Inference__ModelQueuePolicy *policy = batching->default_queue_policy;
    const unused_setting settings[] = {
        {batching->n_priority_queue_policy && !batching->priority_levels, false,
         "priority_queue_policy", "it needs priority_levels"},
        {policy && policy->allow_timeout_override && !policy->default_timeout_microseconds, false,
         "allow_timeout_override",
         "as in Triton, a request can only shorten default_timeout_microseconds, which is not set"},
    };
    return report(model, settings, WK_COUNT_OF(settings));
}

static wk_error *check_optimization(const wk_model *model,
                                    const Inference__ModelOptimizationPolicy *policy)
{
    const unused_setting settings[] = {
        {policy->cuda != NULL, false, "optimization.cuda", NO_GPU},
        {policy->gather_kernel_buffer_threshold != 0, false,
         "optimization.gather_kernel_buffer_threshold", NO_GPU},
        {policy->eager_batching != 0, false, "optimization.eager_batching",
         "an instance always takes its next batch the moment it is free"},
    };
    return report(model, settings, WK_COUNT_OF(settings));
}

static wk_error *check_group(const wk_model *model, const Inference__ModelInstanceGroup *group)
{
    const unused_setting settings[] = {
        {group->rate_limiter && !model->runtime->options->limits_rate, false,
         "instance_group.rate_limiter", "it needs --rate-limit=execution_count"},
        {group->n_secondary_devices > 0, false, "instance_group.secondary_devices", NO_GPU},
    };
    return report(model, settings, WK_COUNT_OF(settings));
}

wk_error *wk_model_check_unused(const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    WK_TRY(check_features(model, config));
    if (config->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING)
        WK_TRY(check_batching(model, config->dynamic_batching));
    if (config->optimization)
        WK_TRY(check_optimization(model, config->optimization));
    for (size_t i = 0; i < config->n_instance_group; i++)
        WK_TRY(check_group(model, config->instance_group[i]));
    for (size_t i = 0; i < config->n_parameters; i++) {
        const char *key = config->parameters[i]->key;
        if (wk_str_starts(wk_str_of(key), WK_STR("whelk.")) &&
            strcmp(key, WK_INLINE_PARAMETER) != 0)
            WK_LOG_WARNING("model '%s': the parameter %s has no effect: whelk knows only %s",
                           model->info.name, key, WK_INLINE_PARAMETER);
    }
    return NULL;
}
