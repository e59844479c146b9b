/* status.h: `whelk status`, which shows the models of a running server. */
#pragma once

#include "base/error.h"

#include <jansson.h>

int wk_status_main(int argc, char **argv);

/* Prints the JSON of WHELK_ServerStatus for people. Any member may be absent, or of another type.
 * "server" and "server_version" name a server that is not whelk. */
WK_NODISCARD wk_error *wk_status_print(const json_t *status);
