/* eviction.h: keeps the models within their memory limit; see demand.h, whose lock the caller of
 * each function holds. */
#pragma once

#include "repository/server.h"

typedef struct {
    const char *name;
    uint64_t least_bytes;  /* the model cannot be smaller */
    uint64_t likely_bytes; /* it may include what was spent only once, such as its engine's start */
    uint64_t asked_ns;     /* it waits a few seconds from then for busy models */
} wk_room;

WK_NODISCARD wk_error *wk_eviction_make_room(wk_server *server, const wk_room *need);

/* After a load that was larger than expected. It waits for no busy model. */
void wk_eviction_catch_up(wk_server *server);
