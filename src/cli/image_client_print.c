/* image_client_print.c: the lines that image_client prints. File names, labels and a server's
 * messages can hold anything, and must neither drive the terminal nor forge a line. */
#include "cli/image_client.h"

#include <errno.h>
#include <inttypes.h>

/* The length of the character that text starts with, or 0 if it must be escaped. */
static size_t printable_length(wk_str text)
{
    static const struct {
        const char *first, *last; /* in UTF-8, which sorts as the code points do */
    } controls[] = {
        {"\x00", "\x1f"},
        {"\x7f", "\x7f"},
        {"\xc2\x80", "\xc2\x9f"},
        {"\xe2\x80\xa8", "\xe2\x80\xae"}, /* NOLINT: line separators and changes of direction */
        {"\xe2\x81\xa6", "\xe2\x81\xa9"}, /* NOLINT: more of the latter */
    };
    size_t size = wk_utf8_length(text);
    for (size_t i = 0; i < WK_COUNT_OF(controls); i++) {
        if (size == strlen(controls[i].last) && memcmp(text.ptr, controls[i].first, size) >= 0 &&
            memcmp(text.ptr, controls[i].last, size) <= 0)
            return 0;
    }
    return size;
}

static void print_harmless(FILE *out, wk_str text)
{
    while (text.len) {
        size_t size = printable_length(text);
        if (size) {
            fwrite(text.ptr, 1, size, out);
        } else {
            fprintf(out, "\\x%02x", (unsigned char)text.ptr[0]);
            size = 1;
        }
        text = (wk_str){text.ptr + size, text.len - size};
    }
}

static void print_diagnostic(const char *kind, wk_str text)
{
    fprintf(stderr, "%s: ", kind);
    print_harmless(stderr, text);
    fputc('\n', stderr);
}

void wk_image_note(const char *format, ...)
{
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    print_diagnostic("note", wk_buf_str(&text));
    wk_buf_fini(&text);
}

void wk_image_report(wk_error *err)
{
    print_diagnostic("error", wk_str_of(err->message));
    wk_error_free(err);
}

/* entry is VALUE:INDEX or VALUE:INDEX:LABEL, and a label may have colons of its own. */
static wk_error *print_class(wk_str entry, bool current_style)
{
    wk_str label = entry;
    wk_str digits = wk_str_cut(&label, ':');
    char text[400]; /* the largest double, with six decimals */
    snprintf(text, sizeof text, "%.*s", (int)WK_MIN(digits.len, sizeof text), digits.ptr);
    char *end;
    double value = strtod(text, &end);
    uint64_t index;
    if (end == text || *end || !wk_str_to_u64(wk_str_cut(&label, ':'), &index))
        return wk_errorf(WK_INTERNAL, "expected a class as VALUE:INDEX:LABEL, got '%.*s'",
                         WK_STR_ARG(entry));
    if (wk_str_ends(label, WK_STR("\r"))) /* from a label file with Windows line ends */
        label.len--;

    if (current_style) {
        fputs("    ", stdout);
        print_harmless(stdout, digits);
        printf(" (%" PRIu64 ")%s", index, label.len ? " = " : "");
        print_harmless(stdout, label);
        putchar('\n');
    } else {
        printf("    %" PRIu64 " (", index);
        print_harmless(stdout, label);
        printf(") = %g\n", value);
    }
    return NULL;
}

wk_error *wk_image_print_results(const wk_image_options *options, uint64_t request,
                                 char *const *paths, const wk_client_tensor *classes)
{
    uint64_t count = 0;
    if (!classes || classes->type != WK_TYPE_BYTES ||
        !wk_shape_elements(classes->dims, classes->rank, &count) || count == 0 ||
        count % options->batch_size)
        return wk_errorf(WK_INTERNAL, "the reply does not have classes for each image; the server "
                                      "must support KServe's classification extension");

    printf("Request %" PRIu64 ", batch size %" PRIu32 "\n", request, options->batch_size);
    wk_str rest = classes->data;
    for (uint32_t image = 0; image < options->batch_size; image++) {
        fputs("Image '", stdout);
        print_harmless(stdout, wk_str_of(paths[image]));
        fputs("':\n", stdout);
        wk_str entry;
        for (uint64_t i = 0; i < count / options->batch_size && wk_bytes_next(&rest, &entry); i++)
            WK_TRY(print_class(entry, options->current_style));
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return wk_errorf(WK_UNAVAILABLE, "cannot write the results: %s", strerror(errno));
    return NULL;
}
