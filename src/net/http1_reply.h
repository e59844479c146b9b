/* http1_reply.h: turns a reply into bytes on a connection. Thread: the connection's loop. */
#pragma once

#include "net/http1_parser.h"

/* Answers `request`, saying so if the connection will not be kept alive. Returns whether it has
 * borrowed any of the reply's pieces. */
bool wk_http1_write_reply(wk_conn *conn, const wk_http1_head *request, const wk_reply *reply);

/* For a body of unknown length: the head, and then each part. An empty part is the last. */
void wk_http1_write_open_head(wk_conn *conn, const wk_http1_head *request, const wk_reply *reply);
void wk_http1_write_part(wk_conn *conn, const wk_http1_head *request, wk_str part);
