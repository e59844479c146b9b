/* tls_module.h: what lib/tls/libwhelk_tls.so gives the program. Only tls.c calls it. */
#pragma once

#include "base/error.h"
#include "net/transport.h"

/* Paths of PEM files. cert and key are both set or both NULL; a server needs them. */
typedef struct {
    const char *cert; /* followed by its chain */
    const char *key;

    /* Who may sign the peer's certificate. Without it a server asks for none, and a client trusts
     * the system's authorities. */
    const char *ca;
} wk_tls_files;

typedef struct {
    wk_error *(*context_new)(const wk_tls_files *files, bool is_server, void **out);
    void (*context_free)(void *context);    /* its sessions keep it for as long as they need it */
    int64_t (*seconds_left)(void *context); /* until its certificate expires */

    /* The transport's state, or NULL without memory. server_name is NULL on a server. */
    void *(*session_new)(void *context, int fd, bool is_http2, const char *server_name);
    const wk_transport *transport;
} wk_tls_module;

/* Its one export. The number changes with this file and with transport.h. */
#define WK_TLS_MODULE wk_tls_module_2
#define WK_TLS_MODULE_NAME "wk_tls_module_2"
