/* image_client_files.c: walks the files and folders on the command line, one image at a time.
 * A file that was named must be an image. In a folder, what is plainly something else is skipped
 * with a note; what looks like an image, by name or by content, must decode. */
#include "base/file.h"
#include "cli/image_client.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#define MAX_FILE_SIZE ((size_t)1 << 30)

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_member(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void close_folder(wk_image_files *files)
{
    for (int i = 0; i < files->entry_count; i++)
        free(files->entries[i]);
    free(files->entries);
    files->entries = NULL;
    files->entry_count = files->next_entry = 0;
}

static wk_error *open_folder(wk_image_files *files, const char *path)
{
    close_folder(files);
    int count = scandir(path, &files->entries, is_member, by_bytes);
    if (count < 0)
        return wk_errorf(WK_INVALID_ARG, "cannot list '%s': %s", path, strerror(errno));
    files->folder = path;
    files->entry_count = count;
    return NULL;
}

static bool named_as_image(const char *name)
{
    static const char *const endings[] = {".jpg", ".jpeg", ".png"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < WK_COUNT_OF(endings); i++) {
        if (wk_str_eq_nocase(wk_str_of(dot), wk_str_of(endings[i])))
            return true;
    }
    return false;
}

/* NULL if the file is to be tried. Reads only its start: it may be a long video. */
static const char *reason_to_skip(const char *path, const char *name)
{
    struct stat status;
    if (name[0] == '.')
        return "it is hidden";
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
    if (named_as_image(name))
        return NULL;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    char start[WK_IMAGE_SIGNATURE_SIZE];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return wk_image_format_name((wk_str){start, size}) ? NULL : "it is not an image";
}

/* Takes one step. Sets *path if that has led to a file to try. */
static wk_error *advance(wk_image_files *files, const char **path)
{
    if (files->next_entry == files->entry_count) {
        const char *given = files->options->paths[files->next_path++];
        if (wk_path_is_folder(given))
            return open_folder(files, given);
        *path = given;
        return NULL;
    }
    const char *name = files->entries[files->next_entry++]->d_name;
    bool has_slash = wk_str_ends(wk_str_of(files->folder), WK_STR("/"));
    files->path.len = 0;
    wk_buf_addf(&files->path, "%s%s%s", files->folder, has_slash ? "" : "/", name);
    const char *joined = wk_buf_text(&files->path);
    if (files->path.failed)
        return wk_error_no_memory();
    const char *reason = reason_to_skip(joined, name);
    if (reason)
        wk_terminal_note("skipping '%s': %s", joined, reason);
    else
        *path = joined;
    return NULL;
}

static wk_error *load(wk_image_files *files, const char *path, void *tensor)
{
    wk_buf_fini(&files->content);
    WK_TRY(wk_file_read(path, MAX_FILE_SIZE, &files->content));
    if (!files->recipe)
        return NULL;
    return wk_error_wrap(wk_image_to_tensor(files->recipe, wk_buf_str(&files->content), tensor),
                         "unable to decode image '%s'", path);
}

const char *wk_image_files_next(wk_image_files *files, void *tensor)
{
    while (files->next_entry < files->entry_count ||
           files->next_path < files->options->path_count) {
        const char *path = NULL;
        wk_error *err = advance(files, &path);
        if (path)
            err = load(files, path, tensor);
        if (err) {
            files->failures++;
            wk_terminal_report(err);
        } else if (path) {
            return path;
        }
    }
    return NULL;
}

wk_error *wk_image_files_summary(const wk_image_files *files, bool any_sent)
{
    const wk_image_options *options = files->options;
    if (any_sent && files->failures)
        return wk_errorf(WK_INVALID_ARG, "%zu of the files could not be classified; see above",
                         files->failures);
    if (!any_sent && !files->failures)
        return wk_errorf(WK_NOT_FOUND, "there is no JPEG or PNG image in '%s'%s", options->paths[0],
                         options->path_count > 1 ? " or the others" : "");
    return NULL;
}

void wk_image_files_fini(wk_image_files *files)
{
    close_folder(files);
    wk_buf_fini(&files->path);
    wk_buf_fini(&files->content);
}
