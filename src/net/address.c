/* address.c: see address.h. Accepted sockets inherit the options that are set here. */
#include "net/address.h"

#include "base/str.h"
#include "net/unix_socket.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

/* A peer that vanished without a word is found after KEEPALIVE_SECONDS and some more probes. */
#define KEEPALIVE_SECONDS 300

static wk_error *listen_error(const wk_bound_socket *bound, int failure)
{
    const char *hint = "";
    if (failure == EADDRINUSE)
        hint = " (another program has this port)";
    else if (failure == EADDRNOTAVAIL)
        hint = " (it is not an address of this machine)";
    return wk_errorf(WK_UNAVAILABLE, "cannot listen on %s: %s%s", bound->name, strerror(failure),
                     hint);
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Returns 0, or the reason as an errno. */
static int try_bind(const struct addrinfo *address, bool reuse_port, wk_bound_socket *out)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    bool is_v6 = address->ai_family == AF_INET6;
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
        struct sockaddr any;
    } chosen = {0};
    socklen_t size = sizeof chosen;
    if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
        (!reuse_port || set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1)) &&
        (!is_v6 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS) &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 &&
        getsockname(fd, &chosen.any, &size) == 0) {
        out->fd = fd;
        out->port = ntohs(is_v6 ? chosen.v6.sin6_port : chosen.v4.sin_port);
        return 0;
    }
    int failure = errno;
    close(fd);
    return failure;
}

static int bind_first(const struct addrinfo *addresses, bool reuse_port, wk_bound_socket *out)
{
    static const int families[] = {AF_INET, AF_INET6};
    int failure = EAFNOSUPPORT;
    for (size_t i = 0; i < WK_COUNT_OF(families); i++) {
        for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
            if (address->ai_family != families[i])
                continue;
            failure = try_bind(address, reuse_port, out);
            if (failure != EADDRNOTAVAIL && failure != EAFNOSUPPORT)
                return failure;
        }
    }
    return failure;
}

static void set_name(wk_bound_socket *bound, const char *host)
{
    bool is_v6 = strchr(host, ':');
    snprintf(bound->name, sizeof bound->name, "%s%s%s:%u", is_v6 ? "[" : "", host, is_v6 ? "]" : "",
             bound->port);
}

wk_error *wk_socket_bind(const char *address, uint16_t port, bool reuse_port, wk_bound_socket *out)
{
    wk_str bare = wk_str_of(address);
    if (wk_str_starts(bare, WK_STR("[")) && wk_str_ends(bare, WK_STR("]")))
        bare = (wk_str){bare.ptr + 1, bare.len - 2};
    char host[257];
    char service[8];
    snprintf(host, sizeof host, "%.*s", WK_STR_ARG(bare));
    snprintf(service, sizeof service, "%u", port);
    *out = (wk_bound_socket){.fd = -1, .port = port};
    set_name(out, host);

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    int failure = getaddrinfo(host, service, &hints, &addresses);
    if (failure)
        return wk_errorf(WK_INVALID_ARG,
                         "cannot listen on %s: '%s' is neither an IP address nor a known name: %s",
                         out->name, host, gai_strerror(failure));
    failure = bind_first(addresses, reuse_port, out);
    freeaddrinfo(addresses);
    if (failure)
        return listen_error(out, failure);
    set_name(out, host);
    return NULL;
}

wk_error *wk_socket_listen(const wk_bound_socket *bound)
{
    /* The system cuts the queue's length to its own maximum. */
    return listen(bound->fd, INT_MAX) == 0 ? NULL : listen_error(bound, errno);
}

void wk_socket_close(wk_bound_socket *bound)
{
    if (bound->fd < 0)
        return;
    if (bound->inode)
        wk_unix_remove(bound);
    close(bound->fd);
    bound->fd = -1;
}
