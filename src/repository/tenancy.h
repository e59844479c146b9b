/* tenancy.h: one version's stay in the catalog: its load, what it was loaded from, and its leaving.
 * Thread: the holder of its record. */
#pragma once

#include "repository/agent.h"
#include "repository/server.h"

/* What a model was loaded with. The model keeps it until it is destroyed. */
typedef struct {
    wk_origin *origin;
    const wk_config *config; /* valid, with its defaults */
    wk_agents *agents;       /* or NULL */
    uint64_t stamp;          /* of the version's files */
} wk_terms;

/* Blocks for its turn, the load and any retries. The model is not served yet. */
WK_NODISCARD wk_error *wk_tenancy_load(wk_server *server, const wk_terms *terms, int64_t version,
                                       wk_model **out);

/* Whether a model that is served needs no new load for these terms. */
bool wk_tenancy_can_stay(const wk_model *model, const wk_terms *terms);

/* Gives such a model the instance groups of the config; or with NULL, those that it had before. */
WK_NODISCARD wk_error *wk_tenancy_regroup(wk_model *model, const wk_config *config);

/* The model is about to be served, or goes on being served, on these terms. */
void wk_tenancy_admit(wk_model *model, wk_catalog *catalog, wk_record *record,
                      const wk_terms *terms);

/* Once for each model that has loaded, served or not. successor is as for a scheduler's retire. */
void wk_tenancy_end(wk_model *model, wk_model *successor);
