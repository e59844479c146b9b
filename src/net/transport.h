/* transport.h: how bytes cross a connected, non-blocking socket. The plain transport serves TCP and
 * Unix sockets alike; one that encrypts keeps its session in `state`. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

typedef enum {
    WK_HANDSHAKE_DONE,
    WK_HANDSHAKE_READS, /* it goes on once the socket can be read */
    WK_HANDSHAKE_WRITES,
    WK_HANDSHAKE_FAILED,
} wk_handshake;

/* What the last call left that the poller cannot see. */
enum {
    WK_HOLDS_INPUT = 1,       /* the next read may have a result, however empty the socket is */
    WK_READ_NEEDS_ROOM = 2,   /* but only once the socket can be written */
    WK_WRITE_NEEDS_INPUT = 4, /* the write fell short for lack of input, not of room */
};

/* read and write return as recv and sendmsg do: -1 with EAGAIN when they would have to wait. */
typedef struct {
    ssize_t (*read)(void *state, int fd, void *buffer, size_t size);
    ssize_t (*write)(void *state, int fd, const struct iovec *pieces, size_t count);

    /* Tells the peer that nothing more will be written. False asks for another call once the socket
     * can be written. */
    bool (*finish)(void *state, int fd);
    void (*close)(void *state, int fd);

    /* All three are NULL for the plain transport. shake is called until it is done, before any read
     * or write. After a write that fell short, the next must start with the bytes that were left.
     */
    wk_handshake (*shake)(void *state);
    unsigned (*needs)(void *state);
    const char *(*failure)(void *state); /* why it broke, or NULL; borrowed until close */
} wk_transport;

extern const wk_transport wk_plain_transport;
