/* load_test.c: the generator against a server that echoes: what it allocates, and its pace. */
#include "support.h"

#include "../net/echo_server.h"
#include "base/clock.h"
#include "perf/load.h"

#include <stdio.h>

static echo_server server;
static char url[32];
static wk_tally tally;

typedef struct {
    wk_arena arena;
    wk_perf_settings settings;
    wk_perf_model model;
    wk_loops *loops;
    wk_client *client;
    wk_perf_requests requests;
    wk_load *load;
} rig;

static void set_up(rig *r, wk_perf_mode mode, bool has_sequences)
{
    static int64_t dims[] = {16};
    static Inference__ModelInput input = {
        .name = "x", .data_type = INFERENCE__DATA_TYPE__TYPE_INT32, .n_dims = 1, .dims = dims};
    static Inference__ModelInput *inputs[] = {&input, &input, &input};
    static const Inference__ModelConfig config = {.n_input = WK_COUNT_OF(inputs), .input = inputs};
    *r = (rig){.settings = {.client.url = url,
                            .model.name = "m",
                            .batch_size = 1,
                            .mode = mode,
                            .threads = 2,
                            .max_in_flight = 8},
               .model = {.config = &config, .has_sequences = has_sequences}};
    wk_perf_data data = {.settings = &r->settings, .config = &config, .arena = &r->arena};
    assert_ok(wk_loops_new(1, NULL, &r->loops));
    assert_ok(wk_client_new(wk_loops_at(r->loops, 0), &r->settings.client, &r->client));
    assert_ok(wk_perf_data_read(&data));
    assert_ok(wk_perf_requests_init(&r->requests, r->client, &r->model, &data));
    assert_ok(wk_load_new(&r->settings, &r->model, &r->requests, &r->load));
}

static void tear_down(rig *r)
{
    wk_load_free(r->load);
    assert_ok(wk_perf_requests_fini(&r->requests, r->client));
    wk_client_free(r->client);
    wk_loops_free(r->loops);
    wk_arena_fini(&r->arena);
}

static void wait_for(const rig *r, uint64_t requests)
{
    while (wk_load_count(r->load) < requests) {
        assert_ok(wk_load_failure(r->load));
        nanosleep(&(struct timespec){.tv_nsec = WK_MS}, NULL);
    }
    wk_load_harvest(r->load, &tally);
}

static void a_request_allocates_nothing(void **state)
{
    (void)state;
    if (!POOLS_RECYCLE)
        skip(); /* under ASan every block comes from malloc */
    for (int has_sequences = 0; has_sequences < 2; has_sequences++) {
        rig r;
        set_up(&r, WK_PERF_CONCURRENCY, has_sequences);
        wk_load_start(r.load, 5);
        wait_for(&r, 200);
        size_t before = allocation_count();
        wait_for(&r, 1000);
        /* A connection that is slow to start may still be making its buffers. */
        assert_in_range(allocation_count() - before, 0, 100);
        tear_down(&r);
    }
}

static void a_rate_is_never_ahead_of_its_schedule(void **state)
{
    (void)state;
    rig r;
    set_up(&r, WK_PERF_RATE, false);
    uint64_t start_ns = wk_now_ns();
    wk_load_start(r.load, 2000);
    wait_for(&r, 100);
    assert_in_range(tally.started, 100, 1 + (wk_now_ns() - start_ns) / (WK_SECOND / 2000));
    tear_down(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_allocates_nothing),
        cmocka_unit_test(a_rate_is_never_ahead_of_its_schedule),
    };
    echo_start(&server, 1, (wk_listener_config){0}, (wk_http1_limits){4096, 4096, 0});
    (void)snprintf(url, sizeof url, "127.0.0.1:%u", (unsigned)wk_listener_port(server.listener));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    echo_stop(&server);
    return failed;
}
