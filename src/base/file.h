/* file.h: reads files and folders. Errors name the path and the system's reason. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Adds the file's bytes to out. A missing file is WK_NOT_FOUND. */
WK_NODISCARD wk_error *wk_file_read(const char *path, size_t max_size, wk_buf *out);

/* Both follow symbolic links. */
bool wk_path_exists(const char *path);
bool wk_path_is_folder(const char *path);

/* The part after the last slash, borrowed from path. */
const char *wk_path_name(const char *path);

typedef struct {
    char **names;
    size_t count;
} wk_listing;

/* The names in a folder, sorted by their bytes, without those that start with a dot. */
WK_NODISCARD wk_error *wk_folder_list(const char *path, wk_listing *out);
void wk_listing_fini(wk_listing *listing);
