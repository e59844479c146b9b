/* file.h: reads files and folders. Errors name the path and the system's reason. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Adds the file's bytes to out. A missing file is WK_NOT_FOUND; a broken link is not. */
WK_NODISCARD wk_error *wk_file_read(const char *path, size_t max_size, wk_buf *out);

/* The same from a file that is open, such as standard input. path only names it in errors. */
WK_NODISCARD wk_error *wk_file_read_open(int fd, const char *path, size_t max_size, wk_buf *out);

/* Both follow symbolic links. */
bool wk_path_exists(const char *path);
bool wk_path_is_folder(const char *path);

/* Whether this is the folder of a TensorFlow SavedModel, and so one model and not a repository. */
bool wk_path_is_saved_model(const char *path);

/* Whether it is certain that nothing has this name. A broken link, or a name in a folder that may
 * not be entered, neither exists nor is absent. */
bool wk_path_is_absent(const char *path);

/* NULL for a file that can be read, or a folder that can be listed and entered. */
WK_NODISCARD wk_error *wk_path_check_readable(const char *path);

/* Whether a relative path leaves the folder that it starts in, by its words alone. */
bool wk_path_climbs_out(const char *path);

/* The part after the last slash, borrowed from path. */
const char *wk_path_name(const char *path);

typedef struct {
    char **names;
    size_t count;
} wk_listing;

/* The names in a folder, sorted by their bytes, without those that start with a dot. */
WK_NODISCARD wk_error *wk_folder_list(const char *path, wk_listing *out);
void wk_listing_fini(wk_listing *listing);
