/* image_client_print.c: the lines that image_client prints. File names, labels and a server's
 * messages can hold anything, and must neither drive the terminal nor forge a line. */
#include "cli/image_client.h"

#include <inttypes.h>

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
        wk_terminal_print(stdout, digits);
        printf(" (%" PRIu64 ")%s", index, label.len ? " = " : "");
        wk_terminal_print(stdout, label);
        putchar('\n');
    } else {
        printf("    %" PRIu64 " (", index);
        wk_terminal_print(stdout, label);
        printf(") = %g\n", value);
    }
    return NULL;
}

wk_error *wk_image_print_results(const wk_image_options *options, const char *heading,
                                 char *const *paths, uint32_t path_count,
                                 const wk_client_tensor *classes)
{
    uint64_t count = 0;
    if (!classes || classes->type != WK_TYPE_BYTES ||
        !wk_shape_elements(classes->dims, classes->rank, &count) || count == 0 ||
        count % path_count)
        return wk_errorf(WK_INTERNAL, "the reply does not have classes for each image; the server "
                                      "must support KServe's classification extension");

    if (heading)
        puts(heading);
    wk_str rest = classes->data;
    for (uint32_t image = 0; image < path_count; image++) {
        fputs("Image '", stdout);
        wk_terminal_print(stdout, wk_str_of(paths[image]));
        fputs("':\n", stdout);
        wk_str entry;
        for (uint64_t i = 0; i < count / path_count && wk_bytes_next(&rest, &entry); i++)
            WK_TRY(print_class(entry, options->current_style));
    }
    return wk_terminal_flush();
}
