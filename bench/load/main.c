/* main.c: keeps calls in flight to a loopback port for a time, and prints a JSON summary.
 * Calls take turns among the exchanges. At the end those in flight finish, and are checked too. */
#include "load.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define USAGE                                                                                      \
    "usage: load [--awake] http|grpc PORT CONNECTIONS STREAMS WARMUP_MS MEASURE_MS REQUEST "       \
    "REPLY..."

enum {
    MAX_CONNECTIONS = 1024,
    MAX_MS = 600000,
    MAX_FILE = 1 << 28
};
enum {
    READ_SIZE = 65536,
    MAX_EVENTS = 256,
    SILENCE_MS = 30000
};

typedef struct {
    bool stays_awake; /* polls for replies, so that its own wake-ups are not part of the figure */
    const protocol *protocol;
    uint64_t port, connection_count, streams, warmup_ms, measure_ms;
    exchange *exchanges;
    size_t exchange_count;

    int poller;
    connection *connections;
    size_t opened;
    size_t started;
    size_t in_flight;

    /* The measure runs from the first completion after the warm-up to the first one after its
     * time, so that it holds a whole number of calls however slow they are. */
    uint64_t warm_ns, first_ns, last_ns;
    bool is_over;
    wk_buf latencies_ns; /* of uint64_t */
} load;

static wk_error *system_error(const char *what)
{
    return wk_errorf(WK_INTERNAL, "%s: %s", what, strerror(errno));
}

static wk_error *read_arguments(load *run, int count, char **arguments)
{
    enum {
        FIRST_NUMBER = 2,
        FIRST_FILE = 7
    };
    run->stays_awake = count > 1 && strcmp(arguments[1], "--awake") == 0;
    count -= run->stays_awake;
    arguments += run->stays_awake;
    static const protocol *const protocols[] = {&http_protocol, &grpc_protocol};
    for (size_t i = 0; count > FIRST_FILE && i < WK_COUNT_OF(protocols); i++)
        if (strcmp(arguments[1], protocols[i]->name) == 0)
            run->protocol = protocols[i];
    if (!run->protocol || (count - FIRST_FILE) % 2)
        return wk_errorf(WK_INVALID_ARG, USAGE);

    const struct {
        uint64_t *value, max;
    } numbers[] = {
        {&run->port, UINT16_MAX},
        {&run->connection_count, MAX_CONNECTIONS},
        {&run->streams, run->protocol->max_streams},
        {&run->warmup_ms, MAX_MS},
        {&run->measure_ms, MAX_MS},
    };
    for (size_t i = 0; i < WK_COUNT_OF(numbers); i++) {
        const char *text = arguments[FIRST_NUMBER + i];
        uint64_t *value = numbers[i].value;
        if (!wk_str_to_u64(wk_str_of(text), value) || *value < 1 || *value > numbers[i].max)
            return wk_errorf(WK_INVALID_ARG, "expected 1 to %" PRIu64 ", got '%s'\n" USAGE,
                             numbers[i].max, text);
    }

    run->exchanges = calloc((size_t)count, sizeof *run->exchanges);
    if (!run->exchanges)
        return wk_error_no_memory();
    for (int i = FIRST_FILE; i < count; i += 2) {
        exchange *next = &run->exchanges[run->exchange_count++];
        WK_TRY(wk_file_read(arguments[i], MAX_FILE, &next->request));
        WK_TRY(wk_file_read(arguments[i + 1], MAX_FILE, &next->reply));
    }
    return NULL;
}

static wk_error *watch(const load *run, connection *conn, int operation)
{
    struct epoll_event event = {EPOLLIN | (conn->awaits_room ? EPOLLOUT : 0), {.ptr = conn}};
    return epoll_ctl(run->poller, operation, conn->socket, &event) ? system_error("epoll") : NULL;
}

static wk_error *open_connection(load *run)
{
    connection *conn = &run->connections[run->opened];
    conn->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (conn->socket < 0)
        return system_error("socket");
    run->opened++;
    struct sockaddr_in server = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)run->port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    if (setsockopt(conn->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        connect(conn->socket, (struct sockaddr *)&server, sizeof server))
        return system_error("connect");
    conn->call_count = run->streams;
    if (run->protocol->greet)
        run->protocol->greet(conn);
    return watch(run, conn, EPOLL_CTL_ADD);
}

static wk_error *flush(const load *run, connection *conn)
{
    wk_buf *out = &conn->out;
    if (out->failed)
        return wk_error_no_memory();
    if (out->len) {
        ssize_t sent = send(conn->socket, out->ptr + conn->flushed, out->len - conn->flushed,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return system_error("send");
        conn->flushed += (size_t)WK_MAX(sent, 0);
        if (conn->flushed == out->len)
            conn->flushed = out->len = 0;
    }
    if (conn->awaits_room == (out->len > 0))
        return NULL;
    conn->awaits_room = out->len > 0;
    return watch(run, conn, EPOLL_CTL_MOD);
}

static void start_call(load *run, connection *conn, call *slot, uint64_t now_ns)
{
    const exchange *next = &run->exchanges[run->started++ % run->exchange_count];
    *slot = (call){.exchange = next, .start_ns = now_ns};
    run->in_flight++;
    run->protocol->send(conn, slot);
}

static void finish_call(load *run, call *finished, uint64_t now_ns)
{
    finished->exchange = NULL;
    run->in_flight--;
    if (run->is_over || now_ns < run->warm_ns)
        return;
    if (!run->first_ns) {
        run->first_ns = now_ns;
        return;
    }
    uint64_t latency_ns = now_ns - finished->start_ns;
    wk_buf_add(&run->latencies_ns, &latency_ns, sizeof latency_ns);
    run->last_ns = now_ns;
    run->is_over = now_ns - run->first_ns >= run->measure_ms * WK_MS;
}

static wk_error *receive(load *run, connection *conn)
{
    wk_buf *in = &conn->in;
    char *end = in->len < MAX_FILE ? wk_buf_reserve(in, READ_SIZE) : NULL;
    if (!end)
        return wk_error_no_memory();
    ssize_t got = recv(conn->socket, end, READ_SIZE, MSG_DONTWAIT);
    if (got < 0)
        return errno == EAGAIN ? NULL : system_error("recv");
    if (got == 0)
        return wk_errorf(WK_INTERNAL, "the server closed a connection");
    in->len += (size_t)got;

    uint64_t now_ns = wk_now_ns();
    size_t handled = 0;
    while (handled < in->len) {
        size_t used = 0;
        call *finished = NULL;
        wk_str rest = {in->ptr + handled, in->len - handled};
        WK_TRY(run->protocol->receive(conn, rest, &used, &finished));
        if (!used)
            break;
        handled += used;
        if (finished)
            finish_call(run, finished, now_ns);
        if (finished && !run->is_over)
            start_call(run, conn, finished, now_ns);
    }
    in->len -= handled;
    memmove(in->ptr, in->ptr + handled, in->len);
    return NULL;
}

static int await_events(const load *run, struct epoll_event *events)
{
    if (!run->stays_awake)
        return epoll_wait(run->poller, events, MAX_EVENTS, SILENCE_MS);
    int ready = 0;
    for (uint64_t end_ns = wk_now_ns() + SILENCE_MS * WK_MS; !ready && wk_now_ns() < end_ns;)
        ready = epoll_wait(run->poller, events, MAX_EVENTS, 0);
    return ready;
}

static wk_error *drive(load *run)
{
    run->poller = epoll_create1(0);
    if (run->poller < 0)
        return system_error("epoll");
    run->connections = calloc(MAX_CONNECTIONS, sizeof *run->connections);
    if (!run->connections)
        return wk_error_no_memory();
    while (run->opened < run->connection_count)
        WK_TRY(open_connection(run));

    run->warm_ns = wk_now_ns() + run->warmup_ms * WK_MS;
    for (connection *conn = run->connections; conn < run->connections + run->opened; conn++) {
        for (size_t i = 0; i < conn->call_count; i++)
            start_call(run, conn, &conn->calls[i], wk_now_ns());
        WK_TRY(flush(run, conn));
    }
    while (run->in_flight) {
        struct epoll_event events[MAX_EVENTS];
        int ready = await_events(run, events);
        if (ready < 0 && errno != EINTR)
            return system_error("epoll");
        if (ready == 0)
            return wk_errorf(WK_INTERNAL, "the server was silent for %d ms", SILENCE_MS);
        for (int i = 0; i < ready; i++) {
            WK_TRY(receive(run, events[i].data.ptr));
            WK_TRY(flush(run, events[i].data.ptr));
        }
    }
    return NULL;
}

static int ascending(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a;
    uint64_t y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static wk_error *report(load *run)
{
    uint64_t *latencies = (void *)run->latencies_ns.ptr;
    size_t count = run->latencies_ns.len / sizeof *latencies;
    if (run->latencies_ns.failed || !latencies)
        return wk_error_no_memory();
    qsort(latencies, count, sizeof *latencies, ascending);
    printf("{\"calls\":%zu,\"elapsed_ns\":%" PRIu64 ",\"p50_ns\":%" PRIu64 ",\"p99_ns\":%" PRIu64
           "}\n",
           count, run->last_ns - run->first_ns, latencies[count / 2], latencies[count * 99 / 100]);
    return NULL;
}

static void load_fini(load *run)
{
    for (size_t i = 0; i < run->opened; i++) {
        close(run->connections[i].socket);
        wk_buf_fini(&run->connections[i].in);
        wk_buf_fini(&run->connections[i].out);
    }
    for (size_t i = 0; i < run->exchange_count; i++) {
        wk_buf_fini(&run->exchanges[i].request);
        wk_buf_fini(&run->exchanges[i].reply);
    }
    if (run->poller >= 0)
        close(run->poller);
    free(run->connections);
    free(run->exchanges);
    wk_buf_fini(&run->latencies_ns);
}

int main(int count, char **arguments)
{
    load run = {.poller = -1};
    wk_error *err = read_arguments(&run, count, arguments);
    if (!err)
        err = drive(&run);
    if (!err)
        err = report(&run);
    load_fini(&run);
    if (!err)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err->message);
    wk_error_free(err);
    return EXIT_FAILURE;
}
