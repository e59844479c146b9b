/* table.c: a sparse file is a folder with `key` and `emb_vector`, or one file of records that each
 * hold a key, a slot if the table is localized, and a vector. Keys are read, not mapped, so that a
 * file that is cut short during a load is only an error. */
#include "hugectr/table.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHUNK_BYTES ((size_t)256 << 10)

typedef struct {
    const char *path;
    int file;
    size_t stride;
    size_t key_bytes; /* those that count: a 32-bit model's keys are the low halves */
    size_t chunk_rows;
    char *chunk;
    uint64_t *keys;
} key_reader;

static wk_error *system_error(const char *verb, const char *path)
{
    return wk_errorf(errno == ENOENT ? WK_NOT_FOUND : WK_UNAVAILABLE, "cannot %s '%s': %s", verb,
                     path, strerror(errno));
}

static wk_error *changed(const char *path)
{
    return wk_errorf(WK_UNAVAILABLE, "'%s' was written to while it was being read", path);
}

static wk_error *open_file(const char *path, int *file, struct stat *status)
{
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*file < 0 || fstat(*file, status) != 0)
        return system_error("open", path);
    return S_ISREG(status->st_mode) ? NULL : wk_errorf(WK_INVALID_ARG, "'%s' is not a file", path);
}

static wk_error *read_at(int file, const char *path, char *out, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(file, out + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            return got ? system_error("read", path) : changed(path);
        done += (size_t)got;
    }
    return NULL;
}

static wk_error *read_keys(key_reader *reader, uint64_t first, size_t count)
{
    WK_TRY(read_at(reader->file, reader->path, reader->chunk, count * reader->stride,
                   first * reader->stride));
    for (size_t i = 0; i < count; i++) {
        uint32_t low;
        if (reader->key_bytes == sizeof low) {
            memcpy(&low, reader->chunk + i * reader->stride, sizeof low);
            reader->keys[i] = low;
        } else {
            memcpy(&reader->keys[i], reader->chunk + i * reader->stride, sizeof(uint64_t));
        }
    }
    return NULL;
}

static wk_error *fill_index(wk_ctr_table *table, key_reader *reader)
{
    int64_t least = INT64_MAX;
    int64_t greatest = INT64_MIN;
    for (uint64_t first = 0; first < table->rows; first += reader->chunk_rows) {
        size_t count = WK_MIN(table->rows - first, reader->chunk_rows);
        WK_TRY(read_keys(reader, first, count));
        for (size_t i = 0; i < count; i++) {
            least = WK_MIN(least, (int64_t)reader->keys[i]);
            greatest = WK_MAX(greatest, (int64_t)reader->keys[i]);
        }
    }
    WK_TRY(wk_error_wrap(wk_ctr_index_init(&table->index, table->rows, least, greatest), "'%s'",
                         reader->path));
    for (uint64_t first = 0; first < table->rows; first += reader->chunk_rows) {
        size_t count = WK_MIN(table->rows - first, reader->chunk_rows);
        WK_TRY(read_keys(reader, first, count));
        if (!wk_ctr_index_add(&table->index, reader->keys, count, (uint32_t)first, &table->repeats))
            return changed(reader->path);
    }
    return NULL;
}

static wk_error *index_keys(wk_ctr_table *table, key_reader reader)
{
    if (!table->rows) /* and so nothing bounds a row's size */
        return wk_errorf(WK_INVALID_ARG, "'%s' has 0 bytes; expected at least one vector",
                         table->path);
    if (table->rows > WK_CTR_MAX_ROWS)
        return wk_errorf(WK_UNSUPPORTED, "'%s' has %" PRIu64 " keys; the most is %" PRIu32,
                         reader.path, table->rows, WK_CTR_MAX_ROWS);
    reader.chunk_rows = CHUNK_BYTES / reader.stride + 1;
    reader.chunk = malloc(reader.chunk_rows * reader.stride);
    reader.keys = malloc(reader.chunk_rows * sizeof *reader.keys);
    wk_error *err = reader.chunk && reader.keys ? fill_index(table, &reader) : wk_error_no_memory();
    free(reader.chunk);
    free(reader.keys);
    return err;
}

static wk_error *check_folder(wk_ctr_table *table, const char *key_path, size_t key_size)
{
    size_t size = (size_t)table->status.st_size;
    table->rows = key_size / sizeof(int64_t);
    if (key_size % sizeof(int64_t))
        return wk_errorf(WK_INVALID_ARG, "'%s' has %zu bytes; expected 8 for each key", key_path,
                         key_size);
    if (size % table->stride == 0 && size / table->stride == table->rows)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "'%s' has %zu bytes; expected %zu, for the %" PRIu64
                     " keys of '%s' with embedding_vec_size %" PRId64,
                     table->path, size, table->rows * table->stride, table->rows, key_path,
                     table->form->width);
}

static wk_error *open_folder(wk_ctr_table *table, const char *folder, size_t key_bytes)
{
    char *key_path = wk_strf("%s/key", folder);
    struct stat status = {0};
    int file = -1;
    wk_error *err = key_path ? open_file(key_path, &file, &status) : wk_error_no_memory();
    if (!err)
        err = check_folder(table, key_path, (size_t)status.st_size);
    if (!err)
        err = index_keys(table, (key_reader){.path = key_path,
                                             .file = file,
                                             .stride = sizeof(int64_t),
                                             .key_bytes = key_bytes});
    if (file >= 0)
        close(file);
    free(key_path);
    return err;
}

static wk_error *open_records(wk_ctr_table *table, size_t key_bytes)
{
    size_t size = (size_t)table->status.st_size;
    bool has_slots = table->form->is_localized;
    table->first_vector = key_bytes + (has_slots ? sizeof(uint64_t) : 0);
    table->stride += table->first_vector;
    table->rows = size / table->stride;
    if (size % table->stride)
        return wk_errorf(WK_INVALID_ARG,
                         "'%s' has %zu bytes; expected a multiple of %zu, for records of a key of "
                         "%zu bytes%s and %" PRId64 " floats",
                         table->path, size, table->stride, key_bytes,
                         has_slots ? ", a slot of 8" : "", table->form->width);
    return index_keys(table, (key_reader){.path = table->path,
                                          .file = table->file,
                                          .stride = table->stride,
                                          .key_bytes = key_bytes});
}

static wk_error *load_vectors(wk_ctr_table *table, size_t *room)
{
    size_t size = (size_t)table->status.st_size;
    bool copies = size <= *room;
    void *memory =
        copies ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
               : mmap(NULL, size, PROT_READ, MAP_SHARED, table->file, 0);
    if (memory == MAP_FAILED)
        return system_error("map", table->path);
    table->memory = memory;
    if (!copies) {
        madvise(memory, size, MADV_RANDOM); /* reading ahead would evict rows that are in use */
        return NULL;
    }
    *room -= size;
    madvise(memory, size, MADV_HUGEPAGE);
    WK_TRY(read_at(table->file, table->path, memory, size, 0));
    WK_TRY(wk_ctr_table_check(table));
    close(table->file);
    table->file = -1;
    return NULL;
}

wk_error *wk_ctr_table_init(wk_ctr_table *table, const wk_ctr_embedding *form, const char *path,
                            bool has_long_keys, size_t *room)
{
    bool is_folder = wk_path_is_folder(path);
    size_t key_bytes = has_long_keys ? sizeof(uint64_t) : sizeof(uint32_t);
    *table =
        (wk_ctr_table){.form = form, .file = -1, .stride = (size_t)form->width * sizeof(float)};
    table->path = wk_strf("%s%s", path, is_folder ? "/emb_vector" : "");
    if (!table->path)
        return wk_error_no_memory();
    WK_TRY(open_file(table->path, &table->file, &table->status));
    WK_TRY(is_folder ? open_folder(table, path, key_bytes) : open_records(table, key_bytes));
    table->missing = malloc((size_t)form->width * sizeof *table->missing);
    if (!table->missing)
        return wk_error_no_memory();
    for (int64_t i = 0; i < form->width; i++)
        table->missing[i] = form->missing;
    return load_vectors(table, room);
}

void wk_ctr_table_fini(wk_ctr_table *table)
{
    if (table->memory)
        munmap(table->memory, (size_t)table->status.st_size);
    if (table->file >= 0)
        close(table->file);
    wk_ctr_index_fini(&table->index);
    free(table->missing);
    free(table->path);
}

wk_error *wk_ctr_table_check(const wk_ctr_table *table)
{
    const struct stat *then = &table->status;
    struct stat now;
    if (!wk_ctr_table_is_mapped(table) || fstat(table->file, &now) != 0 ||
        (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == then->st_mtim.tv_nsec))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "'%s' has been written to since the model opened it. Load the model again, "
                     "after an unload if the file is outside the model's folder. "
                     "To change a table while it serves, write a new file and rename it",
                     table->path);
}
