/* download.h: a remote model's files in a temporary folder of their own. It is handed out only when
 * it is whole, never changes, and goes with its last reference. Thread: any that may block.
 *
 * It has all but the versions that the config does not pick. A file that another download of the
 * model has is linked, not fetched. */
#pragma once

#include "config/config.h"
#include "repository/remote.h"
#include "repository/scan.h"

typedef struct {
    wk_list link;        /* the remote's lock */
    unsigned references; /* the remote's lock */
    wk_remote *remote;
    wk_inventory inventory;
    wk_objects objects;
    bool *is_here; /* for each object */
    bool has_own_config;
    char *root;         /* where the keys start */
    const char *folder; /* the model's, in there */
    const char *path;   /* the same in the store */
} wk_download;

/* With config NULL, the model's own picks the versions. */
WK_NODISCARD wk_error *wk_download_model(const wk_options *options, const wk_location *location,
                                         const wk_config *config, wk_download **out);

/* The rest accept NULL, for a local model. */
void wk_download_unref(wk_download *download);

/* The location with the local folder, which is borrowed. Its path stays, for messages. */
wk_location wk_download_view(const wk_download *download, const wk_location *location);

/* Takes err, and returns it with the store's path wherever it had the local one. */
WK_NODISCARD wk_error *wk_download_reword(const wk_download *download, wk_error *err);
