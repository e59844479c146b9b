/* scan.h: finds a server's models: the folders of its repositories, and single model files. It does
 * not look into them further. */
#pragma once

#include "base/buf.h"
#include "repository/repositories.h"

#define WK_DUPLICATE_REASON "model appears in two or more repositories"

typedef struct {
    const char *name;
    const char *name_space; /* with namespacing its repository's path, or else "" */
    const char *folder;
    const char *file;        /* in the folder, for a model that is a single file; else NULL */
    const char *path;        /* of that file, or else of the folder */
    const char *other_place; /* where a second model has the same name, or NULL */
    bool is_mapped;          /* its name is neither its folder's nor its config's */

    /* For a model in object storage, whose folder and path are a URL. Else zero. */
    struct wk_remote *remote; /* borrowed for the server's life */
    uint64_t listed_stamp;
    bool is_unconfirmed; /* the store cannot be listed, and had it before */
} wk_location;

/* Zeroed, it is empty and ready. */
typedef struct {
    wk_location *items; /* sorted by name, then namespace; each pair once */
    uint32_t count;
    uint32_t capacity;
    wk_arena arena;
    wk_buf warnings; /* of what was passed over; a NUL ends each */
} wk_locations;

/* Adds the models called `only`, or all if that is NULL. A repository that cannot be read does not
 * hide the others: the first error is returned once they have been added. A remote one is listed
 * now, however long that takes. */
WK_NODISCARD wk_error *wk_scan_for_load(wk_repositories *repositories, const wk_options *options,
                                        const char *only, wk_locations *out);

/* The same for an answer that must not wait for a remote one: see wk_survey_glance. */
WK_NODISCARD wk_error *wk_scan_repositories(wk_repositories *repositories,
                                            const wk_options *options, const char *only,
                                            wk_locations *out);

/* Also after a scan that failed. */
void wk_locations_fini(wk_locations *locations);

/* Logs the warnings, but for those that are among `known`, which may be NULL. */
void wk_locations_warn(const wk_locations *locations, const wk_buf *known);

/* NULL if there is none. */
const wk_location *wk_locations_find(const wk_locations *locations, const char *name,
                                     const char *name_space);

/* Gives *location strings of its own in the arena. False without memory. */
WK_NODISCARD bool wk_location_keep(wk_location *location, wk_arena *arena);

/* The order of models: by name, then namespace. */
static inline int wk_compare_ids(const char *name, const char *name_space, const char *other_name,
                                 const char *other_name_space)
{
    int order = strcmp(name, other_name);
    return order ? order : strcmp(name_space, other_name_space);
}

/* The three arguments of WK_ID, for anything that has a name and a namespace. */
#define WK_ID "%s%s%s"
#define WK_ID_ARG(of) (of)->name_space, *(of)->name_space ? "::" : "", (of)->name

/* Whether a folder that holds something of this name is meant as a model. */
bool wk_name_suggests_model(wk_str name);

/* Whether a file system, an archiver or a tool made a folder of this name on its own. */
bool wk_folder_is_stray(const char *name);
