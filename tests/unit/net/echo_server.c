/* echo_server.c: see echo_server.h. */
#include "net/echo_server.h"

#include "support.h"

#include "base/buf.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_SECONDS 30

typedef struct {
    wk_task task;
    wk_exchange *exchange;
} late_reply;

static bool is_path(const wk_exchange *exchange, const char *path)
{
    return wk_str_eq(exchange->path, wk_str_of(path));
}

static void echo(void *argument)
{
    wk_exchange *exchange = argument;
    char index = (char)('0' + wk_loop_index(exchange->loop));
    wk_header header = {WK_STR("X-Loop"), {&index, 1}};
    bool aligned = (uintptr_t)(exchange->body.ptr + exchange->aligned_offset) % 64 == 0;
    volatile char padding = exchange->body.ptr[exchange->body.len + 63];
    (void)padding;
    wk_exchange_ref(exchange);
    wk_exchange_reply(exchange, &(wk_reply){.status = aligned ? 200 : 500,
                                            .headers = &header,
                                            .header_count = 1,
                                            .pieces = &exchange->body,
                                            .piece_count = 1,
                                            .done = wk_exchange_unref});
}

static void echo_late(wk_task *task)
{
    echo(WK_CONTAINER_OF(task, late_reply, task)->exchange);
}

static void on_dispose(wk_exchange *exchange)
{
    echo_server *server = exchange->user;
    sem_post(&server->ended);
}

static void on_head(void *context, wk_exchange *exchange)
{
    exchange->user = context;
    exchange->dispose = on_dispose;
    if (is_path(exchange, "/small"))
        exchange->max_body_size = 4;
    if (is_path(exchange, "/aligned"))
        exchange->aligned_offset = 5;
    if (is_path(exchange, "/refuse"))
        wk_exchange_reply_error(exchange, 403, WK_STR("\"no\""));
}

static void on_request(void *context, wk_exchange *exchange)
{
    echo_server *server = context;
    if (is_path(exchange, "/hold")) {
        server->held = exchange;
        sem_post(&server->holding);
    } else if (is_path(exchange, "/later")) {
        late_reply *reply = wk_arena_alloc(&exchange->arena, sizeof *reply);
        *reply = (late_reply){{.run = echo_late}, exchange};
        wk_loop_post(exchange->loop, &reply->task);
    } else {
        echo(exchange);
    }
}

static void on_gone(void *context, wk_exchange *exchange)
{
    echo_server *server = context;
    if (is_path(exchange, "/hold") && wk_exchange_gone(exchange))
        sem_post(&server->gone);
}

void echo_start(echo_server *server, unsigned loop_count, wk_listener_config config,
                wk_http1_limits limits)
{
    static const wk_http1_handler handler = {
        .head = on_head, .request = on_request, .gone = on_gone};
    *server = (echo_server){.http = {.handler = &handler, .context = server, .limits = limits}};
    sem_init(&server->holding, 0, 0);
    sem_init(&server->gone, 0, 0);
    sem_init(&server->ended, 0, 0);
    config.address = "127.0.0.1";
    assert_ok(wk_loops_new(loop_count, NULL, &server->loops));
    assert_ok(wk_listener_new(&config, &server->listener));
    assert_ok(wk_listener_start(server->listener, server->loops,
                                (wk_service){&wk_http1_protocol, &server->http}));
}

void echo_release(echo_server *server)
{
    wk_loop_call(server->held->loop, echo, server->held);
}

void echo_stop(echo_server *server)
{
    wk_listener_free(server->listener);
    wk_loops_free(server->loops);
}

void await(sem_t *semaphore)
{
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    assert_int_equal(sem_timedwait(semaphore, &deadline), 0);
}

int client_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience), 0);
    assert_int_equal(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    return fd;
}

void client_connect(int fd, const echo_server *server)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(wk_listener_port(server->listener)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    /* A server that drops the connection at once may do so before this returns. The caller then
     * finds it closed, as it would have a moment later. */
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) != 0)
        assert_int_equal(errno, ECONNRESET);
}

int client_open(const echo_server *server)
{
    int fd = client_socket();
    client_connect(fd, server);
    return fd;
}

/* Newer libuv gives each loop an io_uring, whose teardown interrupts a later blocking call of the
 * thread that made it. So sends and receives carry on after EINTR. */
void client_send(int fd, wk_str bytes)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(fd, bytes.ptr + done, bytes.len - done, MSG_NOSIGNAL));
        assert_true(sent > 0 || errno == EINTR);
        done += (size_t)WK_MAX(sent, 0);
    }
}

ssize_t client_receive(int fd, char *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(recv(fd, buffer + done, size - done, 0));
        if (got == 0 || (got < 0 && errno != EINTR))
            return done ? (ssize_t)done : got;
        done += (size_t)WK_MAX(got, 0);
    }
    return (ssize_t)done;
}

void client_expect(int fd, wk_str bytes)
{
    if (!bytes.len)
        return;
    wk_buf got = {0};
    assert_int_equal(client_receive(fd, wk_buf_reserve(&got, bytes.len), bytes.len), bytes.len);
    got.len = bytes.len;
    if (!wk_str_eq(wk_buf_str(&got), bytes))
        fail_msg("expected '%.*s', got '%.*s'", WK_STR_ARG(bytes), WK_STR_ARG(got));
    wk_buf_fini(&got);
}

void client_expect_echo(int fd, const char *extra, wk_str body)
{
    wk_buf head = {0};
    wk_buf_addf(&head, "HTTP/1.1 200 OK\r\nX-Loop: 0\r\nContent-Length: %zu\r\n%s\r\n", body.len,
                extra);
    client_expect(fd, wk_buf_str(&head));
    client_expect(fd, body);
    wk_buf_fini(&head);
}

void client_expect_end(int fd, const char *part, const char *later_part)
{
    char text[2048] = "";
    assert_in_range(client_receive(fd, text, sizeof text - 1), 0, sizeof text - 2);
    const char *found = strstr(text, part);
    if (!found || !strstr(found, later_part) || (!*part && *text))
        fail_msg("expected '%s' and '%s', got '%s'", part, later_part, text);
    close(fd);
}
