/* session.h: the TLS of one connection, as a transport. Thread: the connection's loop. */
#pragma once

#include "net/tls_module.h"

#include <openssl/ssl.h>

extern const wk_transport wk_tls_transport;

/* Once, before any session is made. False without memory. */
bool wk_tls_sessions_init(void);

/* As session_new in wk_tls_module. */
void *wk_tls_session_new(void *context, int fd, bool is_http2, const char *server_name);

/* For SSL_CTX_set_alpn_select_cb. */
int wk_tls_select_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_size,
                           const unsigned char *offered, unsigned offered_size, void *unused);

/* Empties this thread's queue of OpenSSL's errors, and returns static words for the first. */
const char *wk_tls_take_reason(void);
