/* unix_socket.c: see unix_socket.h. */
#include "net/unix_socket.h"

#include "base/str.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCHEME "unix:"

const char *wk_unix_path(const char *address)
{
    if (!wk_str_starts(wk_str_of(address), WK_STR(SCHEME)))
        return NULL;
    const char *path = address + strlen(SCHEME);
    return wk_str_starts(wk_str_of(path), WK_STR("///")) ? path + 2 : path;
}

wk_error *wk_unix_address(const char *path, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof out->sun_path)
        return wk_errorf(WK_INVALID_ARG,
                         "the path of a Unix socket must have 1 to %zu bytes, and '%s' has %zu",
                         sizeof out->sun_path - 1, path, length);
    memcpy(out->sun_path, path, length);
    return NULL;
}

/* A server that is still loading its models refuses streams, just as a dead one's file does. A
 * datagram socket tells them apart, and disturbs neither: a live one is of the wrong type. */
static const char *remove_if_stale(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0)
        return NULL;
    if (!S_ISSOCK(status.st_mode))
        return "that file is not a socket";
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return strerror(errno);
    int failure = connect(probe, (const struct sockaddr *)address, sizeof *address) ? errno : 0;
    close(probe);
    if (!failure || failure == EPROTOTYPE)
        return "a running program has this socket";
    if (failure != ECONNREFUSED)
        return strerror(failure);
    return unlink(address->sun_path) == 0 ? NULL : strerror(errno);
}

/* Nobody can connect before listen, so the mode is in time. Returns the reason for a failure. */
static const char *make_file(const struct sockaddr_un *address, unsigned mode, wk_bound_socket *out)
{
    const char *reason = remove_if_stale(address);
    if (reason)
        return reason;
    struct stat status;
    out->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (out->fd < 0 || bind(out->fd, (const struct sockaddr *)address, sizeof *address) != 0 ||
        lstat(address->sun_path, &status) != 0)
        return strerror(errno);
    out->device = status.st_dev;
    out->inode = status.st_ino;
    return chmod(address->sun_path, mode) == 0 ? NULL : strerror(errno);
}

wk_error *wk_unix_bind(const char *path, unsigned mode, wk_bound_socket *out)
{
    *out = (wk_bound_socket){.fd = -1};
    struct sockaddr_un address;
    WK_TRY(wk_unix_address(path, &address));
    snprintf(out->name, sizeof out->name, SCHEME "%s", address.sun_path);
    const char *reason = make_file(&address, mode, out);
    if (!reason)
        return NULL;
    wk_error *err = wk_errorf(WK_UNAVAILABLE, "cannot listen on %s: %s", out->name, reason);
    wk_socket_close(out);
    return err;
}

void wk_unix_remove(const wk_bound_socket *bound)
{
    const char *path = bound->name + strlen(SCHEME);
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_dev == bound->device &&
        status.st_ino == bound->inode)
        unlink(path);
}
