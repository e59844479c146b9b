/* errand.c: see errand.h. The answer goes into a file in memory, which never fills as a pipe does.
 */
#include "python/host/errand.h"

#include "base/clock.h"
#include "base/file.h"
#include "python/host/child.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE_S 120
#define MAX_ANSWER_SIZE (16 << 20)

bool wk_py_is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

wk_error *wk_py_find_program(const char *name, char **out)
{
    const char *path = getenv("PATH");
    for (wk_str rest = wk_str_of(path ? path : "/usr/local/bin:/usr/bin:/bin"); rest.len;) {
        wk_str folder = wk_str_cut(&rest, ':');
        *out = wk_strf("%.*s/%s", (int)folder.len, folder.ptr, name);
        if (!*out)
            return wk_error_no_memory();
        if (folder.len && wk_py_is_program(*out))
            return NULL;
        free(*out);
    }
    *out = NULL;
    return NULL;
}

static wk_error *hear(wk_py_child *child, int file, wk_buf *answer)
{
    const char *fate = wk_py_child_await(child, wk_now_ns() + PATIENCE_S * WK_SECOND);
    if (!fate)
        return wk_errorf(WK_UNAVAILABLE, "it did not finish in %d s", PATIENCE_S);
    lseek(file, 0, SEEK_SET);
    WK_TRY(wk_file_read_open(file, "its answer", MAX_ANSWER_SIZE, answer));
    if (wk_py_child_succeeded(child) && answer->len)
        return NULL;
    return wk_errorf(WK_INTERNAL, "it %s%s (what it printed is in the server's output)", fate,
                     wk_py_child_succeeded(child) ? " too early" : "");
}

wk_error *wk_py_errand_run(char *const *arguments, const wk_py_variables *variables, wk_buf *answer)
{
    if (variables->failed)
        return wk_error_no_memory();
    int file = memfd_create("whelk-errand", MFD_CLOEXEC);
    if (file < 0)
        return wk_errorf(WK_UNAVAILABLE, "cannot make a file in memory: %s", strerror(errno));
    wk_py_command command = {.arguments = arguments,
                             .variables = wk_py_variables_list(variables),
                             .files = &file,
                             .file_count = 1};
    wk_py_child *child = NULL;
    wk_error *err = wk_py_child_start(&command, &child);
    if (!err)
        err = hear(child, file, answer);
    wk_py_child_free(child);
    close(file);
    return err;
}
