/* address.h: binds a TCP socket to an address that a person wrote. Thread: any; may wait for a name
 * to resolve. */
#pragma once

#include "base/error.h"

typedef struct {
    int fd; /* non-blocking; not yet listening */
    uint16_t port;
    char name[288];  /* such as "[::1]:8000" */
    uint64_t device; /* these two identify a Unix socket's file; the inode is 0 for TCP */
    uint64_t inode;
} wk_bound_socket;

/* Of a name's addresses it takes the first that this machine has, IPv4 before IPv6. */
WK_NODISCARD wk_error *wk_socket_bind(const char *address, uint16_t port, bool reuse_port,
                                      wk_bound_socket *out);

WK_NODISCARD wk_error *wk_socket_listen(const wk_bound_socket *bound);

/* Also removes a Unix socket's file. Harmless the second time. */
void wk_socket_close(wk_bound_socket *bound);
