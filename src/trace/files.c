/* files.c: see files.h. No trace waits in memory for its file to fill. A numbered file grows as a
 * hidden draft beside PATH, and gets its name once it is complete. */
#include "trace/files.h"

#include "base/clock.h"
#include "base/file.h"
#include "bridge/library.h"
#include "trace/array_file.h"
#include "trace/fragments.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define KEPT_TEXT_SIZE ((size_t)1 << 20)

typedef struct {
    wk_sink sink;
    const char *path;
    int folder_length;    /* of the part of path up to its last slash, and with it */
    wk_array_file *plain; /* NULL before its first trace */
    uint64_t next_number;
    uint64_t next_draft;
    wk_buf text;
} files;

/* A run's state. */
typedef struct {
    wk_array_file *file;
    uint32_t count;
} draft;

static wk_error *open_plain(files *self)
{
    return self->plain ? NULL : wk_array_file_open(self->path, false, &self->plain);
}

static wk_error *open_draft(files *self, wk_run *run)
{
    draft *fresh = wk_zalloc(sizeof *fresh);
    wk_error *err = fresh ? NULL : wk_error_no_memory();
    while (!err && !fresh->file) {
        char *path = wk_strf("%.*s.%s.draft%llu", self->folder_length, self->path,
                             wk_path_name(self->path), (unsigned long long)self->next_draft++);
        err = path ? wk_array_file_open(path, true, &fresh->file) : wk_error_no_memory();
        free(path);
        if (err && err->code == WK_ALREADY_EXISTS) { /* it holds the traces of a crash */
            wk_error_free(err);
            err = NULL;
        }
    }
    if (err)
        free(fresh);
    else
        run->state = fresh;
    return err;
}

static wk_error *give_number(files *self, const char *draft_path)
{
    char *path = wk_strf("%s.%llu", self->path, (unsigned long long)self->next_number++);
    if (!path)
        return wk_error_no_memory();
    char text[128];
    wk_error *err = NULL;
    if (rename(draft_path, path) != 0)
        err = wk_errorf(WK_INTERNAL, "cannot create '%s': %s", path,
                        strerror_r(errno, text, sizeof text));
    free(path);
    return err;
}

static void end_draft(wk_sink *sink, wk_run *run)
{
    files *self = WK_CONTAINER_OF(sink, files, sink);
    draft *ended = run->state;
    if (!ended)
        return;
    const char *path = wk_array_file_path(ended->file);
    bool is_numbered = ended->count && (run->per_file || run->reached_end);
    wk_error *err = NULL;
    if (is_numbered)
        err = give_number(self, path);
    else if (ended->count && !(err = open_plain(self)))
        err = wk_array_file_add_all(self->plain, ended->file);
    if (err)
        wk_writer_note_loss(sink->writer, WK_LOST_IN_FILE, ended->count,
                            wk_error_append(err, "; the latest were left in '%s'", path));
    else if (!is_numbered)
        unlink(path);
    wk_array_file_close(ended->file);
    free(ended);
    run->state = NULL;
}

static wk_error *add_text(files *self, wk_run *run)
{
    if (!run->per_file && !run->is_counted) {
        WK_TRY(open_plain(self));
        return wk_array_file_add(self->plain, wk_buf_str(&self->text));
    }
    if (!run->state)
        WK_TRY(open_draft(self, run));
    draft *to = run->state;
    WK_TRY(wk_array_file_add(to->file, wk_buf_str(&self->text)));
    if (++to->count == run->per_file)
        end_draft(&self->sink, run);
    return NULL;
}

static void write_record(wk_sink *sink, const wk_record *record)
{
    files *self = WK_CONTAINER_OF(sink, files, sink);
    wk_fragments_write(record, &self->text);
    wk_error *err = NULL;
    if (self->text.failed)
        err = wk_error_no_memory();
    else if (self->text.len)
        err = add_text(self, record->run);
    if (err)
        wk_writer_note_loss(sink->writer, WK_LOST_IN_FILE, 1, err);
    self->text.len = 0;
    if (self->text.failed || self->text.capacity > KEPT_TEXT_SIZE)
        wk_buf_fini(&self->text);
}

static void free_files(wk_sink *sink)
{
    files *self = WK_CONTAINER_OF(sink, files, sink);
    wk_array_file_close(self->plain);
    wk_buf_fini(&self->text);
    free(self);
}

/* Only a warning: the folder may yet appear, as on a volume that is mounted late. */
static void check_writable(const files *self)
{
    char *folder = wk_strf("%.*s.", self->folder_length, self->path);
    char text[128];
    if (wk_path_is_folder(self->path))
        WK_LIBRARY_LOG(WARN, "the trace file '%s' is a folder: name a file in it", self->path);
    else if (folder && access(wk_path_exists(self->path) ? self->path : folder, W_OK) != 0)
        WK_LIBRARY_LOG(WARN, "the trace file '%s' cannot be written at present: %s", self->path,
                       strerror_r(errno, text, sizeof text));
    free(folder);
}

wk_error *wk_file_sink_new(const char *path, wk_sink **out)
{
    static const wk_sink_kind kind = {.write = write_record,
                                      .end_run = end_draft,
                                      .free = free_files,
                                      .patience_ns = 5 * WK_SECOND,
                                      .waits_for = "the trace file"};
    files *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (files){.sink = {.kind = &kind, .max_waiting = SIZE_MAX},
                    .path = path,
                    .folder_length = (int)(wk_path_name(path) - path)};
    check_writable(self);
    *out = &self->sink;
    return NULL;
}
