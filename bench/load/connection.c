/* connection.c: a socket and its queues. A large request goes out by sendfile, so that the one
 * copy of it is the server's: copying it here as well would make the generator the limit. */
#include "load.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_SIZE = 65536,
    SMALLEST_SPAN = 16384
};

typedef struct {
    size_t place; /* it follows so many bytes of `out` */
    int file;
    off_t offset;
    size_t size;
} span;

wk_error *system_error(const char *what)
{
    return wk_errorf(WK_INTERNAL, "%s: %s", what, strerror(errno));
}

static wk_error *watch(connection *conn, int operation)
{
    struct epoll_event event = {EPOLLIN | (conn->awaits_room ? EPOLLOUT : 0), {.ptr = conn}};
    return epoll_ctl(conn->poller, operation, conn->socket, &event) ? system_error("epoll") : NULL;
}

wk_error *connection_open(connection *conn, int poller, uint16_t port)
{
    conn->poller = poller;
    conn->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (conn->socket < 0)
        return system_error("socket");
    struct sockaddr_in server = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    if (setsockopt(conn->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        connect(conn->socket, (struct sockaddr *)&server, sizeof server) ||
        fcntl(conn->socket, F_SETFL, O_NONBLOCK))
        return system_error("connect");
    return watch(conn, EPOLL_CTL_ADD);
}

void connection_add_request(connection *conn, const exchange *from, size_t offset, size_t size)
{
    if (size < SMALLEST_SPAN)
        wk_buf_add(&conn->out, from->request.ptr + offset, size);
    else
        wk_buf_add(&conn->spans, &(span){conn->out.len, from->file, (off_t)offset, size},
                   sizeof(span));
}

/* False if the socket did not take it all; errno is then EAGAIN, or the reason. */
static bool send_bytes(connection *conn, size_t end, int flags)
{
    while (conn->flushed < end) {
        ssize_t sent =
            send(conn->socket, conn->out.ptr + conn->flushed, end - conn->flushed, flags);
        if (sent < 0)
            return false;
        conn->flushed += (size_t)sent;
    }
    return true;
}

static bool send_all(connection *conn)
{
    span *spans = (void *)conn->spans.ptr;
    for (; conn->spans_flushed < conn->spans.len / sizeof *spans; conn->spans_flushed++) {
        span *next = &spans[conn->spans_flushed];
        if (!send_bytes(conn, next->place, MSG_MORE))
            return false;
        while (next->size) {
            errno = EIO; /* if the file has shrunk */
            ssize_t sent = sendfile(conn->socket, next->file, &next->offset, next->size);
            if (sent <= 0)
                return false;
            next->size -= (size_t)sent;
        }
    }
    return send_bytes(conn, conn->out.len, 0);
}

wk_error *connection_flush(connection *conn)
{
    if (conn->out.failed || conn->spans.failed)
        return wk_error_no_memory();
    bool is_full = !send_all(conn);
    if (is_full && errno != EAGAIN)
        return system_error("send");
    if (!is_full)
        conn->flushed = conn->out.len = conn->spans_flushed = conn->spans.len = 0;
    if (conn->awaits_room == is_full)
        return NULL;
    conn->awaits_room = is_full;
    return watch(conn, EPOLL_CTL_MOD);
}

wk_error *connection_read(connection *conn)
{
    char *end = conn->in.len < LOAD_MAX_FILE ? wk_buf_reserve(&conn->in, READ_SIZE) : NULL;
    if (!end)
        return wk_error_no_memory();
    ssize_t got = recv(conn->socket, end, READ_SIZE, 0);
    if (got < 0)
        return errno == EAGAIN ? NULL : system_error("recv");
    if (got == 0)
        return wk_errorf(WK_INTERNAL, "the server closed a connection");
    conn->in.len += (size_t)got;
    return NULL;
}

void connection_close(connection *conn)
{
    if (conn->socket >= 0)
        close(conn->socket);
    wk_buf_fini(&conn->in);
    wk_buf_fini(&conn->out);
    wk_buf_fini(&conn->spans);
}
