/* cache_test.c: the response cache, as far as only a program in the process can see it. */
#include "embed.h"

#define COUNT(what, count) "nv_cache_num_" what "_per_model{model=\"m\",version=\"1\"} " #count "\n"

static TRITONSERVER_Server *start_with_cache(uint64_t size)
{
    TRITONSERVER_ServerOptions *options = embed_options("response_cache { enable: true }");
    must(TRITONSERVER_ServerOptionsSetResponseCacheByteSize(options, size));
    return embed_start_with(options);
}

static void ask(TRITONSERVER_Server *server, int32_t value)
{
    call one;
    call_start(&one, server, value);
    call_finish(&one);
    assert_true(one.starts == 1 && one.allocations == 1 && one.frees == 1);
}

static void a_caller_who_rewrites_its_input_plants_no_answer(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start_with_cache(1 << 20);
    call holder, cheat;
    call_hold(&holder, server);
    call_start(&cheat, server, 1);
    cheat.value = 2;
    sem_post(&probe.resume);
    call_finish(&holder);
    assert_api_ok(call_await(&cheat));
    ask(server, 1);
    expect_metric(server, COUNT("hits", 1));

    /* The request reads its caller's memory again. */
    must(call_submit(&cheat));
    call_finish(&cheat);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void the_answer_to_a_cancelled_request_is_not_kept(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start_with_cache(1 << 20);
    call one;
    call_start(&one, server, PROBE_LEND);
    await(&probe.held);
    must(TRITONSERVER_InferenceRequestCancel(one.request));
    probe_answer_lent();
    call_finish(&one);
    expect_metric(server, "nv_cache_num_entries 0\n");
    expect_metric(server, COUNT("misses", 1));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_full_cache_keeps_what_was_used_lately(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start_with_cache(40000); /* for about 200 of these */
    for (int32_t value = 1; value <= 1000; value++) {
        ask(server, value);
        ask(server, 0);
    }
    expect_metric(server, COUNT("hits", 999));
    for (int32_t value = 900; value < 1000; value++)
        ask(server, value);
    expect_metric(server, COUNT("hits", 1099));
    for (int32_t value = 1; value <= 100; value++)
        ask(server, value);
    expect_metric(server, COUNT("hits", 1099));
    expect_metric(server, COUNT("misses", 1101));
    expect_metric(server, "nv_cache_util 0.99");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void an_input_in_pieces_is_the_same_input(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start_with_cache(1 << 20);
    ask(server, 70000);
    call split;
    must(call_init(&split, server, 70000));
    must(TRITONSERVER_InferenceRequestRemoveAllInputData(split.request, "x"));
    for (size_t i = 0; i < sizeof split.value; i++)
        must(TRITONSERVER_InferenceRequestAppendInputData(
            split.request, "x", (char *)&split.value + i, 1, TRITONSERVER_MEMORY_CPU, 0));
    must(call_submit(&split));
    call_finish(&split);
    expect_metric(server, COUNT("hits", 1));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void lack_of_memory_loses_no_request(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start_with_cache(1 << 20);
    for (int32_t index = 0, reached = true; reached; index++) {
        call one;
        must(call_init(&one, server, index));
        fail_allocation((size_t)index);
        WHELK_TurnBegin();
        TRITONSERVER_Error *err = call_submit(&one);
        WHELK_TurnEnd();
        reached = allocation_failed();
        err = err ? err : call_await(&one);
        if (err)
            assert_api_error(err, WK_UNAVAILABLE, "memory");
        call_fini(&one);
        ask(server, index);
    }
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_caller_who_rewrites_its_input_plants_no_answer, probe_reset),
        cmocka_unit_test_setup(the_answer_to_a_cancelled_request_is_not_kept, probe_reset),
        cmocka_unit_test_setup(a_full_cache_keeps_what_was_used_lately, probe_reset),
        cmocka_unit_test_setup(an_input_in_pieces_is_the_same_input, probe_reset),
        cmocka_unit_test_setup(lack_of_memory_loses_no_request, probe_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
