/* settings_table.c: see settings_table.h. */
#include "cli/settings_table.h"

#include "frontend/forward.h"

#include <limits.h>

/* ---- Values that need more than a setter ---- */

static wk_error *malformed(const char *form, const wk_flag_value *value)
{
    return wk_errorf(WK_INVALID_ARG, "expected %s, got '%s'", form, value->text);
}

typedef TRITONSERVER_Error *pair_setter(TRITONSERVER_ServerOptions *options, const char *name,
                                        const char *key, const char *value);

/* Reads [NAME,]KEY=VALUE as far as `form` allows. The value may hold commas and equals signs. */
static wk_error *set_pair(TRITONSERVER_ServerOptions *options, const wk_flag_value *value,
                          const char *form, pair_setter *set)
{
    const char *text = value->text;
    const char *equals = strchr(text, '=');
    const char *comma = equals ? memchr(text, ',', (size_t)(equals - text)) : NULL;
    const char *key = comma ? comma + 1 : text;
    bool may_name = strchr(form, ',');
    bool must_name = may_name && form[0] != '[';
    if (!equals || equals == key || !equals[1] || comma == text || (comma ? !may_name : must_name))
        return malformed(form, value);

    char *copy = strdup(text);
    if (!copy)
        return wk_error_no_memory();
    copy[equals - text] = '\0';
    if (comma)
        copy[comma - text] = '\0';
    TRITONSERVER_Error *err = set(options, comma ? copy : "", copy + (key - text), equals + 1);
    free(copy);
    return wk_library_error(err);
}

#define BACKEND_CONFIG_FORM "[BACKEND,]KEY=VALUE"
#define HOST_POLICY_FORM "NAME,KEY=VALUE"
#define METRICS_CONFIG_FORM "KEY=VALUE"
#define RESOURCE_FORM "NAME:COUNT[:DEVICE]"

static wk_error *backend_config(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, BACKEND_CONFIG_FORM,
                    TRITONSERVER_ServerOptionsSetBackendConfig);
}

static wk_error *host_policy(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, HOST_POLICY_FORM, TRITONSERVER_ServerOptionsSetHostPolicy);
}

static wk_error *metrics_config(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return set_pair(options, value, METRICS_CONFIG_FORM,
                    TRITONSERVER_ServerOptionsSetMetricsConfig);
}

static wk_error *rate_resource(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    wk_str rest = wk_str_of(value->text);
    wk_str name = wk_str_cut(&rest, ':');
    uint64_t count;
    int64_t device = -1;
    if (!name.len || !wk_str_to_u64(wk_str_cut(&rest, ':'), &count) ||
        (rest.len && !wk_str_to_i64(rest, &device)) || device < -1 || device > INT_MAX)
        return malformed(RESOURCE_FORM, value);
    char *copy = strndup(name.ptr, name.len);
    if (!copy)
        return wk_error_no_memory();
    TRITONSERVER_Error *err =
        TRITONSERVER_ServerOptionsAddRateLimiterResource(options, copy, count, (int)device);
    free(copy);
    return wk_library_error(err);
}

/* The words of these three choices are in the order of the library's values. */

static wk_error *control_mode(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_library_error(TRITONSERVER_ServerOptionsSetModelControlMode(
        options, (TRITONSERVER_ModelControlMode)value->number));
}

static wk_error *rate_limit(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_library_error(TRITONSERVER_ServerOptionsSetRateLimiterMode(
        options, (TRITONSERVER_RateLimitMode)value->number));
}

static wk_error *log_format(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_library_error(
        TRITONSERVER_ServerOptionsSetLogFormat(options, (TRITONSERVER_LogFormat)value->number));
}

static wk_error *log_verbose(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_library_error(TRITONSERVER_ServerOptionsSetLogVerbose(options, (int)value->number));
}

static wk_error *metrics_interval(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    /* Triton calls this a float, and reads its whole part. */
    wk_str fraction = wk_str_of(value->text);
    uint64_t interval_ms;
    uint64_t dropped;
    if (!wk_str_to_u64(wk_str_cut(&fraction, '.'), &interval_ms) ||
        (fraction.len && !wk_str_to_u64(fraction, &dropped)))
        return malformed("a number of milliseconds", value);
    return wk_library_error(TRITONSERVER_ServerOptionsSetMetricsInterval(options, interval_ms));
}

/* So that a mistake shows before the models load, not after. */
static wk_error *check_pattern(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    (void)options;
    wk_forward *forward;
    WK_TRY(wk_forward_new(value->text, &forward));
    wk_forward_free(forward);
    return NULL;
}

static wk_error *check_cache(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    (void)options;
    if (wk_str_starts(wk_str_of(value->text), WK_STR("local,")))
        return NULL;
    return wk_errorf(WK_UNSUPPORTED,
                     "whelk has no response cache, so it cannot share one such as Redis; "
                     "leave this option out");
}

/* ---- The table ---- */

#define HEADING(title)                                                                             \
    {                                                                                              \
        .flag = {.name = (title), .kind = WK_FLAG_HEADING }                                        \
    }
#define FLAG(flag_name, flag_kind, ...)                                                            \
    .flag = {.name = (flag_name), .kind = WK_FLAG_##flag_kind, __VA_ARGS__}
#define OURS(flag_name, flag_kind, ...) FLAG(flag_name, flag_kind, .yields = true, __VA_ARGS__)
#define UNUSED(flag_name, flag_kind) FLAG(flag_name, flag_kind, .min = -1, .max = INT64_MAX)
#define KEEP(member) .offset = offsetof(wk_settings, member)

static const char no_tls[] = "whelk has no TLS, and will not serve in the clear instead; put a "
                             "proxy that ends TLS in front of it";
static const char no_restriction[] = "whelk cannot restrict its APIs, and will not leave them open "
                                     "instead; restrict them in a proxy in front of it";
static const char no_sagemaker[] = "whelk has no SageMaker endpoint";
static const char no_vertex[] = "whelk has no Vertex AI endpoint";
static const char no_certificate[] = "whelk has no TLS";
static const char no_tracing[] = "whelk has no tracing";
static const char no_cache[] = "whelk has no response cache";
static const char no_gpu_pools[] = "whelk does not use GPUs";
static const char no_grpc_pools[] = "whelk sizes its gRPC pools by itself";
static const char no_ping_policy[] = "whelk answers every ping, and holds none against a client";

static const wk_setting settings[] = {
    HEADING("General"),
    {FLAG("help", SWITCH, .help = "Print this text."), KEEP(help)},
    {OURS("version", SWITCH, .help = "Print whelk's version."), KEEP(version)},
    {FLAG("id", TEXT, .initial = "triton", .help = "The name in the server's metadata."),
     .set_text = TRITONSERVER_ServerOptionsSetServerId},
    {FLAG("exit-timeout-secs", INTEGER, .initial = "30",
          .help = "How long accepted requests may take after SIGTERM or SIGINT."),
     KEEP(exit_timeout_secs)},
    {FLAG("exit-on-error", BOOL, .initial = "true",
          .help = "Exit if a model fails to load at the start."),
     .set_bool = TRITONSERVER_ServerOptionsSetExitOnError},
    {FLAG("strict-readiness", BOOL, .initial = "true",
          .help = "The server is ready only if all its models are."),
     .set_bool = TRITONSERVER_ServerOptionsSetStrictReadiness},

    HEADING("Models"),
    {FLAG("model-repository", TEXT, .form = "DIR", .help = "A folder of models. Repeatable."),
     KEEP(last_repository), .set_text = TRITONSERVER_ServerOptionsSetModelRepositoryPath},
    {FLAG("model-store", TEXT, .form = "DIR", .help = "The same as --model-repository."),
     KEEP(last_repository), .set_text = TRITONSERVER_ServerOptionsSetModelRepositoryPath},
    {FLAG("model-control-mode", CHOICE, .form = "none|poll|explicit", .initial = "none",
          .help = "Every model loads at the start: poll does no more, and explicit is refused."),
     KEEP(control_mode), .apply = control_mode},
    {UNUSED("repository-poll-secs", INTEGER), .no_effect = WK_NO_POLLING},
    {FLAG("load-model", TEXT, .form = "NAME", .help = "For the explicit mode, which is refused."),
     KEEP(last_startup_model), .set_text = TRITONSERVER_ServerOptionsSetStartupModel},
    {FLAG("disable-auto-complete-config", SWITCH, .help = "Require a complete config.pbtxt."),
     KEEP(disable_auto_complete)},
    {FLAG("strict-model-config", BOOL, .initial = "false",
          .help = "An older --disable-auto-complete-config."),
     .set_bool = TRITONSERVER_ServerOptionsSetStrictModelConfig},
    {FLAG("model-config-name", TEXT, .form = "NAME",
          .help = "Prefer a model's configs/NAME.pbtxt to its config.pbtxt."),
     .set_text = TRITONSERVER_ServerOptionsSetModelConfigName},
    {FLAG("model-load-thread-count", INTEGER, .min = 1, .help = "How many models load at once."),
     .set_count = TRITONSERVER_ServerOptionsSetModelLoadThreadCount},
    {FLAG("model-load-retry-count", INTEGER, .help = "How often to try a failed load again."),
     .set_count = TRITONSERVER_ServerOptionsSetModelLoadRetryCount},
    {FLAG("model-namespacing", BOOL, .help = "Let repositories have models of the same name."),
     .set_bool = TRITONSERVER_ServerOptionsSetModelNamespacing},
    {OURS("require-gpu", SWITCH,
          .help = "Fail a model that asks for a missing GPU, rather than run it on the CPU."),
     .set_bool = WHELK_ServerOptionsSetRequireGpu},

    HEADING("Backends and resources"),
    {FLAG("backend-directory", TEXT, .form = "DIR",
          .help = "Where backends are. Default: backends/ beside the program's bin/."),
     .set_text = TRITONSERVER_ServerOptionsSetBackendDirectory},
    {FLAG("backend-config", TEXT, .form = BACKEND_CONFIG_FORM,
          .help = "A setting for one backend, or for all. Repeatable."),
     .apply = backend_config},
    {FLAG("host-policy", TEXT, .form = HOST_POLICY_FORM,
          .help = "A host policy's numa-node or cpu-cores. Repeatable."),
     .apply = host_policy},
    {FLAG("rate-limit", CHOICE, .form = "off|execution_count",
          .help = "Whether instances wait for the resources that their configs name."),
     .apply = rate_limit},
    {FLAG("rate-limit-resource", TEXT, .form = RESOURCE_FORM,
          .help = "How much there is of a resource. Repeatable."),
     .apply = rate_resource},

    HEADING("HTTP"),
    {FLAG("allow-http", BOOL, .initial = "true", .help = "Serve HTTP."), KEEP(http.allow)},
    {FLAG("http-address", TEXT, .form = "ADDRESS",
          .help = "Default: 127.0.0.1 for whelk serve, 0.0.0.0 for tritonserver."),
     KEEP(http.address)},
    {FLAG("http-port", INTEGER, .initial = "8000", .max = 65535, .help = "0 picks a free port."),
     KEEP(http.port)},
    {FLAG("reuse-http-port", BOOL, .initial = "false",
          .help = "Share the port with other servers."),
     KEEP(http.reuse_port)},
    {FLAG("http-thread-count", INTEGER, .min = 1,
          .help = "How many event loops serve all ports. Default: one per CPU, at most 8."),
     KEEP(http.thread_count)},
    {FLAG("http-header-forward-pattern", TEXT, .form = "REGEX",
          .help = "Headers that match become parameters of the inference."),
     KEEP(http.forward_pattern), .apply = check_pattern},
    {FLAG("http-max-input-size", INTEGER, .form = "BYTES", .initial = "67108864", .min = 1,
          .max = INT64_MAX, .help = "The limit on JSON, raw and decompressed inputs."),
     KEEP(http_max_input_size)},
    {OURS("http-max-body-size", INTEGER, .form = "BYTES", .initial = "2147483647", .min = 1,
          .max = INT64_MAX, .help = "The limit on any request's body."),
     KEEP(http_max_body_size)},
    {OURS("http-max-header-size", INTEGER, .form = "BYTES", .initial = "65536", .min = 256,
          .help = "The limit on a request's line and headers together."),
     KEEP(http_max_header_size)},

    HEADING("gRPC"),
    {FLAG("allow-grpc", BOOL, .initial = "true", .help = "Serve gRPC."), KEEP(grpc.allow)},
    {FLAG("grpc-address", TEXT, .form = "ADDRESS",
          .help = "Default: 127.0.0.1 for whelk serve, 0.0.0.0 for tritonserver."),
     KEEP(grpc.address)},
    {FLAG("grpc-port", INTEGER, .initial = "8001", .max = 65535, .help = "0 picks a free port."),
     KEEP(grpc.port)},
    {FLAG("reuse-grpc-port", BOOL, .initial = "false",
          .help = "Share the port with other servers."),
     KEEP(grpc.reuse_port)},
    {FLAG("grpc-infer-thread-count", INTEGER, .min = 1, .max = 128,
          .help = "The same as --http-thread-count; the larger of the two counts."),
     KEEP(grpc.thread_count)},
    {FLAG("grpc-header-forward-pattern", TEXT, .form = "REGEX",
          .help = "Metadata that match become parameters of the inference."),
     KEEP(grpc.forward_pattern), .apply = check_pattern},
    {FLAG("grpc-infer-response-compression-level", CHOICE, .form = "none|low|medium|high",
          .initial = "none", .help = "Compress inference replies for clients that accept it."),
     KEEP(grpc_compression)},
    {FLAG("grpc-keepalive-time", INTEGER, .form = "MS", .initial = "7200000",
          .help = "Ping a client that has been silent for this long."),
     KEEP(keepalive_time_ms)},
    {FLAG("grpc-keepalive-timeout", INTEGER, .form = "MS", .initial = "20000",
          .help = "Close if a ping has no answer for this long."),
     KEEP(keepalive_timeout_ms)},
    {FLAG("grpc-keepalive-permit-without-calls", BOOL, .initial = "false",
          .help = "Ping also while no call is open."),
     KEEP(keepalive_without_calls)},
    {FLAG("grpc-max-connection-age", INTEGER, .form = "MS",
          .help = "Ask a client to connect anew after this long."),
     KEEP(max_connection_age_ms)},
    {FLAG("grpc-max-connection-age-grace", INTEGER, .form = "MS",
          .help = "Then close after this long, whatever is still running."),
     KEEP(max_connection_age_grace_ms)},

    HEADING("Limits on every port"),
    {OURS("max-connections", INTEGER, .initial = "65536",
          .help = "Per port. Further connections wait; 0 for no limit."),
     KEEP(max_connections)},
    {OURS("max-body-memory", INTEGER, .form = "BYTES", .min = 1, .max = INT64_MAX,
          .help = "For all large request bodies together. Default: half the machine's memory."),
     KEEP(max_body_memory)},
    {OURS("read-timeout-secs", INTEGER, .initial = "60",
          .help = "For HTTP's headers, and for a pause in a body or a message; 0 for no limit."),
     KEEP(read_timeout_secs)},
    {OURS("write-timeout-secs", INTEGER, .initial = "60",
          .help = "How long a client may leave its reply unread; 0 for no limit."),
     KEEP(write_timeout_secs)},
    {OURS("busy-poll-us", INTEGER, .initial = "100", .max = 10000,
          .help = "How long a loop stays awake for a caller that has been quick; 0 for never."),
     KEEP(busy_poll_us)},

    HEADING("Metrics"),
    {FLAG("allow-metrics", BOOL, .initial = "true", .help = "Serve Prometheus metrics."),
     KEEP(metrics.allow), .set_bool = TRITONSERVER_ServerOptionsSetMetrics},
    {FLAG("allow-cpu-metrics", BOOL, .initial = "true", .help = "Include CPU and memory use."),
     .set_bool = TRITONSERVER_ServerOptionsSetCpuMetrics},
    {FLAG("allow-gpu-metrics", BOOL, .help = "Include GPU use."),
     .set_bool = TRITONSERVER_ServerOptionsSetGpuMetrics},
    {FLAG("metrics-address", TEXT, .form = "ADDRESS", .help = "Default: the HTTP address."),
     KEEP(metrics.address)},
    {FLAG("metrics-port", INTEGER, .initial = "8002", .max = 65535, .help = "0 picks a free port."),
     KEEP(metrics.port)},
    {FLAG("metrics-interval-ms", TEXT, .form = "MS",
          .help = "The time between samples of CPU and memory use."),
     .apply = metrics_interval},
    {FLAG("metrics-config", TEXT, .form = METRICS_CONFIG_FORM,
          .help = "A setting such as counter_latencies=false. Repeatable."),
     .apply = metrics_config},

    HEADING("Log"),
    {FLAG("log-verbose", LEVEL, .help = "0 for no verbose messages; higher for more."),
     .apply = log_verbose},
    {FLAG("log-info", BOOL, .initial = "true", .help = "Log information."),
     .set_bool = TRITONSERVER_ServerOptionsSetLogInfo},
    {FLAG("log-warning", BOOL, .initial = "true", .help = "Log warnings."),
     .set_bool = TRITONSERVER_ServerOptionsSetLogWarn},
    {FLAG("log-error", BOOL, .initial = "true", .help = "Log errors."),
     .set_bool = TRITONSERVER_ServerOptionsSetLogError},
    {FLAG("log-format", CHOICE, .form = "default|ISO8601", .help = "How a line's time is written."),
     .apply = log_format},
    {FLAG("log-file", TEXT, .form = "PATH", .help = "Append the log to this file."), KEEP(log_file),
     .set_text = TRITONSERVER_ServerOptionsSetLogFile},

    HEADING("Accepted with a warning"),
    {UNUSED("allow-client-shm", BOOL), .no_effect = "whelk has no shared-memory extension"},
    {UNUSED("repoagent-directory", TEXT), .no_effect = "whelk has no repository agents"},
    {UNUSED("cache-config", TEXT), .apply = check_cache, .no_effect = no_cache},
    {UNUSED("cache-directory", TEXT), .no_effect = no_cache},
    {UNUSED("response-cache-byte-size", INTEGER), .no_effect = no_cache},
    {UNUSED("trace-config", TEXT), .no_effect = no_tracing},
    {UNUSED("trace-file", TEXT), .no_effect = no_tracing},
    {UNUSED("trace-level", TEXT), .no_effect = no_tracing},
    {UNUSED("trace-rate", INTEGER), .no_effect = no_tracing},
    {UNUSED("trace-count", INTEGER), .no_effect = no_tracing},
    {UNUSED("trace-log-frequency", INTEGER), .no_effect = no_tracing},
    {UNUSED("buffer-manager-thread-count", INTEGER),
     .no_effect = "whelk copies tensors on the thread that needs them"},
    {UNUSED("pinned-memory-pool-byte-size", INTEGER), .no_effect = no_gpu_pools},
    {UNUSED("cuda-memory-pool-byte-size", TEXT), .no_effect = no_gpu_pools},
    {UNUSED("cuda-virtual-address-size", TEXT), .no_effect = no_gpu_pools},
    {UNUSED("model-load-gpu-limit", TEXT), .no_effect = no_gpu_pools},
    {UNUSED("min-supported-compute-capability", TEXT), .no_effect = no_gpu_pools},
    {UNUSED("enable-peer-access", BOOL), .no_effect = no_gpu_pools},
    {UNUSED("grpc-infer-allocation-pool-size", INTEGER), .no_effect = no_grpc_pools},
    {UNUSED("grpc-max-response-pool-size", INTEGER), .no_effect = no_grpc_pools},
    {UNUSED("grpc-http2-max-pings-without-data", INTEGER), .no_effect = no_ping_policy},
    {UNUSED("grpc-http2-min-recv-ping-interval-without-data", INTEGER),
     .no_effect = no_ping_policy},
    {UNUSED("grpc-http2-max-ping-strikes", INTEGER), .no_effect = no_ping_policy},
    {UNUSED("grpc-server-cert", TEXT), .no_effect = no_certificate},
    {UNUSED("grpc-server-key", TEXT), .no_effect = no_certificate},
    {UNUSED("grpc-root-cert", TEXT), .no_effect = no_certificate},
    {UNUSED("sagemaker-port", INTEGER), .no_effect = no_sagemaker},
    {UNUSED("sagemaker-safe-port-range", TEXT), .no_effect = no_sagemaker},
    {UNUSED("sagemaker-thread-count", INTEGER), .no_effect = no_sagemaker},
    {UNUSED("vertex-ai-port", INTEGER), .no_effect = no_vertex},
    {UNUSED("vertex-ai-thread-count", INTEGER), .no_effect = no_vertex},
    {UNUSED("vertex-ai-default-model", TEXT), .no_effect = no_vertex},

    HEADING("Refused, because going on without them would be unsafe or wrong"),
    {UNUSED("grpc-use-ssl", BOOL), .refused = no_tls},
    /* Not read as a boolean: in Triton, false also turns TLS on. */
    {FLAG("grpc-use-ssl-mutual", TEXT, .form = "BOOL"), .refused = no_tls},
    {UNUSED("http-restricted-api", TEXT), .refused = no_restriction},
    {UNUSED("grpc-restricted-protocol", TEXT), .refused = no_restriction},
    {UNUSED("allow-sagemaker", BOOL), .refused = no_sagemaker},
    {UNUSED("allow-vertex-ai", BOOL), .refused = no_vertex},
};

const wk_flag_table wk_settings_table = {settings, sizeof *settings, WK_COUNT_OF(settings)};
