/* serve.c: the server's life. It binds its ports, loads its models, accepts until a signal comes,
 * and drains. The reason for a failure is the last line printed. */
#include "cli/serve.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "cli/guard.h"
#include "cli/last_error.h"
#include "cli/process.h"
#include "cli/settings.h"
#include "cli/stop_signal.h"
#include "frontend/grpc_frontend.h"
#include "frontend/http.h"
#include "net/budget.h"
#include "net/pages.h"
#include "net/unix_socket.h"

#include <inttypes.h>
#include <unistd.h>

#define MOST_DEFAULT_LOOPS 64U
#define POOL_SHARE 4 /* of the budget, at most, is kept for reuse */
#define LOOK_US 10000
#define METRICS_MAX_BODY_SIZE ((uint64_t)64 << 10)

/* Once accepted work is done: for the other connections to close, and for the models to unload.
 * They get this long also when the exit timeout is shorter. */
#define CLOSING_NS (2 * WK_SECOND)
#define UNLOADING_NS (3 * WK_SECOND)

/* In the order in which Triton starts them. */
enum {
    GRPC,
    HTTP,
    HEALTH,
    METRICS,
    ENDPOINT_COUNT,
};

static const struct {
    const char *name;
    const char *service;
    const char *port_flag;
    size_t offset;
} endpoints[ENDPOINT_COUNT] = {
    [GRPC] = {"GRPC", "GRPCInferenceService", "--grpc-port", offsetof(wk_settings, grpc)},
    [HTTP] = {"HTTP", "HTTPService", "--http-port", offsetof(wk_settings, http)},
    [HEALTH] = {"HTTP health", "HTTP Health Service", "--http-health-port",
                offsetof(wk_settings, health)},
    [METRICS] = {"Metrics", "Metrics Service", "--metrics-port", offsetof(wk_settings, metrics)},
};

typedef struct {
    wk_settings settings;
    wk_stop_signal *stop;
    wk_guard *guard;
    TRITONSERVER_Server *server;
    wk_frontend *frontend;
    wk_loops *loops;
    wk_listener *listeners[ENDPOINT_COUNT]; /* NULL for one that is not allowed */
    wk_grpc_frontend grpc;
    wk_http1_server http;
    wk_http1_server health;
    wk_http1_server metrics;
} serving;

/* Nothing can be freed while a model may still be using it. */
static _Noreturn void give_up(void *argument)
{
    const serving *self = argument;
    wk_guard_flush_log(self->guard);
    wk_last_error_print(
        wk_errorf(WK_UNAVAILABLE,
                  "Exit timeout expired. Exiting immediately. Requests or models were still at "
                  "work %" PRId64 " s after the signal (--exit-timeout-secs)",
                  self->settings.exit_timeout_secs));
    _exit(EXIT_FAILURE);
}

/* ---- Starting ---- */

static size_t memory_budget(const wk_settings *settings)
{
    uint64_t budget = settings->max_body_memory ? (uint64_t)settings->max_body_memory
                                                : wk_process_memory_limit() / 2;
    return budget ? budget : SIZE_MAX;
}

static void prepare_process(const wk_settings *settings)
{
    wk_process_allow_files();
    if (settings->on_demand)
        wk_process_keep_heap_lean();
    else
        wk_process_prepare_heap();
    wk_budget_set(memory_budget(settings));
    wk_limits = settings->limits;
}

static void warn(const char *message)
{
    WK_LIBRARY_LOG(WARN, "%s", message);
}

static wk_error *endpoint_error(wk_error *err, int which, const char *address)
{
    if (!wk_unix_path(address))
        err = wk_error_append(err, "; %s chooses another port", endpoints[which].port_flag);
    return wk_error_wrap(err, "failed to start %s service", endpoints[which].name);
}

static wk_error *bind_ports(serving *self)
{
    const wk_settings *settings = &self->settings;
    for (int i = 0; i < ENDPOINT_COUNT; i++) {
        const wk_endpoint_settings *endpoint =
            (const void *)((const char *)settings + endpoints[i].offset);
        wk_listener_config config = {
            .address = endpoint->address,
            .port = (uint16_t)endpoint->port,
            .reuse_port = endpoint->reuse_port,
            .max_connections = (unsigned)settings->max_connections,
            .write_timeout_ns = (uint64_t)settings->write_timeout_secs * WK_SECOND,
            .warn = warn,
        };
        if (!endpoint->allow)
            continue;
        wk_guard_listener(self->guard, i == GRPC, &config);
        WK_TRY(endpoint_error(wk_listener_new(&config, &self->listeners[i]), i, config.address));
    }
    return NULL;
}

static unsigned loop_count(const wk_settings *settings)
{
    unsigned cpus = wk_cpu_budget();
    unsigned asked = (unsigned)WK_MAX(settings->http.thread_count, settings->grpc.thread_count);
    if (asked > cpus)
        WK_LIBRARY_LOG(WARN,
                       "%u threads were asked for HTTP or gRPC, but more than one per CPU would "
                       "only slow them down: using %u",
                       asked, cpus);
    return WK_MIN(cpus, asked ? asked : MOST_DEFAULT_LOOPS);
}

static wk_service grpc_service(serving *self)
{
    static const wk_grpc_compression levels[] = {WK_GRPC_COMPRESS_NONE, WK_GRPC_COMPRESS_LOW,
                                                 WK_GRPC_COMPRESS_MEDIUM, WK_GRPC_COMPRESS_HIGH};
    const wk_settings *settings = &self->settings;
    wk_grpc_settings grpc = {
        .keepalive = {.time_ns = (uint64_t)settings->keepalive_time_ms * WK_MS,
                      .timeout_ns = (uint64_t)settings->keepalive_timeout_ms * WK_MS,
                      .permit_without_calls = settings->keepalive_without_calls,
                      .max_age_ns = (uint64_t)settings->max_connection_age_ms * WK_MS,
                      .max_age_grace_ns = (uint64_t)settings->max_connection_age_grace_ms * WK_MS},
        .read_timeout_ns = (uint64_t)settings->read_timeout_secs * WK_SECOND,
        .compression = levels[settings->grpc_compression],
    };
    return wk_grpc_frontend_init(&self->grpc, self->frontend, &grpc);
}

static wk_error *start_services(serving *self)
{
    const wk_settings *settings = &self->settings;
    wk_frontend_config config = {.http_max_input_size = (size_t)settings->http_max_input_size,
                                 .http_header_forward_pattern = settings->http.forward_pattern,
                                 .grpc_header_forward_pattern = settings->grpc.forward_pattern,
                                 .allow_client_shm = settings->allow_client_shm,
                                 .has_console = settings->allow_console,
                                 .loads_on_demand = settings->on_demand,
                                 .http_restrictions = settings->http.restrictions,
                                 .grpc_restrictions = settings->grpc.restrictions,
                                 .tracer = settings->tracer};
    wk_guard_frontend(self->guard, &config);
    if (settings->allow_client_shm)
        wk_shm_catch_faults();
    WK_TRY(wk_frontend_new(self->server, &config, &self->frontend));
    wk_turn_hooks hooks = {.begin = WHELK_TurnBegin,
                           .end = WHELK_TurnEnd,
                           .put_off = WHELK_AtBurstEnd,
                           .may_poll = WHELK_ModelThreadsAreIdle,
                           .poll_ns = (uint64_t)settings->busy_poll_us * WK_US};
    WK_TRY(wk_loops_new(loop_count(settings), &hooks, &self->loops));
    WK_TRY(wk_guard_start_log(self->guard, self->loops));
    wk_pages_tend(wk_loops_at(self->loops, 0), memory_budget(settings) / POOL_SHARE);

    wk_http1_limits limits = {
        .max_header_size = (size_t)settings->http_max_header_size,
        .max_body_size = (uint64_t)settings->http_max_body_size,
        .read_timeout_ns = (uint64_t)settings->read_timeout_secs * WK_SECOND,
    };
    self->http = (wk_http1_server){&wk_http_handler, self->frontend, limits};
    limits.max_body_size = METRICS_MAX_BODY_SIZE;
    self->health = (wk_http1_server){&wk_health_handler, self->frontend, limits};
    self->metrics = (wk_http1_server){&wk_metrics_handler, self->frontend, limits};
    const wk_service services[ENDPOINT_COUNT] = {[GRPC] = grpc_service(self),
                                                 [HTTP] = {&wk_http1_protocol, &self->http},
                                                 [HEALTH] = {&wk_http1_protocol, &self->health},
                                                 [METRICS] = {&wk_http1_protocol, &self->metrics}};
    for (int i = 0; i < ENDPOINT_COUNT; i++) {
        if (!self->listeners[i])
            continue;
        const char *name = wk_listener_name(self->listeners[i]);
        WK_TRY(endpoint_error(wk_listener_start(self->listeners[i], self->loops, services[i]), i,
                              name));
        WK_LIBRARY_LOG(INFO, "Started %s at %s", endpoints[i].service, name);
    }
    return wk_guard_start(self->guard, self->loops);
}

/* ---- Serving and stopping ---- */

static void drain_all(serving *self, void (*drain)(wk_listener *listener))
{
    for (int i = 0; i < ENDPOINT_COUNT; i++)
        if (self->listeners[i])
            drain(self->listeners[i]);
}

static bool await_drained(serving *self, uint64_t deadline_ns)
{
    for (int i = 0; i < ENDPOINT_COUNT; i++)
        if (self->listeners[i] && !wk_listener_wait(self->listeners[i], deadline_ns))
            return false;
    return true;
}

static bool is_signalled(void *stop)
{
    return wk_stop_signal_wait(stop, 0) != 0;
}

/* Returns when the signal came. In poll mode this thread sets off each poll meanwhile. */
static uint64_t await_signal(serving *self)
{
    const wk_settings *settings = &self->settings;
    if (settings->control_mode != TRITONSERVER_MODEL_CONTROL_POLL || !settings->poll_secs)
        return wk_stop_signal_wait(self->stop, WK_NEVER);
    for (;;) {
        uint64_t due_ns = wk_time_after(wk_now_ns(), (uint64_t)settings->poll_secs, WK_SECOND);
        uint64_t signalled_ns = wk_stop_signal_wait(self->stop, due_ns);
        if (signalled_ns)
            return signalled_ns;
        wk_error *err = wk_api(WHELK_ServerBeginPoll(self->server));
        if (err)
            WK_LIBRARY_LOG(ERROR, "failed to poll model repository: %s", err->message);
        wk_error_free(err);
    }
}

/* A load balancer takes a while to see that the server is going. Returns when that time ends. */
static uint64_t delay_drain(serving *self, uint64_t signalled_ns)
{
    int64_t delay_s = self->settings.drain_delay_secs;
    if (!delay_s)
        return signalled_ns;
    WHELK_ServerSetUnready(self->server);
    WK_LIBRARY_LOG(INFO, "Signal received: not ready, but serving for %" PRId64 " s more", delay_s);
    uint64_t end_ns = signalled_ns + (uint64_t)delay_s * WK_SECOND;
    while (wk_now_ns() < end_ns)
        usleep(LOOK_US);
    return end_ns;
}

/* A sequence that has begun may end, on any connection. One that goes idle times out. */
static bool await_sequences(serving *self, uint64_t deadline_ns)
{
    size_t live = WHELK_ServerLiveSequences(self->server);
    if (live)
        WK_LIBRARY_LOG(INFO, "Waiting for in-flight inference sequences to complete: %zu", live);
    for (; live && wk_now_ns() < deadline_ns; live = WHELK_ServerLiveSequences(self->server))
        usleep(LOOK_US);
    return live == 0;
}

static wk_error *run(serving *self)
{
    uint64_t timeout_ns = (uint64_t)self->settings.exit_timeout_secs * WK_SECOND;
    uint64_t delay_ns = (uint64_t)self->settings.drain_delay_secs * WK_SECOND;
    WK_TRY(wk_stop_signal_new(delay_ns + timeout_ns + CLOSING_NS + UNLOADING_NS, give_up, self,
                              &self->stop));
    prepare_process(&self->settings);
    for (wk_str rest = wk_buf_str(&self->settings.warnings); rest.len;) {
        wk_str warning = wk_str_cut(&rest, '\n');
        WK_LIBRARY_LOG(WARN, "%.*s", WK_STR_ARG(warning));
    }

    WK_TRY(wk_guard_new(&self->settings.guard, &self->guard));
    WK_TRY(wk_tracer_start(self->settings.tracer));
    WK_TRY(bind_ports(self));
    WK_TRY(wk_api(TRITONSERVER_ServerOptionsSetExitTimeout(
        self->settings.options, (unsigned)(WK_MAX(timeout_ns, UNLOADING_NS) / WK_SECOND))));
    WK_TRY(wk_api(
        WHELK_ServerOptionsSetStartCancellation(self->settings.options, is_signalled, self->stop)));
    WK_TRY(wk_api(TRITONSERVER_ServerNew(&self->server, self->settings.options)));
    if (is_signalled(self->stop)) {
        WK_LIBRARY_LOG(INFO, "Signal received while loading: stopping");
        return NULL;
    }
    WK_TRY(start_services(self));

    uint64_t signalled_ns = delay_drain(self, await_signal(self));
    wk_frontend_drain(self->frontend);
    if (!await_sequences(self, signalled_ns + timeout_ns))
        give_up(self);
    drain_all(self, wk_listener_drain_busy);
    WK_LIBRARY_LOG(INFO, "Signal received: finishing the requests in progress");
    if (!await_drained(self, signalled_ns + timeout_ns))
        give_up(self);
    /* What is left came after the signal. Whatever outstays this is cut off. */
    drain_all(self, wk_listener_drain);
    await_drained(self, wk_now_ns() + CLOSING_NS);
    return NULL;
}

/* Takes err, and returns the first error. */
static wk_error *first_of(wk_error *err, TRITONSERVER_Error *later)
{
    wk_error *converted = wk_error_wrap(wk_api(later), "failed to stop server");
    if (!err)
        return converted;
    wk_error_free(converted);
    return err;
}

/* Takes err, and returns the first error. Accepts a start that stopped anywhere. */
static wk_error *tear_down(serving *self, wk_error *err)
{
    wk_guard_stop(self->guard);
    for (int i = 0; i < ENDPOINT_COUNT; i++)
        wk_listener_free(self->listeners[i]);
    if (self->loops) {
        wk_frontend_stop(self->frontend);
        /* Requests whose callers have gone may still be running, and end on their loops. */
        wk_error *stop_err = wk_api(TRITONSERVER_ServerStop(self->server));
        if (stop_err) {
            wk_guard_flush_log(self->guard);
            wk_last_error_print(wk_error_wrap(stop_err, "failed to stop server"));
            _exit(EXIT_FAILURE);
        }
        wk_loops_stop(self->loops);
    }
    wk_frontend_free(self->frontend);
    if (self->server)
        err = first_of(err, TRITONSERVER_ServerDelete(self->server));
    wk_pages_leave();
    wk_loops_free(self->loops);
    wk_stop_signal_free(self->stop); /* its thread may use the guard */
    wk_guard_free(self->guard);
    return err;
}

typedef enum {
    WHELK,
    TRITONSERVER,
    TRTSERVER,
} program;

static void print_help(program name)
{
    static const char *const openings[] = {
        [WHELK] =
            "Usage: whelk serve [DIR|MODEL.onnx ...] [OPTION...]\n"
            "Serves model files and repositories over HTTP and gRPC, on 127.0.0.1 by default.\n"
            "It takes the options of NVIDIA Triton too.\n\n"
            "Examples:\n"
            "  whelk serve model.onnx\n"
            "  whelk serve models --model-control-mode=on-demand --model-memory-limit=8G\n",
        [TRITONSERVER] =
            "Usage: tritonserver --model-repository=DIR [OPTION...]\n"
            "Serves models over HTTP and gRPC. This is whelk with the options and defaults\n"
            "of NVIDIA Triton, so it listens on every address.\n\n"
            "Examples:\n"
            "  tritonserver --model-repository=models\n"
            "  tritonserver --model-repository=models --model-control-mode=explicit\n",
        [TRTSERVER] =
            "Usage: trtserver --model-repository=DIR [OPTION...]\n"
            "Serves models over HTTP and gRPC. This is whelk with the options and defaults\n"
            "of NVIDIA Triton 1.12, so it listens on every address.\n\n"
            "Examples:\n"
            "  trtserver --model-repository=models\n"
            "  trtserver --model-repository=models --strict-model-config=false\n",
    };
    static const char *const main_flags[] = {
        "model-repository", "model-control-mode", "http-address", "http-port", "grpc-address",
        "grpc-port",        "api-keys",           "tls-cert",     "tls-key",   "log-verbose",
    };
    printf("%s\nThe main options (all follow, by topic):\n", openings[name]);
    for (size_t i = 0; i < WK_COUNT_OF(main_flags); i++)
        wk_settings_describe_one(stdout, main_flags[i], name == TRTSERVER);
    wk_settings_describe(stdout, name == TRTSERVER);
}

static int serve(char **arguments, program name)
{
    serving self = {0};
    wk_error *err = name == TRTSERVER
                        ? wk_settings_parse_v1(&self.settings, arguments)
                        : wk_settings_parse(&self.settings, arguments, name == TRITONSERVER);
    if (err)
        wk_last_error_heed(arguments);
    else if (self.settings.help)
        print_help(name);
    else if (self.settings.version)
        printf("whelk %s\n", WHELK_Version());
    else
        err = tear_down(&self, run(&self));

    int status = err ? EXIT_FAILURE : EXIT_SUCCESS;
    if (err && self.settings.log_file && *self.settings.log_file)
        WK_LIBRARY_LOG(ERROR, "%s", err->message);
    wk_settings_fini(&self.settings);
    if (err)
        wk_last_error_print(err);
    return status;
}

int wk_serve_main(int argc, char **argv)
{
    (void)argc;
    return serve(argv + 1, WHELK);
}

int wk_tritonserver_main(int argc, char **argv)
{
    (void)argc;
    return serve(argv + 1, TRITONSERVER);
}

int wk_trtserver_main(int argc, char **argv)
{
    (void)argc;
    return serve(argv + 1, TRTSERVER);
}
