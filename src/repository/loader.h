/* loader.h: loads, reloads and unloads one model. Thread: the holder of the claim on its name.
 *
 * A load readies every version beside those that are served, and swaps them all at once. If one
 * fails, what was served stays. Each change marks the ensembles that use the model for a review. */
#pragma once

#include "repository/server.h"

typedef struct {
    const wk_location *location;
    const wk_config *config; /* in place of the folder's, or NULL */
    wk_origin *origin;       /* in place of both of those, or NULL */
    const char *circle;      /* if it seems to run itself through other ensembles: their names */
    bool is_requested;       /* by its name, and not only as the member of an ensemble */
    bool is_at_start;        /* then the versions that load are served, even if others fail */
    bool is_polled;          /* then a later poll follows up on a failure */
} wk_order;

/* A failure is logged and kept in the record too. The caller frees the cause. */
wk_verdict wk_load(wk_server *server, const wk_order *order);

/* The holder's record stops being served. Its models go when their last requests have. */
void wk_unload(wk_server *server, wk_record *record);

/* Thread: any that holds no claim. Loads anew the ensembles that are marked, and takes out of
 * service those that cannot work. One that is claimed is left to its claim's holder. */
void wk_review_ensembles(wk_server *server);
