/* waiting_room.h: the connections that wait in the system's queue at a port that cannot take them.
 * Once they have waited too long they are refused, so that their clients can try elsewhere.
 * Not thread-safe. */
#pragma once

#include "base/clock.h"

/* How long they wait for a descriptor or for memory, unless wk_limits.connection_wait_ms says. */
#define WK_WAITING_ROOM_SHORTAGE_MS 500

typedef struct {
    /* A refusal is a 503 if this is set, and else a bare close. TLS would need a handshake, and
     * gRPC's clients answer a GOAWAY by connecting again at once, where a close makes them back
     * off. */
    bool is_plain_http1;
    int spare_fd;      /* given up for a moment, to accept with when there is no other */
    uint64_t since_ns; /* from when the queue has not been found empty; 0 if it just was */
} wk_waiting_room;

void wk_waiting_room_init(wk_waiting_room *room, bool is_plain_http1);
void wk_waiting_room_fini(wk_waiting_room *room);

/* Call it every so often while the listening socket fd cannot be served. */
void wk_waiting_room_attend(wk_waiting_room *room, int fd, uint64_t now_ns, size_t patience_ms);
