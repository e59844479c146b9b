/* settling.h: tells a remote model that is whole from one that is still being uploaded, as far as a
 * store lets that be known. An object appears whole, but a model's objects appear one by one. */
#pragma once

#include "repository/picks.h"
#include "repository/remote.h"

/* Lists a folder once nothing in it has changed for the remote's settle_s. Free out's arena. */
WK_NODISCARD wk_error *wk_list_settled(wk_remote *remote, const char *folder, wk_inventory *out);

/* Names a recent multipart upload that has not ended, of a file that the picks would need. NULL if
 * there is none, or the store does not say. objects are one folder's, and at least one. */
WK_NODISCARD wk_error *wk_find_upload(wk_remote *remote, wk_objects objects, const wk_picks *picks);

/* Takes such an error, and waits a moment. Returns it once the waits since *since_ns, which starts
 * as 0, have been too long. */
WK_NODISCARD wk_error *wk_await_upload(wk_remote *remote, wk_error *upload, uint64_t *since_ns);
