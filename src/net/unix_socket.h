/* unix_socket.h: addresses of the form unix:PATH, and the files behind them. Thread: any. */
#pragma once

#include "net/address.h"

#include <sys/un.h>

/* The path in unix:PATH or unix:///PATH, borrowed from address; NULL if it has another form. */
const char *wk_unix_path(const char *address);

/* Refuses a path that is empty or too long. */
WK_NODISCARD wk_error *wk_unix_address(const char *path, struct sockaddr_un *out);

/* Makes the socket's file with this mode. It replaces one that no process has any more, and nothing
 * else. */
WK_NODISCARD wk_error *wk_unix_bind(const char *path, unsigned mode, wk_bound_socket *out);

/* Removes the file that wk_unix_bind made, unless another has taken its place. */
void wk_unix_remove(const wk_bound_socket *bound);
