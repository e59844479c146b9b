/* The life of a call on a real loop, with this thread in the part of the model. */
#include "frontend/call.h"
#include "frontend/operations.h"
#include "net/loop.h"
#include "scripted_server.h"
#include "support.h"

#define MAX_RESULTS 500

static wk_loops *loops;
static wk_frontend frontend;
static const int32_t values[] = {1, 2};
static scripted_response good = {TRITONSERVER_TYPE_INT32, 2, {(const char *)values, sizeof values}};

/* Written on the loop, and read here after on_loop. */
static struct {
    wk_call *call;
    wk_error *error;
    wk_result *results[MAX_RESULTS];
    size_t count;
    bool input_freed;
} seen;

static int start_loop(void **state)
{
    (void)state;
    assert_ok(wk_loops_new(1, NULL, &loops));
    return 0;
}

static int stop_loop(void **state)
{
    (void)state;
    wk_loops_free(loops);
    return 0;
}

static void on_loop(void (*run)(void *))
{
    wk_loop_call(wk_loops_at(loops, 0), run, NULL);
}

static void catch_up(void *unused)
{
    (void)unused;
}

static void keep_result(void *owner, wk_result *result)
{
    (void)owner;
    seen.results[seen.count++] = result;
}

static void free_input(void *object)
{
    (void)object;
    seen.input_freed = true;
}

static wk_error *open_and_submit(void)
{
    seen.call = wk_call_new(&frontend, wk_loop_current());
    WK_TRY(wk_call_hold(seen.call, free_input, NULL));
    WK_TRY(wk_call_open(seen.call, WK_STR("m"), WK_STR("")));
    return wk_call_submit(seen.call, keep_result, NULL);
}

static void submit(void *unused)
{
    (void)unused;
    seen.error = open_and_submit();
}

static void close_call(void *unused)
{
    (void)unused;
    wk_call_close(seen.call);
}

static void begin(bool decoupled)
{
    memset(&seen, 0, sizeof seen);
    script = (scripted_server){.model = {.name = "m", .version = 4, .decoupled = decoupled}};
    on_loop(submit);
    assert_ok(seen.error);
}

/* Checks that the call has ended, and that every response goes with the results. */
static void end(unsigned response_count)
{
    on_loop(catch_up);
    assert_true(seen.input_freed);
    assert_int_equal(script.requests_deleted, 1);
    for (size_t i = 0; i < seen.count; i++)
        wk_result_free(seen.results[i]);
    assert_int_equal(script.responses_deleted, response_count);
}

static void final_release_and_close_come_in_any_order(void **state)
{
    (void)state;
    const char *orders[] = {"frc", "fcr", "rfc", "rcf", "cfr", "crf"};
    for (size_t i = 0; i < WK_COUNT_OF(orders); i++) {
        begin(false);
        for (const char *step = orders[i]; *step; step++) {
            on_loop(catch_up);
            assert_false(seen.input_freed);
            assert_int_equal(script.requests_deleted, 0);
            if (*step == 'f')
                script_respond(&good, true);
            else if (*step == 'r')
                script_release();
            else
                on_loop(close_call);
        }
        end(1);
        bool answered = strchr(orders[i], 'f') < strchr(orders[i], 'c');
        assert_int_equal(seen.count, answered);
        assert_int_equal(script.cancels, !answered);
    }
}

static void a_release_may_race_with_the_delivery(void **state)
{
    (void)state;
    for (int i = 0; i < 200; i++) {
        begin(false);
        if (i % 2)
            on_loop(close_call);
        script_respond(&good, true);
        script_release();
        on_loop(i % 2 ? catch_up : close_call);
        end(1);
    }
}

static wk_result *run_with(scripted_response *response, unsigned times)
{
    begin(false);
    for (unsigned i = 0; i < times; i++)
        script_respond(response, false);
    script_respond(NULL, true);
    script_release();
    on_loop(close_call);
    assert_int_equal(seen.count, 1);
    assert_true(seen.results[0]->final && !seen.results[0]->empty);
    return seen.results[0];
}

static void an_ordinary_model_gives_exactly_one_result(void **state)
{
    (void)state;
    wk_result *result = run_with(&good, 1);
    assert_null(result->error);
    assert_true(result->model_version == 4 && result->output_count == 1);
    assert_ptr_equal(result->outputs[0].data.ptr, values);
    end(1);
    assert_error(wk_error_copy(run_with(&good, 0)->error), WK_INTERNAL, "single response, got 0");
    end(0);
    assert_error(wk_error_copy(run_with(&good, 3)->error), WK_INTERNAL, "single response, got 3");
    end(3);
}

static void a_wrong_output_is_the_models_error(void **state)
{
    (void)state;
    scripted_response responses[] = {
        {TRITONSERVER_TYPE_INT32, 3, good.data},
        {TRITONSERVER_TYPE_INT32, 2, {NULL, 8}},
        {TRITONSERVER_TYPE_INT32, -2, good.data},
        {TRITONSERVER_TYPE_INT64, (INT64_C(1) << 61) + 1, good.data},
        {(TRITONSERVER_DataType)99, 0, WK_STR("")},
        {TRITONSERVER_TYPE_BYTES, 1, WK_STR("\5\0\0\0abc")},
        {TRITONSERVER_TYPE_BYTES, 1, WK_STR("\1\0\0\0abc")},
    };
    for (size_t i = 0; i < WK_COUNT_OF(responses); i++) {
        wk_result *result = run_with(&responses[i], 1);
        assert_int_equal(result->output_count, 0);
        assert_error(wk_error_copy(result->error), WK_INTERNAL, "model 'm' gave output 'y'");
        end(1);
    }
}

static void a_decoupled_model_gives_its_results_in_order(void **state)
{
    (void)state;
    static scripted_response responses[MAX_RESULTS - 1];
    begin(true);
    script_release();
    for (size_t i = 0; i < WK_COUNT_OF(responses); i++) {
        responses[i] =
            (scripted_response){TRITONSERVER_TYPE_UINT8, (int64_t)i, {(const char *)responses, i}};
        script_respond(&responses[i], false);
    }
    script_respond(NULL, true);
    on_loop(close_call);
    assert_int_equal(seen.count, MAX_RESULTS);
    for (size_t i = 0; i < WK_COUNT_OF(responses); i++)
        assert_true(!seen.results[i]->final && seen.results[i]->outputs[0].count == i);
    assert_true(seen.results[MAX_RESULTS - 1]->final && seen.results[MAX_RESULTS - 1]->empty);
    end(WK_COUNT_OF(responses));
}

static void a_refused_call_ends_when_it_is_closed(void **state)
{
    (void)state;
    memset(&seen, 0, sizeof seen);
    script = (scripted_server){.model.name = "m", .refuses = true};
    on_loop(submit);
    assert_error(seen.error, WK_UNAVAILABLE, "full");
    on_loop(close_call);
    end(0);
    assert_int_equal(script.cancels + seen.count, 0);
}

static void only_a_misaligned_input_is_copied(void **state)
{
    (void)state;
    wk_call *call = wk_call_new(&frontend, NULL);
    assert_ok(wk_call_open(call, WK_STR("m"), WK_STR("")));
    assert_ok(wk_call_add_input(call, WK_STR("a"), WK_TYPE_INT32, NULL, 0, good.data));
    assert_ptr_equal(script.input_data, values);
    wk_str shifted = {good.data.ptr + 2, 4};
    assert_ok(wk_call_add_input(call, WK_STR("b"), WK_TYPE_INT32, NULL, 0, shifted));
    assert_int_equal((uintptr_t)script.input_data % 4, 0);
    assert_memory_equal(script.input_data, shifted.ptr, shifted.len);
    assert_error(wk_call_add_input(call, WK_STR("a\0b"), WK_TYPE_INT32, NULL, 0, good.data),
                 WK_INVALID_ARG, "input name holds a NUL");
    wk_call_close(call);
}

static void draining_refuses_only_inference(void **state)
{
    (void)state;
    wk_frontend draining = {.draining = true};
    assert_ok(wk_operation_admit(&frontend, WK_OP_INFER));
    assert_error(wk_operation_admit(&draining, WK_OP_INFER), WK_UNAVAILABLE, "shutting down");
    assert_ok(wk_operation_admit(&draining, WK_OP_SERVER_READY));
    assert_ok(wk_operation_admit(&draining, WK_OP_METRICS));

    /* Only the request itself can say whether it belongs to one of them. */
    script.live_sequences = 1;
    assert_ok(wk_operation_admit(&draining, WK_OP_INFER));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(final_release_and_close_come_in_any_order),
        cmocka_unit_test(a_release_may_race_with_the_delivery),
        cmocka_unit_test(an_ordinary_model_gives_exactly_one_result),
        cmocka_unit_test(a_wrong_output_is_the_models_error),
        cmocka_unit_test(a_decoupled_model_gives_its_results_in_order),
        cmocka_unit_test(a_refused_call_ends_when_it_is_closed),
        cmocka_unit_test(only_a_misaligned_input_is_copied),
        cmocka_unit_test(draining_refuses_only_inference),
    };
    return cmocka_run_group_tests(tests, start_loop, stop_loop);
}
