/* client_endpoint.h: where a server is, and sockets that lead to it. One thread at a time. */
#pragma once

#include "base/error.h"
#include "base/str.h"

#include <sys/socket.h>

#define WK_CONNECT_TIMEOUT_S 10

typedef struct {
    char host[256];      /* without brackets */
    char authority[272]; /* HOST:PORT, for headers and messages */
    char prefix[256];    /* empty, or a path such as "/triton" */
    uint16_t port;
    bool has_scheme; /* one that says whether to use TLS */
    bool is_secure;
    struct sockaddr_storage address; /* the one that answered */
    socklen_t address_size;
    int first_fd; /* the connection that found it, until wk_endpoint_dial takes it; else -1 */
} wk_endpoint;

/* Reads [SCHEME://]HOST[:PORT][/PREFIX] or unix:PATH. The schemes are http and grpc, and with TLS
 * https and grpcs. An IPv6 address is in brackets. A Unix socket's host is localhost. */
WK_NODISCARD wk_error *wk_endpoint_init(wk_endpoint *endpoint, const char *url,
                                        uint16_t default_port);

static inline bool wk_endpoint_is_unix(const wk_endpoint *endpoint)
{
    return endpoint->address.ss_family == AF_UNIX;
}

/* Blocks: resolves the host and tries its addresses in turn, each for WK_CONNECT_TIMEOUT_S. */
WK_NODISCARD wk_error *wk_endpoint_find(wk_endpoint *endpoint);

/* After wk_endpoint_find; never blocks. The caller takes *fd, which may still be connecting: until
 * then writes would block, and a refusal looks like a close. */
WK_NODISCARD wk_error *wk_endpoint_dial(wk_endpoint *endpoint, int *fd);

void wk_endpoint_fini(wk_endpoint *endpoint);
