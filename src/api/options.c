/* options.c: server options. Those of the log act at once, on the whole process. */
#include "api/api.h"

#include "model/host_policy.h"
#include "telemetry/log.h"

#define NO_GPU "whelk does not use GPUs"

static TRITONSERVER_Error *add(wk_options *options, wk_setting_kind kind, const char *group,
                               const char *key, const char *value)
{
    return wk_error_out(wk_options_add(options, (wk_setting){kind, group, key, value}));
}

/* The server warns of it when it starts, by which time the log is set up. */
static TRITONSERVER_Error *unused(wk_options *options, bool is_set, const char *what,
                                  const char *why)
{
    return is_set ? add(options, WK_SETTING_UNUSED, NULL, what, why) : NULL;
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

TRITONSERVER_Error *WHELK_ServerOptionsSetRequireGpu(TRITONSERVER_ServerOptions *options,
                                                     bool require)
{
    options->require_gpu = require;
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
    (void)model_name;
    return unused(options, true, "naming a model to load at start", "every model is loaded");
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
    return unused(options, enable_namespace, "model namespacing",
                  "each model needs a name of its own");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(TRITONSERVER_ServerOptions *options,
                                                  TRITONSERVER_InstanceGroupKind kind,
                                                  int device_id, double fraction)
{
    (void)kind, (void)device_id, (void)fraction;
    return unused(options, true, "a limit on GPU memory", NO_GPU);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetRepoAgentDirectory(TRITONSERVER_ServerOptions *options,
                                                const char *repoagent_dir)
{
    (void)repoagent_dir;
    return unused(options, true, "the repository agent directory",
                  "whelk does not run repository agents");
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
    return unused(options, mode != TRITONSERVER_RATE_LIMIT_OFF, "the rate limit",
                  "whelk has no rate limiter");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsAddRateLimiterResource(TRITONSERVER_ServerOptions *options,
                                                 const char *resource_name, size_t resource_count,
                                                 int device)
{
    (void)resource_name, (void)resource_count, (void)device;
    return unused(options, true, "a rate limiter resource", "whelk has no rate limiter");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(TRITONSERVER_ServerOptions *options,
                                                      uint64_t size)
{
    return unused(options, size > 0, "the pinned memory pool", NO_GPU);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetCudaMemoryPoolByteSize(TRITONSERVER_ServerOptions *options,
                                                    int gpu_device, uint64_t size)
{
    (void)gpu_device;
    return unused(options, size > 0, "the CUDA memory pool", NO_GPU);
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCudaVirtualAddressSize(
    TRITONSERVER_ServerOptions *options, int gpu_device, size_t cuda_virtual_address_size)
{
    (void)gpu_device, (void)cuda_virtual_address_size;
    return unused(options, true, "the CUDA virtual address size", NO_GPU);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetMinSupportedComputeCapability(TRITONSERVER_ServerOptions *options,
                                                           double cc)
{
    return unused(options, cc > 0, "the minimum compute capability", NO_GPU);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetEnablePeerAccess(TRITONSERVER_ServerOptions *options,
                                              bool enable_peer_access)
{
    return unused(options, enable_peer_access, "peer access", NO_GPU);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetBufferManagerThreadCount(TRITONSERVER_ServerOptions *options,
                                                      unsigned int thread_count)
{
    return unused(options, thread_count > 0, "the buffer manager thread count",
                  "an instance copies its own tensors");
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetMetrics(TRITONSERVER_ServerOptions *options,
                                                         bool metrics)
{
    options->metrics = metrics;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetGpuMetrics(TRITONSERVER_ServerOptions *options,
                                                            bool gpu_metrics)
{
    return unused(options, gpu_metrics, "asking for GPU metrics", NO_GPU);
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
    if (name && *name)
        return API_ERROR(WK_INVALID_ARG,
                         "metrics settings have no groups: expected %s=%s without '%s,'", setting,
                         value, name);
    return add(options, WK_SETTING_METRICS, NULL, setting, value);
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogFile(TRITONSERVER_ServerOptions *options,
                                                         const char *file)
{
    (void)options;
    return wk_error_out(wk_log_set_file(file));
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogInfo(TRITONSERVER_ServerOptions *options,
                                                         bool log)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_INFO, log);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogWarn(TRITONSERVER_ServerOptions *options,
                                                         bool log)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_WARN, log);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogError(TRITONSERVER_ServerOptions *options,
                                                          bool log)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_ERROR, log);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogFormat(TRITONSERVER_ServerOptions *options,
                                                           TRITONSERVER_LogFormat format)
{
    (void)options;
    wk_log_set_format(format);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogVerbose(TRITONSERVER_ServerOptions *options,
                                                            int level)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_VERBOSE, level > 0);
    return NULL;
}
