/* data_test.c: what is said of input data that does not fit, and what is made up. */
#include "support.h"

#include "base/element.h"
#include "config/message_json.h"
#include "perf/data.h"

static wk_arena arena;
static const wk_perf_settings settings = {.batch_size = 1};

static wk_perf_data data_for(const char *config)
{
    ProtobufCMessage *message;
    assert_ok(wk_message_from_json(&inference__model_config__descriptor, wk_str_of(config),
                                   WK_UNKNOWN_KEYS_FAIL, &arena, &message));
    return (wk_perf_data){
        .settings = &settings, .config = (Inference__ModelConfig *)message, .arena = &arena};
}

/* With ' for ". */
static const char *json(const char *text)
{
    char *copy = wk_arena_text(&arena, wk_str_of(text));
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    return copy;
}

#define CONFIG                                                                                     \
    "{'input':[{'name':'A','data_type':'TYPE_INT8','dims':[2]},"                                   \
    "{'name':'S','data_type':'TYPE_STRING','dims':[-1],'optional':true}]}"

static void bad_files_say_where_and_why(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "a JSON object with 'data'"},
        {"{}", "no 'data'"},
        {"{'data':[[]]}", "no 'data'"},
        {"{'data':3}", "an array"},
        {"{'data':[3]}", "data[0]: a step"},
        {"{'data':[{'A':[1,2]},{}]}", "data[1]: input 'A' is missing"},
        {"{'data':[[{'A':[1,2]},{'B':[1]}]]}", "data[0][1]: the model has no input 'B'"},
        {"{'data':[{'A':[1]}]}", "'A'"},
        {"{'data':[{'A':[1,300]}]}", "300"},
        {"{'data':[{'A':{}}]}", "needs either"},
        {"{'data':[{'A':{'b64':'AAA=','content':[1,2]}}]}", "needs either"},
        {"{'data':[{'A':{'b64':'AAAA'}}]}", "needs 2 bytes, but the data has 3"},
        {"{'data':[{'A':{'b64':7}}]}", "a string"},
        {"{'data':[{'A':{'content':{'content':[1,2]}}}]}", "expected 'b64', got 'content'"},
        {"{'data':[{'A':{'content':[1],'shape':[1]}}]}", "expects shape [2], got [1]"},
        {"{'data':[{'A':{'content':[1],'shape':[-1]}}]}", "a size"},
        {"{'data':[{'A':[1,2],'S':['x']}]}", "variable shape"},
        {"{'data':[{'A':[1,2],'S':{'shape':[1],'b64':'eHl6'}}]}", "must follow its length"},
        {"{'data':[{'A':[1,2],'S':{'shape':[99999999999],'content':[]}}]}", "would take over"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_perf_data data = data_for(json(CONFIG));
        assert_error(wk_perf_data_parse_json(&data, wk_str_of(json(cases[i][0]))), WK_INVALID_ARG,
                     cases[i][1]);
    }
}

static void a_file_that_is_cut_anywhere_is_refused(void **state)
{
    (void)state;
    wk_str whole = wk_str_of(json("{'data':[[{'A':[[1],[2]],'S':{'content':['x'],'shape':[1]}}],"
                                  "[{'A':{'b64':'AQI='}}]],'validation_data':[]}"));
    for (size_t size = 0; size < whole.len; size++) {
        wk_perf_data data = data_for(json(CONFIG));
        wk_str cut = {wk_arena_copy(&arena, whole.ptr, size), size};
        assert_error(wk_perf_data_parse_json(&data, cut), WK_INVALID_ARG, "");
    }
    wk_perf_data data = data_for(json(CONFIG));
    assert_ok(wk_perf_data_parse_json(&data, whole));
    assert_true(data.step_count == 2 && data.steps[1].starts_stream && data.has_expected_outputs);
    assert_true(wk_str_eq(data.steps[0].tensors[0].data, data.steps[1].tensors[0].data));
}

static void random_reals_are_ordinary_numbers(void **state)
{
    (void)state;
    static const char *const types[] = {"FP16", "BF16", "FP32", "FP64"};
    for (size_t i = 0; i < WK_COUNT_OF(types); i++) {
        wk_perf_data data = data_for(json(wk_arena_textf(
            &arena, "{'input':[{'name':'A','data_type':'TYPE_%s','dims':[999]}]}", types[i])));
        assert_ok(wk_perf_data_read(&data));
        const wk_client_tensor *tensor = data.steps->tensors;
        double sum = 0;
        for (size_t k = 0; k < 999; k++) {
            double value = wk_element_real(tensor->type, tensor->data.ptr, k);
            assert_true(value >= 0 && value < 1);
            sum += value;
        }
        assert_in_range((uint64_t)sum, 300, 600);
    }
}

static int tear_down(void **state)
{
    (void)state;
    wk_arena_fini(&arena);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_files_say_where_and_why),
        cmocka_unit_test(a_file_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(random_reals_are_ordinary_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
