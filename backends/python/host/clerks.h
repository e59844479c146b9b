/* clerks.h: the threads that answer a worker's questions. Each thread of the worker asks on a line
 * of its own and waits, so no question holds up another. The worker gets a new line by knocking at
 * the door, a socket, and each line has a clerk. Thread: any. */
#pragma once

#include "python/host/desk.h"

typedef struct wk_py_clerks wk_py_clerks;

/* Borrows the desk. The caller closes *far_door once the worker has it. */
WK_NODISCARD wk_error *wk_py_clerks_new(wk_py_desk *desk, int *far_door, wk_py_clerks **out);

/* Cuts every line, and waits for the answers in progress. Accepts NULL. */
void wk_py_clerks_free(wk_py_clerks *clerks);
