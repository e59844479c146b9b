/* plugin.h: opens the libraries of backends, agents, caches and batching strategies. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *symbol;
    size_t offset; /* of its pointer in the struct that is bound */
} wk_entry_point;

/* dlopen, for a library that calls this one's API. */
WK_NODISCARD wk_error *wk_plugin_open(const char *path, void **library);

/* Sets each pointer in *target, to NULL if the library lacks it. Returns how many it has, and
 * names the first that it lacks in *missing, unless that is NULL. */
size_t wk_plugin_bind(void *library, const wk_entry_point *points, size_t count, void *target,
                      const char **missing);
