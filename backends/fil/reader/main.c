/* main.c: forest_reader, which the fil backend runs to load a model's file. See fil/reading.h. */
#include "base/file.h"
#include "base/stub_file.h"
#include "fil/reader/builder.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Several times what sound files need. A cycle in a tree would otherwise take all there is. */
#define MEMORY_BYTES ((rlim_t)128 << 20)
#define MEMORY_PER_FILE_BYTE 64
#define CPU_SECONDS 30
#define FILE_BYTES_PER_CPU_SECOND ((rlim_t)1 << 20)

#define SIGNATURE_BYTES 12

/* An embedding program's pipe or socket would otherwise stay open after it has closed it. */
static void close_inherited_files(void)
{
    wk_listing files;
    wk_error *err = wk_folder_list("/proc/self/fd", &files);
    if (err) {
        wk_error_free(err);
        return;
    }
    for (size_t i = 0; i < files.count; i++) {
        int file = (int)strtol(files.names[i], NULL, 10);
        if (file > WK_READER_RESULT_FD)
            close(file);
    }
    wk_listing_fini(&files);
}

static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && value < limit.rlim_cur)
        setrlimit(resource, &(struct rlimit){value, value});
}

static void limit_resources(size_t file_size)
{
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_CPU, CPU_SECONDS + file_size / FILE_BYTES_PER_CPU_SECOND);
    wk_buf usage = {0};
    wk_error_free(wk_file_read("/proc/self/statm", 1024, &usage));
    rlim_t mapped = strtoull(wk_buf_text(&usage), NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
    wk_buf_fini(&usage);
    if (mapped)
        lower_limit(RLIMIT_AS, mapped + MEMORY_BYTES + file_size * MEMORY_PER_FILE_BYTE);
}

/* WK_FORMAT_COUNT if the first bytes do not tell. XGBoost's oldest files start with any number. */
static wk_forest_format recognize(wk_str file)
{
    if (file.len < SIGNATURE_BYTES)
        return WK_FORMAT_COUNT;
    if (wk_str_starts(file, WK_STR("binf")))
        return WK_XGBOOST_BINARY;
    if (wk_str_starts(file, WK_STR("tree\n")) || wk_str_starts(file, WK_STR("tree\r")))
        return WK_LIGHTGBM;
    if (wk_str_starts(file, WK_STR("{L\0\0\0\0")))
        return WK_XGBOOST_UBJ;
    if (*file.ptr == '{' && strchr("\" \t\r\n", file.ptr[1]) &&
        !memchr(file.ptr, '\0', SIGNATURE_BYTES))
        return WK_XGBOOST_JSON;
    uint32_t major_release;
    memcpy(&major_release, file.ptr, sizeof major_release);
    return major_release >= 1 && major_release <= 9 ? WK_CHECKPOINT : WK_FORMAT_COUNT;
}

static wk_forest_format choose_format(wk_str file, const char *model_type)
{
    wk_forest_format named = wk_forest_format_named(model_type);
    wk_forest_format found = recognize(file);
    if (found == WK_FORMAT_COUNT)
        return named == WK_FORMAT_COUNT ? WK_XGBOOST_BINARY : named;
    if (named != WK_FORMAT_COUNT && named != found)
        fprintf(stderr, "model_type is %s, but the file is %s, and is read as that\n", model_type,
                wk_forest_formats[found].model_type);
    return found;
}

static wk_error *write_at(size_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(WK_READER_RESULT_FD, (const char *)bytes + done, size - done,
                               (off_t)(offset + done));
        if (count <= 0)
            return wk_errorf(WK_UNAVAILABLE, "cannot pass on the forest: %s", strerror(errno));
        done += (size_t)count;
    }
    return NULL;
}

/* Also called before a step, with what it means if the program ends there. */
static void write_failure(wk_code code, const char *message)
{
    wk_reader_failure failure = {.mark = WK_READER_FAILED, .code = code};
    snprintf(failure.message, sizeof failure.message, "%s", message);
    size_t size = offsetof(wk_reader_failure, message) + strlen(failure.message) + 1;
    wk_error_free(write_at(0, &failure, size));
}

static wk_error *build(wk_builder *builder, char **arguments, wk_buf *file)
{
    WK_TRY(wk_tl_open(arguments[WK_READER_LIBRARY], arguments[WK_READER_FOLDER],
                      builder->head.engine, sizeof builder->head.engine));
    WK_TRY(wk_file_read(arguments[WK_READER_FILE], SIZE_MAX / 2, file));
    wk_str contents = wk_buf_str(file);
    if (!contents.len)
        return wk_errorf(WK_INVALID_ARG, "it is empty");
    if (wk_is_lfs_pointer(contents))
        return wk_errorf(WK_INVALID_ARG, "it is a Git LFS pointer; fetch it with `git lfs pull`");
    limit_resources(contents.len);
    wk_forest_format format = choose_format(contents, arguments[WK_READER_MODEL_TYPE]);
    builder->is_lightgbm = format == WK_LIGHTGBM;
    if (builder->is_lightgbm) {
        WK_TRY(wk_lgb_check_end(contents));
        builder->lightgbm_text = contents;
    }
    write_failure(WK_INVALID_ARG, "Treelite ended while reading it, so it is probably damaged");
    WK_TRY(wk_tl_load(format, arguments[WK_READER_FILE], contents,
                      *arguments[WK_READER_ALLOWS_UNKNOWN], &builder->model));
    write_failure(WK_INTERNAL, WK_READER_PROGRAM " ended after Treelite had read it");
    builder->wants_shares = *arguments[WK_READER_WANTS_SHARES];
    return wk_builder_build(builder);
}

/* The head goes last, so that a forest which has one is whole. */
static wk_error *write_forest(const wk_builder *builder)
{
    size_t end = sizeof builder->head;
    for (size_t i = 0; i < WK_PART_COUNT; i++) {
        end = wk_align_up(end, WK_PART_ALIGNMENT);
        WK_TRY(write_at(end, builder->parts[i].ptr, builder->parts[i].len));
        end += builder->parts[i].len;
    }
    WK_TRY(write_at(end, "", 1)); /* the file must reach past parts that are empty */
    return write_at(0, &builder->head, sizeof builder->head);
}

int main(int count, char **arguments)
{
    if (count != WK_READER_ARGUMENT_COUNT) {
        fputs(WK_READER_PROGRAM " is run by the fil backend of its own release\n", stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_inherited_files();
    wk_builder builder = {0};
    wk_buf file = {0};
    wk_error *err = build(&builder, arguments, &file);
    if (!err)
        err = write_forest(&builder);
    if (err) {
        write_failure(err->code, err->message);
        _exit(EXIT_FAILURE); /* a damaged file may have damaged the heap */
    }
    wk_builder_fini(&builder);
    wk_buf_fini(&file);
    return EXIT_SUCCESS;
}
