/* origin.h: what a model is loaded from: a folder, and a config as it was written. It never
 * changes, and is shared by counting references. Thread: any. */
#pragma once

#include "config/config.h"
#include "repository/download.h"
#include "repository/stamp.h"

#include <stdatomic.h>

typedef struct {
    atomic_uint references;
    wk_arena arena;
    wk_location location;
    wk_config *config;
    wk_stamp stamp; /* from before anything was read */
    char *upload;   /* for a model that came with its request: its folder, which goes with this */
    wk_download *download; /* a reference, for a remote model */
} wk_origin;

/* Copies its arguments. With config NULL, the folder's is read. A remote model is downloaded, and
 * gets the stamp of what came. */
WK_NODISCARD wk_error *wk_origin_read(const wk_options *options, const wk_location *location,
                                      const wk_config *config, wk_stamp stamp, wk_origin **out);

/* Copies the strings and config. Takes folder, a temporary one, also when it fails. */
WK_NODISCARD wk_error *wk_origin_of_upload(const char *name, const char *name_space,
                                           const wk_config *config, char *folder, wk_origin **out);

/* Both accept NULL. The last reference may remove a folder, so hold no lock. */
wk_origin *wk_origin_ref(wk_origin *origin);
void wk_origin_unref(wk_origin *origin);

/* Of all that one version may read. */
uint64_t wk_origin_stamp_version(const wk_origin *origin, int64_t version);

/* NULL for a config that is not an ensemble's, and for no config. */
const Inference__ModelEnsembling *wk_ensemble_of(const wk_config *config);

/* Whether it is an ensemble with a step that runs this model. Accepts NULL. */
bool wk_origin_uses(const wk_origin *origin, const char *name);
