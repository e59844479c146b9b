/* plan.h: reads a model's folder, and works out what to load from it. */
#pragma once

#include "config/config.h"
#include "repository/scan.h"

typedef struct {
    wk_config *config; /* valid, with its defaults */
    int64_t *versions; /* those that the version policy picks, rising; at least one */
    size_t version_count;
    bool lacks_version; /* after a failure: that was its cause */
} wk_plan;

/* After a failure too, wk_plan_fini cleans up. */
WK_NODISCARD wk_error *wk_plan_make(const wk_options *options, const wk_location *location,
                                    wk_plan *out);
void wk_plan_fini(wk_plan *plan);
