/* transport.c: the plain transport. recv and send skip the file layer that read and write cross. */
#include "net/transport.h"

#include <sys/socket.h>
#include <unistd.h>

static ssize_t plain_read(void *state, int fd, void *buffer, size_t size)
{
    (void)state;
    return recv(fd, buffer, size, 0);
}

static ssize_t plain_write(void *state, int fd, const struct iovec *pieces, size_t count)
{
    (void)state;
    if (count == 1)
        return send(fd, pieces->iov_base, pieces->iov_len, MSG_NOSIGNAL);
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

static bool plain_finish(void *state, int fd)
{
    (void)state;
    shutdown(fd, SHUT_WR);
    return true;
}

static void plain_close(void *state, int fd)
{
    (void)state;
    close(fd);
}

const wk_transport wk_plain_transport = {
    .read = plain_read,
    .write = plain_write,
    .finish = plain_finish,
    .close = plain_close,
};
