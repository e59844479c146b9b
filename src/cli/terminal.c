/* terminal.c: see terminal.h. */
#include "cli/terminal.h"

#include "config/source.h"

#include <errno.h>

#define ESCAPE_WIDTH (sizeof "\\xNN" - 1)

/* Takes the first character off text, which is not empty. */
static uint32_t take_character(wk_str *text, wk_str *bytes)
{
    bytes->ptr = text->ptr;
    uint32_t c = wk_first_code_point(*text, &bytes->len);
    *text = (wk_str){text->ptr + bytes->len, text->len - bytes->len};
    return c;
}

void wk_terminal_print(FILE *out, wk_str text)
{
    for (wk_str bytes; text.len;) {
        if (wk_is_harmless(take_character(&text, &bytes)))
            fwrite(bytes.ptr, 1, bytes.len, out);
        else
            for (size_t i = 0; i < bytes.len; i++)
                fprintf(out, "\\x%02x", (unsigned char)bytes.ptr[i]);
    }
}

size_t wk_terminal_width(wk_str text)
{
    size_t width = 0;
    for (wk_str bytes; text.len;)
        width += wk_is_harmless(take_character(&text, &bytes)) ? 1 : bytes.len * ESCAPE_WIDTH;
    return width;
}

void wk_terminal_print_lines(FILE *out, wk_str text, int indent)
{
    wk_terminal_print(out, wk_str_cut(&text, '\n'));
    while (text.len) {
        fprintf(out, "\n%*s", indent, "");
        wk_terminal_print(out, wk_str_cut(&text, '\n'));
    }
    fputc('\n', out);
}

void wk_terminal_print_json(FILE *out, wk_str json)
{
    const char *unwritten = json.ptr;
    for (wk_str bytes; json.len;) {
        uint32_t c = take_character(&json, &bytes);
        if (c == '\n' || wk_is_harmless(c))
            continue;
        fwrite(unwritten, 1, (size_t)(bytes.ptr - unwritten), out);
        fprintf(out, "\\u%04x", c == WK_NOT_UTF8 ? 0xfffdU : c);
        unwritten = json.ptr;
    }
    fwrite(unwritten, 1, (size_t)(json.ptr - unwritten), out);
    fputc('\n', out);
}

static void print_diagnostic(const char *kind, wk_str text)
{
    fflush(stdout);
    fprintf(stderr, "%s: ", kind);
    wk_terminal_print(stderr, text);
    fputc('\n', stderr);
}

void wk_terminal_note(const char *format, ...)
{
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    print_diagnostic("note", wk_buf_str(&text));
    wk_buf_fini(&text);
}

void wk_terminal_report(wk_error *err)
{
    print_diagnostic("error", wk_str_of(err->message));
    wk_error_free(err);
}

wk_error *wk_terminal_flush(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "cannot write the results: %s", strerror(errno));
}

int wk_terminal_finish(wk_error *err, int status)
{
    if (!err)
        err = wk_terminal_flush();
    if (!err)
        return status;
    wk_terminal_report(err);
    return EXIT_FAILURE;
}
