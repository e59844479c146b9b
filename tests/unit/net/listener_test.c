/* listener_test.c: addresses, spreading, limits and draining. */
#include "support.h"

#include "base/clock.h"
#include "net/echo_server.h"
#include "net/limits.h"
#include "net/loop_io.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define GET WK_STR("GET / HTTP/1.1\r\n\r\n")

static echo_server server;
static char warning[512];
static sem_t warned;

static void warn(const char *message)
{
    snprintf(warning, sizeof warning, "%s", message);
    sem_post(&warned);
}

static void a_busy_port_is_named_unless_it_is_shared(void **state)
{
    (void)state;
    echo_start(&server, 1, (wk_listener_config){.reuse_port = true}, WK_HTTP1_DEFAULT_LIMITS);
    wk_listener_config config = {.address = "127.0.0.1", .port = wk_listener_port(server.listener)};
    char expected[64];
    snprintf(expected, sizeof expected, "127.0.0.1:%u: Address already in use", config.port);
    wk_listener *second;
    assert_error(wk_listener_new(&config, &second), WK_UNAVAILABLE, expected);

    config.reuse_port = true;
    assert_ok(wk_listener_new(&config, &second));
    assert_string_equal(wk_listener_name(second), wk_listener_name(server.listener));
    wk_listener_free(second);
    echo_stop(&server);
}

static void takes_names_and_ipv6(void **state)
{
    (void)state;
    wk_listener *listener;
    assert_ok(wk_listener_new(&(wk_listener_config){.address = "localhost"}, &listener));
    assert_int_not_equal(wk_listener_port(listener), 0);
    wk_listener_free(listener);

    /* A machine may lack IPv6; the address is then named in the error. */
    static const char *const spellings[] = {"::1", "[::1]"};
    for (size_t i = 0; i < WK_COUNT_OF(spellings); i++) {
        wk_error *err = wk_listener_new(&(wk_listener_config){.address = spellings[i]}, &listener);
        if (err)
            assert_error(err, WK_UNAVAILABLE, "[::1]:0");
        else
            assert_memory_equal(wk_listener_name(listener), "[::1]:", 6);
        wk_listener_free(listener);
    }
}

static int open_on_loop(const echo_server *to, int loop)
{
    char expected[] = "HTTP/1.1 200 OK\r\nX-Loop: 0";
    expected[sizeof expected - 2] = (char)('0' + loop);
    int fd = client_open(to);
    client_send(fd, GET);
    client_expect(fd, wk_str_of(expected));
    return fd;
}

static void connections_are_spread_evenly(void **state)
{
    (void)state;
    echo_start(&server, 3, (wk_listener_config){0}, WK_HTTP1_DEFAULT_LIMITS);
    int fds[6];
    for (int i = 0; i < 6; i++)
        fds[i] = open_on_loop(&server, i % 3);

    close(fds[1]);
    close(fds[4]);
    while (*wk_loop_connections(wk_loops_at(server.loops, 1)))
        usleep(1000);
    fds[1] = open_on_loop(&server, 1);
    fds[4] = open_on_loop(&server, 1);
    echo_stop(&server);
    for (int i = 0; i < 6; i++)
        client_expect_end(fds[i], "Content-Length: 0", "");
}

static void two_ports_do_not_start_on_the_same_loop(void **state)
{
    (void)state;
    echo_start(&server, 2, (wk_listener_config){0}, WK_HTTP1_DEFAULT_LIMITS);
    echo_server other = {0};
    assert_ok(wk_listener_new(&(wk_listener_config){.address = "127.0.0.1"}, &other.listener));
    assert_ok(wk_listener_start(other.listener, server.loops,
                                (wk_service){&wk_http1_protocol, &server.http}));
    int first = open_on_loop(&server, 0);
    close(open_on_loop(&other, 1));
    close(first);
    wk_listener_free(other.listener);
    echo_stop(&server);
}

static void connections_beyond_the_limit_wait_their_turn(void **state)
{
    (void)state;
    echo_start(&server, 1, (wk_listener_config){.max_connections = 1, .warn = warn},
               WK_HTTP1_DEFAULT_LIMITS);
    int first = client_open(&server);
    int second = client_open(&server);
    client_send(second, GET);
    await(&warned);
    assert_non_null(strstr(warning, "limit of 1 connections"));
    for (int i = 0; i < 3; i++) {
        client_send(first, GET);
        client_expect_echo(first, "", WK_STR(""));
    }
    char byte;
    assert_int_equal(recv(second, &byte, 1, MSG_DONTWAIT), -1);
    close(first);
    client_expect_echo(second, "", WK_STR(""));
    close(second);
    echo_stop(&server);
}

static void recovers_from_a_lack_of_descriptors(void **state)
{
    (void)state;
    wk_limits.connection_wait_ms = 60000;
    echo_start(&server, 1, (wk_listener_config){.warn = warn}, WK_HTTP1_DEFAULT_LIMITS);
    int fd = client_socket();
    struct rlimit original;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &original), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)fd, original.rlim_max}), 0);
    client_connect(fd, &server);
    client_send(fd, GET);
    await(&warned);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &original), 0);
    assert_non_null(strstr(warning, "Too many open files"));
    client_expect_echo(fd, "", WK_STR(""));
    close(fd);
    echo_stop(&server);
}

static void draining_finishes_what_was_accepted(void **state)
{
    (void)state;
    echo_start(&server, 1, (wk_listener_config){0}, WK_HTTP1_DEFAULT_LIMITS);
    int idle = client_open(&server);
    int busy = client_open(&server);
    client_send(busy, WK_STR("GET /hold HTTP/1.1\r\n\r\n"));
    await(&server.holding);

    wk_listener_drain_busy(server.listener);
    assert_false(wk_listener_wait(server.listener, wk_now_ns() + WK_MS));
    int late = client_open(&server);
    client_send(late, GET);
    client_expect_echo(late, "", WK_STR(""));
    client_send(idle, GET);
    client_expect_echo(idle, "", WK_STR(""));

    echo_release(&server);
    client_expect_end(busy, "200 OK", "Connection: close");
    assert_true(wk_listener_wait(server.listener, WK_NEVER));

    wk_listener_drain(server.listener);
    assert_true(wk_listener_wait(server.listener, WK_NEVER));
    client_expect_end(idle, "", "");
    client_expect_end(late, "", "");
    echo_stop(&server);
}

static void freeing_aborts_what_is_left(void **state)
{
    (void)state;
    echo_start(&server, 1, (wk_listener_config){0}, WK_HTTP1_DEFAULT_LIMITS);
    int fd = client_open(&server);
    client_send(fd, WK_STR("GET /hold HTTP/1.1\r\n\r\n"));
    await(&server.holding);
    wk_listener_free(server.listener);
    server.listener = NULL;
    assert_int_equal(sem_trywait(&server.gone), 0);
    client_expect_end(fd, "", "");
    echo_release(&server);
    echo_stop(&server);
}

int main(void)
{
    sem_init(&warned, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_port_is_named_unless_it_is_shared),
        cmocka_unit_test(takes_names_and_ipv6),
        cmocka_unit_test(connections_are_spread_evenly),
        cmocka_unit_test(two_ports_do_not_start_on_the_same_loop),
        cmocka_unit_test(connections_beyond_the_limit_wait_their_turn),
        cmocka_unit_test(recovers_from_a_lack_of_descriptors),
        cmocka_unit_test(draining_finishes_what_was_accepted),
        cmocka_unit_test(freeing_aborts_what_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
