/* listener.c: see listener.h. The first loop accepts, and gives each connection to the loop that
 * has the fewest of this port, and of those to the one with the fewest in all. The kernel's own
 * spreading, by a hash, is too uneven for a few busy clients. */
#include "net/listener.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/thread.h"
#include "net/limits.h"
#include "net/loop_io.h"
#include "net/tls.h"
#include "net/unix_socket.h"
#include "net/waiting_room.h"
#include "net/watch.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64
#define RETRY_NS (100 * WK_MS)
#define WARNING_INTERVAL_NS (60 * WK_SECOND)
#define TLS_WARNING_INTERVAL_NS (10 * WK_SECOND)

/* One loop's share. */
typedef struct {
    wk_listener *listener;
    wk_loop *loop;
    wk_list members; /* the loop's */
    unsigned count;  /* lock; includes those on their way to the loop */
} shard;

typedef struct {
    wk_task task; /* first adopt, then leave */
    shard *home;
    int fd;
    wk_list link;
    wk_conn *conn;
    void *owner;
    bool draining;
} member;

struct wk_listener {
    wk_listener_config config;
    wk_bound_socket socket;
    wk_service service;
    shard *shards;
    unsigned shard_count;

    /* The first loop's. */
    uv_poll_t poll;
    int poll_failure;
    wk_timer retry;
    wk_task resume;
    wk_waiting_room waiting;
    uint64_t next_warning_ns;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool polling;                 /* lock: the handle is open */
    bool full;                    /* lock: the next member to leave posts resume */
    unsigned count;               /* lock */
    unsigned draining;            /* lock */
    uint64_t next_tls_warning_ns; /* lock */
};

/* ---- Members: on their own loop ---- */

static void leave(wk_task *task)
{
    member *self = WK_CONTAINER_OF(task, member, task);
    shard *home = self->home;
    wk_listener *listener = home->listener;
    bool draining = self->draining;
    wk_list_remove(&self->link);
    free(self);

    pthread_mutex_lock(&listener->lock);
    atomic_fetch_sub_explicit(wk_loop_connections(home->loop), 1, memory_order_relaxed);
    home->count--;
    listener->count--;
    if (draining)
        listener->draining--;
    if (listener->full)
        wk_loop_post(listener->shards[0].loop, &listener->resume);
    listener->full = false;
    pthread_cond_broadcast(&listener->changed);
    pthread_mutex_unlock(&listener->lock);
}

static void warn_of_tls(void *context, const char *reason)
{
    wk_listener *listener = context;
    uint64_t now_ns = wk_now_ns();
    pthread_mutex_lock(&listener->lock);
    bool is_due = now_ns >= listener->next_tls_warning_ns;
    if (is_due)
        listener->next_tls_warning_ns = now_ns + TLS_WARNING_INTERVAL_NS;
    pthread_mutex_unlock(&listener->lock);
    if (!is_due || !listener->config.warn)
        return;
    char message[512];
    snprintf(message, sizeof message, "TLS failed on a connection to %s: %s", listener->socket.name,
             reason);
    listener->config.warn(message);
}

static void adopt(wk_task *task)
{
    member *self = WK_CONTAINER_OF(task, member, task);
    wk_listener *listener = self->home->listener;
    wk_list_append(&self->home->members, &self->link);
    task->run = leave;
    wk_conn_config config = {.write_timeout_ns = listener->config.write_timeout_ns,
                             .handshake_timeout_ns = listener->config.handshake_timeout_ns,
                             .failed = warn_of_tls,
                             .context = listener,
                             .freed = task};
    wk_tls_use use = {.tls = listener->config.tls, .is_http2 = listener->config.is_http2};
    wk_error *err = wk_tls_conn_new(self->home->loop, self->fd, use, config, &self->conn);
    if (err) {
        wk_error_free(err);
        leave(task);
        return;
    }
    self->owner = listener->service.protocol->accept(listener->service.context, self->conn);
    if (!self->owner)
        wk_conn_abort(self->conn);
}

static void drain_member(member *self)
{
    wk_listener *listener = self->home->listener;
    if (self->draining)
        return;
    self->draining = true;
    pthread_mutex_lock(&listener->lock);
    listener->draining++;
    pthread_mutex_unlock(&listener->lock);
    if (!wk_conn_closing(self->conn))
        listener->service.protocol->drain(self->owner);
}

static void drain_member_if_busy(member *self)
{
    const wk_protocol *protocol = self->home->listener->service.protocol;
    if (wk_conn_backlog(self->conn) ||
        (!wk_conn_closing(self->conn) && protocol->busy(self->owner)))
        drain_member(self);
}

static void abort_member(member *self)
{
    wk_conn_abort(self->conn);
}

typedef struct {
    shard *home;
    void (*visit)(member *self);
} shard_visit;

static void visit_shard(void *argument)
{
    const shard_visit *visit = argument;
    wk_list_each (link, &visit->home->members)
        visit->visit(WK_CONTAINER_OF(link, member, link));
}

/* ---- Accepting: on the first loop ---- */

static void on_connection(uv_poll_t *poll, int status, int events);

static void stop_accepting(wk_listener *listener, const char *reason)
{
    uv_poll_stop(&listener->poll);
    uint64_t now_ns = wk_loop_now_ns(listener->shards[0].loop);
    if (!listener->config.warn || now_ns < listener->next_warning_ns)
        return;
    listener->next_warning_ns = now_ns + WARNING_INTERVAL_NS;
    char message[512];
    snprintf(message, sizeof message, "new connections to %s must wait: %s", listener->socket.name,
             reason);
    listener->config.warn(message);
}

static void look_again_soon(wk_listener *listener, size_t patience_ms)
{
    wk_loop *loop = listener->shards[0].loop;
    uint64_t now_ns = wk_loop_now_ns(loop);
    wk_waiting_room_attend(&listener->waiting, listener->socket.fd, now_ns, patience_ms);
    wk_timer_start(loop, &listener->retry, now_ns + RETRY_NS);
}

/* Other parts of the process may free what is lacking, and they will not tell us. */
static void back_off(wk_listener *listener, int failure)
{
    stop_accepting(listener, strerror(failure));
    look_again_soon(listener, wk_limits.connection_wait_ms ? wk_limits.connection_wait_ms
                                                           : WK_WAITING_ROOM_SHORTAGE_MS);
}

static void accept_again(wk_listener *listener)
{
    if (listener->socket.fd >= 0)
        uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

static void on_retry(wk_timer *timer)
{
    accept_again(WK_CONTAINER_OF(timer, wk_listener, retry));
}

static void on_resume(wk_task *task)
{
    accept_again(WK_CONTAINER_OF(task, wk_listener, resume));
}

static bool is_emptier(const shard *a, const shard *b)
{
    if (a->count != b->count)
        return a->count < b->count;
    return atomic_load_explicit(wk_loop_connections(a->loop), memory_order_relaxed) <
           atomic_load_explicit(wk_loop_connections(b->loop), memory_order_relaxed);
}

/* Counts the member in, and returns whether there is room for another. */
static bool place(wk_listener *listener, member *self)
{
    pthread_mutex_lock(&listener->lock);
    self->home = listener->shards;
    for (unsigned i = 1; i < listener->shard_count; i++)
        if (is_emptier(&listener->shards[i], self->home))
            self->home = &listener->shards[i];
    self->home->count++;
    atomic_fetch_add_explicit(wk_loop_connections(self->home->loop), 1, memory_order_relaxed);
    bool full = ++listener->count == listener->config.max_connections;
    listener->full = full;
    pthread_mutex_unlock(&listener->lock);
    return !full;
}

static bool accept_one(wk_listener *listener)
{
    int fd = accept4(listener->socket.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
            back_off(listener, errno);
        else
            listener->waiting.since_ns = 0;
        return false;
    }
    member *self = malloc(sizeof *self);
    if (!self) {
        close(fd);
        back_off(listener, ENOMEM);
        return false;
    }
    *self = (member){.task.run = adopt, .fd = fd};
    bool has_room = place(listener, self);
    wk_loop_post(self->home->loop, &self->task);
    if (!has_room) {
        char reason[64];
        snprintf(reason, sizeof reason, "the limit of %u connections is reached",
                 listener->config.max_connections);
        stop_accepting(listener, reason);
        if (wk_limits.connection_wait_ms)
            look_again_soon(listener, wk_limits.connection_wait_ms);
    }
    return has_room;
}

static bool is_full(wk_listener *listener)
{
    pthread_mutex_lock(&listener->lock);
    bool full = listener->full;
    pthread_mutex_unlock(&listener->lock);
    return full;
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)events;
    wk_listener *listener = WK_CONTAINER_OF(poll, wk_listener, poll);
    wk_loop_enter(listener->shards[0].loop);
    if (status < 0) {
        back_off(listener, -status);
        return;
    }
    if (is_full(listener)) {
        uv_poll_stop(poll);
        if (wk_limits.connection_wait_ms)
            look_again_soon(listener, wk_limits.connection_wait_ms);
        return;
    }
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(listener); i++)
        continue;
}

static void set_polling(wk_listener *listener, bool polling)
{
    pthread_mutex_lock(&listener->lock);
    listener->polling = polling;
    pthread_cond_broadcast(&listener->changed);
    pthread_mutex_unlock(&listener->lock);
}

static void open_port(void *argument)
{
    wk_listener *listener = argument;
    listener->poll_failure =
        wk_watch_init(listener->shards[0].loop, &listener->poll, listener->socket.fd);
    if (listener->poll_failure)
        return;
    wk_waiting_room_init(&listener->waiting, !listener->config.tls && !listener->config.is_http2);
    set_polling(listener, true);
    accept_again(listener);
}

static void on_port_closed(uv_handle_t *handle)
{
    set_polling(WK_CONTAINER_OF(handle, wk_listener, poll), false);
}

static void close_port(void *argument)
{
    wk_listener *listener = argument;
    if (listener->socket.fd < 0)
        return;
    wk_timer_stop(listener->shards[0].loop, &listener->retry);
    pthread_mutex_lock(&listener->lock);
    listener->full = false;
    pthread_mutex_unlock(&listener->lock);
    if (!listener->poll_failure) {
        wk_waiting_room_fini(&listener->waiting);
        uv_close((uv_handle_t *)&listener->poll, on_port_closed);
    }
    wk_socket_close(&listener->socket);
}

/* ---- Control ---- */

wk_error *wk_listener_new(const wk_listener_config *config, wk_listener **out)
{
    *out = NULL;
    wk_listener *listener = malloc(sizeof *listener);
    if (!listener)
        return wk_error_no_memory();
    *listener = (wk_listener){.config = *config, .retry.fire = on_retry, .resume.run = on_resume};
    const char *path = wk_unix_path(config->address);
    wk_error *err =
        path ? wk_unix_bind(path, config->socket_mode, &listener->socket)
             : wk_socket_bind(config->address, config->port, config->reuse_port, &listener->socket);
    if (err) {
        free(listener);
        return err;
    }
    pthread_mutex_init(&listener->lock, NULL);
    wk_cond_init(&listener->changed);
    *out = listener;
    return NULL;
}

uint16_t wk_listener_port(const wk_listener *listener)
{
    return listener->socket.port;
}

const char *wk_listener_name(const wk_listener *listener)
{
    return listener->socket.name;
}

wk_error *wk_listener_start(wk_listener *listener, wk_loops *loops, wk_service service)
{
    WK_TRY(wk_socket_listen(&listener->socket));
    listener->shards = calloc(wk_loops_count(loops), sizeof *listener->shards);
    if (!listener->shards)
        return wk_error_no_memory();
    listener->shard_count = wk_loops_count(loops);
    listener->service = service;
    for (unsigned i = 0; i < listener->shard_count; i++) {
        listener->shards[i] = (shard){.listener = listener, .loop = wk_loops_at(loops, i)};
        wk_list_init(&listener->shards[i].members);
    }
    wk_loop_call(wk_loops_at(loops, 0), open_port, listener);
    if (listener->poll_failure)
        return wk_errorf(WK_UNAVAILABLE, "cannot listen on %s: %s", listener->socket.name,
                         uv_strerror(listener->poll_failure));
    return NULL;
}

/* Tasks that were posted before, such as a hand-over or resume, have run when this returns. */
static void visit_members(wk_listener *listener, void (*visit)(member *self))
{
    for (shard *home = listener->shards; home != listener->shards + listener->shard_count; home++)
        wk_loop_call(home->loop, visit_shard, &(shard_visit){home, visit});
}

void wk_listener_drain_busy(wk_listener *listener)
{
    if (listener->shards)
        visit_members(listener, drain_member_if_busy);
}

void wk_listener_drain(wk_listener *listener)
{
    if (!listener->shards)
        return;
    wk_loop_call(listener->shards[0].loop, close_port, listener);
    visit_members(listener, drain_member);
}

bool wk_listener_wait(wk_listener *listener, uint64_t deadline_ns)
{
    pthread_mutex_lock(&listener->lock);
    while (listener->draining &&
           wk_cond_wait_until(&listener->changed, &listener->lock, deadline_ns))
        continue;
    bool drained = !listener->draining;
    pthread_mutex_unlock(&listener->lock);
    return drained;
}

void wk_listener_free(wk_listener *listener)
{
    if (!listener)
        return;
    if (listener->shards) {
        wk_loop_call(listener->shards[0].loop, close_port, listener);
        visit_members(listener, abort_member);
    } else {
        wk_socket_close(&listener->socket);
    }
    pthread_mutex_lock(&listener->lock);
    while (listener->count || listener->polling)
        pthread_cond_wait(&listener->changed, &listener->lock);
    pthread_mutex_unlock(&listener->lock);
    pthread_cond_destroy(&listener->changed);
    pthread_mutex_destroy(&listener->lock);
    free(listener->shards);
    free(listener);
}
