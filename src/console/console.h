/* console.h: serves the console's files. They are the same on every server and hold no data: the
 * page gets that from the HTTP API, as any client would. Thread: the exchange's loop. */
#pragma once

#include "net/http1.h"

/* Replies to a GET of /ui, /ui/ or /ui/NAME. */
void wk_console_reply(wk_exchange *exchange);
