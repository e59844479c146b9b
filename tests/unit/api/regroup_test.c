/* regroup_test.c: that a model which cannot change its instances is as it was, and that one which
 * goes back and forth does not grow. */
#include "embed.h"

#include "model/model.h"
#include "model/request.h"

#define SETTINGS                                                                                   \
    "instance_group { count: 2 rate_limiter { resources { name: 'R' count: 1 } } } "               \
    "model_warmup { name: 'w' batch_size: 2 "                                                      \
    "inputs { key: 'x' value { data_type: TYPE_INT32 dims: 1 zero_data: true } } }"

static TRITONSERVER_Server *server;
static call pin; /* never submitted: it only holds the model */
static wk_model *model;
static wk_config *wanted;

static int set_up(void **state)
{
    probe_reset(state);
    TRITONSERVER_ServerOptions *options = embed_options(SETTINGS);
    must(TRITONSERVER_ServerOptionsSetRateLimiterMode(options, TRITONSERVER_RATE_LIMIT_EXEC_COUNT));
    must(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));
    must(call_init(&pin, server, 1));
    model = pin.request->model;
    assert_ok(wk_config_copy(model->config, &wanted));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    wk_config_free(wanted);
    call_fini(&pin);
    must(TRITONSERVER_ServerDelete(server));
    return 0;
}

static const wk_config *with_count(int32_t count)
{
    wk_config_message(wanted)->instance_group[0]->count = count;
    return wanted;
}

static void expect_to_serve_with(int32_t count)
{
    assert_int_equal(model->instance_count, count);
    assert_int_equal(wk_model_config(model)->instance_group[0]->count, count);
    call one;
    call_start(&one, server, 1);
    call_finish(&one);
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    size_t index = 0;
    for (;; index++) {
        fail_allocation(index);
        wk_error *err = wk_model_regroup(model, with_count(4));
        allocation_failed();
        expect_to_serve_with(err ? 2 : 4);
        if (!err)
            break;
        assert_error(err, WK_UNAVAILABLE, "out of memory");
    }
    assert_true(index > 20);
}

static void earlier_groups_get_their_config_back(void **state)
{
    (void)state;
    const wk_config *seen[3] = {[1] = model->config};
    for (int32_t round = 0; round < 75; round++) {
        int32_t count = 1 + round % 3;
        assert_true(wk_model_can_regroup(model, with_count(count)));
        assert_ok(wk_model_regroup(model, wanted));
        expect_to_serve_with(count);
        if (!seen[count - 1])
            seen[count - 1] = model->config;
        assert_ptr_equal(model->config, seen[count - 1]);
    }
}

static void ever_new_groups_end_in_a_fresh_load(void **state)
{
    (void)state;
    uint32_t *priority = &wk_config_message(wanted)->instance_group[0]->rate_limiter->priority;
    for (*priority = 1; wk_model_can_regroup(model, wanted); ++*priority)
        assert_ok(wk_model_regroup(model, wanted));
    assert_int_equal(*priority, 65);
    expect_to_serve_with(2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_allocation_may_fail, set_up, tear_down),
        cmocka_unit_test_setup_teardown(earlier_groups_get_their_config_back, set_up, tear_down),
        cmocka_unit_test_setup_teardown(ever_new_groups_end_in_a_fresh_load, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
