/* scan.h: finds the models that a server's options name: the folders of its repositories, and
 * single model files. It does not look into them further. */
#pragma once

#include "model/options.h"

typedef struct {
    const char *name;
    const char *folder;
    const char *file;        /* in the folder, for a model that is a single file; else NULL */
    const char *path;        /* of that file, or else of the folder */
    const char *other_place; /* where a second model has the same name, or NULL */
} wk_location;

typedef struct {
    wk_location *items; /* sorted by name; each name once */
    uint32_t count;
    uint32_t capacity;
    wk_arena arena;
} wk_locations;

/* After a failure too, wk_locations_fini cleans up. */
WK_NODISCARD wk_error *wk_scan(const wk_options *options, wk_locations *out);
void wk_locations_fini(wk_locations *locations);

/* Whether a file system, an archiver or a tool made a folder of this name on its own. */
bool wk_folder_is_stray(const char *name);
