/* The parts of the control plane that need no server: arguments, base64, secrets, load reports. */
#include "base/proto_wire.h"
#include "frontend/base64.h"
#include "frontend/grpc_arguments.h"
#include "frontend/http_arguments.h"
#include "frontend/load_report.h"
#include "support.h"

#include <stdio.h>

static wk_error *decode(const char *text, wk_str *out)
{
    static char copy[64];
    return wk_base64_decode(copy, (size_t)snprintf(copy, sizeof copy, "%s", text), out);
}

static void base64_is_decoded_or_refused(void **state)
{
    (void)state;
    const char *good[][2] = {{"", ""},
                             {"Zg==", "f"},
                             {"Zm8=", "fo"},
                             {"Zm9v", "foo"},
                             {"Zm9vYg", "foob"},
                             {"Zm9v\r\nYmE=\n", "fooba"},
                             {"+/+/", "\xfb\xff\xbf"}};
    wk_str bytes;
    for (size_t i = 0; i < WK_COUNT_OF(good); i++) {
        assert_ok(decode(good[i][0], &bytes));
        assert_true(wk_str_eq(bytes, wk_str_of(good[i][1])));
    }
    const char *bad[][2] = {{"Zm9vY", "cut short"},     {"Zm9vY===", "cut short"},
                            {"Zg==Zg==", "offset 4"},   {"=", "offset 0"},
                            {"b'Zm9v'", "offset 1"},    {"-_-_", "URL-safe"},
                            {"Zm\xff", "the byte 0xff"}};
    for (size_t i = 0; i < WK_COUNT_OF(bad); i++)
        assert_error(decode(bad[i][0], &bytes), WK_INVALID_ARG, bad[i][1]);
}

static void only_the_whole_secret_is_accepted(void **state)
{
    (void)state;
    wk_restrictions *all = NULL;
    assert_ok(wk_restrictions_add(&all, "api", "trace,logging:key=a=b:c"));
    assert_null(wk_operation_restriction(all, WK_OP_INFER));
    const wk_restriction *restriction = wk_operation_restriction(all, WK_OP_LOG_SETTINGS);
    assert_true(wk_str_eq(restriction->key, WK_STR("key")));
    assert_true(wk_restriction_accepts(restriction, WK_STR("a=b:c")));
    const char *wrong[] = {"", "a", "a=b:", "a=b:C", "a=b:ca", "a=b:ca=b:c"};
    for (size_t i = 0; i < WK_COUNT_OF(wrong); i++)
        assert_false(wk_restriction_accepts(restriction, wk_str_of(wrong[i])));
    assert_false(wk_restriction_accepts(restriction, (wk_str){0}));
    wk_restrictions_free(all);
}

static void a_wrong_restriction_is_refused_without_its_secret(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"SECRET", "APIS:KEY=VALUE"},
        {"health:SECRET", "APIS:KEY=VALUE"},
        {"key=SECRET", "APIS:KEY=VALUE"},
        {"key=SECRET:a=b", "APIS:KEY=VALUE"},
        {":key=SECRET", "APIS:KEY=VALUE"},
        {"health:=SECRET", "APIS:KEY=VALUE"},
        {"health:key=", "APIS:KEY=VALUE"},
        {"health:key: SECRET==", "not the name of a header"},
        {"health:key=SECRET\n", "line end"},
        {"health:key= SECRET", "space"},
        {"helth:key=SECRET", "unknown restricted api 'helth'; choose from health, metadata"},
        {"health,health:key=SECRET", "'health' can not be specified in multiple"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_restrictions *all = NULL;
        wk_error *err = wk_restrictions_add(&all, "api", cases[i][0]);
        assert_non_null(err);
        assert_null(strstr(err->message, "SECRET"));
        assert_error(err, WK_INVALID_ARG, cases[i][1]);
        wk_restrictions_free(all);
    }
}

static const char load_json[] =
    "{\"parameters\": {\"config\": \"{\\\"a\\\": 1}\", \"file:1\\/m\": \"Zm9v\\nYg==\"}}";

static wk_error *read_load(size_t length, wk_arena *arena, wk_arguments *out)
{
    static char copy[sizeof load_json];
    *out = (wk_arguments){0};
    return wk_http_read_arguments(WK_OP_MODEL_LOAD,
                                  (wk_str){memcpy(copy, load_json, length), length}, arena, out);
}

static void a_load_over_http_is_read_whole_or_refused(void **state)
{
    (void)state;
    wk_arena arena = {0};
    wk_arguments arguments;
    for (size_t length = 1; length < strlen(load_json); length++)
        assert_error(read_load(length, &arena, &arguments), WK_INVALID_ARG, "");
    for (size_t index = 0;; index++) {
        wk_arena_reset(&arena);
        fail_allocation(index);
        wk_error *err = read_load(strlen(load_json), &arena, &arguments);
        if (!allocation_failed()) {
            assert_ok(err);
            break;
        }
        assert_error(err, WK_UNAVAILABLE, "memory");
    }
    assert_true(wk_str_eq(arguments.config, WK_STR("{\"a\": 1}")));
    assert_int_equal(arguments.upload_count, 1);
    assert_true(wk_str_eq(arguments.uploads[0].name, WK_STR("file:1/m")));
    assert_true(wk_str_eq(arguments.uploads[0].contents, WK_STR("foob")));
    wk_arena_fini(&arena);
}

static void add_trace_setting(wk_buf *message, const char *name, const char *const *values)
{
    size_t entry = wk_proto_open(message, 1);
    wk_proto_add_bytes(message, 1, wk_str_of(name));
    size_t list = wk_proto_open(message, 2);
    for (; *values; values++)
        wk_proto_add_bytes(message, 1, wk_str_of(*values));
    wk_proto_close(message, list);
    wk_proto_close(message, entry);
}

static void trace_settings_over_grpc_become_json(void **state)
{
    (void)state;
    wk_buf message = {0};
    add_trace_setting(&message, "trace_level", (const char *[]){"TENSORS", "TIMESTAMPS", NULL});
    add_trace_setting(&message, "trace_rate", (const char *[]){"1\",\"trace_file\":\"x", NULL});
    add_trace_setting(&message, "trace_count", (const char *[]){NULL});
    wk_arena arena = {0};
    wk_arguments arguments = {0};
    assert_ok(
        wk_grpc_read_arguments(WK_OP_TRACE_SETTINGS, wk_buf_str(&message), &arena, &arguments));
    assert_string_equal(arguments.trace_changes.ptr,
                        "{\"trace_level\":[\"TENSORS\",\"TIMESTAMPS\"],"
                        "\"trace_rate\":\"1\\\",\\\"trace_file\\\":\\\"x\",\"trace_count\":null}");

    wk_str cut = {message.ptr, message.len - 1};
    assert_error(wk_grpc_read_arguments(WK_OP_TRACE_SETTINGS, cut, &arena, &arguments),
                 WK_INVALID_ARG, "not valid protobuf");
    add_trace_setting(&message, "log_frequency", (const char *[]){"1", "2", NULL});
    assert_error(
        wk_grpc_read_arguments(WK_OP_TRACE_SETTINGS, wk_buf_str(&message), &arena, &arguments),
        WK_INVALID_ARG, "expect only 1 value for 'log_frequency'");
    wk_arena_fini(&arena);
    wk_buf_fini(&message);
}

#define BLOCKS(kind, value)                                                                        \
    "nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type=\"" kind "\",model=\"a b\"} " value "\n"

static void the_load_report_needs_all_three_figures(void **state)
{
    (void)state;
    const char *all = "other 1\n" BLOCKS("max", "400") BLOCKS("used", "100") BLOCKS("free", "300")
        BLOCKS("tokens_per", "64");
    const char *cases[][3] = {
        {"text", all,
         "TEXT named_metrics.kv_cache_utilization=0.250000, "
         "named_metrics.max_token_capacity=25600"},
        {"json", all,
         "JSON {\"named_metrics\":{\"kv_cache_utilization\":0.25,\"max_token_capacity\":25600}}"},
        {"json", BLOCKS("max", "0") BLOCKS("used", "0") BLOCKS("tokens_per", "64"),
         "JSON {\"named_metrics\":{\"kv_cache_utilization\":0.0,\"max_token_capacity\":0}}"},
        {"binary", all, ""},
        {"text", BLOCKS("max", "400") BLOCKS("used", "100"), ""},
        {"text", BLOCKS("max", "400") BLOCKS("used", "NaN") BLOCKS("tokens_per", "64"), ""},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_buf report = {0};
        wk_load_report_write(wk_str_of(cases[i][0]), wk_str_of(cases[i][1]), &report);
        assert_string_equal(wk_buf_text(&report), cases[i][2]);
        wk_buf_fini(&report);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_is_decoded_or_refused),
        cmocka_unit_test(only_the_whole_secret_is_accepted),
        cmocka_unit_test(a_wrong_restriction_is_refused_without_its_secret),
        cmocka_unit_test(a_load_over_http_is_read_whole_or_refused),
        cmocka_unit_test(trace_settings_over_grpc_become_json),
        cmocka_unit_test(the_load_report_needs_all_three_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
