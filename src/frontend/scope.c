/* scope.c: see scope.h. What cannot be understood is left out. */
#include "frontend/scope.h"

#include <jansson.h>

bool wk_scope_has(wk_scope scope, wk_str model)
{
    for (wk_str rest = scope.names; rest.len;)
        if (wk_str_eq(wk_str_cut(&rest, '\0'), model))
            return true;
    return !wk_scope_is_limited(scope);
}

static int add_json(const char *text, size_t size, void *out)
{
    wk_buf_add(out, text, size);
    return 0;
}

wk_error *wk_scope_filter_rows(wk_scope scope, wk_str json, const char *member, wk_buf *out)
{
    json_t *whole = json_loadb(json.ptr, json.len, JSON_ALLOW_NUL, NULL);
    json_t *rows = member ? json_object_get(whole, member) : whole;
    for (size_t i = json_array_size(rows); i-- > 0;) {
        const json_t *name = json_object_get(json_array_get(rows, i), "name");
        if (!wk_scope_has(scope, (wk_str){json_string_value(name), json_string_length(name)}))
            json_array_remove(rows, i);
    }
    bool done = json_is_array(rows) && json_dump_callback(whole, add_json, out, JSON_COMPACT) == 0;
    json_decref(whole);
    return done ? NULL
                : wk_errorf(WK_UNAVAILABLE, "cannot limit the answer to the API key's models");
}

/* *rest starts just after a label's opening quote, and is moved past the closing one. */
static wk_str take_label_value(wk_str *rest, wk_buf *value)
{
    value->len = 0;
    size_t i = 0;
    for (; i < rest->len && rest->ptr[i] != '"'; i++) {
        char c = rest->ptr[i];
        if (c == '\\' && i + 1 < rest->len) {
            c = rest->ptr[++i];
            if (c == 'n')
                c = '\n';
        }
        wk_buf_add_char(value, c);
    }
    i = WK_MIN(i + 1, rest->len);
    *rest = (wk_str){rest->ptr + i, rest->len - i};
    return wk_buf_str(value);
}

static bool has_series(wk_scope scope, wk_str line, wk_buf *scratch)
{
    wk_str_cut(&line, '{');
    while (line.len) {
        wk_str label = wk_str_cut(&line, '"');
        wk_str value = take_label_value(&line, scratch);
        if (wk_str_eq(label, WK_STR("model=")) || wk_str_eq(label, WK_STR(",model=")))
            return !scratch->failed && wk_scope_has(scope, value);
    }
    return false;
}

void wk_scope_filter_metrics(wk_scope scope, wk_str page, wk_buf *out)
{
    wk_buf scratch = {0};
    wk_str comments = WK_STR(""); /* of this family, until one of its series is kept */
    while (page.len) {
        wk_str line = wk_str_cut(&page, '\n');
        if (wk_str_starts(line, WK_STR("# HELP "))) {
            comments = line;
        } else if (wk_str_starts(line, WK_STR("#"))) {
            bool follows = comments.len && line.ptr == comments.ptr + comments.len + 1;
            comments = follows ? (wk_str){comments.ptr, comments.len + 1 + line.len} : line;
        } else if (has_series(scope, line, &scratch)) {
            wk_buf_add_str(out, comments);
            wk_buf_add_text(out, comments.len ? "\n" : "");
            wk_buf_add_str(out, line);
            wk_buf_add_char(out, '\n');
            comments.len = 0;
        }
    }
    out->failed |= scratch.failed;
    wk_buf_fini(&scratch);
}
