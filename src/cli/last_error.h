/* last_error.h: the line on standard error that says why a server ends. */
#pragma once

#include "base/error.h"

/* Takes err. Always one line, whichever levels are logged. It is an entry of the log if that is
 * JSON, and the log then leaves its file. */
void wk_last_error_print(wk_error *err);

/* For a command line that failed, perhaps before its --log-format=json. A NULL ends arguments. */
void wk_last_error_heed(char **arguments);
