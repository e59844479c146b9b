/* http1_reply.h: turns a reply into bytes on a connection. Thread: the connection's loop. */
#pragma once

#include "net/http1_parser.h"

/* Answers `request`, saying so if the connection will not be kept alive. Returns whether it has
 * borrowed any of the reply's pieces. */
bool wk_http1_write_reply(wk_conn *conn, const wk_http1_head *request, const wk_reply *reply);
