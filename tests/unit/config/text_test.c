/* text_test.c: the text format's values, its errors, and files as editors save them.
 * tests/e2e/test_config_formats.py compares the grammar with Google's parser. */
#include "config/message_text.h"
#include "helpers.h"

static wk_error *parse_error(wk_str text)
{
    wk_config *config;
    wk_error *err = wk_config_parse_text("config.pbtxt", text, &config);
    assert_null(config);
    return err;
}

static void assert_whole_error(const char *text, const char *message)
{
    wk_error *err = parse_error(wk_str_of(text));
    assert_string_equal(err->message, message);
    wk_error_free(err);
}

static void reads_values(void **state)
{
    (void)state;
    static const example examples[] = {
        {"name: 'a' \"b\" # c\n 'd'", "\"name\":\"abd\""},
        {"name: '\\x41\\101\\u00e9\\U0001F41A\\ud83d\\udc1a\\?\\''", "\"name\":\"AAé🐚🐚?'\""},
        {"name: '\\303' '\\251'", "\"name\":\"é\""},
        {"name: '#\\\\'", "\"name\":\"#\\\\\""},
        {"max_batch_size: 0x1F;", "\"max_batch_size\":31"},
        {"max_batch_size: 010,", "\"max_batch_size\":8"},
        {"max_batch_size: - 2147483648", "\"max_batch_size\":-2147483648"},
        {"max_batch_size: 0 max_batch_size: 4", "\"max_batch_size\":4"},
        {"input < dims: 1 dims: [] dims: [2, -1] dims: 3 >", "\"dims\":[1,2,-1,3]"},
        {"input { dims: -9223372036854775808 }", "\"dims\":[-9223372036854775808]"},
        {"input [{ data_type: 11 }]", "\"TYPE_FP32\""},
        {"dynamic_batching { priority_levels: 18446744073709551615 }", ":18446744073709551615,"},
        {"sequence_batching { control_input { control { bool_false_true: [t, f, True, 0, 1] } } }",
         "[true,false,true,false,true]"},
        {"sequence_batching { control_input { control { fp32_false_true: "
         "[1, .5, 2.f, 1e2, 0.1, 16777217, -inf, NaN, 1e39] } } }",
         "[1,0.5,2,100,0.1,16777216,\"-Infinity\",\"NaN\",\"Infinity\"]"},
        {"metric_tags [{key: 'b' value: '1'}, {key: 'a'}, {value: '2' key: 'b'}]",
         "\"metric_tags\":{\"a\":\"\",\"b\":\"2\"}"},
        {"parameters { key: 'a' }", "{\"a\":{\"string_value\":\"\"}}"},
        {"dynamic_batching { priority_queue_policy [{key: 10}, {key: 9}] }", "_policy\":{\"9\":{"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++) {
        wk_config *config = parsed(examples[i].text);
        assert_json_has(config, examples[i].part);
        wk_config_free(config);
    }
}

static void names_each_mistake(void **state)
{
    (void)state;
    static const example examples[] = {
        {"max_bacth_size: 1",
         ":1:1: unknown field 'max_bacth_size'; did you mean 'max_batch_size'?"},
        {"max_batch: 1", "did you mean 'max_batch_size'?"},
        {"maxBatchSize: 1", "did you mean 'max_batch_size'?"},
        {"xylophone: 1", "the nearest valid name is '"},
        {"input { shape: 1 }", "did you mean 'dims'?"},
        {"dynamic_batching { max_queue_delay: 1 }", "did you mean 'max_queue_delay_microseconds'?"},
        {"preferred_batch_size: 1", "it is valid inside 'dynamic_batching { }'"},
        {"dynamic_batching { max_queue_size: 1 }", "inside 'default_queue_policy { }'"},
        {"input {\noutput {}", ":2:1: unknown field 'output' in 'input'; it is valid at the top"},
        {"version_policy { all { x: 1 } }", "this block has no fields"},
        {"input { data_type: TYPE_BYTES }", ":1:20: unknown value 'TYPE_BYTES' for 'data_type'; "
                                            "did you mean 'TYPE_STRING'?"},
        {"input { data_type: FP32 }", "did you mean 'TYPE_FP32'?"},
        {"input { data_type: INT8 }", "did you mean 'TYPE_INT8'?"},
        {"input { data_type: TYPE_FLOAT64 }", "did you mean 'TYPE_FP64'?"},
        {"instance_group { kind: kind_cpu }", "did you mean 'KIND_CPU'?"},
        {"instance_group { kind: 9 }", "'9' for 'kind'; the valid values are KIND_AUTO, KIND_GPU"},
        {"input { data_type: 'TYPE_FP32' }", "leave out the quotes"},
        {"max_batch_size: \"8\"", "found \"8\"; leave out the quotes"},
        {"name: resnet", ":1:7: expected a string for 'name', found 'resnet'; put it in quotes"},
        {"name: “a”", ":1:7: found a curly quote"},
        {"name: \"a”", ":1:9: found a curly quote"},
        {"name: \x93x\x94", ":1:7: found a curly quote"},
        {"input { dims: –1 }", "found a dash"},
        {"name: 'caf\xe9'", ":1:11: byte 0xE9 is not UTF-8"},
        {"name: 'é' §", ":1:11: unexpected character U+00A7"},
        {"name: 'a\nb'", ":1:7: this string has no closing quote"},
        {"name: 'a\\", "no closing quote"},
        {"name: 'C:\\models'", ":1:10: invalid escape"},
        {"name: '\\400'", "invalid escape"},
        {"name: '\\u12'", "invalid escape"},
        {"name: '\\U00110000'", "invalid escape"},
        {"name: '\\0'", "give a NUL"},
        {"name: '\\ud83d'", "not UTF-8"},
        {"name = 'a'", ":1:6: expected ':' after 'name', found '='"},
        {"\nname:\n\n", ":2:6: expected a string for 'name', found the end of the file"},
        {"// note", "a comment starts with '#'"},
        {"{\"name\": \"a\"}", "not JSON"},
        {"input { 'name': 'a' }", "a name has no quotes"},
        {"input {} }", ":1:10: expected the name of a field, found '}'; nothing is open here"},
        {"input {\n name: 'a'\n", ":1:7: this block of 'input' has no closing '}'"},
        {"input { >", "expected a field or '}' in 'input', found '>'"},
        {"input [ {} {} ]", ":1:12: expected ',' or ']' in the list 'input'"},
        {"input { dims: [1,] }", ":1:17: a list cannot end with a comma"},
        {"max_batch_size: [1]", "takes one value, not a list"},
        {"dynamic_batching: true", "expected '{' after 'dynamic_batching', found 'true'"},
        {"parameters { key: 'a' value: 'b' }", "such as value { string_value: ... }"},
        {"max_batch_size: 1.5", "expected an integer"},
        {"max_batch_size: 8k", "'8k' is not a number"},
        {"max_batch_size: 08", "a leading 0 makes it octal"},
        {"max_batch_size: 2147483648",
         "out of range for 'max_batch_size', which takes -2147483648"},
        {"dynamic_batching { priority_levels: -1 }", "-1 is out of range"},
        {"dynamic_batching { priority_levels: 18446744073709551616 }", "out of range"},
        {"response_cache { enable: 2 }", "expected true or false"},
        {"sequence_batching { direct { minimum_slot_utilization: 0x1 } }", "a decimal number"},
        {"name: 'a'\nname: 'b'", ":2:1: 'name' was already given on line 1"},
        {"optimization {} optimization {}", "already given"},
        {"\ndynamic_batching {}\nsequence_batching {}",
         ":3:1: 'sequence_batching' and 'dynamic_batching' on line 2 exclude each other"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++)
        assert_error(parse_error(wk_str_of(examples[i].text)), WK_INTERNAL, examples[i].part);
    assert_error(parse_error(WK_STR("name: 'a'\0")), WK_INTERNAL, ":1:10: found a NUL byte");
}

static void shows_the_line_harmlessly(void **state)
{
    (void)state;
    assert_whole_error("# é\r\n\tname: 'é\x1b[2J' bakend: 1\r\nmore",
                       "failed to read text proto from config.pbtxt:2:16: unknown field 'bakend'; "
                       "did you mean 'backend'?\n"
                       "     name: 'é?[2J' bakend: 1\n"
                       "                   ^");
}

static void cuts_a_long_line(void **state)
{
    (void)state;
    char *text = wk_strf("%*s! # %0*d", 5000, "", 5000, 0);
    char *message = wk_strf("failed to read text proto from config.pbtxt:1:5001: expected the name "
                            "of a field, found '!'\n    ...%*s! # %0*d...\n    %*s^",
                            60, "", 56, 0, 63, "");
    assert_whole_error(text, message);
    free(text);
    free(message);
}

static void reads_files_as_saved(void **state)
{
    (void)state;
    const wk_str files[] = {
        WK_STR("\xef\xbb\xbfname: '🐚'"),
        WK_STR("# a\r\nname: '🐚'\r\n\x1a"),
        WK_STR("# a\rname: '🐚'\r"),
        WK_STR("\xc2\xa0name:\xe2\x80\xaf'🐚'\xe2\x80\x8b"),
        WK_STR("# caf\xe9\nname:\xa0'🐚'"),
        WK_STR("\xff\xfen\0a\0m\0e\0:\0'\0\x3d\xd8\x1a\xdc'\0\r\0\n\0"),
        WK_STR("\xfe\xff\0n\0a\0m\0e\0:\0'\xd8\x3d\xdc\x1a\0'"),
        WK_STR("n\0a\0m\0e\0:\0'\0\x3d\xd8\x1a\xdc'\0"),
    };
    for (size_t i = 0; i < WK_COUNT_OF(files); i++) {
        wk_config *config;
        assert_ok(wk_config_parse_text("config.pbtxt", files[i], &config));
        assert_string_equal(wk_config_message(config)->name, "🐚");
        wk_config_free(config);
    }
    assert_error(parse_error(WK_STR("\xff\xfe \0n")), WK_INTERNAL, ":1:2: found a NUL byte");
}

static void bounds_the_size(void **state)
{
    (void)state;
    wk_str text = {calloc(1, WK_SOURCE_MAX_SIZE + 1), WK_SOURCE_MAX_SIZE + 1};
    assert_error(parse_error(text), WK_INVALID_ARG, "the limit is 16777216");
    free((char *)text.ptr);
}

static wk_error *parse_nested(size_t depth)
{
    wk_buf text = {0};
    for (size_t i = 0; i < 2 * depth; i++)
        wk_buf_add_text(&text, i < depth ? "child {" : "}");
    wk_source source = {.path = "nested", .text = wk_str_of(wk_buf_text(&text))};
    wk_arena arena = {0};
    wk_message *message;
    wk_error *err = wk_message_from_text(&nested_type, &source, &arena, &message);
    wk_arena_fini(&arena);
    wk_buf_fini(&text);
    return err;
}

static void bounds_nesting(void **state)
{
    (void)state;
    assert_ok(parse_nested(WK_MESSAGE_MAX_DEPTH));
    assert_error(parse_nested(WK_MESSAGE_MAX_DEPTH + 1), WK_INTERNAL, "more than 64 deep");
}

static void writes_text(void **state)
{
    (void)state;
    const char *text = "name: \"é\\\"\\\\\\012\"\n"
                       "input {\n  data_type: TYPE_FP32\n  dims: [1, -1]\n  reshape {\n  }\n}\n";
    wk_config *config = parsed(text);
    wk_buf written = {0};
    wk_config_write_text(config, &written);
    assert_string_equal(wk_buf_text(&written), text);
    wk_buf_fini(&written);
    wk_config_free(config);
}

/* A file that is cut anywhere gives a config or a located error, and under ASan no stray read. */
static void survives_truncation(void **state)
{
    (void)state;
    wk_str text = WK_STR("name: 'a\\x41\\ud83d\\udc1aé' input [<dims: [0x1, -02]>] # c\r\n"
                         "sequence_batching { direct { minimum_slot_utilization: 1.e-1f } }");
    for (wk_str part = {text.ptr, 0}; part.len <= text.len; part.len++) {
        wk_config *config;
        wk_error *err = wk_config_parse_text("config.pbtxt", part, &config);
        if (err)
            assert_error(err, WK_INTERNAL, "config.pbtxt:");
        else
            assert_non_null(config);
        wk_config_free(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_values),
        cmocka_unit_test(names_each_mistake),
        cmocka_unit_test(shows_the_line_harmlessly),
        cmocka_unit_test(cuts_a_long_line),
        cmocka_unit_test(reads_files_as_saved),
        cmocka_unit_test(bounds_the_size),
        cmocka_unit_test(bounds_nesting),
        cmocka_unit_test(writes_text),
        cmocka_unit_test(survives_truncation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
