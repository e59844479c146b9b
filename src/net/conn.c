/* conn.c: see conn.h. Calls only record what is wanted. Everything that reaches the protocol, apart
 * from `readable` for what the poller sees, happens in flush, at the end of the turn, or in
 * on_closed. The protocol knows of no handshake: until that is done, its output just waits. */
#include "net/conn.h"

#include "base/clock.h"
#include "net/loop_io.h"
#include "net/outbox.h"
#include "net/watch.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <sys/ioctl.h>

#define PIECES_PER_WRITE 256
#define SMALLEST_BORROWED 512

/* Closing a socket that holds or later gets unread bytes resets it, and the peer may then lose our
 * last ones. So a connection lingers until the peer has acknowledged them and has fallen silent. */
#define ACKNOWLEDGE_NS (50 * WK_MS)
#define SILENCE_NS WK_SECOND
#define LONGEST_LINGER_NS (30 * WK_SECOND)

typedef enum {
    OPEN,
    FINISHING, /* writes what is queued */
    LINGERING,
    ABORTED, /* the next flush closes the handle */
    CLOSED,  /* waits for libuv to let go */
} conn_state;

struct wk_conn {
    wk_loop *loop;
    const wk_conn_events *events;
    void *owner;
    wk_conn_config config;
    int fd;
    conn_state state;
    char *peer; /* NULL until it is asked for */

    wk_outbox outbox;
    uint64_t written;
    wk_write_mark *first_mark;
    wk_write_mark *last_mark;

    wk_task flush;
    bool flush_due;
    bool wants_fill;
    bool congested;
    bool blocked; /* the socket takes no more for now */
    bool paused;
    bool kept_open;
    bool peer_done;    /* it will send nothing more */
    bool peer_sending; /* it probably will, though we are closing */
    int watched;

    wk_handshake handshake;
    bool handshake_is_overdue;
    unsigned needs; /* the transport's */

    wk_timer timer;     /* for the handshake, the write timeout, and then lingering */
    int unacknowledged; /* when the write timeout started */
    uint64_t linger_end_ns;
    uv_poll_t poll;
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void schedule(wk_conn *conn)
{
    if (conn->flush_due || conn->state == CLOSED)
        return;
    conn->flush_due = true;
    wk_loop_defer(conn->loop, &conn->flush);
}

static void update_watch(wk_conn *conn)
{
    int wanted = conn->blocked ? UV_WRITABLE : 0;
    if (conn->handshake != WK_HANDSHAKE_DONE)
        wanted = conn->handshake == WK_HANDSHAKE_WRITES ? UV_WRITABLE : UV_READABLE;
    else if (conn->needs & WK_READ_NEEDS_ROOM)
        wanted = UV_WRITABLE;
    else if (conn->needs & WK_WRITE_NEEDS_INPUT)
        wanted = UV_READABLE;
    else if (!conn->peer_done)
        wanted |= conn->paused && conn->state == OPEN ? UV_DISCONNECT : UV_READABLE;
    if (wanted == conn->watched || conn->state >= ABORTED)
        return;
    conn->watched = wanted;
    if (uv_poll_start(&conn->poll, wanted, on_poll) != 0)
        wk_conn_abort(conn);
}

/* SIOCINQ or SIOCOUTQ. */
static int socket_queue(const wk_conn *conn, unsigned long which)
{
    int bytes = 0;
    return ioctl(conn->fd, which, &bytes) == 0 ? bytes : 0;
}

static void start_timeout(wk_conn *conn, uint64_t timeout_ns)
{
    if (timeout_ns)
        wk_timer_start(conn->loop, &conn->timer,
                       wk_time_after(wk_loop_now_ns(conn->loop), 1, timeout_ns));
}

static void start_write_timeout(wk_conn *conn)
{
    if (conn->config.write_timeout_ns)
        conn->unacknowledged = socket_queue(conn, SIOCOUTQ);
    start_timeout(conn, conn->config.write_timeout_ns);
}

/* ---- A transport with a session ---- */

static bool has_held_input(const wk_conn *conn)
{
    return conn->needs == WK_HOLDS_INPUT && conn->state == OPEN && !conn->paused;
}

static void retry_starved_write(wk_conn *conn)
{
    if (!(conn->needs & WK_WRITE_NEEDS_INPUT))
        return;
    conn->needs &= WK_HOLDS_INPUT;
    conn->blocked = false;
    schedule(conn);
}

static void note_needs(wk_conn *conn)
{
    retry_starved_write(conn);
    conn->needs = conn->config.transport->needs(conn->config.transport_state);
    if (conn->needs & WK_READ_NEEDS_ROOM && !conn->blocked) {
        conn->blocked = true;
        start_write_timeout(conn);
    }
    if (conn->needs)
        schedule(conn);
}

/* After a failure the connection lingers, so that the peer gets to read the alert. */
static void shake(wk_conn *conn)
{
    conn->handshake = conn->config.transport->shake(conn->config.transport_state);
    if (conn->handshake == WK_HANDSHAKE_FAILED) {
        wk_outbox_drop(&conn->outbox, conn->outbox.size);
        conn->handshake = WK_HANDSHAKE_DONE;
        wk_conn_linger(conn);
    }
    if (conn->handshake == WK_HANDSHAKE_DONE) {
        wk_timer_stop(conn->loop, &conn->timer);
        note_needs(conn);
        schedule(conn);
    }
    update_watch(conn);
}

static void report_failure(const wk_conn *conn)
{
    const wk_conn_config *config = &conn->config;
    if (!config->failed || !config->transport->failure)
        return;
    const char *reason = conn->handshake_is_overdue
                             ? "the handshake did not finish in time"
                             : config->transport->failure(config->transport_state);
    if (reason)
        config->failed(config->context, reason);
}

/* ---- Reading ---- */

static void on_peer_done(wk_conn *conn)
{
    conn->peer_done = true;
    if (conn->state == LINGERING)
        wk_conn_abort(conn);
    if (!conn->kept_open)
        wk_conn_close(conn);
    update_watch(conn);
}

void wk_conn_keep_open(wk_conn *conn, bool kept)
{
    conn->kept_open = kept;
    if (!kept && conn->peer_done)
        wk_conn_close(conn);
}

static size_t receive(wk_conn *conn, void *buffer, size_t size)
{
    ssize_t count =
        conn->config.transport->read(conn->config.transport_state, conn->fd, buffer, size);
    int failure = count < 0 ? errno : 0;
    if (conn->config.transport->needs)
        note_needs(conn);
    if (count > 0)
        return (size_t)count;
    if (count == 0)
        on_peer_done(conn);
    else if (failure != EAGAIN && failure != EINTR)
        wk_conn_abort(conn);
    return 0;
}

size_t wk_conn_read(wk_conn *conn, void *buffer, size_t size)
{
    return conn->state == OPEN && size ? receive(conn, buffer, size) : 0;
}

void wk_conn_pause(wk_conn *conn, bool paused)
{
    if (conn->paused == paused)
        return;
    conn->paused = paused;
    if (has_held_input(conn))
        schedule(conn);
    update_watch(conn);
}

static void linger_on(wk_conn *conn)
{
    uint64_t wait_ns = conn->peer_sending ? SILENCE_NS : ACKNOWLEDGE_NS;
    wk_timer_start(conn->loop, &conn->timer,
                   WK_MIN(wk_loop_now_ns(conn->loop) + wait_ns, conn->linger_end_ns));
}

static void discard_input(wk_conn *conn)
{
    if (!receive(conn, wk_loop_scratch(conn->loop), WK_LOOP_SCRATCH_SIZE))
        return;
    conn->peer_sending = true;
    if (conn->state == LINGERING)
        linger_on(conn);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    wk_conn *conn = WK_CONTAINER_OF(poll, wk_conn, poll);
    wk_loop_enter(conn->loop);
    if (status < 0)
        wk_conn_abort(conn);
    if (conn->state >= ABORTED)
        return;
    if (conn->handshake != WK_HANDSHAKE_DONE) {
        shake(conn);
        return;
    }
    if (events & UV_WRITABLE) {
        if (conn->needs & WK_READ_NEEDS_ROOM)
            wk_timer_stop(conn->loop, &conn->timer);
        conn->needs &= WK_HOLDS_INPUT;
        conn->blocked = false;
        schedule(conn);
    }
    if (conn->needs & WK_WRITE_NEEDS_INPUT && conn->paused)
        retry_starved_write(conn); /* it reads what it needs by itself */
    else if (events & UV_READABLE && conn->state == OPEN)
        conn->events->readable(conn->owner);
    else if (events & UV_READABLE)
        discard_input(conn);
    else if (events & UV_DISCONNECT)
        wk_conn_close(conn);
}

/* ---- Writing ---- */

static void note_queued(wk_conn *conn, bool queued)
{
    if (!queued)
        wk_conn_abort(conn);
    if (conn->outbox.size >= WK_CONN_HIGH_WATER)
        conn->congested = true;
    schedule(conn);
}

void wk_conn_write(wk_conn *conn, const void *bytes, size_t size)
{
    if (conn->state == OPEN)
        note_queued(conn, wk_outbox_copy(&conn->outbox, bytes, size));
}

void wk_conn_lend(wk_conn *conn, const void *bytes, size_t size)
{
    if (size < SMALLEST_BORROWED)
        wk_conn_write(conn, bytes, size);
    else if (conn->state == OPEN)
        note_queued(conn, wk_outbox_borrow(&conn->outbox, bytes, size));
}

void wk_conn_after_write(wk_conn *conn, wk_write_mark *mark)
{
    mark->next = NULL;
    mark->position = conn->written + conn->outbox.size;
    *(conn->first_mark ? &conn->last_mark->next : &conn->first_mark) = mark;
    conn->last_mark = mark;
    schedule(conn);
}

void wk_conn_want_fill(wk_conn *conn)
{
    conn->wants_fill = true;
    schedule(conn);
}

static void pass_marks(wk_conn *conn, uint64_t position)
{
    while (conn->first_mark && conn->first_mark->position <= position) {
        wk_write_mark *mark = conn->first_mark;
        conn->first_mark = mark->next;
        mark->done(mark);
    }
}

static void write_out(wk_conn *conn)
{
    while (conn->outbox.size && !conn->blocked && conn->handshake == WK_HANDSHAKE_DONE) {
        struct iovec pieces[PIECES_PER_WRITE];
        size_t offered;
        size_t count = wk_outbox_peek(&conn->outbox, pieces, PIECES_PER_WRITE, &offered);
        ssize_t result =
            conn->config.transport->write(conn->config.transport_state, conn->fd, pieces, count);
        if (result < 0 && errno != EAGAIN && errno != EINTR) {
            wk_conn_abort(conn);
            return;
        }
        size_t taken = result < 0 ? 0 : (size_t)result;
        wk_outbox_drop(&conn->outbox, taken);
        conn->written += taken;
        conn->blocked = taken < offered;
        if (conn->config.transport->needs)
            note_needs(conn);
        /* Input that trickles in is no progress for a write that waits for it. */
        bool is_starved = !taken && conn->needs & WK_WRITE_NEEDS_INPUT;
        if (!conn->blocked)
            wk_timer_stop(conn->loop, &conn->timer);
        else if (!is_starved || !wk_timer_running(conn->loop, &conn->timer))
            start_write_timeout(conn);
    }
}

/* ---- Closing ---- */

void wk_conn_close(wk_conn *conn)
{
    if (conn->state != OPEN)
        return;
    conn->state = conn->handshake == WK_HANDSHAKE_DONE ? FINISHING : ABORTED;
    schedule(conn);
}

void wk_conn_linger(wk_conn *conn)
{
    conn->peer_sending = true;
    wk_conn_close(conn);
}

void wk_conn_abort(wk_conn *conn)
{
    if (conn->state >= ABORTED)
        return;
    conn->state = ABORTED;
    schedule(conn);
}

static void finish(wk_conn *conn)
{
    const wk_transport *transport = conn->config.transport;
    bool lingers = !conn->peer_done && (conn->peer_sending || socket_queue(conn, SIOCINQ) ||
                                        socket_queue(conn, SIOCOUTQ));
    /* A session always has a last word to say. */
    if ((lingers || transport->shake) &&
        !transport->finish(conn->config.transport_state, conn->fd)) {
        conn->blocked = true;
        start_write_timeout(conn);
        return;
    }
    if (!lingers) {
        wk_conn_abort(conn);
        return;
    }
    conn->needs = 0;
    conn->state = LINGERING;
    conn->linger_end_ns = wk_loop_now_ns(conn->loop) + LONGEST_LINGER_NS;
    linger_on(conn);
}

static void on_timer(wk_timer *timer)
{
    wk_conn *conn = WK_CONTAINER_OF(timer, wk_conn, timer);
    int unacknowledged = socket_queue(conn, SIOCOUTQ);
    if (conn->handshake != WK_HANDSHAKE_DONE) {
        conn->handshake_is_overdue = true;
        wk_conn_abort(conn);
    } else if (conn->state == LINGERING) {
        if (unacknowledged && wk_loop_now_ns(conn->loop) < conn->linger_end_ns)
            linger_on(conn);
        else
            wk_conn_abort(conn);
    } else if (unacknowledged < conn->unacknowledged) {
        start_write_timeout(conn); /* a slow reader, not a stalled one */
    } else {
        wk_conn_abort(conn);
    }
}

static void on_closed(uv_handle_t *handle)
{
    wk_conn *conn = WK_CONTAINER_OF(handle, wk_conn, poll);
    wk_loop_enter(conn->loop);
    report_failure(conn);
    conn->config.transport->close(conn->config.transport_state, conn->fd);
    wk_outbox_drop(&conn->outbox, conn->outbox.size);
    pass_marks(conn, UINT64_MAX);
    if (conn->events)
        conn->events->closed(conn->owner);
    wk_task *freed = conn->config.freed;
    free(conn->peer);
    free(conn);
    if (freed)
        freed->run(freed);
}

static void flush(wk_task *task)
{
    wk_conn *conn = WK_CONTAINER_OF(task, wk_conn, flush);
    if (conn->state == ABORTED) {
        conn->state = CLOSED;
        wk_timer_stop(conn->loop, &conn->timer);
        uv_close((uv_handle_t *)&conn->poll, on_closed);
        return;
    }

    /* flush_due is still set, so what these two events write schedules no second flush. */
    if (has_held_input(conn))
        conn->events->readable(conn->owner);
    bool fills = conn->wants_fill && conn->state == OPEN && conn->events->fill;
    conn->wants_fill = false;
    if (fills)
        conn->events->fill(conn->owner);
    conn->flush_due = false;
    if (conn->wants_fill || conn->state == ABORTED || has_held_input(conn))
        schedule(conn);
    if (conn->state == ABORTED)
        return;

    write_out(conn);
    pass_marks(conn, conn->written);
    if (!conn->outbox.size && conn->congested) {
        conn->congested = false;
        if (conn->state == OPEN && conn->events->writable)
            conn->events->writable(conn->owner);
    }
    if (!conn->outbox.size && !conn->blocked && conn->state == FINISHING)
        finish(conn);
    update_watch(conn);
}

/* ---- The rest ---- */

wk_error *wk_conn_new(wk_loop *loop, int fd, const wk_conn_config *config, wk_conn **out)
{
    *out = NULL;
    wk_conn *conn = malloc(sizeof *conn);
    if (!conn)
        return wk_error_no_memory();
    *conn = (wk_conn){
        .loop = loop, .config = *config, .fd = fd, .flush.run = flush, .timer.fire = on_timer};
    if (!config->transport)
        conn->config.transport = &wk_plain_transport;
    int failure = wk_watch_init(loop, &conn->poll, fd);
    if (failure) {
        free(conn);
        return wk_errorf(WK_UNAVAILABLE, "cannot watch a connection: %s", uv_strerror(failure));
    }
    *out = conn;
    return NULL;
}

void wk_conn_start(wk_conn *conn, const wk_conn_events *events, void *owner)
{
    conn->events = events;
    conn->owner = owner;
    if (conn->config.transport->shake) {
        conn->handshake = WK_HANDSHAKE_WRITES; /* which a socket allows once it is connected */
        start_timeout(conn, conn->config.handshake_timeout_ns);
    }
    update_watch(conn);
}

static char *name_peer(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getpeername(fd, (struct sockaddr *)&address, &size) != 0)
        return NULL;
    if (address.ss_family == AF_UNIX)
        return strdup("unix");
    if (getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return NULL;
    return wk_strf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

wk_str wk_conn_peer(wk_conn *conn)
{
    if (!conn->peer)
        conn->peer = name_peer(conn->fd);
    return wk_str_of(conn->peer ? conn->peer : "");
}

wk_loop *wk_conn_loop(const wk_conn *conn)
{
    return conn->loop;
}

size_t wk_conn_backlog(const wk_conn *conn)
{
    return conn->outbox.size;
}

bool wk_conn_congested(const wk_conn *conn)
{
    return conn->congested;
}

bool wk_conn_peer_done(const wk_conn *conn)
{
    return conn->peer_done;
}

bool wk_conn_closing(const wk_conn *conn)
{
    return conn->state != OPEN;
}
