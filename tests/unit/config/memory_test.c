/* memory_test.c: fails each allocation of a whole load in turn. An arena hides most of them, so
 * this program has an arena of its own, in which every object is one malloc. */
#include "base/arena.h"
#include "helpers.h"

struct wk_arena_chunk {
    wk_arena_chunk *next;
    _Alignas(WK_ARENA_ALIGNMENT) char bytes[];
};

void *wk_arena_grow(wk_arena *arena, size_t size)
{
    wk_arena_chunk *chunk = calloc(1, sizeof *chunk + size);
    if (!chunk)
        return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *wk_arena_array(wk_arena *arena, size_t count, size_t size)
{
    return wk_arena_grow(arena, count * size);
}

char *wk_arena_text(wk_arena *arena, wk_str text)
{
    char *copy = wk_arena_grow(arena, text.len + 1);
    return copy ? memcpy(copy, text.ptr, text.len) : NULL;
}

void wk_arena_fini(wk_arena *arena)
{
    for (wk_arena_chunk *chunk; (chunk = arena->chunks); free(chunk))
        arena->chunks = chunk->next;
}

#define TENSORS                                                                                    \
    "input { name: 'x' data_type: TYPE_FP32 dims: [1, 2, 3] } "                                    \
    "output { name: 'y' data_type: TYPE_FP32 dims: 1 } "

static wk_error *complete_as_a_backend(wk_config *config, wk_buf *json)
{
    WK_TRY(complete(config));
    wk_config_write_json(config, json);
    if (json->failed)
        return wk_error_no_memory();
    WK_TRY(wk_config_merge(config, wk_buf_str(json)));
    json->len = 0;
    wk_config_write_json(config, json);
    wk_config_write_text(config, json);
    return json->failed ? wk_error_no_memory() : NULL;
}

/* Leaves the config's two forms in out. */
static wk_error *load(wk_str text, wk_buf *out)
{
    wk_config *config = NULL;
    wk_config *copy = NULL;
    wk_error *err = !text.len            ? wk_config_new(&config)
                    : text.ptr[0] == '{' ? wk_config_parse_json(text, &config)
                                         : wk_config_parse_text("config.pbtxt", text, &config);
    if (!err)
        err = wk_config_copy(config, &copy);
    wk_config_free(config);
    if (!err)
        err = complete_as_a_backend(copy, out);
    wk_config_free(copy);
    return err;
}

/* A load that lacks memory says so; it never gives another result. */
static void fail_each_allocation(wk_str text, bool valid)
{
    wk_buf expected = {0};
    wk_error *expected_err = load(text, &expected);
    assert_int_equal(!expected_err, valid);
    size_t index = 0;
    for (bool reached = true; reached; index++) {
        wk_buf result = {0};
        fail_allocation(index);
        wk_error *err = load(text, &result);
        reached = allocation_failed();
        if (reached && err)
            assert_ptr_equal(err, wk_error_no_memory());
        else if (expected_err)
            assert_error(err, expected_err->code, expected_err->message);
        else
            assert_string_equal(wk_buf_text(&result), wk_buf_text(&expected));
        wk_buf_fini(&result);
    }
    assert_true(index > 3);
    wk_error_free(expected_err);
    wk_buf_fini(&expected);
}

static void valid_configs(void **state)
{
    (void)state;
    const wk_str texts[] = {
        WK_STR(
            "platform: 'onnxruntime_onnx' max_batch_size: 4 " TENSORS
            "parameters [{ key: 'b' }, { key: 'a' }] instance_group {} "
            "dynamic_batching { priority_levels: 18446744073709551615 default_priority_level: 1 }"
            "batch_output { source_input: 'x' target_name: 'y' }"),
        WK_STR("backend: 'b' sequence_batching { direct { minimum_slot_utilization: 0.5 } "
               "state { input_name: 'i' output_name: 'o' data_type: TYPE_INT32 dims: 1 } "
               "control_input { name: 'c' } }"),
        WK_STR("platform: 'ensemble' " TENSORS "ensemble_scheduling { step { model_name: 's' "
               "input_map { value: 'x' } output_map { value: 'y' } } }"),
        WK_STR("{\"backend\":\"b\",\"metric_tags\":{\"a\":\"b\"}}"),
    };
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++)
        fail_each_allocation(texts[i], true);
}

static void invalid_configs(void **state)
{
    (void)state;
    const wk_str texts[] = {
        WK_STR(""),         WK_STR("\xff\xfex\0"),           WK_STR("input { data_type: FP32 }"),
        WK_STR("input: 1"), WK_STR("backend: 'b' input {}"), WK_STR("{\"input\":[{\"dim\":1}]}"),
    };
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++)
        fail_each_allocation(texts[i], false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_configs),
        cmocka_unit_test(invalid_configs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
