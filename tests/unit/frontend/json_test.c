/* The inference JSON, both ways. Text and room have exactly their stated size, so that a sanitizer
 * sees any access beyond them. */
#include "frontend/json_request.h"
#include "frontend/json_response.h"
#include "net/limits.h"
#include "support.h"

#include <stdio.h>

#define TENSOR_LIMIT 4096
#define ONE_INPUT(members) "{'inputs':[{'name':'x'," members "}]}"
#define DATA(type, shape, data) ONE_INPUT("'datatype':'" type "','shape':" shape ",'data':" data)
#define DATA_FIRST(type, shape, data)                                                              \
    ONE_INPUT("'data':" data ",'datatype':'" type "','shape':" shape)

static wk_arena arena;
static char *text_copy;
static size_t tensor_bytes;
static wk_json_request request;

static int tear_down(void **state)
{
    (void)state;
    wk_arena_fini(&arena);
    free(text_copy);
    text_copy = NULL;
    return 0;
}

static wk_error *allocate(void *context, size_t size, char **out)
{
    tensor_bytes += size;
    *out = wk_arena_alloc(context, size);
    return *out ? NULL : wk_error_no_memory();
}

/* Tests write ' for ". */
static void copy_with_quotes(char *out, wk_str text)
{
    for (size_t i = 0; i < text.len; i++)
        out[i] = text.ptr[i] == '\'' ? '"' : text.ptr[i];
}

static wk_error *read_slice(wk_str text)
{
    tear_down(NULL);
    tensor_bytes = 0;
    text_copy = malloc(WK_MAX(text.len, 1));
    if (!text_copy)
        return wk_error_no_memory();
    copy_with_quotes(text_copy, text);
    wk_json_memory memory = {
        .arena = &arena, .alloc = allocate, .context = &arena, .max_tensor_size = TENSOR_LIMIT};
    return wk_json_read_request((wk_str){text_copy, text.len}, &memory, &request);
}

static wk_error *read_text(const char *text)
{
    return read_slice(wk_str_of(text));
}

static void assert_text(wk_str found, wk_str expected)
{
    if (!wk_str_eq(found, expected))
        fail_msg("found %.*s, expected %.*s", WK_STR_ARG(found), WK_STR_ARG(expected));
}

static wk_error *write_result(const wk_result *result, wk_str *out)
{
    return wk_json_write_response(result, wk_arena_alloc(&arena, wk_json_response_room(result)),
                                  out);
}

static void assert_written(const wk_result *result, const char *expected)
{
    wk_str found;
    assert_ok(write_result(result, &found));
    char *quoted = wk_arena_alloc(&arena, strlen(expected));
    copy_with_quotes(quoted, wk_str_of(expected));
    assert_text(found, (wk_str){quoted, strlen(expected)});
}

static const char full_request[] =
    "\xef\xbb\xbf { 'outputs' : [ "
    "{'parameters':{'classification':3,'binary_data':true},'name':'p'},"
    "{'name':'q','parameters':null} ],\r\n\t'other':[{'a':[1,{}],'b':null},[],'\\n',-1e5,false],"
    "'inputs':[{'data':[[1, 2 ],[ -3,4]],'shape':[2,2],'datatype':'INT16','n\\u0061me':'a'},"
    "{'name':'b','name':'c','parameters':{'binary_data_size':12},'shape':[],'datatype':'FP64'},"
    "{'name':'s','shape':[2],'datatype':'BYTES','data':['\\ud83d\\ude00\\u0000','\\/\\u00E9']}],"
    "'id':'r\\t1','parameters':{'s':'v','i':-7,'binary_data_output':true,'d':0.5,'b':false,"
    "'u':18446744073709551615}}";

static void members_come_in_any_order(void **state)
{
    (void)state;
    assert_ok(read_text(full_request));
    assert_text(request.id, WK_STR("r\t1"));
    const wk_json_tensor *a = request.inputs;
    assert_text(a->name, WK_STR("a"));
    assert_true(a->type == WK_TYPE_INT16 && a->rank == 2 && a->shape[1] == 2 && !a->is_binary);
    assert_text(a->data, WK_STR("\1\0\2\0\xfd\xff\4\0"));
    const wk_json_tensor *b = a->next;
    assert_text(b->name, WK_STR("b"));
    assert_true(b->is_binary && b->data.len == 12 && b->rank == 0);
    assert_text(b->next->data, WK_STR("\5\0\0\0\xf0\x9f\x98\x80\0\3\0\0\0/\xc3\xa9"));
    assert_null(b->next->next);

    const wk_json_tensor *p = request.outputs;
    assert_true(p->options.classes == 3 && p->options.binary && !p->next->options.binary);
    assert_true(request.binary_output);
    const wk_json_parameter *item = request.parameters;
    assert_text(item->parameter.as_string, WK_STR("v"));
    item = item->next;
    assert_true(item->parameter.type == WK_PARAMETER_INT && item->parameter.as_int == -7);
    item = item->next;
    assert_true(item->parameter.type == WK_PARAMETER_DOUBLE && item->parameter.as_double == 0.5);
    item = item->next;
    assert_true(item->parameter.type == WK_PARAMETER_BOOL && !item->parameter.as_bool);
    item = item->next;
    assert_true(item->parameter.type == WK_PARAMETER_UINT && item->parameter.as_uint == UINT64_MAX);
}

static void data_may_precede_its_shape(void **state)
{
    (void)state;
    assert_ok(read_text(DATA_FIRST("INT8", "[2,5]", " [[1,2,3,4,5], [],\n[[6,7,8],9,10 ]] ")));
    assert_text(request.inputs->data, WK_STR("\1\2\3\4\5\6\7\10\11\12"));
    assert_ok(read_text(DATA_FIRST("BYTES", "[2]", "[[],[']]'],'[']")));
    assert_text(request.inputs->data, WK_STR("\2\0\0\0]]\1\0\0\0["));
}

/* Plain bytes are copied a word at a time, so each kind of other is tried in each place. */
static void strings_are_escaped_wherever_they_need_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"\"", "\\\""},
                                           {"\\", "\\\\"},
                                           {"\x1f", "\\u001F"},
                                           {"\xff", "\\uFFFD"},
                                           {"\xe2\x82\xac", "\xe2\x82\xac"},
                                           {" \x7f", " \x7f"}};
    static const char plain[] = "abcdefghijklmnopq";
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        for (int before = 0; before < 18; before++) {
            for (int after = 0; after < 18; after++) {
                char text[64];
                char expected[64];
                char found[64];
                snprintf(text, sizeof text, "%.*s%s%.*s", before, plain, cases[i][0], after, plain);
                snprintf(expected, sizeof expected, "\"%.*s%s%.*s\"", before, plain, cases[i][1],
                         after, plain);
                *wk_json_put_string(found, wk_str_of(text)) = '\0';
                assert_string_equal(found, expected);
            }
        }
    }
}

static void every_type_comes_back_as_it_went(void **state)
{
    (void)state;
    const struct {
        const char *type;
        const char *shape;
        const char *data;
    } cases[] = {
        {"BOOL", "2", "true,false"},
        {"UINT8", "2", "0,255"},
        {"UINT16", "2", "0,65535"},
        {"UINT32", "2", "0,4294967295"},
        {"UINT64", "2", "0,18446744073709551615"},
        {"INT8", "2", "-128,127"},
        {"INT16", "2", "-32768,32767"},
        {"INT32", "2", "-2147483648,2147483647"},
        {"INT64", "2", "-9223372036854775808,9223372036854775807"},
        {"FP16", "4", "0.0999755859375,-65504.0,NaN,Infinity"},
        {"BF16", "3", "0.10009765625,-0.0,-Infinity"},
        {"FP32", "2,2", "0.10000000149011612,NaN,-Infinity,1.401298464324817e-45"},
        {"FP64", "", "0.1"},
        {"FP32", "3,0", ""},
        {"BYTES", "0", ""},
        {"BYTES", "3", "'','\\'\\\\\\b\\f\\n\\r\\t\\u0000\\u001F','caf\xc3\xa9 and a longer tail'"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        char tensor[256];
        char text[512];
        snprintf(tensor, sizeof tensor, "{'name':'x','datatype':'%s','shape':[%s],'data':[%s]}",
                 cases[i].type, cases[i].shape, cases[i].data);
        snprintf(text, sizeof text, "{'inputs':[%s]}", tensor);
        assert_ok(read_text(text));
        const wk_json_tensor *in = request.inputs;
        wk_output output = {.name = in->name,
                            .type = in->type,
                            .shape = in->shape,
                            .rank = in->rank,
                            .count = in->count,
                            .data = in->data};
        wk_result result = {
            .model_name = WK_STR("m"), .model_version = 3, .outputs = &output, .output_count = 1};
        snprintf(text, sizeof text, "{'model_name':'m','model_version':'3','outputs':[%s]}",
                 tensor);
        assert_written(&result, text);
    }
}

static void mistakes_are_named(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"[]", "expected an object that holds it, found an array"},
        {"{}", "Unable to parse 'inputs': it is missing"},
        {"{'inputs':{}}", "'inputs': expected an array, found an object"},
        {"{'inputs':[3]}", "expected an object for each tensor, found 3"},
        {"{'inputs':[{'shape':[1]}]}", "'name' of inputs[0]: it is missing"},
        {"{'inputs':[],'outputs':[{'name':'a'},{'name':1}]}", "'name' of outputs[1]: expected a"},
        {"{'inputs':[],'id':5}", "'id': expected a string, found 5"},
        {"{'inputs':[],'parameters':{'k':[]}}", "parameter 'k' has invalid type"},
        {"{'inputs':[],'parameters':{'k':1e999}}", "fits in 64 bits, found 1e999"},
        {"{'inputs':[],'parameters':{'binary_data_output':1}}", "true or false, found 1"},
        {"{'inputs':[]} x", "expected the end of the JSON at offset 14, found 'x'"},
        {"{'inputs':[],}", "expected a name in double quotes at offset 13"},
        {"{'inputs' []}", "expected ':' at offset 10"},
        {"{'a':'\\x'}", "expected an escape"},
        {"{'a':'\\u12g4'}", "a hexadecimal digit at offset 10"},
        {"{'a':'\\ud800x'}", "a whole surrogate pair at offset 6"},
        {"{'a':'\\udc00\\udc00'}", "a whole surrogate pair at offset 6"},
        {"{'a':'one\ntwo and more'}", "at offset 9, found the byte 0x0a"},
        {"{'a':[1}}", "expected ',' or ']' at offset 7"},
        {ONE_INPUT("'shape':[1],'data':[1]"), "'datatype' of input 'x': it is missing"},
        {ONE_INPUT("'shape':[1],'datatype':'FP32'"), "But no field is set for input 'x'"},
        {DATA("FP32", "[1]", "[1],'parameters':{'binary_data_size':4}"),
         "But set 'data' 'binary_data_size' for"},
        {ONE_INPUT("'parameters':{'binary_data_size':-1}"), "a number of bytes, found -1"},
        {DATA("FLOAT", "[1]", "[1]"), "invalid datatype for input x: found 'FLOAT', expected one"},
        {DATA("FP32", "[-1]", "[1]"), "'shape' of input 'x': expected a dimension from 0 to"},
        {DATA("FP32", "[9223372036854775808]", "[]"), "found 9223372036854775808"},
        {DATA("FP32", "[4294967296,4294967296]", "[]"), "causes total element count to exceed"},
        {DATA("FP32", "[2]", "1"), "'data' of input 'x': expected an array, found 1"},
        {DATA("FP32", "[2]", "[1]"), "input 'x' has 1 values, expected 2 for shape [2]"},
        {DATA("FP32", "[2]", "[1,2,3,[4]]"), "input 'x' has 4 values, expected 2"},
        {DATA("BYTES", "[1]", "['a','b']"), "has 2 values, expected 1"},
        {DATA("BOOL", "[0]", "[true]"), "has 1 values, expected 0"},
        {DATA("FP32", "[2]", "[1,]"), "expected a value at offset"},
        {DATA("FP32", "[2]", "[1 2]"), "expected ',' or ']' at offset"},
        {DATA("FP32", "[1]", "[1.]"), "expected a well-formed number"},
        {DATA("FP32", "[2]", "[1,'2']"), "(FP32), element 1: expected a number from"},
        {DATA("FP32", "[1]", "[null]"), "found null"},
        {DATA("FP32", "[1]", "[1e39]"), "found 1e39"},
        {DATA("FP16", "[1]", "[65520]"), "from -65504 to 65504, found 65520"},
        {DATA("INT8", "[3]", "[1,2,128]"), "element 2: expected an integer from -128 to 127"},
        {DATA("UINT32", "[1]", "[-1]"), "found -1"},
        {DATA("INT32", "[1]", "[1.5]"), "found 1.5"},
        {DATA("BOOL", "[1]", "[1]"), "expected true or false, found 1"},
        {DATA("BYTES", "[1]", "[1]"), "expected a string, found 1"},
        {DATA("FP32", "[1.0]", "[1]"), "found 1.0"},
        {DATA("FP32", "[1E1]", "[1]"), "found 1E1"},
        {DATA("FP32", "[18446744073709551617]", "[1]"), "found 18446744073709551617"},
        {DATA("INT8", "[12]", "[1,2,3,4,5,6,7,8,9,128,1,2]"), "element 9: expected an integer"},
        {DATA("FP32", "[12]", "[1,2,3,4,5,6,7,8,9,01,1,2]"), "well-formed number at offset 80"},
        {DATA("FP32", "[12]", "[1,2,3,4,5,6,7,8],'a':[9,0,1,2]"), "has 8 values, expected 12"},
        {DATA_FIRST("FP32", "[2]", "[1 2]"), "expected ',' or ']' at offset 33"},
        {DATA_FIRST("FP32", "[2]", "[1,2] [3]"), "expected ',' or '}' at offset 36"},
        {DATA_FIRST("FP32", "[2]", "[[1,2]"), "expected ',' or ']' at offset 47"},
        {DATA_FIRST("FP32", "[2]", "[1]2]"), "expected ',' or '}' at offset 33"},
        {DATA_FIRST("FP32", "[2]", "[1 2]]"), "expected ',' or ']' at offset 33"},
        {ONE_INPUT("'data':[1 2]"), "expected ',' or ']' at offset 33"},
        {"{'inputs':[{'data':[1,2}]}", "expected ',' or ']' at offset 23"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++)
        assert_error(read_text(cases[i][0]), WK_INVALID_ARG, cases[i][1]);
}

/* Reads before, then count times `open`, then middle, then count times `close`, then after. */
static wk_error *read_repeated(const char *before, const char *open, const char *middle,
                               const char *close, const char *after, size_t count)
{
    wk_buf text = {0};
    wk_buf_add_text(&text, before);
    for (size_t i = 0; i < count; i++)
        wk_buf_add_text(&text, open);
    wk_buf_add_text(&text, middle);
    for (size_t i = 0; i < count; i++)
        wk_buf_add_text(&text, close);
    wk_buf_add_text(&text, after);
    wk_error *err = read_slice(wk_buf_str(&text));
    wk_buf_fini(&text);
    return err;
}

static void limits_are_exact(void **state)
{
    (void)state;
    const struct {
        const char *before, *open, *middle, *close, *after;
        size_t allowed;
        const char *message;
    } cases[] = {
        {"{'inputs':[{'name':'x','datatype':'INT8','shape':[],'data':", "[", "1", "]", "}]}",
         WK_JSON_MAX_DATA_DEPTH, "nesting depth exceeds maximum allowed limit (100)"},
        {"{'inputs':[],'a':", "{'a':", "1", "}", "}", wk_limits.nesting, "nesting depth"},
        {"{'inputs':[{'name':'x','datatype':'INT8','data':[1],'shape':[", "1,", "1", "", "]}]}",
         wk_limits.dimensions - 1, "at most 64 dimensions"},
        {"{'inputs':[],'outputs':[", "{'name':''},", "{'name':''}", "", "]}", wk_limits.tensors - 1,
         "at most 4096 outputs"},
        {"{'inputs':[],'parameters':{", "'a':1,", "'a':1", "", "}}", wk_limits.parameters - 1,
         "at most 1024 parameters"},
        {"{'inputs':[{'name':'x','datatype':'BYTES','shape':[],'data':['", "a", "", "", "']}]}",
         TENSOR_LIMIT - 4, "byte_size (4097 bytes) that exceeds"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        assert_ok(read_repeated(cases[i].before, cases[i].open, cases[i].middle, cases[i].close,
                                cases[i].after, cases[i].allowed));
        assert_error(read_repeated(cases[i].before, cases[i].open, cases[i].middle, cases[i].close,
                                   cases[i].after, cases[i].allowed + 1),
                     WK_INVALID_ARG, cases[i].message);
    }
}

static void lowered_limits_hold(void **state)
{
    (void)state;
    wk_limit_set before = wk_limits;
    wk_limits.nesting = wk_limits.dimensions = wk_limits.tensors = wk_limits.parameters = 2;
    assert_ok(read_text(DATA("INT8", "[1,2]", "[[1,2]]")));
    assert_error(read_text(DATA("INT8", "[1,2]", "[[[1,2]]]")), WK_INVALID_ARG, "limit (2)");
    assert_error(read_text("{'inputs':[],'a':[[[]]]}"), WK_INVALID_ARG, "limit (2)");
    assert_error(read_text(DATA("INT8", "[1,1,1]", "[1]")), WK_INVALID_ARG, "most 2 dimensions");
    assert_error(read_text("{'inputs':[],'outputs':[{'name':''},{'name':''},{'name':''}]}"),
                 WK_INVALID_ARG, "at most 2 outputs");
    assert_error(read_text("{'inputs':[],'parameters':{'a':1,'b':1,'c':1}}"), WK_INVALID_ARG,
                 "at most 2 parameters");
    wk_limits = before;
}

static void a_claimed_shape_costs_no_memory(void **state)
{
    (void)state;
    assert_error(read_text(DATA("FP64", "[500]", "[1,2]")), WK_INVALID_ARG,
                 "2 values, expected 500");
    assert_int_equal(tensor_bytes, 0);
    assert_error(read_text(DATA("BYTES", "[9223372036854775807]", "['a']")), WK_INVALID_ARG,
                 "1 values");
    assert_int_equal(tensor_bytes, 0);
}

static void damaged_text_is_refused_or_read(void **state)
{
    (void)state;
    char text[sizeof full_request];
    for (size_t at = 0; at < sizeof text - 1; at++) {
        assert_error(read_slice((wk_str){full_request, at}), WK_INVALID_ARG, "");
        const char replacements[] = "'\\[]{},:0-e. \xff";
        for (size_t i = 0; i < sizeof replacements; i++) {
            memcpy(text, full_request, sizeof text);
            text[at] = replacements[i];
            wk_error *err = read_slice((wk_str){text, sizeof text - 1});
            if (err)
                assert_error(err, WK_INVALID_ARG, "");
        }
    }
}

static void lack_of_memory_is_an_error(void **state)
{
    (void)state;
    for (size_t index = 0;; index++) {
        fail_allocation(index);
        wk_error *err = read_text(full_request);
        if (!allocation_failed()) {
            assert_ok(err);
            break;
        }
        assert_error(err, WK_UNAVAILABLE, "memory");
    }
}

static void a_response_has_its_members_in_order(void **state)
{
    (void)state;
    wk_parameter parameters[] = {
        {.name = WK_STR("b"), .type = WK_PARAMETER_BOOL, .as_bool = true},
        {.name = WK_STR("i"), .type = WK_PARAMETER_INT, .as_int = -2},
        {.name = WK_STR("d"), .type = WK_PARAMETER_DOUBLE, .as_double = 2},
        {.name = WK_STR("s"), .type = WK_PARAMETER_STRING, .as_string = WK_STR("\xff,")},
    };
    wk_output output = {.name = WK_STR("y"),
                        .type = WK_TYPE_BYTES,
                        .count = 1,
                        .data = WK_STR("\1\0\0\0\xff"),
                        .binary = true};
    wk_result result = {.id = WK_STR("7"),
                        .model_name = WK_STR("m"),
                        .model_version = 1,
                        .parameters = parameters,
                        .parameter_count = WK_COUNT_OF(parameters),
                        .outputs = &output,
                        .output_count = 1};
    assert_written(&result, "{'id':'7','model_name':'m','model_version':'1','parameters':{'b':true,"
                            "'i':-2,'d':2.0,'s':'\\uFFFD,'},'outputs':[{'name':'y','datatype':"
                            "'BYTES','shape':[],'parameters':{'binary_data_size':5}}]}");
    output.binary = false;
    wk_str text;
    assert_error(write_result(&result, &text), WK_INVALID_ARG, "binary_data");
}

static void the_longest_values_fit_their_room(void **state)
{
    (void)state;
    enum {
        COUNT = 500,
    };
    const struct {
        wk_type type;
        wk_str element;
    } cases[] = {
        {WK_TYPE_BOOL, WK_STR("\0")},
        {WK_TYPE_UINT16, WK_STR("\xff\xff")},
        {WK_TYPE_INT8, WK_STR("\x80")},
        {WK_TYPE_INT64, WK_STR("\0\0\0\0\0\0\0\x80")},
        {WK_TYPE_FP64, WK_STR("\x63\xd6\x44\x6f\x63\xb6\xb4\xbe")},
        {WK_TYPE_BYTES, WK_STR("\x10\0\0\0\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1")},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_str element = cases[i].element;
        char *data = wk_arena_alloc(&arena, COUNT * element.len);
        for (size_t at = 0; at < COUNT; at++)
            memcpy(data + at * element.len, element.ptr, element.len);
        wk_output output = {
            .type = cases[i].type, .count = COUNT, .data = {data, COUNT * element.len}};
        wk_result result = {.outputs = &output, .output_count = 1};
        wk_str text;
        assert_ok(write_result(&result, &text));
        assert_in_range(text.len, COUNT, wk_json_response_room(&result));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_come_in_any_order),
        cmocka_unit_test(data_may_precede_its_shape),
        cmocka_unit_test(strings_are_escaped_wherever_they_need_it),
        cmocka_unit_test(every_type_comes_back_as_it_went),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(lowered_limits_hold),
        cmocka_unit_test(a_claimed_shape_costs_no_memory),
        cmocka_unit_test(damaged_text_is_refused_or_read),
        cmocka_unit_test(lack_of_memory_is_an_error),
        cmocka_unit_test(a_response_has_its_members_in_order),
        cmocka_unit_test(the_longest_values_fit_their_room),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
