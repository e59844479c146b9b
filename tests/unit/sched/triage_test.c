/* triage_test.c: a queue under load, in simulated time. Requests come at random, as from many
 * independent callers, and each batch takes its cost give or take a tenth. */
#include "model/bare.h"

#include "base/clock.h"
#include "sched/triage.h"

#include <math.h>

#define MODEL(batching)                                                                            \
    "max_batch_size: 32 input { name: 'x' data_type: TYPE_INT8 dims: 100 }"                        \
    "output { name: 'y' data_type: TYPE_INT8 dims: 1 } " batching
#define BATCHING MODEL("dynamic_batching {}")
#define ROW_BYTES 100
#define REQUESTS 20000
#define MOST_INSTANCES 4

typedef struct {
    const char *config;
    uint32_t instances;
    uint64_t fixed_us, row_us; /* the cost of a batch */
    uint64_t span_us;
    bool is_goal;
    double load; /* as a share of what the instances serve in full batches */
} scene;

typedef struct {
    double in_time; /* as a share of that capacity */
    unsigned missed, refused_at_once, refused_later;
    unsigned lost_at_first; /* any of those, while the sizes of batch are being learnt */
} outcome;

typedef struct {
    const scene *of;
    wk_model *model;
    wk_batch_rules rules;
    wk_forecast forecast;
    wk_queue queue;
    wk_triage triage;
    struct {
        uint64_t start_ns, end_ns, bytes; /* end_ns is WK_NEVER while it is idle */
    } runs[MOST_INSTANCES];
    uint64_t wake_ns, seed;
    outcome result;
} world;

static double uniform(world *self)
{
    self->seed = self->seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)((self->seed >> 11) + 1) / 0x1p53;
}

static void open_world(world *self, const scene *of)
{
    *self = (world){.of = of, .model = bare_model(of->config), .wake_ns = WK_NEVER, .seed = 1};
    const Inference__ModelConfig *config = wk_model_config(self->model);
    const Inference__ModelDynamicBatching *batching =
        config->scheduling_choice_case ? config->dynamic_batching : NULL;
    wk_batch_rules_init(&self->rules, self->model, batching);
    wk_queue_init(&self->queue, batching);
    self->triage = (wk_triage){&self->rules, &self->forecast, &self->queue};
    for (size_t i = 0; i < MOST_INSTANCES; i++)
        self->runs[i].end_ns = WK_NEVER;
}

static wk_request *request_at(world *self, uint64_t now_ns, uint64_t span_us)
{
    wk_request *request = bare_request(self->model);
    request->batch_size = 1;
    request->byte_size = ROW_BYTES;
    request->factory = wk_factory_new(self->model, &(wk_receiver){0}, "");
    request->factory->submitted_ns = now_ns;
    if (span_us)
        request->submission.due =
            (wk_due){now_ns + span_us * WK_US, span_us * WK_US, self->of->is_goal};
    return request;
}

static unsigned free_all(wk_list *requests)
{
    unsigned count = 0;
    for (wk_list *link; (link = wk_list_pop(requests)); count++)
        wk_request_free(WK_CONTAINER_OF(link, wk_request, queued.link));
    return count;
}

static void arrive(world *self, uint64_t now_ns)
{
    wk_outlook outlook = {.instances = self->of->instances, .soonest_ns = WK_NEVER};
    for (uint32_t i = 0; i < outlook.instances; i++) {
        bool is_idle = self->runs[i].end_ns == WK_NEVER;
        uint64_t end_ns =
            self->runs[i].start_ns +
            wk_forecast_of(&self->forecast, self->runs[i].bytes, self->of->is_goal).mean_ns;
        uint64_t left_ns = is_idle || end_ns < now_ns ? 0 : end_ns - now_ns;
        outlook.idle += is_idle;
        outlook.soonest_ns = WK_MIN(outlook.soonest_ns, left_ns);
    }
    wk_request *request = request_at(self, now_ns, self->of->span_us);
    uint64_t finish_ns;
    if (wk_triage_admits(&self->triage, &outlook, request, now_ns, &finish_ns)) {
        assert_ok(wk_queue_push(&self->queue, request));
        return;
    }
    self->result.refused_at_once++;
    wk_request_free(request);
}

static void start(world *self, uint32_t instance, uint64_t now_ns)
{
    wk_list refused;
    wk_list_init(&refused);
    uint32_t count = wk_triage_measure(&self->triage, now_ns, &self->wake_ns, &refused);
    self->result.refused_later += free_all(&refused);
    if (!count)
        return;
    double cost_us = (double)(self->of->fixed_us + count * self->of->row_us);
    uint64_t end_ns = now_ns + (uint64_t)(cost_us * (900 + 200 * uniform(self)));
    self->runs[instance].start_ns = now_ns;
    self->runs[instance].end_ns = end_ns;
    self->runs[instance].bytes = (uint64_t)count * ROW_BYTES;
    while (count--) {
        wk_request *request = wk_queue_first(&self->queue);
        wk_queue_remove(&self->queue, request);
        self->result.in_time += end_ns <= request->submission.due.at_ns;
        self->result.missed += end_ns > request->submission.due.at_ns;
        wk_request_free(request);
    }
}

static unsigned lost(const outcome *of)
{
    return of->missed + of->refused_at_once + of->refused_later;
}

static outcome play(scene of)
{
    static world self;
    open_world(&self, &of);
    double rows = (double)self.rules.max_size;
    double gap_ns =
        1000 * ((double)of.fixed_us / rows + (double)of.row_us) / of.instances / of.load;
    uint64_t next_ns = WK_SECOND;
    for (unsigned left = REQUESTS; left || wk_queue_first(&self.queue);) {
        uint64_t now_ns = WK_MIN(left ? next_ns : WK_NEVER, self.wake_ns);
        for (uint32_t i = 0; i < of.instances; i++)
            now_ns = WK_MIN(now_ns, self.runs[i].end_ns);
        assert_true(now_ns != WK_NEVER);
        self.wake_ns = WK_NEVER;
        if (left && now_ns == next_ns) {
            arrive(&self, now_ns);
            next_ns += 1 + (uint64_t)(-gap_ns * log(uniform(&self)));
            if (--left == REQUESTS - 500)
                self.result.lost_at_first = lost(&self.result);
        }
        for (uint32_t i = 0; i < of.instances; i++) {
            if (self.runs[i].end_ns == now_ns) {
                wk_forecast_record(&self.forecast, self.runs[i].bytes,
                                   now_ns - self.runs[i].start_ns);
                self.runs[i].end_ns = WK_NEVER;
            }
            if (self.runs[i].end_ns == WK_NEVER)
                start(&self, i, now_ns);
        }
    }
    self.result.in_time *= of.load / REQUESTS;
    return self.result;
}

static const scene scenes[] = {
    {MODEL(""), 1, 0, 1000, 20000, true, 0},
    {MODEL(""), 4, 0, 5000, 20000, true, 0},
    {BATCHING, 1, 100, 1000, 20000, true, 0}, /* a full batch would miss the goal by itself */
    {BATCHING, 1, 2000, 100, 20000, true, 0},
    {BATCHING, 3, 4000, 50, 20000, true, 0},
    {MODEL("dynamic_batching { max_queue_delay_microseconds: 1000000 }"), 1, 500, 200, 20000, true,
     0},
    {MODEL(""), 1, 0, 1000, 20000, false, 0},
    {BATCHING, 1, 2000, 100, 20000, false, 0},
    {BATCHING, 2, 100, 1000, 20000, false, 0},
};

static void overload_costs_little_of_the_capacity(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * WK_COUNT_OF(scenes); i++) {
        scene of = scenes[i / 2];
        of.load = i % 2 ? 10 : 2;
        outcome got = play(of);
        assert_true(got.in_time >= 0.9);
        assert_true(got.missed < REQUESTS / 100);
        if (of.is_goal)
            assert_true(got.refused_later < got.refused_at_once / 20);
    }
}

static void a_light_load_is_served_in_full(void **state)
{
    (void)state;
    for (size_t i = 0; i < WK_COUNT_OF(scenes); i++) {
        scene of = scenes[i];
        of.load = 0.3;
        outcome got = play(of);
        assert_true(got.lost_at_first < 50);
        assert_int_equal(lost(&got), got.lost_at_first);
    }
}

static void a_goal_that_no_run_meets_does_not_shut_the_model(void **state)
{
    (void)state;
    outcome got = play((scene){BATCHING, 1, 5000, 100, 1000, true, 0.001});
    assert_true(got.missed > REQUESTS * 9 / 10);
}

static void only_the_request_that_cannot_make_it_is_refused(void **state)
{
    (void)state;
    static world self;
    open_world(&self, &(scene){.config = BATCHING});
    for (uint64_t rows = 1; rows <= 8; rows++)
        for (int run = 0; run < 4; run++)
            wk_forecast_record(&self.forecast, rows * ROW_BYTES, rows * WK_MS);
    wk_request *hasty = NULL;
    for (int i = 0; i < 8; i++) {
        wk_request *request = request_at(&self, WK_SECOND, i == 3 ? 2000 : 0);
        hasty = i == 3 ? request : hasty;
        assert_ok(wk_queue_push(&self.queue, request));
    }
    wk_list refused;
    wk_list_init(&refused);
    uint64_t due_ns;
    assert_int_equal(wk_triage_measure(&self.triage, WK_SECOND, &due_ns, &refused), 7);
    assert_ptr_equal(refused.next, &hasty->queued.link);
    assert_int_equal(free_all(&refused), 1);
    for (wk_request *request; (request = wk_queue_first(&self.queue));) {
        wk_queue_remove(&self.queue, request);
        wk_request_free(request);
    }
}

/* Of 20 requests that come while the instance is busy, each with a deadline of two seconds. */
static unsigned refusals_after(const uint64_t *runs_ms, size_t run_count, uint64_t request_bytes)
{
    static world self;
    open_world(&self, &(scene){.config = MODEL("")});
    for (size_t i = 0; i < run_count; i++)
        wk_forecast_record(&self.forecast, ROW_BYTES, runs_ms[i] * WK_MS);
    wk_list refused;
    wk_list_init(&refused);
    for (int i = 0; i < 20; i++) {
        wk_request *request = request_at(&self, WK_SECOND, 2000000);
        request->byte_size = request_bytes;
        uint64_t finish_ns;
        if (wk_triage_admits(&self.triage, &(wk_outlook){.instances = 1}, request, WK_SECOND,
                             &finish_ns))
            assert_ok(wk_queue_push(&self.queue, request));
        else
            wk_list_append(&refused, &request->queued.link);
    }
    for (uint64_t due_ns; wk_triage_measure(&self.triage, WK_SECOND, &due_ns, &refused);) {
        wk_request *request = wk_queue_first(&self.queue);
        wk_queue_remove(&self.queue, request);
        wk_request_free(request);
    }
    return free_all(&refused);
}

static void a_deadline_is_refused_on_no_guess(void **state)
{
    (void)state;
    static const uint64_t cold_start[] = {5000, 3000, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10};
    for (size_t runs = 0; runs <= WK_COUNT_OF(cold_start); runs++)
        assert_int_equal(refusals_after(cold_start, runs, ROW_BYTES), 0);
    static const uint64_t quick[] = {50, 50, 50, 50}, slow[] = {450, 450, 450, 450};
    assert_int_equal(refusals_after(quick, 4, (uint64_t)1000 * ROW_BYTES), 0);
    assert_int_equal(refusals_after(slow, 4, ROW_BYTES), 16);
}

static void a_forecast_follows_the_sizes_that_were_run(void **state)
{
    (void)state;
    static wk_forecast forecast;
    assert_int_equal(wk_forecast_of(&forecast, 1000, true).mean_ns, 0);
    wk_forecast_record(&forecast, 1000, WK_SECOND); /* a cold start */
    wk_forecast_record(&forecast, 1000, 3000);
    wk_forecast_record(&forecast, 5000, 7000);
    assert_int_equal(wk_forecast_of(&forecast, 1000, true).mean_ns, 3000);
    assert_int_equal(wk_forecast_of(&forecast, 3000, true).mean_ns, 5000);
    assert_int_equal(wk_forecast_of(&forecast, 500, true).mean_ns, 1500);
    assert_int_equal(wk_forecast_of(&forecast, 10000, true).mean_ns, 10500);
    assert_true(wk_forecast_of(&forecast, UINT64_MAX, true).mean_ns > WK_SECOND);

    for (int run = 0; run < 600; run++)
        wk_forecast_record(&forecast, 1000, run == 599 ? WK_SECOND : 4000);
    uint64_t mean_ns = wk_forecast_of(&forecast, 1000, true).mean_ns;
    assert_true(mean_ns > 4900 && mean_ns < 5100); /* an eighth of three times the mean */
    assert_true(wk_forecast_of(&forecast, 5000, true).mean_ns >
                15000); /* its own run is forgotten */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overload_costs_little_of_the_capacity),
        cmocka_unit_test(a_light_load_is_served_in_full),
        cmocka_unit_test(a_goal_that_no_run_meets_does_not_shut_the_model),
        cmocka_unit_test(only_the_request_that_cannot_make_it_is_refused),
        cmocka_unit_test(a_deadline_is_refused_on_no_guess),
        cmocka_unit_test(a_forecast_follows_the_sizes_that_were_run),
    };
    return cmocka_run_group_tests(tests, bare_setup, bare_teardown);
}
