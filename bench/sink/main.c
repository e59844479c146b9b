/* main.c: the least that a server can do. It has the kernel copy each HTTP request into one buffer,
 * and sends a fixed reply. It runs until it is signalled, and any failure of its own ends it.
 *
 *   sink PORT REPLY_BODY_FILE
 *
 * A request's head must come in one piece, and the next request only after the reply. */
#include "base/buf.h"
#include "base/file.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_SOCKETS = 2048,
    MAX_EVENTS = 256,
    BUFFER_SIZE = 1 << 18
};

static char buffer[BUFFER_SIZE + 1];
static size_t unread[MAX_SOCKETS]; /* of the request that each socket is in */
static wk_buf reply;
static int poller;

static void must(bool holds, const char *what)
{
    if (holds)
        return;
    perror(what);
    _exit(EXIT_FAILURE);
}

static void watch(int socket)
{
    struct epoll_event event = {EPOLLIN, {.fd = socket}};
    must(socket >= 0 && socket < MAX_SOCKETS &&
             epoll_ctl(poller, EPOLL_CTL_ADD, socket, &event) == 0,
         "a new socket");
    unread[socket] = 0;
}

/* 0 if the head is not whole. */
static size_t request_size(size_t got)
{
    static const char field[] = "\r\nContent-Length:";
    buffer[got] = '\0';
    const char *end = memmem(buffer, got, "\r\n\r\n", 4);
    if (!end)
        return 0;
    size_t head = (size_t)(end - buffer) + 4;
    const char *length = memmem(buffer, head, field, sizeof field - 1);
    return head + (length ? strtoull(length + sizeof field - 1, NULL, 10) : 0);
}

/* False if the connection is over. */
static bool serve(int socket)
{
    ssize_t got = recv(socket, buffer, BUFFER_SIZE, 0);
    if (got > 0 && !unread[socket])
        unread[socket] = request_size((size_t)got);
    if (got <= 0 || (size_t)got > unread[socket])
        return false;
    unread[socket] -= (size_t)got;
    return unread[socket] || send(socket, reply.ptr, reply.len, MSG_NOSIGNAL) == (ssize_t)reply.len;
}

static int listen_on(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    must(listener >= 0 &&
             setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
             bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
             listen(listener, MAX_SOCKETS) == 0,
         "listen");
    return listener;
}

int main(int count, char **arguments)
{
    uint64_t port = 0;
    if (count != 3 || !wk_str_to_u64(wk_str_of(arguments[1]), &port) || port > UINT16_MAX) {
        (void)fputs("usage: sink PORT REPLY_BODY_FILE\n", stderr);
        return EXIT_FAILURE;
    }
    wk_buf body = {0};
    must(!wk_file_read(arguments[2], BUFFER_SIZE, &body), arguments[2]);
    wk_buf_addf(&reply, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", body.len);
    wk_buf_add_str(&reply, wk_buf_str(&body));
    wk_buf_fini(&body);
    poller = epoll_create1(0);
    must(poller >= 0 && !reply.failed, "start");
    int listener = listen_on((uint16_t)port);
    watch(listener);
    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int ready = epoll_wait(poller, events, MAX_EVENTS, -1);
        for (int i = 0; i < ready; i++) {
            if (events[i].data.fd == listener)
                watch(accept(listener, NULL, NULL));
            else if (!serve(events[i].data.fd))
                close(events[i].data.fd);
        }
    }
}
