/* echo_server.h: an HTTP server on a loopback port, and a blocking client for it.
 *
 * The reply is the request's body, with X-Loop: the loop's index. The path says how it is made:
 *   /later    in a later turn
 *   /hold     once the test calls echo_release
 *   /refuse   403, before the body is read
 *   /small    with a limit of 4 bytes on the body
 *   /aligned  500 unless byte 5 of the body is aligned */
#pragma once

#include "net/http1.h"

#include <semaphore.h>

typedef struct {
    wk_loops *loops;
    wk_listener *listener;
    wk_http1_server http;
    wk_exchange *held;
    sem_t holding; /* posted when `held` is set */
    sem_t gone;    /* posted when the caller of `held` has gone */
    sem_t ended;   /* posted when any exchange is freed */
} echo_server;

/* Fills in the address. */
void echo_start(echo_server *server, unsigned loop_count, wk_listener_config config,
                wk_http1_limits limits);
void echo_release(echo_server *server);
void echo_stop(echo_server *server);

/* Fails the test after many seconds, as the reads below do. */
void await(sem_t *semaphore);

int client_socket(void);
void client_connect(int fd, const echo_server *server);
int client_open(const echo_server *server);
void client_send(int fd, wk_str bytes);

/* Reads until the buffer is full, the stream ends or it fails. Returns as recv does. */
ssize_t client_receive(int fd, char *buffer, size_t size);

/* Reads exactly these bytes. */
void client_expect(int fd, wk_str bytes);

/* Reads a 200 from the first loop with this body; `extra` is more header lines. */
void client_expect_echo(int fd, const char *extra, wk_str body);

/* Reads to the end, which must not be a reset, finds each part in order, and closes fd. */
void client_expect_end(int fd, const char *part, const char *later_part);
