/* stress_test.c: threads submit, cancel and time out at once. It is mostly for TSan to watch. */
#include "embed.h"

#include "base/thread.h"

#define THREADS 4
#define ROUNDS 400
#define BURST 6

typedef struct {
    TRITONSERVER_Server *server;
    pthread_t thread;
    unsigned seed;
    int successes;
    int faults;
} client;

static bool submit(client *self, call *one)
{
    must(call_init(one, self->server, rand_r(&self->seed)));
    must(TRITONSERVER_InferenceRequestSetPriority(one->request, rand_r(&self->seed) % 3));
    if (rand_r(&self->seed) % 4 == 0)
        must(TRITONSERVER_InferenceRequestSetTimeoutMicroseconds(one->request,
                                                                 1 + rand_r(&self->seed) % 100));
    TRITONSERVER_Error *err = call_submit(one);
    if (!err)
        return true;
    self->faults += TRITONSERVER_ErrorCode(err) != TRITONSERVER_ERROR_UNAVAILABLE;
    TRITONSERVER_ErrorDelete(err);
    return false;
}

static void collect(client *self, call *one)
{
    TRITONSERVER_Error *err = call_await(one);
    self->faults += one->releases != 1 || one->finals != 1 || one->frees != !err;
    if (!err) {
        self->successes++;
        self->faults += one->echoed != one->value;
        return;
    }
    TRITONSERVER_Error_Code code = TRITONSERVER_ErrorCode(err);
    self->faults += code != TRITONSERVER_ERROR_UNAVAILABLE && code != TRITONSERVER_ERROR_CANCELLED;
    TRITONSERVER_ErrorDelete(err);
}

static void *run_client(void *argument)
{
    client *self = argument;
    for (int round = 0; round < ROUNDS; round++) {
        call calls[BURST];
        bool is_taken[BURST];
        if (round % 2)
            WHELK_TurnBegin();
        for (size_t i = 0; i < BURST; i++)
            is_taken[i] = submit(self, &calls[i]);
        size_t cancelled = (size_t)rand_r(&self->seed) % BURST;
        if (is_taken[cancelled])
            must(TRITONSERVER_InferenceRequestCancel(calls[cancelled].request));
        if (round % 2)
            WHELK_TurnEnd();
        for (size_t i = 0; i < BURST; i++) {
            if (is_taken[i])
                collect(self, &calls[i]);
            call_fini(&calls[i]);
        }
    }
    return NULL;
}

static void every_request_taken_is_answered_and_released_once(void **state)
{
    (void)state;
#define POLICY                                                                                     \
    "max_queue_size: 6 default_timeout_microseconds: 60000000 allow_timeout_override: true"
    static const char *const configs[] = {
        "instance_group { count: 3 }",
        "dynamic_batching { default_queue_policy { " POLICY " } }",
        "instance_group { count: 2 } dynamic_batching { preserve_ordering: true }",
        "instance_group { count: 2 } dynamic_batching { "
        "max_queue_delay_microseconds: 50 preferred_batch_size: 4 priority_levels: 2 "
        "default_priority_level: 2 default_queue_policy { " POLICY " } "
        "priority_queue_policy { key: 1 value { timeout_action: DELAY " POLICY " } } }",
    };
    for (size_t i = 0; i < WK_COUNT_OF(configs); i++) {
        TRITONSERVER_Server *server = embed_start(configs[i]);
        client clients[THREADS];
        for (unsigned at = 0; at < THREADS; at++) {
            clients[at] = (client){.server = server, .seed = at};
            assert_ok(wk_thread_start(&clients[at].thread, "client", run_client, &clients[at]));
        }
        expect_metric(server, "nv_inference_count"); /* a scrape while they run */
        int successes = 0;
        int faults = 0;
        for (unsigned at = 0; at < THREADS; at++) {
            pthread_join(clients[at].thread, NULL);
            successes += clients[at].successes;
            faults += clients[at].faults;
        }
        assert_int_equal(faults, 0);
        assert_true(successes > 0);
        char *line = wk_strf("request_success{model=\"m\",version=\"1\"} %d\n", successes);
        expect_metric(server, line);
        free(line);
        expect_metric(server, "pending_request_count{model=\"m\",version=\"1\"} 0\n");
        assert_api_ok(TRITONSERVER_ServerDelete(server));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_request_taken_is_answered_and_released_once, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
