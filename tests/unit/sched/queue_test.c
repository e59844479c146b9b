/* queue_test.c: the queue and the batches taken from it, at times that the test chooses. */
#include "model/bare.h"

#include "base/clock.h"
#include "sched/batch.h"

#define MODEL(batching)                                                                            \
    "max_batch_size: 8 input [{ name: 'x' data_type: TYPE_INT8 dims: -1 },"                        \
    "{ name: 'r' data_type: TYPE_INT8 dims: -1 allow_ragged_batch: true optional: true }]"         \
    "output { name: 'y' data_type: TYPE_INT8 dims: 1 } dynamic_batching { " batching " }"

typedef struct {
    char name;
    uint64_t priority, at_us, timeout_us;
    int64_t rows, width, ragged_width; /* without a ragged width, that input is left out */
} arrival;

static wk_model *model;
static wk_queue queue;

static void open_queue(const char *config)
{
    model = bare_model(config);
    wk_queue_init(&queue, wk_model_config(model)->dynamic_batching);
}

static wk_error *push(arrival of)
{
    wk_request *request = bare_request(model);
    assert_ok(wk_request_add_input(request, "x", WK_TYPE_INT8, (int64_t[]){of.rows, of.width}, 2));
    if (of.ragged_width)
        assert_ok(wk_request_add_input(request, "r", WK_TYPE_INT8,
                                       (int64_t[]){of.rows, of.ragged_width}, 2));
    request->batch_size = (uint32_t)of.rows;
    request->priority = of.priority;
    request->timeout_us = of.timeout_us;
    request->factory = wk_factory_new(model, &(wk_receiver){0}, (char[]){of.name, '\0'});
    request->factory->submitted_ns = of.at_us * WK_US;
    wk_error *err = wk_queue_push(&queue, request);
    if (err)
        wk_request_free(request);
    return err;
}

static void expect_order(const char *expected)
{
    char names[16] = {0};
    size_t count = 0;
    for (wk_request *at = wk_queue_first(&queue); at; at = wk_queue_next(&queue, at))
        names[count++] = at->factory->id[0];
    assert_string_equal(names, expected);
}

static void expect_rejected(uint64_t now_us, const char *expected)
{
    wk_list rejected;
    wk_list_init(&rejected);
    wk_queue_expire(&queue, now_us * WK_US, &rejected);
    char names[16] = {0};
    size_t count = 0;
    for (wk_list *link; (link = wk_list_pop(&rejected));) {
        wk_request *request = WK_CONTAINER_OF(link, wk_request, queued.link);
        names[count++] = request->factory->id[0];
        wk_request_free(request);
    }
    assert_string_equal(names, expected);
}

static void close_queue(void)
{
    for (wk_request *request; (request = wk_queue_first(&queue)); wk_request_free(request))
        wk_queue_remove(&queue, request);
    assert_int_equal(wk_queue_next_deadline(&queue), WK_NEVER);
}

static void priorities_go_first_and_then_arrivals(void **state)
{
    (void)state;
    static const uint64_t priorities[] = {3, 0, 1, 4, 2, 1};
    static const char *const cases[][2] = {
        {MODEL("priority_levels: 3 default_priority_level: 2"), "cfbdea"}, {MODEL(""), "abcdef"}};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        open_queue(cases[i][0]);
        for (size_t at = 0; at < WK_COUNT_OF(priorities); at++)
            assert_ok(push((arrival){.name = 'a' + at, .priority = priorities[at]}));
        expect_order(cases[i][1]);
        close_queue();
    }
}

static void each_level_has_its_own_limit(void **state)
{
    (void)state;
    open_queue(MODEL("priority_levels: 2 default_priority_level: 2 "
                     "default_queue_policy { max_queue_size: 2 } "
                     "priority_queue_policy { key: 1 value { max_queue_size: 1 } }"));
    assert_ok(push((arrival){.name = 'a'}));
    assert_ok(push((arrival){.name = 'b', .rows = 8}));
    assert_error(push((arrival){0}), WK_UNAVAILABLE, "Exceeds maximum queue size: 2");
    assert_ok(push((arrival){.name = 'c', .priority = 1}));
    assert_error(push((arrival){.priority = 1}), WK_UNAVAILABLE, "Exceeds maximum queue size: 1");
    expect_order("cab");
    close_queue();
}

static void a_request_can_only_shorten_a_timeout_that_allows_it(void **state)
{
    (void)state;
    static const struct {
        const char *config;
        uint64_t asked_us, deadline_ns;
    } cases[] = {
#define POLICY(text) MODEL("default_queue_policy { " text " }")
        {POLICY("default_timeout_microseconds: 100"), 10, 105 * WK_US},
        {POLICY("default_timeout_microseconds: 100 allow_timeout_override: true"), 10, 15 * WK_US},
        {POLICY("default_timeout_microseconds: 100 allow_timeout_override: true"), 200,
         105 * WK_US},
        {POLICY("default_timeout_microseconds: 100 allow_timeout_override: true"), 0, 105 * WK_US},
        {POLICY("allow_timeout_override: true"), 10, WK_NEVER},
        {POLICY("default_timeout_microseconds: 18446744073709551615"), 0, WK_NEVER},
        {MODEL(""), 10, WK_NEVER},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        open_queue(cases[i].config);
        assert_ok(push((arrival){.at_us = 5, .timeout_us = cases[i].asked_us}));
        assert_int_equal(wk_queue_next_deadline(&queue), cases[i].deadline_ns);
        close_queue();
    }
}

static void a_timeout_rejects_or_delays(void **state)
{
    (void)state;
    open_queue(MODEL("priority_levels: 2 default_priority_level: 2 "
                     "default_queue_policy { default_timeout_microseconds: 100 } "
                     "priority_queue_policy { key: 1 value { timeout_action: DELAY "
                     "default_timeout_microseconds: 100 max_queue_size: 2 } }"));
    assert_ok(push((arrival){.name = 'a', .priority = 1}));
    assert_ok(push((arrival){.name = 'b'}));
    assert_ok(push((arrival){.name = 'c', .priority = 1, .at_us = 50}));
    assert_ok(push((arrival){.name = 'd', .at_us = 50}));
    expect_rejected(99, "");
    expect_order("acbd");
    expect_rejected(100, "b");
    expect_order("cad");
    assert_error(push((arrival){.priority = 1}), WK_UNAVAILABLE, "Exceeds");
    expect_rejected(1000, "d");
    expect_order("ac");
    close_queue();
}

static void batches_follow_triton_s_rules(void **state)
{
    (void)state;
#define WAITS "max_queue_delay_microseconds: 100 "
    static const struct {
        const char *config;
        const char *requests; /* digits for rows, width and ragged width; one a microsecond */
        uint64_t now_us;
        uint32_t count;
    } cases[] = {
        {MODEL(""), "110 110 110 ", 2, 3},
        {MODEL(""), "510 410 110 ", 2, 1},
        {MODEL(""), "010 010 010 010 010 010 010 010 010 ", 9, 8},
        {MODEL(WAITS), "110 110 ", 99, 0},
        {MODEL(WAITS), "110 110 ", 100, 2},
        {MODEL(WAITS), "410 410 ", 1, 2},
        {MODEL(WAITS), "410 510 ", 1, 1},
        {MODEL(WAITS), "110 110 120 110 ", 3, 2},
        {MODEL(WAITS), "111 112 110 ", 2, 2},
        {MODEL(WAITS "preferred_batch_size: [2, 4]"), "110 ", 1, 0},
        {MODEL(WAITS "preferred_batch_size: [2, 4]"), "110 110 110 ", 3, 2},
        {MODEL(WAITS "preferred_batch_size: [2, 4]"), "110 110 110 110 110 ", 5, 4},
        {MODEL(WAITS "preferred_batch_size: [2, 4]"), "110 110 110 110 110 ", 100, 5},
        {MODEL(WAITS "preferred_batch_size: 4"), "310 210 ", 1, 1},
        {MODEL(WAITS "preferred_batch_size: 4"), "610 ", 1, 1},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        open_queue(cases[i].config);
        wk_batch_rules rules;
        wk_batch_rules_init(&rules, model, queue.config);
        uint64_t at_us = 0;
        for (const char *digits = cases[i].requests; *digits; digits += 4)
            assert_ok(push((arrival){.at_us = at_us++,
                                     .rows = digits[0] - '0',
                                     .width = digits[1] - '0',
                                     .ragged_width = digits[2] - '0'}));
        uint64_t due_ns;
        uint32_t count = wk_batch_measure(&rules, &queue, cases[i].now_us * WK_US, &due_ns);
        if (count != cases[i].count)
            fail_msg("case %zu gave %u requests", i, count);
        assert_int_equal(due_ns, count ? WK_NEVER : 100 * WK_US);
        wk_batch_rules_init(&rules, model, NULL);
        assert_int_equal(wk_batch_measure(&rules, &queue, 0, &due_ns), 1);
        close_queue();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(priorities_go_first_and_then_arrivals),
        cmocka_unit_test(each_level_has_its_own_limit),
        cmocka_unit_test(a_request_can_only_shorten_a_timeout_that_allows_it),
        cmocka_unit_test(a_timeout_rejects_or_delays),
        cmocka_unit_test(batches_follow_triton_s_rules),
    };
    return cmocka_run_group_tests(tests, bare_setup, bare_teardown);
}
