/* eviction.h: keeps the models within their memory limit. Each function is called between
 * wk_demand_begin_load and wk_demand_end_load. */
#pragma once

#include "repository/agenda.h"

/* Before the agenda of one model and its members runs; none of those is evicted. It waits for busy
 * models until a few seconds after asked_ns. */
WK_NODISCARD wk_error *wk_eviction_make_room(const wk_agenda *agenda, uint64_t asked_ns);

/* After a load that was larger than expected. It waits for no busy model. */
void wk_eviction_catch_up(wk_server *server);
