/* default_python.c: an interpreter that the user has set or activated is used or refused, never
 * passed over, since the model's packages are likely to be there. One that is merely on PATH is. */
#include "python/host/default_python.h"

#include "base/file.h"
#include "kit/host.h"
#include "python/host/errand.h"
#include "python/host/interpreter.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#define OWN_INTERPRETER "own-python/bin/python3"
#define OTHER_WAYS                                                                                 \
    "Activate an environment that has Python 3.8 or later and NumPy, or name one in the model's "  \
    "EXECUTION_ENV_PATH"

static const char installed_reason[] = "where pip installed whelk";

static bool is_given(const char *text)
{
    return text && *text;
}

static wk_error *check(const wk_py_choice *choice)
{
    if (!choice->interpreter)
        return wk_error_no_memory();
    return wk_py_interpreter_check(choice->interpreter, &choice->variables);
}

static wk_error *choose_named(const char *name, wk_py_choice *choice)
{
    if (strchr(name, '/')) {
        choice->interpreter = strdup(name);
    } else {
        WK_TRY(wk_py_find_program(name, &choice->interpreter));
        if (!choice->interpreter)
            return wk_errorf(WK_NOT_FOUND, "there is no '%s' on PATH", name);
    }
    return check(choice);
}

/* Cuts the last part off the path, and returns it. */
static const char *cut_last(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    *slash = '\0';
    return slash + 1;
}

/* A prefix of `pip --user`, or /usr/local, has no interpreter: it is then the one on PATH. */
static wk_error *find_in_prefix(const char *prefix, const char *name, char **out)
{
    char *mark = wk_strf("%s/pyvenv.cfg", prefix);
    char *own = wk_strf("%s/bin/%s", prefix, name);
    wk_error *err = NULL;
    if (!mark || !own) {
        err = wk_error_no_memory();
    } else if (wk_path_exists(mark)) {
        err = wk_py_interpreter_in(prefix, out);
    } else if (wk_path_is_absent(own)) {
        err = wk_py_find_program(name, out);
    } else {
        *out = own;
        own = NULL;
    }
    free(own);
    free(mark);
    return err;
}

/* Chooses nothing unless home is PREFIX/lib/python3.N/site-packages/whelk/backends/python. Like any
 * program that pip installs, whelk then stays with that environment, whichever is active. */
static wk_error *choose_installed(const char *home, wk_py_choice *choice)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", home);
    cut_last(path);
    cut_last(path);
    if (strcmp(cut_last(path), "whelk") != 0 ||
        !wk_str_ends(wk_str_of(cut_last(path)), WK_STR("-packages")))
        return NULL;
    const char *name = cut_last(path);
    if (!wk_str_starts(wk_str_of(name), WK_STR("python3")))
        return NULL;
    cut_last(path);
    choice->reason = installed_reason;
    WK_TRY(find_in_prefix(path, name, &choice->interpreter));
    return choice->interpreter ? check(choice) : NULL;
}

/* How many members of PATH come before the environment's bin. */
static size_t rank_on_path(const wk_py_variables *variables, const char *root)
{
    size_t rank = 0;
    for (wk_str rest = wk_str_of(wk_py_variables_get(variables, "PATH")); rest.len; rank++) {
        wk_str folder = wk_str_cut(&rest, ':');
        if (folder.len == strlen(root) + strlen("/bin") && wk_str_starts(folder, wk_str_of(root)) &&
            wk_str_ends(folder, WK_STR("/bin")))
            break;
    }
    return rank;
}

/* Chooses nothing if none is active. Of two, the one activated last comes first on PATH. */
static wk_error *choose_active(wk_py_choice *choice)
{
    const wk_py_variables *variables = &choice->variables;
    const char *venv = wk_py_variables_get(variables, "VIRTUAL_ENV");
    const char *conda = wk_py_variables_get(variables, "CONDA_PREFIX");
    if (*conda && (!*venv || rank_on_path(variables, conda) < rank_on_path(variables, venv))) {
        choice->reason = "from CONDA_PREFIX";
        wk_error *err = wk_py_interpreter_in(conda, &choice->interpreter);
        if (!err || err->code != WK_NOT_FOUND) /* a conda environment need not have a Python */
            return err ? err : check(choice);
        wk_error_free(err);
    }
    if (!*venv)
        return NULL;
    choice->reason = "from VIRTUAL_ENV";
    WK_TRY(wk_py_interpreter_in(venv, &choice->interpreter));
    return check(choice);
}

/* The check may start the interpreter, so it is made once, and every model gets the same. */
static bool is_fit_on_path(const wk_py_choice *choice)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static enum {
        UNKNOWN,
        FIT,
        UNFIT
    } verdict; /* lock */
    pthread_mutex_lock(&lock);
    if (verdict == UNKNOWN) {
        wk_error *err = check(choice);
        if (err)
            WK_HOST_LOG(INFO, "the python3 on PATH is passed over: %s", err->message);
        verdict = err ? UNFIT : FIT;
        wk_error_free(err);
    }
    bool is_fit = verdict == FIT;
    pthread_mutex_unlock(&lock);
    return is_fit;
}

/* own is NULL if whelk has none. */
static wk_error *choose_unasked(const char *own, wk_py_choice *choice)
{
    choice->reason = "from PATH";
    WK_TRY(wk_py_find_program("python3", &choice->interpreter));
    if (choice->interpreter && !own)
        return check(choice);
    if (choice->interpreter && is_fit_on_path(choice))
        return NULL;
    if (!own)
        return wk_errorf(WK_NOT_FOUND, "there is no python3, and this whelk has none of its own");
    free(choice->interpreter);
    choice->interpreter = NULL;
    choice->reason = "whelk's own";
    wk_py_variables_unset(&choice->variables, "PYTHONHOME");
    return choose_named(own, choice);
}

static wk_error *choose(const wk_py_interpreters *settings, const char *home, wk_py_choice *choice)
{
    if (is_given(settings->interpreter)) {
        choice->reason = "from the setting 'interpreter'";
        return choose_named(settings->interpreter, choice);
    }
    WK_TRY(choose_installed(home, choice));
    if (!choice->interpreter)
        WK_TRY(choose_active(choice));
    if (choice->interpreter)
        return NULL;
    if (is_given(settings->own_interpreter))
        return choose_unasked(settings->own_interpreter, choice);
    char *own = wk_strf("%s/" OWN_INTERPRETER, home);
    wk_error *err =
        own ? choose_unasked(wk_path_is_absent(own) ? NULL : own, choice) : wk_error_no_memory();
    free(own);
    return err;
}

wk_error *wk_py_choose_default(const wk_py_interpreters *settings, const char *home,
                               wk_py_choice *choice)
{
    wk_error *err = choose(settings, home, choice);
    err = wk_error_wrap(err, "the default Python (%s)", choice->reason);
    if (choice->reason == installed_reason)
        return wk_error_append(err, ". The model's EXECUTION_ENV_PATH can name another");
    return wk_error_append(
        err, ". %s",
        is_given(settings->interpreter) ? "Change that setting of --backend-config" : OTHER_WAYS);
}
