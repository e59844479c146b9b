/* tls.h: certificates that connections can be made secure with. The first of these to be made loads
 * OpenSSL, so a process that makes none never pays for it. */
#pragma once

#include "net/conn.h"
#include "net/tls_module.h"

typedef struct wk_tls wk_tls;

/* Thread: any. Reads the files. Borrows their paths until wk_tls_free. */
WK_NODISCARD wk_error *wk_tls_new(const wk_tls_files *files, bool is_server, wk_tls **out);

/* Thread: one at a time, and not a loop's. Reads the files again, for the connections to come;
 * after a failure the old ones stay. loops are all that call wk_tls_conn_new. */
WK_NODISCARD wk_error *wk_tls_reload(wk_tls *tls, wk_loops *loops);

/* Thread: as wk_tls_reload. Until a server's certificate expires; negative if it has. */
int64_t wk_tls_seconds_left(const wk_tls *tls);

typedef struct {
    const wk_tls *tls;       /* NULL for plain text */
    bool is_http2;           /* what is agreed on in the handshake; else HTTP/1.1 */
    const char *server_name; /* on a client, the name or address that the certificate must have */
} wk_tls_use;

/* Thread: the loop's. As wk_conn_new, over the transport that `use` asks for. It takes fd also when
 * it fails. */
WK_NODISCARD wk_error *wk_tls_conn_new(wk_loop *loop, int fd, wk_tls_use use, wk_conn_config config,
                                       wk_conn **out);

/* Connections may outlive it. Accepts NULL. */
void wk_tls_free(wk_tls *tls);
