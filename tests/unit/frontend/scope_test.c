/* scope_test.c: answers cut down to a key's models, where names and labels are awkward. */
#include "support.h"

#include "frontend/scope.h"

static const wk_scope scope = {{"a\0b\"\\\n\0", 7}};

static void only_whole_names_are_in_scope(void **state)
{
    (void)state;
    assert_true(wk_scope_has(scope, WK_STR("a")));
    assert_false(wk_scope_has(scope, WK_STR("")));
    assert_false(wk_scope_has(scope, WK_STR("b")));
    assert_false(wk_scope_has(scope, WK_STR("a\0")));
    assert_true(wk_scope_has((wk_scope){0}, WK_STR("b")));
}

static void rows_without_a_known_name_are_dropped(void **state)
{
    (void)state;
    wk_buf out = {0};
    wk_str json = WK_STR("{\"n\":1,\"rows\":[{\"name\":\"c\"},{},{\"name\":\"a\"},7]}");
    assert_ok(wk_scope_filter_rows(scope, json, "rows", &out));
    assert_string_equal(wk_buf_text(&out), "{\"n\":1,\"rows\":[{\"name\":\"a\"}]}");
    wk_buf_fini(&out);
    assert_error(wk_scope_filter_rows(scope, json, "n", &out), WK_UNAVAILABLE, "cannot limit");
    assert_int_equal(out.len, 0);
}

static void only_the_label_model_counts(void **state)
{
    (void)state;
    wk_buf out = {0};
    wk_scope_filter_metrics(scope,
                            WK_STR("# HELP cpu Load\n# TYPE cpu gauge\ncpu 1\n"
                                   "# HELP n Count\n# TYPE n counter\n"
                                   "n{_model=\"a\",model=\"c\"} 1\n"
                                   "n{tag=\"\\\",model=\\\"a\",model=\"c\"} 2\n"
                                   "n{tag=\"x\",model=\"a\"} 3\n"
                                   "n{model=\"b\\\"\\\\\\n\"} 4\n"
                                   "# TYPE m gauge\nm{model=\"c\"} 5\n"),
                            &out);
    assert_string_equal(wk_buf_text(&out), "# HELP n Count\n# TYPE n counter\n"
                                           "n{tag=\"x\",model=\"a\"} 3\n"
                                           "n{model=\"b\\\"\\\\\\n\"} 4\n");
    wk_buf_fini(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_names_are_in_scope),
        cmocka_unit_test(rows_without_a_known_name_are_dropped),
        cmocka_unit_test(only_the_label_model_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
