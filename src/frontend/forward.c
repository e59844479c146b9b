/* forward.c: see forward.h. */
#include "frontend/forward.h"

#include "base/buf.h"

#include <ctype.h>
#include <regex.h>

struct wk_forward {
    regex_t regex;
    bool withholds_keys;
};

/* The members of RE2's class \d, \s or \w, as they are written between brackets. */
static const char *class_members(char letter)
{
    switch (tolower((unsigned char)letter)) {
    case 'd':
        return "0-9";
    case 's':
        return "[:space:]";
    case 'w':
        return "0-9A-Za-z_";
    default:
        return NULL;
    }
}

static wk_error *unsupported_escape(char letter)
{
    if (!letter)
        return wk_errorf(WK_INVALID_ARG, "it ends in a backslash");
    return wk_errorf(WK_INVALID_ARG, "\\%c is not supported there", letter);
}

static wk_error *translate_escape(char letter, wk_buf *out)
{
    const char *members = class_members(letter);
    if (members)
        wk_buf_addf(out, "[%s%s]", isupper((unsigned char)letter) ? "^" : "", members);
    else if (letter == 'A' || letter == 'z')
        wk_buf_add_char(out, letter == 'A' ? '^' : '$');
    else if (letter == '^')
        wk_buf_add_text(out, "\\^");
    else if (ispunct((unsigned char)letter))
        wk_buf_addf(out, "[%c]", letter); /* after a backslash, some would become operators */
    else
        return unsupported_escape(letter);
    return NULL;
}

/* *at is just past the opening bracket, and is moved past the closing one. */
static wk_error *translate_brackets(const char **at, wk_buf *out)
{
    const char *p = *at;
    wk_buf_add_char(out, '[');
    if (*p == '^')
        wk_buf_add_char(out, *p++);
    for (const char *first = p; *p && (*p != ']' || p == first);) {
        const char *name_end = p[0] == '[' && p[1] == ':' ? strstr(p, ":]") : NULL;
        if (name_end) {
            wk_buf_add(out, p, (size_t)(name_end + 2 - p));
            p = name_end + 2;
        } else if (*p != '\\') {
            wk_buf_add_char(out, *p++);
        } else if (class_members(p[1]) && islower((unsigned char)p[1])) {
            wk_buf_add_text(out, class_members(p[1]));
            p += 2;
        } else if (ispunct((unsigned char)p[1])) {
            wk_buf_addf(out, "[.%c.]", p[1]); /* POSIX has no escapes between brackets */
            p += 2;
        } else {
            return unsupported_escape(p[1]);
        }
    }
    if (!*p)
        return wk_errorf(WK_INVALID_ARG, "a '[' is never closed");
    wk_buf_add_char(out, ']');
    *at = p + 1;
    return NULL;
}

static wk_error *translate(const char *p, wk_buf *out)
{
    for (int depth = 0; *p;) {
        char c = *p++;
        depth += (c == '(') - (c == ')');
        if (depth < 0)
            return wk_errorf(WK_INVALID_ARG, "a ')' closes nothing");
        if (c == '\\') {
            WK_TRY(translate_escape(*p++, out));
        } else if (c == '[') {
            WK_TRY(translate_brackets(&p, out));
        } else if (c == '(' && *p == '?') {
            if (p[1] != ':')
                return wk_errorf(WK_INVALID_ARG, "after '(?' only ':' is supported, and (?i) or "
                                                 "(?-i) at the very start");
            wk_buf_add_char(out, c);
            p += 2;
        } else {
            wk_buf_add_char(out, c);
            /* A lazy repeat matches the same names as a greedy one. */
            if (strchr("*+?}", c) && *p == '?')
                p++;
        }
    }
    return NULL;
}

static wk_error *compile(regex_t *regex, const char *pattern)
{
    int flags = REG_EXTENDED | REG_NOSUB | REG_ICASE;
    if (wk_str_starts(wk_str_of(pattern), WK_STR("(?-i)"))) {
        flags &= ~REG_ICASE;
        pattern += strlen("(?-i)");
    } else if (wk_str_starts(wk_str_of(pattern), WK_STR("(?i)"))) {
        pattern += strlen("(?i)");
    }

    /* Without an anchor regexec starts again at each byte, which takes seconds on a long name. */
    wk_buf posix = {0};
    wk_buf_add_text(&posix, "^.*(");
    wk_error *err = translate(pattern, &posix);
    wk_buf_add_char(&posix, ')');
    const char *text = wk_buf_text(&posix);
    if (!err && posix.failed)
        err = wk_error_no_memory();
    int code = err ? 0 : regcomp(regex, text, flags);
    if (code) {
        char reason[128];
        regerror(code, regex, reason, sizeof reason);
        err = wk_errorf(WK_INVALID_ARG, "%s", reason);
    }
    wk_buf_fini(&posix);
    return err;
}

wk_error *wk_forward_new(const char *pattern, wk_forward **out)
{
    *out = NULL;
    if (!pattern || !*pattern)
        return NULL;
    wk_forward *forward = wk_zalloc(sizeof *forward);
    if (!forward)
        return wk_error_no_memory();
    wk_error *err = compile(&forward->regex, pattern);
    if (err) {
        free(forward);
        return wk_error_wrap(err, "invalid pattern '%s'", pattern);
    }
    *out = forward;
    return NULL;
}

void wk_forward_withhold_keys(wk_forward *forward)
{
    if (forward)
        forward->withholds_keys = true;
}

void wk_forward_free(wk_forward *forward)
{
    if (forward)
        regfree(&forward->regex);
    free(forward);
}

bool wk_forward_matches(const wk_forward *forward, const char *name)
{
    if (forward->withholds_keys && wk_str_eq_nocase(wk_str_of(name), WK_STR("authorization")))
        return false;
    return regexec(&forward->regex, name, 0, NULL, 0) == 0;
}
