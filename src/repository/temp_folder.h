/* temp_folder.h: folders for uploaded and downloaded models and for agents, under $TMPDIR. */
#pragma once

#include "base/error.h"

/* A new folder that only this user may enter. *path is on the heap. */
WK_NODISCARD wk_error *wk_temp_folder_new(char **path);

/* The same under the folder that this variable names, if it is set. */
WK_NODISCARD wk_error *wk_temp_folder_new_under(const char *variable, char **path);

/* Removes it with all that it holds, following no link, and frees path. Accepts NULL. */
void wk_temp_folder_free(char *path);
