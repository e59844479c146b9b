/* http1_test.c: the server over real sockets, and with it conn.c. */
#include "support.h"

#include "base/buf.h"
#include "base/clock.h"
#include "net/budget.h"
#include "net/echo_server.h"

#include <sys/socket.h>
#include <unistd.h>

#define HOLD "POST /hold HTTP/1.1\r\nContent-Length: 4\r\n\r\nheld"
#define CLOSE "Connection: close\r\n"
#define REFUSED                                                                                    \
    "HTTP/1.1 403 Forbidden\r\nContent-Type: application/json\r\nContent-Length: 18\r\n\r\n"       \
    "{\"error\":\"\\\"no\\\"\"}"

static echo_server server;
static char large[24 << 20]; /* more than the kernel buffers on both sides */

static int start(void **state)
{
    (void)state;
    echo_start(&server, 1, (wk_listener_config){0}, WK_HTTP1_DEFAULT_LIMITS);
    return 0;
}

static int start_impatient(void **state)
{
    (void)state;
    wk_http1_limits limits = WK_HTTP1_DEFAULT_LIMITS;
    limits.read_timeout_ns = 50 * WK_MS;
    echo_start(&server, 1, (wk_listener_config){0}, limits);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    echo_stop(&server);
    return 0;
}

static void do_nothing(void *argument)
{
    (void)argument;
}

/* After two whole turns, the loop has read what was sent before. */
static void let_server_read(void)
{
    wk_loop_call(wk_loops_at(server.loops, 0), do_nothing, NULL);
    wk_loop_call(wk_loops_at(server.loops, 0), do_nothing, NULL);
}

static void post(int fd, const char *path, wk_str body)
{
    wk_buf head = {0};
    wk_buf_addf(&head, "POST %s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", path, body.len);
    client_send(fd, wk_buf_str(&head));
    client_send(fd, body);
    wk_buf_fini(&head);
}

static void a_pipeline_split_anywhere_is_answered_in_order(void **state)
{
    (void)state;
    wk_str input = WK_STR("POST /later HTTP/1.1\r\nContent-Length: 3\r\n\r\none\r\n"
                          "POST /refuse HTTP/1.1\r\nContent-Length: 7\r\n\r\nskipped"
                          "POST /aligned HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                          "2\r\ntw\r\n1\r\no\r\n0\r\n\r\n"
                          "HEAD /later HTTP/1.1\r\nContent-Length: 2\r\n\r\nno"
                          "GET / HTTP/1.1\r\n\r\n");
    int fd = client_open(&server);
    for (size_t split = 0; split <= input.len; split++) {
        client_send(fd, (wk_str){input.ptr, split});
        let_server_read();
        client_send(fd, (wk_str){input.ptr + split, input.len - split});
        client_expect_echo(fd, "", WK_STR("one"));
        client_expect(fd, WK_STR(REFUSED));
        client_expect_echo(fd, "", WK_STR("two"));
        client_expect(fd, WK_STR("HTTP/1.1 200 OK\r\nX-Loop: 0\r\nContent-Length: 2\r\n\r\n"));
        client_expect_echo(fd, "", WK_STR(""));
    }
    close(fd);
}

static void bodies_of_every_class_arrive_aligned_and_whole(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 2048, 2049, 16384, 40000, 602112, sizeof large};
    int fd = client_open(&server);
    for (size_t i = 0; i < WK_COUNT_OF(sizes); i++) {
        post(fd, "/aligned", (wk_str){large, sizes[i]});
        client_expect_echo(fd, "", (wk_str){large, sizes[i]});
    }
    client_send(fd, WK_STR("POST /aligned HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"));
    for (size_t i = 0; i < 100; i++) {
        client_send(fd, WK_STR("2710\r\n"));
        client_send(fd, (wk_str){large + i * 10000, 10000});
        client_send(fd, WK_STR("\r\n"));
    }
    client_send(fd, WK_STR("0\r\n\r\n"));
    client_expect_echo(fd, "", (wk_str){large, 1000000});
    close(fd);
}

static void connections_end_when_the_client_says_so(void **state)
{
    (void)state;
    int fd = client_open(&server);
    client_send(fd, WK_STR("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"));
    client_expect(fd, WK_STR("HTTP/1.0 200 OK\r\nX-Loop: 0\r\nContent-Length: 0\r\n"
                             "Connection: keep-alive\r\n\r\n"));
    client_send(fd, WK_STR("GET / HTTP/1.0\r\n\r\n"));
    client_expect_end(fd, "HTTP/1.0 200", CLOSE);

    fd = client_open(&server);
    client_send(fd, WK_STR("GET /later HTTP/1.1\r\n" CLOSE "\r\nGET / HTTP/1.1\r\n\r\n"));
    client_expect_echo(fd, CLOSE, WK_STR(""));
    client_expect_end(fd, "", "");
}

static void continue_is_sent_only_for_a_body_that_is_wanted(void **state)
{
    (void)state;
    int fd = client_open(&server);
    client_send(fd, WK_STR("PUT /small HTTP/1.1\r\nExpect: 100-continue\r\n"
                           "Content-Length: 4\r\n\r\n"));
    client_expect(fd, WK_STR("HTTP/1.1 100 Continue\r\n\r\n"));
    client_send(fd, WK_STR("four"));
    client_expect_echo(fd, "", WK_STR("four"));
    client_send(fd, WK_STR("PUT /small HTTP/1.1\r\nExpect: 100-continue\r\n"
                           "Content-Length: 5\r\n\r\n"));
    client_expect(fd, WK_STR("HTTP/1.1 413"));
    client_expect_end(fd, CLOSE, "body of 5 bytes exceeds the limit of 4 bytes\"}");
}

static void an_early_error_reaches_a_client_that_is_still_sending(void **state)
{
    (void)state;
    int fd = client_open(&server);
    post(fd, "/small", (wk_str){large, sizeof large});
    client_expect_end(fd, "413", "limit of 4 bytes");

    fd = client_open(&server);
    post(fd, "/refuse", (wk_str){large, sizeof large});
    client_expect_end(fd, "403", CLOSE);

    fd = client_open(&server);
    client_send(fd, WK_STR("POST /small HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                           "2\r\nab\r\nffffffffffffffff\r\n"));
    client_expect_end(fd, "413", "limit of 4 bytes");

    wk_budget_set(1 << 20);
    fd = client_open(&server);
    post(fd, "/", (wk_str){large, sizeof large});
    client_expect_end(fd, "503", "limit of 1048576 bytes");
    wk_budget_set(SIZE_MAX);
}

static void the_handler_hears_when_its_caller_has_gone(void **state)
{
    (void)state;
    /* With enough pipelined behind the request, the server has stopped reading. */
    for (size_t behind = 0; behind <= 40000; behind += 40000) {
        int fd = client_open(&server);
        client_send(fd, WK_STR(HOLD));
        client_send(fd, (wk_str){large, behind});
        await(&server.holding);
        close(fd);
        await(&server.gone);
        echo_release(&server);
        await(&server.ended);
    }
}

static void a_body_outlives_its_reply_and_its_connection(void **state)
{
    (void)state;
    start(NULL);
    int fd = client_open(&server);
    post(fd, "/hold", (wk_str){large, 100000});
    await(&server.holding);
    wk_exchange *exchange = server.held;
    wk_exchange_ref(exchange);
    echo_release(&server);
    close(fd);
    stop(NULL);
    assert_int_equal(sem_trywait(&server.ended), -1);
    assert_memory_equal(exchange->body.ptr, large, 100000);
    assert_string_equal(wk_exchange_header(exchange, WK_STR("content-length")).ptr, "100000");
    assert_null(wk_exchange_header(exchange, WK_STR("content-type")).ptr);
    wk_exchange_unref(exchange);
    assert_int_equal(sem_trywait(&server.ended), 0);
}

static void reply_with_line_breaks(void *argument)
{
    static char value[600];
    memset(value, '\n', sizeof value);
    wk_header header = {WK_STR("A"), {value, sizeof value}};
    wk_exchange_reply(argument, &(wk_reply){.status = 200, .headers = &header, .header_count = 1});
}

static void a_header_value_cannot_end_its_line(void **state)
{
    (void)state;
    int fd = client_open(&server);
    client_send(fd, WK_STR(HOLD));
    await(&server.holding);
    wk_loop_call(server.held->loop, reply_with_line_breaks, server.held);
    wk_buf expected = {0};
    wk_buf_addf(&expected, "HTTP/1.1 200 OK\r\nA: %600s\r\nContent-Length: 0\r\n\r\n", "");
    client_expect(fd, wk_buf_str(&expected));
    wk_buf_fini(&expected);
    close(fd);
}

static void requests_wait_while_replies_are_unread(void **state)
{
    (void)state;
    int fd = client_open(&server);
    post(fd, "/", (wk_str){large, sizeof large});
    client_send(fd, WK_STR(HOLD));
    client_expect(fd, WK_STR("HTTP/1.1 200 OK\r\nX-Loop: 0\r\nContent-Length: 25165824\r\n\r\n"));
    let_server_read();
    assert_int_equal(sem_trywait(&server.holding), -1);
    client_expect(fd, (wk_str){large, sizeof large});
    await(&server.holding);
    echo_release(&server);
    client_expect_echo(fd, "", WK_STR("held"));
    close(fd);
}

static void stalled_requests_time_out_but_idle_and_slow_ones_do_not(void **state)
{
    (void)state;
    int idle = client_open(&server);
    int slow = client_open(&server);
    client_send(slow, WK_STR(HOLD "GET / HT"));
    await(&server.holding);

    int fd = client_open(&server);
    client_send(fd, WK_STR("GET / HTTP/1.1\r\nHost"));
    client_expect_end(fd, "408", "headers took longer than the limit of 0.05 s");
    fd = client_open(&server);
    client_send(fd, WK_STR("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf"));
    client_expect_end(fd, "408", "body paused");

    client_send(idle, WK_STR("GET / HTTP/1.1\r\n" CLOSE "\r\n"));
    client_expect_end(idle, "200", CLOSE);
    echo_release(&server);
    client_expect_echo(slow, "", WK_STR("held"));
    client_expect_end(slow, "408", "headers");
}

static void a_client_that_never_reads_is_dropped(void **state)
{
    (void)state;
    echo_start(&server, 1, (wk_listener_config){.write_timeout_ns = 50 * WK_MS},
               WK_HTTP1_DEFAULT_LIMITS);
    int fd = client_open(&server);
    post(fd, "/", (wk_str){large, sizeof large});
    await(&server.ended);
    close(fd);
    stop(NULL);
}

static void fail_on_loop(void *index)
{
    fail_allocation(*(size_t *)index);
}

static void ask_whether_failed(void *failed)
{
    *(bool *)failed = allocation_failed();
}

static void a_failed_allocation_costs_one_connection(void **state)
{
    (void)state;
    wk_loop *loop = wk_loops_at(server.loops, 0);
    wk_buf request = {0};
    wk_buf_addf(&request,
                "POST / HTTP/1.1\r\nLong: %020000d\r\nTransfer-Encoding: chunked\r\n" CLOSE
                "\r\n2\r\nok\r\n0\r\n\r\n",
                0);
    bool failed = true;
    for (size_t index = 0; failed; index++) {
        wk_loop_call(loop, fail_on_loop, &index);
        int fd = client_open(&server);
        char reply[256] = "";
        if (send(fd, request.ptr, request.len, MSG_NOSIGNAL) > 0)
            client_receive(fd, reply, sizeof reply - 1);
        close(fd);
        wk_loop_call(loop, ask_whether_failed, &failed);
        /* A pool that cannot make its cache goes on without one, and the request succeeds. */
        bool served = strstr(reply, "\r\n\r\nok");
        bool refused = !*reply || strstr(reply, "no memory for the request");
        assert_true(served || (failed && refused));
        assert_true(index > 0 || refused);
    }
    wk_buf_fini(&request);
}

#define SERVED(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    for (size_t i = 0; i < sizeof large; i++)
        large[i] = (char)('a' + i % 23);
    const struct CMUnitTest tests[] = {
        SERVED(a_pipeline_split_anywhere_is_answered_in_order),
        SERVED(bodies_of_every_class_arrive_aligned_and_whole),
        SERVED(connections_end_when_the_client_says_so),
        SERVED(continue_is_sent_only_for_a_body_that_is_wanted),
        SERVED(an_early_error_reaches_a_client_that_is_still_sending),
        SERVED(the_handler_hears_when_its_caller_has_gone),
        SERVED(a_header_value_cannot_end_its_line),
        SERVED(a_failed_allocation_costs_one_connection),
        SERVED(requests_wait_while_replies_are_unread),
        cmocka_unit_test(a_body_outlives_its_reply_and_its_connection),
        cmocka_unit_test(a_client_that_never_reads_is_dropped),
        cmocka_unit_test_setup_teardown(stalled_requests_time_out_but_idle_and_slow_ones_do_not,
                                        start_impatient, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
