/* room.h: how much memory a load will take, as far as that can be told before it. Thread: any that
 * may block. */
#pragma once

#include "repository/agenda.h"

typedef struct {
    uint64_t least_bytes;  /* the models cannot be smaller */
    uint64_t likely_bytes; /* it may include what was spent only once, such as an engine's start */
} wk_room;

/* For the models of the agenda that are not served. */
wk_room wk_room_for(const wk_agenda *agenda);

/* Whichever versions its config names, a model has no fewer bytes than the smallest. UINT64_MAX if
 * it lacks this version, or any. */
uint64_t wk_room_least_bytes(const wk_location *location, int64_t version);
