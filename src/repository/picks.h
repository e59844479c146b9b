/* picks.h: the versions of a remote model that are worth fetching. */
#pragma once

#include "config/config.h"
#include "repository/inventory.h"

typedef struct {
    int64_t *versions; /* on the heap, also after a failure */
    size_t count;
} wk_picks;

/* Those that the version policy picks. All of them for a config with agents, which may read any,
 * and for one that picks none, so that the load says why. config is as it was written, or NULL. */
WK_NODISCARD wk_error *wk_picks_make(const wk_config *config, wk_objects objects, wk_picks *out);
bool wk_picks_include(const wk_picks *picks, int64_t version);
