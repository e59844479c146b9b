/* options.c: server options, apart from those of the log and of GPUs. */
#include "api/api.h"

#include "model/host_policy.h"

static TRITONSERVER_Error *add(wk_options *options, wk_setting_kind kind, const char *group,
                               const char *key, const char *value)
{
    return wk_error_out(wk_options_add(options, (wk_setting){kind, group, key, value}));
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsNew(TRITONSERVER_ServerOptions **options)
{
    return wk_error_out(wk_options_new(options));
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsDelete(TRITONSERVER_ServerOptions *options)
{
    wk_options_free(options);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetServerId(TRITONSERVER_ServerOptions *options,
                                                          const char *server_id)
{
    return wk_error_out(wk_options_set_text(options, &options->server_id, server_id));
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetExitOnError(TRITONSERVER_ServerOptions *options,
                                                             bool exit)
{
    options->exit_on_error = exit;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetExitTimeout(TRITONSERVER_ServerOptions *options,
                                                             unsigned int timeout)
{
    options->exit_timeout_s = timeout;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetStrictReadiness(TRITONSERVER_ServerOptions *options, bool strict)
{
    options->strict_readiness = strict;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelRepositoryPath(TRITONSERVER_ServerOptions *options,
                                                 const char *model_repository_path)
{
    return add(options, WK_SETTING_REPOSITORY, NULL, NULL, model_repository_path);
}

TRITONSERVER_Error *WHELK_ServerOptionsAddModelFile(TRITONSERVER_ServerOptions *options,
                                                    const char *path)
{
    return add(options, WK_SETTING_MODEL_FILE, NULL, NULL, path);
}

TRITONSERVER_Error *WHELK_ServerOptionsSetV1Defaults(TRITONSERVER_ServerOptions *options,
                                                     bool enable)
{
    options->v1_defaults = enable;
    return NULL;
}

TRITONSERVER_Error *WHELK_ServerOptionsSetStartCancellation(TRITONSERVER_ServerOptions *options,
                                                            bool (*cancelled)(void *argument),
                                                            void *argument)
{
    options->start_cancelled = cancelled;
    options->start_cancelled_argument = argument;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetStartupModel(TRITONSERVER_ServerOptions *options,
                                                              const char *model_name)
{
    return add(options, WK_SETTING_STARTUP_MODEL, NULL, NULL, model_name);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetStrictModelConfig(TRITONSERVER_ServerOptions *options, bool strict)
{
    options->auto_complete = !strict;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelControlMode(TRITONSERVER_ServerOptions *options,
                                              TRITONSERVER_ModelControlMode mode)
{
    if ((unsigned)mode > TRITONSERVER_MODEL_CONTROL_EXPLICIT)
        return API_ERROR(WK_INVALID_ARG, "unknown control mode '%d'", (int)mode);
    options->control_mode = mode;
    options->on_demand = false;
    options->model_memory_limit = 0;
    return NULL;
}

TRITONSERVER_Error *WHELK_ServerOptionsSetOnDemand(TRITONSERVER_ServerOptions *options,
                                                   uint64_t memory_limit)
{
    options->control_mode = TRITONSERVER_MODEL_CONTROL_EXPLICIT;
    options->on_demand = true;
    options->model_memory_limit = memory_limit;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelConfigName(TRITONSERVER_ServerOptions *options,
                                             const char *model_config_name)
{
    if (strchr(model_config_name, '/'))
        return API_ERROR(WK_INVALID_ARG,
                         "model config name '%s' must be a plain name: it picks configs/NAME.pbtxt",
                         model_config_name);
    return wk_error_out(wk_options_set_text(options, &options->config_name, model_config_name));
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelLoadThreadCount(TRITONSERVER_ServerOptions *options,
                                                  unsigned int thread_count)
{
    options->load_thread_count = thread_count;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelLoadRetryCount(TRITONSERVER_ServerOptions *options,
                                                 unsigned int retry_count)
{
    options->load_retry_count = retry_count;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelNamespacing(TRITONSERVER_ServerOptions *options,
                                              bool enable_namespace)
{
    options->namespacing = enable_namespace;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetRepoAgentDirectory(TRITONSERVER_ServerOptions *options,
                                                const char *repoagent_dir)
{
    return wk_error_out(wk_options_set_text(options, &options->agent_folder, repoagent_dir));
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetBackendDirectory(TRITONSERVER_ServerOptions *options,
                                              const char *backend_dir)
{
    return wk_error_out(wk_options_set_text(options, &options->backend_folder, backend_dir));
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetBackendConfig(TRITONSERVER_ServerOptions *options,
                                                               const char *backend_name,
                                                               const char *setting,
                                                               const char *value)
{
    return add(options, WK_SETTING_BACKEND, backend_name, setting, value);
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetHostPolicy(TRITONSERVER_ServerOptions *options,
                                                            const char *policy_name,
                                                            const char *setting, const char *value)
{
    API_TRY(wk_host_policy_set(&(wk_host_policy){0}, setting, value));
    return add(options, WK_SETTING_HOST_POLICY, policy_name, setting, value);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetRateLimiterMode(TRITONSERVER_ServerOptions *options,
                                             TRITONSERVER_RateLimitMode mode)
{
    if ((unsigned)mode > TRITONSERVER_RATE_LIMIT_EXEC_COUNT)
        return API_ERROR(WK_INVALID_ARG, "unknown rate limit mode '%d'", (int)mode);
    options->limits_rate = mode == TRITONSERVER_RATE_LIMIT_EXEC_COUNT;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsAddRateLimiterResource(TRITONSERVER_ServerOptions *options,
                                                 const char *resource_name, size_t resource_count,
                                                 int device)
{
    char device_text[WK_DECIMAL_MAX + 1];
    char count_text[WK_DECIMAL_MAX + 1];
    *wk_print_i64(device_text, device) = '\0';
    *wk_print_u64(count_text, resource_count) = '\0';
    if (wk_options_find(options, WK_SETTING_RESOURCE, resource_name, device_text))
        return API_ERROR(WK_INVALID_ARG, "resource count for \"%s\" is already provided",
                         resource_name);
    return add(options, WK_SETTING_RESOURCE, resource_name, device_text, count_text);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetBufferManagerThreadCount(TRITONSERVER_ServerOptions *options,
                                                      unsigned int thread_count)
{
    return wk_api_note_unused(options, thread_count > 0, "the buffer manager thread count",
                              "an instance copies its own tensors");
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetMetrics(TRITONSERVER_ServerOptions *options,
                                                         bool metrics)
{
    options->metrics = metrics;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCpuMetrics(TRITONSERVER_ServerOptions *options,
                                                            bool cpu_metrics)
{
    options->cpu_metrics = cpu_metrics;
    return NULL;
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetMetricsInterval(TRITONSERVER_ServerOptions *options,
                                             uint64_t metrics_interval_ms)
{
    options->metrics_interval_ms = metrics_interval_ms;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetMetricsConfig(TRITONSERVER_ServerOptions *options,
                                                               const char *name,
                                                               const char *setting,
                                                               const char *value)
{
    if (!name || !*name)
        return add(options, WK_SETTING_METRICS, NULL, setting, value);
    char *what = wk_strf("the metrics setting %s,%s=%s", name, setting, value);
    TRITONSERVER_Error *err =
        what ? wk_api_note_unused(options, true, what, "those settings have no groups")
             : wk_error_out(wk_error_no_memory());
    free(what);
    return err;
}
