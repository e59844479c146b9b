/* log_test.c: the log's formats, and that no text can pass for an entry. */
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "support.h"
#include "telemetry/log.h"

#include <regex.h>
#include <stdio.h>
#include <unistd.h>

#define STAMP "[0-9]{4} [0-9:]{8}\\.[0-9]{6} [0-9]+ "

static void start_log(void)
{
    assert_int_equal(chdir(scratch_folder()), 0);
    remove("log");
    assert_ok(wk_log_set_file("log"));
}

static void expect_log(const char *pattern)
{
    wk_buf text = {0};
    regex_t regex;
    assert_ok(wk_log_set_file(""));
    assert_ok(wk_file_read("log", 100000, &text));
    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
    if (regexec(&regex, wk_buf_text(&text), 0, NULL, 0) != 0)
        fail_msg("expected %s, got %s", pattern, wk_buf_text(&text));
    regfree(&regex);
    wk_buf_fini(&text);
}

static void entries_have_triton_s_two_formats(void **state)
{
    (void)state;
    start_log();
    wk_log_write(TRITONSERVER_LOG_WARN, "src/a.c", 7, "one");
    wk_log_set_format(TRITONSERVER_LOG_ISO8601);
    wk_log_failure(wk_errorf(WK_INTERNAL, "cause"), "b.c", 8, "two");
    wk_log_set_format(TRITONSERVER_LOG_DEFAULT);
    expect_log("^W" STAMP
               "a\\.c:7] \"one\"\n[0-9-]{10}T[0-9:]{8}Z E [0-9]+ b\\.c:8] \"two: cause\"\n$");
}

static void levels_switch_on_their_own(void **state)
{
    (void)state;
    start_log();
    WK_LOG_VERBOSE("off by default");
    WK_LOG_FAILURE(NULL, "no error");
    wk_log_enable(TRITONSERVER_LOG_VERBOSE, true);
    wk_log_enable(TRITONSERVER_LOG_INFO, false);
    WK_LOG_INFO("switched off");
    WK_LOG_VERBOSE("shown");
    wk_log_enable(TRITONSERVER_LOG_INFO, true);
    expect_log("^I" STAMP "log_test\\.c:[0-9]+] \"shown\"\n$");
}

static void text_cannot_forge_an_entry(void **state)
{
    (void)state;
    start_log();
    wk_log_write(TRITONSERVER_LOG_INFO, "a\nE.c", 1, "x\"\nE0101 forged\x1b");
    expect_log("^I" STAMP "a\\?E\\.c:1] \"x\\\\\"\\\\nE0101 forged\\\\u001B\"\n$");
    start_log();
    wk_log_format(TRITONSERVER_LOG_INFO, "a.c", 1, "%s", "x\nE0101 forged\rE0101\x1b");
    expect_log("^I" STAMP "a\\.c:1] \"x\"\n  E0101 forged\\?E0101\\?\n$");
}

static void trouble_with_the_log_is_reported(void **state)
{
    (void)state;
    start_log();
    assert_error(wk_log_set_file("none/log"), WK_INTERNAL, "'none/log': No such file");
    fail_allocation(0);
    wk_log_write(TRITONSERVER_LOG_INFO, "a.c", 1, "x");
    expect_log("^a log entry was lost: out of memory\n$");
}

static void expect_settings(const char *expected)
{
    wk_buf text = {0};
    wk_log_describe(&text);
    assert_string_equal(wk_buf_text(&text), expected);
    wk_buf_fini(&text);
}

static void settings_are_described(void **state)
{
    (void)state;
    start_log();
    wk_log_set_verbosity(3);
    wk_log_enable(TRITONSERVER_LOG_WARN, false);
    wk_log_set_format(TRITONSERVER_LOG_ISO8601);
    assert_error(wk_log_set_file("none/log"), WK_INTERNAL, "none/log");
    expect_settings("{\"log_file\":\"log\",\"log_info\":true,\"log_warning\":false,"
                    "\"log_error\":true,\"log_verbose_level\":3,\"log_format\":\"ISO8601\"}");
    wk_log_set_verbosity(-1);
    wk_log_enable(TRITONSERVER_LOG_WARN, true);
    wk_log_set_format(TRITONSERVER_LOG_DEFAULT);
    assert_ok(wk_log_set_file(""));
    expect_settings("{\"log_file\":\"\",\"log_info\":true,\"log_warning\":true,"
                    "\"log_error\":true,\"log_verbose_level\":0,\"log_format\":\"default\"}");
}

static void keep_entry(TRITONSERVER_LogLevel level, const char *file, int line, uint64_t time_us,
                       const char *message, void *entries)
{
    assert_in_range(time_us, wk_unix_ns() / WK_US - 60000000, wk_unix_ns() / WK_US);
    wk_buf_addf(entries, "%d %s:%d %s;", (int)level, file, line, message);
    if (level == TRITONSERVER_LOG_ERROR)
        WK_LOG_INFO("from the callback");
}

static void a_callback_takes_the_place_of_the_file(void **state)
{
    (void)state;
    wk_buf entries = {0};
    start_log();
    wk_log_set_callback(keep_entry, &entries);
    wk_log_write(TRITONSERVER_LOG_WARN, "src/a.c", 7, "\"raw\"");
    wk_log_write(TRITONSERVER_LOG_VERBOSE, "a.c", 8, "off");
    wk_log_format(TRITONSERVER_LOG_ERROR, "b.c", 9, "two\n%s", "lines");
    wk_log_set_callback(NULL, NULL);
    WK_LOG_INFO("afterwards");
    assert_string_equal(wk_buf_text(&entries), "1 a.c:7 \"raw\";2 b.c:9 two\nlines;");
    expect_log("^I[^\n]*\"from the callback\"\nI[^\n]*\"afterwards\"\n$");
    wk_buf_fini(&entries);
}

enum {
    ENTRIES = 200
};

static void *write_entries(void *unused)
{
    for (int i = 0; i < ENTRIES; i++)
        wk_log_write(TRITONSERVER_LOG_ERROR, "a.c", 1, "x");
    return unused;
}

static void settings_change_while_another_thread_logs(void **state)
{
    (void)state;
    pthread_t thread;
    start_log();
    assert_ok(wk_thread_start(&thread, "logger", write_entries, NULL));
    for (int i = 1; i <= ENTRIES; i++) {
        wk_log_set_format(i % 2 ? TRITONSERVER_LOG_ISO8601 : TRITONSERVER_LOG_DEFAULT);
        wk_log_set_verbosity(i % 2);
        wk_log_set_callback(NULL, NULL);
        assert_ok(wk_log_set_file("log"));
    }
    pthread_join(thread, NULL);
    expect_log("^((E" STAMP "|[0-9-]{10}T[0-9:]{8}Z E [0-9]+ )a\\.c:1] \"x\"\n){200}$");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_have_triton_s_two_formats),
        cmocka_unit_test(levels_switch_on_their_own),
        cmocka_unit_test(text_cannot_forge_an_entry),
        cmocka_unit_test(trouble_with_the_log_is_reported),
        cmocka_unit_test(settings_are_described),
        cmocka_unit_test(a_callback_takes_the_place_of_the_file),
        cmocka_unit_test(settings_change_while_another_thread_logs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
