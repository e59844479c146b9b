/* unpack.h: writes the members of a .tar.gz or .tar archive into a folder, and nowhere else. */
#pragma once

#include "base/error.h"

/* Both are open, and borrowed. A symbolic link may point anywhere, but none is ever followed.
 * What was written before a failure stays. */
WK_NODISCARD wk_error *wk_py_unpack(int archive, int folder);

/* Removes all that is in the open folder, as far as it can, and follows no link. */
void wk_py_empty_folder(int folder);
