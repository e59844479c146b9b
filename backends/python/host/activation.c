/* activation.c: the scripts run once for a model, in a bash that then reports its variables.
 * Workers start without a shell. */
#include "python/host/activation.h"

#include "kit/host.h"
#include "python/host/errand.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

#define ACTIVATE "bin/activate"
#define CONDA_SCRIPTS "etc/conda/activate.d"

/* The root is $1, so it is never read as code. conda-pack's activate runs the packages' scripts
 * itself, and a plain conda folder has none. The scripts get no arguments, nor descriptor 3. */
static const char shell_program[] =
    "whelk_root=$1; shift\n"
    "if [ -f \"$whelk_root/" ACTIVATE "\" ]; then . \"$whelk_root/" ACTIVATE "\"; else\n"
    "  for whelk_script in \"$whelk_root\"/" CONDA_SCRIPTS "/*.sh; do\n"
    "    if [ -f \"$whelk_script\" ]; then . \"$whelk_script\"; fi\n"
    "  done\n"
    "fi 3>&-\n"
    "exec /usr/bin/env -0 >&3\n";

/* They describe the environment that the server was started in. */
static const char *const foreign_variables[] = {
    "VIRTUAL_ENV",  "VIRTUAL_ENV_PROMPT", "_OLD_VIRTUAL_PATH", "_OLD_VIRTUAL_PYTHONHOME",
    "CONDA_PREFIX", "CONDA_DEFAULT_ENV",  "CONDA_SHLVL",       "PYTHONHOME",
};

typedef struct {
    const char *root;
    int folder;
    wk_py_variables *variables;
} activation;

static bool has(const activation *self, const char *path)
{
    return faccessat(self->folder, path, F_OK, 0) == 0;
}

static bool can_be_listed(const char *root)
{
    return !strpbrk(root, ":;");
}

static bool is_entered(const activation *self)
{
    return strcmp(wk_py_variables_get(self->variables, "VIRTUAL_ENV"), self->root) == 0 ||
           strcmp(wk_py_variables_get(self->variables, "CONDA_PREFIX"), self->root) == 0;
}

static void enter(const activation *self)
{
    wk_py_variables_set(self->variables, has(self, "conda-meta") ? "CONDA_PREFIX" : "VIRTUAL_ENV",
                        self->root);
    if (can_be_listed(self->root))
        wk_py_variables_prepend(self->variables, "PATH", self->root, "bin");
}

/* Those of `conda env config vars set`. */
static void set_conda_variables(const activation *self)
{
    int file = openat(self->folder, "conda-meta/state", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return;
    json_t *state = json_loadfd(file, 0, NULL);
    close(file);
    if (!state)
        WK_HOST_LOG(WARN, "'%s/conda-meta/state' is not JSON, so it sets no variables", self->root);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(state, "env_vars"), name, value) {
        const char *text = json_string_value(value);
        if (text && strcmp(text, "***unset***") != 0)
            wk_py_variables_set(self->variables, name, text);
    }
    json_decref(state);
}

static wk_error *run_scripts(const activation *self)
{
    char *bash = NULL;
    WK_TRY(wk_py_find_program("bash", &bash));
    char *shell = bash ? bash : "/bin/bash";
    if (!bash && !wk_py_is_program(shell)) {
        WK_HOST_LOG(WARN, "there is no bash, so the activation scripts of '%s' have no effect",
                    self->root);
        return NULL;
    }
    char *arguments[] = {shell,  "--norc",           "-c", (char *)shell_program,
                         "bash", (char *)self->root, NULL};
    wk_buf answer = {0};
    wk_error *err = wk_py_errand_run(arguments, self->variables, &answer);
    if (!err) {
        wk_py_variables_fini(self->variables);
        for (wk_str rest = wk_buf_str(&answer); rest.len;)
            wk_py_variables_put(self->variables, wk_str_cut(&rest, '\0'));
    }
    wk_buf_fini(&answer);
    free(bash);
    return wk_error_wrap(err, "cannot run '%s/%s'", self->root,
                         has(self, ACTIVATE) ? ACTIVATE : CONDA_SCRIPTS);
}

static wk_error *activate(const activation *self)
{
    for (size_t i = 0; i < WK_COUNT_OF(foreign_variables); i++)
        wk_py_variables_unset(self->variables, foreign_variables[i]);
    set_conda_variables(self);
    if (!has(self, ACTIVATE))
        enter(self);
    if (has(self, ACTIVATE) || has(self, CONDA_SCRIPTS))
        WK_TRY(run_scripts(self));
    if (!is_entered(self)) /* the script of a virtualenv that was moved names the old place */
        enter(self);
    if (can_be_listed(self->root))
        wk_py_variables_prepend(self->variables, "LD_LIBRARY_PATH", self->root, "lib");
    else
        WK_HOST_LOG(WARN, "'%s' has a ':' or ';', so PATH and LD_LIBRARY_PATH cannot name it",
                    self->root);
    return self->variables->failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_py_activate(const char *root, wk_py_variables *variables)
{
    activation self = {.root = root, .variables = variables};
    self.folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (self.folder < 0)
        return wk_errorf(WK_UNAVAILABLE, "cannot open '%s': %s", root, strerror(errno));
    wk_error *err = activate(&self);
    close(self.folder);
    return err;
}
