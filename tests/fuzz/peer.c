/* peer.c: see peer.h. */
#include "peer.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>

/* The longest chain of turns in which the server works and writes nothing. */
#define QUIET_TURNS 4
#define READ_SIZE ((size_t)16 << 10)

typedef struct {
    const fuzz_port *port;
    wk_str rest;
    fuzz_split split;
    wk_buf *heard;
    wk_task step;
    wk_task freed;
    int fd; /* -1 after hanging up */
    bool is_freed;
    unsigned quiet_turns;
    sem_t done;
} conversation;

static wk_loops *loops;

static void hang_up(conversation *self)
{
    close(self->fd);
    self->fd = -1;
}

static bool listen_to_server(conversation *self)
{
    char *room = wk_buf_reserve(self->heard, READ_SIZE);
    FUZZ_CHECK(room);
    ssize_t size = recv(self->fd, room, READ_SIZE, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size <= 0)
        hang_up(self);
    else
        self->heard->len += (size_t)size;
    return true;
}

static bool speak(conversation *self)
{
    if (self->fd < 0 || !self->rest.len)
        return false;
    wk_str rest = self->rest;
    wk_str piece = fuzz_take_piece(&rest, &self->split);
    ssize_t sent = send(self->fd, piece.ptr, piece.len, MSG_NOSIGNAL);
    if (sent <= 0)
        return false;
    self->rest = (wk_str){self->rest.ptr + sent, self->rest.len - (size_t)sent};
    return true;
}

static void take_step(wk_task *task)
{
    conversation *self = WK_CONTAINER_OF(task, conversation, step);
    bool is_busy = self->port->await_threads && self->port->await_threads();
    if (self->fd >= 0) {
        is_busy |= listen_to_server(self);
        is_busy |= speak(self);
    }
    self->quiet_turns = is_busy ? 0 : self->quiet_turns + 1;
    if (self->fd >= 0 && self->quiet_turns == QUIET_TURNS)
        hang_up(self);
    if (self->fd < 0 && self->is_freed && self->quiet_turns > 1)
        sem_post(&self->done);
    else
        wk_loop_post(wk_loop_current(), task);
}

static void on_freed(wk_task *task)
{
    WK_CONTAINER_OF(task, conversation, freed)->is_freed = true;
}

static void begin(wk_task *task)
{
    conversation *self = WK_CONTAINER_OF(task, conversation, step);
    const wk_service *service = &self->port->service;
    int ends[2];
    wk_conn *conn;
    FUZZ_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    self->fd = ends[0];
    fuzz_must(
        wk_conn_new(wk_loop_current(), ends[1], &(wk_conn_config){.freed = &self->freed}, &conn));
    FUZZ_CHECK(service->protocol->accept(service->context, conn));
    speak(self);
    task->run = take_step;
    wk_loop_post(wk_loop_current(), task);
}

void fuzz_converse(const fuzz_port *port, wk_str input, fuzz_split split, wk_buf *heard)
{
    if (!loops)
        fuzz_must(wk_loops_new(1, NULL, &loops));
    conversation self = {.port = port,
                         .rest = input,
                         .split = split,
                         .heard = heard,
                         .step.run = begin,
                         .freed.run = on_freed};
    sem_init(&self.done, 0, 0);
    wk_loop_post(wk_loops_at(loops, 0), &self.step);
    while (sem_wait(&self.done) != 0)
        continue;
    sem_destroy(&self.done);
}
