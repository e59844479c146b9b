/* index.h: the rows of the repository index, from what is loaded and what is on disk. */
#pragma once

#include "repository/catalog.h"

typedef struct {
    const char *name;
    const char *name_space;
    int64_t version;            /* WK_ANY_VERSION for a row of the whole model */
    const char *state;          /* NULL for a model that has never been loaded */
    const char *reason;         /* or NULL */
    const wk_model *model;      /* when it is ready */
    const wk_error *load_error; /* of the model's latest load, or NULL */
} wk_listed;

/* Calls visit for each row in order, under the catalog's lock. A model that has been unloaded is
 * listed only if it is on disk. */
void wk_index_each(wk_catalog *catalog, const wk_locations *on_disk,
                   void (*visit)(const wk_listed *row, void *context), void *context);
