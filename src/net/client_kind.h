/* client_kind.h: what a channel shares with the protocols under it. Thread: the channel's loop. */
#pragma once

#include "net/client_channel.h"
#include "net/client_endpoint.h"

#include <semaphore.h>
#include <stdatomic.h>

struct wk_channel {
    wk_channel_config config; /* but for url */
    wk_loop *loop;
    wk_endpoint endpoint;
    wk_tls *tls;      /* NULL for plain text */
    wk_str host;      /* for the header of that name */
    wk_list lines;    /* of wk_line, in the protocol's order */
    bool heard_http1; /* the server has been seen to speak it */
    bool closing;
    atomic_size_t posted; /* transfers on their way to the loop; its mailbox gives the ordering */
    sem_t closed;         /* posted once it is closing and has neither lines nor posted transfers */
};

/* One of a channel's connections; lives inside the protocol's state for it. */
typedef struct {
    wk_list link;
    wk_channel *channel;
    wk_conn *conn;
    wk_error *broken; /* by its TLS */
} wk_line;

struct wk_channel_kind {
    /* On success the protocol owes one wk_transfer_finish, and has set carrier. */
    wk_error *(*send)(wk_channel *channel, wk_transfer *transfer);

    /* Takes err, and sees to it that the transfer finishes with it, now or soon. */
    void (*abandon)(wk_transfer *transfer, wk_error *err);

    /* The channel is closing: sees to it that the line's connection closes soon. */
    void (*hang_up)(wk_line *line);
};

/* Connects, puts the line first in the channel's list, and starts it with itself as the owner. */
WK_NODISCARD wk_error *wk_line_open(wk_line *line, wk_channel *channel,
                                    const wk_conn_events *events);

/* For the `closed` event, after the line's last wk_transfer_finish. The channel may be gone when it
 * returns. */
void wk_line_closed(wk_line *line);

/* Why a request on a closed line has no reply. */
WK_NODISCARD wk_error *wk_line_lost(const wk_line *line);

bool wk_header_is_host(const wk_header *header);

/* Takes err, which may be NULL, and runs done. */
void wk_transfer_finish(wk_transfer *transfer, wk_error *err);

size_t wk_transfer_request_size(const wk_transfer *transfer);
