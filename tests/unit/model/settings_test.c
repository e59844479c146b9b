/* settings_test.c: label files and host policies. */
#include "model/document.h"
#include "model/host_policy.h"
#include "model/labels.h"
#include "support.h"

#include <unistd.h>

static void labels_lose_marks_and_line_ends(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a\nb\n", "a|b|"}, {"a\nb", "a|b|"},          {"\xef\xbb\xbfx\r\ny z\r\n", "x|y z|"},
        {"a\rb\r", "a|b|"}, {"a\r\n\r\nc\r", "a||c|"}, {"\n", "|"},
        {"", ""},           {"\xef\xbb\xbf", ""},
    };
    assert_int_equal(chdir(scratch_folder()), 0);
    wk_arena arena = {0};
    wk_labels labels;
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        scratch_write("labels", cases[i][0]);
        assert_ok(wk_labels_read("labels", &arena, &labels));
        wk_buf joined = {0};
        for (size_t at = 0; at < labels.count; at++)
            wk_buf_addf(&joined, "%s|", labels.names[at]);
        assert_string_equal(wk_buf_text(&joined), cases[i][1]);
        wk_buf_fini(&joined);
    }
    assert_int_equal(truncate("labels", 8), 0);
    assert_error(wk_labels_read("labels", &arena, &labels), WK_INVALID_ARG, "save it as UTF-8");
    assert_error(wk_labels_read("none", &arena, &labels), WK_NOT_FOUND, "'none'");
    wk_arena_fini(&arena);
}

static void a_wrong_host_policy_is_refused(void **state)
{
    (void)state;
    static const char *const cores[] = {"",      "a",    "3-1",    "1-", "-1",
                                        "1-2-3", "1,,2", "0-1024", "1\""};
    for (size_t i = 0; i < WK_COUNT_OF(cores); i++)
        assert_error(wk_host_policy_set(&(wk_host_policy){0}, "cpu-cores", cores[i]),
                     WK_INVALID_ARG, "expected ranges");
    wk_host_policy policy = {0};
    assert_error(wk_host_policy_set(&policy, "numa-node", "1024"), WK_INVALID_ARG, "0 to 1023");
    assert_error(wk_host_policy_set(&policy, "cores", "1"), WK_UNSUPPORTED, "'cpu-cores'");
}

static void a_host_policy_has_its_own_latest_settings(void **state)
{
    (void)state;
    static const wk_setting settings[] = {
        {WK_SETTING_HOST_POLICY, "p\"", "cpu-cores", "9"},
        {WK_SETTING_HOST_POLICY, "other", "numa-node", "1"},
        {WK_SETTING_HOST_POLICY, "p\"", "cpu-cores", "0-2,8"},
    };
    wk_options *options;
    assert_ok(wk_options_new(&options));
    for (size_t i = 0; i < WK_COUNT_OF(settings); i++)
        assert_ok(wk_options_add(options, settings[i]));
    wk_host_policy policy;
    wk_document *json;
    assert_ok(wk_host_policy_read(options, "p\"", &policy, &json));
    assert_string_equal(json->text, "{\"p\\\"\":{\"cpu-cores\":\"0-2,8\"}}");
    assert_true(CPU_COUNT(&policy.cores) == 4 && CPU_ISSET(8, &policy.cores) && !policy.has_node);
    wk_document_free(json);
    wk_options_free(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_lose_marks_and_line_ends),
        cmocka_unit_test(a_wrong_host_policy_is_refused),
        cmocka_unit_test(a_host_policy_has_its_own_latest_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
