/* perf_files.c: the files that perf_client leaves: the CSV, one for each composing model, and the
 * page. */
#include "base/file.h"
#include "cli/perf.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Whether it is, or will be, a file like any other, and not a device or a pipe. */
static bool is_plain(const char *path)
{
    struct stat status;
    wk_str text = wk_str_of(path);
    if (wk_str_starts(text, WK_STR("/dev/std")) || wk_str_starts(text, WK_STR("/dev/fd/")))
        return false;
    return stat(path, &status) != 0 || S_ISREG(status.st_mode);
}

/* Whether the name is free, or holds a page that an earlier run left. */
static bool is_ours(const char *path)
{
    if (!wk_path_exists(path))
        return true;
    char start[256] = "";
    FILE *file = is_plain(path) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start - 1, file);
    (void)fclose(file);
    return size == 0 || strstr(start, WK_PERF_PAGE_MARK);
}

wk_error *wk_perf_files_name_page(const char *csv_path, wk_arena *arena, const char **out)
{
    *out = NULL;
    if (!is_plain(csv_path))
        return NULL;
    wk_str stem = wk_str_of(csv_path);
    if (wk_str_ends(stem, WK_STR(".csv")))
        stem.len -= strlen(".csv");
    *out = wk_arena_textf(arena, "%.*s.html", (int)stem.len, stem.ptr);
    if (!*out)
        return wk_error_no_memory();
    if (!is_ours(*out)) {
        wk_terminal_note("'%s' is not a report, so it is kept and there will be no charts; name a "
                         "file for them with --html",
                         *out);
        *out = NULL;
    }
    return NULL;
}

static wk_error *cannot_write(const char *path, int reason)
{
    return wk_errorf(WK_INVALID_ARG, "cannot write '%s': %s", path, strerror(reason));
}

static wk_error *check_file(const char *path)
{
    if (!path)
        return NULL;
    if (wk_path_is_folder(path))
        return cannot_write(path, EISDIR);
    if (!wk_path_is_absent(path))
        return access(path, W_OK) == 0 ? NULL : cannot_write(path, errno);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return cannot_write(path, errno);
    close(fd);
    unlink(path);
    return NULL;
}

wk_error *wk_perf_files_check(const wk_perf_options *options)
{
    WK_TRY(check_file(options->csv_path));
    return check_file(options->html_path);
}

/* Takes the text's bytes. */
static wk_error *write_file(const char *path, wk_buf *text)
{
    FILE *file = text->failed ? NULL : fopen(path, "we");
    bool written = file && fwrite(text->ptr, 1, text->len, file) == text->len;
    written = file && fclose(file) == 0 && written;
    wk_error *err = written ? NULL : cannot_write(path, text->failed ? ENOMEM : errno);
    wk_buf_fini(text);
    return err;
}

static void add_file_name(wk_buf *path, const char *name)
{
    for (; *name; name++)
        wk_buf_add_char(path, *name == '/' || (unsigned char)*name < ' ' ? '_' : *name);
}

/* As Triton names it, NAME_vVERSION.FILE, but in FILE's folder. */
static wk_error *write_part(const char *csv_path, const wk_perf_report *report, size_t part)
{
    const char *file = wk_path_name(csv_path);
    wk_buf path = {0};
    wk_buf_add(&path, csv_path, (size_t)(file - csv_path));
    add_file_name(&path, report->model->parts[part].name.name);
    wk_buf_add_text(&path, "_v");
    add_file_name(&path, report->model->parts[part].name.version);
    wk_buf_addf(&path, ".%s", file);
    wk_buf text = {0};
    wk_perf_write_csv(report, part, &text);
    wk_error *err = write_file(wk_buf_text(&path), &text);
    wk_buf_fini(&path);
    return err;
}

wk_error *wk_perf_files_write(const wk_perf_options *options, const wk_perf_report *report,
                              bool is_last)
{
    wk_buf text = {0};
    if (options->csv_path && (is_last || is_plain(options->csv_path))) {
        wk_perf_write_csv(report, 0, &text);
        WK_TRY(write_file(options->csv_path, &text));
    }
    if (options->html_path && (is_last || is_plain(options->html_path))) {
        wk_perf_write_html(report, &text);
        WK_TRY(write_file(options->html_path, &text));
        if (is_last)
            wk_terminal_note("the charts are in '%s'", options->html_path);
    }
    if (!options->csv_path || !report->model->has_statistics || !is_plain(options->csv_path))
        return NULL;
    for (size_t i = 1; i < report->model->part_count; i++)
        if (wk_perf_part_is_first(report->model, i))
            WK_TRY(write_part(options->csv_path, report, i));
    return NULL;
}
