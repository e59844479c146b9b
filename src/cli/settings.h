/* settings.h: what the command line of `whelk serve`, `tritonserver` and `trtserver` says. */
#pragma once

#include "base/buf.h"
#include "bridge/library.h"
#include "cli/flag.h"
#include "cli/guard_settings.h"
#include "frontend/restriction.h"
#include "net/limits.h"
#include "trace/tracer.h"

/* Each plain value is an int64_t or text borrowed from the arguments, so that a table can fill it
 * in. */
typedef struct {
    int64_t allow;
    const char *address;
    int64_t port;
    int64_t reuse_port;
    int64_t thread_count; /* 0 if not given */
    const char *forward_pattern;
    wk_restrictions *restrictions;
} wk_endpoint_settings;

typedef struct {
    TRITONSERVER_ServerOptions *options; /* holds all that the library decides */
    wk_buf warnings;                     /* one to a line, for when the log is set up */
    wk_tracer *tracer;                   /* not yet started */

    int64_t help;
    int64_t version;
    int64_t exit_timeout_secs;
    int64_t drain_delay_secs;
    const char *log_file;

    const char *last_repository; /* or model file */
    const char *last_startup_model;
    int64_t control_mode; /* a TRITONSERVER_ModelControlMode */
    int64_t poll_secs;
    bool has_poll_secs;
    bool has_control_mode;
    bool on_demand;              /* the control mode is then explicit */
    int64_t model_memory_limit;  /* 0 if not given */
    int64_t load_thread_count;   /* likewise */
    int64_t allow_model_control; /* -1 if not given, as is the next */
    int64_t allow_poll;
    int64_t disable_auto_complete;
    int64_t allow_client_shm;
    int64_t allow_console;
    wk_guard_settings guard;

    wk_endpoint_settings http;
    wk_endpoint_settings grpc;
    wk_endpoint_settings metrics;
    wk_endpoint_settings health; /* allowed if it has a port of its own */

    int64_t http_max_input_size;
    int64_t http_max_body_size;
    int64_t http_max_header_size;
    int64_t read_timeout_secs;
    int64_t write_timeout_secs;
    int64_t max_connections;
    int64_t busy_poll_us;
    int64_t max_body_memory; /* 0 if not given */
    wk_limit_set limits;     /* its members have the size of an int64_t */

    int64_t grpc_compression; /* 0 for none to 3 for high */
    int64_t keepalive_time_ms;
    int64_t keepalive_timeout_ms;
    int64_t keepalive_without_calls;
    int64_t max_connection_age_ms;
    int64_t max_connection_age_grace_ms;
} wk_settings;

/* A NULL ends arguments. as_triton keeps Triton's defaults: every address, and no positional
 * arguments. With help or version set, the rest is incomplete. Call wk_settings_fini also after a
 * failure. */
WK_NODISCARD wk_error *wk_settings_parse(wk_settings *settings, char **arguments, bool as_triton);

/* The same for trtserver. */
WK_NODISCARD wk_error *wk_settings_parse_v1(wk_settings *settings, char **arguments);

void wk_settings_fini(wk_settings *settings);

/* The help's entries: of every flag, or of the one with this name. */
void wk_settings_describe(FILE *out, bool as_v1);
void wk_settings_describe_one(FILE *out, const char *name, bool as_v1);
