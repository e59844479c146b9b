/* plan.h: reads a model's folder, and works out what to load from it. */
#pragma once

#include "config/config.h"
#include "repository/scan.h"

typedef struct {
    wk_config *config; /* valid, with its defaults */
    int64_t *versions; /* those that the version policy picks, rising; at least one */
    size_t version_count;
    bool lacks_version; /* after a failure: that was its cause */
    wk_buf passed_over; /* the names of the folders that are no versions, for a message */
} wk_plan;

/* Fails for a folder that cannot be read, and for a name that two models have. */
WK_NODISCARD wk_error *wk_plan_check_place(const wk_location *location);

/* The config as it is written, which is empty if the model may do without and has none. */
WK_NODISCARD wk_error *wk_plan_read_config(const wk_options *options, const wk_location *location,
                                           wk_config **out);

/* Sorts the versions, moves those that the policy picks to the front, and returns how many. No
 * policy picks the highest. */
size_t wk_plan_pick(const Inference__ModelVersionPolicy *policy, int64_t *versions, size_t count);

/* Copies such a config. A remote model needs its download's view here. After a failure too,
 * wk_plan_fini cleans up. */
WK_NODISCARD wk_error *wk_plan_complete(const wk_options *options, const wk_location *location,
                                        const wk_config *config, wk_plan *out);

/* Both of those steps. */
WK_NODISCARD wk_error *wk_plan_make(const wk_options *options, const wk_location *location,
                                    wk_plan *out);
void wk_plan_fini(wk_plan *plan);
