/* unpacked.h: an archive's unpacked copy in the temporary folder. All the models of a server that
 * name one archive, as it is now, share one copy, whatever their backend. Thread: any. */
#pragma once

#include "base/error.h"

typedef struct wk_py_unpacked wk_py_unpacked;

/* Unpacks the archive, or waits for whoever is doing so. */
WK_NODISCARD wk_error *wk_py_unpacked_open(const char *archive, wk_py_unpacked **out);

/* The last user's call removes the copy. Accepts NULL. */
void wk_py_unpacked_close(wk_py_unpacked *unpacked);

/* An absolute path without links, borrowed. */
const char *wk_py_unpacked_root(const wk_py_unpacked *unpacked);

/* Begins to remove the copies that killed servers of this user have left. An exit may cut that
 * short, and the next sweep then removes the rest. */
void wk_py_unpacked_begin_sweep(void);
