/* reading.c: the reader writes to files in memory, so there is nothing to do but wait for it. */
#include "fil/reading.h"

#include "base/buf.h"
#include "kit/host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Its number is above those that the reader is given. */
static int new_file(void)
{
    int low = memfd_create("forest", MFD_CLOEXEC);
    if (low < 0)
        return -1;
    int file = fcntl(low, F_DUPFD_CLOEXEC, WK_READER_RESULT_FD + 1);
    close(low);
    return file;
}

/* One line, since it may quote the model's file and goes to the log. */
static const char *read_text(int file, off_t start, char text[WK_READER_MAX_TEXT])
{
    ssize_t size = pread(file, text, WK_READER_MAX_TEXT - 1, start);
    while (size > 0 && text[size - 1] == '\n')
        size--;
    text[WK_MAX(size, 0)] = '\0';
    bool is_utf8 = wk_utf8_valid(wk_str_of(text));
    for (unsigned char *c = (unsigned char *)text; *c; c++)
        if (*c < ' ' || (*c > '~' && !is_utf8))
            *c = *c < ' ' ? ' ' : '?';
    return text;
}

/* Returns an errno. In a group of its own, the reader outlives a Ctrl-C that its parent handles. */
static int spawn(const char *const *arguments, const posix_spawn_file_actions_t *actions,
                 pid_t *pid)
{
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);
    if (failure)
        return failure;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    failure = posix_spawn(pid, *arguments, actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

/* *status stays 0 in a program that ignores SIGCHLD, or that waits for every child itself. */
static wk_error *run(const char *const *arguments, int result, int printed, int *status)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return wk_error_no_memory();
    pid_t pid = 0;
    int failure = posix_spawn_file_actions_adddup2(&actions, printed, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, printed, STDERR_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, result, WK_READER_RESULT_FD);
    if (!failure)
        failure =
            posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = spawn(arguments, &actions, &pid);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return wk_errorf(WK_UNAVAILABLE, "cannot run '%s', which is part of the fil backend: %s",
                         *arguments, strerror(failure));
    while (waitpid(pid, status, 0) < 0 && errno == EINTR)
        continue;
    return NULL;
}

static bool read_all(int file, char *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file, to + done, size - done, (off_t)done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static wk_error *take_forest(wk_forest *forest, int file)
{
    wk_forest_head *head = &forest->head;
    size_t starts[WK_PART_COUNT];
    size_t size = sizeof *head;
    bool is_whole = read_all(file, (char *)head, size) && head->version == WK_FOREST_VERSION;
    for (size_t i = 0; i < WK_PART_COUNT; i++) {
        starts[i] = wk_align_up(size, WK_PART_ALIGNMENT);
        size = starts[i] + head->sizes[i];
    }
    if (is_whole && posix_memalign(&forest->memory, WK_PART_ALIGNMENT, size))
        return wk_error_no_memory();
    if (!is_whole || !read_all(file, forest->memory, size))
        return wk_errorf(WK_INTERNAL, WK_READER_PROGRAM
                         " gave no forest; it could not start, or is another release's");
    const char *memory = forest->memory;
    forest->nodes = (const void *)(memory + starts[WK_PART_NODES]);
    forest->trees = (const void *)(memory + starts[WK_PART_TREES]);
    forest->columns = (const void *)(memory + starts[WK_PART_COLUMNS]);
    forest->sets = (const void *)(memory + starts[WK_PART_SETS]);
    forest->vectors = (const void *)(memory + starts[WK_PART_VECTORS]);
    forest->classes = (const void *)(memory + starts[WK_PART_CLASSES]);
    forest->base_scores = (const void *)(memory + starts[WK_PART_BASE_SCORES]);
    forest->divisors = (const void *)(memory + starts[WK_PART_DIVISORS]);
    forest->shares = (const void *)(memory + starts[WK_PART_SHARES]);
    forest->tree_count = head->sizes[WK_PART_TREES] / sizeof *forest->trees;
    forest->column_count = head->sizes[WK_PART_COLUMNS] / sizeof *forest->columns;
    return NULL;
}

static wk_error *take_result(wk_forest *forest, int file)
{
    wk_reader_failure failure;
    size_t start = offsetof(wk_reader_failure, message);
    if (!read_all(file, (char *)&failure, start) || failure.mark != WK_READER_FAILED)
        return take_forest(forest, file);
    return wk_errorf(failure.code <= WK_CANCELLED ? (wk_code)failure.code : WK_INTERNAL, "%s",
                     read_text(file, (off_t)start, failure.message));
}

static wk_error *read_with(wk_forest *forest, const char *model, const char *const *arguments,
                           int result, int printed)
{
    int status = 0;
    WK_TRY(run(arguments, result, printed, &status));
    wk_error *err = take_result(forest, result);
    if (!err && status)
        err = wk_errorf(WK_INTERNAL, WK_READER_PROGRAM " failed after it gave the forest");
    if (WIFSIGNALED(status))
        err =
            wk_error_append(err, " (signal %d, %s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    char text[WK_READER_MAX_TEXT];
    if (!*read_text(printed, 0, text))
        return err;
    if (!err) {
        WK_HOST_LOG(WARN, "model '%s': %s", model, text);
        return NULL;
    }
    /* Treelite prints why it refuses one of XGBoost's files, and returns only where. */
    return wk_error_append(err, "; %s%s", text,
                           strstr(text, "is not recognized")
                               ? "; to ignore unknown fields, set xgboost_allow_unknown_field"
                               : "");
}

wk_error *wk_forest_read(wk_forest *forest, const char *model,
                         const char *arguments[WK_READER_ARGUMENT_COUNT + 1])
{
    char *program = wk_strf("%s/" WK_READER_PROGRAM, arguments[WK_READER_FOLDER]);
    if (!program)
        return wk_error_no_memory();
    arguments[0] = program;
    int result = new_file();
    int printed = result < 0 ? -1 : new_file();
    wk_error *err =
        printed < 0 ? wk_errorf(WK_UNAVAILABLE, "cannot make a file in memory: %s", strerror(errno))
                    : read_with(forest, model, arguments, result, printed);
    if (result >= 0)
        close(result);
    if (printed >= 0)
        close(printed);
    free(program);
    return wk_error_wrap(err, "unable to load '%s'", arguments[WK_READER_FILE]);
}
