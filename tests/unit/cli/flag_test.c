/* flag_test.c: the forms that a flag may take, and what is said of those that it may not. */
#include "support.h"

#include "cli/flag.h"

static const wk_flag flags[] = {
    {.name = "portents", .kind = WK_FLAG_HEADING},
    {.name = "port-range", .kind = WK_FLAG_TEXT, .yields = true},
    {.name = "port", .kind = WK_FLAG_INTEGER, .max = 65535},
    {.name = "log-level", .kind = WK_FLAG_LEVEL},
    {.name = "log-format", .kind = WK_FLAG_CHOICE, .form = "plain|ISO8601"},
    {.name = "log-file", .kind = WK_FLAG_TEXT, .yields = true},
    {.name = "allow", .kind = WK_FLAG_BOOL},
    {.name = "quiet", .kind = WK_FLAG_SWITCH},
};
static const wk_flag_table table = {flags, sizeof *flags, WK_COUNT_OF(flags)};

static void reads_every_form(void **state)
{
    (void)state;
    static struct {
        char *words[3];
        int used;
        const char *name;
        int64_t number;
        const char *text;
    } cases[] = {
        {{"--port=65535", "1"}, 1, "port", 65535, "65535"},
        {{"--port", "0"}, 2, "port", 0, "0"},
        {{"--po=7"}, 1, "port", 7, "7"},
        {{"--port-=a=b"}, 1, "port-range", 0, "a=b"},
        {{"--log-file", "-"}, 2, "log-file", 0, "-"},
        {{"--log-file="}, 1, "log-file", 0, ""},
        {{"--log-f=iso8601"}, 1, "log-format", 1, "iso8601"},
        {{"--log-level=True"}, 1, "log-level", 1, "True"},
        {{"--log-level=3"}, 1, "log-level", 3, "3"},
        {{"--allow", "OFF"}, 2, "allow", 0, "OFF"},
        {{"--quiet", "false"}, 1, "quiet", 1, "true"},
        {{"--quiet=0"}, 1, "quiet", 0, "0"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        char **words = cases[i].words;
        const wk_flag *flag;
        wk_flag_value value;
        assert_ok(wk_flag_next(&table, &words, &flag, &value));
        assert_int_equal(words - cases[i].words, cases[i].used);
        assert_string_equal(flag->name, cases[i].name);
        assert_int_equal(value.number, cases[i].number);
        assert_string_equal(value.text, cases[i].text);
    }
}

static void names_each_mistake(void **state)
{
    (void)state;
    static struct {
        char *words[3];
        const char *message;
    } cases[] = {
        {{"--port=65536"}, "--port: expected 0 to 65535, got '65536'"},
        {{"--port", "-1"}, "got '-1'"},
        {{"--port=80x"}, "got '80x'"},
        {{"--port"}, "'--port' requires an argument"},
        {{"--log-file", "--quiet"}, "'--log-file' requires an argument"},
        {{"--allow=yes please"}, "expected true or false"},
        {{"--log-format=json"}, "expected plain|ISO8601, got 'json'"},
        {{"--log=1"}, "ambiguous; it could be '--log-level' '--log-format'"},
        {{"--log-levle=1"}, "unrecognized option '--log-levle'; did you mean '--log-level'?"},
        {{"-port=1"}, "did you mean '--port'?"},
        {{"--portents"}, "unrecognized"},
        {{"--=1"}, "unrecognized"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        char **words = cases[i].words;
        const wk_flag *flag;
        wk_flag_value value;
        assert_error(wk_flag_next(&table, &words, &flag, &value), WK_INVALID_ARG, cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_form),
        cmocka_unit_test(names_each_mistake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
