/* Channels against a socket that listens and never answers: time-outs, closing, and a server that
 * goes away. */
#include "base/clock.h"
#include "net/client_channel.h"
#include "support.h"

#include <arpa/inet.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum {
    IN_FLIGHT = 5
};

static const struct {
    const wk_channel_kind *kind;
    bool streamed;
} modes[] = {{&wk_http1_channel, false}, {&wk_grpc_channel, false}, {&wk_grpc_channel, true}};

static char large[1 << 22]; /* more than a socket takes */
static const wk_str body = {large, sizeof large};
static wk_transfer transfers[IN_FLIGHT];
static wk_loops *loops;
static sem_t ended;
static int listener;

static void on_done(wk_transfer *transfer)
{
    (void)transfer;
    sem_post(&ended);
}

static wk_channel *open_channel(size_t mode, uint64_t timeout_ns)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener, 64), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    wk_channel_config config = {.kind = modes[mode].kind,
                                .url = "127.0.0.1",
                                .default_port = ntohs(address.sin_port),
                                .timeout_ns = timeout_ns};
    wk_channel *channel;
    assert_ok(wk_channel_new(wk_loops_at(loops, 0), &config, &channel));
    return channel;
}

static void send_all(wk_channel *channel, size_t mode, void (*done)(wk_transfer *))
{
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        transfers[i] = (wk_transfer){.path = WK_STR("/a/b"),
                                     .pieces = &body,
                                     .piece_count = 1,
                                     .streamed = modes[mode].streamed,
                                     .done = done};
        wk_channel_send(channel, &transfers[i]);
    }
}

static void expect_all(wk_code code, const char *part)
{
    for (size_t i = 0; i < IN_FLIGHT; i++)
        sem_wait(&ended);
    assert_int_equal(sem_trywait(&ended), -1);
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        assert_non_null(transfers[i].error);
        assert_error(wk_error_copy(transfers[i].error), code, part);
        wk_transfer_fini(&transfers[i]);
    }
}

static void requests_time_out_and_the_channel_goes_on(void **state)
{
    (void)state;
    for (size_t mode = 0; mode < WK_COUNT_OF(modes); mode++) {
        wk_channel *channel = open_channel(mode, 20 * WK_MS);
        for (int round = 0; round < 2; round++) {
            send_all(channel, mode, on_done);
            expect_all(WK_UNAVAILABLE, "within the time-out of 0.02 s");
        }
        wk_channel_free(channel);
        close(listener);
    }
}

static void a_server_that_has_gone_fails_every_request(void **state)
{
    (void)state;
    for (size_t mode = 0; mode < WK_COUNT_OF(modes); mode++) {
        wk_channel *channel = open_channel(mode, 0);
        shutdown(listener, SHUT_RDWR); /* refuses from now on, and keeps the port */
        for (int round = 0; round < 2; round++) {
            send_all(channel, mode, on_done);
            expect_all(WK_UNAVAILABLE, "127.0.0.1:");
        }
        wk_channel_free(channel);
        close(listener);
    }
}

static void send_once_more(wk_transfer *transfer)
{
    wk_transfer_fini(transfer);
    transfer->done = on_done;
    wk_channel_send(transfer->channel, transfer);
}

static void closing_cancels_even_what_callbacks_send(void **state)
{
    (void)state;
    for (size_t mode = 0; mode < WK_COUNT_OF(modes); mode++) {
        wk_channel *channel = open_channel(mode, 0);
        send_all(channel, mode, send_once_more);
        wk_channel_free(channel);
        expect_all(WK_CANCELLED, "the client was closed");
        close(listener);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_time_out_and_the_channel_goes_on),
        cmocka_unit_test(a_server_that_has_gone_fails_every_request),
        cmocka_unit_test(closing_cancels_even_what_callbacks_send),
    };
    sem_init(&ended, 0, 0);
    assert_ok(wk_loops_new(1, NULL, &loops));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    wk_loops_free(loops);
    return failures;
}
