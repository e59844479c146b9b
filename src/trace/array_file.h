/* array_file.h: a file that holds one JSON array, and is whole after each addition, so that it can
 * be read while it grows and after a crash. Only on a pipe or a device does the closing bracket
 * wait for the end. Not thread-safe. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct wk_array_file wk_array_file;

/* Empties a file of that name. With must_be_new that is WK_ALREADY_EXISTS instead. */
WK_NODISCARD wk_error *wk_array_file_open(const char *path, bool must_be_new, wk_array_file **out);

/* elements is JSON with commas between. After an error, such as a full disk, the file is as it was
 * before. */
WK_NODISCARD wk_error *wk_array_file_add(wk_array_file *file, wk_str elements);

/* The same for all the elements of another file, which was opened with must_be_new. */
WK_NODISCARD wk_error *wk_array_file_add_all(wk_array_file *file, const wk_array_file *other);

/* Borrowed from the file. */
const char *wk_array_file_path(const wk_array_file *file);

/* Accepts NULL. */
void wk_array_file_close(wk_array_file *file);
