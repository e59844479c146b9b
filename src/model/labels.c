/* labels.c: see labels.h. */
#include "model/labels.h"

#include "base/file.h"

#define MAX_FILE_BYTES ((size_t)1 << 30)

static wk_error *split_lines(wk_str text, wk_arena *arena, wk_labels *out)
{
    char line_end = text.len && !memchr(text.ptr, '\n', text.len) ? '\r' : '\n';
    size_t count = 0;
    for (wk_str rest = text; rest.len; wk_str_cut(&rest, line_end))
        count++;
    char *lines = wk_arena_text(arena, text);
    const char **names = (const char **)wk_arena_array(arena, count, sizeof *names);
    if (!lines || !names)
        return wk_error_no_memory();

    wk_str rest = {lines, text.len};
    for (size_t i = 0; i < count; i++) {
        wk_str line = wk_str_cut(&rest, line_end);
        lines[line.ptr - lines + line.len - wk_str_ends(line, WK_STR("\r"))] = '\0';
        names[i] = line.ptr;
    }
    *out = (wk_labels){.names = names, .count = count};
    return NULL;
}

wk_error *wk_labels_read(const char *path, wk_arena *arena, wk_labels *out)
{
    wk_buf file = {0};
    wk_error *err = wk_file_read(path, MAX_FILE_BYTES, &file);
    wk_str text = wk_buf_str(&file);
    if (wk_str_starts(text, WK_STR("\xef\xbb\xbf")))
        text = (wk_str){text.ptr + 3, text.len - 3};
    if (!err && text.len && memchr(text.ptr, '\0', text.len))
        err = wk_errorf(WK_INVALID_ARG,
                        "label file '%s' holds NUL bytes, as UTF-16 does: save it as UTF-8", path);
    if (!err)
        err = split_lines(text, arena, out);
    wk_buf_fini(&file);
    return err;
}

wk_error *wk_labels_copy(const wk_labels *labels, wk_arena *arena, wk_labels *out)
{
    const char **names = (const char **)wk_arena_array(arena, labels->count, sizeof *names);
    if (!names)
        return wk_error_no_memory();
    for (size_t i = 0; i < labels->count; i++) {
        names[i] = wk_arena_text(arena, wk_str_of(labels->names[i]));
        if (!names[i])
            return wk_error_no_memory();
    }
    *out = (wk_labels){.names = names, .count = labels->count};
    return NULL;
}
