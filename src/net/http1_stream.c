/* http1_stream.c: a reply whose body comes in parts; see http1.h. The session awaits its reply
 * until the last part, so a request that is pipelined behind it waits too. */
#include "net/http1_session.h"

#include "net/http1_reply.h"

void wk_exchange_begin(wk_exchange *exchange, const wk_reply *reply)
{
    http_exchange *self = wk_http1_whole(exchange);
    http_session *session = self->session;
    self->done = reply->done;
    if (!session)
        return;
    /* HTTP/1.0 has no chunks: the end of the connection is the end of the body. */
    if (session->draining || session->head.http_1_0)
        session->head.keep_alive = false;
    wk_visit_set_status(session->visit, reply->status);
    wk_http1_write_open_head(session->conn, &session->head, reply);
}

void wk_exchange_send(wk_exchange *exchange, wk_str part)
{
    const http_session *session = wk_http1_whole(exchange)->session;
    wk_visit_count(exchange->visit, 0, part.len);
    if (session && part.len)
        wk_http1_write_part(session->conn, &session->head, part);
}

size_t wk_exchange_backlog(const wk_exchange *exchange)
{
    const http_session *session = wk_http1_whole(exchange)->session;
    return session ? wk_conn_backlog(session->conn) : 0;
}

void wk_exchange_end(wk_exchange *exchange)
{
    http_exchange *self = wk_http1_whole(exchange);
    http_session *session = self->session;
    self->written.done = wk_http1_on_written;
    if (!session) {
        wk_http1_on_written(&self->written);
        return;
    }
    wk_http1_write_part(session->conn, &session->head, WK_STR(""));
    session->head.keep_alive &= !session->draining;
    wk_http1_end_visit(session, 200);
    wk_http1_move_on(session, false);
    wk_http1_await_written(self, session->conn);
}
