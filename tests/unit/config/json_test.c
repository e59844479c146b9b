/* json_test.c: the JSON form, read and written. In the examples ' stands for ". */
#include "config/message.h"
#include "config/message_json.h"
#include "helpers.h"

static char *with_quotes(const char *text)
{
    char *copy = wk_strf("%s", text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

static wk_error *parse(const char *text, wk_config **out)
{
    char *json = with_quotes(text);
    wk_error *err = wk_config_parse_json(wk_str_of(json), out);
    free(json);
    return err;
}

static void reads_and_writes(void **state)
{
    (void)state;
    static const example examples[] = {
        {"{}", "{'name':'','platform':'','backend':'','runtime':'','max_batch_size':0,'input':[],"
               "'output':[],'batch_input':[],'batch_output':[],'instance_group':[],"
               "'default_model_filename':'','cc_model_filenames':{},'metric_tags':{},"
               "'parameters':{},'model_warmup':[]}"},
        {"{'maxBatchSize':'8','optimization':null}", "'max_batch_size':8"},
        {"{'input':[{'dataType':'type_fp32','dims':[1,'-1',2.0,1e3]}]}",
         "'data_type':'TYPE_FP32','format':'FORMAT_NONE','dims':[1,-1,2,1000]"},
        {"{'input':{'data_type':13,'dims':3}}", "'TYPE_STRING','format':'FORMAT_NONE','dims':[3]"},
        {"{'response_cache':{'enable':'true'}}", "'response_cache':{'enable':true}"},
        {"{'name':'\\' 99999999999999999999','dynamic_batching':{'priority_levels':"
         "18446744073709551615}}",
         "'priority_levels':18446744073709551615"},
        {"{'name':'\\' 99999999999999999999','dynamic_batching':{'priority_levels':"
         "9223372036854775808}}",
         "{'name':'\\' 99999999999999999999',"},
        {"{'dynamic_batching':{'priority_queue_policy':{'2':{'max_queue_size':3}}}}",
         "'priority_queue_policy':{'2':{'timeout_action':'REJECT','default_timeout_microseconds':0,"
         "'allow_timeout_override':false,'max_queue_size':3}}},'instance_group':[]"},
        {"{'sequence_batching':{'direct':{'minimumSlotUtilization':'0.1'}}}",
         "'sequence_batching':{'direct':{'max_queue_delay_microseconds':0,"
         "'minimum_slot_utilization':0.1},'max_sequence_idle_microseconds':0"},
        {"{'sequence_batching':{'state':[{'dims':[-1],'initial_state':[{'dims':[2],"
         "'zero_data':true}]}]}}",
         "'dims':[-1],'initial_state':[{'data_type':'TYPE_INVALID','dims':['2'],'name':'',"
         "'zero_data':true}]"},
        {"{'instance_group':[{'secondary_devices':[{'device_id':3}]}]}", "'device_id':'3'"},
        {"{'optimization':{'cuda':{'graph_spec':[{'input':{'x':{'dim':[1]}}}]}}}",
         "'input':{'x':{'dim':['1']}}"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++) {
        wk_config *config;
        assert_ok(parse(examples[i].text, &config));
        char *part = with_quotes(examples[i].part);
        assert_json_has(config, part);
        free(part);
        wk_config_free(config);
    }
}

/* Triton takes the first of each pair. Here ' stands for itself. */
static void reads_what_protobuf_does(void **state)
{
    (void)state;
    static const example examples[] = {
        {"{sequence_batching : {direct: {}}}", "\"sequence_batching\":{\"direct\":{"},
        {"{metric_tags: {$a_1: 'x', e1: 'y'}}", "\"metric_tags\":{\"$a_1\":\"x\",\"e1\":\"y\"}"},
        {"{'name': 'a\\'\"\\\"\\\\'}", "\"name\":\"a'\\\"\\\"\\\\\""},
        {"{name: \"it's {a: 1,}\n\"}", "\"name\":\"it's {a: 1,}\\n\""},
        {"{input: [{dims: [1, 2e1, ], optional: true},\n],}", "\"dims\":[1,20]"},
    };
    wk_config *config;
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++) {
        assert_ok(wk_config_parse_json(wk_str_of(examples[i].text), &config));
        assert_json_has(config, examples[i].part);
        wk_config_free(config);
    }
    static const char *const bad[] = {"{,}",    "{input: [,]}", "{input: [{},,]}", "{name: a}",
                                      "{1: 2}", "{name: 'a\\",  "{name: 'a\"}",    "{} // comment"};
    for (size_t i = 0; i < WK_COUNT_OF(bad); i++)
        assert_error(wk_config_parse_json(wk_str_of(bad[i]), &config), WK_INVALID_ARG,
                     "invalid JSON at line 1");
}

static void names_each_mistake(void **state)
{
    (void)state;
    static const example examples[] = {
        {"", "invalid JSON at line 1"},
        {"{\n'name':}", "invalid JSON at line 2, column 8"},
        {"[]", "expected an object, found a list"},
        {"{'max_batch':1}", "unknown field 'max_batch'; did you mean 'max_batch_size'?"},
        {"{'\\u001b':1}", "unknown field '?'"},
        {"{'name':1}", "name: expected a string, found 1"},
        {"{'name':'\\u0000'}", "invalid JSON"},
        {"{'input':[{},{'dims':[1,1.5]}]}", "input[1].dims[1]: expected an integer from -92"},
        {"{'input':[null]}", "input[0]: expected an object, found null"},
        {"{'input':[{'data_type':'BYTES'}]}", "did you mean 'TYPE_STRING'?"},
        {"{'input':[{'data_type':99}]}", "unknown value 99; the valid values are TYPE_INVALID"},
        {"{'input':[{'optional':1}]}", "expected true or false, found 1"},
        {"{'max_batch_size':2147483648}", "to 2147483647, found 2147483648"},
        {"{'max_batch_size':true}", "found true"},
        {"{'max_batch_size':1e30}", "found 1e+30"},
        {"{'max_batch_size':1,'maxBatchSize':2}", "'max_batch_size' is given twice"},
        {"{'dynamic_batching':{'priority_levels':18446744073709551616}}", "an integer from 0 to"},
        {"{'dynamic_batching':{'priority_queue_policy':{'x':{}}}}", "_policy.x: expected an int"},
        {"{'dynamic_batching':{},'sequence_batching':{}}", "'dynamic_batching' exclude each other"},
        {"{'parameters':[]}", "parameters: expected an object"},
        {"{'parameters':{'a':'b'}}", "parameters.a: expected an object, found \"b\""},
    };
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++) {
        wk_config *config;
        assert_error(parse(examples[i].text, &config), WK_INVALID_ARG, examples[i].part);
        assert_null(config);
    }
}

static void may_skip_unknown_keys(void **state)
{
    (void)state;
    wk_arena arena = {0};
    ProtobufCMessage *message;
    assert_ok(wk_message_from_json(&inference__model_input__descriptor,
                                   WK_STR("{\"other\":[{}],\"name\":\"x\"}"), WK_UNKNOWN_KEYS_SKIP,
                                   &arena, &message));
    uint8_t packed[16];
    assert_int_equal(protobuf_c_message_pack(message, packed), 3);
    assert_memory_equal(packed, "\n\001x", 3);
    wk_arena_fini(&arena);
}

static wk_error *parse_nested(size_t depth)
{
    wk_buf json = {0};
    for (size_t i = 0; i <= 2 * depth; i++)
        wk_buf_add_text(&json, i < depth ? "{\"child\":" : i == depth ? "{}" : "}");
    wk_arena arena = {0};
    ProtobufCMessage *message;
    wk_error *err = wk_message_from_json(&nested_type, wk_buf_str(&json), WK_UNKNOWN_KEYS_FAIL,
                                         &arena, &message);
    wk_arena_fini(&arena);
    wk_buf_fini(&json);
    return err;
}

static void bounds_nesting(void **state)
{
    (void)state;
    assert_ok(parse_nested(WK_MESSAGE_MAX_DEPTH));
    assert_error(parse_nested(WK_MESSAGE_MAX_DEPTH + 1), WK_INVALID_ARG, "more than 64 deep");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes),   cmocka_unit_test(reads_what_protobuf_does),
        cmocka_unit_test(names_each_mistake), cmocka_unit_test(may_skip_unknown_keys),
        cmocka_unit_test(bounds_nesting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
