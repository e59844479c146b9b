/* client_endpoint.c: reads a server's URL and connects to it. */
#include "net/client_endpoint.h"

#include "net/unix_socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static wk_str after(wk_str text, size_t count)
{
    return (wk_str){text.ptr + count, text.len - count};
}

/* False unless text is visible ASCII that fits and has no character that ends a URL's part. */
static bool store(char *out, size_t size, wk_str text)
{
    if (text.len >= size)
        return false;
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] <= ' ' || text.ptr[i] > '~' || strchr("@?#[]", text.ptr[i]))
            return false;
    }
    memcpy(out, text.ptr, text.len);
    out[text.len] = '\0';
    return true;
}

static bool read_url(wk_endpoint *endpoint, const char *url)
{
    wk_str authority = {url, strcspn(url, "/")};
    wk_str prefix = wk_str_of(url + authority.len);
    while (wk_str_ends(prefix, WK_STR("/")))
        prefix.len--;

    bool bracketed = url[0] == '[';
    wk_str host = {url + bracketed, strcspn(url + bracketed, bracketed ? "]/" : ":/")};
    if (host.len == 0 || (bracketed && host.ptr[host.len] != ']'))
        return false;
    wk_str rest = after(authority, host.len + (bracketed ? 2 : 0));
    uint64_t port = endpoint->port;
    if (rest.len && (rest.ptr[0] != ':' || !wk_str_to_u64(after(rest, 1), &port)))
        return false;
    if (port == 0 || port > UINT16_MAX || !store(endpoint->host, sizeof endpoint->host, host) ||
        !store(endpoint->prefix, sizeof endpoint->prefix, prefix))
        return false;
    endpoint->port = (uint16_t)port;
    (void)snprintf(endpoint->authority, sizeof endpoint->authority, bracketed ? "[%s]:%u" : "%s:%u",
                   endpoint->host, (unsigned)endpoint->port);
    return true;
}

static wk_error *read_scheme(wk_endpoint *endpoint, wk_str scheme)
{
    endpoint->has_scheme = true;
    endpoint->is_secure =
        wk_str_eq_nocase(scheme, WK_STR("https")) || wk_str_eq_nocase(scheme, WK_STR("grpcs"));
    if (endpoint->is_secure || wk_str_eq_nocase(scheme, WK_STR("http")) ||
        wk_str_eq_nocase(scheme, WK_STR("grpc")))
        return NULL;
    return wk_errorf(
        WK_UNSUPPORTED,
        "cannot use a '%.*s://' URL; the schemes are http, https, grpc, grpcs and unix",
        WK_STR_ARG(scheme));
}

static wk_error *read_path(wk_endpoint *endpoint, const char *path)
{
    struct sockaddr_un address;
    WK_TRY(wk_unix_address(path, &address));
    memcpy(&endpoint->address, &address, sizeof address);
    endpoint->address_size = sizeof address;
    (void)snprintf(endpoint->host, sizeof endpoint->host, "localhost");
    (void)snprintf(endpoint->authority, sizeof endpoint->authority, "unix:%s", address.sun_path);
    return NULL;
}

wk_error *wk_endpoint_init(wk_endpoint *endpoint, const char *url, uint16_t default_port)
{
    *endpoint = (wk_endpoint){.port = default_port, .first_fd = -1};
    if (wk_unix_path(url))
        return read_path(endpoint, wk_unix_path(url));
    const char *scheme_end = strstr(url, "://");
    if (scheme_end)
        WK_TRY(read_scheme(endpoint, (wk_str){url, (size_t)(scheme_end - url)}));
    if (!read_url(endpoint, scheme_end ? scheme_end + 3 : url))
        return wk_errorf(WK_INVALID_ARG, "expected a URL such as localhost:%u, got '%s'",
                         (unsigned)default_port, url);
    /* The resolver would take the number for an IPv4 address. A lone 0 is this machine. */
    uint64_t number;
    if (wk_str_to_u64(wk_str_of(url), &number) && number)
        return wk_errorf(WK_INVALID_ARG, "'%s' has no host; did you mean localhost:%s?", url, url);
    return NULL;
}

/* Returns the socket, or -1 with errno set. */
static int start_connecting(const wk_endpoint *endpoint)
{
    int fd = socket(endpoint->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->address_size) == 0 ||
        errno == EINPROGRESS)
        return fd;
    int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

/* Returns 0 once connected, or else an errno value. */
static int finish_connecting(int fd)
{
    struct pollfd wanted = {.fd = fd, .events = POLLOUT};
    int ready;
    do {
        ready = poll(&wanted, 1, WK_CONNECT_TIMEOUT_S * 1000);
    } while (ready < 0 && errno == EINTR);
    if (ready <= 0)
        return ready ? errno : ETIMEDOUT;
    int reason = 0;
    socklen_t size = sizeof reason;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &reason, &size) ? errno : reason;
}

static wk_error *connect_error(const wk_endpoint *endpoint, int reason)
{
    char text[128];
    const char *advice = "";
    if (wk_endpoint_is_unix(endpoint) && (reason == ECONNREFUSED || reason == ENOENT))
        advice = "; is the server running, and on that socket?";
    else if (reason == ECONNREFUSED)
        advice = "; is the server running, and on that port?";
    else if (reason == EMFILE)
        advice = "; each connection takes a file descriptor, so raise the limit with ulimit -n";
    return wk_errorf(WK_UNAVAILABLE, "cannot connect to %s: %s%s", endpoint->authority,
                     strerror_r(reason, text, sizeof text), advice);
}

wk_error *wk_endpoint_find(wk_endpoint *endpoint)
{
    if (wk_endpoint_is_unix(endpoint))
        return wk_endpoint_dial(endpoint, &endpoint->first_fd);
    char port[8];
    (void)snprintf(port, sizeof port, "%u", (unsigned)endpoint->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int status = getaddrinfo(endpoint->host, port, &hints, &found);
    if (status)
        return wk_errorf(WK_UNAVAILABLE, "cannot find the host '%s': %s", endpoint->host,
                         gai_strerror(status));

    int reported = 0;
    for (const struct addrinfo *at = found; at && endpoint->first_fd < 0; at = at->ai_next) {
        memcpy(&endpoint->address, at->ai_addr, at->ai_addrlen);
        endpoint->address_size = at->ai_addrlen;
        int fd = start_connecting(endpoint);
        int reason = fd < 0 ? errno : finish_connecting(fd);
        if (!reason)
            endpoint->first_fd = fd;
        else if (fd >= 0)
            close(fd);
        /* A refusal says more than another address's "no IPv6 here". */
        if (reported != ECONNREFUSED)
            reported = reason;
    }
    freeaddrinfo(found);
    return endpoint->first_fd < 0 ? connect_error(endpoint, reported) : NULL;
}

wk_error *wk_endpoint_dial(wk_endpoint *endpoint, int *fd)
{
    int dialled = endpoint->first_fd >= 0 ? endpoint->first_fd : start_connecting(endpoint);
    endpoint->first_fd = -1;
    *fd = dialled;
    return *fd < 0 ? connect_error(endpoint, errno) : NULL;
}

void wk_endpoint_fini(wk_endpoint *endpoint)
{
    if (endpoint->first_fd >= 0)
        close(endpoint->first_fd);
    endpoint->first_fd = -1;
}
