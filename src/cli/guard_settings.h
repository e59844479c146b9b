/* guard_settings.h: the flags that say who may talk to the server, and how. */
#pragma once

#include "base/buf.h"
#include "net/tls_module.h"

/* As in wk_settings, each value is an int64_t or text borrowed from the arguments. */
typedef struct {
    const char *access_log; /* it is opened again along with these files */
    const char *api_keys;
    int64_t allow_model_upload;
    const char *socket_mode;
    int64_t handshake_timeout_secs;
    wk_tls_files tls;

    /* Triton's, for the gRPC port alone. */
    int64_t grpc_use_ssl;
    int64_t grpc_mutual; /* -1 if not given */
    wk_tls_files grpc_tls;
} wk_guard_settings;

/* Refuses flags that lack their partners, and warns, one to a line, of those that have no effect.
 * Afterwards a port has TLS if and only if its files have a cert. */
WK_NODISCARD wk_error *wk_guard_settings_complete(wk_guard_settings *settings, wk_buf *warnings);

/* Once the settings are complete. */
unsigned wk_guard_socket_mode(const wk_guard_settings *settings);

/* The default address of a port that follows the HTTP port, which is at this one. */
const char *wk_guard_address_beside(const char *http_address);
