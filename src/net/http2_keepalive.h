/* http2_keepalive.h: how long a server keeps an HTTP/2 connection. A time of 0 means never.
 *
 * A client's pings are always answered and never held against it, so nothing here stands for
 * gRPC's ping policing (max-pings-without-data, min-recv-ping-interval, max-ping-strikes). */
#pragma once

#include "base/clock.h"

typedef struct {
    uint64_t time_ns;          /* ping a peer that has been silent for this long */
    uint64_t timeout_ns;       /* and close if it stays silent for this long after that */
    bool permit_without_calls; /* ping also while no stream is open */
    uint64_t max_age_ns;       /* send GOAWAY at this age, give or take a tenth */
    uint64_t max_age_grace_ns; /* and close this long after that, whatever is still running */
} wk_keepalive;
