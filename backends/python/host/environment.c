/* environment.c: see environment.h. */
#include "python/host/environment.h"

#include "base/str.h"

#include <unistd.h>

#define MAX_ARGUMENTS 8

struct wk_py_environment {
    char *interpreter;
};

static char *find_on_path(const char *name)
{
    const char *path = getenv("PATH");
    for (wk_str rest = wk_str_of(path ? path : "/usr/bin:/bin"); rest.len;) {
        wk_str folder = wk_str_cut(&rest, ':');
        char *program = wk_strf("%.*s/%s", (int)folder.len, folder.ptr, name);
        if (program && folder.len && access(program, X_OK) == 0)
            return program;
        free(program);
    }
    return NULL;
}

wk_error *wk_py_environment_open(const wk_hosted_model *model, const char *home,
                                 wk_py_environment **out)
{
    (void)home;
    const json_t *parameters = json_object_get(model->config, "parameters");
    const char *named =
        wk_json_text(json_object_get(parameters, "EXECUTION_ENV_PATH"), "string_value");
    char *interpreter = *named ? wk_strf("%s/bin/python3", named) : find_on_path("python3");
    if (!interpreter)
        return wk_errorf(WK_NOT_FOUND, "there is no python3 on PATH");
    *out = malloc(sizeof **out);
    if (!*out) {
        free(interpreter);
        return wk_error_no_memory();
    }
    (*out)->interpreter = interpreter;
    return NULL;
}

void wk_py_environment_close(wk_py_environment *environment)
{
    if (environment)
        free(environment->interpreter);
    free(environment);
}

const char *wk_py_environment_interpreter(const wk_py_environment *environment)
{
    return environment->interpreter;
}

wk_error *wk_py_environment_run(const wk_py_environment *environment, const wk_py_command *command,
                                wk_py_child **out)
{
    char *arguments[MAX_ARGUMENTS + 2] = {environment->interpreter};
    for (size_t i = 0; i < MAX_ARGUMENTS && command->arguments[i]; i++)
        arguments[i + 1] = command->arguments[i];
    wk_py_command whole = *command;
    whole.arguments = arguments;
    whole.variables = environ;
    return wk_py_child_start(&whole, out);
}
