/* copying.h: tells a model that is broken from one whose files are still being copied. */
#pragma once

#include "repository/server.h"

/* After a load has failed. True if the files have changed since *stamp and have now come to rest,
 * which it waits for; *stamp is then theirs. */
bool wk_await_copy(wk_server *server, const wk_location *location, wk_stamp *stamp);
