/* last_error.c: see last_error.h. */
#include "cli/last_error.h"

#include "base/buf.h"
#include "bridge/library.h"

#include <stdio.h>

static bool log_is_json(void)
{
    TRITONSERVER_Message *settings = NULL;
    wk_str text = WK_STR("");
    wk_api_ignore(WHELK_LogSettings(&settings));
    if (!settings)
        return false;
    wk_api_ignore(TRITONSERVER_MessageSerializeToJson(settings, &text.ptr, &text.len));
    wk_str member = WK_STR("\"log_format\":\"json\"");
    bool is_json = memmem(text.ptr, text.len, member.ptr, member.len);
    wk_api_ignore(TRITONSERVER_MessageDelete(settings));
    return is_json;
}

static void print_plain(const char *message)
{
    wk_buf line = {0};
    for (wk_str rest = wk_str_of(message); rest.len;) {
        wk_buf_add_char(&line, ' ');
        wk_buf_add_str(&line, wk_str_trim(wk_str_cut(&rest, '\n')));
    }
    fprintf(stderr, "error:%s\n", line.failed ? message : wk_buf_text(&line));
    wk_buf_fini(&line);
}

void wk_last_error_print(wk_error *err)
{
    fflush(stdout);
    if (log_is_json()) {
        wk_api_ignore(TRITONSERVER_ServerOptionsSetLogFile(NULL, ""));
        wk_api_ignore(TRITONSERVER_ServerOptionsSetLogError(NULL, true));
        WK_LIBRARY_LOG(ERROR, "%s", err->message);
    } else {
        print_plain(err->message);
    }
    wk_error_free(err);
}

void wk_last_error_heed(char **arguments)
{
    for (char **at = arguments; *at; at++) {
        wk_str value = wk_str_of(*at);
        if (!wk_str_eq(wk_str_cut(&value, '='), WK_STR("--log-format")))
            continue;
        if (wk_str_eq_nocase(!value.len && at[1] ? wk_str_of(at[1]) : value, WK_STR("json")))
            wk_api_ignore(WHELK_ServerOptionsSetLogJson(NULL));
    }
}
