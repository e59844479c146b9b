/* transport.h: how bytes cross a connected, non-blocking socket. The plain transport serves TCP and
 * Unix sockets alike; one that encrypts keeps its session in `state`. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

/* read and write return as recv and sendmsg do: -1 with EAGAIN when they would have to wait. */
typedef struct {
    ssize_t (*read)(void *state, int fd, void *buffer, size_t size);
    ssize_t (*write)(void *state, int fd, const struct iovec *pieces, size_t count);
    void (*finish)(void *state, int fd); /* tells the peer that nothing more will be written */
    void (*close)(void *state, int fd);
} wk_transport;

extern const wk_transport wk_plain_transport;
