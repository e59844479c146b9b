/* Our reader against jansson's own, and both directions without memory. */
#include "support.h"

#include "base/buf.h"

#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

json_t *__real_json_loadb(const char *, size_t, size_t, json_error_t *); /* NOLINT */

static const char sample[] =
    "{\"a key that is longer than sixty-four bytes, so that its buffer has to grow\": [0, -0,\n"
    " -9223372036854775808, 9223372036854775807, 0.12345678901234567, -1E+308, 1e-400, 2.5e3],"
    "\"\\u00e9\\ud83d\\udc1a\":\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u20AC\\u0041 "
    "\xc3\xa9\xf0\x9f\x90\x9a\","
    "\"b\":[true,false,null,{},[],[[\"\"]]],\t\"c\":{\"b\":1,\"d\":2}}";

static const size_t flag_sets[] = {0, JSON_DECODE_ANY, JSON_DECODE_ANY | JSON_ALLOW_NUL,
                                   JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL,
                                   JSON_DISABLE_EOF_CHECK};

/* Returns whether the text is JSON. */
static bool compare(wk_str text, size_t flags)
{
    json_error_t error;
    json_t *ours = json_loadb(text.ptr, text.len, flags, &error);
    json_t *theirs = __real_json_loadb(text.ptr, text.len, flags, NULL);
    if (ours || theirs ? !json_equal(ours, theirs) : !*error.text)
        fail_msg("they differ, with the flags %zu, on %.*s", flags, (int)text.len, text.ptr);
    json_decref(ours);
    json_decref(theirs);
    return ours;
}

static void it_agrees_on_the_edges(void **state)
{
    (void)state;
    static const char *const texts[] = {sample,
                                        "",
                                        " ",
                                        "1",
                                        "-",
                                        "01",
                                        "-01",
                                        "1.",
                                        ".5",
                                        "1e",
                                        "1e+",
                                        "+1",
                                        "1e999",
                                        "tru",
                                        "truer",
                                        "[1,]",
                                        "[,]",
                                        "{,}",
                                        "{\"a\"}",
                                        "{\"a\":1,}",
                                        "[1 2]",
                                        "[] []",
                                        "[\"\\u0000\"]",
                                        "[9223372036854775808]",
                                        "[-9223372036854775809]",
                                        "\"\\ud83d\"",
                                        "\"\\udc1a\\ud83d\"",
                                        "\"\\ud83d\\u0041\"",
                                        "\"\\u12\"",
                                        "\"\\x\"",
                                        "\"\\",
                                        "\"\n\"",
                                        "\"\xc0\x80\"",
                                        "\"\xed\xa0\x80\"",
                                        "\"\xf4\x90\x80\x80\"",
                                        "\xef\xbb\xbf{}",
                                        "{\"a\":1,\"a\":2}",
                                        "{\"\\u0000\":1}",
                                        "\"\x7f\"",
                                        "[NaN]"};
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++)
        for (size_t j = 0; j < WK_COUNT_OF(flag_sets); j++)
            compare(wk_str_of(texts[i]), flag_sets[j]);

    for (size_t depth = 2047; depth <= 2049; depth++) {
        char nest[2 * 2049];
        memset(nest, '[', depth);
        memset(nest + depth, ']', depth);
        assert_int_equal(compare((wk_str){nest, 2 * depth}, 0), depth <= 2048);
    }
}

static void it_agrees_on_damaged_texts(void **state)
{
    (void)state;
    static const char bytes[] = "{}[],:\"\\u019dDeE+-. \n\x01\x80\xe2tn";
    unsigned seed = 1;
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[sizeof sample];
        size_t size = sizeof sample - 1;
        memcpy(text, sample, sizeof text);
        for (int edits = 1 + round % 2; edits > 0; edits--) {
            size_t at = (size_t)rand_r(&seed) % size;
            if (rand_r(&seed) % 3)
                text[at] = bytes[(size_t)rand_r(&seed) % (sizeof bytes - 1)];
            else
                memmove(text + at, text + at + 1, size-- - at);
        }
        accepted += compare((wk_str){text, size}, flag_sets[round % WK_COUNT_OF(flag_sets)]);
    }
    assert_in_range(accepted, 2000, 18000);
    for (size_t size = 0; size < sizeof sample - 1; size++)
        assert_false(compare((wk_str){sample, size}, 0));
}

static void an_error_names_the_place_and_the_cause(void **state)
{
    (void)state;
    json_error_t error;
    assert_null(json_loads("{\n\"\xc3\xa9\": nul}", 0, &error));
    assert_string_equal(error.text, "expected a value near 'nul'");
    assert_int_equal(error.line, 2);
    assert_int_equal(error.column, 6);
    assert_null(json_loads("[1", 0, &error));
    assert_string_equal(error.text, "expected ',' or ']', but the text ends");
    assert_int_equal(json_error_code(&error), json_error_premature_end_of_input);
}

static void *failing_malloc(size_t size)
{
    return malloc(size); /* support.h can fail this call, and not one inside jansson */
}

static void no_memory_gives_an_error_or_the_whole(void **state)
{
    (void)state;
    json_set_alloc_funcs(failing_malloc, free);
    scratch_write("sample.json", sample);
    char *path = wk_strf("%s/sample.json", scratch_folder());
    json_t *whole = json_loads(sample, 0, NULL);
    char *whole_text = json_dumps(whole, 0);
    bool failed = true;
    for (size_t i = 0; failed; i++) {
        json_error_t error;
        int file = open(path, O_RDONLY);
        fail_allocation(i);
        json_t *tree = json_loadfd(file, 0, &error);
        char *text = tree ? json_dumps(tree, 0) : NULL;
        failed = allocation_failed();
        assert_true(tree ? json_equal(tree, whole)
                         : json_error_code(&error) == json_error_out_of_memory);
        assert_true(text ? strcmp(text, whole_text) == 0 : failed);
        free(text);
        json_decref(tree);
        close(file);
    }
    free(whole_text);
    json_decref(whole);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_on_the_edges),
        cmocka_unit_test(it_agrees_on_damaged_texts),
        cmocka_unit_test(an_error_names_the_place_and_the_cause),
        cmocka_unit_test(no_memory_gives_an_error_or_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
