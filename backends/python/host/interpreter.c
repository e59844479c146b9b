/* interpreter.c: see interpreter.h. */
#include "python/host/interpreter.h"

#include "base/file.h"
#include "python/host/errand.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define OLDEST_MINOR 8

/* Any Python can run it, and it imports no NumPy. The answer is "MAJOR.MINOR y" or "... n". */
static const char question[] =
    "import os, sys\n"
    "sys.path[:] = [entry for entry in sys.path if entry]\n"
    "found = False\n"
    "if sys.version_info >= (3, 4):\n"
    "    from importlib.util import find_spec\n"
    "    found = getattr(find_spec('numpy'), 'origin', None)\n"
    "os.write(3, ('%d.%d %s' % (sys.version_info[:2] + ('y' if found else 'n',))).encode())\n";

/* Where packages lie: the prefix, `before`, a name such as python3.12 if is_versioned, `after`. */
static const struct {
    const char *before;
    bool is_versioned;
    const char *after;
} package_folders[] = {
    {"lib/", true, "/site-packages"},         {"lib64/", true, "/site-packages"},
    {"local/lib/", true, "/dist-packages"},   {"local/lib64/", true, "/site-packages"},
    {"lib/python3", false, "/dist-packages"},
};

wk_error *wk_py_interpreter_in(const char *root, char **out)
{
    static const char *const names[] = {"python3", "python"};
    for (size_t i = 0; i < WK_COUNT_OF(names); i++) {
        *out = wk_strf("%s/bin/%s", root, names[i]);
        if (!*out)
            return wk_error_no_memory();
        if (!wk_path_is_absent(*out))
            return NULL;
        free(*out);
    }
    *out = NULL;
    return wk_errorf(WK_NOT_FOUND, "there is no bin/python3 in '%s'", root);
}

/* version is such as "3.12". */
static bool is_new_enough(wk_str version)
{
    uint64_t major = 0;
    uint64_t minor = 0;
    return wk_str_to_u64(wk_str_cut(&version, '.'), &major) && wk_str_to_u64(version, &minor) &&
           (major > 3 || (major == 3 && minor >= OLDEST_MINOR));
}

/* Takes the path, which may be NULL. */
static bool exists(char *path)
{
    bool found = path && wk_path_exists(path);
    free(path);
    return found;
}

static int folder_length(const char *path)
{
    return (int)(wk_path_name(path) - path);
}

static bool is_plainly_fit(const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    const char *name = wk_path_name(real);
    if (!wk_str_starts(wk_str_of(name), WK_STR("python")) ||
        !is_new_enough(wk_str_of(name + strlen("python"))))
        return false;
    bool is_virtual = exists(wk_strf("%.*s../pyvenv.cfg", folder_length(path), path));
    const char *anchor = is_virtual ? path : real;
    for (size_t i = 0; i < WK_COUNT_OF(package_folders); i++)
        if (exists(wk_strf("%.*s../%s%s%s/numpy/__init__.py", folder_length(anchor), anchor,
                           package_folders[i].before, package_folders[i].is_versioned ? name : "",
                           package_folders[i].after)))
            return true;
    return false;
}

/* Follows the chain of links to the name that is missing. */
static wk_error *broken_link(const char *path)
{
    char *last = strdup(path);
    char target[PATH_MAX];
    for (int hops = 0; last && hops < 40; hops++) {
        ssize_t length = readlink(last, target, sizeof target);
        if (length <= 0)
            break;
        char *next = wk_strf("%.*s%.*s", target[0] == '/' ? 0 : folder_length(last), last,
                             (int)length, target);
        free(last);
        last = next;
    }
    if (!last)
        return wk_error_no_memory();
    wk_error *err = wk_errorf(WK_NOT_FOUND,
                              "'%s' is a link to '%s', which is missing. Install that Python, or "
                              "make the environment again with one that is here",
                              path, last);
    free(last);
    return err;
}

static wk_error *judge(const char *path, wk_str answer)
{
    wk_str version = wk_str_cut(&answer, ' ');
    if (!is_new_enough(version))
        return wk_errorf(WK_UNSUPPORTED, "'%s' is Python %.*s, and models need 3.%d or later", path,
                         WK_STR_ARG(version), OLDEST_MINOR);
    if (!wk_str_eq(answer, WK_STR("y")))
        return wk_errorf(WK_NOT_FOUND,
                         "Python models need NumPy, and '%s' has none. Install it in that "
                         "environment (python3 -m pip install numpy)",
                         path);
    return NULL;
}

wk_error *wk_py_interpreter_check(const char *path, const wk_py_variables *variables)
{
    if (access(path, X_OK) != 0) {
        int reason = errno;
        if (reason == ENOENT && !wk_path_is_absent(path))
            return broken_link(path);
        return wk_errorf(WK_NOT_FOUND, "cannot run '%s': %s", path, strerror(reason));
    }
    if (is_plainly_fit(path))
        return NULL;
    char *arguments[] = {(char *)path, "-c", (char *)question, NULL};
    wk_buf answer = {0};
    wk_error *err = wk_py_errand_run(arguments, variables, &answer);
    err = err ? wk_error_wrap(err, "the interpreter '%s' does not start", path)
              : judge(path, wk_buf_str(&answer));
    wk_buf_fini(&answer);
    return err;
}
