/* environment.c: see environment.h. */
#include "python/host/environment.h"

#include "base/file.h"
#include "python/host/activation.h"
#include "python/host/interpreter.h"
#include "python/host/unpacked.h"

#include <errno.h>
#include <stdatomic.h>

#define MODEL_FOLDER "$$TRITON_MODEL_DIRECTORY"
#define STUB "triton_python_backend_stub"

struct wk_py_environment {
    wk_py_choice choice;
    wk_py_unpacked *unpacked; /* NULL unless it came in an archive */
};

static void mention_stub(const wk_hosted_model *model)
{
    static atomic_bool is_mentioned;
    char *stub = wk_strf("%s/" STUB, model->folder);
    if (stub && wk_path_exists(stub) && !atomic_exchange(&is_mentioned, true))
        WK_HOST_LOG(INFO,
                    "model '%s': " STUB " is not needed and is not used, here or in any other "
                    "model. EXECUTION_ENV_PATH alone chooses the Python",
                    model->name);
    free(stub);
}

static char *expand(const char *named, const wk_hosted_model *model)
{
    const char *at = strstr(named, MODEL_FOLDER);
    if (!at)
        return strdup(named);
    return wk_strf("%.*s%s%s", (int)(at - named), named, model->folder, at + strlen(MODEL_FOLDER));
}

/* path is absolute and without links. */
static wk_error *open_at(wk_py_environment *self, const char *path)
{
    wk_py_choice *choice = &self->choice;
    const char *root = path;
    if (!wk_path_is_folder(path)) {
        WK_TRY(wk_py_unpacked_open(path, &self->unpacked));
        root = wk_py_unpacked_root(self->unpacked);
    }
    wk_error *err = wk_py_interpreter_in(root, &choice->interpreter);
    if (err)
        err = wk_error_append(err, ". Expected %s a virtualenv or a conda environment",
                              self->unpacked ? "at the top of the archive the contents of"
                                             : "the folder of");
    if (!err)
        err = wk_py_activate(root, &choice->variables);
    if (!err)
        err = wk_py_interpreter_check(choice->interpreter, &choice->variables);
    return self->unpacked ? wk_error_wrap(err, "'%s', unpacked", path) : err;
}

/* Both texts about the path are Triton's. */
static wk_error *open_named(wk_py_environment *self, const char *named,
                            const wk_hosted_model *model)
{
    char *expanded = expand(named, model);
    if (!expanded)
        return wk_error_no_memory();
    WK_HOST_LOG(INFO, "Using Python execution env %s", expanded);
    self->choice.reason = "from EXECUTION_ENV_PATH";
    char *path = realpath(expanded, NULL);
    wk_error *err = NULL;
    if (path)
        err = open_at(self, path);
    else
        err = wk_errorf(WK_INTERNAL, "Failed to get the canonical path for %s. %s%s", expanded,
                        strerror(errno),
                        named[0] == '/' || strstr(named, MODEL_FOLDER)
                            ? ""
                            : ". A path in the model's folder starts with " MODEL_FOLDER);
    free(path);
    free(expanded);
    return wk_error_wrap(err, "EXECUTION_ENV_PATH");
}

wk_error *wk_py_environment_open(const wk_hosted_model *model, const wk_py_interpreters *settings,
                                 const char *home, wk_py_environment **out)
{
    static pthread_once_t swept = PTHREAD_ONCE_INIT;
    pthread_once(&swept, wk_py_unpacked_begin_sweep);
    mention_stub(model);
    wk_py_environment *self = wk_zalloc(sizeof *self);
    *out = NULL;
    if (!self)
        return wk_error_no_memory();
    wk_py_choice *choice = &self->choice;
    wk_py_variables_inherit(&choice->variables);
    const json_t *parameters = json_object_get(model->config, "parameters");
    const char *named =
        wk_json_text(json_object_get(parameters, "EXECUTION_ENV_PATH"), "string_value");
    wk_error *err = NULL;
    if (choice->variables.failed)
        err = wk_error_no_memory();
    else
        err =
            *named ? open_named(self, named, model) : wk_py_choose_default(settings, home, choice);
    if (err) {
        wk_py_environment_close(self);
        return err;
    }
    WK_HOST_LOG(INFO, "model '%s' runs in %s (%s)", model->name, choice->interpreter,
                choice->reason);
    *out = self;
    return NULL;
}

void wk_py_environment_close(wk_py_environment *environment)
{
    if (!environment)
        return;
    wk_py_unpacked_close(environment->unpacked);
    wk_py_variables_fini(&environment->choice.variables);
    free(environment->choice.interpreter);
    free(environment);
}

const char *wk_py_environment_interpreter(const wk_py_environment *environment)
{
    return environment->choice.interpreter;
}

wk_error *wk_py_environment_run(const wk_py_environment *environment, const wk_py_command *command,
                                wk_py_child **out)
{
    size_t count = 0;
    while (command->arguments[count])
        count++;
    char **arguments = calloc(count + 2, sizeof *arguments);
    if (!arguments)
        return wk_error_no_memory();
    arguments[0] = environment->choice.interpreter;
    memcpy(arguments + 1, command->arguments, count * sizeof *arguments);
    wk_py_command whole = *command;
    whole.arguments = arguments;
    whole.variables = wk_py_variables_list(&environment->choice.variables);
    wk_error *err = wk_py_child_start(&whole, out);
    free(arguments);
    return err;
}
