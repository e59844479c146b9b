/* cache_plugin_test.c: a response cache in a library of its own, also one that misbehaves. */
#include "embed.h"
#include "shelf.h"

#include <unistd.h>

#define HITS(count) "nv_cache_num_hits_per_model{model=\"m\",version=\"1\"} " #count "\n"

TRITONCACHE_Cache shelf;

static int setup(void **state)
{
    shelf = (TRITONCACHE_Cache){0};
    capture_log();
    return probe_reset(state);
}

static TRITONSERVER_ServerOptions *with_cache(const char *name, const char *config)
{
    TRITONSERVER_ServerOptions *options = embed_options("response_cache { enable: true }");
    must(TRITONSERVER_ServerOptionsSetCacheDirectory(options, BUILD "/test-caches"));
    must(TRITONSERVER_ServerOptionsSetCacheConfig(options, name, config));
    return options;
}

static void ask(TRITONSERVER_Server *server, int32_t value)
{
    call one;
    call_start(&one, server, value);
    call_finish(&one);
}

static void a_plugin_gets_its_config_and_answers_for_the_model(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start_with(with_cache("shelf", "as it is"));
    assert_string_equal(shelf.config, "as it is");
    ask(server, 1);
    ask(server, 1);
    ask(server, 2);
    ask(server, 2);
    ask(server, 1);
    expect_metric(server, HITS(2));
    assert_false(has_logged("failed"));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_int_equal(shelf.finalized, 1);
}

static void the_settings_of_one_cache_add_up(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = with_cache("shelf", "{\"host\":\"a\",\"port\":\"1\"}");
    must(TRITONSERVER_ServerOptionsSetCacheConfig(options, "shelf", "{\"host\":\"b\"}"));
    assert_api_ok(embed_refusal(options));
    assert_string_equal(shelf.config, "{\"host\":\"b\",\"port\":\"1\"}");
}

static void what_comes_back_changed_is_a_miss(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start_with(with_cache("shelf", "{}"));
    ask(server, 1);
    for (size_t i = 0, size = shelf.size; i < size; i++) {
        shelf.bytes[i] ^= 0x40;
        ask(server, 1);
        shelf.size = WK_MAX(i, (size_t)2);
        ask(server, 1);
    }
    shelf.mixes_up_keys = true;
    ask(server, 2);
    expect_metric(server, HITS(0));
    assert_true(has_logged("cache 'shelf' failed to find a response: it gave other bytes"));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_failing_cache_costs_no_answer(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = embed_start_with(with_cache("shelf", "{}"));
    shelf.shortfall = 1;
    ask(server, 1);
    assert_true(has_logged("failed to store a response: the cache entry has 1 buffers"));
    shelf = (TRITONCACHE_Cache){.is_down = true};
    ask(server, 1);
    assert_true(has_logged("failed to find a response: the shelf is down"));
    capture_log();
    ask(server, 1);
    assert_false(has_logged("failed"));
    shelf.is_down = false;
    ask(server, 1);
    ask(server, 1);
    expect_metric(server, HITS(1));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_cache_that_cannot_be_had_stops_the_start(void **state)
{
    (void)state;
    assert_api_error(embed_refusal(with_cache("redis", "{}")), WK_INVALID_ARG,
                     "unable to find 'libtritoncache_redis.so'");
    assert_api_error(embed_refusal(with_cache("local", "{\"size\":1,\"more\":1}")), WK_INVALID_ARG,
                     "one setting");
    TRITONSERVER_ServerOptions *options = with_cache("shelf", "{}");
    assert_api_error(TRITONSERVER_ServerOptionsSetCacheConfig(options, "../shelf", "{}"),
                     WK_INVALID_ARG, "plain name");
    must(TRITONSERVER_ServerOptionsSetResponseCacheByteSize(options, 1000));
    assert_api_error(embed_refusal(options), WK_INVALID_ARG, "got 'shelf' and 'local'");
    shelf.is_down = true;
    assert_api_error(embed_refusal(with_cache("shelf", "{}")), WK_UNAVAILABLE,
                     "cache 'shelf': the shelf is down");
    assert_int_equal(shelf.finalized, 0);

    scratch_write(".caches/odd/empty", "");
    char *path = wk_strf("%s/.caches/odd/libtritoncache_odd.so", scratch_folder());
    assert_int_equal(symlink(BUILD "/test-backends/probe/libtriton_probe.so", path), 0);
    *strstr(path, "/odd/") = '\0';
    options = with_cache("odd", "{}");
    must(TRITONSERVER_ServerOptionsSetCacheDirectory(options, path));
    assert_api_error(embed_refusal(options), WK_NOT_FOUND, "'TRITONCACHE_CacheInitialize'");
    free(path);
}

static void an_entry_lists_buffers_in_cpu_memory(void **state)
{
    (void)state;
    TRITONCACHE_CacheEntry *entry;
    TRITONSERVER_BufferAttributes *attributes;
    char first[4], second[4];
    void *base;
    size_t count, size;
    must(TRITONCACHE_CacheEntryNew(&entry));
    must(TRITONSERVER_BufferAttributesNew(&attributes));
    assert_api_error(TRITONCACHE_CacheEntryAddBuffer(entry, first, attributes), WK_INVALID_ARG,
                     "zero");
    must(TRITONSERVER_BufferAttributesSetByteSize(attributes, sizeof first));
    assert_api_error(TRITONCACHE_CacheEntryAddBuffer(entry, NULL, attributes), WK_INVALID_ARG,
                     "base is NULL");
    must(TRITONCACHE_CacheEntryAddBuffer(entry, first, attributes));
    must(TRITONSERVER_BufferAttributesSetMemoryType(attributes, TRITONSERVER_MEMORY_GPU));
    assert_api_error(TRITONCACHE_CacheEntryAddBuffer(entry, second, attributes), WK_INVALID_ARG,
                     "got GPU");
    assert_api_error(TRITONCACHE_CacheEntrySetBuffer(entry, 0, second, attributes), WK_INVALID_ARG,
                     "got GPU");
    assert_api_error(TRITONCACHE_CacheEntrySetBuffer(entry, (size_t)1 << 32, second, NULL),
                     WK_INVALID_ARG, "there are 1 buffers");
    must(TRITONCACHE_CacheEntrySetBuffer(entry, 0, second, NULL));
    must(TRITONSERVER_BufferAttributesSetByteSize(attributes, 0));
    must(TRITONCACHE_CacheEntryGetBuffer(entry, 0, &base, attributes));
    must(TRITONSERVER_BufferAttributesByteSize(attributes, &size));
    must(TRITONCACHE_CacheEntryBufferCount(entry, &count));
    assert_true(base == second && size == sizeof first && count == 1);
    must(TRITONSERVER_BufferAttributesDelete(attributes));
    must(TRITONCACHE_CacheEntryDelete(entry));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_plugin_gets_its_config_and_answers_for_the_model, setup),
        cmocka_unit_test_setup(the_settings_of_one_cache_add_up, setup),
        cmocka_unit_test_setup(what_comes_back_changed_is_a_miss, setup),
        cmocka_unit_test_setup(a_failing_cache_costs_no_answer, setup),
        cmocka_unit_test_setup(a_cache_that_cannot_be_had_stops_the_start, setup),
        cmocka_unit_test_setup(an_entry_lists_buffers_in_cpu_memory, setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
